"""Arrays in a user's file, which are read only when they are needed, and a few rows at a time."""

import dataclasses
import math
import zipfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import IO, Any

import numpy as np

from emjax.support import host_memory
from emjax.support.errors import Error
from emjax.support.files import readable
from emjax.support.user_file import File, check_size, damage

_BYTES_AT_ONCE = 2**22


@dataclasses.dataclass(frozen=True)
class Stream:
    """An array whose rows have yet to be read. `chunks()` gives them in order, some at a time."""

    shape: tuple[int, ...]
    dtype: np.dtype
    chunks: Callable[[], Iterable[np.ndarray]]

    @classmethod
    def of(cls, array: Any) -> "Stream":
        return cls(array.shape, array.dtype, lambda: _in_slices(array.shape, array.__getitem__))

    def __len__(self) -> int:
        return self.shape[0] if self.shape else 0

    def whole(self, name: str) -> np.ndarray:
        size = math.prod(max(1, x) for x in self.shape) * self.dtype.itemsize
        check_size(name, size, len(self))
        with damage(name):
            array = np.concatenate([np.zeros((0, *self.shape[1:]), self.dtype), *self.chunks()])
            return np.char.decode(array, "utf-8") if array.dtype.kind == "S" else array


def _in_slices(shape: Sequence[int], take: Callable[[slice], Any]) -> Iterator[np.ndarray]:
    step = max(1, _BYTES_AT_ONCE // 8 // max(1, math.prod(shape[1:])))
    for start in range(0, shape[0], step):
        yield take(slice(start, min(start + step, shape[0])))


def require_memory(name: str, size: int) -> None:
    if size > (free := host_memory.available()):
        raise Error(
            f"{name} needs {readable(size)} of memory, and there is {readable(free)}. Use fewer "
            "objects or features, or save them as float16."
        )


def of_npy(name: str, opened: Callable[[], IO[bytes]]) -> Stream:
    with opened() as file:
        npy = np.lib.format
        read = (
            npy.read_array_header_1_0 if npy.read_magic(file)[0] == 1 else npy.read_array_header_2_0
        )
        (shape, by_columns, dtype), start = read(file), file.tell()

    def chunks() -> Iterator[np.ndarray]:
        if dtype.hasobject:
            raise Error(
                f"{name} holds Python objects in a pickle, which could run any code. Save plain "
                "numbers, with its rows padded to one length."
            )
        with opened() as file:
            file.seek(start)

            def numbers(rows: int) -> np.ndarray:
                size = rows * math.prod(shape[1:]) * dtype.itemsize
                if len(content := file.read(size)) < size:
                    raise Error(
                        f"{name} ends before its {shape[0]:,} rows do. Was it copied whole?"
                    )
                order = "F" if by_columns else "C"
                return np.frombuffer(content, dtype).reshape(rows, *shape[1:], order=order)  # type: ignore[call-overload]

            if by_columns:
                require_memory(name, 2 * math.prod(shape) * dtype.itemsize)
                yield from Stream.of(numbers(shape[0])).chunks()
            else:
                yield from _in_slices(shape, lambda some: numbers(some.stop - some.start))

    return Stream(shape, dtype, chunks)


def of_npz(file: File, members: Sequence[str]) -> dict[str, Stream]:
    source = file.place if file.is_plain else file.open()
    archive = zipfile.ZipFile(source)  # It closes with the last of its streams.
    return {
        member.removesuffix(".npy"): of_npy(file.path, lambda member=member: archive.open(member))  # type: ignore[misc]
        for member in members
    }


def of_safetensors(file: File) -> dict[str, Stream]:
    import ml_dtypes  # noqa: F401  It teaches NumPy bfloat16.
    from safetensors import safe_open

    def stream(tensor: Any) -> Stream:
        shape = tuple(tensor.get_shape())
        dtype = tensor[:1].dtype if shape and all(shape) else np.dtype(np.float32)
        return Stream(shape, dtype, lambda: _in_slices(shape, tensor.__getitem__))

    tensors: Any = safe_open(file.place, "numpy")
    return {name: stream(tensors.get_slice(name)) for name in tensors.keys()}  # noqa: SIM118
