"""A speaker and a listener learn by playing together (Ri et al., §2.3; Perkins, §3.2 to §3.5)."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from flax import struct
from jax import Array

from emjax import channels, losses
from emjax.games.splits import Split
from emjax.learners.baselines import Baseline
from emjax.learners.links import Link
from emjax.learners.optimizers import Networks, Optimizer
from emjax.learners.pair import Pair, with_statistics
from emjax.learners.protocol import Data, Language, Metrics


class State(NamedTuple):
    params: Networks
    opt_state: Networks
    ema_speaker: Any  # None without a KL term
    average_reward: Array
    steps: Array
    split: Split


class Feedback(NamedTuple):
    """What a batch gives besides its gradients."""

    metrics: Metrics
    average_reward: Array
    statistics: Any


class EndToEnd(struct.PyTreeNode):
    """The pair's task says how the listener learns, and the link how the speaker does.

    Under REINFORCE the speaker's reward is the number of slots that the listener gets right.
    """

    pair: Pair
    link: Link
    optimizer: Optimizer
    batch_size: int = struct.field(pytree_node=False)
    baseline: Baseline
    entropy_weight: float
    kl_weight: float | None
    ema_decay: float
    reset_every: int | None  # steps in a listener's life
    threshold: float  # the accuracy of a batch that ends the phase

    @property
    def convolves(self) -> bool:
        return self.pair.convolves

    def init(self, key: Array, data: Data) -> State:
        return self.starting_from(*self.pair.begin(key, data))

    def starting_from(self, params: Networks, split: Split) -> State:
        ema = None if self.kl_weight is None else params["speaker"]
        return State(params, self.optimizer.init(params), ema, jnp.float32(0), jnp.int32(0), split)

    def loss(
        self, params: Networks, state: State, batch: Any, channel: channels.Channel, key: Array
    ) -> tuple[Array, Feedback]:
        """The sum of both agents' losses."""
        pair, link = self.pair, self.link
        dropout_key, noise_key, choice_key = jax.random.split(key, 3)
        shown, truth, statistics = pair.see(params, batch, training=True)
        message, logits, _ = pair.say(params, shown, channel, dropout_key)
        heard = message
        if link.noise is not None:
            heard = channels.garbled(noise_key, message, link.noise, pair.ends)
        right, loss = pair.task.play(
            choice_key,
            pair.guess(params, heard, truth),
            truth,
            lambda reward: self.baseline(reward, state.average_reward)[0],
        )
        entropy = losses.entropy(logits).mean()
        metrics = {"batch_acc": right.mean(), "listener_loss": loss, "entropy": entropy}
        cost = link.length_cost * channels.length(message) if pair.ends else jnp.float32(0)
        if link.kind != "rl":
            # Without the bonus, a speaker can settle on one message before the listener has learnt.
            bonus = 0 if link.kind == "softmax" else self.entropy_weight * entropy
            return loss + cost.mean() - bonus, Feedback(metrics, state.average_reward, statistics)

        advantage, average_reward = self.baseline(right.sum(axis=1) - cost, state.average_reward)
        own = losses.reinforce(logits, message, advantage).mean() - self.entropy_weight * entropy
        if self.kl_weight is not None:
            anchor = pair.say({"speaker": state.ema_speaker}, shown, channels.forced(message))
            metrics["kl"] = losses.kl(logits, anchor.logits).mean()
            own += self.kl_weight * metrics["kl"]
        return loss + own, Feedback(metrics | {"speaker_loss": own}, average_reward, statistics)

    def play(self, key: Array, state: State, data: Data) -> tuple[Networks, Feedback]:
        """The gradients of one batch."""
        target_key, deal_key, speak_key, loss_key = jax.random.split(key, 4)
        train, speaker = state.split.train, self.pair.speaker
        batch = self.pair.deal(deal_key, data, train.rows, train.draw(target_key, self.batch_size))
        shape = self.batch_size, speaker.message_length, speaker.vocab_size
        channel = self.link.channel(speak_key, shape, state.steps)
        return jax.grad(self.loss, has_aux=True)(state.params, state, batch, channel, loss_key)

    def updated(self, state: State, params: Networks, opt_state: Networks, reward: Array) -> State:
        ema = state.ema_speaker
        ema = ema and optax.incremental_update(params["speaker"], ema, 1 - self.ema_decay)
        return State(params, opt_state, ema, reward, state.steps + 1, state.split)

    def step(self, key: Array, state: State, data: Data) -> tuple[State, Metrics]:
        state = self.after_reset(key, state, data, lambda resets, old, new: new)
        grads, (metrics, average_reward, statistics) = self.play(key, state, data)
        params, opt_state = self.optimizer.descend(state.params, state.opt_state, grads)
        params = with_statistics(params, statistics)
        return self.updated(state, params, opt_state, average_reward), metrics

    def after_reset(self, key: Array, state: State, data: Data, put: Callable[..., Array]) -> State:
        """When it is time, `put(earlier resets, old, new)` puts in each array of a fresh listener.

        That comes before a step, so that a run never ends on an untrained listener.
        """
        if self.reset_every is None:
            return state

        resets = state.steps // self.reset_every - 1

        def reset(*own: Any) -> Any:
            fresh = self.init(jax.random.split(key, 5)[4], data)  # `play` takes the first four
            new = fresh.params["listener"], fresh.opt_state["listener"]
            return jax.tree.map(partial(put, resets), own, new)

        due = (state.steps > 0) & (state.steps % self.reset_every == 0)
        own = state.params["listener"], state.opt_state["listener"]
        params, opt_state = jax.lax.cond(due, reset, lambda *own: own, *own)
        return state._replace(
            params=state.params | {"listener": params},
            opt_state=state.opt_state | {"listener": opt_state},
        )

    def done(self, metrics: Metrics) -> Array:
        return metrics["batch_acc"] >= self.threshold

    def member(self, state: State, speaker: Any = 0, listener: Any = 0) -> State:
        """A population has several pairs. This is its only one."""
        return state

    def evaluate(self, key: Array, state: State, data: Data) -> Metrics:
        return self.pair.evaluate(key, state.params, state.split, data, self.link.kind == "softmax")

    def language(self, state: State, data: Data) -> Language:
        return self.pair.language(state.params, state.split, data)
