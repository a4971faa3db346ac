"""Terms are the summands of the loss.

A term is a function from an `Interaction` to one number. It may return `(number, curves)`, where
`curves` is a dict of more numbers to record. A term with state is a `Term`.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array

from emjax import losses
from emjax.channels import Channel
from emjax.checks import check_shape, describe, is_zero
from emjax.errors import Error
from emjax.interaction import Interaction

__all__ = [
    "ClippedPolicy",
    "EntropyBonus",
    "KLToAverage",
    "LengthCost",
    "Only",
    "Reinforce",
    "ReinforceChoice",
    "Sum",
    "Term",
    "listener_loss",
    "log_likelihood",
    "standard",
    "value_loss",
]

BASELINES = ("none", "batch_mean", "moving_average", "standardized")


class Term:
    """A term with state, such as a baseline. Any object with these three methods will do.

    The state is a pytree of arrays. It is checkpointed, and each generation starts it afresh. In a
    population every speaker has its own.
    """

    def init(self, params: dict[str, Any]) -> Any:
        """The first state. `params` has each agent's variables, by its name and by its roles."""
        raise NotImplementedError

    def __call__(self, interaction: Interaction, state: Any) -> Any:
        """The term's value, which is one number."""
        raise NotImplementedError

    def update(self, state: Any, interaction: Interaction, params: dict[str, Any]) -> Any:
        """The next state, given the batch that was played and the parameters after its step."""
        raise NotImplementedError


def _has_state(term: Any) -> bool:
    return hasattr(term, "init") and hasattr(term, "update")


Trained = frozenset[str] | None
"""The agents that a term trains. None is all of them."""


class Summands(NamedTuple):
    """Some terms on a batch.

    Attributes:
        values: each one's, by its name.
        curves: the further numbers that they gave.
        by_agents: their sum, for each set of agents that any of them trains.
    """

    values: dict[str, Any]
    curves: dict[str, Any]
    by_agents: dict[Trained, Any]


def _summands(
    name: str, term: Any, interaction: Interaction, state: Any
) -> tuple[dict[Trained, Any], Mapping[str, Any]]:
    """The value of a term for each set of agents that it trains, and its further curves."""
    if isinstance(term, Only):
        inner, curves = _summands(name, term.term, interaction, state)
        own, found = interaction.agents.names_of(term.trains), dict[Trained, Any]()
        for agents, value in inner.items():
            both = own if agents is None else own & agents
            found[both] = found.get(both, 0.0) + value
        return found, curves
    if isinstance(term, Sum):
        _, curves, by_agents = term.each(interaction, state or {})
        return by_agents, curves
    value, curves = term(interaction, state) if _has_state(term) else term(interaction), {}
    if isinstance(value, tuple) and len(value) == 2 and isinstance(value[1], Mapping):
        value, curves = value
    check_shape(value, f"Each of terms() must give a scalar, such as a mean, and {name!r} did not")
    return {None: value}, curves


@dataclass(frozen=True)
class Only(Term):
    """A term that trains only some agents, so that theirs and the others' aims may conflict.

    Attributes:
        term: any term, with state or without.
        trains: the name or the role of an agent, or a list of them.
    """

    term: Any
    trains: str | Sequence[str]

    def init(self, params: dict[str, Any]) -> Any:
        return self.term.init(params) if _has_state(self.term) else {}

    def __call__(self, interaction: Interaction, state: Any) -> Any:
        raise Error("A terms.Only must be one of terms(), or a part of a terms.Sum.")

    def update(self, state: Any, interaction: Interaction, params: dict[str, Any]) -> Any:
        return self.term.update(state, interaction, params) if _has_state(self.term) else state


@dataclass(frozen=True)
class Sum(Term):
    """Several named terms, which count as one and have one curve."""

    parts: Mapping[str, Any]

    def init(self, params: dict[str, Any]) -> dict[str, Any]:
        return {name: term.init(params) for name, term in self.parts.items() if _has_state(term)}

    def each(self, interaction: Interaction, state: dict[str, Any]) -> "Summands":
        """What its parts add up to."""
        found = Summands({}, {}, {})
        for name, term in self.parts.items():
            by_agents, curves = _summands(name, term, interaction, state.get(name))
            found.values[name] = sum(by_agents.values(), 0.0)
            found.curves.update(curves)
            for agents, value in by_agents.items():
                found.by_agents[agents] = found.by_agents.get(agents, 0.0) + value
        return found

    def __call__(self, interaction: Interaction, state: dict[str, Any]) -> Any:
        values, curves, _ = self.each(interaction, state)
        return sum(values.values()), curves

    def update(
        self, state: dict[str, Any], interaction: Interaction, params: dict[str, Any]
    ) -> dict[str, Any]:
        new = {name: self.parts[name].update(x, interaction, params) for name, x in state.items()}
        for name in new:
            before, after = (jax.tree.map(jnp.shape, states[name]) for states in (state, new))
            if before != after:
                raise Error(
                    f"In terms(), the update() of {name!r} must give a state with the shapes that "
                    f"its init() gave, {before}. It gave {describe(new[name])}."
                )
        # A compiled loop needs the same types after every step.
        return jax.tree.map(lambda x, old: jnp.asarray(x, jnp.result_type(old)), new, state)


def listener_loss(interaction: Interaction) -> Array:
    """The listener's mean cross-entropy, over every message if the channel enumerates them."""
    if (every := interaction.every_message) is None:
        return interaction.loss.mean()
    return jnp.sum(jax.lax.stop_gradient(every.chance) * every.loss, axis=0).mean()


def slots_right(interaction: Interaction) -> Array:
    """The usual reward, [rounds]: 1 for the right candidate, or for each right attribute."""
    return interaction.right.sum(axis=1)


def log_likelihood(interaction: Interaction) -> Array:
    """Minus the listener's loss, [rounds]. As a reward, it tells a near miss from a wide one."""
    return -interaction.loss


def policy_entropy(interaction: Interaction) -> Array:
    """The mean entropy of all that is said in a round, in nats."""
    return jnp.asarray(sum(losses.entropy(turn.logits).mean() for turn in interaction.turns))


def _length(interaction: Interaction) -> Array:
    return jnp.asarray(sum(turn.length for turn in interaction.turns))


@dataclass(frozen=True)
class Reinforce(Term):
    """REINFORCE on every turn. Its state is the moving average of the reward.

    If the channel enumerates the messages, it is minus the expected reward, and needs no baseline.

    Attributes:
        baseline: what is taken from the reward: "none", the "batch_mean", the "moving_average",
            or with "standardized" the batch's mean before dividing by its deviation. Where a step
            has several samples, it is always the mean reward of the others in the same round.
        decay: the decay of the moving average.
        length_cost: what each symbol before the end takes from the reward.
        reward: a function from the Interaction to the reward of each round, [rounds].
    """

    baseline: str = "batch_mean"
    decay: Any = 0.99
    length_cost: Any = 0.0
    reward: Callable[[Interaction], Array] = slots_right

    def __post_init__(self) -> None:
        if self.baseline not in BASELINES:
            raise Error(
                f"baseline={self.baseline!r} is unknown: choose from {', '.join(BASELINES)}."
            )

    def advantage(self, interaction: Interaction, reward: Array, average: Array) -> Array:
        """The reward [rounds] less its baseline."""
        if interaction.samples > 1:  # The others do not depend on this one, so they add no bias.
            return reward - interaction.mean_of_other_samples(reward)
        if self.baseline == "none":
            return reward
        if self.baseline == "moving_average":
            # The average from before this batch does not depend on its samples, so adds no bias.
            return reward - average
        centred = reward - reward.mean()
        return centred if self.baseline == "batch_mean" else centred / (reward.std() + 1e-8)

    def _net_reward(self, interaction: Interaction) -> Array:
        reward = self.reward(interaction)
        check_shape(reward, "The reward of Reinforce must give", rounds=len(interaction.right))
        if is_zero(self.length_cost):
            return reward
        return reward - self.length_cost * _length(interaction)

    def init(self, params: dict[str, Any]) -> Array:
        return jnp.float32(0)

    def __call__(self, interaction: Interaction, state: Array) -> Array:
        if (every := interaction.every_message) is not None:
            rewards = jax.lax.stop_gradient(interaction.for_each_message(self._net_reward))
            return -jnp.sum(every.chance * rewards, axis=0).mean()
        if any(turn.log_prob is None for turn in interaction.turns):
            raise Error("The term Reinforce needs a channel() with a log_prob, such as Sampled.")
        log_prob = jnp.asarray(sum(turn.log_prob for turn in interaction.turns))
        advantage = self.advantage(interaction, self._net_reward(interaction), state)
        return losses.reinforce(log_prob, advantage).mean()

    def update(self, state: Array, interaction: Interaction, params: dict[str, Any]) -> Any:
        return optax.incremental_update(self._net_reward(interaction).mean(), state, 1 - self.decay)


@dataclass(frozen=True)
class ReinforceChoice(Reinforce):
    """REINFORCE for a listener that samples its answer, with an entropy bonus (Perkins, 2021).

    Each slot of the answer has its own reward. The moving average follows the speaker's reward, so
    that both agents have one baseline.

    Attributes:
        entropy_weight: the weight of the bonus for the entropy of the listener's answer.
    """

    entropy_weight: Any = 0.0

    def __call__(self, interaction: Interaction, state: Array) -> Array:
        choice: Any = interaction.choice
        if choice is None:
            raise Error(
                "The term ReinforceChoice needs a listener that samples its answer, as in "
                "Reconstruction(samples=True) or with --listener_loss=reinforce."
            )
        right = interaction.right
        advantage = self.advantage(interaction, right, state / right.shape[1])
        weighted = jax.lax.stop_gradient(advantage[..., None] * choice.message)
        loss = losses.cross_entropy(choice.logits, weighted)
        return jnp.mean(loss - self.entropy_weight * losses.entropy(choice.logits))


@dataclass(frozen=True)
class ClippedPolicy:
    """PPO's loss on every turn that was sampled, in a game of episodes."""

    clip: Any = 0.2

    def __call__(self, interaction: Interaction) -> Array:
        if not (turns := [x for x in interaction.turns if x.old_log_prob is not None]):
            raise Error("The term ClippedPolicy needs a game of episodes.")
        each = (
            losses.clipped_policy(x.log_prob, x.old_log_prob, x.advantage, self.clip) for x in turns
        )
        return jnp.asarray(sum(loss.mean() for loss in each))


def value_loss(interaction: Interaction) -> Array:
    """Half the critic's mean squared error, in a game of episodes."""
    return optax.l2_loss(interaction.value_errors).mean()


@dataclass(frozen=True)
class EntropyBonus:
    """Rewards an uncertain policy, so that a speaker does not settle before it is understood.

    Attributes:
        cooling_steps: if not 0, the weight falls linearly to 0 over so many steps.
        turn: the number of the one turn that it applies to, if not to all.
    """

    weight: Any
    cooling_steps: int = 0
    turn: int | None = None

    def __call__(self, interaction: Interaction) -> Array:
        if self.turn is not None:
            interaction = interaction.replace(turns=(interaction.turns[self.turn],))
        done = interaction.step / self.cooling_steps if self.cooling_steps else 0
        return -self.weight * jnp.maximum(1 - done, 0) * policy_entropy(interaction)


@dataclass(frozen=True)
class LengthCost:
    """Charges `weight` for each symbol before the end, on a channel that passes gradients."""

    weight: Any

    def __call__(self, interaction: Interaction) -> Array:
        return self.weight * _length(interaction).mean()


@dataclass(frozen=True)
class KLToAverage(Term):
    """Holds the speaker near the moving average of its own weights (Chaabouni et al., 2022).

    The divergence itself, without the `weight`, is the curve `kl`.
    """

    weight: Any
    decay: Any = 0.99

    def init(self, params: dict[str, Any]) -> Any:
        return params["speaker"]

    def __call__(self, interaction: Interaction, state: Any) -> Any:
        kl = sum(
            losses.kl(turn.logits, interaction.agents.replay(turn, state).logits).mean()
            for turn in interaction.turns
            if turn.sender == "speaker"
        )
        return self.weight * kl, {"kl": kl}

    def update(self, state: Any, interaction: Interaction, params: dict[str, Any]) -> Any:
        return optax.incremental_update(params["speaker"], state, 1 - self.decay)


def standard(
    channel: Channel,
    *,
    entropy_weight: Any = 0.05,
    baseline: str = "batch_mean",
    baseline_decay: Any = 0.99,
    kl_weight: Any = 0.0,
    ema_decay: Any = 0.99,
    length_cost: Any = 0.0,
    entropy_cooling_steps: int = 0,
    speaker_reward: str = "accuracy",
) -> dict[str, Any]:
    """The usual terms for `channel`: the "listener_loss", and the "speaker_loss" if it has one.

    The speaker's is a `Sum` of the parts that apply, of "reinforce", "length", "entropy" and "kl".
    The arguments have the meanings of the flags with their names.
    """
    rewards = {"accuracy": slots_right, "log_likelihood": log_likelihood}
    if speaker_reward not in rewards:
        raise Error(f"speaker_reward={speaker_reward!r} must be {' or '.join(rewards)}.")
    parts: dict[str, Any] = {}
    if channel.reinforced:
        cost = length_cost if channel.ends else 0
        parts["reinforce"] = Reinforce(baseline, baseline_decay, cost, rewards[speaker_reward])
    elif channel.ends:
        parts["length"] = LengthCost(length_cost)
    if not (channel.continuous or channel.sends_distributions):
        parts["entropy"] = EntropyBonus(entropy_weight, entropy_cooling_steps)
        if channel.reinforced and not is_zero(kl_weight):
            parts["kl"] = KLToAverage(kl_weight, ema_decay)
    return {"listener_loss": listener_loss} | ({"speaker_loss": Sum(parts)} if parts else {})
