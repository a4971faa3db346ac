"""The settings with which a sweep starts from another's agents, or freezes its own."""

from dataclasses import dataclass

from emjax.catalog.flags import Flags, plays
from emjax.errors import Error
from emjax.experiment import Inheritance
from emjax.settings import choice, setting


@dataclass(frozen=True, kw_only=True)
class BranchingFlags(Flags):
    init_from: str = setting(
        "",
        "The work directory of another sweep. Each run starts with the final agents of the run "
        "there that has the same seed.",
        applies=plays,
        needs="agents that play, so another --method",
        optional=True,
    )
    init_agents: str = choice(
        "both speaker listener none",
        "Which agents come from --init_from. The others start afresh, so none is a control.",
        applies=lambda s: s.plays and bool(s.init_from),
        needs="--init_from",
    )
    init_where: str = setting(
        "",
        "Which of the agents in --init_from to start with, as in 'noise=0.3 generation=2' or "
        "'step=500'. A setting that varies there has this run's own value unless you name it.",
        applies=lambda s: s.plays and bool(s.init_from),
        needs="--init_from",
        optional=True,
    )
    freeze: str = choice("none speaker listener both", "Which agents do not learn.", applies=plays)

    def _named_by(self, flag: str) -> tuple[str, ...]:
        """The agents that a flag such as --freeze names."""
        return tuple(x for x in ("speaker", "listener") if getattr(self, flag) in (x, "both"))

    def _inheritance(self) -> Inheritance | None:
        source, agents = self.init_from, self._named_by("init_agents")
        return Inheritance(source, self.init_where, agents) if source else None

    def check(self) -> None:
        super().check()
        frozen = self._named_by("freeze")
        if frozen and self.generations > 1 and self.method == "ilm":
            raise Error(
                f"--freeze={self.freeze} needs --generations=1 or --method=equal_steps: in "
                "iterated learning, each generation's fresh agents must learn."
            )
        if "listener" in frozen and self.reset_every:
            raise Error(
                f"--freeze={self.freeze} would keep the listeners of --reset_every untrained."
            )
