"""What the phases of a generation share: one agent's networks, and when a phase ends."""

from typing import Any, NamedTuple

import jax
from flax import struct
from jax import Array

from emjax import channels
from emjax.agents.perception import Perception
from emjax.learners.pair import MOST_EVALUATED, Pair
from emjax.learners.protocol import Metrics
from emjax.learners.tasks import Task, match


class Seen(NamedTuple):
    """What an agent makes of a batch of examples."""

    shown: Array  # to the speaker, [rounds, parts, features]
    truth: Array  # what the task marks the listener against
    statistics: Any = None  # batch norm's next running statistics, in training


class Student(Pair):
    """With a `perception` network, the parameters have a third entry under that name."""

    perception: Perception | None = struct.field(pytree_node=False)
    task: Task
    dropout: float | None  # None draws no mask
    threshold: float  # the accuracy of a batch that ends the phase

    @property
    def convolves(self) -> bool:
        return self.perception is not None

    @property
    def block_size(self) -> int:
        return self.batch_size if self.perception else MOST_EVALUATED

    def init_senses(self, key: Array, stimuli: Array) -> dict[str, Any]:
        if self.perception is None:
            return {}
        return {"perception": self.perception.init(key, self.game.inputs(stimuli))}

    def init_listener(self, key: Array, message: Array, objects: Array) -> Any:
        return self.listener.init(key, message)

    def done(self, metrics: Metrics) -> Array:
        return metrics["batch_acc"] >= self.threshold

    def see(self, params: Any, examples: Array, training: bool = False) -> Seen:
        inputs = self.game.inputs(examples)
        if self.perception is None:
            return Seen(inputs, examples)
        vectors, changed = self.perception.apply(
            params["perception"], inputs, training, mutable=["batch_stats"]
        )
        return Seen(vectors[:, :1], vectors, changed if training else None)

    def look(self, params: Any, stimuli: Array) -> Array:
        return self.see(params, stimuli).shown

    def say(
        self, params: Any, shown: Array, channel: channels.Channel, key: Array | None = None
    ) -> channels.Utterance:
        """With a `key`, as in training: dropout falls on the embedded meaning."""
        mask = None
        if key is not None and self.dropout is not None:
            shape = len(shown), 1, self.speaker.width
            mask = jax.random.bernoulli(key, 1 - self.dropout, shape) / (1 - self.dropout)
        return channels.speak(self.speaker, params["speaker"], shown, channel, mask)

    def guess(self, params: Any, message: Array) -> Array:
        """What the listener makes of `message` [n, length, vocab], for the task to mark."""
        return self.listener.apply(params["listener"], message)

    def listen(self, params: Any, messages: Array, stimuli: Array) -> Array:
        """With perception: scores [m, n] of `messages` [m, length] against n `stimuli`."""
        guess = self.guess(params, jax.nn.one_hot(messages, self.speaker.vocab_size))
        return match(guess, self.look(params, stimuli)[:, 0])


def with_statistics(params: dict[str, Any], statistics: Any) -> dict[str, Any]:
    """Running statistics get no gradient, so an optimiser leaves them for this to update."""
    return params | {"perception": params["perception"] | statistics} if statistics else params


def accuracies(train: Array, holdout: Array, discrete: Array) -> Metrics:
    """The result columns, given what was right [held-out meanings, slots] on each channel."""
    return {
        "train_acc": train,
        "holdout_acc": holdout.mean(),
        "holdout_acc_discrete": discrete.mean(),
        "holdout_acc_exact": holdout.prod(axis=1).mean(),
    }
