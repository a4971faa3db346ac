"""A corpus of sampled messages, as JSON Lines with a list of whole numbers in each."""

from typing import Any

import jax
import numpy as np
from jax import Array

from emjax.learners.cast import Cast
from emjax.learners.play import sampling


def corpus(cast: Cast, state: Any, data: Any, lines: int) -> bytes:
    """What is said in so many rounds or episodes, whose objects are drawn as in training."""
    evaluation = cast.game.evaluation

    @jax.jit
    def block(key: Array, params: Any, split: Any, data: Any) -> Array:
        sample_key, play_key = jax.random.split(key)
        return evaluation.utterances(play_key, sampling(cast, params, sample_key), split, data)

    arguments, found = jax.device_put((state.params, state.split, data)), list[str]()
    while len(found) < lines:
        symbols = np.asarray(block(jax.random.key(len(found)), *arguments))
        is_said = symbols > 0 if cast.channel.ends else symbols >= 0
        rows = symbols if is_said.all() else map(np.extract, is_said, symbols)
        found += (f"{row.tolist()}\n" for row in rows)
    return "".join(found[:lines]).encode()
