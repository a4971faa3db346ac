"""A group is one program over all its chips. Eight of a CPU's devices stand in for those."""

import collections
import dataclasses
import json
import os
import re
import subprocess
import sys

import jax
import pytest

import emjax
from emjax.sweep import compiler
from emjax.sweep.machine import Machine
from tests.support import PLAIN

pytestmark = pytest.mark.slow

COLLECTIVES = r"all-reduce|all-gather|all-to-all|collective-|reduce-scatter|\bsend\(|\brecv\("
SCORES = "train_acc", "gen_acc", "dictionary_score"


def train_on_some_chips(folder):
    """Runs in a process that has eight devices, and prints what the tests need."""
    find, compile_anew, events, loops = Machine.find, compiler.compiled, collections.Counter(), {}

    def count(event, seconds, fun_name="", **details):
        if re.search(r"advance|enter|evaluate|language|on_mesh", fun_name):
            events[event.rpartition("/")[2]] += 1

    def compiled(functions, name, width, mesh):
        found = compile_anew(functions, name, width, mesh)
        if name == "advance":
            loops[mesh.size] = found.as_text()
        return found

    def train(name, chips, steps):
        Machine.find = lambda *x: dataclasses.replace(find(*x), platform="tpu", devices=chips)
        events.clear()
        settings = PLAIN | {"learning_rate": 0.01, "eval_every": 4, "seeds": 15, "steps": steps}
        results = emjax.train(emjax.OneHot, workdir=f"{folder}/{name}", **settings)
        points = sorted(results.curves, key=lambda row: (row["run"], row["step"]))
        return {
            "lowerings": events["jaxpr_to_mlir_module_duration"],
            "compilations": events["backend_compile_duration"],
            "scores": [row[x] for row in results.rows for x in SCORES],
            "losses": [row[x] for row in points for x in ("listener_loss", "entropy")],
        }

    jax.monitoring.register_event_duration_secs_listener(count)
    compiler.compiled = compiled
    found = {"one": train("one", 1, 8), "eight": train("eight", 8, 4)}
    found["resumed on three"] = train("eight", 3, 8)
    found["loop"] = loops[8]
    print(json.dumps(found))


def test_eight_chips_share_one_program_and_give_what_one_does(tmp_path):
    code = f"from {__name__} import *; train_on_some_chips({str(tmp_path)!r})"
    variables = os.environ | {"JAX_NUM_CPU_DEVICES": "8", "XDG_CACHE_HOME": str(tmp_path)}
    variables["JAX_ENABLE_COMPILATION_CACHE"] = "false"
    printed = subprocess.check_output([sys.executable, "-c", code], env=variables)
    one, eight, resumed, loop = json.loads(printed).values()

    assert "num_partitions=8" in loop
    assert " while(" in loop
    assert not re.search(COLLECTIVES, loop)
    assert eight["lowerings"] == one["lowerings"] == 4
    assert eight["compilations"] == one["compilations"] == 4
    assert len(set(one["losses"])) > 30
    assert resumed["losses"] == pytest.approx(one["losses"], rel=1e-3, abs=1e-5)
    assert resumed["scores"] == pytest.approx(one["scores"], abs=1e-6)
