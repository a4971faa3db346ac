"""Trained agents as plain functions of NumPy arrays."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np

from emjax.errors import Error
from emjax.learners.pair import Pair
from emjax.learners.reconstruction import Student
from emjax.learners.referential import Referential


class Agents(NamedTuple):
    speaker: Callable[..., np.ndarray]
    listener: Callable[..., np.ndarray] | None


def checked(name: str, given: Any, length: int, below: int, ranks: tuple[int, ...]) -> np.ndarray:
    """`given` as integers [..., length]. JAX itself would take a value out of range in silence."""
    try:
        array = np.asarray(given)
    except ValueError:
        raise Error(f"The rows of {name} differ in length: each needs {length} numbers.") from None
    if array.ndim not in ranks or array.shape[-1] != length or not array.size:
        raise Error(f"{name} needs rows of {length} numbers, and has the shape {array.shape}.")
    if array.dtype.kind not in "iu" or array.min() < 0 or array.max() >= below:
        raise Error(f"{name} must be whole numbers from 0 to {below - 1}.")
    return array


def _speaker(learner: Pair, state: Any) -> Callable[..., np.ndarray]:
    speak = jax.jit(lambda objects: learner.speak(state.params, objects))
    game = learner.game

    def speaker(objects: Any) -> np.ndarray:
        """The message [n, length] for each of `objects` [n, attributes]."""
        return np.array(speak(checked("objects", objects, game.attributes, game.values, (2,))))

    return speaker


def _messages(learner: Pair, given: Any) -> np.ndarray:
    speaker = learner.speaker
    return checked("messages", given, speaker.message_length, speaker.vocab_size, (2,))


def referential_agents(learner: Referential, state: Any) -> Agents:
    listen = jax.jit(lambda messages, objects: learner.listen(state, messages, objects))
    game = learner.game

    def listener(messages: Any, candidates: Any) -> np.ndarray:
        """For each of `messages` [n, length], the index of the candidate that it matches best.

        `candidates` is [k, attributes], or [n, k, attributes] to give each message its own.
        """
        messages = _messages(learner, messages)
        candidates = checked("candidates", candidates, game.attributes, game.values, (2, 3))
        if candidates.ndim == 2:
            return np.asarray(listen(messages, candidates)).argmax(axis=-1)
        if len(candidates) != len(messages):
            raise Error(f"There are {len(messages)} messages but {len(candidates)} candidate sets.")
        return np.asarray(jax.vmap(listen)(messages[:, None], candidates))[:, 0].argmax(axis=-1)

    return Agents(_speaker(learner, state), listener)


def reconstruction_agents(learner: Student, state: Any, listens: bool) -> Agents:
    @jax.jit
    def guess(messages: np.ndarray) -> jax.Array:
        symbols = jax.nn.one_hot(messages, learner.speaker.vocab_size)
        return learner.guess(state.params, symbols).argmax(axis=-1)

    def listener(messages: Any) -> np.ndarray:
        """The meaning [n, attributes] that it takes each of `messages` [n, length] to have."""
        return np.array(guess(_messages(learner, messages)))

    return Agents(_speaker(learner, state), listener if listens else None)
