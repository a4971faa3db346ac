"""The estimator that the two games without a paper train with, unless a user chooses another."""

from collections.abc import Mapping
from typing import Any

from emjax.user_code import users_attributes

_SEVERAL_SAMPLES = {"samples": 4, "speaker_reward": "log_likelihood", "entropy_cooling_steps": 4000}
# Whoever has any of these has chosen how the speaker learns.
_OF_GUMBEL = {"temperature", "cooling_steps", "final_temperature"}


def defaults(experiment: type, given: Mapping[str, Any], **tuned: float) -> dict[str, Any]:
    """Those of a reinforced speaker, with a game's own `tuned` values, or none for another link."""
    own = users_attributes(experiment)
    usual = "gumbel" if _OF_GUMBEL & {*given, *own} else "rl"
    link = given.get("link", own.get("link", usual))
    if link not in ("rl", "exact"):
        return {}
    found = {"link": link} | _SEVERAL_SAMPLES | tuned
    return {name: value for name, value in found.items() if name not in own}
