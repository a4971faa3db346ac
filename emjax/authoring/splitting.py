"""Applies the flags of the split, and an experiment's `split()`, to whatever rules it gives."""

import dataclasses
from dataclasses import dataclass
from typing import Any

import jax
from jax import Array

from emjax.authoring.groups import HeldOutNumber, HeldOutShare, Validation
from emjax.authoring.hooks import working_copy
from emjax.authoring.sources.base import Source
from emjax.games.rules import AnyRules, Rules
from emjax.games.splits import USUAL_SHARE, Holdout
from emjax.games.views import Game
from emjax.sweep.keys import key_shape


def with_holdout(rules: AnyRules, flags: Validation, source: Source) -> AnyRules:
    """--holdout applies to any rules, and so does the flag for its size if they name none."""
    holdout = holdout_of(flags, source) if rules.holdout is None else rules.holdout
    if isinstance(holdout, int | float) and source.sampling.kind not in ("random", "classes"):
        count = round(holdout * source.count) if isinstance(holdout, float) else holdout
        holdout = source.sampling.of_size(count)
    return rules if holdout is rules.holdout else dataclasses.replace(rules, holdout=holdout)


def holdout_of(flags: Validation, source: Source) -> Holdout:
    """What the flags say is held out, as rules take it."""
    if isinstance(flags, HeldOutNumber):
        return source.sampling.of_size(flags.holdout_size)
    share = flags.holdout_fraction if isinstance(flags, HeldOutShare) else USUAL_SHARE
    return source.sampling.of_size(round(share * source.count))


def with_split(rules: AnyRules, flags: Validation, source: Source, split: Any) -> AnyRules:
    """The rules that train: with the flags, and with the hook `split` if it has its own to say."""
    rules = with_holdout(rules, flags, source)
    if source.has_own_split:
        rules = dataclasses.replace(rules, holdout=split)
    if flags.validation_fraction:
        rules = dataclasses.replace(rules, validation=flags.validation_fraction)
    return rules


@dataclass(frozen=True, eq=False, kw_only=True)
class _Holding(Rules):
    """Rules that hold out the very array that they were given."""

    mask: Array

    def held_out(self, key: Array, data: Any) -> Array:
        return self.mask


def has_own_split(experiment: Any, objects: int) -> bool:
    """Whether `split()` gives anything but what the rules hold out.

    If it does not, the rules make the split themselves. They know its size while they are traced,
    and so a run has smaller arrays.
    """
    passed_on: list[bool] = []

    def try_split(key: Array, mask: Array) -> None:
        rules = _Holding(Game(), holdout=0, mask=mask)
        passed_on.append(working_copy(experiment, rules=lambda: rules).split(key) is mask)

    try:
        jax.eval_shape(try_split, key_shape(), jax.ShapeDtypeStruct((objects,), bool))
    except Exception:  # It has code of its own. If that is wrong, it fails again in training.
        return True
    return not passed_on[0]
