"""How the agents see meanings."""

import inspect
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from emjax.games.data import Data
from emjax.games.forms import Form, Forms
from emjax.support.checks import check_objects
from emjax.support.errors import Error


class Seen(NamedTuple):
    """What each agent sees in some rounds."""

    speaker: Array  # [rounds, ...]
    listener: Array  # [objects, ...]
    image: Array  # [rounds]: which of its object's images the speaker has, if there are several


@dataclass(frozen=True)
class Game:
    """How each agent sees a meaning. Subclasses are frozen dataclasses with pure methods.

    A view may take three more arguments, which it gets if it names them: `arrays`, the experiment's
    own arrays; `objects` [n], the row of each meaning, with which to index those; and the bool
    `training`, which is false in every evaluation and in a language.
    """

    def speaker_view(self, key: Array, meanings: Array) -> Array:
        """Turns meanings [n, attributes] into floats [n, ...], such as [n, parts, features].

        A built-in agent with attention attends over the parts.
        """
        raise NotImplementedError

    def listener_view(self, key: Array, meanings: Array) -> Array:
        """What the listener sees of each candidate, which may have another shape."""
        return self.speaker_view(key, meanings)

    # What follows is for the rules, which ask a view what it can do.

    def views_of_round(
        self, key: Array, data: Data, objects: Array, table: Array, found: Array
    ) -> Seen:
        """The speaker's view of `objects`, and the listener's of `table`, which has `found`."""
        speaker_key, listener_key = jax.random.split(key)
        shown = view(self, "speaker", speaker_key, data, objects)
        return Seen(shown, view(self, "listener", listener_key, data, table), jnp.zeros_like(found))

    def usual_view(self, data: Data, objects: Array) -> Array | None:
        """The view that stands for each object in a language, if it is not one drawn for it."""
        return None

    def forms(self, plain: Forms, data: Data, scalings: Any) -> Forms:
        """How loaded agents take objects. In the `plain` forms, they take their views of them."""
        return plain

    @property
    def parts_are_one_hot(self) -> bool:
        return False

    @property
    def listener_sees_alike(self) -> bool:
        """Whether the listener could take the speaker's view of an object."""
        return False

    def _shows_as(self, kind: Any) -> bool:
        """Whether both views are still those of the class `kind`."""
        names = "speaker_view", "listener_view"
        return all(getattr(type(self), name) is getattr(kind, name) for name in names)


@dataclass(frozen=True)
class Attributes(Game):
    """The view of Ri et al. (2023), §3.1: a one-hot part for each attribute.

    Attributes:
        sizes: the number of values of each attribute. A part has a feature for every value of
            every attribute.
    """

    sizes: tuple[int, ...]

    def speaker_view(self, key: Any, meanings: Array) -> Array:
        offsets = np.cumsum((0, *self.sizes[:-1]))
        return jax.nn.one_hot(meanings + offsets, sum(self.sizes))

    def forms(self, plain: Forms, data: Data, scalings: Any) -> Forms:
        """An object is its meaning."""
        about = f"its meaning, whose attributes have {list(self.sizes)} values, counted from 0"
        meaning = Form((len(self.sizes),), self.sizes, partial(self.speaker_view, None), about)
        return plain.of_objects(meaning) if self.parts_are_one_hot else plain

    @property
    def parts_are_one_hot(self) -> bool:
        return self._shows_as(Attributes)


def _view_of(game: Game, agent: str) -> Any:
    has_own = agent == "listener" and type(game).listener_view is not Game.listener_view
    return game.listener_view if has_own else game.speaker_view


def tells_rows_apart(game: Game, agent: str) -> bool:
    """Whether `agent` may see two objects with the same meaning as different ones."""
    return "objects" in inspect.signature(_view_of(game, agent)).parameters


def view(game: Game, agent: str, key: Array, data: Data, objects: Array) -> Array:
    """What `agent` sees of the `objects`, which are rows of the meanings."""
    method = _view_of(game, agent)
    name = f"{type(game).__name__}.{method.__name__}"
    signature = inspect.signature(method)
    offered = {"objects": objects, "training": bool(data.training)}
    offered |= {} if data.arrays is None else {"arrays": data.arrays}
    more = {x: offered[x] for x in list(signature.parameters)[2:] if x in offered}
    try:
        signature.bind(key, objects, **more)
    except TypeError as error:
        raise Error(
            f"{name} must take (self, key, meanings), and may add `objects`, `training`, and "
            f"`arrays` if the experiment has arrays(): {error}."
        ) from None
    seen = method(key, jnp.asarray(data.meanings)[objects], **more)
    check_objects(seen, f"{name} must give", len(objects))
    return jnp.asarray(seen, jnp.float32)
