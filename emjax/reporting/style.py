"""The look that all figures share. Nothing here uses pyplot or changes a user's settings."""

import contextlib
import io
import math
import textwrap
import warnings
from collections.abc import Iterable, Iterator
from typing import Any

import matplotlib
import matplotlib.style
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, NullFormatter

from emjax.support.escaping import printable

# Okabe and Ito's palette for colour-blind readers. Lines and markers differ in form as well.
COLORS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#999999")
DASHES = ("-", "--", "-.", ":") * 2
MARKERS = "os^DvPX*"
CHANCE: dict[str, Any] = {"colors": "0.4", "linestyles": ":", "linewidths": 0.8}

_MOST_CHANCES = 4

_TITLES = {
    "train_acc": "Training accuracy",
    "gen_acc": "Accuracy on unseen objects",
    "holdout_acc": "Held-out accuracy",
    "topsim": "Topographic similarity",
    "uniqueness": "Uniqueness",
    "dictionary_score": "Dictionary score",
    "reward": "Reward",
    "reward_muted": "Reward, muted",
    "reward_scrambled": "Reward, scrambled",
    "holdout_reward": "Reward on held-out meanings",
    "val_reward": "Reward on validation meanings",
    "generation": "Generation",
    "val_acc": "Validation accuracy",
    "information_loss": "Information loss, in nats",
    "adaptation_loss": "Adaptation loss, in nats",
    "accuracy": "Training accuracy",
    "agreement": "Agreement",
    "distance": "Distance in the graph",
}

_SETTINGS = {
    "text.parse_math": False,  # an attribute may be named $a_b$
    "font.size": 8,
    "axes.titlesize": 8,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "lines.linewidth": 1.2,
    "savefig.dpi": 200,
    "pdf.fonttype": 42,  # publishers refuse the default, Type 3
}


@contextlib.contextmanager
def applied() -> Iterator[None]:
    with matplotlib.style.context(["default", _SETTINGS]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield


def for_saving() -> contextlib.AbstractContextManager[None]:
    """The style for saving a figure that has been drawn. Its ticks' labels are only made then."""
    return matplotlib.rc_context({"text.parse_math": False, "savefig.dpi": 200, "pdf.fonttype": 42})


def plain_text() -> contextlib.AbstractContextManager[None]:
    """For drawing on a user's own axes, which keep their style."""
    return matplotlib.rc_context({"text.parse_math": False})


def with_mathematics() -> contextlib.AbstractContextManager[None]:
    """The style for a user's own drawing, where $ means what it does in matplotlib."""
    return matplotlib.rc_context({"text.parse_math": True})


def title_of(column: str) -> str:
    return _TITLES.get(column) or printable(column)


def log_axis(ax: Any) -> None:
    """Makes the x axis logarithmic. Its usual labels are mathematics, which is turned off."""
    ax.set_xscale("log")
    ax.xaxis.set_major_formatter(FuncFormatter(lambda x, _: f"{x:g}"))
    ax.xaxis.set_minor_formatter(NullFormatter())


def chance_lines(ax: Any, chances: Iterable[float | None]) -> None:
    """Draws a dotted line across what `ax` has for each of the `chances`, unless there are many."""
    levels = {float(f"{x:.2g}"): x for x in chances if x is not None}.values()
    left, right = ax.get_xlim()
    for level in levels if len(levels) <= _MOST_CHANCES else ():
        ax.hlines(level, left, right, gid="chance", **CHANCE)
        ax.text(right, level, "chance", color=CHANCE["colors"], size=6, ha="right", va="bottom")
        ax.set_xlim(left, right)


class _Shown(Figure):
    """A notebook shows it, though pyplot does not know of it."""

    def _repr_png_(self) -> bytes:
        self.savefig(content := io.BytesIO(), format="png", dpi=120)
        return content.getvalue()


def panels(
    count: int, columns: int, size: tuple[float, float], extra: tuple[float, float] = (0.5, 0.5)
) -> tuple[Figure, list[Any]]:
    """A figure with `count` axes of `size` inches each, and `extra` for what they share."""
    columns = min(columns, count)
    rows = math.ceil(count / columns)
    inches = columns * size[0] + extra[0], rows * size[1] + extra[1]
    figure = _Shown(inches, layout="constrained")
    grid = figure.add_gridspec(rows, columns)
    return figure, [figure.add_subplot(grid[index]) for index in range(count)]


def wrapped(text: str, width: int = 36) -> str:
    return textwrap.fill(printable(text), width, max_lines=3, placeholder="…")


def short(text: str, width: int = 28) -> str:
    """Cut in the middle, since names that are alike often differ at their ends."""
    text = printable(text)
    return text if len(text) <= width else f"{text[: width // 2]}…{text[-(width // 2 - 1) :]}"


def legend_entries(axes: list[Any]) -> dict[str, Any]:
    """A handle for each label, over all of `axes`."""
    found: dict[str, Any] = {}
    for ax in axes:
        for handle, name in zip(*ax.get_legend_handles_labels(), strict=True):
            found.setdefault(name, handle)  # A line comes before its band.
    return found
