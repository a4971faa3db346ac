"""The measures of the information bottleneck, for the languages in a corpus of naming data."""

from collections.abc import Hashable, Sequence

import numpy as np

from emjax.metrics import bottleneck
from emjax.readers.naming import Domain
from emjax.support.errors import Error

_MOST_NUMBERS = 2**26  # In a table of beliefs or of namings.


class Efficiency:
    """Languages that name the same meanings share a bound, which takes seconds to find."""

    def __init__(self, domain: Domain, deviation: float) -> None:
        """With a `deviation`, the domain's values are coordinates, and otherwise beliefs."""
        self._domain, self._deviation = domain, deviation
        self._bounds: dict[bytes, bottleneck.Bound] = {}

    def scores(
        self, rows: np.ndarray, messages: Sequence[Hashable], counts: np.ndarray | None
    ) -> dict[str, float]:
        """Those of the language in some `rows`. It is judged on the meanings that it names."""
        meant, weights = (
            self._domain.of_rows[rows],
            np.ones(len(rows)) if counts is None else counts,
        )
        is_used = (weights > 0) & (self._domain.prior[meant] > 0)
        if not is_used.any():
            raise Error("A language has no row with both a --frequency and a --prior above 0.")
        codes: dict[Hashable, int] = {}
        words = np.array([codes.setdefault(message, len(codes)) for message in messages])
        named, places = np.unique(meant[is_used], return_inverse=True)
        self._check_size(len(named), len(codes))
        naming = np.zeros((len(named), len(codes)))
        np.add.at(naming, (places, words[is_used]), weights[is_used])
        bound = self._bound(named)
        fit = bound.fit(naming)
        return {
            "complexity": bottleneck.complexity(naming, bound.prior),
            "accuracy": bottleneck.accuracy(naming, bound.beliefs, bound.prior),
            "inefficiency": fit.inefficiency,
            "gnid": fit.gnid,
            "beta": fit.beta,
        }

    def _check_size(self, meanings: int, words: int) -> None:
        if meanings > bottleneck.MOST_MEANINGS:
            raise Error(
                f"A language names {meanings:,} distinct meanings, and the bound of the "
                f"information bottleneck takes at most {bottleneck.MOST_MEANINGS:,}."
            )
        states = self._domain.values.shape[0 if self._deviation else 1]
        if max(meanings, words) * max(states, words) > _MOST_NUMBERS:
            raise Error(
                f"{meanings:,} meanings, {words:,} words and {states:,} states are too many for "
                f"the information bottleneck, whose tables may have {_MOST_NUMBERS:,} numbers."
            )

    def _bound(self, named: np.ndarray) -> bottleneck.Bound:
        if (key := named.tobytes()) not in self._bounds:
            values, prior = self._domain.values, self._domain.prior[named]
            beliefs = values[named]
            if self._deviation:
                beliefs = bottleneck.gaussian_beliefs(beliefs, self._deviation, states=values)
            self._bounds[key] = bottleneck.bottleneck_bound(beliefs, prior)
        return self._bounds[key]
