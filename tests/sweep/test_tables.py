import math

from emjax.sweep import tables
from emjax.sweep.outline import Outline
from tests.support import Toy, product


def test_all_seeds_come_before_the_labelled_selection():
    rows = [{"status": "ok", "position": float(x)} for x in range(12)]
    rows.append({"status": "diverged", "position": math.nan})
    columns = Outline.of(product(Toy, {}, range(1))).columns
    everyone, best = tables.summary(tables.ResultsLayout(columns, [], []), rows).split(
        "These are the best 10"
    )
    assert "| 13   | 1        | 5.500 ±" in everyone
    assert "selected on the test set" in best
    assert "| 6.500 ±" in best
