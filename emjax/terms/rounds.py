"""The numbers that an Interaction gives at once: losses, rewards, entropy and length."""

import jax
import jax.numpy as jnp
from jax import Array

from emjax import losses
from emjax.interaction import Interaction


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


def length_of(interaction: Interaction) -> Array:
    """The symbols that are said in each round, [rounds]."""
    return jnp.asarray(sum(turn.length for turn in interaction.turns))
