"""The rows of results and of learning curves that an evaluation gives."""

import math
from collections.abc import Sequence
from typing import Any

from emjax.job import as_result
from emjax.learners.protocol import Phase
from emjax.sweep.grid import Row, Run
from emjax.sweep.run_state import Scores


def labels(phase: Phase) -> Row:
    found = {"generation": phase.generation, "phase": phase.name}
    return {name: value for name, value in found.items() if value}


def of_curves(phase: Phase, runs: Sequence[Run], evaluation: Scores, since: int) -> dict[int, Row]:
    """A point for each of `runs` that has gone beyond the step `since`, by its place."""
    metrics = evaluation.scores | evaluation.training
    return {
        place: of_point(phase, run, int(evaluation.steps[place]))
        | _numbers(metrics, place, evaluation.diverged[place])
        for place, run in enumerate(runs)
        if evaluation.steps[place] > since
    }


def of_point(phase: Phase, run: Run, step: int) -> Row:
    return {"run": run.name, **labels(phase), "step": step}


def of_steps(phase: Phase, run: Run, steps: int | None) -> Row:
    """What the end of any phase adds to a run's results."""
    taken = {f"{phase.name}_steps": steps} if phase.name else {}
    return run._asdict() | {"generation": phase.generation} | taken


def of_scores(evaluation: Scores, place: int) -> Row:
    """What the end of a generation adds to the results of the run at this `place`."""
    diverged = evaluation.diverged[place]
    status = {"status": "diverged" if diverged else "ok"}
    found = status | _numbers(evaluation.scores, place, diverged)
    if not evaluation.has_goal[place]:
        return found
    reached = bool(evaluation.arrived[place])
    steps = int(evaluation.steps[place]) if reached else math.nan
    return found | {"reached": int(reached), "steps_to_reach": steps}


def _numbers(metrics: dict[str, Any], place: int, diverged: Any) -> dict[str, Any]:
    return {
        name: math.nan if diverged else as_result(name, x[place]) for name, x in metrics.items()
    }
