"""The formats that are not text: NumPy's, PyTorch's, Parquet and Excel's."""

import contextlib
import csv
import io
import warnings
import zipfile
from collections.abc import Iterator
from typing import Any

import numpy as np

from emjax.errors import Error
from emjax.files import reason
from emjax.readers import documents, torch_file
from emjax.readers.columns import Columns
from emjax.readers.file import File

_PICKLES = tuple(bytes([0x80, protocol]) for protocol in range(2, 6))


def read(file: File, message: str | None) -> Columns | None:
    """None for text, and for a workbook, whose sheet then becomes the file's lines.

    Args:
        message: the text of --message, or None for a file of objects.
    """
    stream = io.BytesIO(file.content)
    refuse_pickle(file.path, file.content)
    with damage(file.path):
        if file.content.startswith(np.lib.format.MAGIC_PREFIX):
            format, value = "a NumPy array", _array(file, stream)
        elif file.content.startswith(b"PAR1") and file.content.endswith(b"PAR1"):
            format, value = "Parquet", _parquet(file, stream)
        elif file.content.startswith(b"PK\x03\x04"):
            archive = zipfile.ZipFile(stream)
            file.check_size(sum(member.file_size for member in archive.infolist()))
            if "xl/workbook.xml" in archive.namelist():
                file.lines = _sheet(file, stream)
                return None
            if torch_file.is_one(archive):
                format, value = "PyTorch's tensors", torch_file.load(archive)
            else:
                format, value = "NumPy's arrays", _arrays(file, archive)
        else:
            return None
        is_interaction = isinstance(value, torch_file.Interaction)
        file.check_size(_size(file, vars(value) if is_interaction else value, {}))
    if is_interaction:
        return _interaction(file, vars(value))
    return documents.read(file, format, value, None, message)


def refuse_pickle(path: object, start: bytes) -> None:
    if start.startswith(_PICKLES):
        raise Error(
            f"{path} is a pickle, which could run any code. Save it as CSV or .npz, or with "
            "torch.save of PyTorch 1.6 or later."
        )


@contextlib.contextmanager
def damage(path: object) -> Iterator[None]:
    try:
        yield
    except Error:
        raise
    except Exception as error:  # Each library has errors of its own, and a pickle can raise any.
        raise Error(f"{path} cannot be read: {reason(error).rstrip('.')}.") from error


def _size(file: File, value: Any, known: dict[int, int]) -> int:
    """Its bytes once every view, and every list that a pickle names twice, is written out."""
    if isinstance(value, np.ndarray):
        file.check_size(rows=len(value) if value.ndim else 0)
        return int(np.prod(np.maximum(value.shape, 1), dtype=object)) * value.itemsize
    if not isinstance(value, dict | list | tuple):
        return 1
    if id(value) not in known:
        items = value.values() if isinstance(value, dict) else value
        known[id(value)] = 1 + sum(_size(file, item, known) for item in items)
    return known[id(value)]


def npy_header(path: object, stream: Any) -> tuple[tuple[int, ...], bool, np.dtype]:
    """The shape of the array that follows, whether it is in Fortran's order, and its type."""
    npy = np.lib.format
    major, _ = npy.read_magic(stream)
    header = (npy.read_array_header_1_0 if major == 1 else npy.read_array_header_2_0)(stream)
    if header[2].hasobject:
        raise Error(
            f"{path} holds Python objects in a pickle, which could run any code. Save plain "
            "numbers, with its rows padded to one length."
        )
    return header


def _array(file: File, stream: Any) -> Any:
    shape, _, kind = npy_header(file.path, stream)
    file.check_size(int(np.prod(shape, dtype=object)) * kind.itemsize, max(shape[:1], default=0))
    stream.seek(0)
    array = np.load(stream, allow_pickle=False)
    if array.dtype.names:
        return {name: _as_text(array[name]) for name in array.dtype.names}
    return _as_text(array)


def _as_text(array: np.ndarray) -> np.ndarray:
    return np.char.decode(array, "utf-8") if array.dtype.kind == "S" else array


def _arrays(file: File, archive: zipfile.ZipFile) -> Any:
    names = archive.namelist()
    if not all(name.endswith(".npy") for name in names):
        raise Error(
            f"{file.path} is a zip file, but not NumPy's, PyTorch's or Excel's. Unpack it, or save "
            "a spreadsheet as CSV or .xlsx."
        )
    arrays = {name.removesuffix(".npy"): _array(file, archive.open(name)) for name in names}
    return arrays["arr_0"] if list(arrays) == ["arr_0"] else arrays


def _parquet(file: File, stream: io.BytesIO) -> dict[str, tuple[Any, ...]]:
    from pyarrow import parquet

    source = parquet.ParquetFile(stream)
    groups = [source.metadata.row_group(i) for i in range(source.metadata.num_row_groups)]
    values = sum(group.column(i).num_values for group in groups for i in range(group.num_columns))
    file.check_size(
        max(8 * values, sum(x.total_byte_size for x in groups)), source.metadata.num_rows
    )
    return {
        k: tuple(x)
        for k, x in source.read().to_pydict().items()
        if not k.startswith("__index_level")
    }


def _sheet(file: File, stream: io.BytesIO) -> list[str]:
    """The first sheet that has any cells, as CSV with a line for each row."""
    import openpyxl

    with warnings.catch_warnings(action="ignore"):  # of styles and the like, which it skips
        sheets = openpyxl.load_workbook(stream, read_only=True, data_only=True).worksheets
        for sheet in sheets:
            sheet.reset_dimensions()
            rows: list[list[str]] = []
            cells = 0
            for row in sheet.iter_rows(values_only=True):
                file.check_size(8 * (cells := cells + len(row)), len(rows))
                rows.append(["" if x is None else str(x).replace("\n", " ") for x in row])
            if any(map(any, rows)):
                if len(sheets) > 1:
                    file.warn(f"of its {len(sheets)} sheets, only {sheet.title!r} is read.")
                width, text = max(map(len, rows)), io.StringIO()
                file.check_size(width * len(rows))
                padded = (row + [""] * (width - len(row)) if any(row) else [] for row in rows)
                csv.writer(text, lineterminator="\n").writerows(padded)
                return text.getvalue().split("\n")
    raise Error(f"{file.path} is empty.")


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
    if "sender_input" not in found:
        file.warn("it has no sender_input for each message. Name the meaning with --meaning.")
    meaning = ["sender_input"] if "sender_input" in found else []
    aside = [name for name in found if name != "message"]
    lengths = found.get("message_length")
    return Columns(
        file, "EGG's Interaction", found, None, ["message"], meaning, aside, lengths=lengths
    )
