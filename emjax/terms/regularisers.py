"""The terms that keep a policy exploring, brief or steady."""

from dataclasses import dataclass
from typing import Any

import jax.numpy as jnp
import optax
from jax import Array

from emjax import losses
from emjax.interaction import Interaction
from emjax.terms.rounds import length_of, policy_entropy
from emjax.terms.sums import Term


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
        return self.weight * length_of(interaction).mean()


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
