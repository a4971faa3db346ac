"""Trained agents, as functions of NumPy arrays and as pure functions of their parameters."""

import dataclasses
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax.errors import ScopeParamShapeError
from jax import Array

from emjax.games.data import Data
from emjax.games.evaluation.surveys import in_blocks
from emjax.games.forms import Form, Forms
from emjax.interaction import Turn, as_symbols
from emjax.job import Job
from emjax.learners.cast import Cast, Networks
from emjax.learners.enumeration import MOST_MESSAGES, all_messages, count_messages
from emjax.learners.play import Agents, check_can_sample, sampling
from emjax.learners.relays import talk_directly
from emjax.learners.state import TrainState
from emjax.losses import cross_entropy
from emjax.support.errors import Error
from emjax.support.legend import Legend
from emjax.support.precision import by_default
from emjax.support.settings import Spec

_PROBABILITIES_AT_ONCE = 2**18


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
        self.params = jax.device_put(own)

    def _agents(self, params: Any) -> Agents:
        own = {name: x for name, x in params.items() if name not in self._helpers}
        helpers = {name: params[name] for name in self._helpers}
        return Agents(self._cast, helpers | {self._cast.name_of(self._agent): own})

    def apply(self, params: Any, *inputs: Any, method: str = "__call__") -> Any:
        """What any `method` of its module gives in testing mode. It is pure."""
        return self._agents(params).apply(self._agent, *inputs, method=method)

    def __call__(self, *inputs: Any, method: str = "__call__") -> Any:
        arrays = (x if isinstance(x, tuple | dict | None) else jnp.asarray(x) for x in inputs)
        return jax.device_get(self.apply(self.params, *arrays, method=method))

    def spoken(self, params: Any, shown: Array) -> Array:
        """What `speak` gives, as a pure function."""
        return self._as_given(self._agents(params).speak(shown, agent=self._agent).message)

    def speak(self, shown: Any) -> np.ndarray:
        """The messages of any agent that can speak, for what a play would show it."""
        return np.array(self.spoken(self.params, jnp.float32(shown)))

    def _as_given(self, message: Array) -> Array:
        return message if self._cast.channel.continuous else as_symbols(message)


class _Setup(NamedTuple):
    """What loaded agents need to know of their game.

    Attributes:
        forms: how they are given objects, and give their answers.
        is_plain: whether the play has just one message, about the speaker's view.
        have_talked: false if the speaker's words reach the listener only through other agents.
        speaks_of_views: false if the play gives the speaker something else than its view.
    """

    job: Job
    forms: Forms
    is_plain: bool
    have_talked: bool
    speaks_of_views: bool


class TrainedSpeaker(TrainedAgent):
    """A loaded speaker, which also tells `emjax.dictionary` of its game."""

    def __init__(self, cast: Cast, params: Networks, game: _Setup) -> None:
        super().__init__(cast, params, "speaker", cast.with_speaker)
        self._game = game

    @property
    def meanings(self) -> np.ndarray | None:
        """Every meaning of its game, if the speaker takes meanings as they are."""
        takes_meanings = self._cast.game.deals_one_hot and self._game.is_plain
        return np.array(self._game.job.inputs.read().meanings) if takes_meanings else None

    @property
    def names(self) -> Legend:
        """The names of the attributes, and of each one's values."""
        return self._game.job.measures.legend()

    @property
    def ends(self) -> bool:
        """Whether symbol 0 ends a message."""
        return self._cast.channel.ends

    @property
    def forms(self) -> Forms:
        return self._game.forms

    @property
    def messages(self) -> np.ndarray:
        """Every message that it could send, [messages, length], in alphabetical order."""
        length, vocab = self._cast.message_shape
        if count_messages(length, vocab, self.ends) > MOST_MESSAGES:
            raise Error(
                f"This speaker has over {MOST_MESSAGES:,} messages, which are too many to list. "
                "log_prob(objects, messages) takes those that you choose."
            )
        return all_messages(length, vocab, self.ends)

    def _shown(self, agents: Agents, objects: Any) -> Array:
        shown = self.forms.spoken.prepare(jnp.asarray(objects))
        return agents.as_met(shown) if self._game.speaks_of_views else shown

    def apply(self, params: Any, objects: Any) -> Turn:  # type: ignore[override]
        """The turn for n `objects` in testing mode. It is pure, and checks no values."""
        agents = self._agents(params)
        return agents.speak(self._shown(agents, objects))

    def messages_for(self, params: Any, objects: Array) -> Array:
        """What calling it gives, as a pure function."""
        return self._as_given(self.apply(params, objects).message)

    def __call__(self, objects: Any) -> np.ndarray:  # type: ignore[override]
        """The message [n, length] for each object, or on a continuous channel its vectors."""
        return self._for_each(TrainedSpeaker._likeliest, objects)

    def sample(self, objects: Any, seed: int = 0) -> np.ndarray:
        """A message [n, length] for each object, drawn from the speaker's policy."""
        check_can_sample(self._cast.channel)
        key = jax.random.key(Spec(0, "").parse("seed", seed))
        return self._for_each(TrainedSpeaker._sampled, objects, key)

    def log_prob(self, objects: Any, messages: Any) -> np.ndarray:
        """The log-probability [n] that `sample` gives each object its own of the `messages`."""
        check_can_sample(self._cast.channel)
        length, vocab = self._cast.message_shape
        if len(messages := Form((length,), vocab).check("messages", messages)) != len(objects):
            raise Error(f"There are {len(objects)} objects but {len(messages)} messages.")
        return self._for_each(TrainedSpeaker._log_probs, objects, messages)

    def probabilities(self, objects: Any) -> np.ndarray:
        """The probability [n, messages] that `sample` gives each object each of its `messages`."""
        check_can_sample(self._cast.channel)
        size = max(1, _PROBABILITIES_AT_ONCE // len(self.messages))
        return self._for_each(TrainedSpeaker._probabilities, objects, most=size)

    def _for_each(self, method: Any, objects: Any, more: Any = None, most: int = 0) -> np.ndarray:
        """What one of the following methods gives, on at most so many objects at once."""
        size = self._cast.game.one_round.evaluation.block_size
        objects = self.forms.spoken.check("objects", objects)
        return np.array(
            _in_blocks(self, method, min(most or size, size), self.params, objects, more)
        )

    def _likeliest(self, params: Any, objects: Array, rows: Array, nothing: None) -> Array:
        return self.messages_for(params, objects)

    def _sampled(self, params: Any, objects: Array, rows: Array, key: Array) -> Array:
        agents = sampling(
            self._cast, self._agents(params).variables, jax.random.fold_in(key, rows[0])
        )
        return as_symbols(agents.speak(self._shown(agents, objects)).message)

    def _log_probs(self, params: Any, objects: Array, rows: Array, messages: Array) -> Array:
        agents = self._agents(params)
        said = agents.given(messages[rows]).message
        return -cross_entropy(agents.dictate(self._shown(agents, objects), said).logits, said)

    def _probabilities(self, params: Any, objects: Array, rows: Array, nothing: None) -> Array:
        agents = self._agents(params)
        return agents.probabilities(self._shown(agents, objects))


@partial(jax.jit, static_argnums=(0, 1, 2))
def _in_blocks(
    speaker: TrainedSpeaker, method: Any, size: int, params: Any, objects: Array, more: Any
) -> Array:
    def block(rows: Array) -> Array:
        return method(speaker, params, objects[rows], rows, more)

    return in_blocks(block, jnp.arange(len(objects)), size)


class TrainedListener(TrainedAgent):
    def __init__(self, cast: Cast, params: Networks, game: _Setup) -> None:
        super().__init__(cast, params, "listener", cast.seen_through)
        self._game = game

    @property
    def chooses(self) -> bool:
        """Whether it takes candidates."""
        return self._game.forms.chooses

    @property
    def forms(self) -> Forms:
        return self._game.forms

    @property
    def is_paired(self) -> bool:
        """Whether it hears the speaker's own words, and not those of an agent between them."""
        return self._game.have_talked

    def _check_paired(self) -> None:
        if not self.is_paired:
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
        agents, messages = self._agents(params), jnp.asarray(messages)
        try:
            message = agents.given(messages).heard if messages.ndim == 2 else messages
            with by_default(self._cast.precision):
                return self._game.forms.guess(agents, message, candidates)
        except (ScopeParamShapeError, TypeError) as error:
            if self._game.is_plain:
                raise
            raise Error(
                f"In this play, the listener does not take these messages alone. {self._advice()}"
            ) from error

    def __call__(self, messages: Any, candidates: Any = None) -> np.ndarray:  # type: ignore[override]
        """The index of each message's best candidate, or in reconstruction the meaning it hears."""
        self._check_paired()
        speaker, heard = self._cast.module("speaker"), self._game.forms.heard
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
    game, form = listener._cast.game.one_round, listener._game.forms.heard
    each = candidates is not None and form and candidates.ndim == 2 + len(form.shape)

    def block(rows: Array) -> Array:
        guess = listener.apply(params, messages[rows], candidates[rows] if each else candidates)
        return listener._game.forms.answer(guess)

    return in_blocks(block, jnp.arange(len(messages)), game.evaluation.block_size)


class _Pair(NamedTuple):
    speaker: TrainedSpeaker
    listener: TrainedListener | None


class TrainedAgents(_Pair):
    """The agents in those two roles. `named` has every agent, by its name."""

    named: dict[str, TrainedAgent]


def agents_of(job: Job, state: Any) -> TrainedAgents:
    """The agents in the `state` of one pair."""
    learner = job.learner
    cast, params, game = learner.cast, state.params, _game_of(job, learner.cast, state)
    hearing = TrainedListener(cast, params, game) if learner.plays else None
    agents = TrainedAgents(TrainedSpeaker(cast, params, game), hearing)
    agents.named = {name: TrainedAgent(cast, params, name) for name in cast.modules}
    return agents


def _game_of(job: Job, cast: Cast, state: TrainState) -> _Setup:
    """One round shows the form in which the agents get their inputs."""
    data, facts = job.inputs.shapes(), list[bool]()

    def inputs(params: Networks, split: Any, data: Data) -> tuple[Any, ...]:
        agents, key = Agents(cast, params), jax.random.key(0)
        batch = cast.game.batch(key, data, split)
        is_plain = agents.play_plainly(batch)
        facts.extend([is_plain, is_plain or talk_directly(cast, params, batch)])
        rounds = agents.play(key, batch)
        said = [turn.shown for turn in rounds.turns if turn.sender == "speaker"]
        table = batch.table
        if table is not None:
            table = table.reshape(-1, *table.shape[cast.game.one_round.table_axes(batch) :])
        return batch.shown, rounds.batch.shown, (said or [rounds.batch.shown])[0], table

    view, shown, said, table = jax.eval_shape(inputs, state.params, state.split, data)
    plain = Forms(Form(view.shape[1:]), None if table is None else Form(table.shape[1:]))
    forms = cast.game.one_round.forms(plain, data, state.split.train.scalings)
    if said.shape != shown.shape:  # In a dialogue, the speaker takes whatever the play gives it.
        given = Form(said.shape[1:], about="whatever the play gives the speaker")
        forms = dataclasses.replace(forms, spoken=given)
    is_plain, have_talked = facts
    return _Setup(job, forms, is_plain, have_talked, speaks_of_views=said.shape == shown.shape)
