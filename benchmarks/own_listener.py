"""What a step costs with a user's own GRU listener, which has none of the built-in's shortcuts."""

import statistics
from dataclasses import dataclass
from typing import Any

import flax.linen as nn
import jax.numpy as jnp
from jax import Array

import emjax
from benchmarks.sides import EmjaxSide
from emjax.support import command
from emjax.support.settings import Spec

TURNS = Spec(5, "Timings of each side.", least=1)


class PlainListener(nn.Module):
    """What the built-in GRU listener computes without attention, as a user would write it."""

    width: int

    @nn.compact
    def __call__(self, message: Array, candidates: Array) -> Array:
        states: Any = nn.RNN(nn.GRUCell(self.width))(nn.Dense(self.width, use_bias=False)(message))
        seen = nn.gelu(nn.Dense(self.width)(candidates)).mean(axis=2)
        return jnp.einsum("rw,rcw->rc", states.mean(axis=1), seen)


@dataclass(frozen=True, kw_only=True)
class OwnListener(emjax.OneHot):
    def listener(self) -> PlainListener:
        return PlainListener(self.width)


def measure(turns: str = "5") -> str:
    count = TURNS.parse("turns", turns)
    kinds = emjax.OneHot, OwnListener
    built_in, own = (EmjaxSide(kind(arch="gru", attention="none"), 16, 0) for kind in kinds)
    ratios = [built_in.rate(1.0) / own.rate(1.0) for _ in range(1 + count)][1:]
    return f"A step takes {statistics.median(ratios):.2f} times as long as the built-in's."


if __name__ == "__main__":
    command.run(__doc__, {"turns": TURNS}, measure)
