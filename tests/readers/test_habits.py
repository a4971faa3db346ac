"""A table is the same in every habit of saving it, for every flag that takes a file."""

import csv
import gzip
import tracemalloc

import numpy as np
import pandas as pd
import pytest

import emjax
from emjax import metrics
from emjax.readers.matrices import read_distances
from emjax.readers.objects import read_objects
from emjax.readers.reading import Reading
from emjax.readers.roles import Wanted
from emjax.support import command
from emjax.support.settings import Spec
from tests.readers.support import advice, described, measured, read, saved, write

QUOTED = {"quoting": csv.QUOTE_NONNUMERIC}


def with_row_names(frame):
    return frame.set_axis([f"item {i}" for i in range(len(frame))])


def as_r(frame, sep, decimal="."):
    """R's write.table quotes all text, and has no name for the names of the rows."""
    numbered = frame.set_axis([str(i + 1) for i in range(len(frame))])
    rows = numbered.to_csv(sep=sep, index_label=False, **QUOTED)
    return rows.replace(".", decimal)


def as_markdown(frame):
    rows = [list(frame), ["---"] * frame.shape[1], *frame.astype(str).to_numpy().tolist()]
    return "".join(f"| {' | '.join(row)} |\n" for row in rows)


HABITS = {
    "plain": lambda x: x.to_csv(index=False),
    "pandas' index": lambda x: x.to_csv(),
    "an index out of order": lambda x: x.set_axis(np.arange(len(x))[::-1] * 3).to_csv(),
    "row names": lambda x: with_row_names(x).to_csv(**QUOTED),
    "tabs": lambda x: x.to_csv(sep="\t", index=False),
    "all quoted": lambda x: x.to_csv(index=False, quoting=csv.QUOTE_ALL),
    "R's table": lambda x: as_r(x, " "),
    "R's table, with decimal commas": lambda x: as_r(x, " ", ","),
    "R's tabs": lambda x: as_r(x, "\t"),
    "R's csv2": lambda x: x.to_csv(sep=";", decimal=","),
    "a title": lambda x: "Results of May\n\n" + x.to_csv(index=False),
    "a spreadsheet's title": lambda x: f"Run 3{',' * (x.shape[1] - 1)}\n" + x.to_csv(index=False),
    "comments": lambda x: "# Made by hand\n" + x.to_csv(index=False) + "# The end\n",
    "blank rows and columns": lambda x: x.to_csv(index=False).replace("\n", ",,\n\n"),
    "padded": lambda x: x.to_csv(index=False).replace(",", " , "),
    "Windows": lambda x: x.to_csv(index=False, lineterminator="\r\n").encode("cp1252"),
    "Excel's text": lambda x: x.to_csv(sep="\t", index=False).encode("utf-16"),
    "a byte-order mark": lambda x: x.to_csv(index=False).encode("utf-8-sig"),
    "gzipped": lambda x: gzip.compress(x.to_csv().encode()),
    "Markdown": as_markdown,
    "a workbook": lambda x: saved(x.to_excel, startrow=2, startcol=1),
    "Parquet": lambda x: with_row_names(x).to_parquet(),
    "JSON": lambda x: x.to_json(orient="records"),
    "JSON by columns": lambda x: x.to_json(),
}


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("habit", HABITS)
def test_every_flag_reads_back_the_same_values(tmp_path, habit, seed):
    rng = np.random.default_rng(seed)
    rows = int(rng.integers(20, 40))

    def stored(frame, name):
        return write(tmp_path, HABITS[habit](frame), name)

    colours = rng.choice(["red", "crème", "dark blue"], rows).tolist()
    objects = pd.DataFrame({"colour": colours, "size": rng.integers(4, size=rows)})
    said = [tuple(map(str, rng.integers(9, size=rng.integers(1, 5)))) for _ in range(rows)]
    language = HABITS[habit](objects.assign(message=list(map(" ".join, said))))
    assert read(tmp_path, language) == (list(map(tuple, objects.astype(str).to_numpy())), said)

    features = rng.normal(size=(rows, int(rng.integers(2, 6)))).round(3)
    weights = rng.random(rows).round(2)
    found = described(
        stored(pd.DataFrame(features).add_prefix("f"), "features"),
        stored(objects.assign(weight=weights), "labels"),
        Wanted(frequencies=["weight"]),
    )
    np.testing.assert_array_equal(found["features"].values[:, 0], np.float32(features))
    assert (
        found["labels"]
        == described(features, objects.assign(weight=weights), Wanted((), ["weight"]))["labels"]
    )
    table = read_objects(stored(objects, "objects"))
    assert table.legend == (["colour", "size"], [sorted(set(colours)), list("0123")])
    assert len(table.rows) == len(objects.drop_duplicates())

    distances = np.linalg.norm(features[:, None] - features, axis=-1).round(3)
    matrix = stored(pd.DataFrame(distances).add_prefix("m"), "matrix")
    np.testing.assert_allclose(read_distances(matrix, rows, Reading()), distances)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_a_flag_file_is_text_like_any_other(tmp_path, encoding):
    inner = write(tmp_path, "# A comment\r\n\r\n  --name=crème \r\n".encode(encoding), "inner")
    outer = write(tmp_path, f"--flagfile={inner}\n--size=2\n", "outer")
    specs = {"name": Spec("", ""), "size": Spec(0, "")}
    assert command._parse(["--flagfile", str(outer)], specs) == ([], {"name": "crème", "size": "2"})
    inner.write_text(f"--flagfile={outer}")
    with pytest.raises(emjax.Error, match="names itself"):
        command._parse([f"--flagfile={outer}"], specs)


def test_one_table_may_have_both_the_features_and_the_labels(tmp_path):
    features, classes = np.random.default_rng(0).normal(size=(9, 3)), np.arange(9) % 3
    path = write(tmp_path, pd.DataFrame(features).add_prefix("f").assign(kind=classes).to_csv())
    assert described(path, path, meaning="kind") == described(features, {"kind": classes})
    other = write(tmp_path, "kind,note\n" + "".join(f"{x},\n" for x in classes), "labels")
    assert described(path, other, ignore="note", meaning="kind").keys() == {"features", "labels"}


def test_the_sheet_is_the_one_that_has_the_columns_or_that_is_picked(tmp_path):
    language = pd.DataFrame({"colour": ["red", "tan", "red"], "message": ["1 2", "3", "1"]})
    with pd.ExcelWriter(path := tmp_path / "book.xlsx") as book:
        pd.DataFrame({"about": ["A pilot"]}).to_excel(book, sheet_name="Notes")
        language.to_excel(book, sheet_name="Said")
    assert measured(path)["rows"] == 3
    with pytest.raises(emjax.Error, match=r"the sheets Notes, Said. Pick one, as in .*:Notes"):
        read_objects(path)
    assert len(read_objects(f"{path}:Said", Reading(meaning="colour")).rows) == 2


@pytest.mark.parametrize(
    ("content", "cause", "rows"),
    [
        ("0,1,2\n5,3,1\n4,4,2\n7,0,1\n8,2,2\n", "line 1: this may be the header", [4, 5]),
        ("400,500\n0.5,1.5\n0.25,1.0\n0.75,2.5\n", "line 1: this may be the header", [3, 4]),
    ],
)
def test_a_first_row_that_may_be_a_header(tmp_path, content, cause, rows):
    path = write(tmp_path, content)
    offers = advice(lambda: described(path), cause)
    assert [described(path, **flags)["features"].shape[0] for flags in offers] == rows


def test_a_comma_that_may_mark_thousands_is_refused(tmp_path):
    path = write(tmp_path, 'a,b\n"1,250",3\n"12,000",4\n7,5\n')
    as_one, _ = advice(lambda: described(path), "line 2: '1,250' may be .*thousands")
    assert described(path, **as_one)["features"].values[:, 0, 0].tolist() == [1.25, 12, 7]


def test_word_vectors_may_have_any_word_and_a_count_above_them(tmp_path):
    vectors = np.random.default_rng(0).normal(size=(8, 3)).round(4)
    words = ["the", ",", '"', "1990", "#", "moss", "n't", "fern"]
    lines = [f"{x} {' '.join(map(str, own))}\n" for x, own in zip(words, vectors, strict=True)]
    for start in ("", "8 3\n"):
        assert described(write(tmp_path, start + "".join(lines))) == described(vectors)


def test_the_function_gives_what_the_command_gives(tmp_path):
    rng = np.random.default_rng(0)
    meanings, messages = rng.integers(3, size=(40, 2)), rng.integers(4, size=(40, 3))
    frame = pd.DataFrame(meanings, columns=["hue", "form"]).assign(
        message=[" ".join(map(str, x)) for x in messages], seed=np.arange(40) % 2, n=rng.random(40)
    )
    path, flags = write(tmp_path, frame.to_csv()), {"permutations": 9, "eos": 0}
    expected = measured(path, **flags | {"eos": "0"}, group_by="seed", frequency="n")
    assert expected[0]["tre"] > 0
    for meant, said in [
        (frame[["hue", "form"]], frame.message),
        (meanings, messages),
        (meanings.tolist(), pd.DataFrame(messages)),
    ]:
        assert (
            emjax.measure(meant, said, **flags, group_by=frame.seed, frequency=frame.n) == expected
        )
    matrix = abs(meanings[:, None] - meanings).sum(axis=-1)
    found = emjax.measure(None, messages, meaning_matrix=matrix)
    assert found["topsim"] == metrics.topsim(meanings, messages, matrix)
    with pytest.raises(emjax.Error, match="39 rows of meaning, for 40 messages"):
        emjax.measure(meanings[1:], messages)


def test_memory_grows_in_step_with_the_file(tmp_path):
    def peak(rows):
        frame = pd.DataFrame(np.random.default_rng(0).integers(9, size=(rows, 2)), columns=[*"ab"])
        content = frame.assign(message="1 2 3").to_csv()
        tracemalloc.start()
        assert len(read(tmp_path, content)[1]) == rows
        found = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return found

    peak(10)  # This imports what it needs.
    assert peak(20_000) < 12 * peak(2000)


def test_a_value_is_not_taken_for_the_header_that_would_drop_the_rows_above_it(tmp_path):
    content = "thing,word\n" + "".join(f"x,{x}\n" for x in ("a", "b", "c", "message", "d"))
    with pytest.raises(emjax.Error, match="has the columns thing, word"):
        read(tmp_path, content)


def test_a_first_object_with_a_mistake_in_it_is_not_taken_for_the_header(tmp_path):
    path = write(tmp_path, "family,size\nteal,about 1\n" + "plum,2\ngold,1\nteal,3\n" * 3)
    with pytest.raises(emjax.Error, match="line 2: 'size' has 'about 1'"):
        read_objects(path)


def test_a_class_beside_a_coarser_one_is_no_doubt():
    labels = {"species": np.arange(40) % 8, "family": np.arange(40) % 2}
    assert described(np.eye(40), labels)["labels"].legend.attributes == ["species", "family"]


def test_a_typeset_minus_is_a_minus(tmp_path):
    path = write(tmp_path, "a,b\n\N{MINUS SIGN}0.5,1.5\n2.5,3.5\n")
    assert described(path)["features"].values[0].tolist() == [[-0.5, 1.5]]
