"""Small files that are easy to misread. Their right values are from SciPy and brute force."""

import csv
from pathlib import Path

import numpy as np
import pytest

import emjax
from emjax.api.measuring import report
from emjax.readers.objects import read_objects
from emjax.readers.reading import Reading
from tests.readers.support import advice, measured

SAMPLES = Path(__file__).with_name("samples")
BARE = {"message_entropy": 2.947703, "uniqueness": 0.875}
N = BARE | {"topsim": 0.537038, "posdis": 0.576932, "bosdis": 0.716894}
WORDS = {"message": "Word", "group_by": "Language", "symbols": "letters"}


@pytest.mark.parametrize(
    ("name", "flags", "expected"),
    [
        ("own_jsonl_as_csv.csv", {}, {"topsim": 1}),
        ("tensor_shared.csv", {}, {"topsim": 1}),
        ("two_letter_words.csv", {"symbols": "letters"}, {"topsim": 1, "posdis": 1, "bosdis": 1}),
        ("extra_columns.csv", {"meaning": "color,shape"}, N),
        ("extra_columns.csv", {"ignore": "trial,correct"}, N),
        ("pairs.jsonl", {}, N),
        ("corpus.json", {}, BARE),
        ("savetxt_header.txt", {}, {"rows": 16, "message_entropy": 4}),
        ("onehot_dump.txt", {"eos": "0"}, N),
        ("onehot_dump.txt", {"eos": "0", "one_hot": "no"}, {"posdis": 0.159}),
        ("real_valued.txt", {"eos": "0"}, {"topsim": 0.951621, "posdis": None}),
        ("real_valued.txt", {"eos": "0", "meaning_distance": "euclidean"}, {"topsim": 0.951621}),
        ("other_key.jsonl", {}, N),
        ("other_key.jsonl", {"meaning": "sender_input"}, N),
        ("validation_events_log.txt", {"eos": "0"}, N),
        ("nested.json", {"eos": "0"}, N),
        ("lengths.jsonl", {"message_distance": "edit_over_mean"}, {"topsim": 0.688441}),
        ("lengths.jsonl", {"message_distance": "edit_over_longer"}, {"topsim": 0.723118}),
    ],
)
def test_each_has_its_right_value(name, flags, expected):
    scores = measured(SAMPLES / name, **flags)
    digits = 1e-3 if "one_hot" in flags else 1e-6
    assert {key: scores[key] for key in expected} == pytest.approx(expected, abs=digits)


def test_word_lists_have_a_result_for_each_language(tmp_path):
    path = SAMPLES / "word_lists.csv"
    with pytest.raises(emjax.Error, match=r"Language, Shape, Angle, Word. .*--message"):
        measured(path)
    found = {each["Language"]: each["topsim"] for each in measured(path, **WORDS)}
    assert found == pytest.approx({"one": 0.834965, "two": -0.027227}, abs=1e-6)
    assert "| two      | -0.0272" in report(str(path), **WORDS)

    rows = list(csv.DictReader(path.read_text().splitlines()))
    shape, angle = (np.array([float(row[name]) for row in rows]) for name in ("Shape", "Angle"))
    turn = abs(angle[:, None] - angle)
    matrix = (shape[:, None] != shape) + np.minimum(turn, 360 - turn) / 180
    structure = WORDS | {"message_distance": "edit_over_longer", "correlation": "pearson"}
    for save, name in ((np.save, "distances.npy"), (np.savetxt, "distances.txt")):
        save(tmp_path / name, matrix)
        results = measured(path, meaning_matrix=tmp_path / name, **structure)
        assert [x["topsim"] for x in results] == pytest.approx([0.949994, -0.054277], abs=1e-6)
    for wrong, message in ((matrix[:8, :8], "for 16 rows"), (np.triu(matrix), "symmetric")):
        np.save(tmp_path / "wrong.npy", wrong)
        with pytest.raises(emjax.Error, match=f"--meaning_matrix=.*{message}"):
            measured(path, meaning_matrix=tmp_path / "wrong.npy", **structure)


@pytest.mark.parametrize("name", ["named_objects.csv", "headerless_objects.csv"])
def test_a_column_of_names_is_an_attribute_or_not_as_the_user_says(name):
    offers = advice(lambda: read_objects(SAMPLES / name), "differs in nearly every row")
    counted, left_out = (read_objects(SAMPLES / name, Reading(**x)).rows for x in offers)
    assert counted.shape[1] - 1 == left_out.shape[1] >= 3


def test_an_array_of_records_is_its_objects():
    table = read_objects(SAMPLES / "o_array.json")
    assert table.legend.attributes == ["color", "shape"]
    assert table.rows.tolist() == [list(row) for row in np.ndindex(4, 4)]
