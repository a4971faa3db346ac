"""Reads a PyTorch state dict without PyTorch, and without running what the file asks for.

The file is a zip of raw storages and a pickle that names functions to build tensors from them.
None of the named functions is imported: the few that a state dict needs have stand-ins here, and
any other name is refused.
"""

import collections
import pickle
import zipfile
from pathlib import Path
from typing import Any

import numpy as np

_STORAGES = {"Float": "<f4", "Half": "<f2", "Double": "<f8", "Long": "<i8"}


def _tensor(storage: np.ndarray, offset: int, shape: Any, strides: Any, *_: Any) -> np.ndarray:
    size = storage.itemsize
    # This constructor refuses a view that reaches outside its buffer.
    return np.ndarray(shape, storage.dtype, storage, offset * size, [s * size for s in strides])


class _Unpickler(pickle.Unpickler):
    def __init__(self, archive: zipfile.ZipFile) -> None:
        names = [name for name in archive.namelist() if name.endswith("/data.pkl")]
        if not names:
            raise ValueError("it is a zip file, but not PyTorch's")
        super().__init__(archive.open(names[0]))
        self._archive, self._folder = archive, names[0].removesuffix("data.pkl")

    def find_class(self, module: str, name: str) -> Any:
        allowed = {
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
        return np.frombuffer(self._archive.read(f"{self._folder}data/{key}"), _STORAGES[kind])


def read(path: Path) -> dict[str, np.ndarray]:
    with zipfile.ZipFile(path) as archive:
        tensors = dict(_Unpickler(archive).load())
    if not all(isinstance(tensor, np.ndarray) for tensor in tensors.values()):
        raise ValueError("it holds other things than tensors")
    return tensors
