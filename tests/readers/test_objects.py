import io
import itertools
import json

import jax
import numpy as np
import pandas as pd
import pytest

import emjax
from emjax import ILMSymbolic, OneHot
from emjax.api.interpreting import interpret
from emjax.authoring.assembly import assemble
from emjax.readers.objects import read_objects
from emjax.readers.reading import Reading
from tests.readers import support

COLORS, SIZES = ["blue", "café", "red"], ["2", "10"]
ROWS = [f"{color},{size}" for color, size in itertools.product(COLORS, SIZES)]
CSV = "\n".join(["color,size", *ROWS, ""])


def write(tmp_path, content):
    return support.write(tmp_path, content, "objects.csv")


SAVED = {
    "clean": CSV,
    "repeated and reordered": "\n".join(["color,size", *ROWS[::-1], "red,2.0", *ROWS]),
    "excel": ("My objects;\r\n;\r\n" + CSV.replace(",", ";").replace("\n", "\r\n")).encode(
        "cp1252"
    ),
    "unicode text": CSV.replace(",", "\t").encode("utf-16"),
    "title and spaces": "My objects\n\n" + CSV.replace(",", " , "),
    "a title as wide": "Made on May 1, 2026\n" + CSV,
    "spaces": CSV.replace(",", " "),
    "index": "\n".join([",color,size", *(f"{i},{row}" for i, row in enumerate(ROWS))]),
    **{
        f"json, {orient}": pd.read_csv(io.StringIO(CSV)).to_json(orient=orient, indent=1)
        for orient in ("records", "columns", "index", "split", "table")
    },
    "json lines": pd.read_csv(io.StringIO(CSV)).to_json(orient="records", lines=True),
    "json columns": json.dumps(pd.read_csv(io.StringIO(CSV)).to_dict("list")),
    "parquet": pd.read_csv(io.StringIO(CSV)).to_parquet(),
}


@pytest.mark.parametrize("name", SAVED)
def test_however_it_was_saved_it_is_the_same_table(tmp_path, name):
    table = read_objects(write(tmp_path, SAVED[name]))
    assert table.legend == (["color", "size"], [COLORS, SIZES])
    np.testing.assert_array_equal(table.rows, list(np.ndindex(3, 2)))
    assert table == read_objects(write(tmp_path, CSV))
    assert table != read_objects(write(tmp_path, CSV.replace("red,10\n", "")))


def test_eggs_integers(tmp_path):
    table = read_objects(write(tmp_path, "2 1 0\n0 1 5\n2 1 0\n"))
    assert table.legend.values == [["0", "2"], ["1"], ["0", "5"]]
    assert table.rows.tolist() == [[0, 0, 1], [1, 0, 0]]

    rows = np.array([[2, 1, 0], [0, 1, 5]])
    for save in (np.save, np.savez, np.savetxt, lambda *x: np.savetxt(*x, header="my objects")):
        save(stream := io.BytesIO(), rows)
        assert read_objects(write(tmp_path, stream.getvalue())) == table
    assert read_objects(write(tmp_path, json.dumps(rows.tolist()))) == table
    np.savetxt(path := tmp_path / "named.txt", rows, header="a b c")
    assert read_objects(path).legend == (["a", "b", "c"], table.legend.values)


def test_flags_choose_the_columns_and_the_encoding(tmp_path, capsys):
    named = "\n".join(["имя,color,size", *(f"n{i},{row}" for i, row in enumerate(ROWS))])
    expected = read_objects(write(tmp_path, CSV.replace("é", "e")))
    path = write(tmp_path, named.replace("é", "e").encode("cp1251"))
    for flags in ({"ignore": "имя"}, {"meaning": ["color", "size"]}):
        for experiment in (OneHot, ILMSymbolic):
            assert fitted(experiment, objects=path, encoding="cp1251", **flags).objects == expected
    said = "meaning: color, size (2 attributes)\n  left out: имя\n  first row: meaning [blue, 2]"
    assert said in capsys.readouterr().err
    with pytest.raises(emjax.Error, match="--ignore needs --objects"):
        emjax.build(OneHot, ignore="name")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("1 0 . 2 1 . 1\n", "line 1: this is a round of EGG's discrimination game"),
        ("1 0\n2 1\n1 0 2\n", "line 3: there are 3 cells, and most rows have 2"),
        ("a b\nred box\nred pin\ntan box\n", "line 1: this may name one column or 2"),
        ("Made in May, 2026 AD\na,b\nx,y\nx,z\nw,y\nw,z\n", "line 2: this may be the header"),
        (CSV + "green,\n", "line 8: 'size' is blank"),
    ],
)
def test_what_is_ambiguous_is_named_with_its_file_and_line(tmp_path, content, message):
    with pytest.raises(emjax.Error, match=rf"objects\.csv, {message}"):
        read_objects(write(tmp_path, content))


@pytest.mark.parametrize(
    ("content", "cause", "attributes"),
    [
        ("a b\nred box\nred pin\ntan box\n", "one column or 2", [["a b"], ["a", "b"]]),
        ("p,q\na,b\nx,y\nx,z\nw,y\nw,z\n", "may be the header", [["a", "b"], ["p", "q"]]),
    ],
)
def test_both_answers_to_a_doubt_about_the_header_work(tmp_path, content, cause, attributes):
    path = write(tmp_path, content)
    offers = support.advice(lambda: read_objects(path), cause)
    assert [read_objects(path, Reading(**x)).legend.attributes for x in offers] == attributes


def grid(tmp_path, sizes, step=1):
    lines = (" ".join(map(str, row)) for row in list(np.ndindex(sizes))[::step])
    return write(tmp_path, "\n".join(lines))


def fitted(experiment, **given):
    (job,) = interpret(experiment, None, given).jobs
    return experiment(**job.settings.by_name)


@pytest.mark.parametrize(
    ("sizes", "step", "candidates", "held"),
    [((2, 2), 1, 2, 1), ((5, 4), 1, 5, 2), ((3,) * 5, 3, 16, 10), ((40, 30), 1, 16, 128)],
)
def test_defaults_are_what_the_table_allows(tmp_path, sizes, step, candidates, held):
    path = grid(tmp_path, sizes, step)
    assert fitted(OneHot, objects=path).candidates == candidates
    point = fitted(ILMSymbolic, objects=path)
    assert point.holdout_size == held
    assert (point.most_shared > 2) == (len(sizes) == 5)
    split = jax.vmap(assemble(point).learner.game.split, (0, None))
    keys = jax.random.split(jax.random.key(0), 20)
    assert (
        jax.jit(split)(keys, assemble(point).inputs.read()).train.size.min()
        >= len(point.meanings()) / 8
    )


def test_settings_that_a_table_does_not_allow_are_refused(tmp_path):
    with pytest.raises(emjax.Error, match=r"--candidates=9 is more than the 5 .* from --objects"):
        fitted(OneHot, objects=grid(tmp_path, (5, 4)), candidates=9)
    with pytest.raises(emjax.Error, match="--most_shared=2 would leave about 0"):
        fitted(ILMSymbolic, objects=grid(tmp_path, (3,) * 5), holdout_size=100, most_shared=2)
    with pytest.raises(emjax.Error, match="has 3 distinct objects"):
        fitted(OneHot, objects=grid(tmp_path, (3,)))


@pytest.mark.parametrize(
    ("experiment", "settings"),
    [
        (OneHot, {"arch": "lstm", "learning_rate": 3e-3, "baseline": "batch_mean"}),
        (ILMSymbolic, {"generations": 1, "message_length": 3, "batch_size": 16}),
    ],
    ids=["onehot", "ilm_symbolic"],
)
@pytest.mark.slow
def test_agents_learn_a_table_whose_file_may_then_move_but_not_change(
    tmp_path, experiment, settings
):
    rows = [f"{a},{b}" for a in "abcdef" for b in "xyz"]
    path = write(tmp_path, "\n".join(["first,second", *rows, *rows]))
    settings = settings | {"width": 32, "steps": 800, "seeds": 2, "workdir": tmp_path / "run"}
    results = emjax.train(experiment, objects=path, **settings).rows
    assert all(row["train_acc"] > 0.7 and row["values"] is None for row in results)
    lines = sorted(tmp_path.glob("run/languages/*"))[0].read_text().splitlines()
    assert [tuple(json.loads(line)["meaning"]) for line in lines] == list(np.ndindex(6, 3))

    moved = path.rename(tmp_path / "moved, renamed.csv")
    speaker, listener = emjax.load(tmp_path / "run", seed=0)
    with pytest.raises(emjax.Error, match=r"from 0 to \[5, 2\]"):
        speaker([[0, 3]])
    if experiment is ILMSymbolic:
        assert listener(list(np.ndindex(4, 4, 4)))[:, 1].max() == 2
    again = emjax.train(experiment, objects=moved, **settings).rows
    assert [row["train_acc"] for row in again] == [row["train_acc"] for row in results]
    moved.write_text(moved.read_text().replace("a,", "g,"))
    with pytest.raises(emjax.Error, match="it was made with --objects=table_"):
        emjax.train(experiment, objects=moved, **settings)
