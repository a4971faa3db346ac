"""This machine's own memory: how much of it is free, and arrays that JAX can use in place."""

import contextlib
import math
from pathlib import Path
from typing import Any

import numpy as np
import psutil


def available() -> int:
    """The bytes that data and runs may take. The compiler needs the rest."""
    free = psutil.virtual_memory().available
    # A container sees the whole machine's memory, and is killed at its own limit.
    for name in ("memory.max", "memory/memory.limit_in_bytes"):
        with contextlib.suppress(OSError, ValueError):
            free = min(free, int(Path("/sys/fs/cgroup", name).read_text()))
    return int(0.8 * free)


def allocate(like: Any) -> np.ndarray:
    """An empty array on a 64-byte boundary, which JAX's CPU devices all use without a copy."""
    size = math.prod(like.shape) * like.dtype.itemsize
    memory = np.empty(size + 64, np.uint8)
    start = -memory.ctypes.data % 64
    return memory[start : start + size].view(like.dtype).reshape(like.shape)
