import gzip
import json
import subprocess
import sys

import pytest

import emjax
from emjax import metrics
from emjax.catalog.measure import Measure
from emjax.readers import text
from emjax.readers.languages import read_language

MEANINGS = [("red", "1"), ("red", "2"), ("café", "1"), ("café", "2")]
MESSAGES = [("0", "7"), ("0", "8", "8"), ("2", "7"), ("2",)]
CSV = "color,size,message\nred,1,0 7\nred,2,0 8 8\ncafé,1,2 7\ncafé,2,2\n"
JSONL = "".join(
    json.dumps({"meaning": [color, int(size)], "message": list(map(int, said))}) + "\n"
    for (color, size), said in zip(MEANINGS, MESSAGES, strict=True)
)


def read(tmp_path, content):
    (path := tmp_path / "language.txt").write_bytes(
        content if isinstance(content, bytes) else content.encode()
    )
    return read_language(path)


def each_line(change, content=CSV):
    return "".join(change(i, line) + "\n" for i, line in enumerate(content.splitlines()))


SAVED = {
    "csv": CSV,
    "tsv": CSV.replace(",", "\t"),
    "semicolons": "sep=;\n" + CSV.replace(",", ";"),
    "bom and crlf": CSV.replace("\n", "\r\n").encode("utf-8-sig"),
    "cr": CSV.replace("\n", "\r"),
    "utf-16": CSV.encode("utf-16"),
    "utf-16 without a bom": CSV.encode("utf-16-be"),
    "windows-1252": CSV.encode("cp1252"),
    "decomposed accent": CSV.replace("é", "e\u0301", 1),
    "blank rows": CSV.replace("\n", "\n\n,,\n"),
    "titles": 'Message\nRun 3, the "best\n,,\n' + CSV,
    "stray spaces": CSV.replace(",", " , ").replace("8 8", "8\u00a0 8"),
    "header case": CSV.replace("message", "MESSAGE"),
    "quotes": each_line(lambda _, line: '"' + line.replace(",", '", "') + '"'),
    "trailing separators": each_line(lambda _, line: line + ",,"),
    "pandas index": each_line(lambda i, line: f"{i - 1 if i else ''},{line}"),
    "whole floats": CSV.replace(",1,", ",1.0,", 1).replace("2 7", "2.0 7.0"),
    "printed lists": CSV.replace("0 8 8", '"[0, 8, 8]"').replace("2 7", "[2 7]"),
    "joined files": CSV.replace("café,1", "\ufeffcolor,size,message\ncafé,1"),
    "json lines": JSONL,
    "json array": json.dumps(list(map(json.loads, JSONL.splitlines())), indent=2),
    "json lines, pasted": f"```json\n// run 3\n{JSONL}```",
    "json lines, zipped": gzip.compress(JSONL.encode()),
    "json lines, loosely": JSONL.replace("[0, 7]", '"0 7"').replace('"message', '"Message', 2),
}


@pytest.mark.parametrize("name", SAVED)
def test_however_it_was_saved_it_is_the_same_language(tmp_path, name):
    assert read(tmp_path, SAVED[name])[1:] == (MEANINGS, MESSAGES)


@pytest.mark.parametrize(
    ("value", "warning"), [("RED", "both 'RED' and 'red'"), ("n/a", "'n/a', which is taken as")]
)
def test_a_doubtful_value_is_kept_with_a_warning(tmp_path, capsys, value, warning):
    for content in (CSV, JSONL):
        assert read(tmp_path, content.replace("red", value, 1)).meanings[0] == (value, "1")
        assert warning in capsys.readouterr().err


def test_eggs_dump_after_its_log(tmp_path):
    dump = 'Namespace(a=1)\n{"loss": 0.1}\n1.0 0.5;3 0;1;1\n0.0 1.0;4 4 0;tensor(0);0\n'
    expected = [("1", "0.5"), ("0", "1")], [("3", "0"), ("4", "4", "0")]
    assert read(tmp_path, dump)[1:] == expected
    assert read(tmp_path, "input;message;output;gold\n" + dump.split("\n", 2)[2])[1:] == expected


@pytest.mark.parametrize("header", ["", "Message\n"])
def test_bare_messages_have_no_meanings(tmp_path, header):
    assert read(tmp_path, header + "0 7\n\n 0 8  8\n2 7\n2")[1:] == (None, MESSAGES)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (
            CSV.replace("red,2,", "red,"),
            "line 3: there are 2 cells, and the header in line 1 has 3",
        ),
        (CSV.replace("0 7", "0,7"), "line 2: there are 4 cells"),
        (CSV.replace("0 7", '"0,7"'), "line 2: .* separated by spaces"),
        (CSV.replace("red,2", ",2"), "line 3: 'color' has no value"),
        (CSV.replace("0 7", '"0 7'), "line 2: a quote is not closed"),
        (CSV.replace("size", "Color"), "line 1: two columns are named 'color'"),
        (CSV.replace("size", ""), "line 2: '1' is in column 2, which has no name"),
        (CSV.replace("message", "utterance"), "line 1: .* no header has a column named 'message'"),
        (CSV.replace(",", " "), "line 1: a table's columns need commas"),
        ("\na,message\n", "line 2: there are no rows"),
        (JSONL[:-5], "line 4: this is not one JSON object"),
        (JSONL.replace('"red", 2', '"red"'), "line 2: the meaning has 1 values, and line 1's 2"),
        (JSONL.replace('"red", 2', '"red", null'), 'line 2: "meaning" should be a list'),
        (JSONL + '{"message": [1]}', 'line 5: some lines have a "meaning"'),
        ("1 0;3 0;1;1\n1 0;3\n", "line 2: this is not input;message"),
        ("1 0 . 2 1 . 1\n", "line 1: this is a round of EGG's discrimination game"),
        (" \n", "is empty"),
        (b"PK\x03\x04\x14\x00\x00\x00", "is not text"),
        (gzip.compress(JSONL.encode(), mtime=0)[:-9], "cannot be read"),
    ],
)
def test_what_is_broken_is_named_with_its_file_and_line(tmp_path, content, message):
    with pytest.raises(emjax.Error, match=rf"language\.txt,? {message}"):
        read(tmp_path, content)


@pytest.mark.parametrize(("limit", "pack"), [("MOST_LINES", bytes), ("MOST_BYTES", gzip.compress)])
def test_a_file_past_the_limits_is_refused_even_if_zipped(tmp_path, monkeypatch, limit, pack):
    monkeypatch.setattr(text, limit, 500)
    assert len(read(tmp_path, pack(b"1 2\n" * 100)).messages) == 100
    with pytest.raises(emjax.Error, match="too large"):
        read(tmp_path, pack(b"1 2\n" * 600))


def test_flags_change_the_end_symbol_the_distance_and_the_sample(tmp_path, capsys):
    corpus = read(tmp_path, CSV)
    assert Measure().scores(corpus)["uniqueness"] == 1
    assert Measure(eos="0").scores(corpus)["message_entropy"] == pytest.approx(1.5)  # two are empty
    shifted = corpus._replace(messages=[tuple(m) for m in ("abcd", "bcda", "abce", "xyzw")])
    found = [Measure(message_distance=d).scores(shifted)["topsim"] for d in ("edit", "hamming")]
    assert found[0] == metrics.topsim(MEANINGS, shifted.messages, "hamming", "edit") != found[1]
    assert Measure(topsim_rows=3).scores(corpus)["topsim"] != Measure().scores(corpus)["topsim"]
    assert "sample of 3 rows" in capsys.readouterr().err


def test_the_command_prints_each_metric_under_its_functions_name(tmp_path):
    def run(*arguments):
        command = [sys.executable, "-m", "experiments.measure", *arguments]
        return subprocess.run(command, capture_output=True, text=True)

    (path := tmp_path / "a.csv").write_text(CSV, "utf-8")
    scores = json.loads(run(path, "--json").stdout)
    assert set(scores) == set(metrics.__all__)
    assert scores["posdis"] == metrics.posdis(MEANINGS, MESSAGES)
    assert f"| topsim          | {scores['topsim']:.4f}" in run(path).stdout

    path.write_text("1 2\n")
    assert json.loads(run("--json", path).stdout) == {"message_entropy": 0, "uniqueness": None}
    for arguments, message in {
        (): "Give a FILE",
        (path, path): "one FILE",
        ("no",): "No such",
    }.items():
        done = run(*arguments)
        assert (done.returncode, message in done.stderr, "Traceback" in done.stderr) == (2, 1, 0)
