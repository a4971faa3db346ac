"""What agents would win on Fashion-MNIST if they were told the classes.

One classifier learns from the labels of the training pairs. As the speaker it names the two
likeliest classes, and as the listener it picks the image in which those two are likeliest.

python -m reproduction.fashion_ceiling
"""

from dataclasses import dataclass
from typing import Any

import flax.linen as nn
import jax.numpy as jnp
from jax import Array

import emjax
from emjax import extend, losses
from emjax.datasets.fashion import CLASSES, COMPOSITIONAL


class Classifier(extend.Speaker):
    """Each patch has a logit for each class, and an image has their soft maximum."""

    def setup(self) -> None:
        self.hidden, self.output = nn.Dense(self.width), nn.Dense(self.vocab_size)

    def classify(self, images: Array) -> Array:
        patches = self.output(nn.gelu(self.hidden(images)))
        return nn.log_softmax(nn.logsumexp(patches, axis=-2))

    def encode(self, objects: Array) -> Array:
        return self.classify(objects)[:, None]

    def start(self, encoded: Array) -> Array:
        return encoded[:, 0]

    def step(self, carry: Array, symbol: Array) -> tuple[Array, Array, None]:
        return carry, carry - 1e9 * symbol, None  # It does not name a class twice.

    def score_table(self, message: Array, table: Array, places: Array | None = None) -> Array:
        scores = message.sum(axis=1) @ self.classify(table).T
        return scores if places is None else jnp.take_along_axis(scores, places, axis=1)


@dataclass(frozen=True, kw_only=True)
class Ceiling(emjax.Fashion):
    """The game of fashion --preset=compositional, played by a supervised classifier."""

    vocab_size: int = len(CLASSES)
    width: int = 128
    batch_size = 32
    learning_rate = 6e-3
    weight_decay = 0.4
    schedule = "cosine"
    steps = 8000
    eval_every = 4000
    eval_rounds = 3000

    def agents(self) -> dict[str, Classifier]:
        return {"classifier": Classifier(self.vocab_size, self.message_length, self.width)}

    def roles(self) -> dict[str, str]:
        return {"speaker": "classifier", "listener": "classifier"}

    def terms(self) -> dict[str, Any]:
        def labels(played: emjax.Interaction) -> Array:
            first, present = played.turns[0].logits[:, :1], played.batch.meanings[:, None]
            return losses.cross_entropy(first, present / 2).mean()

        return {"labels": labels}


if __name__ == "__main__":
    extend.main(Ceiling, **COMPOSITIONAL)
