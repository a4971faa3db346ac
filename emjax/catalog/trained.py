"""Trained agents as plain functions of NumPy arrays."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import numpy as np

from emjax.errors import Error
from emjax.learners.pair import Pair
from emjax.learners.student import Student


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


def _speaker(learner: Pair, state: Any, form: Form) -> Callable[..., np.ndarray]:
    speak = jax.jit(partial(learner.in_blocks, partial(learner.speak, state.params)))

    def speaker(objects: Any) -> np.ndarray:
        """The message [n, length] for each of n `objects`."""
        return np.array(speak(form.check("objects", objects)))

    return speaker


def _messages(learner: Pair, given: Any) -> np.ndarray:
    speaker = learner.speaker
    return Form((speaker.message_length,), speaker.vocab_size).check("messages", given)


def choosing(learner: Any, state: Any, form: Form) -> Agents:
    """Agents whose learner can `listen`, to score messages against objects."""
    listen = jax.jit(partial(learner.listen, state.params))

    def listener(messages: Any, candidates: Any) -> np.ndarray:
        """For each of `messages` [n, length], the index of the candidate that it matches best.

        `candidates` is k objects, or [n, k] of them to give each message its own.
        """
        messages = _messages(learner, messages)
        stimuli = form.check("candidates", candidates, leading=(1, 2))
        if np.ndim(candidates) == 1 + len(form.shape):
            return np.asarray(listen(messages, stimuli)).argmax(axis=-1)
        if len(stimuli) != len(messages):
            raise Error(f"There are {len(messages)} messages but {len(stimuli)} candidate sets.")
        scores = jax.lax.map(
            lambda row: listen(*row), (messages[:, None], stimuli), batch_size=learner.block_size
        )
        return np.asarray(scores)[:, 0].argmax(axis=-1)

    return Agents(_speaker(learner, state, form), listener)


def naming(learner: Student, state: Any, form: Form) -> Agents:
    @jax.jit
    def guess(messages: np.ndarray) -> jax.Array:
        symbols = jax.nn.one_hot(messages, learner.speaker.vocab_size)
        return learner.guess(state.params, symbols).argmax(axis=-1)

    def listener(messages: Any) -> np.ndarray:
        """The meaning [n, attributes] that it takes each of `messages` [n, length] to have."""
        return np.array(guess(_messages(learner, messages)))

    return Agents(_speaker(learner, state, form), listener)
