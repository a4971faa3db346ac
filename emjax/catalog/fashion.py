"""The Fashion-MNIST game of "Emergent Communication with Attention" (Ri et al., 2023, §3.2)."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from emjax.catalog.attention import FIGURE_2, AttentionGame
from emjax.catalog.on_dataset import OnDataset
from emjax.datasets.fashion import CHANNELS, CLASSES, GRID, PAIRS, SMALL, FashionData, draw
from emjax.errors import Error
from emjax.readers.objects import Legend
from emjax.settings import choice, like, setting

if TYPE_CHECKING:
    from emjax.catalog.trained import Agents
    from emjax.games.fashion import FashionGame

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


@dataclass(frozen=True, kw_only=True)
class Fashion(OnDataset, AttentionGame):
    """Train agents, with and without attention, to name pairs of Fashion-MNIST items."""

    name = "fashion"
    schema = FashionData
    averaging = "average_first"
    presets: ClassVar[Mapping[str, Mapping[str, Any]]] = {"paper": FIGURE_2, "small": _SMALL}

    backbone: str = like(FashionData, "backbone")
    weights_id: str = like(FashionData, "weights_id")
    images_per_type: int = like(FashionData, "images_per_type")
    sampling: str = choice(
        "per_type per_round",
        "Draw a listener image for each type in a step, or as the paper does for each candidate "
        "of each round. A round's distribution is the same.",
    )
    eval_rounds: int = setting(15_000, "Rounds of evaluation on each side, at least.", least=1)

    holdout_fraction: float = like(AttentionGame, "holdout_fraction", default=1 / 3)
    candidates: int = like(AttentionGame, "candidates", default=15)
    vocab_size: int = like(AttentionGame, "vocab_size", default=20)
    width: int = like(AttentionGame, "width", default=256)
    batch_size: int = like(AttentionGame, "batch_size", default=480)
    steps: int = like(AttentionGame, "steps", default=50_000)
    eval_every: int = like(AttentionGame, "eval_every", default=1000)

    @property
    def object_count(self) -> int:
        return len(PAIRS)

    def check(self) -> None:
        super().check()
        if self.encoder == "concat" and self.width < GRID**2:
            raise Error(f"--encoder=concat needs a --width of at least {GRID**2}, one a patch.")

    def _game(self) -> FashionGame:
        from emjax.games.fashion import FashionGame

        per_round = self.sampling == "per_round"
        return FashionGame(per_round=per_round, eval_rounds=self.eval_rounds, **self._of_any_game())

    def legend(self) -> Legend:
        return Legend(list(CLASSES), [["absent", "present"]] * len(CLASSES))

    def _annotate(self, trials: dict[str, Any], meanings: Any) -> dict[str, Any]:
        examples = self.dataset().select("train", trials["image"] * len(PAIRS) + trials["object"])
        items = {name: np.stack([e[name] for e in examples]) for name in ("classes", "boxes")}
        pictures = np.stack([draw(e["items"], e["boxes"]) for e in examples[-_PICTURES:]])
        return trials | super()._annotate(trials, meanings) | items | {"images": pictures}

    def _agents(self, params: Any) -> Agents:
        from emjax.catalog import trained

        channels = CHANNELS[self.backbone]
        form = trained.Form((GRID, GRID, channels), None, as_stimulus=(GRID**2, channels))
        return trained.choosing(self.pair(), params, form)
