"""Makes a sweep of an experiment's class and some lists of values."""

import itertools
import math
from collections.abc import Mapping, Sequence
from typing import Any

from emjax.authoring.assembly import assemble
from emjax.authoring.experiment import Experiment
from emjax.support.errors import Error
from emjax.support.settings import refuse_unknown, specs_of
from emjax.sweep.grid import Sweep, ordered

# The list of runs and their results are held in memory, and rewritten as groups finish.
_MOST_RUNS = 1_000_000


def sweep_of(kind: type[Experiment], products: Sequence[Mapping[str, Any]], seeds: range) -> Sweep:
    """The sweep of the points that `points_of` gives."""
    jobs = tuple(map(assemble, points_of(kind, products, len(seeds))))
    return Sweep(jobs, seeds, is_product=len(products) == 1)


def points_of(
    kind: type[Experiment], products: Sequence[Mapping[str, Any]], seeds: int = 1
) -> list[Experiment]:
    """The distinct points of some products, each of which is to have so many `seeds`.

    A product has a value, a list or a comma list for each setting that is not the default.
    """
    specs = specs_of(kind)
    refuse_unknown((name for given in products for name in given), specs)
    grids = [{n: specs[n].parse_list(n, x[n]) for n in ordered(x, specs)} for x in products]
    runs = sum(math.prod(map(len, axes.values())) for axes in grids) * seeds
    if runs > _MOST_RUNS:
        names = (name for axes in grids for name, values in axes.items() if len(values) > 1)
        lists = "".join(f" and --{name}" for name in dict.fromkeys(names))
        raise Error(
            f"--seeds={seeds}{lists} would give {runs:,} runs, too many to keep in "
            f"memory: the most is {_MOST_RUNS:,}. Split the sweep with --first_seed."
        )
    each = (
        dict(zip(axes, values, strict=True))
        for axes in grids
        for values in itertools.product(*axes.values())
    )
    points = (kind(**kind.fitted_defaults(given) | given) for given in each)
    return list({tuple(getattr(x, name) for name in specs): x for x in points}.values())
