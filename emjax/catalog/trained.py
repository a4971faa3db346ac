"""Trained agents as plain functions of NumPy arrays."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import numpy as np

from emjax.errors import Error
from emjax.learners.pair import Pair


class Agents(NamedTuple):
    speaker: Callable[..., np.ndarray]
    listener: Callable[..., np.ndarray] | None


class Form(NamedTuple):
    """One of the things that an agent takes."""

    shape: tuple[int, ...]
    below: int | tuple[int, ...] | None  # for whole numbers from 0; None for any finite numbers
    as_stimulus: tuple[int, ...] | None = None  # its shape in the game, where that differs

    def check(self, name: str, given: Any, leading: tuple[int, ...] = (1,)) -> np.ndarray:
        """`given`, with a number of axes in `leading` before `shape`.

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
        return array.reshape(*array.shape[:axes], *(self.as_stimulus or self.shape))


def _speaker(pair: Pair, params: Any, form: Form) -> Callable[..., np.ndarray]:
    speak = jax.jit(partial(pair.in_blocks, partial(pair.speak, params)))

    def speaker(objects: Any) -> np.ndarray:
        """The message [n, length] for each of n `objects`."""
        return np.array(speak(form.check("objects", objects)))

    return speaker


def _messages(pair: Pair, given: Any) -> np.ndarray:
    speaker = pair.speaker
    return Form((speaker.message_length,), speaker.vocab_size).check("messages", given)


def choosing(pair: Any, params: Any, form: Form, heard: Form | None = None) -> Agents:
    """Of a pair that can `listen`. `heard` is the form of a candidate, where that differs."""
    heard = heard or form
    listen = jax.jit(partial(pair.listen, params))

    def listener(messages: Any, candidates: Any) -> np.ndarray:
        """For each of `messages` [n, length], the index of the candidate that it matches best.

        `candidates` is k objects, or [n, k] of them to give each message its own.
        """
        messages = _messages(pair, messages)
        stimuli = heard.check("candidates", candidates, leading=(1, 2))
        if np.ndim(candidates) == 1 + len(heard.shape):
            return np.asarray(listen(messages, stimuli)).argmax(axis=-1)
        if len(stimuli) != len(messages):
            raise Error(f"There are {len(messages)} messages but {len(stimuli)} candidate sets.")
        scores = jax.lax.map(
            lambda row: listen(*row), (messages[:, None], stimuli), batch_size=pair.block_size
        )
        return np.asarray(scores)[:, 0].argmax(axis=-1)

    return Agents(_speaker(pair, params, form), listener)


def naming(pair: Pair, params: Any, form: Form) -> Agents:
    @jax.jit
    def guess(messages: Any) -> jax.Array:
        return pair.guess(params, pair.symbols(messages)).argmax(axis=-1)

    def listener(messages: Any) -> np.ndarray:
        """The meaning [n, attributes] that it takes each of `messages` [n, length] to have."""
        return np.array(guess(_messages(pair, messages)))

    return Agents(_speaker(pair, params, form), listener)
