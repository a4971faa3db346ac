"""What every learner with a speaker and a listener has in common."""

from typing import Any

import jax
import jax.numpy as jnp
import optax
from flax import struct
from jax import Array

from emjax import channels
from emjax.agents.layers import pytorch_init
from emjax.agents.speakers import Speaker
from emjax.learners.optimizers import optimizer
from emjax.learners.protocol import Language, Metrics

MOST_EVALUATED = 1024
"""Meanings in one pass of evaluation. A larger set is sampled, or taken in blocks."""


class Pair(struct.PyTreeNode):
    """A state has `params`, with "speaker" and "listener", and a `split` with its `holdout`."""

    game: Any = struct.field(pytree_node=False)
    speaker: Speaker = struct.field(pytree_node=False)
    listener: Any = struct.field(pytree_node=False)
    batch_size: int = struct.field(pytree_node=False)
    optimizer: str = struct.field(pytree_node=False)
    init_like_pytorch: bool = struct.field(pytree_node=False)
    learning_rate: float

    def begin(self, key: Array, data: Array) -> tuple[dict[str, Any], Any]:
        """Fresh parameters, and the split, which depends on the key and the game alone."""
        split_key, speaker_key, listener_key, redraw_key = jax.random.split(key, 4)
        objects = self.game.inputs(data[:1])
        message = jnp.zeros((1, self.speaker.message_length, self.speaker.vocab_size))
        params = {
            "speaker": self.speaker.init(speaker_key, objects),
            "listener": self.init_listener(listener_key, message, objects),
        }
        if self.init_like_pytorch:
            params = pytorch_init(redraw_key, params)
        return params, self.game.split(split_key, data)

    def init_listener(self, key: Array, message: Array, objects: Array) -> Any:
        return self.listener.init(key, message, objects)

    @property
    def tx(self) -> optax.GradientTransformation:
        return optimizer(self.optimizer, self.learning_rate)

    def descend(self, params: Any, opt_state: Any, grads: Any) -> tuple[Any, Any]:
        updates, opt_state = self.tx.update(grads, opt_state)
        return optax.apply_updates(params, updates), opt_state

    def sampled(self, key: Array) -> channels.Channel:
        shape = self.batch_size, self.speaker.message_length, self.speaker.vocab_size
        return channels.sampled(key, shape)

    def done(self, metrics: Metrics) -> Array | bool:
        return False

    def speak(self, params: Any, meanings: Array) -> Array:
        """The greedy message [n, length] for each of `meanings` [n, attributes]."""

        def one(meaning: Array) -> Array:
            objects = self.game.inputs(meaning[None])
            said = channels.speak(self.speaker, params["speaker"], objects, channels.greedy)
            return jnp.argmax(said.message[0], axis=-1)

        if len(meanings) <= MOST_EVALUATED:
            return jax.vmap(one)(meanings)
        # Whole blocks only: a shorter last one would be compiled apart.
        padded = jnp.pad(meanings, ((0, -len(meanings) % MOST_EVALUATED), (0, 0)))
        return jax.lax.map(one, padded, batch_size=MOST_EVALUATED)[: len(meanings)]

    def language(self, state: Any, data: Array) -> Language:
        holdout = jnp.zeros(len(data), bool).at[state.split.holdout].set(True)
        return Language(data, self.speak(state.params, data), holdout)
