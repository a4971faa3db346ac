"""Do learning and talking make colour names efficient? (Carlsson, Dubhashi and Regier, 2024)

A speaker says one word for a chip, and the listener picks a chip as near to it as it can.
python examples/colour_naming.py    # Add --features=munsell_chart.txt for the survey's own chips.
"""

from dataclasses import dataclass
from functools import cache
from typing import Any

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from PIL import Image

import emjax
from emjax import extend, games, learners, metrics

METHODS = {"equal_steps": "Communication", "naive": "Iterated learning", "ilm": "Both"}


@cache
def chips_of(path: str) -> tuple[np.ndarray, Any]:
    """Colours in CIELAB, and their bound. Our own are 40 hues at 8 lightnesses, and 10 greys."""
    light, hue = np.meshgrid(np.linspace(20, 90, 8), np.linspace(0, 2 * np.pi, 41)[1:])
    tint = 50 * np.sin(np.pi * light / 100) * np.exp(1j * hue)
    hues = np.stack([light, tint.real, tint.imag], axis=-1).reshape(-1, 3)
    own = np.vstack([hues, np.outer(np.linspace(15, 96, 10), [1, 0, 0])])
    if (chips := extend.read_features(path, "L*,a*,b*") if path else own).shape[1:] != (3,):
        raise emjax.Error(f"--features={path} needs three numbers for each chip: L*, a* and b*.")
    return chips, metrics.bottleneck_bound(metrics.gaussian_beliefs(chips, deviation=8))


@dataclass(frozen=True, eq=False)
class Nearest(games.Rules):
    def deal(self, key: Any, data: Any, pool: games.Pool, targets: Any) -> emjax.Batch:
        rows, chips = pool.rows[targets], data.arrays["chips"]
        rewards = jnp.exp(-0.001 * jnp.sum((chips[rows, None] - chips) ** 2, axis=-1))
        return emjax.Batch(rows, data.meanings[rows], chips[rows, None] / 20, aux=rewards)

    def mark(self, key: Any, batch: emjax.Batch, guess: Any) -> tuple[Any, Any]:
        reward = jnp.sum(nn.softmax(guess[:, 0]) * batch.aux, axis=1)  # The mean, over its picks.
        return reward[:, None], -jnp.log(reward + 1e-9)


@dataclass(frozen=True, kw_only=True)
class ColourNaming(extend.Reconstruction):
    """Name colours by talking alone (equal_steps), by learning alone (naive), or by both (ilm)."""

    features: str = extend.setting("", "A table of chips.", sweepable=False, optional=True)
    method: str = extend.adjusted(choices=tuple(METHODS))
    generations: int = 10
    supervised_steps: int = 240
    lesson_fraction: float = 300 / 330
    lesson_messages: str = "sampled"
    width: int = 25
    arch, message_length, batch_size, learning_rate = "linear", 1, 50, 0.005
    link, speaker_reward, entropy_weight = "exact", "log_likelihood", 0.3
    steps, eval_every, holdout_fraction, keep_probabilities = 1000, 1000, 0.0, True

    def meanings(self) -> np.ndarray:
        return np.arange(len(chips_of(self.features)[0]))[:, None]

    def arrays(self) -> dict[str, Any]:
        return {"chips": chips_of(self.features)[0]}

    def rules(self) -> games.Rules:
        return Nearest(self.game())

    def listener(self) -> Any:
        embed = nn.Dense(self.width, use_bias=False, kernel_init=nn.initializers.normal(1))
        return nn.Sequential([embed, nn.sigmoid, nn.Dense(len(self.meanings()))])

    def phases(self, learner: emjax.Learner) -> list[emjax.Phase]:
        if self.method != "naive":
            return super().phases(learner)
        chain, drawn = (self.supervised_steps, self.generations), self.lesson_messages == "sampled"
        return learners.naive(learner, *chain, lesson_fraction=self.lesson_fraction, sampled=drawn)

    def metrics(self) -> dict[str, Any]:
        _, bound = chips_of(self.features)
        return {
            "complexity": lambda x: metrics.complexity(x.probabilities),
            "informativeness": lambda x: metrics.accuracy(x.probabilities, bound.beliefs),
            "inefficiency": lambda x: metrics.inefficiency(x.probabilities, bound),
        }

    def figures(self) -> dict[str, Any]:
        chips, bound = chips_of(self.features)

        def against_the_bound(axes: Any, results: emjax.Results) -> None:
            """Each point is a chain's last language. No language can lie above the line."""
            last = results.to_dataframe().query("generation == generations")
            axes.plot(bound.complexity, bound.accuracy, "k", label="The bound")
            for method, own in last.groupby("method"):
                axes.scatter(own.complexity, own.informativeness, 9, label=METHODS[method])
            axes.set(xlabel="Complexity (bits)", ylabel="Accuracy (bits)", xlim=(0, 4), ylim=(0, 4))
            axes.legend()

        def maps(axes: Any, results: emjax.Results) -> None:
            """Each chain's last language. A chip has the mean colour of its likeliest word."""
            rows = results.where(generation=self.generations, status="ok").rows
            light, tint = chips[:, 0] / 150, chips[:, 1] + 1j * chips[:, 2]
            hue = np.where(abs(tint) < 1, -3.5, np.angle(tint)) / 8  # The greys are on the left.
            for place, row in enumerate(rows):
                words = results.language(row).messages[:, 0]
                lab = np.array([chips[words == x].mean(axis=0) for x in words]) * [2.55, 1, 1]
                image = Image.frombytes("LAB", (1, len(lab)), np.uint8(np.int16(lab)).tobytes())
                x, y = place % 4, -(place // 4)
                axes.scatter(x + hue, y + light, 9, np.array(image.convert("RGB"))[:, 0] / 255, "s")
                axes.text(x, y + 0.7, f"{METHODS[row['method']]}, {row['vocab_size']}", ha="center")
            axes.axis("off")
            axes.figure.set_size_inches(8, 0.5 + len(rows) / 5)

        return {"against_the_bound": against_the_bound, "maps": maps}


if __name__ == "__main__":
    extend.main(ColourNaming, method=list(METHODS), vocab_size=[3, 6, 10], seeds=4)
