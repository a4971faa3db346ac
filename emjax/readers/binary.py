"""The formats that are not text: NumPy's, PyTorch's, safetensors, Parquet and Excel's."""

import zipfile
from collections.abc import Collection
from typing import Any

import numpy as np

from emjax.readers import arrays, documents, torch_file, unnamed, workbooks
from emjax.readers.arrays import Stream
from emjax.readers.columns import Columns, message_keys
from emjax.support.errors import Error
from emjax.support.user_file import File, check_size, damage

_PICKLES = tuple(bytes([0x80, protocol]) for protocol in range(2, 6))
# How some other formats start, and the function that opens each.
_OTHERS = {
    b"MATLAB": ("a MATLAB file", "scipy.io.loadmat"),
    b"\x89HDF": ("an HDF5 file", "h5py.File"),
    b"\xd0\xcf\x11\xe0": ("an Excel file of before 2007", "pandas.read_excel"),
    b"ARROW1": ("a Feather file", "pandas.read_feather"),
}


def read(file: File, message: str | None, wanted: Collection[str]) -> Columns | None:
    """A binary file's content. It is None for text, and for a workbook, whose sheet gives lines.

    The arguments are those of `tables.read`.
    """
    with damage(file.path), file.open() as stream:
        start = stream.read(16)
        _refuse_others(file, start)
        if start.startswith(np.lib.format.MAGIC_PREFIX):
            return _of_array(file, arrays.of_npy(file.path, file.open), message)
        if start[7:9] == b"\0{" and start[4:7] == bytes(3):  # The length of a header, and JSON.
            return _of_arrays(file, "safetensors", arrays.of_safetensors(file), message)
        if start.startswith(b"PAR1\x15"):
            return _parquet(file, stream)
        if not start.startswith(b"PK\x03\x04"):
            return None
        archive = zipfile.ZipFile(stream)
        members, size = archive.namelist(), sum(x.file_size for x in archive.infolist())
        if all(name.endswith(".npy") for name in members):
            return _of_arrays(file, "NumPy's arrays", arrays.of_npz(file, members), message)
        if "xl/workbook.xml" in members:
            check_size(file.path, size)
            file.lines = workbooks.lines_of(file, stream, wanted)
            return None
        if not torch_file.is_one(archive):
            raise Error(
                f"{file.path} is a zip file, but not NumPy's, PyTorch's or Excel's. Unpack it, or "
                "save a spreadsheet as CSV or .xlsx."
            )
        arrays.require_memory(file.path, 2 * size)
        return _of_pytorch(file, torch_file.load(archive), message)


def _refuse_others(file: File, start: bytes) -> None:
    if start.startswith(_PICKLES):
        raise Error(
            f"{file.path} is a pickle, which could run any code. Save it as CSV or .npz, or with "
            "torch.save of PyTorch 1.6 or later."
        )
    for mark, (kind, function) in _OTHERS.items():
        if start.startswith(mark):
            raise Error(
                f"{file.path} is {kind}, which emjax does not read. In Python, open it with "
                f"{function}, and pass its arrays to emjax.measure or emjax.train."
            )


def _of_array(file: File, array: Stream, message: str | None) -> Columns:
    if array.dtype.names:
        records = array.whole(file.path)
        named = {name: Stream.of(records[name]) for name in array.dtype.names}
        return Columns(file.path, "NumPy's records", named)
    rows = array if message is None else array.whole(file.path)
    return unnamed.read(file.path, "an array", rows, None, message)


def _of_arrays(file: File, format: str, named: dict[str, Stream], message: str | None) -> Columns:
    if list(named) == ["arr_0"]:
        return _of_array(file, named["arr_0"], message)
    named = {name: array for name, array in named.items() if array.shape}
    return documents.of_columns(file.path, format, named, message_keys(message or ""))


def _of_pytorch(file: File, saved: Any, message: str | None) -> Columns:
    """A tensor may be a small file's view of itself, so its size is checked when it is read."""
    format, is_interaction = "PyTorch's tensors", isinstance(saved, torch_file.Interaction)
    if isinstance(saved, np.ndarray):
        return _of_array(file, Stream.of(saved), message)
    if _are_columns(saved):
        saved = {str(number): tensor for number, tensor in enumerate(saved, 1)}
    named = {str(name): x for name, x in saved.items()} if isinstance(saved, dict) else {}
    if tensors := {
        n: Stream.of(x) for n, x in named.items() if isinstance(x, np.ndarray) and x.ndim
    }:
        lists = {name: x for name, x in named.items() if isinstance(x, list | tuple)}
        # A language's records may be anywhere within a dict, and its other keys may be nested.
        if message is None or not (lists or any(isinstance(x, dict) for x in named.values())):
            check_size(file.path, _size(lists, {}))
            return documents.of_columns(
                file.path, format, tensors | lists, message_keys(message or "")
            )
    check_size(file.path, _size(vars(saved) if is_interaction else saved, {}))
    if is_interaction:
        return _interaction(file, vars(saved))
    return documents.read(file.path, format, saved, None, message)


def _are_columns(saved: Any) -> bool:
    """Whether it is a few tensors side by side, as (features, labels) is, and not one a row."""
    if not isinstance(saved, list | tuple) or not all(isinstance(x, np.ndarray) for x in saved):
        return False
    return (
        len(saved) < 4 and len({x.shape[:1] for x in saved}) == 1 and any(x.ndim > 1 for x in saved)
    )


def _size(value: Any, known: dict[int, int]) -> int:
    """A value's bytes once every view, and every list that a pickle names twice, is written out."""
    if isinstance(value, np.ndarray):
        return int(np.prod(np.maximum(value.shape, 1), dtype=object)) * value.itemsize
    if not isinstance(value, dict | list | tuple):
        return 1
    if id(value) not in known:
        items = value.values() if isinstance(value, dict) else value
        known[id(value)] = 1 + sum(_size(item, known) for item in items)
    return known[id(value)]


def _interaction(file: File, fields: dict[str, Any]) -> Columns:
    """EGG leaves symbols after a message's end, and `message_length` says where that is."""
    messages = fields.get("message")
    if not isinstance(messages, np.ndarray) or not messages.ndim:
        raise Error(f"{file.path} is an Interaction with no message: see EGG's LoggingStrategy.")
    found = {}
    for name, value in fields.items():
        for inner, array in (value if isinstance(value, dict) else {"": value}).items():
            if isinstance(array, np.ndarray | list) and np.shape(array)[:1] == messages.shape[:1]:
                found[f"{name}.{inner}" if inner else name] = array
    meaning = ["sender_input"] if "sender_input" in found else []
    aside = [name for name in found if name not in ("message", "sender_input")]
    roles = ["message"], meaning, aside
    return Columns(file.path, "EGG's Interaction", found, None, *roles)


def _parquet(file: File, stream: Any) -> Columns:
    from pyarrow import parquet

    source = parquet.ParquetFile(stream)
    groups = [source.metadata.row_group(i) for i in range(source.metadata.num_row_groups)]
    values = sum(group.column(i).num_values for group in groups for i in range(group.num_columns))
    size = max(8 * values, sum(group.total_byte_size for group in groups))
    check_size(file.path, size, source.metadata.num_rows)
    cells = source.read().flatten().to_pydict()
    index = [name for name in cells if name.startswith("__index_level")]
    return Columns(file.path, "Parquet", cells, aside=index)
