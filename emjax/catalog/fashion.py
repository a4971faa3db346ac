"""The Fashion-MNIST game of "Emergent Communication with Attention" (Ri et al., 2023, §3.2)."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from emjax.catalog.discrimination import FIGURE_2, Discriminating
from emjax.catalog.exported import DatasetFlags, Exported
from emjax.catalog.limits import MOST_ROUNDS
from emjax.datasets.fashion import CLASSES, COMPOSITIONAL, GRID, PAIRS, SMALL, FashionData, draw
from emjax.games.discrimination import Discrimination
from emjax.games.fashion import DistinctImages, Patches
from emjax.games.views import Game
from emjax.learners.protocol import Language
from emjax.readers.objects import Legend
from emjax.settings import choice, like, setting

_PICTURES = 6  # trials whose image is kept: the last, which are held out
_SMALL = SMALL | {
    "attention": ["none", "both"],
    "seeds": 4,
    "width": 64,
    "batch_size": 48,
    "steps": 12_000,
    "eval_rounds": 3000,
    # These let learning start within so few steps.
    "arch": "lstm",
    "init": "flax",
    "learning_rate": 1e-3,
    "baseline": "standardized",
    "entropy_weight": 0.05,
}
# Tuned on seeds 1000 to 1002.
_COMPOSITIONAL = COMPOSITIONAL | {
    "attention": ["none", "both"],
    "seeds": 2,
    "arch": "gru",
    "width": 128,
    "batch_size": 32,
    "steps": 14_000,
    "eval_every": 2000,
    "eval_rounds": 3000,
    "learning_rate": 1e-3,
    "schedule": "cosine",
    "dropout": 0.1,
    # Here Gumbel-softmax learns far sooner than REINFORCE, and best from a hot start.
    "link": "gumbel",
    "temperature": 4,
    "final_temperature": 0.5,
    "cooling_steps": 14_000,
    "entropy_weight": 0,
}


@dataclass(frozen=True, kw_only=True)
class Fashion(DatasetFlags, Discriminating):
    """Train agents, with and without attention, to name pairs of Fashion-MNIST items."""

    name = "fashion"
    _source: ClassVar[Exported] = Exported(FashionData)
    _fixed_parts = ("meanings",)
    _averaging = "average_first"
    presets: ClassVar[Mapping[str, Mapping[str, Any]]] = {
        "paper": FIGURE_2,
        "small": _SMALL,
        "compositional": _COMPOSITIONAL,
    }

    backbone: str = like(FashionData, "backbone")
    weights_id: str = like(FashionData, "weights_id")
    images_per_type: int = like(FashionData, "images_per_type")
    sampling: str = choice(
        "per_type per_round",
        "Draw a listener image for each type in a step, or as the paper does for each candidate "
        "of each round. A round's distribution is the same.",
    )
    eval_rounds: int = setting(
        15_000,
        "The fewest rounds that an evaluation plays on the training objects, and again on the "
        "held-out ones.",
        least=1,
        most=MOST_ROUNDS,
    )

    holdout_fraction: float = like(Discriminating, "holdout_fraction", default=1 / 3)
    candidates: int = like(Discriminating, "candidates", default=15)
    vocab_size: int = like(Discriminating, "vocab_size", default=20)
    width: int = like(Discriminating, "width", default=256)
    batch_size: int = like(Discriminating, "batch_size", default=480)
    steps: int = like(Discriminating, "steps", default=50_000)
    eval_every: int = like(Discriminating, "eval_every", default=1000)

    def game(self) -> Game:
        return Patches()

    def _rules(self, views: Game) -> Discrimination:
        return (DistinctImages if type(views) is Patches else Discrimination)(
            views,
            holdout=self._holdout_count,
            candidates=self.candidates,
            eval_rounds=self.eval_rounds,
            per_round=self.sampling == "per_round",
        )

    def legend(self) -> Legend:
        return Legend.of_items(CLASSES)

    def _parts_in_report(self, language: Language) -> int:
        return GRID**2

    def _annotate(self, trials: dict[str, Any], language: Language) -> dict[str, Any]:
        if "image" not in trials or "game" in self.replaced_parts():  # The images are not known.
            return super()._annotate(
                {n: x for n, x in trials.items() if "attention" not in n}, language
            )
        numbers = trials["image"] * len(PAIRS) + trials["object"]
        examples = self._source.dataset(self).select("train", numbers)
        items = {name: np.stack([e[name] for e in examples]) for name in ("classes", "boxes")}
        pictures = np.stack([draw(e["items"], e["boxes"]) for e in examples[-_PICTURES:]])
        return super()._annotate(trials, language) | items | {"images": pictures}
