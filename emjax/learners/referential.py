"""A speaker and a listener learn a referential game together (Ri et al., 2023, §2.3)."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from flax import struct
from jax import Array

from emjax import channels, losses
from emjax.agents.layers import pytorch_init
from emjax.agents.listeners import Listener
from emjax.agents.speakers import Speaker
from emjax.games.attributes import AttributeGame, Split
from emjax.games.rounds import Rounds, expected_accuracy
from emjax.learners.baselines import Baseline
from emjax.learners.optimizers import optimizer
from emjax.learners.protocol import Language, Metrics

# Evaluation scores every pair of objects, so a larger side of the split is sampled.
_MOST_EVALUATED = 1024


class State(NamedTuple):
    params: dict[str, Any]  # "speaker" and "listener"
    opt_state: optax.OptState
    ema_speaker: Any
    average_reward: Array
    split: Split


class Referential(struct.PyTreeNode):
    """REINFORCE for the speaker, cross-entropy for the listener."""

    game: AttributeGame = struct.field(pytree_node=False)
    speaker: Speaker = struct.field(pytree_node=False)
    listener: Listener = struct.field(pytree_node=False)
    batch_size: int = struct.field(pytree_node=False)
    optimizer: str = struct.field(pytree_node=False)
    init_like_pytorch: bool = struct.field(pytree_node=False)
    learning_rate: float
    entropy_weight: float
    kl_weight: float
    ema_decay: float
    baseline: Baseline

    def init(self, key: Array, data: Array) -> State:
        split_key, speaker_key, listener_key, redraw_key = jax.random.split(key, 4)
        objects = self.game.inputs(data[:1])
        message = jnp.zeros((1, self.speaker.message_length, self.speaker.vocab_size))
        params = {
            "speaker": self.speaker.init(speaker_key, objects),
            "listener": self.listener.init(listener_key, message, objects),
        }
        if self.init_like_pytorch:
            params = pytorch_init(redraw_key, params)
        opt_state = optimizer(self.optimizer, self.learning_rate).init(params)
        split = self.game.split(split_key, data)
        return State(params, opt_state, params["speaker"], jnp.float32(0), split)

    def loss(
        self, params: dict[str, Any], state: State, rounds: Rounds, channel: channels.Channel
    ) -> tuple[Array, tuple[Metrics, Array]]:
        """The sum of both agents' losses, with the metrics and the next average reward."""
        shown = rounds.table[rounds.shown]
        message, logits, _ = channels.speak(self.speaker, params["speaker"], shown, channel)
        anchor = channels.speak(self.speaker, state.ema_speaker, shown, channels.forced(message))
        scores: Any = self.listener.apply(
            params["listener"], message, rounds.table, rounds.candidates
        )

        reward = losses.success(scores)
        advantage, average_reward = self.baseline(reward, state.average_reward)
        entropy = losses.entropy(logits).mean()
        kl = losses.kl(logits, anchor.logits).mean()
        policy_loss = losses.reinforce(logits, message, advantage).mean()
        speaker_loss = policy_loss - self.entropy_weight * entropy + self.kl_weight * kl
        listener_loss = losses.choice_loss(scores).mean()
        metrics = {
            "reward": reward.mean(),
            "speaker_loss": speaker_loss,
            "listener_loss": listener_loss,
            "entropy": entropy,
            "kl": kl,
        }
        return speaker_loss + listener_loss, (metrics, average_reward)

    def step(self, key: Array, state: State, data: Array) -> tuple[State, Metrics]:
        deal_key, speak_key = jax.random.split(key)
        rounds = self.game.sample(deal_key, data, state.split.train, self.batch_size)
        grads, (metrics, average_reward) = jax.grad(self.loss, has_aux=True)(
            state.params, state, rounds, channels.sampled(speak_key)
        )
        updates, opt_state = optimizer(self.optimizer, self.learning_rate).update(
            grads, state.opt_state
        )
        params = optax.apply_updates(state.params, updates)
        ema = optax.incremental_update(params["speaker"], state.ema_speaker, 1 - self.ema_decay)
        return State(params, opt_state, ema, average_reward, state.split), metrics

    def evaluate(self, key: Array, state: State, data: Array) -> Metrics:
        def accuracy(objects: Array) -> Array:
            meanings = data[objects[: max(_MOST_EVALUATED, self.game.candidates)]]
            scores = self.listen(state, self.speak(state, meanings), meanings)
            return expected_accuracy(scores, self.game.candidates)

        return {"train_acc": accuracy(state.split.train), "gen_acc": accuracy(state.split.holdout)}

    def language(self, state: State, data: Array) -> Language:
        messages = jax.lax.map(
            lambda meaning: self.speak(state, meaning[None])[0], data, batch_size=_MOST_EVALUATED
        )
        return Language(
            data, messages, jnp.zeros(len(data), bool).at[state.split.holdout].set(True)
        )

    def speak(self, state: State, meanings: Array) -> Array:
        """The greedy message [n, length] for each of `meanings` [n, attributes]."""
        objects = self.game.inputs(meanings)
        said = channels.speak(self.speaker, state.params["speaker"], objects, channels.greedy)
        return jnp.argmax(said.message, axis=-1)

    def listen(self, state: State, messages: Array, meanings: Array) -> Any:
        """Scores [m, n] of `messages` [m, length] against `meanings` [n, attributes]."""
        symbols = jax.nn.one_hot(messages, self.speaker.vocab_size)
        return self.listener.apply(state.params["listener"], symbols, self.game.inputs(meanings))
