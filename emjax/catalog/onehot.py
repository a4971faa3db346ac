"""The one-hot referential game of "Emergent Communication with Attention" (Ri et al., 2023)."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from emjax.catalog import dictionaries, sampling
from emjax.catalog.discrimination import FIGURE_2, Discriminating, fitted_to
from emjax.catalog.sampling import SamplingFlags
from emjax.catalog.symbolic import GridOrTable, SymbolicFlags
from emjax.errors import Error
from emjax.experiment import is_ours
from emjax.learners.protocol import Language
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
class OneHot(SymbolicFlags, SamplingFlags, Discriminating):
    """Train speakers and listeners, with and without attention, on the one-hot referential game."""

    name = "onehot"
    _source = GridOrTable(
        lambda experiment, table, given: fitted_to(experiment, len(table.rows), given)
    )
    results = (*Discriminating.results, *sampling.RESULTS, *dictionaries.RESULTS)
    extras: ClassVar = Discriminating.extras | sampling.RESULTS | dictionaries.RESULTS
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

    holdout_fraction: float = like(
        Discriminating, "holdout_fraction", applies=sampling.draws_holdout
    )

    def traceable_settings(self) -> list[str]:
        """Even weights on the parts give their average, so a gate can stand for --attention.

        A user's own code could tell the two apart, by the shape of the weights.
        """
        gated = self.encoder == "average" and is_ours(type(self))
        return super().traceable_settings() + ["attention"] * gated

    def _annotate(self, trials: dict[str, Any], language: Language) -> dict[str, Any]:
        """An agent without attention has one vector, whether or not a gate stood for that."""
        pooled = [f"{x}_attention" for x in ("speaker", "listener") if not self._attends(x)]
        ones = {x: np.ones_like(trials[x][..., :1]) for x in pooled if is_ours(type(self))}
        return super()._annotate(trials | ones, language)

    def check(self) -> None:
        sampling.check(self, self.legend)
        super().check()
        attributes = len(self._source.sizes(self))
        for flag, width in self._widths.values():
            if self.encoder == "concat" and width % attributes:
                raise Error(
                    f"--encoder=concat needs --attributes={attributes} to divide {flag}={width}."
                )
