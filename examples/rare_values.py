"""Can agents say a value that they have hardly seen? (Auersperger and Pecina, 2022)

An object has two attributes of 100 values. Training has the value 0 only in (0, 0), (0, 1) and
(1, 0). Its other 196 pairs are held out, and so is a random tenth of the pairs without it.

python examples/rare_values.py --seeds=8
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

import emjax
from emjax import extend


def exact_accuracy(
    with_zero: bool, learner: emjax.Learner, key: Array, state: Any, data: emjax.Data
) -> Array:
    """The share of held-out pairs, with or without the value 0, that are wholly right."""
    rounds = len(data.meanings)  # They go through the held-out pairs again and again.
    played = learner.test(key, state, data, rounds)
    is_first_time = jnp.arange(rounds) < state.split.holdout.size
    is_wanted = (played.batch.meanings == 0).any(axis=1) == with_zero
    return played.right.prod(axis=1).mean(where=is_first_time & is_wanted)


@dataclass(frozen=True, kw_only=True)
class RareValues(emjax.ReconstructionGame):
    """The listener names both attributes, of which one may have a value that was hardly seen."""

    targets: str = extend.choice(
        ["balanced", "uniform"],
        "How training draws its targets: so that every value comes up about as often, or so that "
        "every training pair does.",
    )

    values: int = 100
    vocab_size = 100
    message_length = 3
    # These were tuned on seeds 1000 to 1004. With an entropy bonus near 1, the speaker gains most
    # by using all its symbols equally often, so that few values come to share one.
    arch = "routing"
    batch_size = 256
    learning_rate = 0.01
    entropy_weight = 1.1
    entropy_cooling_steps = 6000
    steps = 2000
    generations = 4
    lesson_fraction = 1.0
    supervised_steps = 200
    eval_every = 1000

    attributes: int = extend.adjusted(least=2, most=2)

    def split(self, key: Array) -> Array:
        meanings = self.meanings()
        has_zero = (meanings == 0).any(axis=1)
        others = np.flatnonzero(~has_zero)
        tenth = jax.random.choice(key, others, (len(others) // 10,), replace=False)
        return jnp.asarray(has_zero & (meanings.sum(axis=1) > 1)).at[tenth].set(True)

    def transition(self) -> Callable[..., Any]:
        def balanced(learner: emjax.Learner, key: Array, state: Any, data: emjax.Data) -> Any:
            """A pair's weight is the sum, over its values, of 1 / the training pairs with that."""
            is_trained = state.split.train.mask(len(data.meanings))
            first, second = (
                jnp.bincount(values, 1.0 * is_trained, length=self.values)[values]
                for values in data.meanings.T
            )
            return learner.step_on(key, state, data, 1 / first + 1 / second)

        return balanced if self.targets == "balanced" else super().transition()

    def scores(self) -> dict[str, Any]:
        return {
            "rare_acc": partial(exact_accuracy, True),
            "random_acc": partial(exact_accuracy, False),
        }


if __name__ == "__main__":
    extend.main(RareValues)
