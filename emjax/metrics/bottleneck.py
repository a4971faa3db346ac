"""How efficient a naming system is, by the information bottleneck (Zaslavsky et al., 2018).

A speaker has one of some *meanings*, each of which is a belief about the state of the world, and
says a word for it. Every function takes its matrices in the same form, and gives bits:

    naming: [meanings, words], a speaker's probabilities or people's counts.
    beliefs: [meanings, states], how likely each meaning takes each state to be.
    prior: [meanings], how often each is to be named. With None all are named equally often.

Each row is divided by its sum, and so is the prior.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import scipy

MOST_MEANINGS = 2048
"""The most meanings in a bound, whose time grows with their cube."""

# The bound is followed in steps of β - 1, since natural languages have a β just above 1.
_FIRST_EXCESS, _LAST_EXCESS = 2.0**20, 2.0**-10
_STEPS = 0.02, 0.7  # The least and the most that the logarithm of β - 1 falls in a step.
_SPACING = 0.015  # A step aims to lower 1 + complexity by this share.
_SETTLED = 1e-6  # An iteration that improves F / β by fewer bits than this is the last.
_MOST_ITERATIONS = 500  # For one β.
_ALIKE = 0.01  # Two words become one if β times their divergence, in bits, is less.
_NEGLIGIBLE = 1e-9  # A smaller probability counts as 0, in a stored naming or as a word's share.
_LEAST_LOG = -200.0  # Products of smaller probabilities are subnormal numbers, which are slow.


def gaussian_beliefs(points: Any, deviation: float, states: Any = None) -> np.ndarray:
    """Beliefs [meanings, states] that fall off with distance, as a normal distribution does.

    Args:
        points: the coordinates of the meanings, [meanings, dimensions] or [meanings].
        deviation: the distribution's standard deviation. Colours in CIELAB have 8.
        states: the coordinates of the states, if those are not the meanings themselves.
    """
    if not 0 < deviation < np.inf:
        raise ValueError(f"The deviation must be above 0, not {deviation}.")
    meant, possible = (
        np.asarray(x, float).reshape(len(x), -1)
        for x in (points, points if states is None else states)
    )
    squares = scipy.spatial.distance.cdist(meant, possible, "sqeuclidean")
    return scipy.special.softmax(-squares / (2 * deviation**2), axis=1)


def complexity(naming: Any, prior: Any = None) -> float:
    """I(M; W), the information that a word carries about the speaker's meaning."""
    (naming,), prior = _checked(prior, naming=naming)
    return _information(prior[:, None] * naming)


def accuracy(naming: Any, beliefs: Any, prior: Any = None) -> float:
    """I(W; U), the information that a word carries about the state of the world."""
    (naming, beliefs), prior = _checked(prior, naming=naming, beliefs=beliefs)
    return _information((prior[:, None] * naming).T @ beliefs)


def gnid(first: Any, second: Any, prior: Any = None) -> float:
    """The generalised normalised information distance between two namings of the same meanings.

    It is 0 if they are the same but for the order of their words, and 1 if a word of one says
    nothing about the other's. Two namings that both say nothing at all are the same.
    """
    (first, second), prior = _checked(prior, first=first, second=second)

    def shared(one: np.ndarray, other: np.ndarray) -> float:
        return _information((prior[:, None] * one).T @ other)

    most = max(shared(first, first), shared(second, second))
    return 1 - shared(first, second) / most if most > _NEGLIGIBLE else 0.0


class Fit(NamedTuple):
    """The optimal system that a naming comes closest to.

    Attributes:
        inefficiency: the least, over β, of (the naming's F less the bound's) / β.
        beta: the β at which it is least.
        naming: the optimal system there, [meanings, words].
        gnid: the distance between the two namings.
    """

    inefficiency: float
    beta: float
    naming: np.ndarray
    gnid: float


@dataclass(frozen=True, eq=False)
class Bound:
    """For each β from 1, the system that has the least F = complexity - β * accuracy.

    Attributes:
        beliefs, prior: those that it is the bound for.
        beta, complexity, accuracy: arrays with a value for each system, in rising order.
        namings: the systems, as sparse matrices.
    """

    beliefs: np.ndarray
    prior: np.ndarray
    beta: np.ndarray
    complexity: np.ndarray
    accuracy: np.ndarray
    namings: tuple[Any, ...]

    def fit(self, naming: Any) -> Fit:
        """Where on the bound a naming belongs, and how far it is from there."""
        bits, reached = complexity(naming, self.prior), accuracy(naming, self.beliefs, self.prior)
        best = np.argmin((bits - self.complexity) / self.beta + self.accuracy)
        # The bound is concave, so the least over all β is the accuracy that it has to spare there.
        # It is found by descent, and a naming may pass it by a hair.
        spare = max(float(np.interp(bits, self.complexity, self.accuracy)) - reached, 0.0)
        optimal = self.namings[best].toarray()
        return Fit(spare, float(self.beta[best]), optimal, gnid(naming, optimal, self.prior))


def inefficiency(naming: Any, bound: Bound) -> float:
    """How far a naming is from the `bound`, which is 0 for an optimal system."""
    return bound.fit(naming).inefficiency


def bottleneck_bound(beliefs: Any, prior: Any = None) -> Bound:
    """The most accuracy that any naming can have for its complexity.

    It starts with a word for each meaning at a large β, and lowers β in small steps. At each it
    repeats the update of Tishby et al. (1999) until F settles.
    """
    (beliefs,), prior = _checked(prior, beliefs=beliefs)
    if len(prior) > MOST_MEANINGS:
        raise ValueError(f"A bound takes at most {MOST_MEANINGS:,} meanings, not {len(prior):,}.")
    beta, namings, *measures = zip(*reversed(list(_annealed(beliefs, prior))), strict=True)
    # Descent can linger in a system after another has become better, so each β takes the best.
    betas, both = np.array(beta), np.array(measures)
    best = np.argmin(both[0] - betas[:, None] * both[1], axis=1)
    bits, reached = both[:, best]
    return Bound(beliefs, prior, betas, bits, reached, tuple(namings[x] for x in best))


def _annealed(beliefs: np.ndarray, prior: np.ndarray) -> Iterator[tuple[float, Any, float, float]]:
    """Falling values of β, each with a naming, its complexity and its accuracy."""
    beliefs = np.where(beliefs > np.exp(_LEAST_LOG), beliefs, 0)
    naming = np.eye(len(prior))[:, prior > 0]
    excess, step, last = _FIRST_EXCESS, _STEPS[1], _information(prior[:, None] * naming)
    while excess > _LAST_EXCESS and naming.shape[1] > 1:
        beta = 1 + excess / np.exp(step)
        lower = _settled(_merged(naming, beliefs, prior, beta), beliefs, prior, beta)
        bits = _information(joint := prior[:, None] * lower)
        fall = max((last - bits) / (1 + last), _SPACING / 2)
        if fall < 2 * _SPACING or step == _STEPS[0]:  # Otherwise it tries again, with less.
            naming, excess, last = lower, beta - 1, bits
            kept = scipy.sparse.csr_array(np.where(naming > _NEGLIGIBLE, naming, 0))
            yield beta, kept, bits, _information(joint.T @ beliefs)
        step = float(np.clip(step * _SPACING / fall, *_STEPS))
    yield 1.0, scipy.sparse.csr_array(np.ones((len(prior), 1))), 0.0, 0.0  # Nothing beats silence.


def _listener(naming: np.ndarray, beliefs: np.ndarray, prior: np.ndarray) -> tuple[Any, Any]:
    """Each word's share of the talk, and a Bayesian listener's belief on hearing it."""
    joint = naming.T * prior
    shares = joint.sum(axis=1)
    return shares, joint @ beliefs / shares[:, None]


def _log(probabilities: np.ndarray) -> np.ndarray:
    return np.log(np.maximum(probabilities, np.exp(_LEAST_LOG)))


def _settled(naming: np.ndarray, beliefs: np.ndarray, prior: np.ndarray, beta: float) -> np.ndarray:
    """Repeats q(w | m) ∝ q(w) exp(-β KL(m ‖ the listener's belief on hearing w))."""
    last = np.inf
    for _ in range(_MOST_ITERATIONS):
        shares, heard = _listener(naming, beliefs, prior)
        logits = np.log(shares) + beta * (beliefs @ _log(heard).T)  # Less a constant for each row.
        peaks = logits.max(axis=1, keepdims=True)
        odds = np.exp(np.maximum(logits - peaks, _LEAST_LOG))
        totals = odds.sum(axis=1, keepdims=True)
        naming = odds / totals
        cost = (
            -prior @ (peaks + np.log(totals))[:, 0] / (beta * np.log(2))
        )  # F / β, and a constant.
        if last - cost < _SETTLED:
            break
        last = cost
    return naming


def _merged(naming: np.ndarray, beliefs: np.ndarray, prior: np.ndarray, beta: float) -> np.ndarray:
    """The same system in fewer words, which is much faster to improve."""
    shares, heard = _listener(naming, beliefs, prior)
    products = heard @ _log(heard).T / np.log(2)
    divergences = products.diagonal()[:, None] - products
    is_alike = beta * (divergences + divergences.T) < _ALIKE
    is_alike |= np.eye(len(shares), dtype=bool)
    targets = np.where(shares > _NEGLIGIBLE * prior[prior > 0].min(), is_alike.argmax(axis=1), -1)
    kept = np.unique(targets[targets >= 0])
    return naming if len(kept) == len(shares) else naming @ (targets[:, None] == kept)


def _information(joint: np.ndarray) -> float:
    """The mutual information of the two axes of a joint distribution."""
    rows, columns, both = (
        scipy.special.entr(x).sum() for x in (joint.sum(axis=1), joint.sum(axis=0), joint)
    )
    return max(float(rows + columns - both) / np.log(2), 0.0)


def _checked(prior: Any, **matrices: Any) -> tuple[list[np.ndarray], np.ndarray]:
    """The `matrices` and the prior, as probabilities. A row may be empty if its prior is 0."""
    arrays = {name: _weights(name, x, 2) for name, x in matrices.items()}
    first, count = next((name, len(x)) for name, x in arrays.items())
    prior = np.ones(count) if prior is None else _weights("prior", prior, 1)
    for name, array in (arrays | {"prior": prior}).items():
        if len(array) != count:
            raise ValueError(f"`{name}` has {len(array):,} meanings, and `{first}` has {count:,}.")
    found = []
    for name, array in arrays.items():
        totals = array.sum(axis=1, keepdims=True)
        if len(empty := np.flatnonzero((totals[:, 0] == 0) & (prior > 0))):
            raise ValueError(
                f"Row {empty[0]} of `{name}` is all 0. Leave that meaning out, or give it a prior "
                "of 0."
            )
        found.append(
            np.divide(array, totals, np.full(array.shape, 1 / array.shape[1]), where=totals > 0)
        )
    return found, prior / prior.sum()


def _weights(name: str, given: Any, axes: int) -> np.ndarray:
    array = np.asarray(given, float)
    if array.ndim != axes or not array.size:
        wanted = "a matrix with a row" if axes == 2 else "a list with a number"
        raise ValueError(f"`{name}` must be {wanted} for each meaning. Its shape is {array.shape}.")
    if not (np.isfinite(array).all() and array.min() >= 0 and array.any()):
        raise ValueError(f"`{name}` must have probabilities or counts: finite, from 0, not all 0.")
    return array
