"""Tells a speaker and a listener that talk from two that have other agents between them."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from emjax.games.evaluation.surveys import uses_key
from emjax.interaction import Batch, Turn
from emjax.learners.cast import Cast, Networks
from emjax.learners.play import Agents


def talk_directly(cast: Cast, params: Networks, batch: Batch) -> bool:
    """Whether the play's guess depends on the speaker, while the other agents pass nothing on."""
    speaker = cast.place_of("speaker", params)
    if not set(cast.modules) - _pair(cast):
        return True

    def guess(key: Array) -> Any:
        shaken = jax.tree.map(lambda x: x + jax.random.uniform(key), params[speaker])
        return _OthersDeaf(cast, params | {speaker: shaken}).play(jax.random.key(0), batch).guess

    return uses_key(guess)


def _pair(cast: Cast) -> frozenset[str]:
    return cast.names_of(["speaker", "listener", *cast.seen_through])


class _OthersDeaf(Agents):
    """Every agent but the speaker and the listener gets zeros, in place of its inputs."""

    def speak(self, shown: Array, key: Array | None = None, agent: str = "speaker") -> Turn:
        return super().speak(self._reaching(agent, shown), key, agent)

    def _call(self, agent: str, module: Any, key: Array | None, method: str, *inputs: Any) -> Any:
        return super()._call(agent, module, key, method, *self._reaching(agent, inputs))

    def _reaching(self, agent: str, inputs: Any) -> Any:
        if self.cast.name_of(agent) in _pair(self.cast):
            return inputs
        return jax.tree.map(lambda x: jnp.zeros_like(x) if isinstance(x, Array) else x, inputs)
