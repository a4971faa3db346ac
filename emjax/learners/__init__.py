"""Learners are optax train-state transitions, and phases put them one after another."""

from emjax.learners.chains import iterated, naive
from emjax.learners.customised import one_step
from emjax.learners.matching import random_pairs
from emjax.learners.play import Agents, one_turn
from emjax.learners.population import Population
from emjax.learners.proximal import Proximal
from emjax.learners.training_mode import training_mode_scores

__all__ = [
    "Agents",
    "Population",
    "Proximal",
    "iterated",
    "naive",
    "one_step",
    "one_turn",
    "random_pairs",
    "training_mode_scores",
]
