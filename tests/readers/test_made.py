"""Files like those that researchers publish. Their right values are from SciPy and brute force."""

import itertools
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy
from rapidfuzz.distance import Levenshtein

import emjax
from data_prep import _photos
from emjax.readers.objects import read_objects
from emjax.readers.reading import Reading
from tests.readers.support import advice, described, measured

MADE = Path(__file__).with_name("made")
FEATURES = np.load(MADE / "base_features.npy")
LETTERS = {"symbols": "letters"}
OF_ANIMALS = LETTERS | {"meaning": "animal,action"}


def topsim(value):
    return pytest.approx(value, abs=1e-6)


@pytest.mark.parametrize(
    ("name", "flags", "column", "expected"),
    [
        ("r_table_language.txt", {}, "topsim", 0.599595),
        ("r_table_language.txt", {}, "rows", 9),
        ("r_short_header.tsv", {}, "topsim", 0.599595),
        ("commas_in_text.csv", {}, "distinct_messages", 4),
        ("eos_tail.txt", {}, "topsim", 0.599595),
        ("base_language.csv", {"meaning_matrix": MADE / "matrix_header.csv"}, "topsim", 0.086080),
        ("generation_columns.csv", OF_ANIMALS | {"message": "3"}, "topsim", 0.680139),
        ("repeated_header.csv", OF_ANIMALS | {"message": "late"}, "topsim", 0.512452),
        ("hyphen_symbols.csv", {}, "topsim", 0.481393),
        ("nested_pairs.json", {}, "topsim", 0.599595),
        ("arrow_attributes.txt", {"eos": "0"}, "topsim", 0.599595),
    ],
)
def test_an_ordinary_language(name, flags, column, expected):
    assert measured(MADE / name, **flags)[column] == topsim(expected)


@pytest.mark.parametrize(
    "name",
    [
        *("decimal_comma.csv", "named_features.csv", "word_vectors.txt"),
        *("torch_sequence.pt", "array_per_object.npz", "labels_key.pt"),
    ],
)
def test_ordinary_features(name):
    np.testing.assert_allclose(described(MADE / name)["features"].values[:, 0], FEATURES, atol=1e-6)


@pytest.mark.parametrize("name", ["r_table_labels.txt", "one_label_column.csv", "labels_key.pt"])
def test_ordinary_labels(name):
    labels = described(FEATURES, MADE / name)["labels"]
    assert (labels.codes.shape, list(map(len, labels.legend.values))) == ((12, 1), [3])


@pytest.mark.parametrize(
    ("name", "shape"), [("r_row_names.csv", (9, 2)), ("split_objects.json", (16, 2))]
)
def test_ordinary_objects(name, shape):
    assert read_objects(MADE / name).rows.shape == shape


def test_float_pictures_keep_their_brightness():
    for path in MADE.glob("dark_pictures/*/*.tif"):
        with _photos.Image.open(path) as image:
            real = 255 * np.asarray(image)
        np.testing.assert_allclose(_photos.load(path, 16)[..., 0], real, atol=0.51)


@pytest.mark.parametrize(
    ("name", "cause", "answers"),
    [
        ("trial_column.csv", "'trial' .* 'correct' ", [0.330441, 0.599595]),
        ("letters.csv", "line 2: .*its letters or its words", [0.770904, None]),
    ],
)
def test_both_answers_to_a_doubt_work(name, cause, answers):
    offers = advice(lambda: measured(MADE / name), cause)
    assert [measured(MADE / name, **flags)["topsim"] for flags in offers] == topsim(answers)


def test_pooled_generations_are_told_apart():
    as_attribute, apart = advice(lambda: measured(MADE / "pooled.csv"), "'generation' ")
    assert measured(MADE / "pooled.csv", **as_attribute)["topsim"] == topsim(0.148525)
    assert measured(MADE / "pooled.csv", **apart)[1]["topsim"] == topsim(0.599595)


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("row_numbers.txt", "'1' counts the rows"),
        ("class_column.csv", "'class' is named like a class"),
        ("id_feature.parquet", "'id' counts the rows"),
    ],
)
def test_a_column_that_may_be_no_feature(name, cause):
    without, with_it = advice(lambda: described(MADE / name), cause)
    found = described(MADE / name, **without)["features"].values[:, 0]
    np.testing.assert_allclose(found, FEATURES, atol=1e-6)
    assert described(**with_it)["features"].shape == (12, 5)


def test_features_beside_an_index_and_text_are_reached_by_following_the_advice():
    path = MADE / "chart_features.tsv"
    (flags,) = advice(lambda: described(path), "line 2: 'A' in 'row' is not a number")
    flags, _ = advice(lambda: described(path, **flags), "'#chip' counts the rows")
    found = described(path, **flags)["features"]
    assert found.shape == (12, 3)
    assert found == described(path, meaning="x,y,z")["features"]
    assert found == described(f"{path}:x,y,z")["features"]


def test_an_error_in_a_cell_is_refused_with_its_line():
    with pytest.raises(emjax.Error, match="line 7: '#N/A'"):
        described(MADE / "error_cell.csv")


def test_blanks_are_values_on_request():
    path = MADE / "blank_cells.tsv"
    (flags,) = advice(lambda: read_objects(path, Reading(ignore="item")), "line 2: 'wet' is blank")
    assert read_objects(path, Reading(ignore="item", **flags)).rows.shape == (8, 3)


def test_points_and_meanings_of_several_lengths_are_reached_by_following_the_advice():
    path, flags = MADE / "points.txt", LETTERS | {"message": "1", "meaning_distance": "euclidean"}
    _, as_two = advice(lambda: measured(path, **flags), "line 1: '46,111' may be one number or two")
    assert measured(path, **flags, **as_two)["topsim"] == topsim(-0.019870)
    path = MADE / "ragged_meanings.csv"
    (flags,) = advice(lambda: measured(path, message="utterance"), "line 4: the meaning has 2")
    assert measured(path, message="utterance", **flags)["topsim"] == topsim(0.963636)


def from_a_grid():
    grid = pd.read_csv(MADE / "message_grid.txt", sep="\t", index_col=0).dropna(axis=1)
    return list(np.ndindex(grid.shape)), grid.to_numpy().ravel()


def from_a_lexicon():
    lexicon = json.loads((MADE / "lexicon.json").read_text())
    return [key.split("_") for key in lexicon], list(lexicon.values())


def from_file_names():
    table = pd.read_csv(MADE / "file_name_meaning.csv")
    return table.picture.str.extract(r"/(\w+)_(\w+)\."), table.word


@pytest.mark.parametrize(
    ("name", "flags", "cause", "in_python", "expected"),
    [
        ("message_grid.txt", {}, "no column named 'message'", from_a_grid, 0.773865),
        ("lexicon.json", {}, 'no "message"', from_a_lexicon, 0.770904),
        ("file_name_meaning.csv", {"message": "word"}, "joined within", from_file_names, 0.770904),
    ],
)
def test_a_rare_shape_is_sent_through_python(name, flags, cause, in_python, expected):
    with pytest.raises(emjax.Error, match=rf"{cause}.*emjax\.measure\(meanings, messages\)"):
        measured(MADE / name, **LETTERS, **flags)
    assert emjax.measure(*in_python(), **LETTERS)["topsim"] == topsim(expected)


def test_a_matrix_with_gaps_and_another_container_are_sent_through_python():
    with pytest.raises(emjax.Error, match=r"line 1: distance 5 is NaN.*spearmanr.*omit"):
        measured(MADE / "gaps_language.csv", **LETTERS, meaning_matrix=MADE / "gaps_matrix.txt")
    words = pd.read_csv(MADE / "gaps_language.csv").message
    edits = [Levenshtein.distance(*pair) for pair in itertools.combinations(words, 2)]
    yours = np.loadtxt(MADE / "gaps_matrix.txt")[np.triu_indices(9, 1)]
    assert scipy.stats.spearmanr(yours, edits, nan_policy="omit").statistic == topsim(0.485791)

    with pytest.raises(emjax.Error, match=r"a MATLAB file.*scipy\.io\.loadmat"):
        described(MADE / "other_container.mat")
    arrays = scipy.io.loadmat(MADE / "other_container.mat").values()
    assert described(next(x for x in arrays if np.ndim(x) == 2))["features"].shape[0] == 12
