"""A new game: the speaker reads a clock's hands, and the listener picks a digital display.

python examples/clocks.py --attention=none,both --wobble=0.02,0.1 --seeds=4
"""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from emjax import extend

PLACES = (12, 6)  # a hand can point to: hours, and tens of minutes


@dataclass(frozen=True)
class Clock(extend.Game):
    wobble: float

    def speaker_view(self, key: Array, meanings: Array) -> Array:
        """A part for each hand: where its tip is, and which hand it is."""
        angles = 2 * np.pi * meanings / np.array(PLACES)
        angles += self.wobble * jax.random.normal(key, angles.shape)
        tips = jnp.stack([jnp.sin(angles), jnp.cos(angles)], axis=-1)
        return (tips[:, :, None] * jnp.eye(2)[:, :, None]).reshape(-1, 2, 4)

    def listener_view(self, key: Array, meanings: Array) -> Array:
        """A part for each number on the display."""
        return jax.nn.one_hot(meanings + np.array([0, PLACES[0]]), sum(PLACES))


@dataclass(frozen=True, kw_only=True)
class Clocks(extend.Referential):
    """Tell the time, to the nearest ten minutes."""

    wobble: float = extend.setting(0.05, "How far a hand strays, in radians.", most=1)

    def meanings(self) -> np.ndarray:
        return np.array(list(np.ndindex(PLACES)))

    def game(self) -> Clock:
        return Clock(self.wobble)


if __name__ == "__main__":
    extend.main(Clocks)
