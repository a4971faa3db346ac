"""What a work directory remembers of the code and the data that trained it, to notice a change.

Under the same libraries the *traced* computations are compared, which is exact. Another version of
a library traces the same program differently, so then the user's *written* code is compared.
Everything is a digest, so the directory gives away no path and no code.
"""

import contextlib
import functools
import platform
from collections.abc import Collection, Iterable, Mapping, Sequence
from importlib import metadata
from typing import Any, NamedTuple

import jax

from emjax import __version__
from emjax.job import Job
from emjax.store.migrations import TRUSTED
from emjax.support.digests import digest
from emjax.support.errors import Error
from emjax.sweep.compilation import Compilation, compilations_of
from emjax.sweep.traces import Computation

_LIBRARIES = ("jax", "jaxlib", "flax", "optax", "orbax-checkpoint", "numpy")
AGENTS = ("speaker", "listener", "agents", "roles", "channel")
_OF_LEARNING = ("terms", "transformation", "transition", "matching")
_PUT_BACK = "Put that back as it was."


@functools.cache
def library_versions() -> dict[str, str]:
    own = {"python": platform.python_version(), "emjax": __version__}
    return own | {name: metadata.version(name) for name in _LIBRARIES}


class Fingerprint(NamedTuple):
    """The digests of one job's code and data. As JSON it is a dict of these fields.

    Attributes:
        tracer: a digest of the libraries and of the kind of machine, on which a trace depends.
        numbers: the settings that were traced, and used.
        data: a digest of each source of data that no setting stands for.
        traced: a digest of each kind of phase, by the index of the first such phase.
        language: the same for what the speaker says, and the listener makes of it.
        written: a digest of the source of each hook that trains, if that can be edited.
        observers: for each curve, score and metric, the digest of its trace and that of its source.
            A metric is not traced, and a library's function has no source, so either may be None.
            In the first job, a digest of what a metric gives on one fixed language follows.
    """

    tracer: str
    numbers: list[str]
    data: dict[str, str]
    traced: dict[str, str]
    language: str
    written: Mapping[str, str]
    observers: dict[str, list[Any]]

    def change_since(self, old: "Fingerprint", own_settings: Collection[str] = ()) -> str | None:
        """What is different in training, in words, or None if nothing is.

        `own_settings` are those that come in no group. No upgrade changes which are used.
        """
        if change := _change_of_data(old.data, self.data):
            return change
        edited = edited_hooks(old.written, self.written)
        if self.data.keys() <= old.data.keys():  # `check_meanings` sees to any that are gone.
            if all(self.traced.get(index, x) == x for index, x in old.traced.items()):
                return None
            switched = (set(self.numbers) ^ set(old.numbers)) & set(own_settings)
            if self.tracer != old.tracer and not (edited or switched):
                return None
        return (
            f"its runs were trained by other code, which computed something else.{_place(edited)}"
        )

    def edited_columns(self, old: "Fingerprint") -> set[str]:
        """The curves, scores and metrics that both have, with other code."""
        is_comparable = (self.tracer, self.numbers) == (old.tracer, old.numbers)

        def is_same(was: list[Any], now: list[Any]) -> bool:
            if was[0] and now[0] and (was[0] == now[0] or is_comparable):
                return bool(was[0] == now[0])
            is_tried = is_comparable and was[2:] and now[2:]
            is_trusted = TRUSTED in (was[1], now[1]) and None not in (was[1], now[1])
            return (was[1] == now[1] or is_trusted) and (not is_tried or was[2] == now[2])

        both = old.observers.keys() & self.observers.keys()
        return {name for name in both if not is_same(old.observers[name], self.observers[name])}


def _change_of_data(old: Mapping[str, str], new: Mapping[str, str]) -> str | None:
    changed = (name for name in sorted(old.keys() & new.keys()) if old[name] != new[name])
    name = next(changed, None)
    return name and f"{name} gives other data now than its runs were trained on."


def _tracer() -> str:
    return digest([library_versions(), jax.default_backend(), platform.machine()])


def of_jobs(
    jobs: Sequence[Job], compilations: Sequence[Compilation], tried: Mapping[str, float]
) -> list[Fingerprint]:
    """Some jobs' fingerprints, given their compilations and what the first's metrics gave."""
    tracer, code = _tracer(), jobs[0].code.hooks()
    found = [_of_job(x, own, tracer, code) for x, own in zip(jobs, compilations, strict=True)]
    for name, value in tried.items():
        found[0].observers[name].append(digest(value))
    return found


def _of_job(
    job: Job, compilation: Compilation, tracer: str, code: Mapping[str, str]
) -> Fingerprint:
    observers, values = {**job.measures.curves, **job.measures.scores}, compilation.numbers(job)
    sources = {n: job.code.of(x) for n, x in {**observers, **job.measures.metrics}.items()}

    def with_values(computations: Iterable[Computation]) -> str:
        return digest([[x.digest, [values[name] for name in x.numbers]] for x in computations])

    firsts = {functions: index for index, functions in [*enumerate(compilation.functions)][::-1]}
    phases = {index: x.computations(frozenset(observers)) for x, index in reversed(firsts.items())}
    phases = dict(sorted(phases.items()))
    observed = {
        name: with_values([x])
        for phase in reversed(phases.values())
        for name, x in phase.observed.items()
    }
    return Fingerprint(
        tracer,
        sorted({name for phase in phases.values() for x in phase.own for name in x.numbers}),
        job.inputs.origins(),
        {str(index): with_values(phase.own) for index, phase in phases.items()},
        with_values([phases[0].language]),
        code,
        {name: [observed.get(name), source] for name, source in sources.items()},
    )


def check_training(old: Fingerprint, new: Fingerprint, job: Job) -> None:
    """Refuses to go on with a setting that would train otherwise than it did."""
    own = [name for name, spec in job.settings.specs.items() if not spec.section]
    change = new.change_since(old, own)
    if change and new.tracer == old.tracer and new.numbers != old.numbers:
        # The same code may just be traced for other settings now. So it is traced as it was then.
        with contextlib.suppress(Exception):  # Code that needs a float's value can fail in any way.
            again = _of_job(job, Compilation(job, old.numbers), new.tracer, new.written)
            change = again.change_since(old)
    if change:
        raise Error(change)


def carried_on(
    old: Sequence[Fingerprint], new: Sequence[Fingerprint], built_in: Iterable[str]
) -> tuple[list[Fingerprint], set[str]]:
    """The fingerprints to store when a sweep goes on, and the columns whose code has changed.

    A column that has been taken out is remembered, in case it comes back. A user's metric may also
    take the place of one of the `built_in` columns.
    """
    kept, edited = list(new), set[str]()
    for index, (was, now) in enumerate(zip(old, new, strict=False)):
        # Up to 0.3.0, a fingerprint had only the observers with source of their own.
        replaced = {
            n for n in set(built_in) - set(was.observers) if any(now.observers.get(n, ())[1:2])
        }
        edited |= now.edited_columns(was) | replaced
        remembered = {name: [None, x[1]] for name, x in was.observers.items()}
        kept[index] = now._replace(observers=remembered | now.observers)
    return kept, edited


def check_meanings(old: Sequence[Fingerprint], jobs: Sequence[Job]) -> None:
    """Stored languages and splits are of no use with other objects."""
    for was, job in zip(old, jobs, strict=False):
        stored, objects = was.data.get("meanings()"), job.inputs.objects
        if stored and stored != (objects and digest(objects.meanings())):
            raise Error("meanings() gives other data now than its runs were trained on.")


def distance(old: Fingerprint, job: Job) -> int:
    """How many hooks of a job's class are not written as they were. That needs no tracing."""
    return len(edited_hooks(old.written, job.code.hooks()))


def check_agents(old: Fingerprint, job: Job) -> None:
    """Refuses to put stored weights into agents that would compute something else with them."""
    edited = [name for name in edited_hooks(old.written, job.code.hooks()) if name in AGENTS]
    if not edited:
        return
    (compilation,) = compilations_of([job])
    if _of_job(job, compilation, old.tracer, {}).language != old.language:
        raise Error(f"its agents were trained by other code.{_place(edited)} {_PUT_BACK}")


def check_game(old: Sequence[Fingerprint], jobs: Sequence[Job], unread: str = "") -> None:
    """Refuses to test stored agents in another game than theirs. How they learn may have changed.

    `unread` names a source of data that the caller has not read from.
    """
    code = jobs[0].code.hooks()
    for was, job in zip(old, jobs, strict=True):
        now = {name: x for name, x in job.inputs.origins().items() if name != unread}
        if change := _change_of_data(was.data, now):
            raise Error(change)
    if not (code or old[0].written):
        return
    edited = [name for name in edited_hooks(old[0].written, code) if name not in _OF_LEARNING]
    is_same = not edited
    if old[0].tracer == _tracer():
        triples = zip(old, jobs, compilations_of(jobs), strict=True)
        is_same = all(was.language == _of_job(x, own, "", {}).language for was, x, own in triples)
    if not is_same:
        raise Error(f"its agents played a game with other code.{_place(edited)} {_PUT_BACK}")


def edited_hooks(old: Mapping[str, str], new: Mapping[str, str]) -> list[str]:
    """The hooks that only one of two fingerprints has `written`, or that differ there."""
    known = (x for x in old.keys() & new.keys() if TRUSTED not in (old[x], new[x]))
    return sorted((old.keys() ^ new.keys()) | {name for name in known if old[name] != new[name]})


def _place(methods: Sequence[str]) -> str:
    listed = " and ".join(f"{name}()" for name in methods)
    return f" The change is in {listed}, or in what that uses." if methods else ""
