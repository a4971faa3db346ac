"""The reconstruction game on a grid of attributes, a user's table, or a user's real vectors."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar

from emjax import games
from emjax.agents.listeners import Regressor
from emjax.catalog import dictionaries, own_features, parts, sampling
from emjax.catalog.custom import RESULTS_OF_RECONSTRUCTION, Reconstruction
from emjax.catalog.own_features import FeatureFlags, OwnFeatures
from emjax.catalog.sampling import SamplingFlags
from emjax.catalog.sources import Source
from emjax.catalog.symbolic import GridOrTable, SymbolicFlags
from emjax.errors import Error
from emjax.games.regression import Regression
from emjax.learners.protocol import Language
from emjax.settings import like
from emjax.user_code import users_attributes

_MOST_EVALUATED = 4096
_SYMBOLIC, _FEATURES = GridOrTable(fit=lambda experiment, table, given: {}), OwnFeatures()


def _on_a_grid(s: "ReconstructionGame") -> bool:
    return not s.objects and not s.features


@dataclass(frozen=True, kw_only=True)
class ReconstructionGame(FeatureFlags, SymbolicFlags, SamplingFlags, Reconstruction):
    """Train a listener to rebuild the speaker's object from the message alone.

    The objects are a grid of attributes, the table in --objects, or the real vectors in --features.
    """

    name = "reconstruction"
    results = (
        *RESULTS_OF_RECONSTRUCTION,
        "train_mse",
        "holdout_mse",
        *sampling.RESULTS,
        *dictionaries.RESULTS,
    )
    extras: ClassVar = (
        {"train_mse": "train MSE", "holdout_mse": "held-out MSE"}
        | Reconstruction.extras
        | sampling.RESULTS
        | dictionaries.RESULTS
    )

    attributes: int = like(SymbolicFlags, "attributes", applies=_on_a_grid)
    values: int = like(SymbolicFlags, "values", applies=_on_a_grid)
    holdout_fraction: float = like(
        Reconstruction,
        "holdout_fraction",
        help="The share of objects kept from training. With 0, as with --holdout=none, none is.",
        applies=sampling.draws_holdout,
    )

    # Tuned on seed 100. A warm start keeps many values from sharing a message.
    vocab_size: int = like(Reconstruction, "vocab_size", default=32)
    temperature: float = like(Reconstruction, "temperature", default=3.0)
    cooling_steps: int = like(Reconstruction, "cooling_steps", default=5000)
    batch_size: int = like(Reconstruction, "batch_size", default=256)
    learning_rate: float = like(Reconstruction, "learning_rate", default=4e-3)
    entropy_weight: float = like(Reconstruction, "entropy_weight", default=0.0)

    @property
    def _source(self) -> Source:  # type: ignore[override]
        return _FEATURES if self.features else _SYMBOLIC

    @property
    def _fixed_parts(self) -> tuple[str, ...]:  # type: ignore[override]
        return ("meanings",) if self.features else ()

    def game(self) -> games.Game:
        return own_features.views_of(self) if self.features else super().game()

    def listener(self) -> Any:
        if not self.features:
            return super().listener()
        return Regressor(
            parts.listener(self), own_features.array_of(self, "listener").with_parts[1:]
        )

    def metrics(self) -> dict[str, Any]:
        return super().metrics() | own_features.metrics_of(self)

    def _rules(self, views: games.Game) -> games.Reconstruction:
        holdout, sizes = sampling.holdout_of(self, self._holdout_count), self._source.sizes(self)
        kind: Any = games.Reconstruction
        if self.features:
            kind = partial(Regression, targets=own_features.views_of(self))
        return kind(views, sizes, holdout=holdout, most_evaluated=_MOST_EVALUATED)

    def check(self) -> None:
        if self.features:
            own_features.check(self)
        legend = partial(own_features.labels_of, self) if self.features else self.legend
        sampling.check(self, legend, may_hold_nothing=True)
        super().check()

    @classmethod
    def complete(cls, given: dict[str, Any]) -> dict[str, Any]:
        specs = cls.specs()
        files = {
            name: given.get(name, specs[name].default)
            for name in (*FeatureFlags.specs(), "objects")
        }
        named = [name for name, value in files.items() if own_features.is_given(value)]
        if "features" in named:
            if "objects" in named:
                raise Error("Give --features or --objects, not both. Features take --labels.")
            return _FEATURES.complete(cls, given)
        if named and named[0] != "objects":
            raise Error(f"--{named[0]} needs --features.")
        return _SYMBOLIC.complete(cls, given)

    @classmethod
    def fitted_defaults(cls, given: Mapping[str, Any]) -> dict[str, Any]:
        """With one attribute, a held-out value could never be learnt. So none is held out."""
        if given.get("features") or {"holdout", "holdout_fraction"} & {
            *given,
            *users_attributes(cls),
        }:
            return {}
        attributes = given.get("attributes", cls.specs()["attributes"].default)
        if table := given.get("objects"):
            attributes = len(table.legend.attributes)
        return {"holdout_fraction": 0.0} if attributes == 1 else {}

    @classmethod
    def check_data(cls, points: Any) -> None:
        """`complete` has read the files."""

    @classmethod
    def reattach(cls, name: str, content: Any) -> Any:
        return (_SYMBOLIC if name == "objects" else _FEATURES).reattach(name, content)

    def _annotate(self, trials: dict[str, Any], language: Language) -> dict[str, Any]:
        return super()._annotate(trials, language) | {"holdout": language.holdout[trials["object"]]}
