import gzip
import json

import pytest

import emjax
from emjax.support import user_file
from tests.readers.support import (
    CSV,
    MEANINGS,
    MESSAGES,
    advice,
    each_line,
    read,
    with_column,
)

JSONL = "".join(
    json.dumps({"meaning": [color, int(size)], "message": list(map(int, said))}) + "\n"
    for (color, size), said in zip(MEANINGS, MESSAGES, strict=True)
)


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
    "commas": CSV.replace("0 8 8", '"0,8,8"').replace("2 7", '"2, 7"'),
    "end of file mark": CSV + "\x1a",
    "a title in braces": '{"lr": 0.1}\n' + CSV,
    "a title in brackets": "[run 3]\n" + CSV,
    "joined files": CSV.replace("café,1", "\ufeffcolor,size,message\ncafé,1"),
    "json lines": JSONL,
    "json array": json.dumps(list(map(json.loads, JSONL.splitlines())), indent=2),
    "json lines, pasted": f"```json\n// run 3\n{JSONL}```",
    "json lines, zipped": gzip.compress(JSONL.encode()),
    "json lines, loosely": JSONL.replace("[0, 7]", '"0 7"').replace('"message', '"Message', 2),
}


@pytest.mark.parametrize("name", SAVED)
def test_however_it_was_saved_it_is_the_same_language(tmp_path, name):
    assert read(tmp_path, SAVED[name]) == (MEANINGS, MESSAGES)


@pytest.mark.parametrize("content", [CSV, JSONL])
def test_two_spellings_are_one_value_or_two_as_the_user_says(tmp_path, content):
    content = content.replace("café", "RED", 1).replace("caf\\u00e9", "RED", 1)
    offers = advice(lambda: read(tmp_path, content), r"line \d: .* has both 'red' and 'RED'")
    assert [read(tmp_path, content, **flags)[0][2][0] for flags in offers] == ["red", "RED"]


@pytest.mark.parametrize(
    ("content", "cause", "kept"),
    [
        (CSV.replace("red", "n/a", 1), "line 2: 'color' has 'n/a'", ("n/a", "1")),
        (JSONL.replace("red", "#N/A", 1), "line 1: 'meaning 1' has '#N/A'", ("#N/A", "1")),
        (CSV + "Total,6,9\n", "line 6: 'color' has 'Total'", ("Total", "6")),
        (CSV.replace("red,1", "red,about 1"), "line 2: 'size' has 'about 1'", ("red", "about 1")),
    ],
)
def test_an_odd_value_is_kept_only_on_request(tmp_path, content, cause, kept):
    (flags,) = advice(lambda: read(tmp_path, content), cause)
    assert kept in read(tmp_path, content, **flags)[0]


def test_eggs_dump_after_its_log(tmp_path):
    dump = 'Namespace(a=1)\n{"loss": 0.1}\n1.0 0.5;3 0;1;1\n0.0 1.0;4 4 0;tensor(0);0\n'
    expected = [("1", "0.5"), ("0", "1")], [("3", "0"), ("4", "4", "0")]
    assert read(tmp_path, dump) == expected
    assert read(tmp_path, "input;message;output;gold\n" + dump.split("\n", 2)[2]) == expected


@pytest.mark.parametrize("header", ["", "Message\n"])
def test_bare_messages_have_no_meanings(tmp_path, header):
    assert read(tmp_path, header + "0 7\n\n 0 8  8\n2 7\n2") == (None, MESSAGES)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (
            CSV.replace("red,2,", "red,"),
            "line 3: there are 2 cells, and the header in line 1 has 3",
        ),
        (CSV.replace("0 7", "0,7"), "line 2: there are 4 cells"),
        (CSV.replace("0 7", '"[0, ..., 7]"'), "line 2: .* was printed with '...'"),
        (CSV.replace("0 7", '"[0, 7"'), "line 2: the list .* is not closed"),
        (CSV.replace("0 7", '"[0, None, 7]"'), "line 2: symbol 2 of the message is missing"),
        (JSONL.replace("[0, 7]", "null"), "line 1: the message has no value"),
        (JSONL.replace("[0, 8, 8]", "[[0, 8]]"), "line 1: the message should be one list"),
        (JSONL + "[1, 2]", "line 5: this should be a record"),
        ("[1, 2]\n[3, 4\n[5, 6]", "line 2: the list .* is not closed"),
        (CSV.replace("red,2", ",2"), "line 3: 'color' is blank"),
        (CSV.replace("0 7", '"0 7'), "line 2: a quote is not closed"),
        (CSV.replace("red,2", "# red,2"), "line 3: this may be a comment"),
        (CSV.replace("message", "utterance"), "has no column named 'message'"),
        (CSV.replace(",", " "), "line 2: there are 4 cells.* needs quotes"),
        ("\na,message\n", "line 2: there are no rows"),
        (JSONL[:-5], "line 4: this is not JSON"),
        (JSONL.replace('"red", 2', '"red"'), "line 2: the meaning has 1 values, and line 1's 2"),
        (JSONL.replace('"red", 2', '"red", null'), "line 2: 'meaning 2' is blank"),
        (JSONL + '{"message": [1]}', "line 5: 'meaning' has no value"),
        ("1 0;3 0;1;1\n1 0;3\n", "line 2: this is not input;message"),
        ("1 0 . 2 1 . 1\n", "line 1: this is a round of EGG's discrimination game"),
        (" \n", "is empty"),
        (b"PK\x03\x04\x14\x00\x00\x00", "cannot be read"),
        (b"\x89PNG\r\n\x1a\n" + bytes(range(256)), "is not text"),
        (b"\x80\x04K\x01.", "is a pickle"),
        (gzip.compress(JSONL.encode(), mtime=0)[:-9], "cannot be read"),
    ],
)
def test_what_is_broken_is_named_with_its_file_and_line(tmp_path, content, message):
    with pytest.raises(emjax.Error, match=rf"language\.txt,? {message}"):
        read(tmp_path, content)


@pytest.mark.parametrize(("limit", "pack"), [("MOST_LINES", bytes), ("MOST_BYTES", gzip.compress)])
def test_a_file_past_the_limits_is_refused_even_if_zipped(tmp_path, monkeypatch, limit, pack):
    monkeypatch.setattr(user_file, limit, 500)
    assert len(read(tmp_path, pack(b"1 2\n" * 100))[1]) == 100
    with pytest.raises(emjax.Error, match="too large"):
        read(tmp_path, pack(b"1 2\n" * 600))


def test_encoding_overrules_the_guess(tmp_path):
    content = CSV.replace("café", "синий").encode("cp1251")
    assert read(tmp_path, content, encoding="cp1252")[0][2][0] != "синий"
    assert read(tmp_path, content, encoding="cp1251")[0][2][0] == "синий"
    with pytest.raises(emjax.Error, match=r"line 4: this is not utf-8\. Name it with --encoding"):
        read(tmp_path, content, encoding="utf-8")
    for name in ("klingon", "hex"):
        with pytest.raises(emjax.Error, match=f"--encoding={name} is unknown"):
            read(tmp_path, content, encoding=name)


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
@pytest.mark.parametrize("value", ["señor", "€", "Ørn", "crème"])
def test_one_accent_is_enough_even_at_the_end_of_a_long_file(tmp_path, encoding, value):
    for rows in (1, 30_000):
        content = "color,message\n" + "red,1 2\n" * rows + f"{value},3\n"
        assert read(tmp_path, content.encode(encoding))[0][-1] == (value,)


@pytest.mark.parametrize(
    "symbols", ["[CLS] a", "[UNK]", "( a b )", "[a] [b]", "# a", "1. 2.", "{ a }", "[ a"]
)
def test_symbols_that_look_like_lists_or_comments_stay_symbols(tmp_path, symbols):
    table = f"n\tmessage\n1\tx #\n2\t{symbols}\n"
    assert read(tmp_path, table, symbols="words")[1][1] == tuple(symbols.split())
    assert read(tmp_path, f"x #\n{symbols}\ny\n", symbols="words")[1][1] == tuple(symbols.split())


def test_a_list_beside_other_attributes_is_one_value_or_several_or_none(tmp_path):
    table = 'rgb,shape,message\n"(9, 0)",a,1\n"(9, 0)",b,2\n"(0, 9)",a,3\n'
    offers = advice(lambda: read(tmp_path, table), "'rgb' has several values in a cell")
    found = [read(tmp_path, table, **flags)[0][0] for flags in offers]
    assert found == [("(9, 0)", "a"), ("9", "0", "a"), ("a",)]


@pytest.mark.parametrize(
    ("name", "values", "cause"),
    [
        ("photo", "abcd", "differs in nearly every row"),
        ("val acc", "0110", "is a score"),
        ("isCorrect", "0110", "is a score"),
        ("message2", "0110", "more of the message"),
        ("", "0110", "'4' has no name"),
    ],
)
def test_a_doubtful_column_is_refused_until_a_flag_settles_it(tmp_path, name, values, cause):
    content = with_column(name, values)
    counted, left_out = advice(lambda: read(tmp_path, content), cause)
    assert read(tmp_path, content, **counted)[0][0] == ("red", "1", values[0])
    for flags in (left_out, {"meaning": "Color, size"}, {"ignore": "4"}):
        assert read(tmp_path, content, **flags) == (MEANINGS, MESSAGES)


@pytest.mark.parametrize(("name", "values"), [("seed", "3333"), ("note", [""] * 4)])
def test_a_column_that_says_nothing_is_left_out(tmp_path, name, values):
    assert read(tmp_path, with_column(name, values)) == (MEANINGS, MESSAGES)


def test_of_two_columns_with_one_name_the_user_picks_one(tmp_path):
    content = CSV.replace("size", "color")
    offers = advice(lambda: read(tmp_path, content, meaning="color"), "several columns named")
    assert [read(tmp_path, content, **flags)[0][0] for flags in offers] == [("red",), ("1",)]


@pytest.mark.parametrize(
    ("cells", "cause", "answers"),
    [
        ("012 120 201", "letters or its words", [("0", "1", "2"), ("012",)]),
        ("fa-ne fa-lu ki-ne", "letters or its words", [(*"fa-ne",), ("fa-ne",), ("fa", "ne")]),
        ("0.5 1.5 2.5", "has the number 0.5", [("0.5",)]),
    ],
)
def test_symbols_that_are_in_doubt(tmp_path, cells, cause, answers):
    content = "\n".join(["message", *cells.split()])
    offers = advice(lambda: read(tmp_path, content), f"line 2: .*{cause}")
    assert [read(tmp_path, content, **flags)[1][0] for flags in offers] == answers


def test_padding_is_dropped_unless_it_is_a_symbol(tmp_path):
    assert read(tmp_path, "1 2 -1\n3 -1 -1\n")[1] == [("1", "2"), ("3",)]
    assert read(tmp_path, "1 2 -1\n3 -1 -1\n", eos="none")[1][1] == ("3", "-1", "-1")
    assert read(tmp_path, "1 -1 1\n1 1 -1\n")[1][1] == ("1", "1", "-1")
    assert read(tmp_path, "message\na b <eos> c\nb a c a\n")[1][0] == ("a", "b")


def test_an_ignored_column_may_have_gaps(tmp_path):
    content = with_column("note", ["", "odd", "", ""])
    assert read(tmp_path, content, ignore="note") == (MEANINGS, MESSAGES)


@pytest.mark.parametrize("extra", ['"loss": 0.5', '"speaker": "a"', '"x": null'])
def test_json_with_no_meaning_is_still_measured(tmp_path, extra):
    content = "".join(f'{{"message": [{i}, 1], {extra}}}\n' for i in range(3))
    assert read(tmp_path, content) == (None, [(str(i), "1") for i in range(3)])


def test_one_record_is_one_row(tmp_path):
    assert read(tmp_path, '{"meaning": [0, 1], "message": [4, 5]}') == ([("0", "1")], [("4", "5")])


def test_columns_with_no_names_count_from_one(tmp_path):
    headerless = CSV.split("\n", 1)[1]
    assert read(tmp_path, headerless, message="3") == (MEANINGS, MESSAGES)
    assert read(tmp_path, "1,4\n1,5,5\n", symbols="words")[1] == [("1", "4"), ("1", "5", "5")]
    assert read(tmp_path, "7 1 4\n8 1\n", message="2,3") == ([("7",), ("8",)], [("1", "4"), ("1",)])
    with pytest.raises(emjax.Error, match="--message"):
        read(tmp_path, headerless, symbols="words")
    assert read(tmp_path, CSV, message="3") == (MEANINGS, MESSAGES)
    spaced = "red box 1\nred pin 2\ntan box 3\ntan pin 1\nred box 2\n"
    offers = advice(lambda: read(tmp_path, spaced), "line 1: this may be a message, or a row")
    assert [read(tmp_path, spaced, **x)[1][0] for x in offers] == [("red", "box", "1"), ("1",)]


def test_pairs_of_one_length_each_may_be_in_either_order(tmp_path):
    pairs = "[[1, 4], [0, 0]]\n[[1, 5], [0, 1]]\n"
    first, second = [("1", "4"), ("1", "5")], [("0", "0"), ("0", "1")]
    offers = advice(lambda: read(tmp_path, pairs), "which is the message")
    assert [read(tmp_path, pairs, **flags) for flags in offers] == [
        (second, first),
        (first, second),
    ]


def test_one_hot_columns_of_a_table_are_joined_or_not_as_the_user_says(tmp_path):
    table = "a,b,c,d,message\n1,0,1,0,1\n1,0,0,1,2\n0,1,1,0,3\n"
    offers = advice(lambda: read(tmp_path, table), "look like one-hot vectors")
    assert [read(tmp_path, table, **x)[0][1] for x in offers] == [("0", "1"), ("1", "0", "0", "1")]
    with pytest.raises(emjax.Error, match="are not one-hot"):
        read(tmp_path, CSV, one_hot="yes")


def test_a_set_of_items_is_not_taken_for_one_hot_vectors(tmp_path):
    sets = [[1, 1, 0, 0], [0, 1, 1, 0], [0, 0, 1, 1], [1, 0, 0, 1]]
    content = "".join(json.dumps({"meaning": x, "message": [1]}) + "\n" for x in sets)
    assert read(tmp_path, content)[0] == [tuple(map(str, x)) for x in sets]
