import itertools
import json
import math
import subprocess
import sys
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from scipy.spatial.distance import pdist
from scipy.stats import spearmanr

from emjax import metrics

# The expected values are those of the metric functions in EGG and neural-ilm.
CASES = json.loads((Path(__file__).parent / "cases.json").read_text())


def levenshtein(a, b):
    if not a or not b:
        return len(a) + len(b)
    return min(
        levenshtein(a[1:], b) + 1,
        levenshtein(a, b[1:]) + 1,
        levenshtein(a[1:], b[1:]) + (a[0] != b[0]),
    )


@pytest.mark.parametrize("convert", [list, np.array])
@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_agrees_with_other_implementations(case, convert):
    meanings, messages = convert(case["meanings"]), convert(case["messages"])
    found = {
        "topsim_hamming_hamming": metrics.topsim(meanings, messages, "hamming", "hamming"),
        "topsim_hamming_edit": metrics.topsim(meanings, messages),
        "posdis": metrics.posdis(meanings, messages),
        "bosdis_all_symbols": metrics.bosdis(meanings, messages),
        "bosdis_without_symbol_0": metrics.bosdis(meanings, messages, ignore_symbol=0),
        "message_entropy_bits": metrics.message_entropy(messages),
        "uniqueness": metrics.uniqueness(messages),
    }
    expected = {name: math.nan if x is None else x for name, x in case["expected"].items()}
    assert found == pytest.approx(expected, abs=1e-5, nan_ok=True)


@pytest.mark.parametrize("seed", range(3))
def test_cosine_and_edit_topsim_on_unequal_lengths_matches_brute_force(seed):
    rng = np.random.default_rng(seed)
    meanings = rng.integers(4, size=(30, 3))
    messages = [[*row, 0][: rng.integers(5)] for row in meanings.tolist()]
    cosine = pdist(np.eye(4)[meanings].reshape(30, -1), "cosine").round(9)
    edit = [levenshtein(a, b) for a, b in itertools.combinations(messages, 2)]
    expected = spearmanr(cosine, edit).statistic
    assert metrics.topsim(meanings, messages, "cosine") == pytest.approx(expected, abs=1e-12)


@pytest.mark.parametrize(
    ("length", "vocab"), [(3, 3), (3, 500), (9, 3)], ids=["subsets", "sparse subsets", "tiles"]
)
def test_hamming_topsim_matches_scipy(length, vocab):
    rng = np.random.default_rng(0)
    meanings = rng.integers(5, size=(1300, 3))
    messages = rng.integers(vocab, size=(1300, length))
    messages[:, 0] = meanings[:, 0]
    expected = spearmanr(pdist(meanings, "hamming"), pdist(messages, "hamming")).statistic
    found = metrics.topsim(meanings, messages, message_distance="hamming")
    assert found == pytest.approx(expected, abs=1e-12)


def test_topsim_memory_does_not_grow_with_the_pairs():
    def peak(n):
        rows = np.random.default_rng(0).integers(9, size=(n, 3))
        tracemalloc.start()
        metrics.topsim(rows, rows)
        used = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return used

    assert peak(6300) < 1.2 * peak(2100)  # nine times the pairs


def test_padding_is_a_symbol_of_its_own():
    meanings = list(itertools.product(range(2), range(3)))
    ragged = [[a] + [[], [0], [-1]][b] for a, b in meanings]
    padded = [[a, ["pad", 0, -1][b]] for a, b in meanings]
    assert metrics.posdis(meanings, ragged) == pytest.approx(1)
    assert metrics.topsim(meanings, ragged, message_distance="hamming") == pytest.approx(1)
    assert metrics.uniqueness(ragged) == 1
    assert metrics.bosdis(meanings, ragged) == pytest.approx(
        metrics.bosdis(meanings, padded, ignore_symbol="pad")
    )


def test_words_strings_and_device_arrays_are_categorical():
    import jax.numpy as jnp

    meanings = list(itertools.product(["red", "blue", "green"], ["box", "ball"]))
    assert metrics.topsim(meanings, [a[0] + b[1] for a, b in meanings]) == pytest.approx(1)
    rows = jnp.array(list(itertools.product(range(3), range(3))))
    assert metrics.posdis(rows, list(rows)) == pytest.approx(1)


@pytest.mark.parametrize("n", [0, 1])
def test_too_few_rows_are_undefined(n):
    rows = [[0, 1]] * n
    for measure in (metrics.topsim, metrics.posdis, metrics.bosdis):
        assert math.isnan(measure(rows, rows))
    assert math.isnan(metrics.uniqueness(rows))


def test_empty_messages():
    meanings, silence = [[0, 0], [0, 1], [1, 1]], [[], [], []]
    assert math.isnan(metrics.topsim(meanings, silence))
    assert math.isnan(metrics.posdis(meanings, silence))
    assert metrics.uniqueness(silence) == metrics.message_entropy(silence) == 0


@pytest.mark.parametrize("measure", [metrics.topsim, metrics.posdis, metrics.bosdis])
def test_malformed_input_is_refused(measure):
    with pytest.raises(ValueError, match="2 meanings but 1 messages"):
        measure([[0, 0], [0, 1]], [[0]])
    with pytest.raises(ValueError, match="same number of attributes"):
        measure([[0, 0], [0]], [[0], [1]])
    with pytest.raises(ValueError, match="flat sequence"):
        measure([[0, 0], [0, 1]], np.zeros((2, 2, 2)))


def test_unknown_distances_are_refused():
    with pytest.raises(ValueError, match="meaning_distance"):
        metrics.topsim([[0]], [[0]], meaning_distance="nearest")
    with pytest.raises(ValueError, match="message_distance"):
        metrics.topsim([[0]], [[0]], message_distance="cosine")


def test_metrics_work_without_jax():
    code = (
        "import sys; sys.modules['jax'] = sys.modules['absl'] = None\n"
        "from emjax.metrics import topsim\n"
        "print(topsim([[0, 0], [0, 1], [1, 1]], ['aa', 'ab', 'bb']))"
    )
    assert float(subprocess.check_output([sys.executable, "-c", code])) == pytest.approx(1)
