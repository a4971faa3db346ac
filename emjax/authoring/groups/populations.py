"""The settings of populations."""

from dataclasses import dataclass

from emjax.authoring import graphs
from emjax.authoring.groups.conditions import plays
from emjax.support.settings import Settings, setting


@dataclass(frozen=True, kw_only=True)
class Populations(Settings, section="Populations"):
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
    graph: str = setting(
        "complete",
        "Who plays with whom, where speaker n and listener n are one member. complete: anyone. "
        "ring: itself and its two neighbours. communities: those of its community, whose last "
        "member also plays with the next one's first. Or a file with a square matrix of weights.",
        applies=lambda s: plays(s) and max(s.speakers, s.listeners) > 1,
        needs="several --speakers",
        read=graphs.as_setting,
    )
    communities: int = setting(
        2,
        "The number of communities, with --graph=communities.",
        least=2,
        applies=lambda s: s.graph == "communities",
        needs="--graph=communities",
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
