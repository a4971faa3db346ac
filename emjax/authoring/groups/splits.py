"""The settings that say which objects are held out, and how often the others are targets."""

from dataclasses import dataclass

from emjax.authoring.groups.conditions import plays
from emjax.support.settings import Settings, setting

HOLDOUTS = ("random", "classes", "combinations", "none")


def kind_of(holdout: str) -> str:
    """One of the named choices of --holdout, or "column"."""
    kind = holdout.partition(":")[0]
    return kind if kind == "classes" or holdout in HOLDOUTS else "column"


def is_drawn(holdout: str) -> bool:
    """Whether a flag for the size of the held-out side has any effect."""
    return kind_of(holdout) not in ("column", "none")


@dataclass(frozen=True, kw_only=True)
class Validation(Settings, section="The game"):
    """A third side of the split, to choose settings on."""

    validation_fraction: float = setting(
        0.0,
        "The share of the training objects that is set aside to choose settings on, which adds "
        "val_acc. The held-out objects stay the same.",
        most=0.9,
        static=True,
        applies=plays,
    )


@dataclass(frozen=True, kw_only=True)
class Sampling(Settings, section="The game"):
    """What kind of objects is held out, and how often each is a target."""

    holdout: str = setting(
        "random",
        "What is held out. random: any objects. classes: all the objects with some values of the "
        "first attribute, or with classes:NAME of that one. combinations: combinations of values, "
        "each of which is trained on in others. none: nothing. Or the name of a column of yours, "
        "which is true or test for the held-out objects. Beside test, val marks the objects to "
        "validate on.",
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


@dataclass(frozen=True, kw_only=True)
class HeldOutShare(Settings, section="The game"):
    """The size of the held-out side, as a share."""

    holdout_fraction: float = setting(
        0.25,
        "The share of the objects that are held out from training, to test generalisation. "
        "With 0, none is.",
        most=1,
        static=True,
        applies=lambda s: not isinstance(s, Sampling) or is_drawn(s.holdout),
    )


@dataclass(frozen=True, kw_only=True)
class HeldOutNumber(Settings, section="The game"):
    """The size of the held-out side, as a number."""

    holdout_size: int = setting(
        128,
        "The number of meanings that are held out from training, to test generalisation. "
        "With 0, none is.",
        applies=lambda s: is_drawn(s.holdout),
    )
