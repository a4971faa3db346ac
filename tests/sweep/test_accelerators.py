"""What can be checked for GPUs and TPUs without one."""

import re
import subprocess
import sys
from functools import partial

import chex
import jax
import numpy as np
import pytest

import emjax
from emjax.agents.perception import Perception
from emjax.api.trained import agents_of
from emjax.authoring.assembly import assemble
from emjax.sweep.compilation import compilations_of
from emjax.sweep.compiler import _cpu_options
from emjax.sweep.run_state import Context
from tests.support import TINY, along_the_last_axis, slow, thorough

pytestmark = pytest.mark.compiles

POINTS = {
    "lstm": (emjax.OneHot, TINY),
    "transformer": (emjax.OneHot, {"heads": 2}),
    "population": (emjax.OneHot, TINY | {"speakers": 2, "link": "gumbel", "reset_every": 5}),
    "chain": (emjax.OneHot, TINY | {"generations": 2, "lengths": "variable", "noise": 0.1}),
    "flags": (
        emjax.OneHot,
        TINY
        | {
            "layers": 2,
            "dropout": 0.1,
            "clip_norm": 1,
            "schedule": "cosine",
            "listener_learning_rate": 0.1,
        },
    ),
    "large batch": (emjax.OneHot, TINY | {"batch_size": 512}),
    "fashion": (emjax.Fashion, {}),
    "softmax": (emjax.ILMSymbolic, {"generations": 2}),
    "rl": (emjax.ILMSymbolic, {"link": "rl", "generations": 1}),
    "shapes": (emjax.ILMShapes, {"generations": 2, "message_length": 2}),
    "one generation of shapes": (emjax.ILMShapes, {"generations": 1, "message_length": 7}),
}


def exported(point):
    """Each phase's training loop over a `vmap` of runs, as it is placed on an accelerator."""
    job = assemble(point)
    data, (compilation,) = job.inputs.shapes(), compilations_of([job])
    assert compilation.traced == tuple(job.traceable())
    for phase in compilation.functions[:3]:
        context = Context(compilation.numbers(job), np.uint32(0), np.int32(0), np.int32(10))
        wave = jax.tree.map(
            lambda x: jax.ShapeDtypeStruct((4, *x.shape), x.dtype), (context, phase.shape)
        )
        advance = jax.jit(partial(phase.advance, platform="tpu"))
        yield jax.export.export(advance, platforms=["tpu", "cuda"])(*wave, data, np.int32(1))


@pytest.mark.parametrize(
    ("name", "precision"),
    [
        ("lstm", "bfloat16"),
        ("transformer", "float32"),
        *(
            slow(name, "float32")
            for name in POINTS
            if name not in ("transformer", "one generation of shapes")
        ),
        slow("one generation of shapes", "bfloat16"),
    ],
)
def test_every_step_lowers_for_tpu_and_cuda_in_its_precision_with_no_slow_lookup(name, precision):
    experiment, settings = POINTS[name]
    for lowered in exported(experiment(**settings, precision=precision)):
        assert not along_the_last_axis(lowered.mlir_module())
        assert lowered.platforms == ("tpu", "cuda")
        products = re.findall(r"stablehlo.(?:dot_general|convolution).*", lowered.mlir_module())
        assert products
        # A convolution takes no algorithm. Its default is bfloat16 on a TPU, and TF32 on a GPU.
        wanted = "HIGHEST" if precision == "float32" else "bf16|^stablehlo.convolution(?!.*HIGH)"
        assert all(re.search(wanted, product) for product in products)


def test_only_the_cpu_has_barriers_in_its_perception():
    network, images = Perception(2), np.zeros((2, 16, 16, 3), np.float32)
    variables = jax.eval_shape(network.init, jax.random.key(0), images)

    def loss(variables):
        return network.apply(variables, images, True, mutable="batch_stats")[0].sum()

    traced = jax.jit(jax.grad(loss)).trace(variables)
    for platform in ("cpu", "cuda", "tpu"):
        text = traced.lower(lowering_platforms=(platform,)).as_text()
        assert ("optimization_barrier" in text) == (platform == "cpu")


@pytest.mark.parametrize(
    "more", [thorough({}), {"speakers": 2, "listeners": 3}], ids=["pair", "population"]
)
@pytest.mark.slow
def test_an_accelerators_separate_arrays_give_the_numbers_of_the_cpus_flat_ones(more):
    settings = {"arch": "gru", "clip_norm": 0.1, "reset_every": 2, "schedule": "cosine"}
    point = emjax.OneHot(**TINY | settings | more, link="softmax", learning_rate=0.01)
    ((phase,), data) = (
        compilations_of([assemble(point)])[0].functions,
        assemble(point).inputs.read(),
    )
    contexts = [Context(phase.numbers, np.uint32(seed), 0, 10) for seed in (0, 1)]
    wave = jax.tree.map(lambda *x: np.array(x), *contexts)

    def both():
        first = phase.enter(wave, None, data)
        return [phase.advance(wave, first, data, 3, platform=x)[0] for x in ("cpu", "gpu", "tpu")]

    flat, *separate = jax.jit(both, compiler_options=_cpu_options(optimised=False))()
    assert max(
        x.ndim for x in jax.tree.leaves(phase._unflattened_step.result[0].opt_state)
    ) > 1 + bool(more)
    assert flat.steps.tolist() == [3, 3]
    chex.assert_trees_all_close(flat, *separate, rtol=1e-3, atol=1e-4)


@pytest.mark.thorough
@pytest.mark.usefixtures("optimised")
def test_agents_learn_in_bfloat16(tmp_path):
    settings = TINY | {"width": 32, "learning_rate": 1e-3, "steps": 2000, "seeds": 2}
    rows = emjax.train(emjax.OneHot, **settings, precision="bfloat16", workdir=tmp_path).rows
    assert all(row["train_acc"] > 0.75 for row in rows)


@pytest.mark.parametrize(("precision", "mark"), [("float32", "HIGHEST"), ("bfloat16", "BF16_BF16")])
def test_built_and_loaded_agents_multiply_in_their_sweeps_precision(precision, mark):
    settings = {"precision": precision, "arch": "gru", "width": 8}
    learner, data = emjax.build(emjax.OneHot, **settings)
    key = jax.random.key(0)
    state = jax.eval_shape(learner.init, key, data)
    zeros = jax.tree.map(lambda x: np.zeros(x.shape, x.dtype), state)
    speaker, listener = agents_of(assemble(emjax.OneHot(**settings)), zeros)
    objects = np.zeros((3, 2), int)

    def loaded():
        message = speaker.apply(speaker.params, objects).message
        return listener.apply(listener.params, message, objects)

    for traced in jax.make_jaxpr(loaded)(), jax.make_jaxpr(learner.step)(key, state, data):
        precisions = re.findall(r"precision=(\S+)", str(traced))
        assert sum(mark in each for each in precisions) == str(traced).count("dot_general[") > 0


_READ_AND_TRAIN = """
import jax, jax.extend.backend, emjax
from emjax.sweep import startup
from tests.support import Toy

started = []  # The platforms that JAX was allowed, each time that it started.
make = jax._src.xla_bridge._init_backend
jax._src.xla_bridge._init_backend = lambda x: started.append(jax.config.jax_platforms) or make(x)
startup.has_accelerator_plugin = lambda: True
try:
    emjax.load("nowhere")
except emjax.Error:
    kept = jax.numpy.ones(2)
assert started == ["cpu"], started
assert emjax.train(Toy, seeds=1, workdir=WORKDIR).rows[0]["status"] == "ok"
assert started[1:] and not any(started[1:]), started
assert (kept + 1).tolist() == [2, 2]
"""


@pytest.mark.slow
def test_loading_takes_no_accelerator_and_a_later_sweep_does(tmp_path, monkeypatch):
    monkeypatch.delenv("JAX_PLATFORMS")
    program = _READ_AND_TRAIN.replace("WORKDIR", repr(str(tmp_path)))
    subprocess.run([sys.executable, "-c", program], check=True)


_READ_ON_A_TPU_VM = """
import jax, emjax

jax.config.update("jax_platforms", "tpu,cpu")  # Importing JAX does this there.
try:
    emjax.load("nowhere")
except emjax.Error:
    assert jax.default_backend() == "cpu"  # This fails if it tries for the TPU.
assert jax.config.jax_platforms == "tpu,cpu"  # That is for a later sweep.
"""


@pytest.mark.slow
def test_loading_on_a_tpu_vm_leaves_the_tpu_alone(monkeypatch):
    monkeypatch.delenv("JAX_PLATFORMS")
    subprocess.run([sys.executable, "-c", _READ_ON_A_TPU_VM], check=True)
