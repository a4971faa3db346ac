"""The state that a step of training changes."""

from typing import Any, NamedTuple

from jax import Array

from emjax.learners.cast import Networks


class TrainState(NamedTuple):
    """The train state.

    Attributes:
        params: each agent's Flax variables, by its name, and those of a "channel" that learns.
        opt_state: the state of each one's optax transformation.
        terms: the state of each term that has one.
        steps: the steps taken so far.
        split: the rows of the meanings that are trained on, and those that are held out.
            It is None in a game without objects.
    """

    params: Networks
    opt_state: Networks
    terms: dict[str, Any]
    steps: Array
    split: Any

    def inheriting(self, inherited: Networks) -> "TrainState":
        """This state with other agents, and any "scalings" of features that those learnt with."""
        networks, split = dict(inherited), self.split
        if scalings := networks.pop("scalings", None):
            split = split._replace(
                train=split.train._replace(scalings=split.train.scalings | scalings)
            )
        return self._replace(params=self.params | networks, split=split)
