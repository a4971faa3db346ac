"""The one-hot referential game of "Emergent Communication with Attention" (Ri et al., 2023)."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import emjax
from emjax.authoring import toolkit as extend
from emjax.authoring.toolkit import groups, sources

_APPENDIX_B = extend.FIGURE_2 | {"width": 128, "batch_size": 192, "steps": 30_000}
# Tuned on seeds 0 to 13, together with the chain below.
_PLAY = {
    "noise": 0.05,
    "width": 32,
    "batch_size": 96,
    "learning_rate": 1e-3,
    "baseline": "batch_mean",
    "entropy_weight": 0.06,
    "kl_weight": 0,
}
# Shorter lessons lose the language, and longer ones pass on its flaws.
_CHAIN = {"generations": 30, "steps": 700, "supervised_steps": 110, "lesson_fraction": 1}
# These steps were chosen on seeds 1000 to 1007.
_QUICK = {"attention": ["none", "both"], "seeds": 12, "steps": 4000, "eval_every": 500}


@dataclass(frozen=True, kw_only=True)
class OneHot(groups.Symbols, extend.Referential):
    """Train speakers and listeners, with and without attention, on the one-hot referential game."""

    name = "onehot"
    columns = extend.Referential.columns.with_frequencies()
    presets: ClassVar[Mapping[str, Mapping[str, Any]]] = {
        "paper": extend.FIGURE_2,
        "appendix_b_4x4": _APPENDIX_B | {"values": 4, "attributes": 4, "message_length": 4},
        "appendix_b_16x2": _APPENDIX_B | {"values": 16, "vocab_size": 32},
        "appendix_d": extend.FIGURE_2
        | {"attention": ["none", "both"], "encoder": ["average", "concat"]},
        "appendix_e": extend.FIGURE_2
        | {"arch": "transformer", "attention": "speaker", "heads": [1, 2, 4, 8]},
        "compositional": _PLAY | _CHAIN | {"eval_every": 350},
        "quick": _PLAY | _QUICK,
    }

    def object_source(self) -> sources.Source:
        return sources.of_symbols(self)

    @classmethod
    def complete(cls, given: dict[str, Any]) -> dict[str, Any]:
        return sources.with_table(cls, given)

    @classmethod
    def fitted_defaults(cls, given: Mapping[str, Any]) -> dict[str, Any]:
        """A small table cannot fill the usual number of candidates."""
        if not (table := given.get("objects")):
            return {}
        specs = extend.specs_of(cls)
        column = table.roles.get(f"holdout={given.get('holdout', specs['holdout'].default)}")
        if column is None:
            return extend.candidates_for(cls, len(table.rows), given)
        fewest = int(min(column.sum(), (~column).sum()))  # The column has settled the sides' sizes.
        return {"candidates": max(2, min(specs["candidates"].default, fewest))}

    def check(self) -> None:
        super().check()
        attributes = len(self.object_source().sizes)
        for flag, width in (("width", self.width), ("listener_width", self.listener_width)):
            if self.encoder == "concat" and width % attributes:
                raise emjax.Error(
                    f"--encoder=concat needs --attributes={attributes} to divide --{flag}={width}."
                )
