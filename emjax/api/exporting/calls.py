"""Finds out how a game calls each of its agents, by watching one play."""

from typing import Any

import jax
from jax import Array

from emjax.interaction import Batch, Turn
from emjax.job import Job
from emjax.learners.cast import Cast, Networks
from emjax.learners.new_agents import call_everyone
from emjax.learners.play import Agents
from emjax.terms import Sum

SPEAK, LISTEN = "speak()", "listen()"
"""Stand for the two things that a play can ask of an agent, besides its module's own methods."""

_ROUNDS = 101  # No other axis is likely to have this size.

Calls = dict[tuple[str, str], tuple[Any, ...]]
"""The inputs of each first call, as shapes, by the agent's place in the parameters and a method."""


class _Watched(Agents):
    def __init__(self, cast: Cast, params: Networks, calls: Calls) -> None:
        super().__init__(cast, params)
        self._calls = calls

    def _note(self, agent: str, method: str, *inputs: Any) -> None:
        shapes = jax.tree.map(_shape_of, inputs)
        self._calls.setdefault((self.cast.place_of(agent, self.variables), method), shapes)

    def speak(self, shown: Array, key: Array | None = None, agent: str = "speaker") -> Turn:
        self._note(agent, SPEAK, shown)
        return super().speak(shown, key, agent)

    def listen(
        self, message: Array, batch: Batch, key: Array | None = None, agent: str = "listener"
    ) -> Array:
        guess = super().listen(message, batch, key, agent)
        takes_candidates = self.cast.game.one_round.listener_call(self.module(agent), batch)[1]
        self._note(agent, LISTEN, message, *[batch.candidates] if takes_candidates else [])
        return guess

    def apply(
        self, agent: str, *inputs: Any, method: str = "__call__", key: Array | None = None
    ) -> Any:
        self._note(agent, method, *inputs)
        return super().apply(agent, *inputs, method=method, key=key)


def _shape_of(value: Any) -> Any:
    """A Python value, such as a switch, stays as it is."""
    is_array = hasattr(value, "shape") and hasattr(value, "dtype")
    return jax.ShapeDtypeStruct(value.shape, value.dtype) if is_array else value


def calls_in(job: Job, state: Any) -> Calls:
    """The calls that a job's play and terms make. `state` is that of one pair, or of one team."""
    cast, calls = job.learner.cast, Calls()
    terms = Sum(getattr(job.learner, "learner", job.learner).terms)

    def play(params: Networks, split: Any, data: Any) -> None:
        key = jax.random.key(0)
        batch = cast.game.batch(key, data, split, _ROUNDS, lambda pool: pool.draw(key, _ROUNDS))
        call_everyone(_Watched(cast, params, calls), terms, key, batch)

    jax.eval_shape(play, state.params, state.split, job.inputs.shapes())
    return calls
