"""Configures JAX, which must happen before its first computation."""

import contextlib
import importlib.util
import os
from importlib import metadata
from pathlib import Path
from typing import Any

import jax
import jax.extend.backend

CACHE_BYTES = 2**30


class _Process:
    """What emjax has done with JAX's backends in this process."""

    has_started = False
    avoids_accelerators = False


def cpu_cores() -> int:
    """The cores that this process may use, which under SLURM or taskset is not all of them."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def has_chosen_cpu_devices() -> bool:
    config: Any = jax.config
    forced = "xla_force_host_platform_device_count" in os.environ.get("XLA_FLAGS", "")
    return forced or config.jax_num_cpu_devices >= 0


def cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "emjax")


def has_accelerator_plugin() -> bool:
    return bool(metadata.entry_points(group="jax_plugins") or importlib.util.find_spec("libtpu"))


def start_jax_for_reading() -> None:
    """Keeps JAX on the CPU, unless it is running already or the user has chosen its platforms.

    A TPU belongs to one process, and on a GPU JAX takes most of the memory.
    """
    if _Process.has_started:
        return
    start_jax()
    config: Any = jax.config
    platforms = config.jax_platforms
    # On a TPU VM, importing JAX chooses these for a user who has chosen none.
    are_jaxs_own = platforms == "tpu,cpu" and not os.environ.get("JAX_PLATFORMS")
    if are_jaxs_own or (not platforms and has_accelerator_plugin()):
        config.update("jax_platforms", "cpu")
        _Process.avoids_accelerators = jax.default_backend() == "cpu"  # This starts the backend.
        config.update("jax_platforms", platforms)


def start_jax() -> None:
    """Sets JAX's devices, its share of a GPU and its cache, unless the user has chosen them."""
    config: Any = jax.config
    if _Process.avoids_accelerators:  # Training after reading must find them.
        jax.extend.backend.clear_backends()
    _Process.has_started, _Process.avoids_accelerators = True, False
    # With JAX's three quarters of a 16 GB card, full-size Fashion-MNIST would not fit.
    if "XLA_CLIENT_MEM_FRACTION" not in os.environ:
        os.environ.setdefault("XLA_PYTHON_CLIENT_MEM_FRACTION", "0.9")
    if not has_chosen_cpu_devices():
        with contextlib.suppress(RuntimeError):  # JAX is running already: its devices are fixed
            config.update("jax_num_cpu_devices", cpu_cores())
    if config.jax_compilation_cache_dir is None:
        with contextlib.suppress(OSError):  # without a home to write in, every start is cold
            (cache := cache_folder() / "compiled").mkdir(parents=True, exist_ok=True)
            config.update("jax_compilation_cache_dir", str(cache))
            if "JAX_COMPILATION_CACHE_MAX_SIZE" not in os.environ:
                config.update("jax_compilation_cache_max_size", CACHE_BYTES)
    if "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS" not in os.environ:
        config.update("jax_persistent_cache_min_compile_time_secs", 0.2)
