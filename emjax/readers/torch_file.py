"""Reads what `torch.save` wrote without PyTorch, and without running what the file asks for.

The file is a zip of raw storages and a pickle that names functions to build tensors from them.
None of the named functions is imported: the few that tensors, NumPy's numbers and EGG's
Interaction need have stand-ins here, and any other name is refused.
"""

import collections
import pickle
import zipfile
from typing import Any

import numpy as np

_STORAGES = {
    **{"Float": "<f4", "Half": "<f2", "Double": "<f8", "BFloat16": "<u2", "Bool": "?"},
    **{"Long": "<i8", "Int": "<i4", "Short": "<i2", "Char": "i1", "Byte": "u1"},
}


class Interaction:
    """Stands in for EGG's class. Its attributes are the file's."""


def _tensor(storage: np.ndarray, offset: int, shape: Any, strides: Any, *_: Any) -> np.ndarray:
    size = storage.itemsize
    # This constructor refuses a view that reaches outside its buffer.
    return np.ndarray(shape, storage.dtype, storage, offset * size, [s * size for s in strides])


class _Type:
    """Stands in for a NumPy type of numbers or text. Any other could hold objects."""

    def __init__(self, name: str, *_: Any) -> None:
        self.dtype = np.dtype(str(name))
        if self.dtype.kind not in "biufU":
            raise pickle.UnpicklingError(
                f"it has NumPy's type {self.dtype.name}, which is not read"
            )

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self.dtype = self.dtype.newbyteorder(state[1])


def _scalar(kind: _Type, content: bytes) -> Any:
    return np.frombuffer(content, np.dtype(kind.dtype.str)).item()


class _Array(np.ndarray):
    def __setstate__(self, state: Any) -> None:
        version, shape, kind, is_fortran, content = state
        super().__setstate__((version, shape, np.dtype(kind.dtype.str), is_fortran, content))


def is_one(archive: zipfile.ZipFile) -> bool:
    return any(name.endswith("/data.pkl") for name in archive.namelist())


class _Unpickler(pickle.Unpickler):
    def __init__(self, archive: zipfile.ZipFile) -> None:
        if not is_one(archive):
            raise ValueError("it is a zip file, but not PyTorch's")
        name = next(name for name in archive.namelist() if name.endswith("/data.pkl"))
        super().__init__(archive.open(name))
        self._archive, self._folder = archive, name.removesuffix("data.pkl")
        self._storages: dict[str, np.ndarray] = {}

    def find_class(self, module: str, name: str) -> Any:
        # A pickle can set attributes on what it is given, so it gets only fresh stand-ins.
        if name == "Interaction":
            return type(name, (Interaction,), {})
        module = module.replace("numpy.core.", "numpy._core.")  # NumPy 2 renamed it.
        allowed = {
            "numpy.dtype": lambda *parts: _Type(*parts),
            "numpy.ndarray": None,
            "numpy._core.multiarray.scalar": lambda *parts: _scalar(*parts),
            "numpy._core.multiarray._reconstruct": lambda *_: _Array(0),
            "_codecs.encode": lambda text, _: str(text).encode("latin1"),  # These two are bytes.
            "__builtin__.bytes": lambda: b"",
            "collections.OrderedDict": collections.OrderedDict,
            "torch._utils._rebuild_tensor_v2": lambda *parts: _tensor(*parts),
            "torch._utils._rebuild_parameter": lambda tensor, *_: tensor,
            **{f"torch.{kind}Storage": kind for kind in _STORAGES},
        }
        if f"{module}.{name}" not in allowed:
            raise pickle.UnpicklingError(f"it asks for {module}.{name}, which is never run")
        return allowed[f"{module}.{name}"]

    def persistent_load(self, identity: Any) -> np.ndarray:
        _, kind, key, *_ = identity
        if key not in self._storages:  # The rows of a tensor share its storage.
            numbers = np.frombuffer(
                self._archive.read(f"{self._folder}data/{key}"), _STORAGES[kind]
            )
            if kind == "BFloat16":  # the upper half of a float32
                numbers = (numbers.astype("<u4") << 16).view("<f4")
            self._storages[key] = numbers
        return self._storages[key]


def load(archive: zipfile.ZipFile) -> Any:
    """What was saved, with arrays for its tensors. A damaged file can raise any exception."""
    return _Unpickler(archive).load()
