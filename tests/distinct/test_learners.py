"""A learner's gradients with each distinct row once are those of the plain order."""

from dataclasses import dataclass

import chex
import flax.linen as nn
import jax
import jax.numpy as jnp
import pytest

import emjax
from emjax import extend
from emjax.learners import objective
from tests.distinct.test_following import rows_of_products
from tests.support import TINY, built, slow

ROUNDS = 512
LARGE_BATCH = TINY | {"vocab_size": 4, "batch_size": ROUNDS}


class Reader(nn.Module):
    """A listener as a user would write it."""

    regularised: str

    @nn.compact
    def __call__(self, message, candidates):
        read = nn.RNN(nn.GRUCell(19))(nn.Dense(16)(message)).mean(axis=1)
        if self.regularised == "dropout":
            read = nn.Dropout(0.5)(read)
        if self.regularised == "batch norm":
            read = nn.BatchNorm()(read)
        return jnp.einsum("rw,rcw->rc", nn.Dense(7)(read), nn.Dense(7)(candidates).mean(axis=2))


@dataclass(frozen=True, kw_only=True)
class Own(emjax.OneHot):
    regularised: str = extend.setting("no", "")

    def listener(self):
        return Reader(self.regularised)


def gradients_of(point):
    """A function that gives them for the first batch, with what that batch records."""
    learner, data = built(point)

    def gradients():
        state = learner.init(key := jax.random.key(0), data)
        found, feedback = learner.gradients(key, state, data)
        return found, feedback.metrics, feedback.statistics

    return gradients


def in_both_orders(point, monkeypatch, measure):
    """What `measure` gives for the function of the gradients, with tables and then without."""
    with_tables = measure(gradients_of(point))
    monkeypatch.setattr(objective, "each_row_once", lambda function, *x: function(*x))
    return with_tables, measure(gradients_of(point))


@pytest.mark.parametrize(
    "point",
    [
        Own(**LARGE_BATCH),
        slow(emjax.OneHot(**LARGE_BATCH)),
        slow(emjax.OneHot(**LARGE_BATCH | {"arch": "transformer"})),
        slow(emjax.OneHot(**LARGE_BATCH | {"arch": "gru", "lengths": "variable", "noise": 0.1})),
        slow(emjax.ReconstructionGame(width=16)),
    ],
)
def test_the_gradients_are_the_plain_ones_from_fewer_rows(point, monkeypatch):
    def measure(gradients):
        return jax.jit(gradients)(), sum(rows_of_products(gradients))

    (found, rows), (plain, plain_rows) = in_both_orders(point, monkeypatch, measure)
    chex.assert_trees_all_close(found, plain, rtol=1e-3, atol=1e-5)
    assert rows < 0.7 * plain_rows


@pytest.mark.parametrize("regularised", ["dropout", slow("batch norm")])
def test_dropout_and_batch_norm_see_every_round(regularised, monkeypatch):
    point = Own(**LARGE_BATCH | {"arch": "gru"}, regularised=regularised)
    found, plain = in_both_orders(point, monkeypatch, lambda gradients: jax.jit(gradients)())
    chex.assert_trees_all_close(found, plain, rtol=1e-3, atol=1e-5)
    assert bool(jax.tree.leaves(found[2])) == (regularised == "batch norm")


def test_dropout_and_batch_norm_end_a_table():
    def has_every_round(regularised):
        """Whether the listener's summary of the message is ever held for each round."""
        point = Own(**LARGE_BATCH | {"arch": "gru", "width": 8}, regularised=regularised)
        return f"f32[{ROUNDS},19]" in str(jax.make_jaxpr(gradients_of(point))())

    assert list(map(has_every_round, ["no", "dropout", "batch norm"])) == [False, True, True]
