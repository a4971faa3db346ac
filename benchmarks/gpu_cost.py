"""Count the kernels and the memory traffic of a training step on an H100, without having one.

XLA's GPU compiler compiles the engine's training loop on this machine's CPU. The figures are
counts, not timings: they compare two versions of a step. Unless JAX's CUDA 13 plugin is
installed, the first run downloads that compiler with pip, into ~/.cache/emjax.
"""

import importlib.util
import json
import math
import os
import re
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jax
from jax.experimental import topologies

from benchmarks.workloads import WORKLOADS
from emjax import Error
from emjax.authoring.assembly import assemble
from emjax.support import command, files
from emjax.support.settings import Settings, Spec, setting, specs_of
from emjax.support.terminal import render, say
from emjax.sweep.compilation import compilations_of
from emjax.sweep.compiler import compiled
from emjax.sweep.meshes import mesh_of
from emjax.sweep.startup import cache_folder

# As many as a sweep of each would hold on one card.
_RUNS = {"onehot_lstm": 1024, "onehot_transformer": 1024, "fashion": 8, "shapes": 5}
_OTHER_RUNS = 32
# From NVIDIA's data sheet for the H100 SXM, in the form of XLA's GpuTargetConfigProto.
_LIMITS = {
    "threads_per_block_limit": 1024,
    "threads_per_warp": 32,
    "threads_per_core_limit": 2048,
    "shared_memory_per_block": 48 * 1024,
    "shared_memory_per_block_optin": 227 * 1024,
    "shared_memory_per_core": 228 * 1024,
    "registers_per_core_limit": 2**16,
    "registers_per_block_limit": 2**16,
    "core_count": 132,
    "fpus_per_core": 128,
    "block_dim_limit_x": 2**31 - 1,
    "block_dim_limit_y": 2**16 - 1,
    "block_dim_limit_z": 2**16 - 1,
    "memory_bandwidth": 3_352_320_000_000,
    "l2_cache_size": 50 * 2**20,
    "clock_rate_ghz": 1.98,
    "device_memory_size": 84_978_434_048,
    "cuda_compute_capability": "{ major: 9 }",
}
_H100 = (
    f"gpu_device_info {{ {' '.join(f'{name}: {x}' for name, x in _LIMITS.items())} }} "
    'platform_name: "CUDA" dnn_version_info { major: 9 minor: 12 } '
    'device_description_str: "NVIDIA H100 80GB HBM3"'
)
_NO_KERNEL = {"parameter", "get-tuple-element", "tuple", "bitcast", "constant"}


@dataclass(frozen=True, kw_only=True)
class Counting(Settings):
    workloads: str = setting(",".join(WORKLOADS), "The steps to count, as a comma list.")
    runs: int = setting(0, "Runs under one vmap. 0 means as many as a sweep would have.")
    json: bool = setting(False, "Print the figures as JSON.")


def _bytes(shapes: str) -> int:
    """Of a shape or a tuple of them, in HLO's notation: `f32[8,4]{1,0}`."""
    total = 0
    for kind, dimensions in re.findall(r"\b([a-z]\w*)\[([\d,]*)\]", shapes):
        bits = re.search(r"\d+", kind)
        width = max(1, int(bits[0]) // 8) if bits else 1
        total += width * math.prod(int(n) for n in dimensions.split(",") if n)
    return total


def count_step(hlo: str) -> tuple[int, int]:
    """The kernels of one trip of a compiled module's training loop, and the bytes that they move.

    A kernel moves its operands and its results, whole. An inner loop counts once for each trip.
    """
    bodies = dict(re.findall(r"^(?:ENTRY )?%?([\w.-]+) \(.*\{\n((?s:.*?))^\}", hlo, re.MULTILINE))

    def loops_and_cost(name: str) -> tuple[list[str], int, int]:
        """The loops in a computation that run until a condition holds, and the cost of the rest."""
        sizes, open_ended, kernels, moved = {}, [], 0, 0
        pattern = r"^\s*(?:ROOT )?%([\w.-]+) = (\(.*?\)|\S+) ([\w-]+)\((.*?)\)(.*)"
        for value, shapes, operation, operands, rest in re.findall(pattern, bodies[name], re.M):
            sizes[value] = _bytes(shapes)
            if operation == "while":
                body = re.findall(r"body=%([\w.-]+)", rest)[0]
                if trips := re.search(r'known_trip_count":\{"n":"(\d+)', rest):
                    inner, *cost = loops_and_cost(body)
                    open_ended += inner
                    kernels, moved = (
                        kernels + int(trips[1]) * cost[0],
                        moved + int(trips[1]) * cost[1],
                    )
                else:
                    open_ended.append(body)
            elif operation not in _NO_KERNEL:
                kernels += 1
                moved += sizes[value] + sum(sizes[x] for x in re.findall(r"%([\w.-]+)", operands))
        return open_ended, kernels, moved

    loops, _, _ = loops_and_cost(re.findall(r"^ENTRY %?([\w.-]+)", hlo, re.MULTILINE)[0])
    inner, kernels, moved = loops_and_cost(loops[0]) if len(loops) == 1 else (loops, 0, 0)
    if inner or not kernels:
        raise Error("The compiled module does not have exactly one loop of unknown length.")
    return kernels, moved


def _fetch_compiler() -> Path:
    """Installs it apart from JAX, which would otherwise look for a GPU at every start."""
    folder = cache_folder() / f"gpu_compiler_{jax.__version__}"
    if not folder.exists():
        say(f"Downloading XLA's GPU compiler and ptxas into {folder}")
        packages = [f"jax-cuda13-{part}=={jax.__version__}" for part in ("plugin", "pjrt")]
        partial = folder.with_name(folder.name + files.PARTIAL)
        pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--upgrade"]
        install = [*pip, "--target", str(partial), *packages, "nvidia-cuda-nvcc", "nvidia-nvvm"]
        if subprocess.run(install, stdout=sys.stderr).returncode:
            raise Error(
                f"pip could not install {' and '.join(packages)}. They exist only for Linux."
            )
        partial.rename(folder)
    return folder


def _h100() -> Any:
    # The first would time kernels on a card, and the second asks one how much memory a sort needs.
    flags = ["--xla_gpu_autotune_level=0", "--xla_gpu_enable_cub_radix_sort=false"]
    if importlib.util.find_spec("jax_cuda13_plugin") is None:
        sys.path.append(str(folder := _fetch_compiler()))
        flags.append(f"--xla_gpu_cuda_data_dir='{folder / 'nvidia' / 'cu13'}'")
    os.environ["XLA_FLAGS"] = " ".join([os.environ.get("XLA_FLAGS", ""), *flags])
    jax.config.update("jax_platforms", "cpu")
    jax.devices()  # This loads the plugin.
    return topologies.get_topology_desc("", "cuda", target_config=_H100, topology="1x1x1").devices[
        0
    ]


def count(**given: Any) -> str:
    options = Counting(**given)
    names = Spec("", "", tuple(WORKLOADS)).parse_list("workloads", options.workloads)
    mesh, found, rows = mesh_of([_h100()]), {}, []
    for name in names:
        runs = options.runs or _RUNS.get(name, _OTHER_RUNS)
        say(f"Compiling {name} for an H100, with {runs:,} runs")
        (compilation,) = compilations_of([assemble(WORKLOADS[name])])
        kernels, moved = count_step(
            compiled(compilation.functions[0], "advance", runs, mesh).as_text()
        )
        found[name] = {"kernels": kernels, "mib_per_run": round(moved / runs / 2**20, 2)}
        rows.append([name, runs, *found[name].values()])
    headers = ["workload", "runs", "kernels a step", "MiB moved, a run and step"]
    return json.dumps(found) if options.json else render(headers, rows)


if __name__ == "__main__":
    command.run(__doc__, specs_of(Counting), count)
