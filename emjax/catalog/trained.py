"""Trained agents, as functions of NumPy arrays and as pure functions of their parameters."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from emjax.catalog.assembly import learner_of
from emjax.datasets.fashion import GRID
from emjax.errors import Error
from emjax.games.data import Data
from emjax.games.discrimination import Discrimination
from emjax.games.fashion import Patches
from emjax.games.features import Features, Scaling, scaled, unscaled
from emjax.games.regression import Regression
from emjax.games.scenes import Scenes, as_floats, match
from emjax.games.splits import Split
from emjax.games.views import Attributes
from emjax.interaction import Batch, Turn
from emjax.learners.pair import Pair
from emjax.learners.play import Agents, Networks, as_symbols, one_turn
from emjax.learners.population import Population


class Form(NamedTuple):
    """The form in which a user gives an agent one object, or one message.

    Attributes:
        shape: the shape of one.
        below: for whole numbers from 0, their limit. None allows any finite numbers.
        prepare: turns n of them into what the networks take.
    """

    shape: tuple[int, ...]
    below: int | tuple[int, ...] | None = None
    prepare: Callable[[Array], Array] = jnp.float32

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


class _Trained:
    """An agent.

    Attributes:
        module: its Flax module.
        params: the module's variables. On scenes they also have the "perception".
    """

    def __init__(self, name: str, pair: Pair, params: Networks, form: Form) -> None:
        self._name, self._pair, self._form = name, pair, form
        self.module = getattr(pair, name)
        own = params[name] | {shared: params[shared] for shared in pair.game.shared_networks}
        self.params = jax.tree.map(jnp.asarray, own)

    def _networks(self, params: Any) -> Networks:
        shared = {name: params[name] for name in self._pair.game.shared_networks}
        return shared | {self._name: {name: x for name, x in params.items() if name not in shared}}


class TrainedSpeaker(_Trained):
    """It also tells `emjax.dictionary` of its game."""

    def __init__(self, point: Any, pair: Pair, params: Networks, form: Form) -> None:
        super().__init__("speaker", pair, params, form)
        self._point = point

    @property
    def meanings(self) -> np.ndarray | None:
        """Every meaning of its game, if the speaker takes meanings as they are."""
        if type(self._pair.game.views) is not Attributes or self._pair.play is not one_turn:
            return None
        return np.array(self._point._source.read(self._point).meanings)

    @property
    def names(self) -> Any:
        """The names of the attributes, and of each one's values."""
        return self._point.legend()

    @property
    def ends(self) -> bool:
        """Whether symbol 0 ends a message."""
        return self._pair.channel.ends

    def apply(self, params: Any, objects: Any) -> Turn:
        """The turn for n `objects` in testing mode. It is pure, and checks no values."""
        return self._pair.speak(self._networks(params), self._form.prepare(jnp.asarray(objects)))

    def __call__(self, objects: Any) -> np.ndarray:
        """The message [n, length] for each object, or on a continuous channel its vectors."""
        return np.array(_messages(self, self.params, self._form.check("objects", objects)))


@partial(jax.jit, static_argnums=0)
def _messages(speaker: TrainedSpeaker, params: Any, objects: Array) -> Array:
    def block(some: Array) -> Array:
        turn = speaker.apply(params, some)
        return turn.message if speaker._pair.channel.continuous else as_symbols(turn)

    return speaker._pair.in_blocks(block, objects)


class TrainedListener(_Trained):
    def __init__(self, pair: Pair, params: Networks, form: Form, split: Split) -> None:
        super().__init__("listener", pair, params, form)
        if isinstance(pair.game, Regression):
            self._scaling = split.train.scalings[pair.game.targets.listeners]

    @property
    def chooses(self) -> bool:
        """Whether it takes candidates."""
        return isinstance(self._pair.game, Discrimination | Scenes)

    def apply(self, params: Any, messages: Any, candidates: Any = None) -> Array:
        """Scores [n, candidates], or in reconstruction logits [n, attributes, values] or vectors.

        `messages` are numbers [n, length], or vectors such as a turn's. `candidates` are k objects,
        or [n, k] of them to give each message its own. It is pure, and checks no values.
        """
        pair, form = self._pair, self._form
        agents = Agents(pair.cast, self._networks(params)).without_shortcuts()
        messages = jnp.asarray(messages)
        message = pair.vectors(messages) if messages.ndim == 2 else messages
        rounds = jnp.arange(len(message))
        if isinstance(pair.game, Regression):
            vectors = unscaled(agents.apply("listener", message), self._scaling)
            return (
                vectors.reshape(-1, *form.shape) if type(pair.game.views) is Features else vectors
            )
        if candidates is None:
            return agents.apply("listener", message)
        candidates = jnp.asarray(candidates)
        leading = candidates.shape[: -len(form.shape)]
        table = form.prepare(candidates.reshape(-1, *form.shape))
        places = jnp.broadcast_to(
            jnp.arange(len(table)).reshape(leading), (len(rounds), leading[-1])
        )
        if isinstance(pair.game, Scenes):
            vectors = agents.apply("perception", table)[:, 0]
            return match(agents.apply("listener", message), vectors[places])
        return agents.listen(message, Batch(rounds, rounds, rounds, table, places))

    def __call__(self, messages: Any, candidates: Any = None) -> np.ndarray:
        """The index of each message's best candidate, or in reconstruction the meaning it hears."""
        pair = self._pair
        length, vocab = pair.speaker.message_length, pair.speaker.vocab_size
        if (
            pair.play is not one_turn and np.ndim(messages) > 1
        ):  # It may hear several turns at once.
            length = np.shape(messages)[1]
        form = Form((length, vocab)) if pair.channel.continuous else Form((length,), vocab)
        messages = form.check("messages", messages)
        if self.chooses == (candidates is None):
            raise Error(f"This listener takes {'' if candidates is None else 'no '}candidates.")
        if candidates is not None:
            candidates = self._form.check("candidates", candidates, leading=(1, 2))
            if candidates.ndim == 2 + len(self._form.shape) and len(candidates) != len(messages):
                raise Error(
                    f"There are {len(messages)} messages but {len(candidates)} candidate sets."
                )
        return np.array(_answers(self, self.params, messages, candidates))


@partial(jax.jit, static_argnums=0)
def _answers(listener: TrainedListener, params: Any, messages: Array, candidates: Any) -> Array:
    each = candidates is not None and candidates.ndim == 2 + len(listener._form.shape)

    def block(rows: Array) -> Array:
        own = candidates[rows] if each else candidates
        guess = listener.apply(params, messages[rows], own)
        return guess if isinstance(listener._pair.game, Regression) else guess.argmax(axis=-1)

    return listener._pair.in_blocks(block, jnp.arange(len(messages)))


class TrainedAgents(NamedTuple):
    speaker: TrainedSpeaker
    listener: TrainedListener | None


def agents_of(point: Any, state: Any, speaker: int, listener: int) -> TrainedAgents:
    """The agents in a run's `state`. In a population, those with these numbers."""
    for name, index, size in (
        ("speaker", speaker, point.speakers),
        ("listener", listener, point.listeners),
    ):
        if index not in range(size):
            raise Error(f"{name}={index!r} must be from 0 to {size - 1}.")
    learner, state = learner_of(point), getattr(state, "finished", state)  # Before any teaching.
    if point._populous:
        state = Population(learner, point.speakers, point.listeners).member(
            state, speaker, listener
        )
    pair, params = learner.pair, state.params
    spoken, heard = _forms(point, pair, params, state.split)
    own = TrainedListener(pair, params, heard, state.split) if point.plays else None
    return TrainedAgents(TrainedSpeaker(point, pair, params, spoken), own)


def _of_features(shape: tuple[int, ...], scaling: Scaling) -> Form:
    """An object as the user's file has it."""
    return Form(shape, None, lambda x: scaled(x, scaling).reshape(len(x), -1, shape[-1]))


def _forms(point: Any, pair: Pair, params: Networks, split: Split) -> tuple[Form, Form]:
    """How the speaker and the listener are given an object."""
    views, data = pair.game.views, point.shapes_of_data()
    if isinstance(pair.game, Scenes):
        image = Form(data.arrays["images"].shape[2:], 256, lambda x: as_floats(x[:, None]))
        return image, image
    if type(views) is Attributes:
        spoken = heard = Form((len(views.sizes),), views.sizes, partial(views.speaker_view, None))
    elif type(views) is Features:
        spoken, heard = (
            _of_features(getattr(point, name).shape[1:], split.train.scalings[name])
            for name in ("features", views.listeners)
        )
    elif type(views) is Patches:
        shape = GRID, GRID, data.arrays["features"].shape[-1]
        spoken = heard = Form(shape, None, lambda x: jnp.float32(x.reshape(len(x), GRID**2, -1)))
    else:
        spoken, heard = (Form(point._view_shapes()[agent]) for agent in ("speaker", "listener"))
    if pair.play is one_turn:
        return spoken, heard

    def inputs(params: Networks, split: Split, data: Data) -> list[Array]:
        played = pair.example(params, split, data)
        return [
            played.batch.shown,
            *(turn.shown for turn in played.turns if turn.shown is not None),
        ]

    # In a dialogue, the speaker takes whatever the play gives it.
    view, *given = (x.shape[1:] for x in jax.eval_shape(inputs, params, split, data))
    return Form(given[0]) if given and given[0] != view else spoken, heard
