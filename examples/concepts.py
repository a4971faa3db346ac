"""A new kind of game, after Mu and Goodman (2021), in which a message is about a set of objects.

The speaker sees some objects that share a concept, such as "red" or "red and round". The listener
has other objects, and marks each as in or out. Half are in, so guessing scores 0.5.

python examples/concepts.py --examples=2,8 --seeds=4
"""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

import emjax
from emjax import extend, games

ATTRIBUTES, VALUES = 3, 4
ANY = VALUES  # In a concept, this leaves an attribute free.
OBJECTS = np.array(list(np.ndindex((VALUES,) * ATTRIBUTES)))


@dataclass(frozen=True, eq=False, kw_only=True)
class Sorting(games.Rules):
    """A meaning is a concept, so the held-out side has concepts that were never played."""

    examples: int
    candidates: int

    def deal(self, key: Array, data: emjax.Data, pool: games.Pool, targets: Array) -> emjax.Batch:
        rows = pool.rows[targets]
        concepts = jnp.asarray(data.meanings)[rows]
        fits = jnp.all((concepts[:, None] == OBJECTS) | (concepts[:, None] == ANY), axis=-1)

        def draw(key: Array, is_in: Array) -> Array:
            """An object for each of `is_in` [rounds, n], as [rounds, n, attributes, features]."""
            odds = jnp.where(fits[:, None] == is_in[..., None], 0.0, -jnp.inf)
            drawn = jnp.asarray(OBJECTS)[jax.random.categorical(key, odds)]
            return self.views.speaker_view(key, drawn)

        shown_key, sides_key, table_key = jax.random.split(key, 3)
        shown = draw(shown_key, jnp.ones((len(rows), self.examples), bool)).sum(axis=2)
        is_in = jax.random.bernoulli(sides_key, 0.5, (len(rows), self.candidates))
        return emjax.Batch(rows, concepts, shown, draw(table_key, is_in), aux=is_in)

    def mark(self, key: Array | None, batch: emjax.Batch, guess: Array) -> tuple[Array, Array]:
        """A score above 0 says that the candidate is in."""
        loss = optax.sigmoid_binary_cross_entropy(guess, batch.aux).mean(axis=1)
        return (guess > 0) == batch.aux, loss


@dataclass(frozen=True, kw_only=True)
class Concepts(extend.Referential):
    """Name a concept, which fixes one or two of three attributes."""

    examples: int = extend.setting(8, "The objects that the speaker sees.", least=1)

    candidates: int = 8
    arch = "gru"
    attention = "none"
    message_length = 3
    link = "gumbel"
    entropy_weight = 0
    learning_rate = 3e-3
    steps = 3000

    def meanings(self) -> np.ndarray:
        concepts = np.array(list(np.ndindex((VALUES + 1,) * ATTRIBUTES)))
        return concepts[np.isin((concepts != ANY).sum(axis=1), (1, 2))]

    def rules(self) -> Sorting:
        views, held = games.Attributes((VALUES,) * ATTRIBUTES), self.holdout_fraction
        return Sorting(views, holdout=held, examples=self.examples, candidates=self.candidates)


if __name__ == "__main__":
    extend.main(Concepts)
