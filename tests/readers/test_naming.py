"""`emjax measure` on naming data gives what `emjax.metrics` gives for the same counts."""

import numpy as np
import pandas as pd
import pytest

import emjax
from emjax import metrics
from tests.readers.support import measured, write

POINTS = np.array([[0.5, 1.25], [2.5, -1.5], [4.25, 3.5], [7.5, 0.25]])
NEED = np.array([4.0, 1, 2, 1])
COUNTS = np.array([[5, 0, 0], [3, 2, 0], [0, 4, 1], [0, 0, 6]])
BELIEFS = metrics.gaussian_beliefs(POINTS, 2)
CHIPS = pd.DataFrame({"chip": [1, 2, 3, 4], "x": POINTS[:, 0], "y": POINTS[:, 1], "need": NEED})
NAMINGS = pd.DataFrame(
    [(chip + 1, ["ka", "lo", "mu"][word], n) for (chip, word), n in np.ndenumerate(COUNTS) if n],
    columns=["chip", "message", "people"],
)
COUNTED = {"frequency": "people", "symbols": "words"}


def assert_scores(found, prior=None, counts=COUNTS, beliefs=BELIEFS):
    fit = metrics.bottleneck_bound(beliefs, prior).fit(counts)
    expected = {"inefficiency": fit.inefficiency, "gnid": fit.gnid, "beta": fit.beta}
    expected["complexity"] = metrics.complexity(counts, prior)
    expected["accuracy"] = metrics.accuracy(counts, beliefs, prior)
    assert {name: found[name] for name in expected} == pytest.approx(expected, abs=1e-6)
    assert fit.inefficiency > 0.01


def saved(folder, name, table, **options):
    return str(write(folder, table.to_csv(index=False, **options), name))


def test_the_meanings_may_be_coordinates_with_counts_or_with_a_row_for_each_person(tmp_path):
    joined = NAMINGS.merge(CHIPS).drop(columns="chip")
    path = saved(tmp_path, "counts.csv", joined)
    assert_scores(measured(path, **COUNTED, belief_deviation=2, prior="need"), NEED)
    each = joined.loc[joined.index.repeat(joined.people), ["x", "y", "message"]]
    assert_scores(measured(saved(tmp_path, "each.csv", each), symbols="words", belief_deviation=2))


@pytest.mark.parametrize("key", ["chip", "#number", None])
def test_a_table_of_coordinates_is_matched_by_a_column_or_else_by_its_rows(tmp_path, key):
    chips = CHIPS.iloc[[2, 0, 3, 1]].rename(columns={"chip": key}) if key else CHIPS.iloc[:, 1:]
    flags = {"beliefs": saved(tmp_path, "chips.txt", chips, sep="\t"), "belief_deviation": 2}
    path = saved(tmp_path, "names.csv", NAMINGS)
    assert_scores(measured(path, **COUNTED, **flags, prior="need"), NEED)
    assert_scores(measured(path, **COUNTED, **flags | {"beliefs": flags["beliefs"] + ":x,y"}))


def test_beliefs_may_be_any_weights_and_in_memory():
    said = {"symbols": "words", "frequency": NAMINGS.people}
    found = emjax.measure(NAMINGS.chip - 1, NAMINGS.message, beliefs=9 * BELIEFS, **said)
    assert_scores(found)
    table = pd.DataFrame(BELIEFS, columns=list("pqrs")).assign(colour=list("abcd"))[::-1]
    colours, need = [" abcd"[x] for x in NAMINGS.chip], NEED[NAMINGS.chip - 1]
    assert_scores(emjax.measure(colours, NAMINGS.message, beliefs=table, prior=need, **said), NEED)


def test_each_language_is_judged_on_the_meanings_that_it_names(tmp_path):
    both = pd.concat([NAMINGS.assign(tongue="a"), NAMINGS[NAMINGS.chip > 1].assign(tongue="b")])
    flags = {"beliefs": saved(tmp_path, "chips.csv", CHIPS) + ":x,y", "belief_deviation": 2}
    first, second = measured(saved(tmp_path, "n.csv", both), group_by="tongue", **COUNTED, **flags)
    assert_scores(first)
    assert_scores(second, counts=COUNTS[1:], beliefs=BELIEFS[1:])


@pytest.mark.parametrize(
    ("chips", "flags", "message"),
    [
        (CHIPS[:3], {}, "names.csv, line 7: .*chips.csv has no row for the meaning 4"),
        (CHIPS.iloc[[0, 1, 2, 3, 1]], {}, "chips.csv, line 6: the meaning 2 is in line 3 too"),
        (CHIPS, {"belief_deviation": 0}, "chips.csv, line 3: .* give --belief_deviation"),
        (CHIPS.assign(hue=list("RRGB")), {}, "line 2: 'R' in 'hue' is not a number. To pick"),
        (CHIPS.iloc[[0, 1, 2, 3, 1], 1:], {}, "Nothing says which row of .*chips.csv has which"),
        (CHIPS, {"prior": "use"}, "--prior=use: .* has no 'use'"),
        (CHIPS, {"prior": "people"}, "names.csv, line 4: --prior is 2 here, and 3 in an earlier"),
        (CHIPS, {"beliefs": "", "belief_deviation": 0, "prior": "x"}, "--prior needs --beliefs"),
    ],
)
def test_beliefs_that_do_not_fit_the_namings_are_refused(tmp_path, chips, flags, message):
    usual = {"beliefs": saved(tmp_path, "chips.csv", chips), "belief_deviation": 2}
    with pytest.raises(emjax.Error, match=message):
        measured(saved(tmp_path, "names.csv", NAMINGS), **COUNTED, **usual | flags)
