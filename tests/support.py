"""What several test files share, including a toy experiment that compiles in a moment."""

import contextlib
import csv
import json
import re
import struct as binary
import subprocess
import sys
import time
from dataclasses import dataclass, replace
from functools import partial
from typing import ClassVar

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import struct
from PIL import Image

import emjax
from emjax import channels
from emjax.api.interpreting import interpret
from emjax.authoring import grids
from emjax.authoring.assembly import assemble
from emjax.authoring.experiment import Experiment
from emjax.games.evaluation.base import AnyEvaluation
from emjax.games.rules import AnyRules
from emjax.interaction import Language
from emjax.job import ResultColumns
from emjax.learners import Agents
from emjax.learners.protocol import Phase, carry_on
from emjax.support import command
from emjax.support.settings import choice, setting, specs_of
from emjax.sweep.options import Options

TINY = {"arch": "lstm", "values": 4, "candidates": 4, "vocab_size": 8, "width": 16}
# Where the agents do not matter, these compile soonest.
PLAIN = TINY | {"arch": "linear", "attention": "none", "width": 8}
TOY_COMMAND = [sys.executable, "-m", "tests.support"]


def slow(*values):
    """One case of a parametrised test that `make slow` runs, while `make test` runs another."""
    return pytest.param(*values, marks=pytest.mark.slow)


def thorough(*values):
    """One case of a parametrised test that `make thorough` runs, while CI runs another."""
    return pytest.param(*values, marks=pytest.mark.thorough)


def read_csv(path):
    with open(path, newline="") as file:
        return list(csv.DictReader(file))


def read_language(workdir, row):
    """The meanings, the messages as lists, and which were held out, for a row of results."""
    path = workdir / "languages" / f"{row['run']}_generation{row['generation']}.jsonl"
    lines = [json.loads(line) for line in path.read_text().splitlines()]
    meanings, messages, holdout = ([line[key] for line in lines] for key in lines[0])
    return np.array(meanings), messages, np.array(holdout)


def outputs(workdir):
    """Everything in a work directory that must not depend on how it was reached."""
    found = {path.name: path.read_text() for path in workdir.glob("languages/*.jsonl")}
    found["results"] = (workdir / "results.csv").read_text()
    found["curves"] = sorted((workdir / "curves.csv").read_text().splitlines())
    return found


def snapshot(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def states(point, data=None, first=None, steps=3):
    """Each phase's state on entry and after a few steps. `first` replaces the first entry."""
    job = assemble(point)
    data = jax.device_put(job.inputs.read() if data is None else data)
    state, seen = None, []
    for index, phase in enumerate(job.phases):
        key, step = jax.random.fold_in(jax.random.key(0), index), jax.jit(phase.learner.step)
        begin = jax.jit(partial(phase.enter, phase.learner))
        entered = state = first if first and not index else begin(key, state, data)
        for number in range(steps):
            state, _ = step(jax.random.fold_in(key, number), state, data)
        seen.append((entered, state))
    return seen


def built(point):
    """The first learner of an experiment with its settings, and its data."""
    job = assemble(point)
    return job.learner, jax.device_put(job.inputs.read())


def built_from(experiment, **settings):
    """What `emjax.build` gives, without the traces by which it tries out the experiment's code."""
    (job,) = interpret(experiment, None, settings).jobs
    return job.learner, jax.device_put(job.inputs.read())


@dataclass(frozen=True)
class Forced(channels.Sampled):
    """Sends these symbols [rounds, length], as if they had been sampled."""

    symbols: object

    def sender(self, key, shape, step):
        return lambda logits, place: jax.nn.one_hot(jnp.asarray(self.symbols)[:, place], shape[-1])


def loss_and_gradients(learner, state, batch, symbols=None, key=None):
    """The loss on `batch`, what it records, and its gradients in the layout of the parameters."""
    if symbols is not None:
        learner = replace(learner, channel=Forced(symbols, ends=learner.channel.ends))
    grads, feedback = learner.objective.gradients(
        jax.random.key(0) if key is None else key, state, lambda: batch
    )
    loss = sum(feedback.metrics[name] for name in learner.terms)
    return loss, feedback, {name: {"params": own} for name, own in grads.items()}


def spoken(learner, params, shown):
    """The speaker's turn in testing mode."""
    return Agents(learner.cast, params).speak_of(shown)


def along_the_last_axis(module):
    """The gathers and scatters in StableHLO's text that choose a part of their last axis."""

    def numbers(name, text):
        found = re.search(name + r" = (?:\[|array<i64:)(.*?)[]>]", text)
        return list(map(int, re.findall(r"\d+", found[1]))) if found else []

    found = []
    for text, types in re.findall(
        r'(?s)"stablehlo.(?:gather|scatter)"(.*?) : \(tensor<(.*?)\)', module
    ):
        operand, *_, last = ([*map(int, re.findall(r"(\d+)x", x))] for x in types.split(", "))
        axis = len(operand) - 1
        of_update = [1] if axis in numbers("inserted_window_dims", text) else last
        taken = (numbers("slice_sizes", text) or of_update)[-1]
        if axis in numbers("(?:start_index_map|to_operand_dims)", text) and taken < operand[-1]:
            found.append(text)
    return found


@contextlib.contextmanager
def running(command, folder, pattern):
    """Starts `command`, gives its process once `pattern` matches in `folder`, and then kills it."""
    process = subprocess.Popen(command, stderr=subprocess.PIPE, text=True)
    try:
        deadline = time.monotonic() + 300
        while not any(folder.glob(pattern)):
            assert process.poll() is None, process.stderr.read()
            assert time.monotonic() < deadline
            time.sleep(0.002)
        yield process
    finally:
        process.kill()
        process.communicate()


IMAGES = np.random.default_rng(0).integers(256, size=(30, 28, 28), dtype=np.uint8)
LABELS = np.arange(30, dtype=np.uint8) % 10


def idx(array):
    return binary.pack(f">4B{array.ndim}I", 0, 0, 8, array.ndim, *array.shape) + array.tobytes()


def write_idx(folder, images=None, labels=None, rename=str, pack=bytes):
    """A stand-in for Fashion-MNIST's files."""
    folder.mkdir(parents=True, exist_ok=True)
    (folder / rename("train-images-idx3-ubyte")).write_bytes(pack(images or idx(IMAGES)))
    (folder / rename("train-labels-idx1-ubyte")).write_bytes(pack(labels or idx(LABELS)))
    return str(folder)


def write_photos(folder, each):
    """Pictures of a square on noise, in a subfolder for each of four colours."""
    rng = np.random.default_rng(0)
    for color in ("red", "green", "blue", "yellow"):
        (folder / color).mkdir(parents=True)
        for number in range(each):
            image = Image.fromarray(rng.integers(90, 160, (60 + number, 80, 3), np.uint8))
            left, top = rng.integers(30, size=2).tolist()
            image.paste(color, (left, top, left + 30, top + 30))
            image.save(folder / color / f"{number}.{('jpg', 'png', 'webp')[number % 3]}")
    return folder


BOTTOM = 3.0


class Descent(struct.PyTreeNode):
    """Noisy gradient descent on a bowl. It blows up if the rate is above 2."""

    size: int = struct.field(pytree_node=False)
    rate: float
    goal: float

    def init(self, key, data):
        return {"x": jax.random.normal(key, (self.size,)), "updates": jnp.float32(0)}

    def step(self, key, state, data):
        gradient = state["x"] - BOTTOM + 0.1 * jax.random.normal(key, (self.size,))
        new = {"x": state["x"] - self.rate * gradient, "updates": state["updates"] + 1}
        return new, {"loss": jnp.sum((state["x"] - BOTTOM) ** 2), "clock": new["updates"]}

    def done(self, metrics):
        return metrics["loss"] < self.goal

    def evaluate(self, key, state, data):
        noise = jax.random.uniform(key)
        return {"position": state["x"].mean(), "updates": state["updates"], "noise": noise}

    def language(self, state, data):
        digits = (state["x"][:1000, None] * 1000).astype(int)
        return Language(jnp.arange(len(digits))[:, None], digits, jnp.zeros(len(digits), bool))


class Solitaire(AnyRules):
    roles = ("only",)

    @property
    def evaluation(self):
        return AnyEvaluation(self)


@dataclass(frozen=True, kw_only=True)
class Toy(Experiment):
    """Its job computes next to nothing, since its phases leave the game's own learner aside."""

    name = "toy"
    columns = ResultColumns(
        results=("position", "updates", "noise", "first"),
        headline={"position": "Position"},
        select_by="position",
        metrics={"first": lambda language: language.messages[0, 0]},
    )
    presets: ClassVar = {"wide": {"size": [8, 16], "seeds": 3}}

    size: int = setting(4, "", least=1)
    rate: float = setting(0.01, "")
    goal: float = setting(0.0, "")
    schedule: str = choice("constant by_budget", "")
    stages: int = setting(1, "", sweepable=False, raisable=True)
    steps: int = setting(20, "", least=1, sweepable=False, raisable=True)

    def rules(self):
        return Solitaire()

    def agents(self):
        return {"only": nn.Dense(1)}

    def phases(self, learner):
        rate = self.rate / self.steps if self.schedule == "by_budget" else self.rate
        first = Phase(Descent(self.size, rate, self.goal), self.steps)
        return [first] + [first._replace(enter=carry_on)] * (self.stages - 1)


def change_jobs(monkeypatch, change):
    """Has every sweep train `change(job)` in place of each job."""
    monkeypatch.setattr(grids, "assemble", lambda point: change(assemble(point)))


def product(experiment, given, seeds):
    return grids.sweep_of(experiment, [given], seeds)


def main():
    command.run("", specs_of(Options) | specs_of(Toy), lambda **given: emjax.train(Toy, **given))


if __name__ == "__main__":
    main()
