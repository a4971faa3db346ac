"""Reads --cases, which lists the settings of a sweep that is not a product."""

from collections.abc import Mapping
from typing import Any

from emjax.authoring.experiment import Experiment
from emjax.authoring.grids import points_of
from emjax.support.errors import Error
from emjax.support.settings import Spec, Values, assignments, refuse_unknown, specs_of


def parse(given: Any, specs: Mapping[str, Spec]) -> list[dict[str, list[Any]]]:
    """The values in each case, from the flag's text or from a list of dicts."""
    if isinstance(given, str):
        given = [assignments("cases", text) for text in given.split(";") if text.strip()]
    elif not (
        isinstance(given, list | tuple) and given and all(isinstance(x, Mapping) for x in given)
    ):
        raise Error("cases takes a list of dicts, such as [{'values': 4}, {'values': 8}].")
    for name in (name for case in given for name in case):
        refuse_unknown([name], specs)
        if not (specs[name].sweepable and specs[name].stored):
            raise Error(f"--{name} has one value in a whole sweep, so it cannot be in --cases.")
    return [{name: specs[name].parse_list(name, x) for name, x in case.items()} for case in given]


def completed(
    experiment: type[Experiment], given: dict[str, Any], cases: list[dict[str, list[Any]]]
) -> list[dict[str, Any]]:
    """Each case's settings, with those that follow from a user's files, which are read once."""
    specs = specs_of(experiment)
    refuse_unknown(given, specs)
    named = {name for case in cases for name in case}
    every = {  # The files must serve every value that any case has.
        name: [
            value
            for case in cases
            for value in specs[name].parse_list(name, (given | case).get(name, specs[name].default))
        ]
        for name in named
    }
    found = experiment.complete(given | every)
    shared = {name: x for name, x in found.items() if name not in named}
    shared |= {name: x for name, x in given.items() if name in named}
    return [shared | case for case in cases or [{}]]


def refuse_repeats(experiment: type[Experiment], products: list[dict[str, Any]]) -> None:
    """A case that adds no setting has no rows, so the later ones would not line up with theirs."""
    firsts: dict[tuple[Any, ...], int] = {}
    for number, product in enumerate(products if len(products) > 1 else (), 1):
        points = points_of(experiment, [product])
        earlier = [
            firsts.setdefault(tuple(Values.of(x).columns().values()), number) for x in points
        ]
        if number not in earlier:
            raise Error(f"In --cases, case {number} trains what case {earlier[0]} does. Drop it.")
