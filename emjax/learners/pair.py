"""What every learner with a speaker and a listener has in common."""

import math
from collections.abc import Callable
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
from emjax.learners.protocol import Data, Language, Metrics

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

    def begin(self, key: Array, data: Data) -> tuple[dict[str, Any], Any]:
        """Fresh parameters, and the split, which depends on the key and the game alone."""
        split_key, speaker_key, listener_key, redraw_key = jax.random.split(key, 4)
        stimuli = self.game.stimuli(data, jnp.arange(1))
        params = self.init_senses(jax.random.fold_in(speaker_key, 1), stimuli)
        objects = self.look(params, stimuli)
        message = jnp.zeros((1, self.speaker.message_length, self.speaker.vocab_size))
        params["speaker"] = self.speaker.init(speaker_key, objects)
        params["listener"] = self.init_listener(listener_key, message, objects)
        if self.init_like_pytorch:
            params = pytorch_init(redraw_key, params)
        return params, self.game.split(split_key, data)

    def init_senses(self, key: Array, stimuli: Array) -> dict[str, Any]:
        """The parameters that `look` needs."""
        return {}

    def look(self, params: Any, stimuli: Array) -> Array:
        """The game's stimuli as the speaker takes them, [n, parts, features]."""
        return self.game.inputs(stimuli)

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

    @property
    def block_size(self) -> int:
        return MOST_EVALUATED

    def in_blocks(self, function: Callable[[Array], Any], rows: Array) -> Any:
        """`function(rows)`, with a bound on how many rows it holds at once."""
        if (blocks := math.ceil(len(rows) / self.block_size)) == 1:
            return function(rows)
        # Equal blocks, filled up with the first rows again: a shorter one would be compiled apart.
        padded = jnp.resize(rows, (blocks, math.ceil(len(rows) / blocks), *rows.shape[1:]))
        results = jax.lax.map(function, padded)
        return jax.tree.map(lambda x: x.reshape(-1, *x.shape[2:])[: len(rows)], results)

    def speak(self, params: Any, stimuli: Array) -> Array:
        """The greedy message [n, length] for each of `stimuli`."""
        objects = self.look(params, stimuli)
        said = channels.speak(self.speaker, params["speaker"], objects, channels.greedy)
        return jnp.argmax(said.message, axis=-1)

    def name(self, params: Any, data: Data, rows: Array) -> Array:
        """The greedy message [n, length] for each of the objects numbered `rows`."""
        return self.in_blocks(lambda few: self.speak(params, self.game.stimuli(data, few)), rows)

    def language(self, state: Any, data: Data) -> Language:
        meanings = self.game.labels(data)
        holdout = jnp.zeros(len(meanings), bool).at[state.split.holdout].set(True)
        messages = self.name(state.params, data, jnp.arange(len(meanings)))
        return Language(meanings, messages, holdout, self.trials(state, data))

    def trials(self, state: Any, data: Data) -> dict[str, Array] | None:
        return None
