"""What a work directory remembers of the code and the data that trained it, to notice a change.

Under the same libraries the *traced* computations are compared, which is exact. Another version of
a library traces the same program differently, so then the user's *written* code is compared.
Everything is a digest, so the directory gives away no path and no code.
"""

import functools
import platform
from collections.abc import Iterable, Mapping, Sequence
from importlib import metadata
from typing import Any, NamedTuple

import jax

from emjax import __version__
from emjax.digests import digest
from emjax.errors import Error
from emjax.experiment import Experiment, built_in_base
from emjax.sweep.compilation import Compilation, compilations_of
from emjax.sweep.traces import Computation
from emjax.user_code import digest_of_code, users_attributes

_LIBRARIES = ("jax", "jaxlib", "flax", "optax", "orbax-checkpoint", "numpy")
AGENTS = ("speaker", "listener", "agents", "roles", "channel")


@functools.cache
def library_versions() -> dict[str, str]:
    own = {"python": platform.python_version(), "emjax": __version__}
    return own | {name: metadata.version(name) for name in _LIBRARIES}


def written(experiment: type[Experiment]) -> dict[str, str]:
    """A digest of the code of each method that the user has overridden for training."""
    base, own = built_in_base(experiment), users_attributes(experiment)
    return {
        name: digest_of_code(method, experiment)
        for name, method in sorted(own.items())
        if hasattr(base, name)
        and hasattr(method, "__get__")
        and name not in experiment._only_observe
        and (name == "__post_init__" or not name.startswith("__"))
    }


class Fingerprint(NamedTuple):
    """Of one setting. As JSON it is a dict of these fields.

    Attributes:
        tracer: a digest of the libraries and of the kind of machine, on which a trace depends.
        numbers: the settings that were traced, and used. A trace depends on those too.
        data: a digest of each source of data that no setting stands for.
        traced: a digest of each kind of phase, by the index of the first such phase.
        language: the same for what the speaker says, and the listener makes of it.
        written: what the function `written` gave.
        observers: the traced and the written digest of each of a user's curves, scores and
            metrics. A metric is not traced, and has None.
    """

    tracer: str
    numbers: list[str]
    data: dict[str, str]
    traced: dict[str, str]
    language: str
    written: dict[str, str]
    observers: dict[str, list[Any]]

    def compares_with(self, other: "Fingerprint") -> bool:
        """Whether the same code would have given both the same traces."""
        return (self.tracer, self.numbers) == (other.tracer, other.numbers)

    def change_since(self, old: "Fingerprint") -> str | None:
        """What is different in training, in words, or None if nothing is."""
        for name in sorted(old.data.keys() & self.data.keys()):
            if old.data[name] != self.data[name]:
                return f"{name} gives other data now than its runs were trained on."
        edited = _differing(old.written, self.written)
        if self.data.keys() == old.data.keys():
            if all(self.traced.get(index, x) == x for index, x in old.traced.items()):
                return None
            if not edited and not self.compares_with(old):
                return None
        where = f" The change is in {_listed(edited)}, or in what that uses." if edited else ""
        return f"its runs were trained by other code, which computed something else.{where}"

    def edited_columns(self, old: "Fingerprint") -> set[str]:
        """The curves, scores and metrics that both have, with other code."""

        def is_same(was: list[Any], now: list[Any]) -> bool:
            if was[0] and now[0] and (was[0] == now[0] or self.compares_with(old)):
                return bool(was[0] == now[0])
            return bool(was[1] == now[1])

        both = old.observers.keys() & self.observers.keys()
        return {name for name in both if not is_same(old.observers[name], self.observers[name])}


def of_points(
    points: Sequence[Experiment], compilations: Sequence[Compilation]
) -> list[Fingerprint]:
    """The fingerprint of each point, given its compilation."""
    tracer = digest([library_versions(), jax.default_backend(), platform.machine()])
    code = written(type(points[0]))
    return [_of_point(x, own, tracer, code) for x, own in zip(points, compilations, strict=True)]


def _of_point(
    point: Experiment, compilation: Compilation, tracer: str, code: dict[str, str]
) -> Fingerprint:
    observers, values = point._observers(), compilation.numbers(point)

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
        point.data_origins(),
        {str(index): with_values(phase.own) for index, phase in phases.items()},
        with_values([phases[0].language]),
        code,
        {name: [observed.get(name), digest_of_code(x)] for name, x in observers.items()},
    )


def carried_on(
    old: Sequence[Fingerprint], new: Sequence[Fingerprint], built_in: Iterable[str]
) -> tuple[list[Fingerprint], set[str]]:
    """The fingerprints to store when a sweep goes on, and the columns whose code has changed.

    A column that has been taken out is remembered, in case it comes back. A user's metric may also
    take the place of one of the `built_in` columns, or give that back.
    """
    kept, edited = list(new), set[str]()
    for index, (was, now) in enumerate(zip(old, new, strict=False)):
        replaced = (was.observers.keys() ^ now.observers.keys()) & set(built_in)
        edited |= now.edited_columns(was) | replaced
        remembered = {name: [None, x] for name, (_, x) in was.observers.items()}
        gone = {name: x for name, x in remembered.items() if name not in replaced}
        kept[index] = now._replace(observers=gone | now.observers)
    return kept, edited


def check_meanings(old: Sequence[Fingerprint], points: Sequence[Experiment]) -> None:
    """Stored languages and splits are of no use with other objects."""
    for was, point in zip(old, points, strict=False):
        now = point.data_digests().get("meanings")
        if was.data.get("meanings()", now) != now:
            raise Error("meanings() gives other data now than its runs were trained on.")


def distance(old: Fingerprint, experiment: type[Experiment]) -> int:
    """How many methods of a class are not written as they were. That needs no tracing."""
    return len(_differing(old.written, written(experiment)))


def check_agents(old: Fingerprint, point: Experiment) -> None:
    """Refuses to put stored weights into agents that would compute something else with them."""
    edited = [name for name in _differing(old.written, written(type(point))) if name in AGENTS]
    if not edited:
        return
    (compilation,) = compilations_of([point])
    if _of_point(point, compilation, old.tracer, {}).language != old.language:
        raise Error(
            f"its agents were trained by other code. The change is in {_listed(edited)}, or in "
            "what that uses. Put that back as it was."
        )


def _differing(old: Mapping[str, str], new: Mapping[str, str]) -> list[str]:
    return sorted(name for name in {*old, *new} if old.get(name) != new.get(name))


def _listed(methods: Sequence[str]) -> str:
    return " and ".join(f"{name}()" for name in methods)
