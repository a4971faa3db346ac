"""The changed messages with which a dictionary is tested on a listener.

Which changes are made depends on the shapes alone, so training can put the same questions to a
listener, under `jit`, as `emjax.dictionary` puts to a loaded one.
"""

import functools
from typing import Any, NamedTuple

import numpy as np

TRIALS = 2048
_MOST_OBJECTS = 1024
_MANY_PARTS = 16  # Beyond this, a quarter as many objects are asked about.


def sample(objects: int, parts: int) -> np.ndarray:
    """The rows of the objects whose messages are changed. They are also the candidates."""
    most = _MOST_OBJECTS // 4 if parts > _MANY_PARTS else _MOST_OBJECTS
    return np.sort(np.random.RandomState(0).permutation(objects)[:most])


class Plan(NamedTuple):
    """Substitutions [trials], and reorderings.

    Attributes:
        bases: the message that each substitution changes.
        places: the place that it changes.
        donors: the message whose symbol at that place it puts there.
        reordered: the message that each reordering changes, [reorderings].
        lots: [reorderings, length], numbers by which it sorts that message's symbols.
    """

    bases: np.ndarray
    places: np.ndarray
    donors: np.ndarray
    reordered: np.ndarray
    lots: np.ndarray

    @classmethod
    @functools.lru_cache(8)
    def of(cls, of_messages: tuple[int, ...], trials: int = TRIALS) -> "Plan":
        """For messages of this shape: every substitution, or a fixed sample of `trials`."""
        messages, length = of_messages
        rng, shape = np.random.RandomState(0), (messages, length, messages)
        if messages * length * messages <= trials:
            bases, places, donors = np.indices(shape).reshape(3, -1)
        else:
            bases, places, donors = (rng.permutation(np.arange(trials) % size) for size in shape)
        reordered = rng.permutation(messages)[np.arange(max(1, trials // 4)) % messages]
        lots = rng.rand(len(reordered), length).astype(np.float32)
        return cls(bases, places, donors, reordered, lots)

    def originals(self, messages: int) -> np.ndarray:
        """For each of the `questions` about so many `messages`, the one that it was made from."""
        return np.concatenate([np.arange(messages), self.bases, self.reordered])

    def questions(self, messages: Any, ends: bool) -> Any:
        """`messages` [n, length], then the substitutions, then the reorderings.

        If symbol 0 `ends` a message, it stays behind the symbols that are reordered, and whatever
        a substitution leaves after an end is dropped.
        """
        xp = messages.__array_namespace__()

        def as_heard(rows: Any) -> Any:
            return rows * xp.cumprod(rows > 0, axis=1) if ends else rows

        messages = as_heard(messages)
        is_changed = np.arange(messages.shape[1]) == self.places[:, None]
        changed = xp.where(is_changed, messages[self.donors], messages[self.bases])
        own = messages[self.reordered]
        order = xp.argsort(self.lots + (own == 0) * ends, axis=1)
        return xp.concatenate([messages, as_heard(changed), xp.take_along_axis(own, order, axis=1)])
