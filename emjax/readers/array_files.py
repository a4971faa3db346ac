"""Opens a large array in a user's file, so that it can be read a few rows at a time."""

import contextlib
import math
import zipfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np

from emjax import host_memory
from emjax.errors import Error
from emjax.files import readable
from emjax.readers import binary, cells, doubts, table, torch_file
from emjax.readers.columns import listed
from emjax.readers.file import File

_BYTES_AT_ONCE = 2**22


class Stream(NamedTuple):
    """An array whose rows have yet to be read.

    Attributes:
        chunks: all its rows in order, some at a time.
        lines: each row's line, if the file is text.
    """

    format: str
    shape: tuple[int, ...]
    dtype: np.dtype
    chunks: Iterable[np.ndarray]
    lines: Sequence[int] | None = None

    @classmethod
    def of(cls, format: str, array: Any) -> "Stream":
        return cls(format, array.shape, array.dtype, _in_slices(array.shape, array.__getitem__))


def _in_slices(shape: Sequence[int], take: Callable[[slice], Any]) -> Iterator[np.ndarray]:
    step = max(1, _BYTES_AT_ONCE // 8 // math.prod(shape[1:]))
    for start in range(0, shape[0], step):
        yield take(slice(start, min(start + step, shape[0])))


def require_memory(name: str, size: int) -> None:
    if size > (free := host_memory.available()):
        raise Error(
            f"{name} needs {readable(size)} of memory, and there is {readable(free)}. Use fewer "
            "objects or features, or save them as float16."
        )


@contextlib.contextmanager
def opened(path: Path, key: str, encoding: str) -> Iterator[Stream]:
    """The array in the file, or the one named `key` if it has several."""
    with binary.damage(path), path.open("rb") as file:
        start = file.peek(16)[:16]
        binary.refuse_pickle(path, start)
        is_zip = start.startswith(b"PK\x03\x04")
        if is_zip and "xl/workbook.xml" not in (archive := zipfile.ZipFile(file)).namelist():
            yield _in_archive(path, archive, key)
        elif start[8:9] == b"{" and start[7:8] == b"\0":  # the length of a header, and then JSON
            yield _safetensors(path, key)
        elif key:
            raise Error(f"{path} has no named arrays, and so no {key!r}.")
        elif start.startswith(np.lib.format.MAGIC_PREFIX):
            yield _npy(path, file, "a NumPy array")
        else:
            yield _table(File(path, encoding))


def _chosen(path: Path, names: Sequence[str], key: str) -> str:
    if (wanted := key or (names[0] if len(names) == 1 else "features")) not in names:
        raise Error(
            f"{path} has the arrays {listed(names) or '(none)'}. Name one after the path and a "
            f"colon, as in {path}:{names[0] if names else 'features'}."
        )
    return wanted


def _in_archive(path: Path, archive: zipfile.ZipFile, key: str) -> Stream:
    if torch_file.is_one(archive):
        require_memory(str(path), 2 * sum(member.file_size for member in archive.infolist()))
        saved = torch_file.load(archive)
        named = saved if isinstance(saved, dict) else {"features": saved}
        tensors = {str(name): x for name, x in named.items() if isinstance(x, np.ndarray)}
        return Stream.of("a PyTorch tensor", tensors[_chosen(path, list(tensors), key)])
    names = [name.removesuffix(".npy") for name in archive.namelist() if name.endswith(".npy")]
    name = _chosen(path, names, key)
    return _npy(path, archive.open(f"{name}.npy"), f"NumPy's array {name!r}")


def _npy(path: Path, file: IO[bytes], format: str) -> Stream:
    shape, by_columns, dtype = binary.npy_header(path, file)

    def numbers(count: int) -> np.ndarray:
        if len(content := file.read(count * dtype.itemsize)) < count * dtype.itemsize:
            raise Error(f"{path} ends before its {shape[0]:,} rows do. Was it copied whole?")
        return np.frombuffer(content, dtype)

    def rows(some: slice) -> np.ndarray:
        return numbers((some.stop - some.start) * math.prod(shape[1:])).reshape(-1, *shape[1:])

    def transposed() -> Iterator[np.ndarray]:
        require_memory(str(path), 2 * math.prod(shape) * dtype.itemsize)
        yield from Stream.of(format, numbers(math.prod(shape)).reshape(shape, order="F")).chunks

    return Stream(format, shape, dtype, transposed() if by_columns else _in_slices(shape, rows))


def _safetensors(path: Path, key: str) -> Stream:
    import ml_dtypes  # noqa: F401  It teaches NumPy bfloat16.
    from safetensors import safe_open

    file: Any = safe_open(path, "numpy")
    tensor = file.get_slice(name := _chosen(path, file.keys(), key))
    shape = tuple(tensor.get_shape())
    dtype = tensor[:1].dtype if shape and all(shape) else np.dtype(np.float32)
    return Stream(f"the tensor {name!r}", shape, dtype, _in_slices(shape, tensor.__getitem__))


def _table(file: File) -> Stream:
    """Numbers in text, with or without a header, and perhaps with pandas' row numbers."""
    if (columns := binary.read(file, message=None)) is not None:  # Parquet
        names, places = list(columns.cells), None
        rows = [list(cells.leaves(list(row))) for row in zip(*columns.cells.values(), strict=True)]
    else:
        filled = [(line, content) for line, content in file.filled() if content[0] != "#"]
        if not filled:
            raise Error(f"{file.path} has no rows.")
        separator = next((x for x in ";\t,|" if x in filled[-1][1]), " ")
        kept = {line for line, _ in filled}
        found = [row for row in table.rows_of(file, separator) if row[0] in kept]
        places, rows = [line for line, _ in found], [row for _, row in found]
        rows = [list(filter(None, row)) for row in rows] if separator == " " else rows
        names = _header(file, rows[0], places[0])
        if names:
            places, rows = places[1:], rows[1:]
    if not rows:
        raise Error(f"{file.path} has no rows below its header.")
    if names and names[0] in ("", "Unnamed: 0"):
        file.warn("the first column has no name, so it is taken for row numbers, and left out.")
        names, rows = names[1:], [row[1:] for row in rows]
    for name in names:
        if kind := doubts.by_name(name.rstrip("0123456789")):
            file.warn(
                f"{name!r} looks like {kind}, and still counts as a feature. If not, remove it."
            )
            break

    array = np.empty((len(rows), len(names) if places and names else len(rows[0])))
    for at, row in enumerate(rows):
        place = f"{file.path}, " + (f"line {places[at]}" if places else f"row {at + 1}")
        if len(row) != array.shape[1]:
            raise Error(f"{place}: there are {len(row)} values, and {array.shape[1]} above.")
        try:
            array[at] = row
        except (TypeError, ValueError):
            wrong = next(x for x in row if not _is_number(str(x)))
            raise Error(
                f"{place}: {wrong!r:.60} is not a number. Names belong in --labels."
            ) from None
    return Stream.of("a table", array)._replace(lines=places)


def _is_number(text: str) -> bool:
    return bool(cells.NUMBER.fullmatch(text)) or text.casefold().lstrip("-") in ("nan", "inf")


def _header(file: File, first: list[str], line: int) -> list[str]:
    """The names in the first row, or none if it is an object."""
    counts = [cell for cell in first if cell]
    if len(counts) > 1 and counts == list(map(str, range(len(counts)))):
        file.warn(f"line {line} is taken as the header that pandas writes.")
        return first
    return [] if any(map(_is_number, first)) else first
