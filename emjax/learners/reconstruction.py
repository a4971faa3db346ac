"""The pair of Perkins (2021): the listener turns a message back into a meaning, or a percept."""

from typing import Any

import jax
import jax.numpy as jnp
from flax import struct
from jax import Array

from emjax import channels
from emjax.agents.perception import Perception
from emjax.games.splits import Split
from emjax.learners.optimizers import Networks
from emjax.learners.pair import MOST_EVALUATED, Pair, Seen
from emjax.learners.protocol import Data, Metrics
from emjax.learners.tasks import match

_EXAMPLE_ROUNDS = 6


class Reconstruction(Pair):
    """With a `perception` network, which both share, the parameters have a third entry."""

    perception: Perception | None = struct.field(pytree_node=False, default=None)
    at_once: int = struct.field(pytree_node=False, default=MOST_EVALUATED)  # rounds, to evaluate

    @property
    def convolves(self) -> bool:
        return self.perception is not None

    @property
    def block_size(self) -> int:
        return self.at_once

    def init_networks(self, key: Array, data: Data, message: Array) -> Networks:
        speaker_key, listener_key, perception_key = jax.random.split(key, 3)
        stimuli, params = self.game.stimuli(data, jnp.arange(1)), {}
        if self.perception is not None:
            params["perception"] = self.perception.init(perception_key, self.game.inputs(stimuli))
        return params | {
            "speaker": self.speaker.init(speaker_key, self.look(params, stimuli)),
            "listener": self.listener.init(listener_key, message),
        }

    def deal(
        self, key: Array, data: Data, objects: Array, targets: Array, listening: bool = True
    ) -> Array:
        return (self.game.examples if listening else self.game.stimuli)(data, objects[targets])

    def see(self, params: Networks, batch: Array, training: bool = False) -> Seen:
        inputs = self.game.inputs(batch)
        if self.perception is None:
            return Seen(inputs, batch)
        vectors, changed = self.perception.apply(
            params["perception"], inputs, training, mutable=["batch_stats"]
        )
        return Seen(vectors[:, :1], vectors, changed if training else None)

    def look(self, params: Networks, stimuli: Array) -> Array:
        return self.see(params, stimuli).shown

    def guess(self, params: Networks, message: Array, truth: Any = None) -> Any:
        return self.listener.apply(params["listener"], message)

    def listen(self, params: Networks, messages: Array, stimuli: Array) -> Array:
        """With perception: scores [m, n] of `messages` [m, length] against n `stimuli`."""
        return match(self.guess(params, self.symbols(messages)), self.look(params, stimuli)[:, 0])

    def evaluate(
        self, key: Array, params: Networks, split: Split, data: Data, soft: bool
    ) -> Metrics:
        links, held = [channels.soft] * soft + [channels.greedy], len(split.holdout)

        def right(rows: Array) -> list[Array]:
            shown, truth, _ = self.see(params, self.game.examples(data, rows))
            messages = (self.say(params, shown, channel).message for channel in links)
            return [self.task.right(self.guess(params, message), truth) for message in messages]

        train = split.train.first(MOST_EVALUATED)
        marks = self.in_blocks(right, jnp.concatenate([split.holdout, train.rows]))
        linked, discrete = marks[0], marks[-1]
        scores = self.accuracies(train.mean(linked[held:].mean(axis=1)), linked[:held])
        return scores | {"holdout_acc_discrete": discrete[:held].mean()}

    def accuracies(self, train: Array, holdout: Array) -> Metrics:
        return {
            "train_acc": train,
            "holdout_acc": holdout.mean(),
            "holdout_acc_discrete": holdout.mean(),
            "holdout_acc_exact": holdout.prod(axis=1).mean(),
        }

    def trials(self, params: Networks, split: Split, data: Data) -> dict[str, Array]:
        """A few held-out rounds, on discrete symbols."""
        rows = split.holdout[:_EXAMPLE_ROUNDS]
        shown, truth, _ = self.see(params, self.game.examples(data, rows))
        message = self.say(params, shown, channels.greedy).message
        answer = self.task.answer(self.guess(params, message), truth)
        return {"object": rows, "message": jnp.argmax(message, axis=-1), "answer": answer}
