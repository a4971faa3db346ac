"""The report on a game of episodes: whether the talk matters, and one episode in full."""

import math
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np

from emjax.analysis.statistics import Comparison, compare
from emjax.games.evaluation.episodes import RETURNS
from emjax.readers.columns import listed
from emjax.reporting import style
from emjax.reporting.page import Picture
from emjax.reporting.study import Condition, Study
from emjax.reporting.tables import Table

_MOST_DRAWN_STEPS, _MOST_DRAWN_AGENTS, _MOST_LISTED = 8, 6, 200
_MOST_NUMBERS = 6  # of an observation
_MOST_NAMED_TEAMS = 4  # in a verdict

Returns = tuple[tuple[float, ...], ...]
"""For each of the columns `RETURNS`, a number for each seed."""


def verdicts(study: Study) -> Iterator[str]:
    """A sentence for each setting, from each run's reward less that under the two controls."""
    for condition in study.drawn() if "reward_scrambled" in study.columns.results else ():
        start = f"With {condition.label}, " if study.varied else ""
        sentence = start + _verdict(condition)
        yield sentence[0].upper() + sentence[1:]


def _verdict(condition: Condition) -> str:
    """Whether talk matters, by each agent's own return: what one wins another may lose."""
    teams, cut = _teams(condition), max(condition.values("cut_short").values(), default=0)
    short = (
        f" Up to {100 * cut:.3g}% of a run's episodes were cut short by --horizon." if cut else ""
    )
    is_same = all(own == returns[0] for returns in teams.values() for own in returns)
    if is_same and not cut and () not in teams:
        return "the talk does not matter: every agent's return is the same scrambled and muted."
    if (seeds := min(len(returns[0]) for returns in teams.values())) < 2:
        return f"one seed cannot show whether the talk matters.{short}"
    costs = {
        names: (compare(scrambled, heard, True), compare(muted, heard, True))
        for names, (heard, muted, scrambled) in teams.items()
    }
    # Silence is new to the agents, and may confuse them. Scrambled messages are not.
    losing = [cost for cost, _ in costs.values() if cost.difference > 0]
    if any(math.isnan(cost.p) or cost.p * len(losing) < 0.05 for cost in losing):
        finding = "the talk matters"
    elif cut:
        finding = "whole episodes are needed to judge whether the talk matters"
    else:
        finding = "the talk is not shown to matter"

    def clause(names: tuple[str, ...]) -> str:
        scrambled, muted = map(_cost, costs[names])
        whose = "the reward" if len(costs) == 1 else f"the return of {listed(names, 3)}"
        return f"scrambling the messages costs {scrambled} of {whose}, and muting them {muted}"

    dearest = sorted(costs, key=lambda names: -costs[names][0].difference)[:_MOST_NAMED_TEAMS]
    return f"{finding}: {'; '.join(map(clause, dearest))}, paired over {seeds} seeds.{short}"


def _teams(condition: Condition) -> dict[tuple[str, ...], Returns]:
    """The agents that have the same returns, and those. BaseResults from before 0.4.0 name none."""

    def returns(ending: str) -> Returns:
        return tuple(tuple(condition.values(column + ending).values()) for column in RETURNS)

    alike, mean = defaultdict[Returns, list[str]](list), returns("")
    for name in condition.legend.values[0]:
        alike[returns(f".{name}")].append(name)
    if any(len(own[0]) < len(mean[0]) for own in alike):
        return {(): mean}
    return {tuple(names): own for own, names in alike.items()}


def _least(cost: Comparison) -> float:
    """Runs that all lose the same have no interval."""
    return cost.difference if math.isnan(cost.low) else cost.low


def _cost(cost: Comparison) -> str:
    return f"{cost.difference:.3g} ± {cost.difference - _least(cost):.2g}"


def of_run(condition: Condition, trials: dict[str, np.ndarray]) -> Iterator[Picture | Table]:
    episode = {name.removeprefix("episode_"): x[0] for name, x in trials.items()}
    names, steps = condition.legend.values[0], int(episode["is_playing"].any(axis=1).sum())
    sizes = trials["episode_features"]
    is_heard = np.append(episode["hears"][1:].any(axis=1), [[False] * len(names)], axis=0)

    def cells(step: int, agent: int) -> list[str]:
        heard = (
            f"{_numbers(episode['message'][step - 1, x])} from {names[x]}"
            for x in np.flatnonzero(episode["hears"][step, agent])
        )
        return [
            _observation(episode["seen"][step, agent, : sizes[agent]], sizes[agent]),
            ", ".join(heard),
            _numbers(episode["message"][step, agent]) if is_heard[step, agent] else "",
            str(episode["action"][step, agent]) if episode["has_choice"][step, agent] else "",
            f"{episode['reward'][step, agent]:.3g}",
        ]

    playing = np.argwhere(episode["is_playing"])[:_MOST_LISTED].tolist()
    rows = [[step + 1, names[agent], *cells(step, agent)] for step, agent in playing]
    caption = "One episode in testing. An arrow is a message, from its sender to a hearer."
    if steps > _MOST_DRAWN_STEPS or len(names) > _MOST_DRAWN_AGENTS:
        caption += " The table goes on where this ends."
    yield Picture("episode", caption, _drawn(episode["hears"], names, steps, playing, rows))
    caption = "The same episode. A message that nobody hears, and a forced action, are left blank."
    yield Table(
        "episode_steps", caption, ["Step", "Agent", "Saw", "Heard", "Said", "Did", "Reward"], rows
    )


def _numbers(values: np.ndarray) -> str:
    return " ".join(f"{x:.2g}" if x % 1 else f"{x:g}" for x in values.tolist())


def _observation(seen: np.ndarray, size: int) -> str:
    """A long one that is all 0 and 1 is shown by the places of its ones."""
    if size > 3 and size == len(seen) and np.isin(seen, (0, 1)).all():
        return f"1 at {_numbers(np.flatnonzero(seen))}" if seen.any() else "zeros"
    return _numbers(seen[:_MOST_NUMBERS]) + (" …" if size > _MOST_NUMBERS else "")


def _drawn(hears: np.ndarray, names: list[str], steps: int, playing: Any, rows: Any) -> Any:
    steps, agents = min(steps, _MOST_DRAWN_STEPS), min(len(names), _MOST_DRAWN_AGENTS)
    figure, (axes,) = style.panels(1, 1, (1.25 * steps, 0.85 * agents), (1.0, 0.5))
    for (step, agent), (_, _, saw, _, said, did, reward) in zip(playing, rows, strict=True):
        if step >= steps or agent >= agents:
            continue
        facts = {
            "saw": style.short(saw, 14),
            "said": said,
            "did": did,
            "got": reward.strip("0") and reward,
        }
        text = "\n".join(f"{verb} {what}" for verb, what in facts.items() if what)
        box = {"boxstyle": "round", "facecolor": "0.96", "edgecolor": "0.7"}
        axes.text(step, agent, text, ha="center", va="center", fontsize=7, bbox=box)
        for sender in np.flatnonzero(hears[step, agent, :agents]):
            arrow = {"arrowstyle": "->", "color": style.COLORS[sender]}
            axes.annotate("", (step - 0.33, agent), (step - 0.67, sender), arrowprops=arrow)
    axes.set(xlim=(-0.5, steps - 0.5), ylim=(agents - 0.5, -0.5), xlabel="Step")
    axes.set_xticks(range(steps), [str(step + 1) for step in range(steps)])
    axes.set_yticks(range(agents), [style.short(name, 16) for name in names[:agents]])
    return figure
