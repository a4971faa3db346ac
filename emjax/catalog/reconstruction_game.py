"""The reconstruction game on a grid of attributes, a user's table, or a user's real vectors."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from emjax import agents, games
from emjax.authoring import toolkit as extend
from emjax.authoring.toolkit import groups, parts, sources

_MOST_EVALUATED = 4096
# Tuned on seeds 100 and 101. A mean squared error is a far smaller reward than a log-likelihood.
_FOR_ATTRIBUTES = {"batch_size": 128, "learning_rate": 0.01, "entropy_weight": 0.2}
_FOR_FEATURES = {"batch_size": 128, "entropy_weight": 0.003}


@dataclass(frozen=True, kw_only=True)
class ReconstructionGame(groups.Symbols, groups.Features, extend.Reconstruction):
    """Train a listener to rebuild the speaker's object from the message alone.

    The objects are a grid of attributes, the table in --objects, or the real vectors in --features.
    Unless you choose another --link, it trains by --link=rl with --samples=4 and rates to suit,
    which it prints. The defaults of the training flags below are those of --link=gumbel.
    """

    name = "reconstruction"
    columns = extend.Reconstruction.columns.adding(
        train_mse="train MSE", holdout_mse="held-out MSE"
    ).with_frequencies()

    # Tuned on seed 100. A warm start keeps many values from sharing a message.
    vocab_size: int = 32
    temperature: float = 3.0
    cooling_steps: int = 5000
    batch_size: int = 256
    learning_rate: float = 4e-3
    entropy_weight: float = 0.0

    def object_source(self) -> sources.Source:
        return sources.of_features(self) if self.features else sources.of_symbols(self)

    def listener(self) -> Any:
        if not (arrays := list(self.object_source().features().values())):
            return super().listener()
        return agents.Regressor(parts.listener(self), arrays[-1].kept_shape[1:])

    def rules(self) -> games.Rules:
        source, views = self.object_source(), self.game()
        holdout, scaled = extend.holdout_of(self, source), tuple(source.features())
        shared: dict[str, Any] = {"holdout": holdout, "most_evaluated": _MOST_EVALUATED}
        if not scaled:
            return games.Reconstruction(views, source.sizes, **shared)
        targets: Any = source.views()
        return games.Regression(views, source.sizes, scaled=scaled, targets=targets, **shared)

    @classmethod
    def complete(cls, given: dict[str, Any]) -> dict[str, Any]:
        return sources.with_table_or_features(cls, given)

    @classmethod
    def fitted_defaults(cls, given: Mapping[str, Any]) -> dict[str, Any]:
        """With one attribute, a held-out value could never be learnt. So none is then held out."""
        tuned = _FOR_FEATURES if given.get("features") else _FOR_ATTRIBUTES
        found = extend.estimator_defaults(cls, ReconstructionGame, given, **tuned)
        chosen = {*given, *extend.assigned(cls, ReconstructionGame)}
        if given.get("features") or {"holdout", "holdout_fraction"} & chosen:
            return found
        attributes = given.get("attributes", extend.specs_of(cls)["attributes"].default)
        if table := given.get("objects"):
            attributes = len(table.legend.attributes)
        return found | {"holdout_fraction": 0.0} if attributes == 1 else found
