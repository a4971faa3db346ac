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
from emjax.digests import digest
from emjax.errors import Error
from emjax.experiment import Experiment, built_in_base
from emjax.sweep.compilation import Compilation, compilations_of
from emjax.sweep.traces import Computation
from emjax.user_code import digest_of_code, users_attributes

_LIBRARIES = ("jax", "jaxlib", "flax", "optax", "orbax-checkpoint", "numpy")
AGENTS = ("speaker", "listener", "agents", "roles", "channel")
_OF_LEARNING = ("terms", "transformation", "transition", "matching")
_PUT_BACK = "Put that back as it was."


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
        numbers: the settings that were traced, and used.
        data: a digest of each source of data that no setting stands for.
        traced: a digest of each kind of phase, by the index of the first such phase.
        language: the same for what the speaker says, and the listener makes of it.
        written: what the function `written` gave.
        observers: the traced and the written digest of each of a user's curves, scores and
            metrics. A metric is not traced, and has None. In the first setting, a digest of what
            it gives on one fixed language follows.
    """

    tracer: str
    numbers: list[str]
    data: dict[str, str]
    traced: dict[str, str]
    language: str
    written: dict[str, str]
    observers: dict[str, list[Any]]

    def change_since(self, old: "Fingerprint", own_settings: Collection[str] = ()) -> str | None:
        """What is different in training, in words, or None if nothing is.

        `own_settings` are those that the user has declared. No upgrade changes which are used.
        """
        if change := _change_of_data(old.data, self.data):
            return change
        edited = _differing(old.written, self.written)
        if self.data.keys() == old.data.keys():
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
            return bool(was[1] == now[1] and (not is_tried or was[2] == now[2]))

        both = old.observers.keys() & self.observers.keys()
        return {name for name in both if not is_same(old.observers[name], self.observers[name])}


def _change_of_data(old: Mapping[str, str], new: Mapping[str, str]) -> str | None:
    changed = (name for name in sorted(old.keys() & new.keys()) if old[name] != new[name])
    name = next(changed, None)
    return name and f"{name} gives other data now than its runs were trained on."


def _tracer() -> str:
    return digest([library_versions(), jax.default_backend(), platform.machine()])


def of_points(
    points: Sequence[Experiment], compilations: Sequence[Compilation]
) -> list[Fingerprint]:
    """The fingerprint of each point, given its compilation."""
    tracer, code = _tracer(), written(type(points[0]))
    found = [_of_point(x, own, tracer, code) for x, own in zip(points, compilations, strict=True)]
    for name, value in points[0]._metrics_on_trial().items():
        found[0].observers[name].append(value)
    return found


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


def check_training(old: Fingerprint, new: Fingerprint, point: Experiment) -> None:
    """Refuses to go on with a setting that would train otherwise than it did."""
    own = point.specs().keys() - built_in_base(type(point)).specs().keys()
    change = new.change_since(old, own)
    if change and new.tracer == old.tracer and new.numbers != old.numbers:
        # The same code may just be traced for other settings now. So it is traced as it was then.
        with contextlib.suppress(Exception):  # Code that needs a float's value can fail in any way.
            again = _of_point(point, Compilation(point, old.numbers), new.tracer, new.written)
            change = again.change_since(old)
    if change:
        raise Error(change)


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
        remembered = {name: [None, x[1]] for name, x in was.observers.items()}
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
        raise Error(f"its agents were trained by other code.{_place(edited)} {_PUT_BACK}")


def check_game(old: Sequence[Fingerprint], points: Sequence[Experiment], unread: str = "") -> None:
    """Refuses to test stored agents in another game than theirs. How they learn may have changed.

    `unread` names a source of data that the caller has not read from.
    """
    code = written(type(points[0]))
    for was, point in zip(old, points, strict=True):
        now = {name: x for name, x in point.data_origins().items() if name != unread}
        if change := _change_of_data(was.data, now):
            raise Error(change)
    if not (code or old[0].written):
        return
    edited = [name for name in _differing(old[0].written, code) if name not in _OF_LEARNING]
    is_same = not edited
    if old[0].tracer == _tracer():
        triples = zip(old, points, compilations_of(points), strict=True)
        is_same = all(was.language == _of_point(x, own, "", {}).language for was, x, own in triples)
    if not is_same:
        raise Error(f"its agents played a game with other code.{_place(edited)} {_PUT_BACK}")


def _differing(old: Mapping[str, str], new: Mapping[str, str]) -> list[str]:
    return sorted(name for name in {*old, *new} if old.get(name) != new.get(name))


def _place(methods: Sequence[str]) -> str:
    listed = " and ".join(f"{name}()" for name in methods)
    return f" The change is in {listed}, or in what that uses." if methods else ""
