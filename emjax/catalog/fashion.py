"""The Fashion-MNIST game of "Emergent Communication with Attention" (Ri et al., 2023, §3.2)."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np
import optax

from emjax.analysis import dictionary_arrays
from emjax.catalog import exported, parts
from emjax.catalog.referential import FIGURE_2, Referential
from emjax.catalog.sources import Source, Trials
from emjax.datasets.dataset import Dataset
from emjax.datasets.fashion import CLASSES, COMPOSITIONAL, GRID, PAIRS, SMALL, FashionData, draw
from emjax.games.fashion import Patches
from emjax.games.rules import Rules
from emjax.games.views import Game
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
# Tuned on seeds 1000 to 1003.
_COMPOSITIONAL = COMPOSITIONAL | {
    "attention": ["none", "both"],
    "seeds": 2,
    "arch": "detector",
    "width": 64,
    "listener_attention": "unscaled",
    "embedding_scale": 0.3,
    "batch_size": 32,
    "steps": 16_000,
    "eval_every": 4000,
    "eval_rounds": 3000,
    "learning_rate": 2e-3,
    "weight_decay": 0.15,
    "schedule": "cosine",
    "link": "exact",
    "speaker_reward": "log_likelihood",
    "kl_weight": 0,
    "entropy_weight": 0.1,
    "entropy_cooling_steps": 5000,
}


class _Pairs(exported.Exported[FashionData]):
    decides = ("meanings",)

    def legend(self) -> Legend:
        return Legend.of_items(CLASSES)

    def views(self) -> Game:
        return Patches()

    @property
    def parts(self) -> int:
        return GRID**2

    def illustrated(self, trials: Trials, has_own_views: bool) -> Trials:
        if "image" not in trials or has_own_views:  # The images are not known.
            return {name: x for name, x in trials.items() if "attention" not in name}
        examples = self.dataset.select("train", trials["image"] * len(PAIRS) + trials["object"])
        items = {name: np.stack([e[name] for e in examples]) for name in ("classes", "boxes")}
        pictures = np.stack([draw(e["items"], e["boxes"]) for e in examples[-_PICTURES:]])
        return trials | items | {"images": pictures}


def _averaging_first(agent: Any) -> Any:
    """An agent without attention encodes the average of the patches, and not each of them."""
    return agent.clone(pooling="average_first") if agent.pooling == "average" else agent


@dataclass(frozen=True, kw_only=True)
class Fashion(Referential):
    """Train agents, with and without attention, to name pairs of Fashion-MNIST items."""

    name = "fashion"
    results = tuple(x for x in Referential.results if x != dictionary_arrays.COLUMN)
    extras: ClassVar = {
        n: x for n, x in Referential.extras.items() if n != dictionary_arrays.COLUMN
    }
    presets: ClassVar[Mapping[str, Mapping[str, Any]]] = {
        "paper": FIGURE_2,
        "small": _SMALL,
        "compositional": _COMPOSITIONAL,
    }

    data_dir: str = like(Dataset, "data_dir")
    data_seed: int = like(Dataset, "seed")
    backbone: str = like(FashionData, "backbone")
    weights_id: str = like(FashionData, "weights_id")
    images_per_type: int = like(FashionData, "images_per_type")
    smoothing: float = like(FashionData, "smoothing")
    whitened_channels: int = like(FashionData, "whitened_channels")
    sampling: str = choice(
        "per_type per_round",
        "Draw a listener image for each type in a step, or as the paper does for each candidate "
        "of each round. A round's distribution is the same.",
    )
    weight_decay: float = setting(
        0.0,
        "In each step, every weight loses this share of itself times the learning rate, as in "
        "AdamW. That keeps the agents from learning their images by heart.",
        off=0,
    )

    holdout_fraction: float = 1 / 3
    candidates: int = 15
    eval_rounds: int = 15_000
    vocab_size: int = 20
    width: int = 256
    batch_size: int = 480
    steps: int = 50_000
    eval_every: int = 1000

    def object_source(self) -> Source:
        return _Pairs(exported.dataset_of(FashionData, self))

    def rules(self) -> Rules:
        rules: Any = super().rules()
        return replace(rules, per_round=self.sampling == "per_round")

    def speaker(self) -> Any:
        return _averaging_first(super().speaker())

    def listener(self) -> Any:
        return _averaging_first(super().listener())

    def transformation(self, agent: str) -> optax.GradientTransformation:
        return parts.transformation(self, self._listens(agent), self.weight_decay)

    @classmethod
    def complete(cls, given: dict[str, Any]) -> dict[str, Any]:
        return exported.with_dataset(FashionData, cls.specs(), given)

    @classmethod
    def check_data(cls, points: Sequence[Any]) -> None:
        exported.check_built(exported.dataset_of(FashionData, point) for point in points)
