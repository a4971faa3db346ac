"""Finds the settings of groups that an experiment's hooks have left without any effect.

A class with its own optimiser has no use for --optimizer, and results must not record one. A
setting has an effect if another value gives another computation. Most are soon seen to, because
another value gives other parts. Only the rest are tried by tracing.
"""

import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from emjax.job import Job
from emjax.support.digests import digest_of_contents
from emjax.support.errors import Error
from emjax.support.settings import Spec, as_flag
from emjax.support.terminal import say
from emjax.sweep.compilation import Compilation
from emjax.sweep.grid import Sweep


def unused_settings(jobs: Sequence[Job], compilations: Sequence[Compilation]) -> list[str]:
    """The settings that apply to some of `jobs` and change none, given each one's compilation."""
    names = [name for name, x in jobs[0].settings.specs.items() if x.section and x.sweepable]
    unused = [name for name in names if any(name in job.settings.applying for job in jobs)]
    for compilation, job in dict(zip(compilations, jobs, strict=True)).items():
        applying = [name for name in unused if name in job.settings.applying]
        used = set(_used(job, compilation, applying) if applying else ())
        unused = [name for name in unused if name not in used]
    return unused


def check_flags(sweep: Sweep, unused: Sequence[str], stored: Mapping[str, list[Any]]) -> None:
    """Refuses to train the same runs for several values, unless they are `stored` already."""
    for name in unused:
        if name in sweep.varied and stored.get(name) != sweep.axes[name]:
            raise Error(
                f"{as_flag(name, sweep.axes[name])} would train the same runs again: nothing "
                f"that the hooks of {sweep.name} give depends on self.{name}. Use it in one of "
                "them, or give one value."
            )
    if ignored := [f"--{name}" for name in unused if name in sweep.given]:
        say(f"This experiment's training does not use these, nor record them: {' '.join(ignored)}.")


def _used(job: Job, compilation: Compilation, names: list[str]) -> Iterator[str]:
    """The settings among `names` that change what `job` computes, or that might."""
    yield from (name for name in names if name in compilation.used_numbers)
    specs, doubtful = job.settings.specs, {}
    parts = list(map(digest_of_contents, job.parts_with({})))
    for name in (name for name in names if name not in compilation.traced):
        others = _other_values(specs[name], job.settings[name])
        if others and all(_has_parts(job, {name: x}, parts) for x in others):
            doubtful[name] = others[0]
        else:
            yield name
    yield from _read_while_tracing(job, compilation, list(doubtful.items()))


def _other_values(spec: Spec, value: Any) -> list[Any]:
    """Free text, such as a path, has none that could be tried."""
    if spec.choices:
        return [choice for choice in spec.choices if choice != value]
    if isinstance(value, str):
        return []
    return [value + 1 if isinstance(value, int) else value / 2 or 0.5]


def _has_parts(job: Job, changes: dict[str, Any], parts: list[str]) -> bool:
    """Whether the job's parts still have these digests when some settings have other values."""
    try:
        changed = map(digest_of_contents, job.parts_with(changes))
        return all(x == y for x, y in zip(changed, parts, strict=True))
    except Exception:  # Nothing has checked the other values, and whatever fails on one uses it.
        return False


def _read_while_tracing(
    job: Job, compilation: Compilation, changes: list[tuple[str, Any]]
) -> list[str]:
    """A user's function may read a setting only when it is called. Usually none does."""
    if not changes:
        return []
    try:
        changed = dataclasses.replace(
            job, phases_with=lambda x: job.phases_with({**dict(changes), **x})
        )
        other = Compilation(changed, compilation.traced)
        if other.computations == compilation.computations:
            return []
    except Exception:  # As above.
        pass
    if len(changes) == 1:
        return [changes[0][0]]
    halves = changes[: len(changes) // 2], changes[len(changes) // 2 :]
    return [name for half in halves for name in _read_while_tracing(job, compilation, half)]
