"""Time emjax's training steps beside the same models in PyTorch, and then some whole sweeps.

The sides take turns, so that a machine whose speed drifts treats them alike. On a CPU both use
every core. On a GPU they share the first card, and emjax is timed for 1 to 4,096 runs.
"""

import importlib.util
import itertools
import json
import os
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import jax

import emjax
from benchmarks import floor, starts, steps, whole
from benchmarks.workloads import WORKLOADS
from emjax.support import command
from emjax.support.settings import Settings, Spec, choice, setting, specs_of
from emjax.support.terminal import count, render, say
from emjax.sweep.startup import start_jax

_CHOICES = (*WORKLOADS, "sweeps", "starts")
_STYLES = ("eager", "compile", "vmap", "vmap, compile")


@dataclass(frozen=True, kw_only=True)
class Benchmark(Settings):
    workloads: str = setting(
        ",".join(_CHOICES),
        "What to time. sweeps is overhead and scaling, and starts is compiling and sharing cores.",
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
    baseline: str = setting("a2c8ec1", "The commit that a start is compared with.")
    json: bool = setting(False, "Print the figures as JSON.")

    def listed(self, name: str) -> list[Any]:
        named = Spec("", "", _CHOICES)
        return (named if name == "workloads" else Spec(0, "")).parse_list(name, getattr(self, name))


def _rivals(point: Any, options: Benchmark) -> dict[str, tuple[Any, str]]:
    if isinstance(point, emjax.Fashion):
        papers = replace(point, sampling="per_round")
        return {"eager, per_round": (papers, "eager"), "eager, per_type": (point, "eager")}
    best = isinstance(point, emjax.OneHot) and options.rivals == "all"
    return {style: (point, style) for style in _STYLES[: None if best else 1]}


def _compare(name: str, options: Benchmark, matrix_rate: float) -> Iterator[dict[str, Any]]:
    point, flops = WORKLOADS[name], floor.flops_of(WORKLOADS[name])
    counts = [n for n in options.listed("seeds") if n]
    counts = counts or ([32] if jax.default_backend() == "cpu" else [*steps.RUNS_ON_AN_ACCELERATOR])
    if isinstance(point, emjax.Fashion | emjax.ILMShapes):
        counts = [jax.local_device_count()]
    sizes = list(itertools.product(counts, options.listed("vectorize")))
    say(f"The workload {name}")
    for row in steps.compare(point, _rivals(point, options), sizes, options.turns, options.seconds):
        yield {"workload": name, **row, "flops": flops, "floor": matrix_rate / flops}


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
    if set(chosen) & set(WORKLOADS) and importlib.util.find_spec("torch") is None:
        raise emjax.Error("The benchmark needs PyTorch: pip install -e '.[benchmark]'.")
    # These come first, because only one process at a time can have a TPU.
    sweeps = whole.measure(options.sweep_steps) if "sweeps" in chosen else {}
    if "starts" in chosen:
        sweeps |= starts.measure(options.baseline, options.sweep_steps, options.turns)

    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # PyTorch needs room too
    os.environ.setdefault("CUDA_VISIBLE_DEVICES", "0")
    start_jax()
    rate = floor.matrix_rate()
    found = {
        "devices": count(jax.local_device_count(), f"{jax.devices()[0].device_kind} device"),
        "gflops": rate / 1e9,
        "steps": [row for n in chosen if n in WORKLOADS for row in _compare(n, options, rate)],
        "sweeps": sweeps,
    }
    return json.dumps(found, indent=1) if options.json else _as_text(found)


if __name__ == "__main__":
    command.run(__doc__, specs_of(Benchmark), benchmark)
