"""Programs written against commit 9a5a15f. Edit one only as CHANGELOG.md tells its author to."""

from dataclasses import dataclass, field

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

import emjax
from emjax import extend


@dataclass(frozen=True)
class Blurred(extend.Game):
    blur: float
    offsets: tuple = field(default=(0, 4))

    def listener_view(self, key, meanings):
        return jax.nn.one_hot(meanings + np.array(self.offsets), 8)

    def speaker_view(self, key, meanings):
        clear = self.listener_view(key, meanings)
        if self.blur > 0.1:
            return clear + self.blur * jax.random.normal(key, clear.shape)
        return clear


@dataclass(frozen=True, kw_only=True)
class Branching(extend.Referential):
    """Its game branches on a float in Python."""

    blur: float = extend.setting(0.0, "The deviation of the speaker's noise.")

    def meanings(self):
        return np.array(list(np.ndindex(4, 4)))

    def game(self):
        return Blurred(self.blur)


@dataclass(frozen=True, kw_only=True)
class Repeating(Branching):
    """Some of its meanings occur twice."""

    def meanings(self):
        return np.concatenate([super().meanings(), super().meanings()[:8]])


class Deep(extend.Speaker):
    depth: int = 1
    gain: float = 1.0

    def setup(self):
        self.stack = [nn.Dense(self.width) for _ in range(self.depth)]
        self.output = nn.Dense(self.vocab_size)

    def encode(self, objects):
        for layer in self.stack:
            objects = jnp.tanh(self.gain * layer(objects))
        return objects

    def start(self, encoded):
        return encoded, 0

    def step(self, carry, symbol):
        encoded, place = carry
        weights = jnp.tile(jnp.eye(2)[place], (len(encoded), 1))
        return (encoded, place + 1), self.output(encoded[:, place]), weights


@dataclass(frozen=True, kw_only=True)
class Namesakes(emjax.OneHot):
    """Its settings and methods had names that emjax took later, and now start with `own_`."""

    own_layers: int = extend.setting(3, "Layers in the speaker.")
    own_dropout: float = extend.setting(2.0, "A gain, despite its name.")
    own_channel: str = extend.setting("radio", "A label.")
    own_listener_width = 3

    @property
    def own_clip_norm(self):
        return 1e-6

    def own_schedule(self):
        return self.own_listener_width / 3

    def own_terms(self):
        return [self.own_dropout, self.own_schedule(), self.own_clip_norm]

    def own_split(self, total, parts):
        return total / parts

    def own_listener(self):
        return Deep(self.vocab_size, self.message_length, self.width)

    def speaker(self):
        gain = self.own_split(sum(self.own_terms()), 2)
        return self.own_listener().clone(depth=self.own_layers, gain=gain)
