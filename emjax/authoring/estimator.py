"""The estimator that the two games without a paper train with, unless a user chooses another."""

from collections.abc import Mapping
from typing import Any

from emjax.support.settings import assigned, specs_of

_SEVERAL_SAMPLES = {"samples": 4, "speaker_reward": "log_likelihood", "entropy_cooling_steps": 4000}
# Whoever has any of these has chosen how the speaker learns.
_OF_GUMBEL = {"temperature", "cooling_steps", "final_temperature"}


def estimator_defaults(
    kind: type, base: type, given: Mapping[str, Any], **tuned: float
) -> dict[str, Any]:
    """The defaults of a reinforced speaker with a game's `tuned` values, or none for another link.

    `base` is that game's class. What its subclass `kind` assigns to a setting counts as given.
    """
    own = {name: specs_of(kind)[name].default for name in assigned(kind, base)}
    usual = "gumbel" if _OF_GUMBEL & {*given, *own} else "rl"
    link = given.get("link", own.get("link", usual))
    if link not in ("rl", "exact"):
        return {}
    found = {"link": link} | _SEVERAL_SAMPLES | tuned
    return {name: value for name, value in found.items() if name not in own}
