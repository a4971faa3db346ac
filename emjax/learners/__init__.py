"""Learners: one optax train-state transition each."""
