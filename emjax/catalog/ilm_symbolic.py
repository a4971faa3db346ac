"""Neural iterated learning on symbolic meanings (Perkins, 2021, §3 and §5.1)."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

from emjax.catalog.generations import Generations, plays
from emjax.catalog.limits import count_meanings
from emjax.errors import Error
from emjax.settings import choice, setting

if TYPE_CHECKING:
    from emjax.catalog.trained import Agents
    from emjax.learners.protocol import Data, Phase, State

# What the filter leaves depends on the seed. With this many expected, every seed has some.
_FEWEST_EXPECTED = 32

_SPACES = {"33x2": {"values": 33, "attributes": 2}, "10x5": {"values": 10, "attributes": 5}}
_ROWS: dict[str, dict[str, Any]] = {
    "softmax": {"link": "softmax", "steps": 100_000},
    "rl": {"link": "rl", "steps": 500_000},
    "naive": {"method": "naive", "duplicates": ["keep", "remove"], "generations": 100},
}


@dataclass(frozen=True, kw_only=True)
class ILMSymbolic(Generations):
    """Pass a language down generations of GRU agents, on symbolic meanings."""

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
    attributes: int = setting(2, "Attributes of a meaning.", least=1, most=64)
    values: int = setting(33, "Values of each attribute.", least=2)
    holdout_size: int = setting(128, "Meanings kept from training.", least=1)
    most_shared: int = setting(
        2, "The most attributes that a training meaning may share with a held-out one."
    )
    first_language: str = choice(
        "random untrained",
        "What the naive method starts from: random messages, or an untrained speaker's.",
        applies=lambda s: not plays(s),
    )
    naive_threshold: float = setting(
        0.98,
        "The accuracy that ends a naive student's training.",
        most=1,
        applies=lambda s: not plays(s),
    )

    def check(self) -> None:
        a, held = self.attributes, self.holdout_size
        space = f"--values={self.values} and --attributes={a}"
        if (size := count_meanings(a, self.values)) <= held:
            raise Error(
                f"--holdout_size={held} leaves nothing to train on: {space} give {size} meanings."
            )
        # A meaning stays if none of its near neighbours is drawn for the held-out set.
        near = sum(math.comb(a, d) * (self.values - 1) ** d for d in range(1, a - self.most_shared))
        stays = math.prod(max(0, 1 - near / (size - 1 - drawn)) for drawn in range(held))
        if near and (expected := stays * (size - held)) < _FEWEST_EXPECTED:
            raise Error(
                f"--holdout_size={held} and --most_shared={self.most_shared} would leave about "
                f"{expected:.0f} of the {size} meanings that {space} give, too few to train on. "
                "Lower the first or raise the second."
            )

    def _parts(self, reader: Any) -> dict[str, Any]:
        from emjax.agents.gru import Reconstructor
        from emjax.games.reconstruction import ReconstructionGame
        from emjax.learners.tasks import Naming

        space = self.attributes, self.values
        return {
            "game": ReconstructionGame(*space, self.holdout_size, self.most_shared),
            "task": Naming(),
            "perception": None,
            "listener": Reconstructor(reader, *space),
        }

    def phases(self) -> list[Phase]:
        from emjax.learners import iterated

        if plays(self):
            return super().phases()
        imitation = self.imitation().replace(
            threshold=self.naive_threshold or math.inf,
            untrained_founder=self.first_language == "untrained",
        )
        return iterated.naive(imitation, self.supervised_steps, self.generations)

    def data(self) -> Data:
        return self.learner().game.meanings()

    def agents(self, state: State) -> Agents:
        from emjax.catalog import trained

        form = trained.Form((self.attributes,), below=self.values)
        agents = trained.naming(self.learner(), state, form)
        return agents if plays(self) else agents._replace(listener=None)
