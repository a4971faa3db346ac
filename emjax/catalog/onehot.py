"""The one-hot referential game of "Emergent Communication with Attention" (Ri et al., 2023)."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from emjax.catalog import sampling, symbolic
from emjax.catalog.referential import FIGURE_2, Referential, fitted_to
from emjax.catalog.sampling import Sampling
from emjax.catalog.sources import Source
from emjax.catalog.symbolic import SymbolicFlags, TableFlags
from emjax.errors import Error
from emjax.experiment import is_ours
from emjax.interaction import Language
from emjax.readers.objects import Objects
from emjax.settings import like

_APPENDIX_B = FIGURE_2 | {"width": 128, "batch_size": 192, "steps": 30_000}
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
class OneHot(Referential):
    """Train speakers and listeners, with and without attention, on the one-hot referential game."""

    name = "onehot"
    results = (*Referential.results, *sampling.RESULTS)
    extras: ClassVar = Referential.extras | sampling.RESULTS
    presets: ClassVar[Mapping[str, Mapping[str, Any]]] = {
        "paper": FIGURE_2,
        "appendix_b_4x4": _APPENDIX_B | {"values": 4, "attributes": 4, "message_length": 4},
        "appendix_b_16x2": _APPENDIX_B | {"values": 16, "vocab_size": 32},
        "appendix_d": FIGURE_2 | {"attention": ["none", "both"], "encoder": ["average", "concat"]},
        "appendix_e": FIGURE_2
        | {"arch": "transformer", "attention": "speaker", "heads": [1, 2, 4, 8]},
        "compositional": _PLAY | _CHAIN | {"eval_every": 350},
        "quick": _PLAY | _QUICK,
    }

    objects: str = like(SymbolicFlags, "objects")
    attributes: int = like(SymbolicFlags, "attributes")
    values: int = like(SymbolicFlags, "values")
    meaning: str = like(TableFlags, "meaning")
    ignore: str = like(TableFlags, "ignore")
    header: str = like(TableFlags, "header")
    decimal: str = like(TableFlags, "decimal")
    odd_values: str = like(TableFlags, "odd_values")
    letter_case: str = like(TableFlags, "letter_case")
    encoding: str = like(TableFlags, "encoding")
    holdout: str = like(Sampling, "holdout")
    frequencies: str = like(Sampling, "frequencies")
    zipf_exponent: float = like(Sampling, "zipf_exponent")
    holdout_fraction: float = like(
        Referential, "holdout_fraction", applies=lambda s: sampling.is_drawn(s.holdout)
    )

    def object_source(self) -> Source:
        return symbolic.source_of(self.objects, self.attributes, self.values, Sampling.of(self))

    @classmethod
    def complete(cls, given: dict[str, Any]) -> dict[str, Any]:
        return symbolic.with_table(cls.specs(), given)

    @classmethod
    def reattach(cls, name: str, content: Any) -> Objects:
        return Objects.of(**content)

    @classmethod
    def fitted_defaults(cls, given: Mapping[str, Any]) -> dict[str, Any]:
        if not isinstance(table := given.get("objects"), Objects):
            return {}
        specs = cls.specs()
        column = table.roles.get(f"holdout={given.get('holdout', specs['holdout'].default)}")
        if column is None:
            return fitted_to(specs, len(table.rows), given)
        fewest = int(min(column.sum(), (~column).sum()))  # The column has settled the sides' sizes.
        return {"candidates": max(2, min(specs["candidates"].default, fewest))}

    def traceable_settings(self) -> list[str]:
        """Even weights on the parts give their average, so a gate can stand for --attention.

        A user's own code could tell the two apart, by the shape of the weights.
        """
        gated = self.encoder == "average" and is_ours(type(self))
        return super().traceable_settings() + ["attention"] * gated

    def finish(self, language: Language) -> Language:
        """An agent without attention has one vector, whether or not a gate stood for that."""
        if not (language.trials and is_ours(type(self))):
            return super().finish(language)
        pooled = [f"{x}_attention" for x in ("speaker", "listener") if not self._attends(x)]
        ones = {name: np.ones_like(language.trials[name][..., :1]) for name in pooled}
        return super().finish(language._replace(trials=language.trials | ones))

    def check(self) -> None:
        super().check()
        attributes = len(self._source.sizes)
        for flag, width in self._widths.values():
            if self.encoder == "concat" and width % attributes:
                raise Error(
                    f"--encoder=concat needs --attributes={attributes} to divide {flag}={width}."
                )
