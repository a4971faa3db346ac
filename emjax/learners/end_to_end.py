"""A student's speaker and listener learn by playing together (Perkins, 2021, §3.2 to §3.5)."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from flax import struct
from jax import Array

from emjax import channels, losses
from emjax.games.reconstruction import Split
from emjax.learners.baselines import Baseline
from emjax.learners.pair import MOST_EVALUATED
from emjax.learners.protocol import Data, Metrics
from emjax.learners.student import Student, accuracies, with_statistics

_EXAMPLE_ROUNDS = 6


class State(NamedTuple):
    params: dict[str, Any]
    opt_state: optax.OptState
    average_reward: Array
    split: Split


class EndToEnd(Student):
    """The task says how the listener learns, and the link how the speaker does.

    "softmax" sends distributions, so that the gradient flows through. "rl" sends samples, and
    rewards the speaker with the number of slots that the listener gets right.
    """

    link: str = struct.field(pytree_node=False)
    entropy_weight: float
    baseline: Baseline

    def init(self, key: Array, data: Data) -> State:
        return self.starting_from(*self.begin(key, data))

    def starting_from(self, params: dict[str, Any], split: Split) -> State:
        return State(params, self.tx.init(params), jnp.float32(0), split)

    def loss(
        self, params: Any, state: State, examples: Array, channel: channels.Channel, key: Array
    ) -> tuple[Array, tuple[Metrics, Array, Any]]:
        """The sum of both losses, with the metrics, the next average reward and the statistics."""
        shown, truth, statistics = self.see(params, examples, training=True)
        message, logits, _ = self.say(params, shown, channel, key)
        right, loss = self.task.play(
            jax.random.fold_in(key, 1),
            self.guess(params, message),
            truth,
            lambda reward: self.baseline(reward, state.average_reward)[0],
        )
        entropy = losses.entropy(logits).mean()
        metrics = {"batch_acc": right.mean(), "listener_loss": loss, "entropy": entropy}
        if self.link == "softmax":
            return loss, (metrics, state.average_reward, statistics)

        advantage, average_reward = self.baseline(right.sum(axis=1), state.average_reward)
        policy_loss = losses.reinforce(logits, message, advantage).mean()
        metrics["speaker_loss"] = policy_loss - self.entropy_weight * entropy
        return loss + metrics["speaker_loss"], (metrics, average_reward, statistics)

    def step(self, key: Array, state: State, data: Data) -> tuple[State, Metrics]:
        deal_key, speak_key, loss_key = jax.random.split(key, 3)
        examples = self.game.examples(data, state.split.train.draw(deal_key, self.batch_size))
        channel = channels.soft if self.link == "softmax" else self.sampled(speak_key)
        grads, (metrics, average_reward, statistics) = jax.grad(self.loss, has_aux=True)(
            state.params, state, examples, channel, loss_key
        )
        params, opt_state = self.descend(state.params, state.opt_state, grads)
        params = with_statistics(params, statistics)
        return State(params, opt_state, average_reward, state.split), metrics

    def evaluate(self, key: Array, state: State, data: Data) -> Metrics:
        params, held = state.params, len(state.split.holdout)
        links = [channels.soft] * (self.link == "softmax") + [channels.greedy]

        def right(rows: Array) -> list[Array]:
            shown, truth, _ = self.see(params, self.game.examples(data, rows))
            messages = (self.say(params, shown, channel).message for channel in links)
            return [self.task.right(self.guess(params, message), truth) for message in messages]

        train = state.split.train.first(MOST_EVALUATED)
        marks = self.in_blocks(right, jnp.concatenate([state.split.holdout, train.rows]))
        linked, discrete = marks[0], marks[-1]
        return accuracies(train.mean(linked[held:].mean(axis=1)), linked[:held], discrete[:held])

    def trials(self, state: State, data: Data) -> dict[str, Array]:
        """A few held-out rounds, on discrete symbols."""
        rows = state.split.holdout[:_EXAMPLE_ROUNDS]
        shown, truth, _ = self.see(state.params, self.game.examples(data, rows))
        message = self.say(state.params, shown, channels.greedy).message
        answer = self.task.answer(self.guess(state.params, message), truth)
        return {"object": rows, "message": jnp.argmax(message, axis=-1), "answer": answer}
