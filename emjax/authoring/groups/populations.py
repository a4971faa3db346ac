"""The settings of populations."""

from dataclasses import dataclass
from typing import Any

from emjax.authoring import graphs
from emjax.authoring.groups.conditions import plays
from emjax.support.settings import Settings, setting


def _most_members(s: Any) -> int:
    return s.members if isinstance(s, Teams) else max(s.speakers, s.listeners)


@dataclass(frozen=True, kw_only=True)
class Graph(Settings, section="Populations"):
    """Who plays whom in a population."""

    graph: str = setting(
        "complete",
        "Who plays with whom, where number n of each role is one member. complete: anyone. "
        "ring: itself and its two neighbours. communities: those of its community, whose last "
        "member also plays with the next one's first. Or a file with a square matrix of weights.",
        applies=lambda s: plays(s) and _most_members(s) > 1,
        needs="several --speakers, or in episodes several --members",
        read=graphs.as_setting,
    )
    communities: int = setting(
        2,
        "The number of communities, with --graph=communities.",
        least=2,
        applies=lambda s: s.graph == "communities",
        needs="--graph=communities",
    )


@dataclass(frozen=True, kw_only=True)
class Teams(Graph, section="Populations"):
    """Several members for each role of an environment."""

    members: int = setting(
        1,
        "The members of each role. With several, each step makes as many teams of them at random.",
        least=1,
        most=128,
    )


@dataclass(frozen=True, kw_only=True)
class Populations(Graph, section="Populations"):
    """Several speakers and listeners, and who plays whom."""

    speakers: int = setting(
        1,
        "The number of speakers. With several, each step pairs speakers and listeners at random.",
        least=1,
        most=1024,
        applies=plays,
    )
    listeners: int = setting(
        1,
        "The number of listeners. With several, each step pairs speakers and listeners at random.",
        least=1,
        most=1024,
        applies=plays,
    )
    speaker_chances: str = setting(
        "1",
        "The chance that a speaker takes its update in a step. One number is for all, and "
        "1+0.5+0.1 has one for each.",
        applies=plays,
        read=graphs.as_chances,
    )
    listener_chances: str = setting(
        "1", "The same for the listeners.", applies=plays, read=graphs.as_chances
    )
    reset_every: int = setting(
        0,
        "Every so many steps, the oldest listener is replaced with an untrained one. 0 means "
        "never.",
        applies=plays,
    )


def is_populous(s: Populations) -> bool:
    """Whether the agents need the stacks of a `Population`."""
    has_chances = (s.speaker_chances, s.listener_chances) != ("1", "1")
    return max(s.speakers, s.listeners) > 1 or has_chances
