"""A sweep: a list of settings, which is usually a product, times a range of seeds."""

import dataclasses
import hashlib
import itertools
import json
import re
from collections.abc import Hashable, Iterable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import jax

from emjax.job import Job
from emjax.support.errors import Error
from emjax.support.escaping import printable, writer_for
from emjax.support.settings import Spec, as_flag, refuse_unknown
from emjax.sweep.keys import key_shape
from emjax.sweep.traces import digest_of_trace

_HARMFUL_IN_A_PATH = re.compile(r"[\x00-\x1f\x7f-\x9f]|[/\\](?=\.\.)")

Row = dict[str, Any]
"""A row of results or of a learning curve, by column."""


class Run(NamedTuple):
    setting: int  # an index into Sweep.jobs
    seed: int

    @property
    def name(self) -> str:
        return f"setting{self.setting}_seed{self.seed}"

    @classmethod
    def named(cls, name: str) -> "Run":
        return cls(*map(int, name.removeprefix("setting").split("_seed")))


@dataclasses.dataclass(frozen=True)
class Sweep:
    """Some jobs times some seeds. A product's order follows from its values; cases keep theirs.

    In a work directory that has grown, though, the earlier points keep their places.

    Attributes:
        given: the settings that the user has named, and has not left to a default or a preset.
    """

    jobs: tuple[Job, ...]
    seeds: range
    is_product: bool = dataclasses.field(default=True, compare=False)
    given: frozenset[str] = dataclasses.field(default=frozenset(), compare=False)

    @property
    def name(self) -> str:
        """The name of its experiment."""
        return self.jobs[0].name

    @property
    def specs(self) -> Mapping[str, Spec]:
        return self.jobs[0].settings.specs

    @property
    def runs(self) -> list[Run]:
        return [Run(index, seed) for index in range(len(self.jobs)) for seed in self.seeds]

    @cached_property
    def axes(self) -> dict[str, list[Any]]:
        """The values that each setting takes where it applies; its default if it never does."""
        columns = [job.settings.columns() for job in self.jobs]

        def values(name: str, spec: Spec) -> set[Any]:
            found = {row[name] for row in columns}
            # "Not given" is a value like any other.
            empty = {""} if None in found and spec.optional else set()
            return found - {None} | empty or {spec.default}

        specs = self.jobs[0].settings.stored_specs.items()
        return {name: spec.parse_list(name, values(name, spec)) for name, spec in specs}

    @property
    def varied(self) -> list[str]:
        names = (name for name, values in self.axes.items() if len(values) > 1)
        return ordered(names, self.specs)

    @property
    def cases(self) -> list[dict[str, Any]]:
        """Each point's values for the settings that vary."""
        varied = self.varied
        return [{name: job.settings[name] for name in varied} for job in self.jobs]

    @property
    def budget(self) -> dict[str, Any]:
        """The settings that may be raised later."""
        specs = self.specs
        return {name: values[0] for name, values in self.axes.items() if specs[name].raisable}

    def default_workdir(self) -> Path:
        """Defaults are left out, so that the name survives a release that adds a setting."""
        specs = self.specs
        chosen = {
            name: values
            for name, values in sorted(self.axes.items())
            if values != [specs[name].default] and not specs[name].raisable
        }
        if self.seeds.start:
            chosen["first_seed"] = [self.seeds.start]
        words = [f"{name}-{'-'.join(map(str, values))}" for name, values in chosen.items()]
        words = [
            re.sub(r"[^\w.-]", "-", word)
            if name in specs and (specs[name].optional or specs[name].read)
            else _HARMFUL_IN_A_PATH.sub("-", word)
            for name, word in zip(chosen, words, strict=True)
        ]
        if not self.is_product:
            chosen["--cases"] = sorted(self.cases, key=lambda case: rank(specs, case.items()))
        digest = hashlib.sha256(json.dumps(chosen).encode()).hexdigest()[:8]
        return Path("runs", f"{'_'.join([self.name, *words])[:80]}_{digest}")

    def continuing(self, old: "Sweep") -> list[int]:
        """The indices of `jobs`, in the order that they have in `old`, and then the new ones.

        Refuses unless this sweep is `old`, or `old` with more work added.
        """
        places = {_identity(job): index for index, job in enumerate(self.jobs)}
        kept = [places.pop(_identity(job), None) for job in old.jobs]
        before, after = (
            {**s.axes, "seeds": [len(s.seeds)], "first_seed": [s.seeds.start]} for s in (old, self)
        )
        raisable = [*self.budget, "seeds"]
        refused = [name for name in raisable if after[name] < before[name]]
        refused += ["first_seed"] * (self.seeds.start != old.seeds.start)
        if None in kept:
            refused += [
                n for n in self.axes if n not in raisable and set(before[n]) - set(after[n])
            ]
        rule = (
            "Settings cannot change, except that lists may gain values, and these may be raised: "
            f"{', '.join(f'--{name}' for name in raisable)}."
        )
        if refused:
            was, now = (" ".join(as_flag(n, x[n]) for n in refused) for x in (before, after))
            raise Error(f"it was made with {was}, not {now}. {rule}")
        if None in kept:
            lacking = old.jobs[kept.index(None)].settings.applicable()
            names = dict.fromkeys([*old.varied, *self.varied])
            flags = " ".join(as_flag(name, [lacking[name]]) for name in names if name in lacking)
            raise Error(f"it has runs with {flags}, and this command has none. {rule}")
        order: Any = [*kept, *places.values()]
        self.reordered(order)._check_budget(old)
        return order

    def reordered(self, order: Iterable[int]) -> "Sweep":
        return dataclasses.replace(self, jobs=tuple(self.jobs[index] for index in order))

    def _check_budget(self, old: "Sweep") -> None:
        raised = [name for name, value in self.budget.items() if value != old.budget[name]]
        # Settings that differ only in floats behave alike here, and the check can be slow.
        kinds = {
            tuple(x for x in new.settings.columns().values() if not isinstance(x, float)): (
                new,
                earlier,
            )
            for new, earlier in zip(self.jobs, old.jobs, strict=False)
        }
        if raised and not all(itertools.starmap(_extends, kinds.values())):
            was = " ".join(as_flag(name, [old.budget[name]]) for name in raised)
            raise Error(f"raising {was} would change training that is already done.")

    def find(self, seed: int | None, wanted: Mapping[str, Any]) -> Run:
        """The one run with this seed and these settings. What does not vary may be left out."""
        specs = self.jobs[0].settings.stored_specs
        refuse_unknown(wanted, specs)
        wanted = {name: specs[name].parse(name, value) for name, value in wanted.items()}
        columns = [job.settings.columns() for job in self.jobs]
        # A setting that applies to no run is ignored, as it is in training. One that applies to
        # other runs alone must have a value of theirs, and those runs then match better.
        wanted = {n: x for n, x in wanted.items() if any(row[n] is not None for row in columns)}

        def fits(row: Row, name: str, value: Any) -> bool:
            if specs[name].optional:
                return bool((row[name] or "") == value)
            return row[name] in (value, None) and value in self.axes[name]

        unset = {
            index: sum(row[name] is None for name in wanted)
            for index, row in enumerate(columns)
            if all(fits(row, name, x) for name, x in wanted.items())
        }
        found = [index for index, count in unset.items() if count == min(unset.values())]
        if not found:
            held = " ".join(as_flag(name, self.axes[name]) for name in wanted)
            raise Error(f"No run has {wanted}: the sweep has {held}.")
        if open_ := [n for n in self.varied if len({columns[index][n] for index in found}) > 1]:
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


def rank(specs: Mapping[str, Spec], settings: Iterable[tuple[str, Any]]) -> list[Any]:
    """A key that sorts points as a product does, given the names and values of their settings."""
    return [
        (
            x is not None,
            specs[name].choices.index(x) if name in specs and x in specs[name].choices else x,
        )
        for name, x in settings
    ]


def labels(points: Sequence[Mapping[str, Any]], specs: Mapping[str, Spec]) -> list[str]:
    """A label for each of the `points`. A choice speaks for itself, and a number needs its name."""
    names = {name for point in points for name in point}
    writers = {name: writer_for([point.get(name) for point in points]) for name in names}

    def words(name: str, value: Any) -> str:
        if value is None:
            return f"no {name}" if name in specs and specs[name].optional else ""
        return value if isinstance(value, str) else f"{name}={writers[name](value)}"

    def label(point: Mapping[str, Any]) -> str:
        return printable(", ".join(filter(None, itertools.starmap(words, point.items()))))

    return list(map(label, points))


def _identity(job: Job) -> Hashable:
    """What stays the same about a point when its budget is raised."""
    specs = job.settings.stored_specs.items()
    return tuple(job.settings[name] for name, spec in specs if not spec.raisable)


def _extends(new: Job, old: Job) -> bool:
    """Whether the old phases are the start of the new."""
    before, after = old.phases, new.phases
    *done, (_, *last) = [(phase.steps, phase.generation, phase.name) for phase in before]
    outline = [(phase.steps, phase.generation, phase.name) for phase in after]
    if outline[: len(done)] != done or list(outline[len(done)][1:]) != last:
        return False

    # A schedule shows as a change in what a step computes.
    key, data = key_shape(), old.inputs.shapes()
    state, compared = None, {}
    for was, now in zip(before, after, strict=False):
        if (pair := (id(was.learner), id(now.learner))) not in compared:
            compared[pair] = jax.eval_shape(was.begin, key, state, data)
            steps = {digest_of_trace(x.learner.step, key, compared[pair], data) for x in (was, now)}
            if len(steps) > 1:
                return False
        state = compared[pair]
    return True
