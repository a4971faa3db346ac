"""Arrays that are planned first, so that a plan's cost is known before any of it is traced."""

import itertools
from collections.abc import Callable, Iterable, Sequence
from typing import Any

_numbers = itertools.count()


class Later:
    """What `function` will give for the values of `inputs`.

    Attributes:
        work: about how long that takes, as a number of elements that are written.
    """

    def __init__(self, function: Callable[..., Any], *inputs: "Later", work: float = 0) -> None:
        self.function, self.inputs, self.work = function, inputs, work
        self.number = next(_numbers)

    @classmethod
    def known(cls, value: Any) -> "Later":
        return cls(lambda: value)


def needed_for(results: Iterable[Later]) -> list[Later]:
    """The `results` and all that they depend on, each after its inputs."""
    found, waiting = set[Later](), list(results)
    while waiting:
        if (step := waiting.pop()) not in found:
            found.add(step)
            waiting += step.inputs
    return sorted(found, key=lambda step: step.number)


def work_for(results: Iterable[Later]) -> float:
    return sum(step.work for step in needed_for(results))


def computed(results: Sequence[Later]) -> list[Any]:
    values: dict[Later, Any] = {}
    for step in needed_for(results):
        values[step] = step.function(*(values[x] for x in step.inputs))
    return [values[x] for x in results]
