"""Trained agents, as functions of NumPy arrays and as pure functions of their parameters."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax.errors import ScopeParamShapeError
from jax import Array

from emjax.catalog.signalling import Signalling
from emjax.datasets.fashion import GRID
from emjax.errors import Error
from emjax.games.data import Data
from emjax.games.fashion import Patches
from emjax.games.features import Features, Scaling, scaled, unscaled
from emjax.games.regression import Regression
from emjax.games.scenes import Scenes, as_floats, match
from emjax.games.surveys import in_blocks
from emjax.interaction import Batch, Turn, as_symbols
from emjax.learners.cast import Cast, Networks
from emjax.learners.learner import State
from emjax.learners.play import Agents
from emjax.learners.relays import talk_directly
from emjax.precision import by_default
from emjax.readers.objects import Legend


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


class TrainedAgent:
    """Any agent, by itself.

    Attributes:
        module: its Flax module.
        params: the module's variables. A speaker's and a listener's also have those of what they
            cannot do without, such as the "perception" on scenes.
    """

    def __init__(
        self, cast: Cast, params: Networks, agent: str, helpers: Sequence[str] = ()
    ) -> None:
        self._cast, self._agent, self.module = cast, agent, cast.module(agent)
        self._helpers = [name for name in helpers if name in params]
        own = params[cast.place_of(agent, params)] | {name: params[name] for name in self._helpers}
        self.params = jax.tree.map(jnp.asarray, own)

    def _agents(self, params: Any) -> Agents:
        own = {name: x for name, x in params.items() if name not in self._helpers}
        helpers = {name: params[name] for name in self._helpers}
        return Agents(self._cast, helpers | {self._cast.name_of(self._agent): own})

    def apply(self, params: Any, *inputs: Any, method: str = "__call__") -> Any:
        """What any `method` of its module gives in testing mode. It is pure."""
        return self._agents(params).apply(self._agent, *inputs, method=method)

    def __call__(self, *inputs: Any, method: str = "__call__") -> Any:
        return jax.device_get(self.apply(self.params, *map(jnp.asarray, inputs), method=method))


class _Game(NamedTuple):
    """What loaded agents need to know of their game.

    Attributes:
        spoken, heard: how the speaker is given an object, and the listener a candidate or None.
        is_plain: whether the play has just one message, about the speaker's view.
        have_talked: false if the speaker's words reach the listener only through other agents.
    """

    experiment: Signalling
    scalings: Any
    spoken: Form
    heard: Form | None
    is_plain: bool
    have_talked: bool


class TrainedSpeaker(TrainedAgent):
    """It also tells `emjax.dictionary` of its game."""

    def __init__(self, cast: Cast, params: Networks, game: _Game) -> None:
        super().__init__(cast, params, "speaker", cast.with_speaker)
        self._game = game

    @property
    def meanings(self) -> np.ndarray | None:
        """Every meaning of its game, if the speaker takes meanings as they are."""
        takes_meanings = self._cast.game.deals_one_hot and self._game.is_plain
        return np.array(self._game.experiment.data().meanings) if takes_meanings else None

    @property
    def names(self) -> Legend:
        """The names of the attributes, and of each one's values."""
        return self._game.experiment.legend()

    @property
    def ends(self) -> bool:
        """Whether symbol 0 ends a message."""
        return self._cast.channel.ends

    def apply(self, params: Any, objects: Any) -> Turn:  # type: ignore[override]
        """The turn for n `objects` in testing mode. It is pure, and checks no values."""
        agents, form = self._agents(params), self._game.spoken
        shown = form.prepare(jnp.asarray(objects))
        return agents.speak(shown) if form.prepare is jnp.float32 else agents.speak_of(shown)

    def __call__(self, objects: Any) -> np.ndarray:  # type: ignore[override]
        """The message [n, length] for each object, or on a continuous channel its vectors."""
        return np.array(_messages(self, self.params, self._game.spoken.check("objects", objects)))


@partial(jax.jit, static_argnums=0)
def _messages(speaker: TrainedSpeaker, params: Any, objects: Array) -> Array:
    def block(some: Array) -> Array:
        message = speaker.apply(params, some).message
        return message if speaker._cast.channel.continuous else as_symbols(message)

    return in_blocks(block, objects, speaker._cast.game.block_size)


class TrainedListener(TrainedAgent):
    def __init__(self, cast: Cast, params: Networks, game: _Game) -> None:
        super().__init__(cast, params, "listener", cast.game.seen_through)
        self._game = game

    @property
    def chooses(self) -> bool:
        """Whether it takes candidates."""
        return self._game.heard is not None and not isinstance(self._cast.game, Regression)

    def _check_paired(self) -> None:
        if not self._game.have_talked:
            speaker, listener = (self._cast.roles[role] for role in ("speaker", "listener"))
            raise Error(
                f"{speaker!r} and {listener!r} are no pair: in this play, no guess follows from "
                f"the one's message without another agent between them. {self._advice()}"
            )

    def _advice(self) -> str:
        named = ", ".join(self._cast.modules)
        return (
            f"Call the agents as the play does. What emjax.load gives has them in `named`: {named}."
        )

    def apply(self, params: Any, messages: Any, candidates: Any = None) -> Array:  # type: ignore[override]
        """Scores [n, candidates], or in reconstruction logits [n, attributes, values] or vectors.

        `messages` are numbers [n, length], or vectors such as a turn's. `candidates` are k objects,
        or [n, k] of them to give each message its own. It is pure, and checks no values.
        """
        self._check_paired()
        try:
            return self._guess(params, jnp.asarray(messages), candidates)
        except (ScopeParamShapeError, TypeError) as error:
            if self._game.is_plain:
                raise
            raise Error(
                f"In this play, the listener does not take these messages alone. {self._advice()}"
            ) from error

    def _guess(self, params: Any, messages: Array, candidates: Any) -> Array:
        agents, game = self._agents(params), self._cast.game
        message = agents.given(messages).heard if messages.ndim == 2 else messages
        form: Any = self._game.heard
        if isinstance(game, Regression):
            scaling = self._game.scalings[game.targets.listeners]
            vectors = unscaled(agents.apply("listener", message), scaling)
            return vectors.reshape(-1, *form.shape) if isinstance(game.views, Features) else vectors
        if candidates is None:
            return agents.apply("listener", message)
        candidates, rounds = jnp.asarray(candidates), jnp.arange(len(message))
        leading = candidates.shape[: -len(form.shape)]
        table = form.prepare(candidates.reshape(-1, *form.shape))
        places = jnp.arange(len(table)).reshape(leading)
        places = jnp.broadcast_to(places, (len(rounds), leading[-1]))
        if isinstance(game, Scenes):
            vectors = agents.apply("perception", table)[:, 0]
            with by_default(self._cast.precision):
                return match(agents.apply("listener", message), vectors[places])
        return agents.listen(message, Batch(rounds, rounds, rounds, table, places))

    def __call__(self, messages: Any, candidates: Any = None) -> np.ndarray:  # type: ignore[override]
        """The index of each message's best candidate, or in reconstruction the meaning it hears."""
        self._check_paired()
        speaker, heard = self._cast.module("speaker"), self._game.heard
        length, vocab = speaker.message_length, speaker.vocab_size
        if not self._game.is_plain and np.ndim(messages) > 1:  # It may hear several turns at once.
            length = np.shape(messages)[1]
        form = Form((length, vocab)) if self._cast.channel.continuous else Form((length,), vocab)
        messages = form.check("messages", messages)
        if self.chooses == (candidates is None):
            raise Error(f"This listener takes {'' if candidates is None else 'no '}candidates.")
        if candidates is not None and heard:
            candidates = heard.check("candidates", candidates, leading=(1, 2))
            if candidates.ndim == 2 + len(heard.shape) and len(candidates) != len(messages):
                raise Error(
                    f"There are {len(messages)} messages but {len(candidates)} candidate sets."
                )
        return np.array(_answers(self, self.params, messages, candidates))


@partial(jax.jit, static_argnums=0)
def _answers(listener: TrainedListener, params: Any, messages: Array, candidates: Any) -> Array:
    game, form = listener._cast.game, listener._game.heard
    each = candidates is not None and form and candidates.ndim == 2 + len(form.shape)

    def block(rows: Array) -> Array:
        guess = listener.apply(params, messages[rows], candidates[rows] if each else candidates)
        return guess if isinstance(game, Regression) else guess.argmax(axis=-1)

    return in_blocks(block, jnp.arange(len(messages)), game.block_size)


class _Pair(NamedTuple):
    speaker: TrainedSpeaker
    listener: TrainedListener | None


class TrainedAgents(_Pair):
    """The agents in those two roles. `named` has every agent, by its name."""

    named: dict[str, TrainedAgent]


def agents_of(experiment: Signalling, state: Any, speaker: int, listener: int) -> TrainedAgents:
    """The agents in a run's `state`. In a population, those with these numbers."""
    learner = experiment._learner()
    for role, index in (("speaker", speaker), ("listener", listener)):
        if index not in range(size := experiment._members(role) or 1):
            raise Error(f"{role}={index!r} must be from 0 to {size - 1}.")
    state = getattr(state, "finished", state)  # Before any teaching.
    state = experiment._population(learner).member(state, speaker, listener)
    cast, params, game = learner.cast, state.params, _game_of(experiment, learner.cast, state)
    hearing = TrainedListener(cast, params, game) if experiment.plays else None
    agents = TrainedAgents(TrainedSpeaker(cast, params, game), hearing)
    agents.named = {name: TrainedAgent(cast, params, name) for name in cast.modules}
    return agents


def _game_of(experiment: Signalling, cast: Cast, state: State) -> _Game:
    """One round shows the form in which the agents get their inputs."""
    data, facts = experiment.shapes_of_data(), list[bool]()

    def inputs(params: Networks, split: Any, data: Data) -> tuple[Any, ...]:
        agents, key = Agents(cast, params), jax.random.key(0)
        batch = cast.game.example(key, split.applied_to(data), split.train)
        is_plain = agents.play_plainly(batch)
        facts.extend([is_plain, is_plain or talk_directly(cast, params, batch)])
        rounds = agents.play(key, batch)
        said = [turn.shown for turn in rounds.turns if turn.sender == "speaker"]
        return rounds.batch.shown, (said or [rounds.batch.shown])[0], rounds.batch.table

    shown, said, table = jax.eval_shape(inputs, state.params, state.split, data)
    spoken, heard = Form(said.shape[1:]), None if table is None else Form(table.shape[-2:])
    if forms := _forms_of_objects(experiment, cast, state.split.train.scalings):
        # In a dialogue, the speaker takes whatever the play gives it.
        spoken, heard = forms[0] if said.shape == shown.shape else spoken, heard and forms[1]
    return _Game(experiment, state.split.train.scalings, spoken, heard, *facts)


def _forms_of_objects(experiment: Signalling, cast: Cast, scalings: Any) -> Sequence[Form]:
    """How users have the objects of a built-in game, for the speaker and for the listener."""
    views: Any = cast.game.views
    if isinstance(cast.game, Scenes):
        shape = experiment.shapes_of_data().arrays["images"].shape[2:]
        return [Form(shape, 256, lambda x: as_floats(x[:, None]))] * 2
    if cast.game.deals_one_hot:
        return [Form((len(views.sizes),), views.sizes, partial(views.speaker_view, None))] * 2
    if isinstance(views, Features) and views._shows_as(Features):
        arrays = experiment._feature_arrays()
        return [
            _of_features(arrays[x].shape[1:], scalings[x]) for x in ("features", views.listeners)
        ]
    if isinstance(views, Patches) and views._shows_as(Patches):
        shape = GRID, GRID, experiment.shapes_of_data().arrays["features"].shape[-1]
        return [Form(shape, None, lambda x: jnp.float32(x.reshape(len(x), GRID**2, -1)))] * 2
    return []


def _of_features(shape: tuple[int, ...], scaling: Scaling) -> Form:
    """An object as the user's file has it."""
    return Form(shape, None, lambda x: scaled(x, scaling).reshape(len(x), -1, shape[-1]))
