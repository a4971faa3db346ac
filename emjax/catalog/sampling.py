"""Which objects are held out, and how often each of the others is the target."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np

from emjax.catalog import hooks, measures
from emjax.catalog.assembly import learner_of
from emjax.catalog.preflight import splits_of
from emjax.errors import Error
from emjax.games.data import Data, first_alike, joined_kinds
from emjax.games.splits import Combinations
from emjax.readers.columns import key, listed
from emjax.readers.objects import Legend
from emjax.readers.roles import RANKS, Roles, Wanted
from emjax.settings import Settings, setting
from emjax.terminal import say

_HOLDOUTS, _FREQUENCIES = ("random", "classes", "combinations", "none"), ("uniform", "zipf")

RESULTS = {"weighted_acc": "weighted acc", "weighted_length": "weighted length"}
"""The columns that --frequencies adds, with their titles."""


@dataclass(frozen=True, kw_only=True)
class SamplingFlags(Settings):
    holdout: str = setting(
        "random",
        "What is held out. random: any objects. classes: all the objects with some values of the "
        "first attribute, or with classes:NAME of that one. combinations: combinations of values, "
        "each of which is trained on in others. Or the name of a column of yours, which is true or "
        "test for the held-out objects.",
    )
    frequencies: str = setting(
        "uniform",
        "How often each object is the target in training. uniform; zipf, by the objects' order; or "
        "the name of a column of yours, which has their weights.",
    )
    zipf_exponent: float = setting(
        1.0,
        "Under Zipf's law, the object of rank r has the weight 1 / r to this power.",
        most=10,
        static=True,
        applies=lambda s: s.frequencies == "zipf",
        needs="--frequencies=zipf",
    )


def _has_flags(point: Any) -> bool:
    return isinstance(point, SamplingFlags)


def kind_of_holdout(point: Any) -> str:
    """One of the named choices of --holdout, or "column"."""
    if not _has_flags(point):
        return "random"
    kind = point.holdout.partition(":")[0]
    return kind if kind == "classes" or point.holdout in _HOLDOUTS else "column"


def draws_holdout(point: Any) -> bool:
    """Whether a flag for the size of the held-out side has any effect."""
    return kind_of_holdout(point) not in ("column", "none")


def is_plain(point: Any) -> bool:
    return (point.holdout, point.frequencies) == ("random", "uniform")


def settings_of(point: Any) -> tuple[Any, ...]:
    return tuple(getattr(point, name) for name in SamplingFlags.specs())


def holdout_of(point: Any, count: int) -> int | Combinations:
    """The `holdout` of a game's rules, which is to have `count` objects."""
    kind = kind_of_holdout(point)
    if kind in ("none", "column"):  # A column's own count is in the data.
        return int(kind == "column")
    return Combinations(count) if kind == "combinations" and count else count


def wanted_columns(experiment: Any, given: dict[str, Any]) -> Wanted:
    """The columns that any setting of a sweep names. None of them is an attribute."""

    def values(flag: str) -> list[str]:
        spec = experiment.specs()[flag]
        return spec.parse_list(flag, given.get(flag, spec.default))

    holdout = [x for x in values("holdout") if x not in _HOLDOUTS and not x.startswith("classes:")]
    frequencies = values("frequencies")
    return Wanted(holdout, [x for x in frequencies if x not in _FREQUENCIES], "zipf" in frequencies)


def refuse_columns(wanted: Wanted, table: str) -> None:
    """For a sweep that has no table. `table` is the flag that would give one."""
    for flag, known in (("holdout", _HOLDOUTS[:3]), ("frequencies", _FREQUENCIES)):
        if names := getattr(wanted, flag):
            raise Error(
                f"--{flag}={names[0]} is not one of {', '.join(known)}. A column needs {table}."
            )


def check(
    point: Any, legend_of: Callable[[], Legend | None], may_hold_nothing: bool = False
) -> None:
    """`legend_of` gives None if the objects have no labels."""
    holdout, kind = point.holdout, kind_of_holdout(point)
    if kind != "random" and hooks.is_overridden(point, "split"):
        raise Error(
            f"--holdout={holdout} cannot apply: {type(point).__name__} has its own split()."
        )
    if kind == "none" and not may_hold_nothing:
        raise Error("--holdout=none is for experiments.reconstruction. This game needs both sides.")
    if kind in ("classes", "combinations"):
        if (legend := legend_of()) is None:
            raise Error(f"--holdout={holdout} needs --labels.")
        if kind == "classes":
            _class_attribute(holdout, legend)
        elif len(legend.attributes) < 2:
            raise Error(
                "--holdout=combinations needs two attributes or more. Try --holdout=classes."
            )


def _class_attribute(holdout: str, legend: Legend) -> int:
    names, wanted = list(map(key, legend.attributes)), key(holdout.partition(":")[2])
    for name in (wanted or names[0], f"attribute {wanted}"):
        if name in names:
            return names.index(name)
    raise Error(
        f"--holdout={holdout} names none of the attributes: {listed(legend.attributes, 40)}."
    )


def arranged(point: Any, data: Data, legend: Legend, roles: Roles) -> Data:
    """`data` as these flags have it used. Its `kinds` are the rows that are identical."""
    holdout, frequencies, exponent = settings_of(point)
    kind, rows = kind_of_holdout(point), np.arange(len(data.meanings))
    if kind in ("classes", "combinations"):
        columns = [_class_attribute(holdout, legend)] if kind == "classes" else slice(None)
        kinds = first_alike(data.meanings[:, columns])
        data = data._replace(kinds=kinds if data.kinds is None else joined_kinds(kinds, data.kinds))
    elif kind == "column":
        data = data._replace(held_out=roles[f"holdout={holdout}"])
    if frequencies == "uniform":
        return data
    if frequencies == "zipf":
        weights = roles.get(RANKS, rows + 1.0) ** -exponent
    else:
        weights = roles[f"frequencies={frequencies}"]
    # A power of two changes no digit, so a held-out row's weight cannot move the others' odds.
    return data._replace(frequencies=np.float32(np.ldexp(weights, -np.frexp(weights.max())[1])))


def shapes_when_arranged(point: Any, data: Data) -> Data:
    """The shapes of what `arranged` gives, for a sweep that is opened without its data."""

    def each(dtype: Any, needed: bool) -> Any:
        return jax.ShapeDtypeStruct(data.meanings.shape[:1], dtype) if needed else None

    kind = kind_of_holdout(point)
    return data._replace(
        kinds=each(np.int32, data.kinds is not None or kind in ("classes", "combinations")),
        frequencies=each(np.float32, point.frequencies != "uniform"),
        held_out=each(bool, kind == "column"),
    )


def metrics_of(point: Any) -> dict[str, measures.Metric]:
    def weighted_length(language: Any) -> float:
        lengths = [len(message) for message in language.messages]
        return float(np.average(lengths, weights=np.float64(point.shapes_of_data().frequencies)))

    is_weighted = _has_flags(point) and point.frequencies != "uniform"
    return {"weighted_length": weighted_length} if is_weighted else {}


def is_uncertain(point: Any) -> bool:
    """Whether these flags, or identical features, make the sides' sizes depend on the seed."""
    if not _has_flags(point) or hooks.is_overridden(point, "split"):
        return False
    has_copies = getattr(point, "features", "") and point.shapes_of_data().kinds is not None
    return bool(has_copies) or not is_plain(point) or getattr(point, "target", "") == "labels"


def check_splits(points: Sequence[Any], keys: jax.Array) -> None:
    """Refuses a sweep in which some seed's split would not do for the game."""
    tried = set()
    for point in points:
        learner, data = learner_of(point), point.shapes_of_data()
        game = learner.game
        by_meaning = getattr(game, "by_meaning", False)
        case = point.data_key(), str(game.holdout), game.fewest, by_meaning
        if case in tried:
            continue
        tried.add(case)
        train, held = splits_of(learner, keys, data)
        flag = f"--holdout={point.holdout}"
        for name, side in (("training", train), ("held-out", held))[: 1 + game.holds_out]:
            if (size := int(side.size.min())) < game.fewest:
                why = ", one for each of --candidates" * (game.fewest > 2)
                share = "size" if "holdout_size" in point.specs() else "fraction"
                remedy = f" Try another --holdout_{share}." * draws_holdout(point)
                raise Error(
                    f"{flag} leaves a run with {size} {name} objects, and the game needs "
                    f"{game.fewest}{why}. Identical objects stay on one side.{remedy}"
                )
            if by_meaning:
                _check_peers(side, name)
        if data.held_out is not None and (moved := held.size[0] - data.held_out.sum()):
            say(f"{flag}: {moved:,} more rows are held out, being identical to held-out ones.")
        if data.frequencies is not None and any(
            not data.frequencies[rows[:size]].any()
            for rows, size in zip(train.rows, train.size, strict=True)
        ):
            raise Error(f"--frequencies={point.frequencies} is 0 for all that a run trains on.")


def _check_peers(side: Any, name: str) -> None:
    """`side` has a first axis for the runs."""
    runs = zip(side.peers.size, side.rows, side.size, strict=True)
    share = max(np.mean(sizes[rows[:size]] == 1) for sizes, rows, size in runs)
    alone = f"{math.ceil(100 * share)}% of a run's {name} objects have no other with their labels"
    if share > 0.5:
        raise Error(
            f"--target=labels cannot be played: {alone} on that side. Leave out a label with "
            "--ignore, or try --holdout=combinations."
        )
    if share:
        say(
            f"--target=labels: up to {alone} on that side. In training the listener finds "
            "those objects themselves, and no accuracy counts them."
        )
