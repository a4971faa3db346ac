"""The Fashion-MNIST game of "Emergent Communication with Attention" (Ri et al., 2023, §3.2)."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np
import optax

from emjax import games
from emjax.authoring import toolkit as extend
from emjax.authoring.toolkit import groups, parts, sources
from emjax.datasets import fashion

_PICTURES = 6  # trials whose image is kept: the last, which are held out
_SMALL = fashion.SMALL | {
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
_COMPOSITIONAL = fashion.COMPOSITIONAL | {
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


class _Pairs(sources.Exported[fashion.FashionData]):
    """An object is a pair of classes, of which the dataset has many images."""

    decides = ("meanings",)

    def legend(self) -> extend.Legend:
        return extend.Legend.of_items(fashion.CLASSES)

    def views(self) -> games.Game:
        return games.Patches()

    @property
    def parts(self) -> int:
        return fashion.GRID**2

    def illustrated(self, trials: dict[str, Any], has_own_views: bool) -> dict[str, Any]:
        if "image" not in trials or has_own_views:  # The images are not known.
            return {name: x for name, x in trials.items() if "attention" not in name}
        examples = self.dataset.select(
            "train", trials["image"] * len(fashion.PAIRS) + trials["object"]
        )
        items = {name: np.stack([e[name] for e in examples]) for name in ("classes", "boxes")}
        pictures = np.stack([fashion.draw(e["items"], e["boxes"]) for e in examples[-_PICTURES:]])
        return trials | items | {"images": pictures}


def _averaging_first(agent: Any) -> Any:
    """An agent without attention encodes the average of the patches, and not each of them."""
    return agent.clone(pooling="average_first") if agent.pooling == "average" else agent


@dataclass(frozen=True, kw_only=True)
class _Images(extend.Settings, section="Training"):
    """How the images are drawn, and kept from being learnt by heart."""

    sampling: str = extend.choice(
        "per_type per_round",
        "Draw a listener image for each type in a step, or as the paper does for each candidate "
        "of each round. A round's distribution is the same.",
    )
    weight_decay: float = extend.setting(
        0.0,
        "In each step, every weight loses this share of itself times the learning rate, as in "
        "AdamW. That keeps the agents from learning their images by heart.",
        off=0,
    )


@dataclass(frozen=True, kw_only=True)
class Fashion(_Images, fashion.FashionSettings, groups.ExportedData, extend.Referential):
    """Train agents, with and without attention, to name pairs of Fashion-MNIST items."""

    name = "fashion"
    columns = extend.Referential.columns.less("dictionary_score")
    presets: ClassVar[Mapping[str, Mapping[str, Any]]] = {
        "paper": extend.FIGURE_2,
        "small": _SMALL,
        "compositional": _COMPOSITIONAL,
    }

    holdout_fraction: float = 1 / 3
    candidates: int = 15
    eval_rounds: int = 15_000
    vocab_size: int = 20
    width: int = 256
    batch_size: int = 480
    steps: int = 50_000
    eval_every: int = 1000

    def object_source(self) -> sources.Source:
        return _Pairs(sources.dataset_of(fashion.FashionData, self))

    def rules(self) -> games.Rules:
        rules: Any = super().rules()
        return replace(rules, per_round=self.sampling == "per_round")

    def speaker(self) -> Any:
        return _averaging_first(super().speaker())

    def listener(self) -> Any:
        return _averaging_first(super().listener())

    def transformation(self, agent: str) -> optax.GradientTransformation:
        rate = parts.rate_of(self, agent, self.agents(), self.roles())
        return parts.transformation(self, rate, weight_decay=self.weight_decay)

    @classmethod
    def complete(cls, given: dict[str, Any]) -> dict[str, Any]:
        return sources.with_dataset(fashion.FashionData, cls, given)
