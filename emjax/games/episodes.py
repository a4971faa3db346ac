"""A game of several steps, in which agents talk while they act in an environment."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from emjax import losses
from emjax.environments.adapter import Adapter
from emjax.games.evaluation.episodes import EpisodicEvaluation
from emjax.games.rules import AnyRules
from emjax.games.unrolling import RULED_OUT, Step, Unrolling, is_heard
from emjax.interaction import Batch, Interaction, Turn


class Experience(NamedTuple):
    """Episodes that were played, as the `aux` of the batch that is learnt from.

    Attributes:
        key: the one that they were played with.
        steps: their record, [steps, episodes, agents, ...].
        advantages, targets: for the policy and for the critic, [steps, episodes, agents].
    """

    key: Array
    steps: Step
    advantages: Array
    targets: Array


@dataclass(frozen=True, eq=False, kw_only=True)
class Episodic(AnyRules):
    """Each agent of the environment is a role. One more agent predicts their returns.

    Attributes:
        horizon: the most steps of an episode.
        message_shape: (length, vocab).
        critic: the name of that agent.
        talks: false if nobody hears anything.
        discount, gae_lambda: of generalised advantage estimation.
        eval_episodes: those of an evaluation, under each of its three conditions.
    """

    adapter: Adapter
    horizon: int
    message_shape: tuple[int, int]
    critic: str = "critic"
    talks: bool = True
    discount: Any = 0.99
    gae_lambda: Any = 0.95
    eval_episodes: int = 10_000

    has_episodes = True

    @property
    def evaluation(self) -> EpisodicEvaluation:
        return EpisodicEvaluation(self)

    @property
    def surroundings(self) -> Any:
        """The agents know their environment, the time that is left, and who acts and talks."""
        return (
            type(self.adapter.environment).__name__,
            sorted(self.adapter.idle),
            self.horizon,
            self.talks,
        )

    @property
    def roles(self) -> tuple[str, ...]:
        return self.adapter.agents

    def unrolling(self, agents: Any) -> Unrolling:
        return Unrolling(self.adapter, agents, self.horizon, self.message_shape, self.talks)

    def batch(
        self,
        key: Array,
        data: None,
        split: None,
        rounds: int = 1,
        targets: Any = None,
        held_out: bool = False,
    ) -> Batch:
        """An episode depends on its agents, so the play has yet to make these."""
        numbers = jnp.arange(rounds)
        return Batch(numbers, numbers[:, None], None)  # type: ignore[arg-type]

    def experience(self, keys: Array, agents: Any, episodes: int) -> Experience:
        """So many new episodes for each of `keys`, along a first axis.

        Returns are in units of their own spread, so the rewards' scale makes no difference.
        """
        steps = jax.vmap(lambda key: self.unrolling(agents).play(key, episodes), out_axes=1)(keys)
        goes_on = steps.moment.is_playing.any(axis=-1, keepdims=True)
        rewards, nothing = steps.reward, jnp.zeros_like(steps.reward)
        returns = losses.advantages(rewards, nothing, self.discount, 1)
        # The critic predicts how a return differs from the usual one at that step.
        mean = jax.vmap(_moments)(returns, goes_on)[0][:, None, None]
        _, spread = _moments(returns - mean, goes_on)
        values = goes_on * (mean + spread * self._values(keys[0], agents, steps))
        advantages = losses.advantages(rewards, values, self.discount, self.gae_lambda)
        targets, counts = _standardised(advantages + values, mean, spread), _learnt_from(steps)
        advantages = _standardised(advantages, *_moments(advantages, counts)) * counts
        found = steps._replace(knowledge=None), advantages, targets  # type: ignore[arg-type]
        return Experience(keys, *jax.tree.map(lambda x: x.swapaxes(0, 1), found))

    def _values(self, key: Array, agents: Any, steps: Step) -> Array:
        knowledge = jax.lax.stop_gradient(steps.knowledge)
        values = agents.apply(self.critic, knowledge.reshape(-1, knowledge.shape[-1]), key=key)
        return values.reshape(steps.action.shape)

    def relive(self, key: Array, agents: Any, batch: Batch) -> Interaction:
        """The play: the agents go through the batch's `Experience` again, as they now are.

        Its turns are the actions and then the messages, with a row for each step, episode and
        agent.
        """
        if (past := batch.aux) is None:
            past = jax.tree.map(
                lambda x: x[0], self.experience(key[None], agents, len(batch.objects))
            )
        was, now = past.steps, self.unrolling(agents).replay(past.key, past.steps)
        choice = jax.nn.one_hot(was.action, was.action_logits.shape[-1])[..., None, :]
        old, new = (x.action_logits[..., None, :] for x in (was, now))
        log_probs = (jnp.sum(choice * jax.nn.log_softmax(x), axis=(-2, -1)) for x in (new, old))
        actions = _as_turn(choice, new, was.moment.has_choice, past.advantages, *log_probs)
        of_messages = (now.log_prob, was.log_prob) if agents.channel.reinforced else ()
        messages = _as_turn(
            now.message, now.message_logits, is_heard(was), past.advantages, *of_messages
        )
        errors = self._values(key, agents, now) - past.targets
        errors *= was.moment.is_playing.any(axis=-1, keepdims=True)
        return agents.record(
            batch.replace(aux=past),
            (actions, messages),
            reward=was.reward.sum(axis=0),
            value_errors=errors,
        )


def _learnt_from(steps: Step) -> Array:
    """Where an agent has a choice, or is heard. `steps` may have more axes before the agents'."""
    heard = steps.moment.hears[1:].any(axis=-2)
    unheard = jnp.zeros_like(steps.moment.has_choice[:1])  # The last step's messages.
    return steps.moment.has_choice | jnp.concatenate([heard, unheard])


def _moments(values: Array, counts: Array) -> tuple[Array, Array]:
    """Each agent's mean and deviation, over the places that `counts` marks."""
    weights = jnp.broadcast_to(counts, values.shape).reshape(-1, values.shape[-1])
    values, total = values.reshape(weights.shape), jnp.maximum(weights.sum(axis=0), 1)
    mean = jnp.sum(weights * values, axis=0) / total
    return mean, jnp.sqrt(jnp.sum(weights * (values - mean) ** 2, axis=0) / total)


def _standardised(values: Array, mean: Array, spread: Array) -> Array:
    """Values that differ only by rounding are all 0."""
    varies = spread > 1e-5 * abs(mean)
    return jnp.where(varies, values - mean, 0) / jnp.where(varies, spread, 1)


def _as_turn(
    message: Array, logits: Array, counts: Array, advantages: Array, *log_probs: Array
) -> Turn:
    """Where it does not count, the policy is certain, and so adds nothing to any term."""
    certain = RULED_OUT * (jnp.arange(logits.shape[-1]) > 0)
    logits = jnp.where(counts[..., None, None], logits, certain)
    message, logits = (x.reshape(-1, *x.shape[-2:]) for x in (message, logits))
    new, old = [jnp.where(counts, x, 0).ravel() for x in log_probs] or (None, None)
    length = jnp.float32(counts * message.shape[1]).ravel()
    learning = {"old_log_prob": old, "advantage": (advantages * counts).ravel()}
    return Turn(message, logits, None, message, length, new, **learning)  # type: ignore[arg-type]
