"""The one-hot referential game of "Emergent Communication with Attention" (Ri et al., 2023)."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

from emjax.catalog.attention import FIGURE_2, AttentionGame
from emjax.catalog.limits import count_meanings
from emjax.errors import Error
from emjax.settings import setting

if TYPE_CHECKING:
    from emjax.catalog.trained import Agents
    from emjax.games.attributes import AttributeGame
    from emjax.learners.protocol import Data, State

_APPENDIX_B = FIGURE_2 | {"width": 128, "batch_size": 192, "steps": 30_000}


@dataclass(frozen=True, kw_only=True)
class OneHot(AttentionGame):
    """Train speakers and listeners, with and without attention, on the one-hot referential game."""

    name = "onehot"
    presets: ClassVar[Mapping[str, Mapping[str, Any]]] = {
        "paper": FIGURE_2,
        "appendix_b_4x4": _APPENDIX_B | {"values": 4, "attributes": 4, "message_length": 4},
        "appendix_b_16x2": _APPENDIX_B | {"values": 16, "vocab_size": 32},
        "appendix_d": FIGURE_2 | {"attention": ["none", "both"], "encoder": ["average", "concat"]},
        "appendix_e": FIGURE_2
        | {"arch": "transformer", "attention": "speaker", "heads": [1, 2, 4, 8]},
    }

    attributes: int = setting(2, "Attributes of an object.", least=1, most=64)
    values: int = setting(8, "Values of each attribute.", least=2)

    @property
    def objects(self) -> int:
        return count_meanings(self.attributes, self.values)

    def _population(self) -> str:
        return f"the {self.objects} of --values={self.values} and --attributes={self.attributes}"

    def check(self) -> None:
        super().check()
        if self.encoder == "concat" and self.width % self.attributes:
            raise Error(
                f"--encoder=concat needs --attributes={self.attributes} to divide "
                f"--width={self.width}."
            )

    def game(self) -> AttributeGame:
        from emjax.games.attributes import AttributeGame

        return AttributeGame(self.attributes, self.values, self.holdout_objects, self.candidates)

    def data(self) -> Data:
        return self.game().meanings()

    def agents(self, state: State) -> Agents:
        from emjax.catalog import trained

        form = trained.Form((self.attributes,), below=self.values)
        return trained.choosing(self.learner(), state, form)
