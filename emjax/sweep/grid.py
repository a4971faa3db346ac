"""A sweep: the product of lists of settings, times a range of seeds."""

import dataclasses
import hashlib
import itertools
import json
import math
from collections.abc import Iterable, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import jax

from emjax.errors import Error
from emjax.experiment import Experiment
from emjax.settings import Spec, as_flag, refuse_unknown

# The list of runs and their results are held in memory, and rewritten as groups finish.
_MOST_RUNS = 1_000_000

Row = dict[str, Any]
"""A row of results or of a learning curve, by column."""


class Run(NamedTuple):
    setting: int  # an index into Sweep.points
    seed: int

    @property
    def name(self) -> str:
        return f"setting{self.setting}_seed{self.seed}"


@dataclasses.dataclass(frozen=True)
class Sweep:
    """The order of `points` depends on the values alone, not on how they were listed."""

    points: tuple[Experiment, ...]
    seeds: range

    @classmethod
    def product(
        cls, experiment: type[Experiment], given: Mapping[str, Any], seeds: range
    ) -> "Sweep":
        """`given` has a value, a list or a comma list for each setting that is not the default."""
        specs = experiment.specs()
        refuse_unknown(given, specs)
        axes = {name: specs[name].parse_list(name, given[name]) for name in ordered(given, specs)}
        if (runs := math.prod(map(len, axes.values())) * len(seeds)) > _MOST_RUNS:
            lists = "".join(f" and --{name}" for name, values in axes.items() if len(values) > 1)
            raise Error(
                f"--seeds={len(seeds)}{lists} would give {runs:,} runs, too many to keep in "
                f"memory: the most is {_MOST_RUNS:,}. Split the sweep with --first_seed."
            )
        combinations = itertools.product(*axes.values())
        points = (experiment(**dict(zip(axes, values, strict=True))) for values in combinations)
        distinct = {tuple(getattr(point, name) for name in specs): point for point in points}
        return cls(tuple(distinct.values()), seeds)

    @property
    def experiment(self) -> type[Experiment]:
        return type(self.points[0])

    @property
    def runs(self) -> list[Run]:
        return [Run(index, seed) for index in range(len(self.points)) for seed in self.seeds]

    @cached_property
    def axes(self) -> dict[str, list[Any]]:
        """The values that each setting takes where it applies; its default if it never does."""
        columns = [point.columns() for point in self.points]
        return {
            name: spec.parse_list(name, {row[name] for row in columns} - {None} or [spec.default])
            for name, spec in self.experiment.stored_specs().items()
        }

    @property
    def varied(self) -> list[str]:
        names = (name for name, values in self.axes.items() if len(values) > 1)
        return ordered(names, self.experiment.specs())

    @cached_property
    def own_results(self) -> list[str]:
        """The result columns that a user's metrics add."""
        names = dict.fromkeys(name for point in self.points for name in point.language_metrics())
        return [name for name in names if name not in self.experiment.results]

    @property
    def budget(self) -> dict[str, Any]:
        """The settings that may be raised later."""
        specs = self.experiment.specs()
        return {name: values[0] for name, values in self.axes.items() if specs[name].raisable}

    def default_workdir(self) -> Path:
        """Defaults are left out, so that the name survives a release that adds a setting."""
        specs = self.experiment.specs()
        chosen = {
            name: values
            for name, values in sorted(self.axes.items())
            if values != [specs[name].default] and not specs[name].raisable
        }
        if self.seeds.start:
            chosen["first_seed"] = [self.seeds.start]
        words = [f"{name}-{'-'.join(map(str, values))}" for name, values in chosen.items()]
        digest = hashlib.sha256(json.dumps(chosen).encode()).hexdigest()[:8]
        return Path("runs", f"{'_'.join([self.experiment.name, *words])[:80]}_{digest}")

    def check_continues(self, old: "Sweep") -> None:
        """Refuses unless this sweep is `old`, or `old` with more work added at its end."""
        before, after = (
            {**s.axes, "seeds": [len(s.seeds)], "first_seed": [s.seeds.start]} for s in (old, self)
        )
        changed = [name for name in after if after[name] != before[name]]
        raisable = [*self.budget, "seeds"]
        refused = [name for name in changed if name not in raisable or after[name] < before[name]]
        if refused:
            was, now = (" ".join(as_flag(n, x[n]) for n in refused) for x in (before, after))
            raise Error(
                f"it was made with {was}, not {now}. Settings cannot change, except that "
                f"{' and '.join(f'--{name}' for name in raisable)} may be raised."
            )
        raised = [name for name in changed if name in self.budget]
        # Settings that differ only in floats behave alike here, and the check can be slow.
        kinds = {
            tuple(x for x in new.columns().values() if not isinstance(x, float)): (new, earlier)
            for new, earlier in zip(self.points, old.points, strict=False)
        }
        if raised and not all(itertools.starmap(_extends, kinds.values())):
            was = " ".join(as_flag(name, before[name]) for name in raised)
            raise Error(f"raising {was} would change training that is already done.")

    def find(self, seed: int | None, wanted: Mapping[str, Any]) -> Run:
        """The one run with this seed and these settings. What does not vary may be left out."""
        specs = self.experiment.stored_specs()
        refuse_unknown(wanted, specs)
        wanted = {name: specs[name].parse(name, value) for name, value in wanted.items()}
        columns = [point.columns() for point in self.points]
        # A setting that applies to no run is ignored, as it is in training. One that applies to
        # other runs alone must have a value of theirs, and those runs then match better.
        wanted = {n: x for n, x in wanted.items() if any(row[n] is not None for row in columns)}
        unset = {
            index: sum(row[name] is None for name in wanted)
            for index, row in enumerate(columns)
            if all(row[n] in (x, None) and x in self.axes[n] for n, x in wanted.items())
        }
        found = [index for index, count in unset.items() if count == min(unset.values())]
        if not found:
            held = " ".join(as_flag(name, self.axes[name]) for name in wanted)
            raise Error(f"No run has {wanted}: the sweep has {held}.")
        if len(found) > 1:
            open_ = [n for n in self.varied if len({columns[index][n] for index in found}) > 1]
            raise Error(f"Several runs match: also give {', '.join(open_)}.")
        if seed is None and len(self.seeds) == 1:
            seed = self.seeds[0]
        if seed is None or seed not in self.seeds:
            raise Error(f"Give a seed from {self.seeds[0]} to {self.seeds[-1]}.")
        return Run(found[0], int(seed))


def ordered(names: Iterable[str], specs: Mapping[str, Spec]) -> list[str]:
    """Choices, then numbers, each by name.

    Work directories number their settings in this order, so it must not follow the source's.
    """
    return sorted(names, key=lambda name: (not specs[name].choices, name))


def _extends(new: Experiment, old: Experiment) -> bool:
    """Whether the old phases are the start of the new."""
    before, after = old.phases(), new.phases()
    *done, (_, *last) = [(phase.steps, phase.generation, phase.name) for phase in before]
    outline = [(phase.steps, phase.generation, phase.name) for phase in after]
    if outline[: len(done)] != done or list(outline[len(done)][1:]) != last:
        return False
    if not new.may_plan_ahead():
        return True

    # A schedule shows as a change in what a step computes.
    key, data = jax.eval_shape(jax.random.key, 0), old.shapes_of_data()
    state, compared = None, {}
    for was, now in zip(before, after, strict=False):
        if (pair := (id(was.learner), id(now.learner))) not in compared:
            compared[pair] = jax.eval_shape(was.begin, key, state, data)
            steps = (jax.jit(x.learner.step).lower(key, compared[pair], data) for x in (was, now))
            if len({step.as_text() for step in steps}) > 1:
                return False
        state = compared[pair]
    return True
