"""Code that draws with NumPy would have one draw compiled in, and so is refused."""

import random
from dataclasses import dataclass
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import emjax
from examples.vault import Heist, Vault

SMALL = {"arch": "linear", "attention": "none", "width": 8}
DRAWS = {
    "numpy": lambda: np.random.randint(10),
    "a generator": partial(np.random.default_rng(0).integers, 10),
    "python": lambda: random.randrange(10),
}


def refused(what):
    return pytest.raises(emjax.Error, match=rf"{what}.*NumPy.*from the `key`")


def heist_with(reset):
    environment = type("Mine", (Vault,), {"reset": reset})
    return type("Own", (Heist,), {"make_environment": lambda self: environment()})


@pytest.mark.parametrize("draw", DRAWS)
@pytest.mark.parametrize("is_compiled", [False, True])
def test_in_an_environment(draw, is_compiled):
    def reset(self, key):
        state = jnp.int32(sum(DRAWS[draw]() * 10**place for place in range(6))), 0
        return self.observe(state), state

    with refused("The environment"):
        emjax.build(heist_with(jax.jit(reset, static_argnums=0) if is_compiled else reset), width=8)


def seeing(noise):
    @dataclass(frozen=True)
    class Noisy(emjax.games.Attributes):
        def speaker_view(self, key, meanings):
            return super().speaker_view(key, meanings) + noise()

    return type("Own", (emjax.OneHot,), {"game": lambda self: Noisy((8, 8))})


@pytest.mark.parametrize("draw", DRAWS)
def test_in_a_view(draw):
    with refused("A view of Noisy"):
        emjax.build(seeing(DRAWS[draw]), **SMALL)


def test_a_constant_from_a_fixed_seed_is_no_draw():
    learner, _ = emjax.build(seeing(lambda: np.random.default_rng(0).normal(size=16)), **SMALL)
    assert type(learner.game.views).__name__ == "Noisy"


def test_in_a_split_and_in_a_term(tmp_path):
    class Split(emjax.OneHot):
        def split(self, key):
            return np.random.permutation(64)[:16]

    class Term(emjax.OneHot):
        def terms(self):
            return super().terms() | {"own": lambda x: np.random.default_rng().normal() * x.loss[0]}

    for kind, what in ((Split, r"split\(\)"), (Term, "A term")):
        with refused(what):
            emjax.train(kind, **SMALL, seeds=1, steps=1, workdir=tmp_path)
    assert not any(tmp_path.iterdir())
