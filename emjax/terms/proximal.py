"""The terms of proximal policy optimisation, in a game of episodes."""

from dataclasses import dataclass
from typing import Any

import jax.numpy as jnp
import optax
from jax import Array

from emjax import losses
from emjax.interaction import Interaction
from emjax.support.errors import Error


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
