"""Finds a run's state in a work directory, at any place in its training that was kept."""

import functools
import numbers
from collections.abc import Callable
from typing import Any, NamedTuple

from emjax.learners.protocol import Phase, generation_ends
from emjax.store.manifest import Manifest
from emjax.store.workdir import Workdir
from emjax.support.errors import Error
from emjax.support.trees import take
from emjax.sweep.grid import Run, Sweep
from emjax.sweep.recording import Position
from emjax.sweep.run_state import RunState, shape_of_run

_MOST_LISTED = 12


class NotKept(Error):
    """The work directory does not have the agents that were asked for."""


class Found(NamedTuple):
    position: Position
    state: RunState  # Of one run, without the totals of its curves.


class Archive:
    """A work directory's stored states. It reads a group's once for runs asked for in a row."""

    def __init__(
        self, workdir: Workdir, manifest: Manifest, sweep: Sweep, warn: Callable[[str], None]
    ) -> None:
        self._workdir, self._manifest, self._warn = workdir, manifest, warn
        groups = manifest.groups
        self._places = {
            run: (group, place)
            for group, runs in enumerate(groups)
            for place, run in enumerate(runs)
        }
        self._records = functools.cache(functools.partial(workdir.records_of, manifest))
        self._kept = functools.cache(lambda group: self._records(group).agents.positions())
        self._phases = functools.cache(lambda setting: sweep.jobs[setting].phases)
        self._first_settings = [runs[0].setting for runs in groups]
        self._jobs, self._shape_of_setting = sweep.jobs, functools.cache(self._find_shape)
        self._checkpoint = functools.lru_cache(1)(self._read_checkpoint)
        self._agents = functools.lru_cache(1)(self._read_agents)

    def _find_shape(self, setting: int, phase: int) -> RunState:
        return shape_of_run(self._phases(setting)[: phase + 1], self._jobs[setting].inputs.shapes())

    def _shape(self, group: int, phase: int) -> RunState:
        return self._shape_of_setting(self._first_settings[group], phase)

    def _read_checkpoint(self, group: int) -> Any:
        shape_of = functools.partial(self._shape, group)
        return self._records(group).checkpoints.restore(shape_of, self._warn)

    def _read_agents(self, group: int, position: Position) -> Any:
        return self._records(group).agents.read(position, self._shape(group, position.phase))

    def latest(self, run: Run) -> Found:
        """The newest checkpoint, or if all are lost, the agents that were kept last."""
        group, place = self._places[run]
        if saved := self._checkpoint(group):
            return Found(saved.position, take(saved.state, place))
        if not (kept := self._kept(group)):
            raise NotKept(f"{run.name} has no checkpoint yet.")
        return Found(kept[-1], take(self._agents(group, kept[-1]), place))

    def at(self, run: Run, generation: Any = None, step: Any = None, whole: bool = False) -> Found:
        """After `step` steps of play in `generation`. Either is the last unless it is given.

        If it must be `whole`, with the optimisers' state, then only a checkpoint will do.
        """
        (group, place), phases = self._places[run], self._phases(run.setting)
        ends = generation_ends(phases)
        generation = list(ends)[-1] if generation is None else generation
        if isinstance(generation, bool) or generation not in list(ends):
            raise Error(f"generation={generation!r} must be from 1 to {len(ends)}.")
        phase = ends[generation]
        end = Position(phase, phases[phase].steps)
        if step is not None and not (
            isinstance(step, numbers.Integral) and 0 <= int(step) <= end.step
        ):
            raise Error(f"step={step!r} must be a whole number from 0 to {end.step:,}.")
        wanted = end if step is None else Position(phase, int(step))
        if not whole and wanted in self._kept(group):
            return Found(wanted, take(self._agents(group, wanted), place))

        saved = max(self._records(group).checkpoints.positions(), default=Position(0, 0))
        # A phase that only measures holds the state of the one before, as `finished`.
        measuring = wanted == end and phase == max(ends.values()) < saved.phase
        if (saved == wanted or measuring) and (found := self._checkpoint(group)):
            state = take(found.state, place)
            if found.position == wanted:
                return Found(wanted, state)
            if measuring and found.position.phase > phase:
                return Found(wanted, state._replace(learner=state.learner.finished))
        raise NotKept(self._why_not(run, phases, wanted, saved))

    def _why_not(self, run: Run, phases: list[Phase], wanted: Position, saved: Position) -> str:
        phase, path = phases[wanted.phase], self._workdir.path
        place = f"step {wanted.step:,} of generation {phase.generation}"
        if saved < wanted:
            return f"{run.name} in {path} has not reached {place} yet."
        if wanted.step < phase.steps:
            kept = [x.step for x in self._kept(self._places[run][0]) if x.phase == wanted.phase]
            steps = ", ".join(map(str, kept[:_MOST_LISTED])) + " and so on" * (
                len(kept) > _MOST_LISTED
            )
            return (
                f"{path} did not keep {place}. It has {f'the steps {steps}' if kept else 'none'}. "
                "--keep_every keeps more, from then on."
            )
        if self._manifest.version < 3:
            return (
                f"{path} has only the last generation's agents, and not those of generation "
                f"{phase.generation}: the release of emjax that made it kept no others."
            )
        return (
            f"{path} has no agents of generation {phase.generation} for {run.name}. They were "
            "deleted, or were trained by a release of emjax that kept only the last generation's."
        )
