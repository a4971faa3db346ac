"""Features and labels, in each form that they may come in, and each way that they may be broken."""

import io
import tracemalloc

import ml_dtypes
import numpy as np
import pandas as pd
import pytest
from safetensors.numpy import save as as_safetensors

import emjax
from emjax.readers import arrays
from emjax.readers.roles import Wanted
from emjax.support import host_memory
from tests.readers.support import described, saved, write


def read_features(given):
    return described(given)["features"]


def read_labels(given, wanted):
    return described(np.eye(3), given, wanted)["labels"]


X = np.random.default_rng(0).integers(-40, 40, size=(9, 4)) / 8  # Every format holds these exactly.
FRAME = pd.DataFrame(X)
SAVED = {
    "npy": saved(np.save, X),
    "big-endian": saved(np.save, X.astype(">f4")),
    "fortran": saved(np.save, np.asfortranarray(X)),
    "one part": saved(np.save, X[:, None]),
    "npz": saved(np.savez_compressed, X),
    "npz with labels": saved(np.savez, labels=np.arange(9), features=X),
    "safetensors": as_safetensors({"embeddings": X}),
    "bfloat16": as_safetensors({"embeddings": X.astype(ml_dtypes.bfloat16)}),
    "savetxt": saved(np.savetxt, X, header="my run"),
    "csv": saved(np.savetxt, X, delimiter=","),
    "pandas": FRAME.to_csv(),
    "pandas, no index": FRAME.to_csv(index=False),
    "named columns": FRAME.add_prefix("f").to_csv(sep=";").encode("utf-16"),
    "parquet": FRAME.add_prefix("f").to_parquet(),
    "excel": saved(FRAME.to_excel),
}


@pytest.fixture(autouse=True)
def small_chunks(monkeypatch):
    monkeypatch.setattr(arrays, "_BYTES_AT_ONCE", 64)


@pytest.mark.parametrize("name", SAVED)
def test_however_they_were_saved_they_are_the_same_features(tmp_path, name):
    features = read_features(write(tmp_path, SAVED[name]))
    np.testing.assert_array_equal(features.values, X[:, None])
    assert features == read_features(X.tolist()) != read_features(X[::-1])
    assert (features.values.dtype, features.values.ctypes.data % 64) == (np.float32, 0)


@pytest.mark.oracle
def test_a_tensor_from_pytorch_is_the_same_features(tmp_path):
    import torch

    tensor = torch.tensor(X.T.copy(), requires_grad=True).T
    for content in (tensor, {"features": tensor.bfloat16(), "step": 3}):
        torch.save(content, path := tmp_path / "x.pt")
        assert read_features(path) == read_features(X)


def test_identical_rows_are_known(tmp_path):
    rows = np.concatenate([X, X[[3, 3]], np.zeros((1, 4)), -np.zeros((1, 4))]).reshape(13, 2, 2)
    write(tmp_path, saved(np.savez, a=X, b=rows.astype(np.float16)), "x.npz")
    features = read_features(f"{tmp_path}/x.npz:b")
    assert (features.shape, features.values.dtype) == ((13, 2, 2), np.float16)
    assert features.copies.tolist() == [*range(9), 3, 3, 11, 11]
    assert len(set(features.identities.tolist())) == 10


def with_value(value):
    broken = X.copy()
    broken[6, 2] = value
    return broken


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (saved(np.save, with_value(np.nan)), "row 6 .*NaN"),
        (as_safetensors({"x": with_value(-np.inf)}), "row 6 .*infinite"),
        (saved(np.savez, with_value(1e300)), "row 6 .*too large for float32"),
        (pd.DataFrame(with_value(np.inf)).to_csv(), "line 8: a value is NaN, infinite"),
        (pd.DataFrame(with_value(np.nan)).to_csv(), "line 8: '' in '2' is not a number"),
        (
            FRAME.add_prefix("f").assign(name="cat").to_csv(),
            "line 2: 'cat' in 'name' is not a number.*--ignore=name",
        ),
        ("1,2\n3,4\n5,6,7\n", "line 3: there are 3 cells, and most rows have 2"),
        ("NA,1.5\n2,3.5\n4,5.5\n", "line 1: 'NA' in column 1 is not a number"),
        ("1 2\n1 2 3\n4 5 6\n7 8 9\n", "line 1: there are 2 cells"),
        (saved(np.save, np.array([[1], [1, 2]], object)), "in a pickle"),
        (saved(np.savez, np.array([{}], object)), "in a pickle"),
        (saved(FRAME.to_pickle), "is a pickle"),
        (saved(np.save, X)[:-8], "ends before its 9 rows do"),
        (saved(np.savez, X)[:-30], "cannot be read"),
        (saved(np.savez, a=X, b=X), "has the arrays a, b. Name the one"),
        (saved(np.save, X[0]), r"has the shape \[4\]"),
        (saved(np.save, X.reshape(9, 1, 2, 2)[:, :0]), "has the shape"),
        (saved(np.save, X[:0]), "has no rows"),
        (saved(np.save, X.astype(str)), "must be real numbers"),
        (saved(np.save, X * 1j), "must be real numbers"),
        (saved(np.save, 0 * X), "no two objects that differ"),
        (b"", "is empty"),
    ],
    ids=lambda value: value[:24] if isinstance(value, str) else "",
)
def test_what_is_broken_is_named_with_its_file_and_row(tmp_path, content, message):
    with pytest.raises(emjax.Error, match=rf"x\.dat.*{message}"):
        read_features(write(tmp_path, content, "x.dat"))


def test_data_too_large_for_the_memory_is_refused_unread(tmp_path, monkeypatch):
    header = {"descr": "<f4", "fortran_order": False, "shape": (10**9, 10**4)}
    with pytest.raises(emjax.Error, match=r"x\.npy needs 37,252\.9 GiB of memory"):
        read_features(write(tmp_path, saved(np.lib.format.write_array_header_1_0, header), "x.npy"))
    monkeypatch.setattr(host_memory, "available", lambda: 100)
    with pytest.raises(emjax.Error, match="features needs"):
        read_features(X)


def test_reading_holds_the_data_once(tmp_path, monkeypatch):
    monkeypatch.setattr(arrays, "_BYTES_AT_ONCE", 2**18)
    np.save(path := tmp_path / "x.npy", np.random.default_rng(0).random((2000, 1024)))
    tracemalloc.start()
    features = read_features(path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.2 * features.values.nbytes


TABLE = "bird,size,weight,split\nBarn Owl,2,5,train\nWood Duck,1,0.5,test\nBarn Owl,1,0,Train\n"
ROLES = Wanted(["split"], ["weight"])


def test_labels_keep_their_order_and_set_other_roles_aside(tmp_path):
    frame = pd.read_csv(io.StringIO(TABLE))
    found = [read_labels(x, ROLES) for x in (write(tmp_path, TABLE), frame, frame.to_dict("list"))]
    assert found[0] == found[1] == found[2]
    assert found[0].legend == (["bird", "size"], [["Barn Owl", "Wood Duck"], ["1", "2"]])
    assert found[0].codes.tolist() == [[0, 1], [1, 0], [0, 0]]
    roles = {name: x.tolist() for name, x in found[0].roles.items()}
    assert roles == {"holdout=split": [False, True, False], "frequencies=weight": [5, 0.5, 0]}
    assert read_labels(write(tmp_path, TABLE.replace(",5,", ",6,")), ROLES) != found[0]

    birds = frame[["bird"]]
    for given in (write(tmp_path, birds.to_csv(index=False)), birds["bird"], np.array([7, 9, 7])):
        assert read_labels(given, Wanted()).codes.tolist() == [[0], [1], [0]]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (TABLE + "Wren,1,1,test\n", "has 4 rows, and --features has 3 objects"),
        (TABLE.replace("test", "maybe"), "line 3: --holdout=split needs true or false"),
        (TABLE.replace("0.5", "-1"), "line 3: --frequencies needs a number of 0 or more"),
        (TABLE.replace("0.5", "0").replace(",5,", ",0,"), "is 0 in every row"),
        (TABLE.replace("split", "side"), "--holdout=split is not one of random, .* nor a column"),
        (TABLE.replace("Wood Duck", ""), "line 3: 'bird' is blank"),
        ("cat\ndog\nfox\n", "has 2 rows.*--header=no"),
    ],
)
def test_labels_that_do_not_fit_are_refused(tmp_path, content, message):
    with pytest.raises(emjax.Error, match=message):
        read_labels(write(tmp_path, content), ROLES)


def test_labels_with_no_header(tmp_path):
    assert read_labels(write(tmp_path, "cat\ndog\ncat\n"), Wanted()).codes.tolist() == [
        [0],
        [1],
        [0],
    ]
    found = described(np.eye(3), write(tmp_path, "cat\ndog\nfox\n"), header="no")
    assert found["labels"].legend.values == [["cat", "dog", "fox"]]
