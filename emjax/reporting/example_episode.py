"""The report's view of one episode: who saw, said and did what, and the grid that it was on."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from emjax.reporting import style
from emjax.reporting.page import Picture
from emjax.reporting.study import Condition
from emjax.reporting.tables import Table

_MOST_DRAWN_STEPS, _MOST_DRAWN_AGENTS, _MOST_LISTED = 8, 6, 200
_MOST_NUMBERS = 6  # of an observation, or of a real vector
_MOST_GRIDS, _GRIDS_IN_A_ROW = 12, 4
_WALL = "#"


@dataclass(frozen=True)
class _Episode:
    """The first episode of a run's `trials`. Its arrays are [steps, agents, ...]."""

    trials: dict[str, np.ndarray]
    names: list[str]

    def __getitem__(self, name: str) -> Any:
        return self.trials[f"episode_{name}"][0]

    @property
    def delay(self) -> int:
        return int(self.trials["episode_delay"])

    @cached_property
    def playing(self) -> list[tuple[int, int]]:
        """The first steps of agents, as a step and an agent each."""
        return list(map(tuple, np.argwhere(self["is_playing"])[:_MOST_LISTED].tolist()))

    def message(self, step: int, agent: int) -> str:
        """Silence is an empty text."""
        if "episode_vectors" in self.trials:
            return _some(self["vectors"][step, agent].ravel())
        has_ends = "episode_length" in self.trials
        length = int(self["length"][step, agent]) if has_ends else None
        return _numbers(self["message"][step, agent, :length])

    def senders(self, step: int, hearer: int) -> list[int]:
        heard = np.flatnonzero(self["hears"][step, hearer]).tolist()
        return [x for x in heard if self.message(step - self.delay, x)]

    def cells(self, step: int, agent: int) -> dict[str, str]:
        size, arrival = self.trials["episode_features"][agent], step + self.delay
        heard = (
            f"{self.message(step - self.delay, x)} from {self.names[x]}"
            for x in self.senders(step, agent)
        )
        is_heard = self["hears"][arrival : arrival + 1, :, agent].any()
        did = self.trials["episode_action_names"][step, agent]
        return {
            "Saw": _observation(self["seen"][step, agent, :size], size),
            "Heard": ", ".join(heard),
            "Said": self.message(step, agent) if is_heard else "",
            "Did": str(did) if self["has_choice"][step, agent] else "",
            "Reward": f"{self['reward'][step, agent] + 0:.3g}",
        }


def of_run(condition: Condition, trials: dict[str, np.ndarray]) -> Iterator[Picture | Table]:
    # Trials from before 0.5.0 have no names, and the legend of their language has them.
    episode = _Episode(
        trials, list(map(str, trials.get("episode_agents", condition.legend.values[0])))
    )
    steps, caption = int(episode["steps"]), "This is one episode in testing"
    if "episode_meaning" in trials:
        pairs = zip(*condition.legend, episode["meaning"], strict=True)
        caption += ", about " + ", ".join(f"{name} = {values[x]}" for name, values, x in pairs)
    is_long = steps > _MOST_DRAWN_STEPS or len(episode.names) > _MOST_DRAWN_AGENTS
    caption += ". An arrow is a message, from its sender to a hearer."
    yield Picture(
        "episode", caption + " The table goes on where this ends." * is_long, _drawn(episode)
    )
    if "episode_grids" in trials:
        caption = "This is the same episode on its grid."
        yield Picture("episode_grids", caption, _grids(trials["episode_grids"]))
    rows = [
        [step + 1, episode.names[x], *episode.cells(step, x).values()]
        for step, x in episode.playing
    ]
    caption = (
        "Each row is one agent in one step of the same episode. A message that nobody hears, and "
        "a forced action, are left blank."
    )
    yield Table("episode_steps", caption, ["Step", "Agent", *episode.cells(0, 0)], rows)
    if "episode_descriptions" in trials:
        told = enumerate(trials["episode_descriptions"].tolist())
        rows = [[step, _doings(episode, step - 1) if step else "", text] for step, text in told]
        caption = "The environment tells the same episode in its words. Step 0 is how it began."
        yield Table("episode_words", caption, ["Step", "What happened", "Afterwards"], rows)


def _doings(episode: _Episode, step: int) -> str:
    """What each agent said and did, as in "guide: says 3 1. walker: left."."""

    def of_one(agent: int) -> str:
        cells = episode.cells(step, agent)
        done = ", ".join(filter(None, [cells["Said"] and f"says {cells['Said']}", cells["Did"]]))
        return done and f"{episode.names[agent]}: {done}."

    playing = np.flatnonzero(episode["is_playing"][step]).tolist()
    return " ".join(filter(None, map(of_one, playing)))


def _numbers(values: np.ndarray) -> str:
    return " ".join(f"{x:.2g}" if x % 1 else f"{x:g}" for x in values.tolist())


def _some(values: np.ndarray, size: int = 0) -> str:
    return _numbers(values[:_MOST_NUMBERS]) + " …" * int(max(size, len(values)) > _MOST_NUMBERS)


def _observation(seen: np.ndarray, size: int) -> str:
    """A long one that is all 0 and 1 is shown by the places of its ones."""
    if size > 3 and size == len(seen) and np.isin(seen, (0, 1)).all():
        return f"1 at {_numbers(np.flatnonzero(seen))}" if seen.any() else "zeros"
    return _some(seen, size)


def _drawn(episode: _Episode) -> Any:
    steps = min(int(episode["steps"]), _MOST_DRAWN_STEPS)
    names = episode.names[:_MOST_DRAWN_AGENTS]
    figure, (axes,) = style.panels(1, 1, (1.25 * steps, 0.85 * len(names)), (1.0, 0.5))
    for step, agent in np.argwhere(episode["is_playing"][:steps, : len(names)]).tolist():
        saw, _, said, did, reward = episode.cells(step, agent).values()
        facts = {"saw": saw, "said": said, "did": did, "got": reward.strip("0") and reward}
        text = "\n".join(f"{verb} {style.short(what, 14)}" for verb, what in facts.items() if what)
        box = {"boxstyle": "round", "facecolor": "0.96", "edgecolor": "0.7"}
        axes.text(step, agent, text, ha="center", va="center", fontsize=7, bbox=box)
        for sender in (x for x in episode.senders(step, agent) if x < len(names)):
            # A message that arrives in its own step curves round the boxes between.
            start = step - episode.delay + 0.33 if episode.delay else step - 0.33
            bend = 0 if episode.delay else np.sign(agent - sender) * 0.2
            arrow = {
                "arrowstyle": "->",
                "color": style.COLORS[sender],
                "connectionstyle": f"arc3,rad={bend}",
            }
            axes.annotate("", (step - 0.33, agent), (start, sender), arrowprops=arrow)
    axes.set(xlim=(-0.6, steps - 0.5), ylim=(len(names) - 0.5, -0.5), xlabel="Step")
    axes.set_xticks(range(steps), [str(step + 1) for step in range(steps)])
    axes.set_yticks(range(len(names)), [style.short(name, 16) for name in names])
    return figure


def _grids(grids: np.ndarray) -> Any:
    """Some of `grids` [states, rows, columns], evenly spaced from the first to the last."""
    shown = np.unique(np.linspace(0, len(grids) - 1, _MOST_GRIDS).round().astype(int))
    figure, panels = style.panels(len(shown), _GRIDS_IN_A_ROW, (1.8, 1.9), (0.1, 0.1))
    for axes, step in zip(panels, shown, strict=True):
        cells = np.char.strip(grids[step])
        is_taken = (cells != "") & (cells != _WALL)
        shades = np.where(cells == _WALL, 0.55, np.where(is_taken, 0.85, 1.0))
        axes.pcolormesh(shades, cmap="gray", vmin=0, vmax=1, edgecolors="0.7", linewidth=0.3)
        for row, column in np.argwhere(is_taken):
            place, size = (column + 0.5, row + 0.55), min(9, 80 / max(cells.shape))
            axes.text(
                *place, style.short(cells[row, column], 6), ha="center", va="center", size=size
            )
        axes.set(title=f"After step {step}" if step else "At the start", aspect="equal")
        axes.invert_yaxis()
        axes.set_axis_off()
    return figure
