"""This machine's own memory: how much of it is free, and arrays that JAX can use in place."""

import contextlib
import math
from pathlib import Path
from typing import Any

import numpy as np
import psutil


def available() -> int:
    """The bytes that data and runs may take. The compiler needs the rest."""
    return int(0.8 * min([psutil.virtual_memory().available, *cgroup_limits()]))


def cgroup_limits(root: Path = Path("/")) -> list[int]:
    """The memory limits of this process's control group, and of those above it.

    Under Docker, SLURM or systemd a process sees all the machine's memory, but is killed at these.
    """
    groups = {"": "/", "memory": "/"}  # By controller. Version 2 has none, and version 1 several.
    with contextlib.suppress(OSError):
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            _, controllers, group = line.split(":", 2)
            groups |= dict.fromkeys(controllers.split(","), group)
    limits = []
    for controller, name in (("", "memory.max"), ("memory", "memory.limit_in_bytes")):
        own = Path(groups[controller].lstrip("/"))
        for group_path in (own, *own.parents):
            with contextlib.suppress(OSError, ValueError):  # No such file, or "max" for no limit.
                path = root / "sys/fs/cgroup" / controller / group_path / name
                limits.append(int(path.read_text()))
    return limits


def allocate(like: Any) -> np.ndarray:
    """An empty array on a 64-byte boundary, which JAX's CPU devices all use without a copy."""
    size = math.prod(like.shape) * like.dtype.itemsize
    memory = np.empty(size + 64, np.uint8)
    start = -memory.ctypes.data % 64
    return memory[start : start + size].view(like.dtype).reshape(like.shape)
