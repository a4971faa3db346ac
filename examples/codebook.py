"""A channel that learns: it sends the nearest vector of a codebook (van den Oord et al., 2017).

python examples/codebook.py --codes=4,16 --seeds=4
"""

from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.lax import stop_gradient

import emjax
from emjax import channels, extend


@dataclass(frozen=True)
class Quantised(channels.Channel):
    """The speaker's outputs are a vector, and the listener's gradient passes straight to it."""

    codes: int
    continuous = True

    def init(self, key: Array, vocab_size: int) -> dict[str, Array]:
        return {"codebook": 0.1 * jax.random.normal(key, (self.codes, vocab_size))}

    def test(self, logits: Array) -> Array:
        codebook = self.params["codebook"]
        distances = jnp.sum((logits[..., None, :] - codebook) ** 2, axis=-1)
        return codebook[distances.argmin(axis=-1)]

    def send(self, key: Array, logits: Array, step: Array) -> Array:
        return logits + stop_gradient(self.test(logits) - logits)


def codes_used(language: emjax.Language) -> int:
    return len(np.unique(np.concatenate(language.vectors), axis=0))


@dataclass(frozen=True, kw_only=True)
class Codebook(emjax.OneHot):
    """The one-hot game on a quantised channel. --vocab_size is the length of each code."""

    codes: int = extend.setting(128, "The vectors in the codebook.", least=1)
    commitment: float = extend.setting(1.0, "How hard the speaker is drawn to the codes.")

    arch = "gru"
    vocab_size = 4
    batch_size = 96
    learning_rate = 4e-3
    steps = 3000

    def channel(self) -> Quantised:
        return Quantised(self.codes)

    def terms(self) -> dict[str, Any]:
        def quantisation(played: emjax.Interaction) -> Array:
            """Draws each code to the vectors that it stood for, and those vectors to it."""
            vectors = played.turns[0].logits
            codes = played.agents.channel.test(vectors)
            moving = jnp.mean((codes - stop_gradient(vectors)) ** 2)
            return moving + self.commitment * jnp.mean((vectors - stop_gradient(codes)) ** 2)

        return super().terms() | {"quantisation": quantisation}

    def metrics(self) -> dict[str, Any]:
        return {"codes_used": codes_used}


if __name__ == "__main__":
    extend.main(Codebook)
