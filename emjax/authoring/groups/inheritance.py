"""The settings with which runs start from another sweep's agents."""

from dataclasses import dataclass

from emjax.authoring.groups.conditions import plays
from emjax.support.settings import Settings, setting


@dataclass(frozen=True, kw_only=True)
class StartingPoint(Settings, section="Starting from another sweep"):
    """Where the first agents come from, and which of them stay as they are."""

    init_from: str = setting(
        "",
        "The work directory of another sweep. Each run starts with the final agents of the run "
        "there that has the same seed.",
        applies=plays,
        needs="agents that play, so another --method",
        optional=True,
    )
    init_agents: str = setting(
        "both",
        "Which agents come from --init_from: both, which is all of them; none; or some "
        "names or roles, as in speaker or alice+bob. The others start afresh, so none is a "
        "control.",
        applies=lambda s: plays(s) and bool(s.init_from),
        needs="--init_from",
    )
    init_where: str = setting(
        "",
        "Which of the agents in --init_from to start with, as in 'noise=0.3 generation=2' or "
        "'step=500'. A setting that varies there has this run's own value unless you name it.",
        applies=lambda s: plays(s) and bool(s.init_from),
        needs="--init_from",
        optional=True,
    )
    freeze: str = setting(
        "none",
        "Which agents do not learn: none; both, which is all of them; or some names or roles, as "
        "in speaker or alice+bob.",
        applies=plays,
    )
