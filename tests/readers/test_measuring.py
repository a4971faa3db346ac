"""The flags and the output of `emjax measure`."""

import itertools
import json
import re
import subprocess
import sys

import pytest

import emjax
from emjax import metrics
from tests.readers.support import (
    CSV,
    MEANINGS,
    MESSAGES,
    measured,
    with_column,
    write,
)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({"meaning": "colour"}, "--meaning=colour: .* has no 'colour', only color, size, message"),
        ({"ignore": "size,id"}, "--ignore=size,id: .* has no 'id'"),
        ({"group_by": "seed"}, "--group_by=seed: .* has no 'seed'"),
        ({"message": "word"}, "--message=word: .* has no 'word'"),
        ({"meaning": "message"}, "also used otherwise"),
        ({"frequency": "color"}, "line 2: 'red' in 'color' is not a number"),
        ({"message": "size,message"}, "line 2: each column of --message should have one symbol"),
        ({"meaning_distance": "euclidean"}, "needs numbers"),
        ({"meaning_matrix": "x", "meaning_distance": "euclidean"}, "give one of them"),
    ],
)
def test_a_flag_that_does_not_fit_the_file_is_named(tmp_path, flags, message):
    with pytest.raises(emjax.Error, match=message):
        measured(write(tmp_path, CSV), **flags)


def test_flags_change_the_end_symbol_the_distance_and_the_sample(tmp_path, capsys):
    path = write(tmp_path, CSV)
    assert measured(path)["uniqueness"] == 1
    assert measured(path, eos="0")["message_entropy"] == pytest.approx(1.5)  # two are empty
    assert measured(path, topsim_rows=3)["topsim"] != measured(path)["topsim"]
    assert "sample of 3 rows" in capsys.readouterr().err

    shifted = ["abcd", "bcda", "abce", "xyzw"]
    path = write(tmp_path, with_column("word", shifted))
    flags = {"message": "word", "symbols": "letters", "ignore": "message"}
    found = [measured(path, message_distance=d, **flags)["topsim"] for d in ("edit", "hamming")]
    assert found[0] == metrics.topsim(MEANINGS, shifted, "hamming", "edit") != found[1]


def test_frequencies_the_mantel_test_and_segments_are_the_librarys(tmp_path):
    meanings = list(itertools.product(range(4), range(4)))
    messages = [[a, a, 9, 4 + b, 4 + b] + [8] * (a == 3) for a, b in meanings]
    counts = list(range(16, 0, -1))
    path = write(tmp_path, json.dumps({"meaning": meanings, "message": messages, "n": counts}))
    scores = measured(path, frequency="n", permutations=19, harris=True, seed=3)
    test = metrics.mantel(meanings, messages, permutations=19, seed=3)
    words, control = metrics.harris_segmentation(messages, seed=3)
    assert scores["length_frequency"] == metrics.length_frequency(messages, counts) < 0
    assert (scores["mantel_p"], scores["mantel_z"]) == pytest.approx(test[1:])
    assert scores["harris_cuts"] == sum(len(x) - 1 for x in words) / 16 > 0
    assert scores["harris_vocabulary"] == len(set().union(*words)) < scores["random_vocabulary"]
    assert scores["harris_topsim"] == metrics.topsim(meanings, words)
    assert scores["random_topsim"] == metrics.topsim(meanings, control)


def test_the_command_says_what_it_read_and_prints_each_metric_under_its_name(tmp_path):
    def run(*arguments):
        command = [sys.executable, "-m", "experiments.measure", *arguments]
        return subprocess.run(command, capture_output=True, text=True)

    path = write(tmp_path, CSV)
    description = (
        f"{path}: a table, 4 rows\n  meaning: color, size (2 attributes)\n  message: message\n"
        "  first row: meaning [red, 1], message [0, 7]\n"
    )
    done = run(path, "--json")
    scores = json.loads(done.stdout)
    assert done.stderr == description
    of_efficiency = {x for x in metrics.__all__ if hasattr(metrics.bottleneck, x)}
    assert set(metrics.__all__) - set(scores) == {"mantel", "harris_segmentation", *of_efficiency}
    assert scores["posdis"] == metrics.posdis(MEANINGS, MESSAGES)
    printed = run(path).stdout
    assert printed.startswith(description)
    assert re.search(rf"\| topsim +\| {scores['topsim']:.4f}", printed)

    path.write_text("1 2\n")
    scores = json.loads(run("--json", path).stdout)
    assert (scores["message_entropy"], scores["uniqueness"], "topsim" in scores) == (0, None, False)
    for arguments, message in {
        (): "Give a FILE",
        (path, path): "one FILE",
        ("no",): "No such",
    }.items():
        done = run(*arguments)
        assert (done.returncode, message in done.stderr, "Traceback" in done.stderr) == (2, 1, 0)


def test_the_command_needs_neither_jax_nor_pytorch(tmp_path):
    code = (
        "import sys, runpy; sys.modules['jax'] = sys.modules['torch'] = None\n"
        "runpy.run_module('experiments.measure', run_name='__main__')"
    )
    flags = [write(tmp_path, CSV), "--json", "--harris", "--permutations=9"]
    assert json.loads(subprocess.check_output([sys.executable, "-c", code, *flags]))["rows"] == 4
