"""The conditions under which settings apply. Each is a function of all an experiment's settings."""

from typing import Any

from emjax.support.checks import takes
from emjax.support.settings import applies, specs_of


def plays(s: Any) -> bool:
    """Whether there is a listener to play with. A chain of speakers alone has none."""
    method = specs_of(type(s)).get("method")
    return not (method and method.section and s.method == "naive")


def imitates(s: Any) -> bool:
    """Whether any agent learns from a teacher."""
    return applies(s, "method") and s.method != "equal_steps"


def reinforces(s: Any) -> bool:
    """Whether the speaker learns from samples, by REINFORCE."""
    return plays(s) and s.link == "rl"


def is_rewarded(s: Any) -> bool:
    """Whether the speaker learns from a reward, and not from the listener's gradient."""
    return plays(s) and s.link in ("rl", "exact")


def is_relaxed(s: Any) -> bool:
    """Whether the channel is Gumbel-softmax."""
    return plays(s) and s.link in ("gumbel", "straight_through")


def gives_meanings(experiment: Any) -> bool:
    """Whether `meanings()` gives any. One with other arguments is refused when it is assembled."""
    return takes(experiment.meanings, 0) and experiment.meanings() is not None
