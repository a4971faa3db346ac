"""The report on a game of episodes: whether the talk matters."""

import math
from collections import defaultdict
from collections.abc import Iterator

from emjax.analysis.statistics import SIGNIFICANCE, Comparison, compare
from emjax.games.evaluation.episodes import RETURNS
from emjax.readers.columns import listed
from emjax.reporting.study import Condition, Study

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
    costs = {names: _costs(returns) for names, returns in teams.items()}
    if all(cost.difference > 0 for cost, _ in costs.values()):  # All lose, so they are one team.
        costs = {(): _costs(_returns(condition, ""))}
    # Silence is new to the agents, and may confuse them. Scrambled messages are not.
    losing = [cost for cost, _ in costs.values() if cost.difference > 0]
    if any(math.isnan(cost.p) or cost.p * len(losing) < SIGNIFICANCE for cost in losing):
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


def _costs(returns: Returns) -> tuple[Comparison, Comparison]:
    """What scrambling the messages costs, and what muting them does."""
    heard, muted, scrambled = returns
    return compare(scrambled, heard, True), compare(muted, heard, True)


def _returns(condition: Condition, ending: str) -> Returns:
    return tuple(tuple(condition.values(column + ending).values()) for column in RETURNS)


def _teams(condition: Condition) -> dict[tuple[str, ...], Returns]:
    """The agents that have the same returns, and those. Results from before 0.4.0 name none."""
    alike, mean = defaultdict[Returns, list[str]](list), _returns(condition, "")
    own = (x.partition(".") for x in condition.ok()[0].row) if condition.ok() else ()
    for name in (name for column, dot, name in own if column == RETURNS[0] and dot):
        alike[_returns(condition, f".{name}")].append(name)
    if not alike or any(len(own[0]) < len(mean[0]) for own in alike):
        return {(): mean}
    return {tuple(names): own for own, names in alike.items()}


def _least(cost: Comparison) -> float:
    """Runs that all lose the same have no interval."""
    return cost.difference if math.isnan(cost.low) else cost.low


def _cost(cost: Comparison) -> str:
    return f"{cost.difference:.3g} ± {cost.difference - _least(cost):.2g}"
