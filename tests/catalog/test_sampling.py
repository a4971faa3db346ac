"""--holdout and --frequencies. Leaks are looked for by brute force, over all pairs of rows."""

import json

import jax
import numpy as np
import pytest
from scipy import stats

import emjax
from emjax import ILMSymbolic, OneHot, ReconstructionGame, ReferentialGame, extend
from emjax.games.splits import Pool
from emjax.learners.imitation import Imitation
from tests.support import built_from

KEYS = jax.random.split(jax.random.key(0), 12)
rng = np.random.default_rng(0)
FEATURES, SECOND_VIEW = rng.normal(size=(2, 240, 3))
LABELS = {
    "color": np.arange(240) % 8,
    "shape": rng.integers(6, size=240),
    "side": rng.random(240) < 0.3,
}
FEATURES[200:224] = FEATURES[:24]  # These have the same colours,
SECOND_VIEW[30], SECOND_VIEW[31] = SECOND_VIEW[200], SECOND_VIEW[7]  # and these link others.
OWN = {"features": FEATURES, "listener_features": SECOND_VIEW, "labels": LABELS, "candidates": 2}
TABLE = "color,shape,n,side\n" + "".join(
    f"c{a},s{b},{1 + a * b},{'test' if (a + b) % 4 == 0 else 'train'}\n"
    for a, b in list(np.ndindex(6, 5))[::-1]
)


def splits(experiment, **settings):
    """The meanings, and for each of some seeds which are held out."""
    learner, data = emjax.build(experiment, **settings)
    train, held = jax.device_get(jax.jit(jax.vmap(learner.split, (0, None)))(KEYS, data))
    masks = []
    for run in range(len(KEYS)):
        sides = [side.rows[run, : side.size[run]].tolist() for side in (train, held)]
        assert sorted(sides[0] + sides[1]) == list(range(len(data.meanings)))
        masks.append(np.isin(np.arange(len(data.meanings)), sides[1]))
    return np.asarray(data.meanings), masks


def leaks(rows, held):
    return (rows[held][:, None] == rows[~held]).all(axis=-1).any()


def check(holdout, meanings, masks, least):
    assert len({held.tobytes() for held in masks}) > 3
    for held in masks:
        assert least <= held.sum() < len(held)
        if holdout.startswith("classes"):
            assert not leaks(meanings[:, [int(holdout != "classes")]], held)
        if holdout == "combinations":
            assert not leaks(meanings, held)
            assert all(set(column[held]) <= set(column[~held]) for column in meanings.T)


@pytest.mark.parametrize("holdout", ["random", "classes", "combinations", "side"])
def test_no_row_and_no_class_is_on_both_sides(holdout, capsys):
    meanings, masks = splits(ReferentialGame, **OWN, holdout=holdout, meaning="color,shape")
    assert not any(leaks(rows, held) for rows in (FEATURES, SECOND_VIEW) for held in masks)
    if holdout != "side":
        return check(holdout, meanings, masks, 60)
    linked = sum((x[:, None] == x).all(axis=-1) for x in (FEATURES, SECOND_VIEW))
    expected = np.linalg.matrix_power(linked, 4)[LABELS["side"]].any(axis=0)
    assert all((held == expected).all() for held in masks)
    assert (
        f"{expected.sum() - LABELS['side'].sum()} more rows are held out" in capsys.readouterr().err
    )


@pytest.mark.parametrize("holdout", ["classes", "classes:2", "combinations"])
@pytest.mark.parametrize(
    ("experiment", "size"),
    [
        (OneHot, {"holdout_fraction": 0.6, "candidates": 2}),
        (ILMSymbolic, {"holdout_size": 15}),
        (ReconstructionGame, {"holdout_fraction": 0.6}),
    ],
)
def test_the_symbolic_games_take_each_split(experiment, size, holdout):
    check(holdout, *splits(experiment, values=5, holdout=holdout, **size), 15)


@pytest.mark.parametrize("experiment", [OneHot, ILMSymbolic, ReconstructionGame])
def test_a_table_gives_its_own_split_and_weights(tmp_path, experiment):
    (path := tmp_path / "objects.csv").write_text(TABLE + "c1,s1,10,train\nc0,s1,1,test\n")
    settings = {"objects": path, "holdout": "side", "frequencies": "n"}
    meanings, masks = splits(experiment, **settings)
    color, shape = meanings.T
    expected = ((color + shape) % 4 == 0) | ((color == 0) & (shape == 1))
    assert all((held == expected).all() for held in masks)
    weights = 1 + color * shape + 10 * ((color == 1) & (shape == 1)) + ((color == 0) & (shape == 1))
    np.testing.assert_allclose(emjax.build(experiment, **settings)[1].frequencies, weights / 32)

    settings |= {"frequencies": "zipf", "zipf_exponent": 2, "ignore": "n"}
    ranks = np.arange(30, 0, -1)  # The file has them in reverse.
    np.testing.assert_allclose(
        emjax.build(experiment, **settings)[1].frequencies, ranks**-2.0 / 2, 1e-6
    )


def test_a_work_directory_keeps_a_tables_split_and_weights(tmp_path):
    (path := tmp_path / "objects.csv").write_text(TABLE)
    given = {"objects": path, "holdout": "side", "frequencies": "n,zipf"}
    (table,) = OneHot.complete(given)["objects"]
    stored = extend.specs_of(OneHot)["objects"].restore(**json.loads(json.dumps(table.as_json())))
    assert stored == table
    np.testing.assert_equal(stored.roles, table.roles)
    path.write_text(TABLE.replace("c1,s1,2,", "c1,s1,3,"))
    assert OneHot.complete(given)["objects"] != [table]


def test_targets_follow_zipfs_law_within_the_training_set():
    learner, data = built_from(OneHot, frequencies="zipf", batch_size=20_000, arch="lstm", width=2)
    state = jax.jit(learner.init)(KEYS[0], data)
    targets = jax.jit(lambda: learner.interact(KEYS[1], state, data).batch.objects)()
    counts, train = np.bincount(targets, minlength=64), np.asarray(state.split.train.rows)
    assert counts[train].sum() == 20_000
    odds = 1 / (train + 1)
    assert stats.chisquare(counts[train], 20_000 * odds / odds.sum()).pvalue > 0.001

    lessons = jax.vmap(Imitation(learner, "speaker", 0.25).taught_by, (None, 0, None))
    places = jax.jit(lessons)(state, KEYS, data).lesson.rows[0]
    assert np.median(train[places]) < 0.6 * np.median(train)


def test_the_rarest_of_a_million_objects_keep_their_odds_and_a_weight_of_0_has_none():
    weights = np.float32(1 / np.arange(1, 10**6 + 1))
    weights[[0, 500]] = 0
    lots = np.diff(Pool.whole(np.arange(10**6)).weighted(weights).lots, prepend=0)
    np.testing.assert_allclose(lots / lots.sum(), weights / weights.sum(), 0.01)


@pytest.mark.parametrize(
    ("experiment", "settings", "message"),
    [
        (
            OneHot,
            {"holdout": "clases"},
            "--holdout=clases is not one of .* A column needs --objects",
        ),
        (OneHot, {"frequencies": "n"}, "--frequencies=n is not one of uniform, zipf"),
        (OneHot, {"holdout": "classes:size"}, "none of the attributes: attribute 1, attribute 2"),
        (OneHot, {"holdout": "none", "values": 3}, "9 training objects that --holdout=none gives"),
        (OneHot, {"zipf_exponent": 2}, "--zipf_exponent needs --frequencies=zipf"),
        (OneHot, {"holdout": "classes", "holdout_fraction": 0.1}, "8 held-out .* needs 16"),
        (ILMSymbolic, {"holdout": "classes", "values": 3, "holdout_size": 8}, "0 training objects"),
        (
            ReconstructionGame,
            {"holdout": "combinations", "attributes": 1},
            "two attributes or more",
        ),
        (ReferentialGame, {"features": FEATURES, "holdout": "classes"}, "needs --labels"),
        (ReferentialGame, {"features": FEATURES, "holdout": "side"}, "A column needs --labels"),
        (
            ReferentialGame,
            {"features": FEATURES[:40], "labels": {"x": np.arange(40) < 20, "n": np.arange(40) < 5}}
            | {"holdout": "x", "frequencies": "n"},
            "--frequencies is 0 for all that a run trains on",
        ),
        (
            ReferentialGame,
            {"features": FEATURES[:40], "labels": {"x": np.arange(40) < 20, "n": np.eye(40)[0]}}
            | {"holdout": "x", "frequencies": "n"},
            "--frequencies is 0 for all that a run trains on",
        ),
        (
            ReferentialGame,
            {"features": FEATURES[[0] * 70 + [1] * 30], "candidates": 40},
            "--candidates",
        ),
        (
            ReferentialGame,
            {"features": FEATURES[[0] * 99 + [1]]},
            "Identical objects stay on one side",
        ),
    ],
)
def test_a_split_that_cannot_be_played_is_refused(experiment, settings, message):
    with pytest.raises(emjax.Error, match=message):
        emjax.build(experiment, **settings)


def test_a_class_with_its_own_split_takes_no_other():
    class Diagonal(OneHot):
        def split(self, key):
            return np.arange(64) % 4 == 0

    with pytest.raises(emjax.Error, match="has its own split"):
        emjax.build(Diagonal, holdout="classes")


def test_a_column_of_a_table_is_refused_where_the_meanings_are_not_its_rows(tmp_path):
    class Own(emjax.OneHot):
        def meanings(self):
            return np.array(list(np.ndindex(3, 3)))[::-1]

    rows = (f"{a},{b},{a + 1}" for a, b in np.ndindex(3, 3))
    (tmp_path / "objects.csv").write_text("\n".join(["a,b,count", *rows]))
    with pytest.raises(emjax.Error, match=r"--frequencies=count is a column .* Own.meanings\(\)"):
        emjax.build(Own, objects=tmp_path / "objects.csv", frequencies="count")
