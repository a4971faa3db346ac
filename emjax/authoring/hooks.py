"""Hooks are the methods that emjax calls on an experiment. A working copy checks what they give."""

import functools
import inspect
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, TypeVar

from emjax.agents.given import as_linen
from emjax.support.checks import describe, takes
from emjax.support.errors import Error
from emjax.support.frozen import set_fields
from emjax.support.settings import once_a_class, specs_of

Method = TypeVar("Method", bound=Callable[..., Any])
AnyExperiment = TypeVar("AnyExperiment")


class Hook(NamedTuple):
    """What `hook` was told of a method, and the names of its `arguments`, with `self`."""

    wanted: str
    fits: Callable[[Any], bool]
    trains: bool
    once: bool
    arguments: tuple[str, ...]


_DECLARED: dict[Any, Hook] = {}


def hook(
    wanted: str, fits: Callable[[Any], bool], *, trains: bool = True, once: bool = False
) -> Callable[[Method], Method]:
    """A decorator that makes a method a hook, in its class and in every subclass.

    Args:
        wanted: what it must give, in words that fit after "must give".
        fits: whether a value is that.
        trains: false if it only observes, and has no part in what is trained.
        once: whether it takes so long that the other hooks should share one result of it.
    """

    def declare(method: Method) -> Method:
        arguments = tuple(inspect.signature(method).parameters)
        _DECLARED[method] = Hook(wanted, fits, trains, once, arguments)
        return method

    return declare


@once_a_class
def hooks_of(kind: type) -> dict[str, Hook]:
    """The hooks that a class or its bases declare, by name."""
    attributes = (item for each in reversed(kind.__mro__) for item in vars(each).items())
    return {
        name: _DECLARED[x] for name, x in attributes if inspect.isfunction(x) and x in _DECLARED
    }


class _Checked:
    """A hook of a working copy. Whichever other hook calls it, it refuses a wrong result.

    An NNX module in its result takes its Linen form here, where the hook can still make another.
    """

    def __init__(self, experiment: Any, name: str) -> None:
        self._place = f"{type(experiment).__name__}.{name}()"
        self._hook, self._method = hooks_of(type(experiment))[name], getattr(experiment, name)
        self._kept: list[Any] = []

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        if self._kept:
            return self._kept[0]
        hook, rename = self._hook, " If the method is not meant for emjax, rename it."
        if not takes(self._method, len(hook.arguments) - 1):
            raise Error(
                f"{self._place} must be a method of ({', '.join(hook.arguments)}) that gives "
                f"{hook.wanted}.{rename}"
            )
        call = functools.partial(self._method, *arguments, **keywords)
        if not hook.fits(value := as_linen(call(), call)):
            raise Error(
                f"{self._place} must give {hook.wanted}. It gave {self._misfit(value)}.{rename}"
            )
        self._kept += [value] if hook.once else []
        return value

    def _misfit(self, value: Any) -> str:
        """What does not fit in a hook's result. In a dict, that is the first such entry."""
        entries = value.items() if isinstance(value, Mapping) and self._hook.fits({}) else ()
        misfits = (f"{describe(x)} for {n!r}" for n, x in entries if not self._hook.fits({n: x}))
        return next(misfits, describe(value))


def working_copy(experiment: AnyExperiment, /, **changes: Any) -> AnyExperiment:
    """A copy whose hooks are checked, with `changes` to its settings, which nothing checks.

    A change may also *pin* a hook: the copy, and any copy of it, then calls that function instead.
    """
    kept = {name: x for name, x in vars(experiment).items() if not isinstance(x, _Checked)}
    return _copy_with(type(experiment), kept | changes)


def fresh_copy(experiment: AnyExperiment, /, **changes: Any) -> AnyExperiment:
    """A working copy, without what the experiment has worked out from its settings and kept."""
    own = own_attributes(experiment)
    kept = {
        name: x
        for name, x in vars(experiment).items()
        if not (isinstance(x, _Checked) or name in own)
    }
    return _copy_with(type(experiment), kept | changes)


def own_attributes(experiment: Any) -> set[str]:
    """The names that an instance has besides its settings and hooks, such as cached properties."""
    kind = type(experiment)
    return vars(experiment).keys() - specs_of(kind).keys() - hooks_of(kind).keys()


def _copy_with(kind: type[AnyExperiment], attributes: dict[str, Any]) -> AnyExperiment:
    set_fields(copy := object.__new__(kind), **attributes)
    set_fields(copy, **{x: _Checked(copy, x) for x in hooks_of(kind) if x not in attributes})
    return copy
