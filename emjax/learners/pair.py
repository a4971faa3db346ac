"""A speaker and a listener in a game: all that they do but learn."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from flax import struct
from jax import Array

from emjax import channels
from emjax.agents.layers import pytorch_init
from emjax.agents.speakers import Speaker
from emjax.games.splits import Split
from emjax.learners.optimizers import Networks
from emjax.learners.protocol import Data, Language, Metrics
from emjax.learners.tasks import Task

MOST_EVALUATED = 1024
"""Meanings in one pass of evaluation. A larger set is sampled, or taken in blocks."""


class Seen(NamedTuple):
    """What the agents make of a batch of rounds."""

    shown: Array  # to the speaker, [rounds, parts, features]
    truth: Any  # what the listener chooses from, or is marked against
    statistics: Any = None  # batch norm's next running statistics, in training


class Pair(struct.PyTreeNode):
    """A subclass says how its kind of game is dealt, heard and scored."""

    game: Any = struct.field(pytree_node=False)
    speaker: Speaker = struct.field(pytree_node=False)
    listener: Any = struct.field(pytree_node=False)
    task: Task
    ends: bool = struct.field(pytree_node=False)  # whether symbol 0 ends a message
    init_like_pytorch: bool = struct.field(pytree_node=False)
    dropout: float | None  # None draws no mask

    @property
    def convolves(self) -> bool:
        return False

    @property
    def block_size(self) -> int:
        return MOST_EVALUATED

    def init_networks(self, key: Array, data: Data, message: Array) -> Networks:
        raise NotImplementedError

    def deal(
        self, key: Array, data: Data, objects: Array, targets: Array, listening: bool = True
    ) -> Any:
        """A round for each of `targets`, which are places in `objects`.

        Without `listening`, only the speaker's part of it is needed.
        """
        raise NotImplementedError

    def see(self, params: Networks, batch: Any, training: bool = False) -> Seen:
        raise NotImplementedError

    def look(self, params: Networks, stimuli: Array) -> Array:
        """The game's stimuli as the speaker takes them, [n, parts, features]."""
        raise NotImplementedError

    def guess(self, params: Networks, message: Array, truth: Any = None) -> Any:
        """What the listener makes of `message` [n, length, vocab], for the task to mark."""
        raise NotImplementedError

    def evaluate(
        self, key: Array, params: Networks, split: Split, data: Data, soft: bool
    ) -> Metrics:
        """The accuracies. `soft` says that the agents trained on whole distributions."""
        raise NotImplementedError

    def accuracies(self, train: Array, holdout: Array) -> Metrics:
        """Their names, given what was right in each held-out round, [rounds, slots]."""
        raise NotImplementedError

    def trials(self, params: Networks, split: Split, data: Data) -> dict[str, Array]:
        raise NotImplementedError

    def begin(self, key: Array, data: Data) -> tuple[Networks, Split]:
        """Fresh parameters, and the split, which depends on the key and the game alone."""
        split_key, init_key, _, redraw_key = jax.random.split(key, 4)
        message = jnp.zeros((1, self.speaker.message_length, self.speaker.vocab_size))
        params = self.init_networks(init_key, data, message)
        if self.init_like_pytorch:
            params = pytorch_init(redraw_key, params)
        return params, self.game.split(split_key, data)

    def symbols(self, messages: Array) -> Array:
        """Numbers [n, length] as one-hot symbols, less whatever follows an end symbol."""
        if self.ends:
            messages = messages * jnp.cumprod(messages > 0, axis=1)
        return jax.nn.one_hot(messages, self.speaker.vocab_size)

    def say(
        self, params: Networks, shown: Array, channel: channels.Channel, key: Array | None = None
    ) -> channels.Utterance:
        """With a `key`, as in training: dropout falls on the embedded meaning."""
        mask = None
        if key is not None and self.dropout is not None:
            shape = len(shown), 1, self.speaker.width
            mask = jax.random.bernoulli(key, 1 - self.dropout, shape) / (1 - self.dropout)
        return channels.speak(self.speaker, params["speaker"], shown, channel, mask, self.ends)

    def in_blocks(self, function: Callable[[Array], Any], rows: Array) -> Any:
        """`function(rows)`, with a bound on how many rows it holds at once."""
        if (blocks := math.ceil(len(rows) / self.block_size)) == 1:
            return function(rows)
        # Equal blocks, filled up with the first rows again: a shorter one would be compiled apart.
        padded = jnp.resize(rows, (blocks, math.ceil(len(rows) / blocks), *rows.shape[1:]))
        results = jax.lax.map(function, padded)
        return jax.tree.map(lambda x: x.reshape(-1, *x.shape[2:])[: len(rows)], results)

    def speak(self, params: Networks, stimuli: Array) -> Array:
        """The greedy message [n, length] for each of `stimuli`."""
        return self.say(params, self.look(params, stimuli), channels.greedy).message.argmax(axis=-1)

    def name(self, params: Networks, data: Data, rows: Array) -> Array:
        """The greedy message [n, length] for each of the objects numbered `rows`."""
        return self.in_blocks(lambda few: self.speak(params, self.game.stimuli(data, few)), rows)

    def language(self, params: Networks, split: Split, data: Data) -> Language:
        meanings = self.game.labels(data)
        holdout = jnp.zeros(len(meanings), bool).at[split.holdout].set(True)
        messages = self.name(params, data, jnp.arange(len(meanings)))
        return Language(meanings, messages, holdout, self.trials(params, split, data))


def with_statistics(params: Networks, statistics: Any) -> Networks:
    """Running statistics get no gradient, so an optimiser leaves them for this to update."""
    return params | {"perception": params["perception"] | statistics} if statistics else params
