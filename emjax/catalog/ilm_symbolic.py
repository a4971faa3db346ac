"""Neural iterated learning on symbolic meanings (Perkins, 2021, §3 and §5.1)."""

from __future__ import annotations

import functools
import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from emjax.catalog.reconstruction import Reconstructing
from emjax.catalog.symbolic import Symbolic
from emjax.errors import Error
from emjax.settings import choice, like, setting

if TYPE_CHECKING:
    from emjax.catalog.trained import Agents
    from emjax.learners.protocol import Phase
    from emjax.learners.reconstruction import Reconstruction
    from emjax.readers.objects import Objects

# What the filter leaves depends on the seed. With this many expected, every seed has some.
_FEWEST_EXPECTED = 32
_ENOUGH_OF_A_TABLE = 1 / 4  # to pass the filter. The paper's leaves a third of 10⁵

_SPACES = {"33x2": {"values": 33, "attributes": 2}, "10x5": {"values": 10, "attributes": 5}}
_ROWS: dict[str, dict[str, Any]] = {
    "softmax": {"link": "softmax", "steps": 100_000},
    "rl": {"link": "rl", "steps": 500_000},
    "naive": {"method": "naive", "duplicates": ["keep", "remove"], "generations": 100},
}


@functools.cache
def _share_kept(table: Objects, held: int, most_shared: int) -> float:
    """The least share of the other objects that passes the filter, in some trial splits."""
    if most_shared >= table.rows.shape[1] - 1:  # distinct objects never share every attribute
        return 1.0
    rng, shares = np.random.default_rng(0), []
    for _ in range(20):
        rows = rng.choice(table.rows, min(len(table.rows), held + 500), replace=False)
        shared = ((rows[held:] == row).sum(axis=1) for row in rows[:held])
        shares.append(np.mean(functools.reduce(np.maximum, shared) <= most_shared))
    return float(min(shares))


@dataclass(frozen=True, kw_only=True)
class ILMSymbolic(Symbolic, Reconstructing):
    """Pass a language down generations of neural agents, on symbolic meanings."""

    name = "ilm_symbolic"
    presets: ClassVar[Mapping[str, Mapping[str, Any]]] = {
        f"{space}_{row}": {**meanings, **training, "seeds": 5}
        for space, meanings in _SPACES.items()
        for row, training in _ROWS.items()
    }

    method: str = choice(
        "ilm equal_steps naive",
        "equal_steps is a control: one agent with the whole chain's end-to-end steps. naive "
        "passes on a speaker alone.",
    )
    attention: str = choice("none speaker", "Whether the speaker attends to the attributes.")
    values: int = like(Symbolic, "values", default=33)
    holdout_size: int = setting(128, "Meanings kept from training.", least=1)
    most_shared: int = setting(
        2, "The most attributes that a training meaning may share with a held-out one."
    )
    first_language: str = choice(
        "random untrained",
        "What the naive method starts from: random messages, or an untrained speaker's.",
        applies=lambda s: not s.plays,
    )
    naive_threshold: float = setting(
        0.98,
        "The accuracy that ends a naive student's training.",
        most=1,
        applies=lambda s: not s.plays,
    )

    @property
    def plays(self) -> bool:
        return self.method != "naive"

    @classmethod
    def _fit(cls, table: Objects, given: dict[str, list[Any]]) -> dict[str, Any]:
        """An eighth is held out, as in 33². The filter is as strict as the table can bear."""
        count, specs = len(table.rows), cls.specs()
        sizes = given.get("holdout_size", [min(specs["holdout_size"].default, max(1, count // 8))])
        held, most_shared = min(max(sizes), count - 1), specs["most_shared"].default
        while _share_kept(table, held, most_shared) < _ENOUGH_OF_A_TABLE:
            most_shared += 1
        return {"holdout_size": held, "most_shared": most_shared}

    def check(self) -> None:
        super().check()
        size, held = self.object_count, self.holdout_size
        if size <= held:
            raise Error(
                f"--holdout_size={held} leaves nothing to train on, of the {size} meanings from "
                f"{self._origin}."
            )
        if self.table:
            share, enough = _share_kept(self.table, held, self.most_shared), _ENOUGH_OF_A_TABLE
        else:
            share, enough = self._grid_kept(), 1
        if (left := share * (size - held)) < _FEWEST_EXPECTED and share < enough:
            raise Error(
                f"--holdout_size={held} and --most_shared={self.most_shared} would leave about "
                f"{left:.0f} of the {size} meanings from {self._origin}, too few to train on. "
                "Lower the first or raise the second."
            )

    def _grid_kept(self) -> float:
        """A meaning stays if none of its near neighbours is drawn for the held-out set."""
        a, others = self.attributes, self.object_count - 1
        near = sum(math.comb(a, d) * (self.values - 1) ** d for d in range(1, a - self.most_shared))
        return math.prod(max(0, 1 - near / (others - drawn)) for drawn in range(self.holdout_size))

    def pair(self) -> Reconstruction:
        from emjax.games.reconstruction import ReconstructionGame
        from emjax.learners.tasks import Naming

        game = ReconstructionGame(self.sizes, self.holdout_size, self.most_shared)
        return self._pair(self.sizes, self.attention == "speaker", game=game, task=Naming())

    def phases(self) -> list[Phase]:
        from emjax.learners import iterated

        if self.plays:
            return super().phases()
        imitation = self.imitation().replace(
            threshold=self.naive_threshold or math.inf,
            untrained_founder=self.first_language == "untrained",
        )
        return iterated.naive(imitation, self.supervised_steps, self.generations)

    def _agents(self, params: Any) -> Agents:
        from emjax.catalog import trained

        form = trained.Form((len(self.sizes),), below=self.sizes)
        agents = trained.naming(self.pair(), params, form)
        return agents if self.plays else agents._replace(listener=None)
