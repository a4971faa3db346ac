"""Agents in which each symbol has a detector, which looks for its match among an object's parts.

A symbol means the same in every place and beside every other, so a message is a set of the things
that an object has. That suits images, whose items come in no order.
"""

import math
from typing import Any, ClassVar

import flax.linen as nn
import jax.numpy as jnp
from jax import Array

from emjax.agents.factored import Factored
from emjax.agents.layers import gated
from emjax.agents.listeners import Listener
from emjax.agents.speakers import EncodingSpeaker

_REPEATED = 30.0  # What a symbol's logit loses each time that it is said.


def _best(matches: Array, gate: Any) -> Array:
    """The soft maximum of `matches` [n, vectors, vocab] over the vectors.

    Its slopes are the weights of attention. With a `gate` of 0 it is the match of their average.
    """
    best = nn.logsumexp(matches, axis=1) - math.log(matches.shape[1])
    return best if gate is None else gate * best + (1 - gate) * matches.mean(axis=1)


class DetectorSpeaker(EncodingSpeaker):
    """A symbol's logit is its best match with any part. It repeats no symbol.

    The attention that it reports is the mean over the symbols, by their chances.
    """

    has_gate: ClassVar[bool] = True

    def start(self, encoded: Factored) -> tuple[Array, Array]:
        """Each symbol's logit [rounds, vocab], and its weights [rounds, vectors, vocab]."""
        matches = self.output(encoded.whole())
        weights = nn.softmax(gated(matches, self.attention_gate), axis=1)
        return _best(matches, self.attention_gate), weights

    def step(
        self, carry: tuple[Array, Array], symbol: Array
    ) -> tuple[tuple[Array, Array], Array, Array]:
        logits, weights = carry[0] - _REPEATED * symbol, carry[1]
        return (logits, weights), logits, jnp.sum(weights * nn.softmax(logits)[:, None], axis=-1)


class DetectorListener(Listener):
    """A candidate's score is the mean, over a message's symbols, of their best matches with it."""

    has_gate: ClassVar[bool] = True

    def read(self, message: Array) -> Array:
        return self.embed(message).whole()

    def __call__(self, message: Array, candidates: Array) -> Array:
        rounds, count, *shape = candidates.shape
        matches = self._matches(message.shape[-1], candidates.reshape(-1, *shape))
        return jnp.einsum("rs,src->rc", message.mean(axis=1), matches.reshape(-1, rounds, count))

    def score_table(self, message: Array, table: Array, places: Array | None = None) -> Array:
        scores = message.mean(axis=1) @ self._matches(message.shape[-1], table)
        return scores if places is None else jnp.take_along_axis(scores, places, axis=1)

    def _matches(self, vocab_size: int, objects: Array) -> Array:
        """Each symbol's score with each object, [vocab, objects], for all messages to share."""
        matches = self.encoder(objects).whole() @ self.read(jnp.eye(vocab_size)[None])[0].T
        softness = math.sqrt(self.width) if self.scaled else 1
        return softness * _best(matches / softness, self.attention_gate).T
