"""A game on pixels, after Dessì et al. (2021), where both agents see through a pretrained ResNet.

Each agent gets its own augmentation of a picture, and the distractors are the rest of the batch.

python examples/pixels.py --backbone_rate=0,1e-4 --seeds=2
"""

from dataclasses import dataclass, replace
from typing import Any

import jax
import numpy as np
import optax
from jax import Array
from PIL import Image, ImageDraw

from emjax import agents, extend, games

SIDE = 32
COLOURS = ("red", "orange", "yellow", "green", "cyan", "blue", "magenta", "white")
CORNERS = (3, 4, 5, 32)


def drawn(shape: int, colour: int, ground: int) -> np.ndarray:
    picture = Image.new("RGB", (SIDE, SIDE), COLOURS[ground]).point(lambda value: 0.4 * value)
    ImageDraw.Draw(picture).regular_polygon((16, 16, 11), CORNERS[shape], fill=COLOURS[colour])
    return np.asarray(picture)


def augmented(key: Array, picture: Array) -> Array:
    """Zooms in on a random place, and changes the brightness."""
    zoom, down, right, light = jax.random.uniform(key, (4,))
    scale = (1 + 0.5 * zoom) * np.ones(2)
    shift = (1 - scale) * SIDE * jax.numpy.array([down, right])
    cropped = jax.image.scale_and_translate(picture, picture.shape, (0, 1), scale, shift, "linear")
    return cropped * (0.7 + 0.3 * light)


@dataclass(frozen=True)
class Pictures(extend.Game):
    def speaker_view(  # type: ignore[override]
        self, key: Array, meanings: Array, objects: Array, arrays: Any, training: bool
    ) -> Array:
        pictures = jax.numpy.float32(arrays["pictures"][objects])
        if training:
            pictures = jax.vmap(augmented)(jax.random.split(key, len(pictures)), pictures)
        return agents.normalized(pictures)


@dataclass(frozen=True, kw_only=True)
class Pixels(extend.Referential):
    """Tell apart pictures of a coloured shape on a coloured ground."""

    backbone_rate: float = extend.setting(1e-4, "The backbone's learning rate. 0 freezes it.")

    arch, attention, link, message_length = "gru", "none", "gumbel", 3
    batch_size, learning_rate, entropy_weight, steps, eval_rounds = 32, 3e-3, 0.0, 750, 512

    def meanings(self) -> np.ndarray:
        return np.array(list(np.ndindex(len(CORNERS), len(COLOURS), len(COLOURS))))

    def arrays(self) -> dict[str, np.ndarray]:
        return {"pictures": np.stack([drawn(*meaning) for meaning in self.meanings()])}

    def game(self) -> Pictures:
        return Pictures()

    def rules(self) -> games.Rules:
        rules: Any = super().rules()
        return replace(rules, distractors=games.InBatch())

    def agents(self) -> dict[str, Any]:
        return super().agents() | {"backbone": agents.backbone("resnet18_layer3")}

    def roles(self) -> dict[str, str]:
        return {"perception": "backbone"}

    def transformation(self, agent: str) -> optax.GradientTransformation:
        if agent != "backbone":
            return super().transformation(agent)
        return optax.adam(self.backbone_rate) if self.backbone_rate else optax.set_to_zero()


if __name__ == "__main__":
    extend.main(Pixels)
