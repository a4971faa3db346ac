"""Users' classes that the tests of the hooks share."""

from dataclasses import dataclass

import flax.linen as nn
import jax
import numpy as np

from emjax import OneHot, extend
from tests.support import TINY

KEY = jax.random.key(0)


GRU = TINY | {"arch": "gru"}


GRID = np.array(list(np.ndindex(4, 4)))


OWN = {"arch": "gru", "width": 8, "candidates": 4, "vocab_size": 8, "eval_rounds": 16}


def subclass(base=OneHot, **attributes):
    return type("Mine", (base,), attributes | {"__module__": __name__})


def changed(before, after):
    differs = jax.tree.map(lambda a, b: bool((a != b).any()), before, after)
    return {name for name, tree in differs.items() if any(jax.tree.leaves(tree))}


class Normalised(extend.Speaker):
    """It has batch norm and dropout, no attention, and a layer that starts at zero."""

    switched: bool = False

    def setup(self):
        self.project, self.output = nn.Dense(self.width), nn.Dense(self.vocab_size)
        self.shortcut = nn.Dense(self.vocab_size, kernel_init=nn.initializers.zeros)
        self.norm = nn.BatchNorm(use_running_average=False if self.switched else None, momentum=0.5)
        self.dropout = nn.Dropout(0.5)

    def encode(self, objects):
        x = self.norm(self.project(objects))
        return self.dropout(x, deterministic=False) if self.switched else self.dropout(x)

    def start(self, encoded):
        return encoded.sum(axis=1)

    def step(self, carry, symbol):
        return carry, self.output(carry) + self.shortcut(carry), None


@dataclass(frozen=True)
class Lookup(extend.Game):
    def speaker_view(self, key, meanings, objects, arrays):
        return arrays["vectors"][objects]
