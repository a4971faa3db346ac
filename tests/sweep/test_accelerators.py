"""What can be checked for GPUs and TPUs without one."""

import re

import jax
import numpy as np
import pytest

import emjax
from emjax.sweep.compilation import compilations_of
from emjax.sweep.phase import Context
from tests.support import TINY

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
    "fashion": (emjax.Fashion, {}),
    "softmax": (emjax.ILMSymbolic, {"generations": 2}),
    "rl": (emjax.ILMSymbolic, {"link": "rl", "generations": 1}),
    "shapes": (emjax.ILMShapes, {"generations": 2}),
}


def exported(point):
    """Each phase's training loop over a `vmap` of runs, as it is placed on an accelerator."""
    data, (compilation,) = point.shapes_of_data(), compilations_of([point])
    assert compilation.traced == tuple(point.traceable_settings())
    for phase in compilation.functions[:3]:
        run = Context(compilation.numbers(point), np.uint32(0), 0, 10), phase.shape
        wave = jax.tree.map(
            lambda x: jax.ShapeDtypeStruct((4, *np.shape(x)), jax.numpy.result_type(x)), run
        )
        phase.stepwise = False
        advance = jax.jit(jax.vmap(phase.advance, (0, 0, None, None)))
        yield jax.export.export(advance, platforms=["tpu", "cuda"])(*wave, data, np.int32(1))


@pytest.mark.parametrize(
    ("name", "precision"),
    [*((name, "float32") for name in POINTS), ("lstm", "bfloat16"), ("shapes", "bfloat16")],
)
def test_every_step_lowers_for_tpu_and_cuda_in_its_precision(name, precision):
    experiment, settings = POINTS[name]
    for lowered in exported(experiment(**settings, precision=precision)):
        assert lowered.platforms == ("tpu", "cuda")
        products = re.findall(r"stablehlo.(?:dot_general|convolution).*", lowered.mlir_module())
        assert products
        # A convolution takes no algorithm. Its default is bfloat16 on a TPU, and TF32 on a GPU.
        wanted = "HIGHEST" if precision == "float32" else "bf16|^stablehlo.convolution(?!.*HIGH)"
        assert all(re.search(wanted, product) for product in products)


@pytest.mark.slow
def test_agents_learn_in_bfloat16(tmp_path):
    settings = TINY | {"width": 32, "learning_rate": 1e-3, "steps": 2000, "seeds": 2}
    rows = emjax.train(emjax.OneHot, **settings, precision="bfloat16", workdir=tmp_path).rows
    assert all(row["train_acc"] > 0.75 for row in rows)
