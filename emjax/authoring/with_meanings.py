"""The base of the experiments that can be about meanings, in one round or in episodes."""

from dataclasses import dataclass
from typing import Any

import jax

from emjax.authoring import expectations, groups, splitting
from emjax.authoring.experiment import Experiment
from emjax.authoring.sources import Source
from emjax.learners.matching import Matching, random_pairs


@dataclass(frozen=True, kw_only=True)
class WithMeanings(groups.Validation, Experiment):
    """The hooks for a game's meanings and their split, and for who plays whom in a population."""

    @expectations.SOURCE
    def object_source(self) -> Source:
        """Where the objects come from. This one has none, and leaves them to `meanings`."""
        return Source(origin=type(self).__name__)

    @expectations.MEANINGS
    def meanings(self) -> Any:
        """Every object, as whole numbers from 0, [objects, attributes]."""
        return self.object_source().meanings()

    @expectations.SPLIT
    def split(self, key: jax.Array) -> Any:
        """Which objects are held out: a bool for each, or their rows. It runs under `jit`."""
        source = self.object_source()
        rules = splitting.with_holdout(self.rules(), self, source)
        return rules.held_out(key, source.shapes())

    @expectations.MATCHING
    def matching(self) -> Matching:
        """Who plays whom in a population: a function of (key, sizes)."""
        return random_pairs
