"""Compiles a phase's functions in the background, each once for a width and a mesh."""

import os
import threading
from collections.abc import Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh

from emjax.sweep import meshes, rewriting
from emjax.sweep.compilation import Compilation
from emjax.sweep.phase import PhaseFunctions
from emjax.sweep.run_state import Context
from emjax.sweep.startup import cpu_cores

_MOST_THREADS = 8  # Each may take a gigabyte.
_SLIGHT_EVALUATION = 2**25  # Bytes of work, which take some milliseconds unoptimised.
# Joining small products that share an operand takes more copies, in and out, than it saves.
_GPU_OPTIONS = {"xla_gpu_dot_merger_threshold_mb": 0}


def _cpu_options(optimised: bool) -> dict[str, Any]:
    # LLVM's highest level takes a third longer than 2, for code that is no faster.
    options: dict[str, Any] = {"xla_backend_optimization_level": 2 if optimised else 0}
    options["xla_cpu_prefer_vector_width"] = 512  # Where the processor has such vectors.
    # Every core has its own runs. And the second pass would drop barriers before XLA fuses.
    options["xla_disable_hlo_passes"] = "cpu-parallel-task-assigner,cse_barrier_expander"
    if jax.__version_info__ < (0, 12):  # YNNPACK has the fastest products, but slow reductions
        options["xla_cpu_experimental_ynn_fusion_type"] = "LIBRARY_FUSION_TYPE_INDIVIDUAL_DOT"
    if jax.__version_info__ < (0, 11) and not optimised:
        options["xla_cpu_use_fusion_emitters"] = False
    return options


def _is_slight(functions: PhaseFunctions, name: str) -> bool:
    """Whether a function does too little to be worth optimising, for how seldom it runs."""
    work = functions.work
    if name == "evaluate":
        return work[name] < min(2 * work["advance"], _SLIGHT_EVALUATION)
    return name in ("enter", "language") and work[name] < 50 * work["advance"]


def _options(functions: PhaseFunctions, name: str, platform: str) -> dict[str, Any]:
    """XLA's options, but for those that the user has chosen. They depend on the setting alone."""
    by_platform = {"cpu": _cpu_options(not _is_slight(functions, name)), "gpu": _GPU_OPTIONS}
    ours = by_platform.get(platform, {})
    chosen = os.environ.get("XLA_FLAGS", "")
    return {x: value for x, value in ours.items() if f"--{x}=" not in chosen}


def trace(functions: PhaseFunctions, name: str, width: int, mesh: Mesh) -> Any:
    """The function `name`, traced for a wave with `width` runs on each device of `mesh`."""

    def placed(tree: Any, sharding: Any, *runs: int) -> Any:
        return jax.tree.map(
            lambda x: jax.ShapeDtypeStruct((*runs, *x.shape), x.dtype, sharding=sharding), tree
        )

    context = Context(functions.numbers, np.uint32(0), np.int32(0), np.int32(0))
    state = functions.previous if name == "enter" else functions.shape
    own = placed((context, state), meshes.by_run(mesh), width * mesh.size)
    shared, donated = [functions.data], []
    if name in ("advance", "stride"):
        platform, in_strides = meshes.platform_of(mesh), name == "stride"
        function = partial(functions.advance, platform=platform, in_strides=in_strides)
        shared, donated = [functions.data, np.int32(0)], [1]
    else:  # These run seldom, so only what would be many times as slow is worth replacing.
        plain, platform = getattr(functions, name), meshes.platform_of(mesh)
        function = rewriting.for_platform(platform, plain, only="conv_general_dilated")  # type: ignore[assignment]
    jitted = jax.jit(
        meshes.on_each_device(function, mesh),
        donate_argnums=donated,
        out_shardings=meshes.by_run(mesh),
    )
    return jitted.trace(*own, *placed(shared, meshes.everywhere(mesh)))


def compiled(functions: PhaseFunctions, name: str, width: int, mesh: Mesh) -> Any:
    """The function `name` of a phase, ready to be called on such a wave."""
    lowered = trace(functions, name, width, mesh).lower()
    return lowered.compile(_options(functions, name, meshes.platform_of(mesh)))


class Compiler:
    """Compiles on several threads, in the order of the requests, and keeps what it has made."""

    def __init__(self) -> None:
        self.threads = min(cpu_cores(), _MOST_THREADS)
        self._threads = ThreadPoolExecutor(self.threads, "emjax-compiler")
        self._made: dict[tuple[Any, ...], Future[Any]] = {}
        self._lock = threading.Lock()

    def request(self, functions: PhaseFunctions, name: str, width: int, mesh: Mesh) -> Future[Any]:
        key = functions, name, width, mesh
        with self._lock:
            if key not in self._made:
                self._made[key] = self._threads.submit(compiled, *key)
            return self._made[key]

    def is_idle(self) -> bool:
        with self._lock:
            return all(future.done() for future in self._made.values())

    def keep(self, compilations: Iterable[Compilation]) -> None:
        """Frees all the code but that of these. A large grid has too much of it to keep."""
        wanted = {functions for compilation in compilations for functions in compilation.functions}
        with self._lock:
            self._made = {key: x for key, x in self._made.items() if key[0] in wanted}

    def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)
