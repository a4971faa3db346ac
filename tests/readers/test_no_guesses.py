"""Files that were once misread in silence, or refused with advice that led nowhere."""

import io
import itertools
import json
import zipfile
from pathlib import Path

import numpy as np
import openpyxl
import pytest

import emjax
from emjax.readers.objects import read_objects
from emjax.readers.reading import Reading
from tests.readers.support import advice, described, measured, read, saved, write

MADE = Path(__file__).with_name("made")
FEATURES = np.load(MADE / "base_features.npy")


def topsim(value):
    return pytest.approx(value, abs=1e-6)


@pytest.mark.parametrize("mark", [";", "|", " | "])
def test_a_meaning_may_have_marks_between_its_values(tmp_path, mark):
    content = (MADE / "joined_meaning.csv").read_text().replace(";", mark)
    assert measured(write(tmp_path, content))["topsim"] == topsim(0.830544)


@pytest.mark.parametrize("mark", ".&=/")
def test_with_other_marks_it_may_be_one_value(tmp_path, mark):
    content = (MADE / "joined_meaning.csv").read_text().replace(";", mark)
    with pytest.raises(emjax.Error, match=r"line 2: .* joined within it"):
        measured(write(tmp_path, content))


def test_chinese_excels_letters(capsys):
    assert measured(MADE / "gbk_letters.csv", symbols="letters")["topsim"] == topsim(0.894427)
    assert "encoding: GB18030, by a guess" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("encoding", "words"),
    [
        ("cp1252", "Färbung Größe grün weiß doré groß klein"),
        ("cp1251", "цвет размер красный синий белый большой малый"),
        ("cp932", "果物 大きさ りんご バナナ みかん 大きい 小さい"),
        ("cp949", "색깔 크기 빨강 파랑 초록 크다 작다"),
    ],
)
def test_the_usual_code_pages_need_no_flag(tmp_path, encoding, words):
    first, second, *values = words.split()
    meanings = list(itertools.product(values[:3], values[3:]))
    rows = [f"{first},{second},message", *(f"{x},{y},1 {n}" for n, (x, y) in enumerate(meanings))]
    assert read(tmp_path, "\n".join(rows).encode(encoding))[0] == meanings


@pytest.mark.parametrize("name", ["group", "lab"])
def test_a_column_that_parts_two_languages_is_no_attribute(tmp_path, name):
    path = write(tmp_path, (MADE / "group_column.csv").read_text().replace("group", name))
    _, apart = advice(lambda: measured(path), "tells several languages apart")
    assert measured(path, **apart)[0]["topsim"] == topsim(0.544331)


@pytest.mark.parametrize(
    "content",
    [
        (MADE / "records_of_three_lines.txt").read_text(),
        "0 1\n4 5 6\n\n0 2\n4 5 7\n\n1 1\n8 5 6\n\n1 2\n8 5 7\n",
        "oak\n1 4\nelm\n2 4\nfir\n3 4\nash\n5 4\n",
        "a b\nc\n-----\nd e\nf\ng\n",
        (MADE / "pairs_under_key.json").read_text(),
    ],
    ids=["ruled", "spaced", "alternating", "uneven", "pairs"],
)
def test_what_no_flag_would_read_is_sent_through_python(tmp_path, content):
    with pytest.raises(emjax.Error, match=r"in Python, and call emjax\.measure") as refusal:
        measured(write(tmp_path, content))
    assert "--" not in str(refusal.value)


@pytest.mark.parametrize(
    ("content", "flags"),
    [("a b\nb c\na a\n", {"symbols": "words"}), ('{"x": [[1], [2], [1]]}', {"message": "x"})],
)
def test_words_or_an_unnamed_list_are_messages_only_on_request(tmp_path, content, flags):
    with pytest.raises(emjax.Error, match=f"--{next(iter(flags))}"):
        read(tmp_path, content)
    assert len(read(tmp_path, content, **flags)[1]) == 3


def test_rs_quotes_within_a_cell_and_a_backslash_at_the_end_of_one(tmp_path):
    meanings, messages = read(tmp_path, (MADE / "r_quotes.txt").read_text())
    assert [item for item, _ in meanings[::2]] == ['5" disc', "tape", 'say "hi"']
    assert len(messages) == 6
    meanings, _ = read(tmp_path, 'drive,message\n"c\\","1 2"\n"d\\","1 3"\n')
    assert meanings == [("c\\",), ("d\\",)]


def test_lists_that_are_not_one_table_are_not_merged(tmp_path):
    content = json.loads((MADE / "split_beside_values.json").read_text())
    one_list = {"objects": content["sets"]["train"], "values": content["values"]}
    for each in (content, one_list):
        with pytest.raises(emjax.Error, match=r"not parts of one table.*in Python"):
            read_objects(write(tmp_path, json.dumps(each)))
    del content["values"]
    assert read_objects(write(tmp_path, json.dumps(content))).rows.shape == (12, 3)


def test_a_second_row_of_the_header_is_no_object():
    path = MADE / "two_header_rows.csv"
    (flags,) = advice(lambda: read_objects(path, Reading(ignore="item")), "line 2: .*second row")
    assert read_objects(path, Reading(ignore="item", **flags)).rows.shape == (12, 4)
    assert described(f"{path}:F*", **flags)["features"].shape == (12, 4)


@pytest.mark.parametrize("row_name", ["{}", "img{}"])
def test_rs_row_names_are_no_part_of_a_lone_label(tmp_path, row_name):
    rows = [f"{row_name.format(3 * row)} {kind}" for row, kind in enumerate(["oak", "elm"] * 6)]
    path = write(tmp_path, "\n".join(["tree", *rows]))
    offers = advice(lambda: described(FEATURES, path), "line 2: .*a row's name and its value")
    short, whole = (described(FEATURES, path, **x)["labels"].legend for x in offers)
    assert short == (["tree"], [["elm", "oak"]])
    assert len(whole.values[0]) == 12


def test_a_remark_that_never_varies_is_no_attribute(tmp_path):
    header, *rows = (MADE / "base_language.csv").read_text().splitlines()
    remarked = write(
        tmp_path, "\n".join([f"{header},notes", *(f"{x},checked by hand" for x in rows)])
    )
    assert measured(remarked) == measured(MADE / "base_language.csv")
    assert len(read_objects(remarked, Reading(ignore="message")).legend.attributes) == 2


def test_arrays_with_eggs_names_end_as_eggs_messages_do(tmp_path):
    rng = np.random.default_rng(0)
    inputs, messages = rng.integers(3, size=(40, 2)), rng.integers(1, 9, size=(40, 4))
    messages[:, 1] = 0
    content = saved(np.savez, sender_input=inputs, message=messages)
    assert read(tmp_path, content)[1] == [(str(x), "0") for x in messages[:, 0]]
    content = saved(np.savez, sender_input=inputs, message=messages, message_length=np.full(40, 3))
    assert set(map(len, read(tmp_path, content)[1])) == {3}


def workbook(stored="<v />"):
    """Its last column is formulas, each with this in place of its value."""
    book = openpyxl.Workbook()
    for row in [["shape", "word", "message"], *([x, y, "=B2"] for x, y in ("a1", "b2", "c3"))]:
        book.active.append(row)
    source, content = zipfile.ZipFile(io.BytesIO(saved(book.save))), io.BytesIO()
    with zipfile.ZipFile(content, "w") as changed:
        for name in source.namelist():
            text = source.read(name).decode().replace("<v></v>", "<v />").replace("<v/>", "<v />")
            changed.writestr(name, text.replace("<v />", stored))
    return content.getvalue()


@pytest.mark.parametrize("stored", ["<v />", "<v>0</v>"], ids=["openpyxl", "xlsxwriter"])
def test_a_formula_that_was_never_computed_is_no_message(tmp_path, stored):
    with pytest.raises(emjax.Error, match="the formula in C2 has no stored value"):
        read(tmp_path, workbook(stored), meaning="shape")
    assert read(tmp_path, workbook(stored), meaning="shape", message="word")[1][0] == ("1",)
    assert read(tmp_path, workbook("<v>7</v>"), meaning="shape")[1] == [("7",)] * 3


@pytest.mark.oracle
def test_torch_save_may_have_numpys_numbers_but_not_its_objects(tmp_path):
    import torch

    def content(**more):
        torch.save({"message": torch.tensor([[1, 2], [3, 4]])} | more, stream := io.BytesIO())
        return stream.getvalue()

    numbers = {
        "accuracy": np.float32(0.5),
        "name": np.str_("run"),
        "meaning": np.eye(2, dtype=">i2"),
    }
    assert read(tmp_path, content(**numbers)) == (
        [("1", "0"), ("0", "1")],
        [("1", "2"), ("3", "4")],
    )
    with pytest.raises(emjax.Error, match="NumPy's type object"):
        read(tmp_path, content(meaning=np.array([None, 1], object)))
