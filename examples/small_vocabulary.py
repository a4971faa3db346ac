"""A new term in the loss, which charges the speaker for the size of the vocabulary that it uses.

python examples/small_vocabulary.py --vocabulary_cost=0,0.3 --seeds=4
"""

from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

import emjax
from emjax import extend, losses


def vocabulary_entropy(interaction: emjax.Interaction) -> Array:
    """The entropy of the speaker's mean policy, over all rounds and places of a batch."""
    logits = interaction.turns[0].logits
    mean_policy = jax.nn.logsumexp(jax.nn.log_softmax(logits), axis=(0, 1), keepdims=True)
    return losses.entropy(mean_policy)[0]


def symbols_used(interaction: emjax.Interaction) -> Array:
    return jnp.count_nonzero(interaction.turns[0].message.sum(axis=(0, 1)))


@dataclass(frozen=True, kw_only=True)
class SmallVocabulary(emjax.OneHot):
    """The one-hot game, with a pressure to use few symbols."""

    vocabulary_cost: float = extend.setting(0.3, "The weight of the vocabulary's entropy.")

    arch = "gru"
    baseline = "batch_mean"
    learning_rate = 2e-3
    steps = 3000

    def terms(self) -> dict[str, Any]:
        def cost(interaction: emjax.Interaction) -> Array:
            return self.vocabulary_cost * vocabulary_entropy(interaction)

        return super().terms() | {"vocabulary_loss": cost}

    def curves(self) -> dict[str, Any]:
        """A curve is recorded as a term is, but nothing learns from it."""
        return {"symbols_used": symbols_used}


if __name__ == "__main__":
    extend.main(SmallVocabulary)
