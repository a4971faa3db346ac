"""Learners are optax train-state transitions, and phases put them one after another."""

from emjax.learners.chains import iterated
from emjax.learners.customised import one_step
from emjax.learners.play import Agents, one_turn
from emjax.learners.population import Population, random_pairs

__all__ = ["Agents", "Population", "iterated", "one_step", "one_turn", "random_pairs"]
