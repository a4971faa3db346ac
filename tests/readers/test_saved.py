"""Random languages, saved in every way that their owners might, are read back as they were."""

import functools
import io
import json
import zipfile

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import pdist
from scipy.stats import spearmanr

import emjax
from emjax import metrics
from emjax.support import user_file
from tests.readers.support import advice, measured, read, saved, write
from tests.support import slow

ORIENTS = ("records", "columns", "index", "split", "table")
CELLS = {
    "list": list,
    "tuple": tuple,
    "array": np.array,
    "spaces": lambda row: " ".join(map(str, row)),
    "commas": lambda row: ",".join(map(str, row)),
    "printed list": lambda row: str(list(row)),
    "printed scalars": lambda row: str(list(np.array(row))),
    "repr of an array": lambda row: repr(np.array(row, np.int8)),
    "floats": lambda row: str(np.array(row, float) + 0.0),
    "tensor": lambda row: f"tensor({row}, device='cuda:0')",
    "tensors": lambda row: "[" + ", ".join(f"tensor({x})" for x in row) + "]",
    "batch of one": lambda row: f"tensor([{row}], dtype=torch.int32)",
}


def language(seed, ragged=True):
    """The longest messages make NumPy wrap its lines."""
    rng = np.random.default_rng(seed)
    rows, longest = rng.integers(12, 40), [3, 6, 45][seed % 3]
    meanings = rng.integers(4, size=(rows, rng.integers(2, 5)))
    symbols = rng.integers(12, size=(rows, longest))
    symbols[:, :2] = meanings[:, :2] + [0, 8]
    lengths = rng.integers(1, longest + 1, rows) if ragged else [longest] * rows
    return meanings.tolist(), [row[:n] for row, n in zip(symbols.tolist(), lengths, strict=True)]


def check(folder, content, meanings, messages, **flags):
    scores = measured(write(folder, content), **flags)
    expected = {"rows": len(messages), "message_entropy": metrics.message_entropy(messages)}
    for metric in (metrics.topsim, metrics.posdis, metrics.bosdis) if meanings else ():
        expected[metric.__name__] = metric(meanings, messages)
    assert ("topsim" in scores) == bool(meanings)
    assert {name: scores[name] for name in expected} == pytest.approx(expected, abs=1e-9)


def by_pandas(frame):
    yield from (frame.to_csv(), frame.to_csv(sep="\t", index=False), frame.to_csv(sep=";"))
    yield pd.read_csv(io.StringIO(frame.to_csv())).to_csv()  # with two columns of row numbers
    yield from (frame.to_json(orient=orient) for orient in ORIENTS)
    yield frame.to_json(orient="records", lines=True)
    yield frame.to_parquet()


def spread(meanings):
    return {"abcd"[i]: column for i, column in enumerate(zip(*meanings, strict=True))}


@pytest.mark.parametrize("seed", [0, slow(2)])
@pytest.mark.parametrize("cell", CELLS)
def test_pandas_with_a_sequence_in_each_cell(tmp_path, seed, cell):
    meanings, messages = language(seed)
    said = {"message": list(map(CELLS[cell], messages))}
    whole = {"meaning": list(map(CELLS[cell], meanings)), "holdout": False}
    for frame in (pd.DataFrame(whole | said), pd.DataFrame(said | spread(meanings))):
        for content in by_pandas(frame):
            check(tmp_path, content, meanings, messages)
        at = list(frame).index("message") + 1
        flags = {"ignore": "2"} if "holdout" in frame else {}
        check(
            tmp_path, frame.to_json(orient="values"), meanings, messages, message=str(at), **flags
        )
    check(tmp_path, saved(frame.to_excel), meanings, messages)


@pytest.mark.parametrize("seed", range(3))
def test_pandas_with_a_column_for_each_symbol(tmp_path, seed):
    meanings, messages = language(seed)
    symbols = pd.DataFrame(
        map(pd.Series, messages)
    )  # Short rows end in NaN, which makes floats of the rest.
    check(tmp_path, symbols.to_csv(), None, messages)
    check(tmp_path, symbols.to_json(orient="values"), None, messages)
    check(tmp_path, saved(np.save, symbols.to_numpy(float)), None, messages)
    check(tmp_path, saved(np.savetxt, symbols.to_numpy(float), header="padded"), None, messages)
    symbols = symbols.add_prefix("s")
    frame = pd.concat([pd.DataFrame(spread(meanings)), symbols], axis=1)
    for content in (*by_pandas(frame), saved(frame.to_excel)):
        check(tmp_path, content, meanings, messages, message=",".join(symbols))


@pytest.mark.parametrize("seed", range(4))
def test_json(tmp_path, seed):
    meanings, messages = language(seed)
    pairs = list(zip(messages, meanings, strict=True))
    records = [{"message": said, "meaning": meant} for said, meant in pairs]
    columns = {"meanings": meanings, "messages": messages}
    documents = [
        records,
        pairs,
        [pair[::-1] for pair in pairs],
        columns,
        {"config": {"lr": 0.1}, "seed": 1, "test": {"rounds": records}},
        {"accuracy": 0.5, "final": columns},
        {"train": records[:5], "test": records[5:]},
        [
            {"epoch": 3, "messages": messages[a:b], "inputs": meanings[a:b]}
            for a, b in ((0, 7), (7, 99))
        ],
        [
            {"speaker": {"message": x}, "meaning": dict(zip("abcd", y, strict=False))}
            for x, y in pairs
        ],
    ]
    for document in documents:
        check(tmp_path, json.dumps(document, indent=seed % 2 or None), meanings, messages)
        if isinstance(document, list):
            check(tmp_path, "\n".join(map(json.dumps, document)), meanings, messages)
    for bare in (messages, list(map(CELLS["spaces"], messages)), {"messages": messages}):
        check(tmp_path, json.dumps(bare), None, messages)
    check(tmp_path, pd.Series(messages).to_json(), None, messages)
    for cell in CELLS.values():
        check(
            tmp_path,
            "\n".join(" ".join(str(cell(x)).split()) for x in messages),
            None,
            messages,
            symbols="words",
        )
    check(tmp_path, "\n".join(str(tuple(pair)) for pair in pairs), meanings, messages)

    distinct = {tuple(meant): said for said, meant in pairs}
    mapping = json.dumps({str(meant): said for meant, said in distinct.items()})
    check(tmp_path, mapping, list(distinct), list(distinct.values()))


@pytest.mark.parametrize("seed", [0, slow(1), slow(2)])
def test_numpy(tmp_path, seed):
    meanings, messages = language(seed, ragged=False)
    meant, said = np.array(meanings), np.array(messages)
    one_hot, hard = np.eye(4)[meant], np.eye(12, dtype=np.float32)[said]
    both = np.hstack([meant, said])
    names = [*"abcd"[: meant.shape[1]], *(f"s{i}" for i in range(said.shape[1]))]
    symbols = ",".join(names[meant.shape[1] :])
    places = ",".join(str(i + 1) for i in range(meant.shape[1], len(names)))
    for sent in (
        said,
        said.astype(float),
        said[..., None],
        hard,
        0.4 * hard + 0.05,
        np.log(hard + 0.1),
    ):
        check(tmp_path, saved(np.save, sent), None, messages)
        check(tmp_path, saved(np.savez_compressed, message=sent, meaning=meant), meanings, messages)
        rows = [{"meaning": x, "message": y} for x, y in zip(meanings, sent.tolist(), strict=True)]
        check(tmp_path, json.dumps(rows), meanings, messages)
        check(tmp_path, pd.DataFrame(rows).to_csv(), meanings, messages)
    for seen in (meant[:, None], one_hot, one_hot.reshape(len(meant), -1) > 0, meant.astype(str)):
        check(tmp_path, saved(np.savez, messages=said, inputs=seen), meanings, messages)
    check(tmp_path, saved(np.savez, meant, said), meanings, messages, message="arr_1")
    check(tmp_path, saved(np.savez, message=said, **spread(meanings)), meanings, messages)
    check(tmp_path, saved(np.save, both), meanings, messages, message=places)
    check(
        tmp_path,
        saved(np.save, np.rec.fromarrays(both.T, names=names)),
        meanings,
        messages,
        message=symbols,
    )
    with np.printoptions(threshold=10**6):
        check(tmp_path, str(said), None, messages)
    for delimiter in " ,\t":
        for fmt in ("%d", "%.18e"):
            savetxt = functools.partial(np.savetxt, delimiter=delimiter, fmt=fmt)
            check(
                tmp_path,
                saved(savetxt, said, header="My run\nof May", footer="end"),
                None,
                messages,
                symbols="auto" if delimiter == " " else "words",
            )
            check(tmp_path, saved(savetxt, both), meanings, messages, message=places)
            for comments in ("# ", ""):
                content = saved(savetxt, both, header=delimiter.join(names), comments=comments)
                check(tmp_path, content, meanings, messages, message=symbols)


def test_real_meanings_stay_numbers(tmp_path):
    _, messages = language(0, ragged=False)
    vectors = np.random.default_rng(0).normal(size=(len(messages), 2, 3))
    flat = vectors.reshape(len(messages), -1)
    frame = pd.DataFrame(flat).add_prefix("x").assign(message=messages)
    document = {"meaning": vectors.tolist(), "message": messages}
    for content in (
        saved(np.savez, meaning=vectors, message=messages),
        frame.to_csv(),
        json.dumps(document),
    ):
        path = write(tmp_path, content)
        for flags, metric in (({}, "euclidean"), ({"meaning_distance": "vector_cosine"}, "cosine")):
            expected = spearmanr(pdist(flat, metric), pdist(messages, "hamming")).statistic
            found = measured(path, message_distance="hamming", **flags)
            assert found["topsim"] == pytest.approx(expected)
            assert (found["posdis"], found["distinct_meanings"]) == (None, len(flat))
    assert measured(path, meaning_distance="hamming")["topsim"] is None
    vectors[4, 1, 1] = np.nan
    with pytest.raises(emjax.Error, match="row 5: the meaning has a number that is NaN"):
        measured(write(tmp_path, saved(np.savez, meaning=vectors, message=messages)))


def test_several_tables_in_one_file_are_pooled_or_told_apart(tmp_path):
    runs = [dict(zip(("meaning", "messages"), language(seed), strict=True)) for seed in (1, 1)]
    runs[1]["messages"] = runs[1]["messages"][::-1]
    expected = [metrics.topsim(*run.values()) for run in runs]
    path = write(tmp_path, json.dumps({"a": runs[0], "b": runs[1]}))
    apart, together = advice(lambda: measured(path), "may have 2 languages")
    assert measured(path, **together)["rows"] == 2 * len(runs[0]["messages"])
    assert [(x["part"], x["topsim"]) for x in measured(path, **apart)] == list(
        zip("ab", expected, strict=True)
    )
    path = write(
        tmp_path, json.dumps([{"epoch": i, "language": run} for i, run in enumerate(runs)])
    )
    assert [x["topsim"] for x in measured(path, group_by="epoch")] == expected


def test_a_key_that_looks_like_a_seed_is_refused_until_a_flag_settles_it(tmp_path):
    rows = [{"meaning": [i % 2, 0], "message": [i], "seed": i // 2} for i in range(4)]
    path = write(tmp_path, json.dumps(rows))
    apart, together = advice(lambda: measured(path), "2 languages, by its column 'seed'")
    assert (len(measured(path, **apart)), measured(path, **together)["rows"]) == (2, 4)


def test_a_comma_in_a_meaning_parts_two_values_unless_it_is_a_decimal_one(tmp_path):
    content = "meaning;message\n1,5;1 2\n2,5;1 3\n"
    assert read(tmp_path, content)[0] == [("1", "5"), ("2", "5")]
    assert read(tmp_path, content, decimal="comma")[0] == [("1.5",), ("2.5",)]
    assert read(tmp_path, content.replace("1,5", "0,25"))[0] == [("0.25",), ("2.5",)]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (saved(np.save, np.array([[1], [1, 2]], object)), "holds Python objects in a pickle"),
        (saved(np.save, np.zeros((9, 2)))[:-8], "ends before its 9 rows do"),
        (saved(np.save, np.zeros((0, 2))), "has no rows"),
        (saved(np.save, np.zeros((2, 2, 2, 2))), "have the shape"),
        (saved(np.save, np.arange(8).reshape(2, 2, 2)), "row 1: .* are not one-hot"),
        (saved(np.savez, [[1]], [[2]]), "columns arr_0, arr_1. .*--message"),
        (saved(np.savez, message=[[1], [2]], meaning=[[2]]), "'meaning' has 1 rows"),
        (
            "[[[1, 2], [3, 4], true], [[1, 3], [3, 5], false]]",
            "which is the message: --message=1 or",
        ),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "",
)
def test_what_cannot_be_a_language_is_refused(tmp_path, content, message):
    with pytest.raises(emjax.Error, match=message):
        read(tmp_path, content)


@pytest.mark.parametrize(("limit", "most"), [("MOST_LINES", 2000), ("MOST_BYTES", 30_000)])
def test_the_limits_cover_every_format(tmp_path, monkeypatch, limit, most):
    def formats(rows):
        frame = pd.DataFrame({"message": np.ones(rows, int)})
        yield from (saved(np.save, frame.to_numpy()), saved(np.savez_compressed, **frame))
        yield from (frame.to_parquet(), saved(frame.to_excel), frame.to_json(orient="records"))

    monkeypatch.setattr(user_file, limit, most)
    for few, many in zip(formats(10), formats(5000), strict=True):
        assert len(read(tmp_path, few)[1]) == 10
        with pytest.raises(emjax.Error, match="too large"):
            read(tmp_path, many)


def test_an_array_that_only_claims_to_be_huge_is_refused_unread(tmp_path):
    header = {"descr": "<f8", "fortran_order": False, "shape": (10**6, 10**6)}
    content = saved(np.lib.format.write_array_header_1_0, header)
    with zipfile.ZipFile(stream := io.BytesIO(), "w") as archive:
        archive.writestr("message.npy", content)
    for each in (content, stream.getvalue()):
        with pytest.raises(emjax.Error, match="too large"):
            read(tmp_path, each)
