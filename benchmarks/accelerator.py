"""Check and time emjax on a GPU or TPU, in about ten minutes. On a CPU it runs at a small size.

It checks the device's losses and gradients against the CPU's, trains Figure 2 of Ri et al. end to
end, and times 1 to 4,096 runs beside PyTorch, if that is installed. It needs no dataset. Each
result is added to --output as it comes, so whatever was finished survives a time limit.
"""

import importlib.util
import json
import os
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import jax
import numpy as np

import emjax
from benchmarks import steps
from benchmarks.sides import data_for
from benchmarks.workloads import WORKLOADS
from emjax.authoring.assembly import assemble
from emjax.support import command, files
from emjax.support.settings import Settings, Spec, choice, setting, specs_of
from emjax.support.trees import take
from emjax.sweep.compilation import compilations_of
from emjax.sweep.compiler import compiled
from emjax.sweep.meshes import mesh_of
from emjax.sweep.run_state import Context
from emjax.sweep.startup import cpu_cores, start_jax

Result = dict[str, Any]

_TOLERANCE = 2e-3  # Rounding gives about 1e-6, and a wrong gradient about 1.
_SMALL: dict[str, Any] = {"width": 8, "batch_size": 8}
_FEW_IMAGES: dict[str, dict[str, int]] = {
    "fashion": {"images_per_type": 2, "batch_size": 16},
    "shapes": {"train_examples": 16, "holdout_examples": 8, "batch_size": 4, "size": 32},
}


@dataclass(frozen=True, kw_only=True)
class Trial(Settings):
    output: str = setting("accelerator.jsonl", "The file that gets a line of JSON for each result.")
    size: str = choice("auto small full", "auto means small on a CPU, and full elsewhere.")
    workloads: str = setting(
        ",".join(WORKLOADS), "The steps to check, as a comma list. The one-hot ones are timed too."
    )
    minutes: float = setting(10.0, "After so many minutes, no further part is begun.")


def _error(found: Any, expected: Any) -> float:
    """The length of the difference between two trees, over that of the second."""
    ours, theirs = (np.hstack([np.ravel(x) for x in jax.tree.leaves(t)]) for t in (found, expected))
    return float(np.linalg.norm(ours - theirs) / np.linalg.norm(theirs))


def agreement(name: str, point: Any) -> Result:
    """One step of the engine's loop from one state: in a wave on the device, and alone on the CPU.

    After a first step, Adam's first moment is a tenth of the gradient.
    """
    point = replace(point, optimizer="adam", **_FEW_IMAGES.get(name, {}))
    functions, data = compilations_of([assemble(point)])[0].functions[0], data_for(point)
    cpu, device = jax.devices("cpu")[0], jax.local_devices()[0]
    context = Context(functions.numbers, np.uint32(0), np.int32(0), np.int32(1))
    context = jax.tree.map(lambda x: x[None], context)
    enter = compiled(functions, "enter", 1, mesh_of([cpu]))
    first = jax.device_get(enter(*jax.device_put((context, None, data), cpu)))

    def after_a_step(width: int, device: Any) -> tuple[Any, Any]:
        wave = take((context, first), np.zeros(width, int))
        arguments = jax.device_put((*wave, data, np.int32(1)), device)
        advance = compiled(functions, "advance", width, mesh_of([device]))
        run = take(jax.device_get(advance(*arguments)[0]), -1)
        moments = [state[0].mu for state in run.learner.opt_state.values()]
        return {x: total for x, total in run.totals.items() if x.endswith("_loss")}, moments

    losses, gradients = map(_error, after_a_step(2, device), after_a_step(1, cpu))
    errors = {"loss_error": losses, "gradient_error": gradients}
    return {"workload": name, **errors, "ok": all(x < _TOLERANCE for x in errors.values())}


def _checks(points: dict[str, Any]) -> Iterator[Result]:
    with ThreadPoolExecutor(cpu_cores()) as threads:
        names = {threads.submit(agreement, *item): item[0] for item in points.items()}
        for task in as_completed(names):
            error = task.exception()
            yield (
                {"workload": names[task], "ok": False, "error": repr(error)}
                if error
                else task.result()
            )


def _figure_2(small: bool) -> Iterator[Result]:
    settings: dict[str, Any] = (
        _SMALL | {"seeds": 1, "steps": 2, "entropy_weight": 0.1} if small else {}
    )
    with tempfile.TemporaryDirectory() as workdir:
        began = time.monotonic()
        rows = emjax.train(emjax.OneHot, preset="paper", workdir=workdir, **settings).rows
        result = {"runs": len(rows), "steps": rows[0]["steps"], "seconds": time.monotonic() - began}
        yield result | {"diverged": sum(row["status"] != "ok" for row in rows)}
        if not small:
            emjax.report(workdir)
            yield {"seconds_with_report": time.monotonic() - began}


def _timings(name: str, point: Any, small: bool) -> Iterator[Result]:
    styles = ["eager"] if small else ["eager", "vmap"]
    rivals = {x: (point, x) for x in styles if importlib.util.find_spec("torch")}
    sizes = [(runs, 0) for runs in ((1, 2) if small else steps.RUNS_ON_AN_ACCELERATOR)]
    for row in steps.compare(point, rivals, sizes, *((1, 0.1) if small else (3, 1.0))):
        yield {"workload": name} | row


def run(**given: Any) -> str:
    options, began = Trial(**given), time.monotonic()
    names = Spec("", "", tuple(WORKLOADS)).parse_list("workloads", options.workloads)
    output, failed = Path(options.output), []

    def note(part: str, result: Result) -> None:
        line = json.dumps({"part": part, **result, "at": round(time.monotonic() - began, 1)})
        with files.writing(output), output.open("a", encoding="utf-8") as file:
            print(line, file=file)
        print(line, flush=True)
        failed.extend([part] * (result.get("ok") is False))

    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # PyTorch needs room too.
    os.environ.setdefault("CUDA_VISIBLE_DEVICES", "0")
    jax.config.update("jax_enable_compilation_cache", False)  # Figure 2 includes its compiling.
    start_jax()
    devices = jax.local_devices()
    small = options.size == "small" or (options.size == "auto" and devices[0].platform == "cpu")
    machine = {"kind": devices[0].device_kind, "devices": len(devices), "cores": cpu_cores()}
    note("machine", machine | {"jax": jax.__version__, "size": "small" if small else "full"})

    points = {x: replace(WORKLOADS[x], **_SMALL) if small else WORKLOADS[x] for x in names}
    timed = [name for name in reversed(names) if isinstance(points[name], emjax.OneHot)]
    parts: list[tuple[str, Callable[[], Iterator[Result]]]] = [
        ("agreement", partial(_checks, points)),
        ("figure_2", partial(_figure_2, small)),
        *(("steps", partial(_timings, name, points[name], small)) for name in timed),
    ]
    for part, results in parts:
        if time.monotonic() - began > 60 * options.minutes:
            note(part, {"skipped": "--minutes had passed."})
            continue
        try:
            for result in results():
                note(part, result)
        except Exception as error:  # The other parts are still worth having.
            note(part, {"ok": False, "error": repr(error)})
    if failed:
        raise emjax.Error(f"These parts failed: {', '.join(dict.fromkeys(failed))}. See {output}.")
    return f"The results are in {output}."


if __name__ == "__main__":
    command.run(__doc__, specs_of(Trial), run)
