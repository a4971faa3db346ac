"""Time every feature, small and large, through each way in which it can be called.

Each stands beside eager PyTorch where benchmarks/ has the same model, and otherwise beside its
floor. The floor of a step or an evaluation is the time of its matrix products and convolutions, at
the rate of a large product. That of a whole call is in `benchmarks.calls`.
"""

import contextlib
import importlib.util
import statistics
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import emjax
from benchmarks import calls, floor
from benchmarks.calls import Timing
from benchmarks.own_listener import OwnListener
from benchmarks.sides import EmjaxSide, JitSide, TorchSide
from benchmarks.workloads import as_its_command_has_it
from emjax.support import command
from emjax.support.settings import Settings, Spec, setting, specs_of
from emjax.support.terminal import render, say
from emjax.sweep.startup import cpu_cores, start_jax


class Feature(NamedTuple):
    """An experiment's settings.

    Attributes:
        both, small, large: those that both sizes have, and those of each. Here `features` is the
            shape of an array of noise.
        phase: the index of the one that is timed.
        in_pytorch: whether benchmarks/ has the model.
    """

    experiment: Any
    both: dict[str, Any]
    small: dict[str, Any]
    large: dict[str, Any]
    phase: int = 0
    in_pytorch: bool = False


def _sizes(name: str, small: Any, large: Any) -> tuple[dict[str, Any], dict[str, Any]]:
    return {name: small}, {name: large}


_LSTM, _GRU, _ILM = {"arch": "lstm"}, {"arch": "gru"}, {"generations": 2}
_GRIDS = {"attributes": 2, "values": 12}, {"attributes": 4, "values": 9, "batch_size": 640}
FEATURES = {
    "batches": Feature(emjax.OneHot, _LSTM, *_sizes("batch_size", 24, 2000), in_pytorch=True),
    "many_objects": Feature(emjax.OneHot, {}, *_GRIDS, in_pytorch=True),
    "long_messages": Feature(
        emjax.OneHot, _LSTM, *_sizes("message_length", 5, 20), in_pytorch=True
    ),
    "long_transformers": Feature(
        emjax.OneHot, {}, *_sizes("message_length", 5, 20), in_pytorch=True
    ),
    "vocabularies": Feature(emjax.OneHot, {}, *_sizes("vocab_size", 100, 2000), in_pytorch=True),
    "own_listener": Feature(OwnListener, _GRU, *_sizes("batch_size", 40, 700)),
    "populations": Feature(
        emjax.OneHot, _GRU, {"speakers": 3, "listeners": 3}, {"speakers": 12, "listeners": 20}
    ),
    "reconstruction": Feature(
        emjax.ReconstructionGame,
        {"arch": "linear"},
        {"values": 12},
        {"values": 80, "vocab_size": 120},
    ),
    "in_batch": Feature(
        emjax.ReferentialGame,
        {"distractors": "batch"},
        {"features": (2000, 64), "batch_size": 96},
        {"features": (30_000, 384), "batch_size": 768},
    ),
    "iterated": Feature(emjax.ILMSymbolic, {"generations": 1}, *_GRIDS, in_pytorch=True),
    "speaker_lessons": Feature(emjax.ILMSymbolic, _ILM, *_GRIDS, phase=1),
    "listener_lessons": Feature(emjax.ILMSymbolic, _ILM, *_GRIDS, phase=2),
    "episodes": Feature(emjax.Episodes, {}, *_sizes("players", 2, 6)),
}
_CHOICES = (*FEATURES, "calls")


@dataclass(frozen=True, kw_only=True)
class Table(Settings):
    features: str = setting(
        ",".join(_CHOICES),
        "What to time. calls is the command, train, run, load, measure and report.",
    )
    sizes: str = setting("small,large", "The sizes of their inputs.")
    turns: int = setting(3, "Timings of each side.", least=1)
    seconds: float = setting(0.5, "About how long one timing of steps lasts.", least=0.01)


def point_of(feature: Feature, size: str, folder: Path) -> Any:
    settings = feature.both | getattr(feature, size)
    if shape := settings.get("features"):
        settings["features"] = folder / f"{size}.npy"
        np.save(settings["features"], np.random.default_rng(0).standard_normal(shape, np.float32))
    return as_its_command_has_it(feature.experiment, **settings)


def _timings(feature: Feature, point: Any, options: Table, rate: float) -> Iterator[Timing]:
    """The seconds that one run takes. `rate` is all the cores' FLOPs a second."""
    cores = cpu_cores()
    engine, own = EmjaxSide(point, cores, phase=feature.phase), JitSide(point, feature.phase)
    sides: dict[str, Callable[[float], float]] = {
        "sweep": lambda seconds: engine.rate(seconds) / cores,
        "own jit": own.rate,
        "evaluation": lambda seconds: engine.evaluation_rate(seconds) / cores,
    }
    with contextlib.ExitStack() as stack:
        if feature.in_pytorch:
            rival = stack.enter_context(
                contextlib.closing(TorchSide(point, "eager", 1, cores, "cpu"))
            )
            sides["PyTorch"] = lambda seconds: rival.rate(seconds) / cores
        for side in sides.values():  # This compiles, and tells how many steps fill a turn.
            side(options.seconds / 10)
        turns = [
            [1 / side(options.seconds) for side in sides.values()] for _ in range(options.turns)
        ]
    found = dict(zip(sides, map(statistics.median, zip(*turns, strict=True)), strict=True))

    def floor_of(method: str) -> tuple[str, float]:
        return "floor", floor.flops_of(point, method, feature.phase) * cores / rate

    beside = ("PyTorch", found["PyTorch"]) if feature.in_pytorch else floor_of("step")
    yield Timing("a step in a sweep", found["sweep"], *beside)
    yield Timing("a step under your jit", found["own jit"], *beside)
    yield Timing("an evaluation", found["evaluation"], *floor_of("evaluate"))


def _cell(timing: Timing) -> str:
    ratio = timing.seconds / timing.of_other
    time = f"{timing.seconds:.1f} s" if timing.seconds >= 1 else f"{1000 * timing.seconds:.3g} ms"
    if timing.other == "PyTorch":
        return f"{time}, {1 / ratio:.1f} times as fast as PyTorch"
    return f"{time}, {ratio:.1f} times the floor"


def table(**given: Any) -> str:
    options = Table(**given)
    names = Spec("", "", _CHOICES).parse_list("features", options.features)
    sizes = Spec("", "", ("small", "large")).parse_list("sizes", options.sizes)
    if importlib.util.find_spec("torch") is None:
        raise emjax.Error("The benchmark needs PyTorch: pip install -e '.[benchmark]'.")
    start_jax()
    rate, rows = floor.matrix_rate(), []
    with tempfile.TemporaryDirectory() as folder:

        def timings(name: str, size: str) -> list[Timing]:
            say(f"Timing {name}: {size}")
            if name == "calls":
                return list(calls.timings(size, Path(folder, size), options.turns, options.seconds))
            point = point_of(FEATURES[name], size, Path(folder))
            return list(_timings(FEATURES[name], point, options, rate))

        for name in names:
            for alike in zip(*(timings(name, size) for size in sizes), strict=True):
                rows.append([name, alike[0].way, *map(_cell, alike)])
                say("; ".join(rows[-1]))
    return render(["feature", "through", *sizes], rows)


if __name__ == "__main__":
    command.run(__doc__, specs_of(Table), table)
