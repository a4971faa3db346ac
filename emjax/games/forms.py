"""The forms in which a user gives objects to a game's loaded agents, and gets their answers."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import jax.numpy as jnp
import numpy as np
from jax import Array

from emjax.agents.shortcuts import scores_tables
from emjax.interaction import Batch
from emjax.support.errors import Error
from emjax.support.shapes import is_picture


class Form(NamedTuple):
    """The form in which a user gives an agent one object, or one message.

    Attributes:
        shape: the shape of one.
        below: for whole numbers from 0, their limit. None allows any finite numbers.
        prepare: turns n of them into what the networks take.
        about: what one is, in words.
    """

    shape: tuple[int, ...]
    below: int | tuple[int, ...] | None = None
    prepare: Callable[[Array], Array] = jnp.float32
    about: str = "an agent's view of it, as the game's code made that"

    @property
    def dtype(self) -> type:
        """The type in which a user is likely to have them."""
        if self.below is None:
            return np.float32
        return np.uint8 if is_picture(self.shape) else np.int32

    def check(self, name: str, given: Any, leading: tuple[int, ...] = (1,)) -> np.ndarray:
        """`given` as an array, which has a number of axes in `leading` before `shape`.

        JAX itself would take a value out of range in silence.
        """
        wanted = f"needs rows of {' x '.join(map(str, self.shape))} numbers"
        try:
            array = np.asarray(given)
        except ValueError:
            raise Error(f"{name} {wanted}, and its rows differ in length.") from None
        axes = array.ndim - len(self.shape)
        if axes not in leading or array.shape[axes:] != self.shape or not array.size:
            raise Error(f"{name} {wanted}, and has the shape {array.shape}.")
        if self.below is None:
            if array.dtype.kind not in "iuf" or not np.isfinite(array).all():
                raise Error(f"{name} must be finite numbers.")
        elif array.dtype.kind not in "iu" or array.min() < 0 or (array >= self.below).any():
            most = np.subtract(self.below, 1).tolist()
            raise Error(f"{name} must be whole numbers from 0 to {most}.")
        return array


@dataclass(frozen=True)
class Forms:
    """How the loaded agents of one game are called.

    Attributes:
        spoken: an object, as the speaker is given it.
        heard: an object, as the listener is given it or gives it. None if it has only the message.
    """

    spoken: Form
    heard: Form | None

    def of_objects(self, spoken: Form, heard: Form | None = None) -> Self:
        """Forms that take objects in these ways. By default both agents have the first."""
        return replace(self, spoken=spoken, heard=self.heard and (heard or spoken))

    @property
    def chooses(self) -> bool:
        """Whether the listener takes candidates."""
        return self.heard is not None

    def guess(self, agents: Any, message: Array, candidates: Any) -> Array:
        """The listener's output. `candidates` are None, k objects, or k for each message."""
        if candidates is None or self.heard is None:
            return agents.apply("listener", message)
        candidates = jnp.asarray(candidates)
        leading = candidates.shape[: -len(self.heard.shape)]
        table = self.heard.prepare(candidates.reshape(-1, *self.heard.shape))
        places = jnp.arange(table.shape[0]).reshape(leading)
        places = jnp.broadcast_to(places, (len(message), leading[-1]))
        return self.scores(agents, message, table, places)

    def scores(self, agents: Any, message: Array, table: Array, places: Array) -> Array:
        """The listener's scores [rounds, k], for the candidates at these `places` of a `table`."""
        rounds = jnp.arange(len(message))
        return agents.listen(
            message, Batch(rounds, rounds, rounds, agents.perceived(table), places)
        )

    def scores_each_alone(self, listener: Any) -> bool:
        """Whether the module `listener` gives a candidate the same score among any others."""
        return scores_tables(listener)

    def answer(self, guess: Array) -> Array:
        """What a user gets for the listener's output."""
        return guess.argmax(axis=-1)
