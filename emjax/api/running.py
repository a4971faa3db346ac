"""`emjax.run`: trains a learner on the engine's loop, and keeps everything in memory."""

import dataclasses
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from emjax.api import draws, preflight
from emjax.authoring.experiment import EngineSettings
from emjax.games.data import Data
from emjax.interaction import Language
from emjax.job import Inputs, Job
from emjax.learners.protocol import Phase
from emjax.support.checks import describe
from emjax.support.errors import Error
from emjax.support.settings import Spec, Values
from emjax.support.terminal import Progress, say
from emjax.sweep.engine import Engine
from emjax.sweep.grid import Row, Run, Sweep
from emjax.sweep.hosts import Hosts
from emjax.sweep.interrupts import Interrupts
from emjax.sweep.machine import Machine
from emjax.sweep.options import Options
from emjax.sweep.plan import plan
from emjax.sweep.recording import Position, Saving

_STEPS = Spec(1, "", least=1)


class Trained(NamedTuple):
    """What `run` returns.

    Attributes:
        states: the final train state, with a first axis for the seeds.
        curves: a dict for each point of each learning curve, with its "seed" and its "step".
    """

    states: Any
    curves: list[Row]


def run(
    learner: Any,
    data: Any,
    steps: int | None = None,
    *,
    seeds: int = 1,
    first_seed: int = 0,
    eval_every: int = 250,
    precision: str = "float32",
    vectorize: int = 0,
) -> Trained:
    """Trains a learner, or a list of phases, from each of some seeds. It writes no files.

    A seed gives the same numbers as it does in `emjax.train`.

    Args:
        learner: a learner, or a list of `Phase`.
        data: what the learner's methods take, such as `emjax.Data.of(meanings)`.
        steps: how many steps a learner takes. Phases have their own.
        seeds, first_seed, eval_every, precision, vectorize: as the flags with these names.
    """
    options = Options(seeds=seeds, first_seed=first_seed, vectorize=vectorize)
    phases = _as_phases(learner, steps)
    settings = Values.of(EngineSettings(eval_every=eval_every, precision=precision))
    job = Job(settings, lambda changes: phases, Inputs(read=lambda: data, shapes=lambda: data))
    sweep = Sweep((job,), range(options.first_seed, options.first_seed + options.seeds))
    machine = Machine.find(0, options.vectorize, Hosts())
    groups = plan(sweep, machine, stored=[])
    draws.check_jobs([job], groups[0].compilations[:1])
    if cast := getattr(job.learner, "cast", None):
        preflight.check_parts(cast)
    if cast and isinstance(data, Data):
        how = "split()" if callable(cast.game.holdout) else "The split"
        preflight.check_splits(cast, sweep.seeds, data, how)

    recorders = [_InMemory() for _ in groups]
    progress = Progress(options.seeds * sum(phase.steps for phase in phases), 0)
    # Nothing is saved, so no signal is held back.
    with Engine(sweep, machine, Saving(), progress, Interrupts(), languages=False) as engine:
        engine.train(groups, lambda group: recorders[group.number])

    states = jax.tree.map(lambda *xs: np.concatenate(xs), *(x.state.learner for x in recorders))
    seed_of = {each.name: each.seed for each in sweep.runs}
    curves = [{"seed": seed_of[row.pop("run")]} | row for x in recorders for row in x.curves]
    if diverged := sorted({seed for x in recorders for seed in x.diverged}):
        say(f"These seeds diverged, and their curves end in NaN: {', '.join(map(str, diverged))}.")
    return Trained(jax.device_put(states), sorted(curves, key=lambda row: row["seed"]))


def _as_phases(learner: Any, steps: int | None) -> list[Phase]:
    if isinstance(learner, Phase):
        learner = [learner]
    if not isinstance(learner, Sequence):
        if not hasattr(learner, "step"):
            raise Error(f"emjax.run takes a learner or a list of phases, not {describe(learner)}.")
        if steps is None:
            raise Error("emjax.run needs the number of `steps` for a learner.")
        learner, steps = [Phase(learner, steps)], None
    if steps is not None:
        raise Error("Phases have their own steps, so emjax.run takes no `steps` with them.")
    if not learner or not all(isinstance(phase, Phase) for phase in learner):
        raise Error(f"emjax.run takes a learner or a list of phases, not {describe(learner)}.")
    return [phase._replace(steps=_STEPS.parse("steps", phase.steps)) for phase in learner]


@dataclasses.dataclass
class _InMemory:
    """A `Recorder` that keeps the curves, and the final state."""

    position: Position = Position(0, 0)  # noqa: RUF009
    state: Any = None
    curves: list[Row] = dataclasses.field(default_factory=list)
    saved_curves: int = 0
    diverged: list[int] = dataclasses.field(default_factory=list)

    def restore(self) -> tuple[Position, Any]:
        del self.curves[self.saved_curves :]
        return self.position, self.state

    def log_curves(self, rows: list[Row]) -> None:
        self.curves += rows

    def save(self, position: Position, state: Any) -> None:
        self.position, self.state, self.saved_curves = position, state, len(self.curves)

    def inherited(self) -> Any:
        return {}

    def keep_agents(self, position: Position, state: Any) -> None:
        pass

    def keep_language(self, run: Run, generation: int | None, language: Language | None) -> Row:
        return {}

    def measure(self, run: Run, language: Language) -> Row:
        return {}

    def has_reported(self, position: Position) -> bool:
        return False

    def report(self, position: Position, rows: list[Row], has_results: bool) -> None:
        self.diverged += [row["seed"] for row in rows if row.get("status") == "diverged"]
