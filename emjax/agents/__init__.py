"""Speakers and listeners, as Flax modules."""
