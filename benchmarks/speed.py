"""Time emjax's training steps beside the same models in PyTorch, and then some whole sweeps.

The sides take turns, so that a machine whose speed drifts treats them alike. On a CPU both use
every core. On a GPU they share the first card, and emjax is timed for 1 to 4,096 runs.
"""

import contextlib
import importlib.util
import json
import os
import statistics
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import emjax
from benchmarks import whole
from benchmarks.sides import EmjaxSide, TorchSide
from benchmarks.workloads import WORKLOADS
from emjax import command
from emjax.settings import Settings, Spec, choice, setting
from emjax.terminal import count, render, say

_STYLES = ("eager", "compile", "vmap", "vmap, compile")


@dataclass(frozen=True, kw_only=True)
class Benchmark(Settings):
    workloads: str = setting(
        ",".join([*WORKLOADS, "sweeps"]), "What to time. sweeps is start-up, overhead and scaling."
    )
    rivals: str = choice("all eager", "all adds torch.compile and torch.func.vmap to onehot.")
    seeds: str = setting(
        "0",
        "Runs that train together, as a comma list. 0 means 32 on a CPU, and 1 to 4,096 "
        "elsewhere. The image games have a run on each device.",
    )
    vectorize: str = setting("0", "Values of the experiments' --vectorize to try, as a comma list.")
    turns: int = setting(5, "Timings of each side.", least=1)
    seconds: float = setting(2.0, "About how long one timing lasts.", least=0.01)
    sweep_steps: int = setting(emjax.OneHot.steps, "The steps of the default sweep.", least=2)
    json: bool = setting(False, "Print the figures as JSON.")

    def listed(self, name: str) -> list[Any]:
        named = Spec("", "", (*WORKLOADS, "sweeps"))
        return (named if name == "workloads" else Spec(0, "")).parse_list(name, getattr(self, name))


def _rivals(point: Any, options: Benchmark) -> dict[str, tuple[Any, str]]:
    if isinstance(point, emjax.Fashion):
        papers = replace(point, sampling="per_round")
        return {"eager, per_round": (papers, "eager"), "eager, per_type": (point, "eager")}
    best = isinstance(point, emjax.OneHot) and options.rivals == "all"
    return {style: (point, style) for style in _STYLES[: None if best else 1]}


def _compare(name: str, options: Benchmark, matrix_rate: float) -> Iterator[dict[str, Any]]:
    import jax
    import torch

    from benchmarks.floor import flops_of_a_step
    from emjax.sweep.startup import cpu_cores

    point, platform = WORKLOADS[name], jax.default_backend()
    device = "cuda" if platform == "gpu" and torch.cuda.is_available() else "cpu"
    processes, flops = 1 if device == "cuda" else cpu_cores(), flops_of_a_step(point)
    counts = [n for n in options.listed("seeds") if n]
    counts = counts or ([32] if platform == "cpu" else [1, 8, 64, 512, 4096])
    if isinstance(point, emjax.Fashion | emjax.ILMShapes):
        counts = [jax.local_device_count()]

    with contextlib.ExitStack() as stack:
        theirs = {}
        for label, rival in _rivals(point, options).items():
            say(f"Starting PyTorch on {name}: {label}")
            side = TorchSide(*rival, min(max(counts), 512), processes, device)
            theirs[label] = stack.enter_context(contextlib.closing(side))
        for seeds in counts:
            for vectorize in options.listed("vectorize"):
                say(f"Timing {name} with {count(seeds, 'run')}")
                ours = EmjaxSide(point, seeds, vectorize)
                sides: list[Any] = [ours, *theirs.values()]
                turns = [[s.rate(options.seconds) for s in sides] for _ in range(options.turns)]
                own, *others = zip(*turns, strict=True)
                for label, rates in zip(theirs, others, strict=True):
                    ratios = [a / b for a, b in zip(own, rates, strict=True)]
                    yield {
                        "workload": name,
                        "runs": seeds,
                        "vectorize": ours.width,
                        "emjax": statistics.median(own),
                        "flops": flops,
                        "floor": matrix_rate / flops,
                        "rival": label
                        if device == "cuda" or platform == "cpu"
                        else f"{label}, CPU",
                        "pytorch": statistics.median(rates),
                        "ratio": statistics.median(ratios),
                        "ratio_range": [min(ratios), max(ratios)],
                    }


def _as_text(found: dict[str, Any]) -> str:
    def rate(x: float) -> str:
        return f"{x:,.0f}" if x >= 100 else f"{x:.2f}"

    rows = [
        [
            *(row[name] for name in ("workload", "runs", "vectorize")),
            rate(row["emjax"]),
            f"{row['flops'] / 1e6:,.0f}",
            f"{rate(row['floor'])} ({row['floor'] / row['emjax']:.1f} times)",
            row["rival"],
            rate(row["pytorch"]),
            "{:.1f} ({:.1f} to {:.1f})".format(row["ratio"], *row["ratio_range"]),
        ]
        for row in found["steps"]
    ]
    headers = [
        "workload",
        "runs",
        "vmap",
        "emjax",
        "MFLOP",
        "floor",
        "PyTorch",
        "its rate",
        "ratio",
    ]
    parts = [f"On {found['devices']}, which multiply matrices at {found['gflops']:,.0f} GFLOP/s."]
    if rows:
        parts += ["Run-steps a second, as the median of the turns:", render(headers, rows)]
    if sweeps := [[name, f"{x:.2f}"] for name, x in found["sweeps"].items()]:
        parts.append(render(["whole sweeps", "figure"], sweeps))
    return "\n\n".join(parts)


def benchmark(**given: Any) -> str:
    options = Benchmark(**given)
    chosen, *_ = map(options.listed, ("workloads", "seeds", "vectorize"))
    if importlib.util.find_spec("torch") is None:
        raise emjax.Error("The benchmark needs PyTorch: pip install -e '.[benchmark]'.")
    # These come first, because only one process at a time can have a TPU.
    sweeps = whole.measure(options.sweep_steps) if "sweeps" in chosen else {}

    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # PyTorch needs room too
    os.environ.setdefault("CUDA_VISIBLE_DEVICES", "0")
    import jax

    from benchmarks.floor import matrix_rate
    from emjax.sweep.startup import start_jax

    start_jax()
    rate = matrix_rate()
    found = {
        "devices": count(jax.local_device_count(), f"{jax.devices()[0].device_kind} device"),
        "gflops": rate / 1e9,
        "steps": [row for n in chosen if n in WORKLOADS for row in _compare(n, options, rate)],
        "sweeps": sweeps,
    }
    return json.dumps(found, indent=1) if options.json else _as_text(found)


if __name__ == "__main__":
    command.run(__doc__, Benchmark.specs(), benchmark)
