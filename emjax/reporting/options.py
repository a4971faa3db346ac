"""The report's flags. They can be checked before a sweep trains, without loading matplotlib."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from emjax.support.errors import Error
from emjax.support.settings import Settings, refuse_unknown, setting, specs_of
from emjax.sweep.tables import ResultsLayout

_MOST_PLOTS = 64


@dataclass(frozen=True, kw_only=True)
class ReportOptions(Settings):
    seed: int = setting(
        -1, "The seed whose languages are shown. -1 means each setting's first.", least=-1
    )
    languages: int = setting(
        -1,
        "The most settings whose language is shown. -1 means 24, or fewer in a large grid.",
        least=-1,
    )
    plot: str = setting(
        "",
        "More figures for the report, as a comma list of COLUMN:SETTING, such as posdis:noise. A "
        "second column may stand in place of the setting.",
    )
    compare: str = setting(
        "",
        "The columns of the results on which the report compares settings, as a comma list. By "
        "default they are held-out accuracy and TopSim.",
    )
    cross_play: bool = setting(
        False,
        "Draw each run's speaker with each run's listener. That needs the experiment's class and "
        "its data, and takes some seconds.",
    )

    @classmethod
    def of(cls, given: Mapping[str, Any]) -> "ReportOptions":
        """The options that some flags give. In Python, a comma list may be a list."""
        refuse_unknown(given, specs_of(cls))
        lists = {n: x for n, x in given.items() if isinstance(x, list | tuple)}
        joined = {
            n: ",".join(":".join(x) if isinstance(x, tuple) else str(x) for x in own)
            for n, own in lists.items()
        }
        return cls(**{**given, **joined})

    def __post_init__(self) -> None:
        super().__post_init__()
        for pair in self._pairs:
            if len(pair) != 2 or not all(pair):
                raise Error(
                    f"--plot={':'.join(pair)} must be COLUMN:SETTING, such as topsim:noise."
                )
        if len(self._pairs) > _MOST_PLOTS:
            raise Error(f"--plot has {len(self._pairs)} figures, and the most is {_MOST_PLOTS}.")

    @property
    def _pairs(self) -> list[tuple[str, ...]]:
        return [tuple(x.strip() for x in item.split(":")) for item in _items(self.plot)]

    def plotted(self, layout: ResultsLayout) -> list[tuple[str, ...]]:
        """The (column, setting) of each figure, of those that this experiment has."""
        return [pair for pair in self._pairs if not _refusal(layout.check_plot, *pair)]

    def compared(self, layout: ResultsLayout) -> list[str]:
        return [name for name in _items(self.compare) if not _refusal(layout.check_column, name)]

    def check_columns(self, layouts: Sequence[ResultsLayout]) -> None:
        """Refuses a name that none of the experiments has."""
        asked = [("plot", ResultsLayout.check_plot, pair) for pair in self._pairs]
        asked += [("compare", ResultsLayout.check_column, (name,)) for name in _items(self.compare)]  # type: ignore[misc]
        for flag, check, names in asked:
            if all(refusals := [_refusal(check, layout, *names) for layout in layouts]):
                raise Error(f"--{flag}={':'.join(names)}: {refusals[0]}")


def _items(text: str) -> list[str]:
    return list(dict.fromkeys(item.strip() for item in text.split(",") if item.strip()))


def _refusal(check: Callable[..., None], *arguments: Any) -> str:
    try:
        check(*arguments)
    except Error as error:
        return str(error)
    return ""
