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

from emjax.errors import Error
from emjax.settings import Spec, as_flag, refuse_unknown
from emjax.sweep.experiment import Experiment

# The list of runs and their results are held in memory, and rewritten as groups finish.
_MOST_RUNS = 1_000_000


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
        return cls(tuple(dict.fromkeys(points)), seeds)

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
        if raised and not all(map(_extends, self.points, old.points)):
            was = " ".join(as_flag(name, before[name]) for name in raised)
            raise Error(f"raising {was} would change training that is already done.")

    def find(self, seed: int | None, wanted: Mapping[str, Any]) -> Run:
        """The one run with this seed and these settings. What does not vary may be left out."""
        specs = self.experiment.stored_specs()
        refuse_unknown(wanted, specs)
        wanted = {name: specs[name].parse(name, value) for name, value in wanted.items()}
        columns = [point.columns() for point in self.points]
        found = [
            index
            for index, row in enumerate(columns)
            if all(row[name] in (value, None) for name, value in wanted.items())
        ]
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
    """Whether the old phases are the start of the new. A schedule shows as a changed learner."""
    *done, last = old.phases()
    phases = new.phases()
    return phases[: len(done)] == done and phases[len(done)]._replace(steps=last.steps) == last
