"""The reconstruction game on a grid of attributes, a user's table, or a user's real vectors."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

from emjax import games
from emjax.agents.listeners import Regressor
from emjax.catalog import estimator, own_features, parts, sampling, symbolic
from emjax.catalog.own_features import FeatureFlags, OwnFeatures
from emjax.catalog.reconstruction import Reconstruction
from emjax.catalog.sampling import Sampling
from emjax.catalog.sources import Source
from emjax.catalog.symbolic import SymbolicFlags, TableFlags
from emjax.errors import Error
from emjax.games.regression import Regression
from emjax.readers.objects import Objects
from emjax.settings import like
from emjax.user_code import users_attributes

_MOST_EVALUATED = 4096
# Tuned on seeds 100 and 101. A mean squared error is a far smaller reward than a log-likelihood.
_FOR_ATTRIBUTES = {"batch_size": 128, "learning_rate": 0.01, "entropy_weight": 0.2}
_FOR_FEATURES = {"batch_size": 128, "entropy_weight": 0.003}


def _on_a_grid(s: "ReconstructionGame") -> bool:
    return not s.objects and not s.features


@dataclass(frozen=True, kw_only=True)
class ReconstructionGame(Reconstruction):
    """Train a listener to rebuild the speaker's object from the message alone.

    The objects are a grid of attributes, the table in --objects, or the real vectors in --features.
    Unless you choose another --link, it trains by --link=rl with --samples=4 and rates to suit,
    which it prints. The defaults of the training flags below are those of --link=gumbel.
    """

    name = "reconstruction"
    results = (*Reconstruction.results, "train_mse", "holdout_mse", *sampling.RESULTS)
    extras: ClassVar = (
        {"train_mse": "train MSE", "holdout_mse": "held-out MSE"}
        | Reconstruction.extras
        | sampling.RESULTS
    )

    features: str = like(FeatureFlags, "features")
    listener_features: str = like(FeatureFlags, "listener_features")
    labels: str = like(FeatureFlags, "labels")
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
    objects: str = like(SymbolicFlags, "objects")
    attributes: int = like(SymbolicFlags, "attributes", applies=_on_a_grid)
    values: int = like(SymbolicFlags, "values", applies=_on_a_grid)
    holdout_fraction: float = like(
        Reconstruction,
        "holdout_fraction",
        help="The share of objects kept from training. With 0, as with --holdout=none, none is.",
        applies=lambda s: sampling.is_drawn(s.holdout),
    )

    # Tuned on seed 100. A warm start keeps many values from sharing a message.
    vocab_size: int = 32
    temperature: float = 3.0
    cooling_steps: int = 5000
    batch_size: int = 256
    learning_rate: float = 4e-3
    entropy_weight: float = 0.0

    def object_source(self) -> Source:
        if not self.features:
            return symbolic.source_of(self.objects, self.attributes, self.values, Sampling.of(self))
        files = self.features, self.listener_features, self.labels
        return OwnFeatures(*files, origin="--features", sampling=Sampling.of(self))

    def listener(self) -> Any:
        if not (arrays := list(self._source.features().values())):
            return super().listener()
        return Regressor(parts.listener(self), arrays[-1].with_parts[1:])

    def rules(self) -> games.Rules:
        source, views = self._source, self._part("game")
        holdout = source.sampling.of_size(self._held_out_count())
        shared: dict[str, Any] = {"holdout": holdout, "most_evaluated": _MOST_EVALUATED}
        if not isinstance(source, OwnFeatures):
            return games.Reconstruction(views, source.sizes, **shared)
        scaled = tuple(source.features())
        return Regression(views, source.sizes, scaled=scaled, targets=source.views(), **shared)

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
            return own_features.with_features(specs, given)
        if named and named[0] != "objects":
            raise Error(f"--{named[0]} needs --features.")
        return symbolic.with_table(specs, given)

    @classmethod
    def fitted_defaults(cls, given: Mapping[str, Any]) -> dict[str, Any]:
        tuned = _FOR_FEATURES if given.get("features") else _FOR_ATTRIBUTES
        return estimator.defaults(cls, given, **tuned) | cls._fitted_holdout(given)

    @classmethod
    def _fitted_holdout(cls, given: Mapping[str, Any]) -> dict[str, Any]:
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
    def reattach(cls, name: str, content: Any) -> Any:
        return (
            Objects.of(**content) if name == "objects" else own_features.reattached(name, content)
        )
