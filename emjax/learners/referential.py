"""A speaker and a listener learn a referential game together (Ri et al., 2023, §2.3)."""

import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array

from emjax import channels, losses
from emjax.games.rounds import Rounds, Split, chance_of_success
from emjax.learners.baselines import Baseline
from emjax.learners.pair import MOST_EVALUATED, Pair
from emjax.learners.protocol import Data, Metrics

_TRIALS = 256  # on each side of the split, where objects look different from round to round


class State(NamedTuple):
    params: dict[str, Any]  # "speaker" and "listener"
    opt_state: optax.OptState
    ema_speaker: Any
    average_reward: Array
    split: Split


class Referential(Pair):
    """REINFORCE for the speaker, cross-entropy for the listener."""

    entropy_weight: float
    kl_weight: float
    ema_decay: float
    baseline: Baseline

    def init(self, key: Array, data: Data) -> State:
        params, split = self.begin(key, data)
        return State(params, self.tx.init(params), params["speaker"], jnp.float32(0), split)

    def loss(
        self, params: dict[str, Any], state: State, rounds: Rounds, channel: channels.Channel
    ) -> tuple[Array, tuple[Metrics, Array]]:
        """The sum of both agents' losses, with the metrics and the next average reward."""
        shown = rounds.shown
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

    def step(self, key: Array, state: State, data: Data) -> tuple[State, Metrics]:
        deal_key, speak_key = jax.random.split(key)
        rounds = self.game.sample(deal_key, data, state.split.train, self.batch_size)
        grads, (metrics, average_reward) = jax.grad(self.loss, has_aux=True)(
            state.params, state, rounds, self.sampled(speak_key)
        )
        params, opt_state = self.descend(state.params, state.opt_state, grads)
        ema = optax.incremental_update(params["speaker"], state.ema_speaker, 1 - self.ema_decay)
        return State(params, opt_state, ema, average_reward, state.split), metrics

    def _survey(self, keys: Array, params: Any, data: Data, objects: Array) -> dict[str, Array]:
        """For each key, a greedy round with each of `objects` as its target."""

        def once(key: Array) -> dict[str, Array]:
            shown, table, image = self.game.survey(key, data, objects)
            inputs = self.game.inputs(shown)
            said = channels.speak(self.speaker, params["speaker"], inputs, channels.greedy)
            messages = jnp.argmax(said.message, axis=-1)
            scores = self.listen(params, messages, table)
            return {
                "object": objects,
                "image": image,
                "message": messages,
                "success": chance_of_success(scores, self.game.candidates),
                "speaker_attention": said.attention,
                # On the speaker's input, so that the two can be compared.
                "listener_attention": self.listener.apply(
                    params["listener"], said.message, inputs, method="attention"
                ),
            }

        return jax.tree.map(lambda x: x.reshape(-1, *x.shape[2:]), jax.lax.map(once, keys))

    def _sides(self, split: Split) -> list[Array]:
        return [objects[: max(MOST_EVALUATED, self.game.candidates)] for objects in split]

    def evaluate(self, key: Array, state: State, data: Data) -> Metrics:
        def accuracy(objects: Array) -> Array:
            keys = jax.random.split(key, self.game.surveys(len(objects)))
            return self._survey(keys, state.params, data, objects)["success"].mean()

        train, holdout = map(accuracy, self._sides(state.split))
        return {"train_acc": train, "gen_acc": holdout}

    def trials(self, state: State, data: Data) -> dict[str, Array]:
        sides = []
        for holdout, objects in enumerate(self._sides(state.split)):
            surveys = min(self.game.surveys(len(objects)), math.ceil(_TRIALS / len(objects)))
            keys = jax.random.split(jax.random.key(holdout), surveys)
            side = self._survey(keys, state.params, data, objects)
            sides.append(side | {"holdout": jnp.full(len(side["object"]), bool(holdout))})
        return jax.tree.map(lambda *both: jnp.concatenate(both), *sides)

    def listen(self, params: Any, messages: Array, stimuli: Array) -> Any:
        """Scores [m, n] of `messages` [m, length] against n `stimuli`."""
        symbols = jax.nn.one_hot(messages, self.speaker.vocab_size)
        return self.listener.apply(params["listener"], symbols, self.game.inputs(stimuli))
