"""A training loop of one's own: a learner put together by hand, under `vmap` and `scan`.

python examples/own_loop.py
"""

from typing import Any

import jax
import numpy as np
import optax
from jax import Array

import emjax
from emjax import agents, channels, games

SIZES = (5, 5)  # The number of values of each attribute.

learner = emjax.Learner(
    games.Discrimination(games.Attributes(SIZES), candidates=5, holdout=5),
    agents.GRUSpeaker(vocab_size=10, message_length=2, width=32),
    agents.GRUListener(width=32),
    channel=channels.Sampled(),
    transformation=optax.adamw(2e-3),
)


def train(seed: Array, data: emjax.Data, steps: int) -> tuple[Any, Any]:
    """One run's final scores, and its accuracy in every step."""
    init_key, train_key, test_key = jax.random.split(jax.random.key(seed), 3)

    def step(state: Any, key: Array) -> tuple[Any, Array]:
        state, metrics = learner.step(key, state, data)
        return state, metrics["batch_acc"]

    first = learner.init(init_key, data)
    last, accuracy = jax.lax.scan(step, first, jax.random.split(train_key, steps))
    return learner.evaluate(test_key, last, data), accuracy


def train_seeds(seeds: int, steps: int) -> tuple[Any, Any]:
    """All the seeds at once. They share the data."""
    data = emjax.Data.of(list(np.ndindex(SIZES)))
    together = jax.vmap(lambda seed, data: train(seed, data, steps), in_axes=(0, None))
    return jax.jit(together)(np.arange(seeds), data)


if __name__ == "__main__":
    scores, accuracy = train_seeds(seeds=4, steps=1500)
    print(
        "Accuracy in the first and last 100 steps:",
        accuracy[:, :100].mean(),
        accuracy[:, -100:].mean(),
    )
    for name, values in scores.items():
        print(name, values)
