"""A speaker and a listener learn end to end as an auto-encoder (Perkins, 2021, §3.2 and §3.5)."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from flax import struct
from jax import Array

from emjax import channels, losses
from emjax.games.reconstruction import Split
from emjax.learners.baselines import Baseline
from emjax.learners.pair import MOST_EVALUATED, Pair
from emjax.learners.protocol import Metrics


class Student(Pair):
    """What the phases of a generation share. Each ends when a batch's accuracy is high enough."""

    dropout: float | None  # None draws no mask
    threshold: float

    def init_listener(self, key: Array, message: Array, objects: Array) -> Any:
        return self.listener.init(key, message)

    def done(self, metrics: Metrics) -> Array:
        return metrics["batch_acc"] >= self.threshold

    def say(
        self, params: Any, meanings: Array, channel: channels.Channel, key: Array | None = None
    ) -> channels.Utterance:
        """With a `key`, as in training: dropout falls on the embedded meaning."""
        mask: Array | float = 1.0
        if key is not None and self.dropout is not None:
            shape = len(meanings), 1, self.speaker.width
            mask = jax.random.bernoulli(key, 1 - self.dropout, shape) / (1 - self.dropout)
        objects = self.game.inputs(meanings)
        return channels.speak(self.speaker, params["speaker"], objects, channel, mask)

    def guess(self, params: Any, message: Array) -> Array:
        """Logits [n, attributes, values] for the meanings of `message` [n, length, vocab]."""
        return self.listener.apply(params["listener"], message)


class State(NamedTuple):
    params: dict[str, Any]
    opt_state: optax.OptState
    average_reward: Array
    split: Split


class Reconstruction(Student):
    """The listener learns by cross-entropy, and the link says how the speaker does.

    "softmax" sends distributions, so that the gradient flows through. "rl" sends samples, and
    rewards the speaker with the number of attributes that the listener gets right.
    """

    link: str = struct.field(pytree_node=False)
    entropy_weight: float
    baseline: Baseline

    def init(self, key: Array, data: Array) -> State:
        return self.starting_from(*self.begin(key, data))

    def starting_from(self, params: dict[str, Any], split: Split) -> State:
        return State(params, self.tx.init(params), jnp.float32(0), split)

    def loss(
        self, params: Any, state: State, meanings: Array, channel: channels.Channel, key: Array
    ) -> tuple[Array, tuple[Metrics, Array]]:
        """The sum of both agents' losses, with the metrics and the next average reward."""
        message, logits, _ = self.say(params, meanings, channel, key)
        guesses = self.guess(params, message)
        loss = losses.cross_entropy(guesses, jax.nn.one_hot(meanings, self.game.values)).mean()
        right = jnp.argmax(guesses, axis=-1) == meanings
        entropy = losses.entropy(logits).mean()
        metrics = {"batch_acc": right.mean(), "listener_loss": loss, "entropy": entropy}
        if self.link == "softmax":
            return loss, (metrics, state.average_reward)

        advantage, average_reward = self.baseline(right.sum(axis=1), state.average_reward)
        policy_loss = losses.reinforce(logits, message, advantage).mean()
        metrics["speaker_loss"] = policy_loss - self.entropy_weight * entropy
        return loss + metrics["speaker_loss"], (metrics, average_reward)

    def step(self, key: Array, state: State, data: Array) -> tuple[State, Metrics]:
        deal_key, speak_key, dropout_key = jax.random.split(key, 3)
        meanings = data[state.split.train.draw(deal_key, self.batch_size)]
        channel = channels.soft if self.link == "softmax" else self.sampled(speak_key)
        grads, (metrics, average_reward) = jax.grad(self.loss, has_aux=True)(
            state.params, state, meanings, channel, dropout_key
        )
        params, opt_state = self.descend(state.params, state.opt_state, grads)
        return State(params, opt_state, average_reward, state.split), metrics

    def evaluate(self, key: Array, state: State, data: Array) -> Metrics:
        train = state.split.train.first(MOST_EVALUATED)
        meanings = data[jnp.concatenate([state.split.holdout, train.rows])]
        held = self.game.holdout

        def right(channel: channels.Channel, meanings: Array) -> Array:
            message = self.say(state.params, meanings, channel).message
            return jnp.argmax(self.guess(state.params, message), axis=-1) == meanings

        soft = self.link == "softmax"
        linked = right(channels.soft if soft else channels.greedy, meanings)
        discrete = right(channels.greedy, meanings[:held]) if soft else linked[:held]
        return accuracies(train.mean(linked[held:].mean(axis=1)), linked[:held], discrete)


def accuracies(train: Array, holdout: Array, discrete: Array) -> Metrics:
    """The result columns, given what was right [held-out meanings, slots] on each channel."""
    return {
        "train_acc": train,
        "holdout_acc": holdout.mean(),
        "holdout_acc_discrete": discrete.mean(),
        "holdout_acc_exact": holdout.all(axis=1).mean(),
    }
