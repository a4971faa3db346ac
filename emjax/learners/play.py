"""A play says who speaks when. It works through `Agents`, which hold the parameters."""

import copy
import dataclasses
import inspect
from collections.abc import Callable, Collection, Sequence
from functools import partial
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from flax import traverse_util
from jax import Array
from jax.extend.core import get_opaque_trace_state

from emjax.agents.initial import Path, named_initialisers
from emjax.agents.modes import NEEDS_KEY, mode, run
from emjax.agents.shortcuts import promised
from emjax.agents.speakers import first_logits
from emjax.channels import Channel, Sender
from emjax.checks import check_shape, describe
from emjax.decoding import as_turn, sent_at_once
from emjax.enumeration import all_messages
from emjax.errors import Error
from emjax.games.rules import Marks
from emjax.interaction import Batch, EveryMessage, Interaction, Turn
from emjax.learners.cast import CHANNEL, Cast, Networks
from emjax.learners.speaking import Speaking
from emjax.precision import by_default


class Agents:
    """The agents during one batch of rounds. A method's `agent` is a name or a role.

    Each method that draws random numbers takes a `key`. Without one it splits its own from the
    step's, which it cannot do inside `lax.scan` or the like.

    Attributes:
        training: whether this is a training step. If not, the channel sends what it tests with.
        variables: each agent's, by its name, with its running statistics as they now are.
    """

    def __init__(
        self,
        cast: Cast,
        params: Networks,
        key: Array | None = None,
        step: Any = 0,
        learning: Collection[str] | None = None,
    ) -> None:
        """A `key` means training. `learning` has the agents in training mode, if not all are."""
        self.variables, self.training = dict(params), key is not None
        self._cast, self._key, self._step, self._trace = cast, key, step, get_opaque_trace_state()
        self._learning = () if key is None else params if learning is None else learning
        self._hears_distributions = False
        self._plays_plainly: bool | None = None
        self._one_hot: list[Any] = []  # The arrays that are known to be, which allows shortcuts.
        self._heard: list[tuple[Any, ...]] = []  # The listener's messages, batches and guesses.

    @property
    def params(self) -> Networks:
        """Each agent's variables, by its name and by its roles."""
        return self._cast.by_role(self.variables)

    @property
    def channel(self) -> Channel:
        """The channel, with its `params` if it has any."""
        if CHANNEL not in self.variables:
            return self._cast.channel
        channel = copy.copy(self._cast.channel)
        vars(channel)["params"] = self.variables[CHANNEL]["params"]
        return channel

    def speak(self, shown: Array, key: Array | None = None, agent: str = "speaker") -> Turn:
        """The message of a `Speaker` for `shown` [rounds, parts, features]."""
        check_shape(shown, "In play(), speak() takes", rounds=None, parts=None, features=None)
        send_key, noise_key, own_key = self._keys(key, 3, "speak()")
        speaking = self._speaking(agent, shown, own_key)
        with by_default(self._cast.precision):
            turn = speaking.say(shown, self._sender(send_key, speaking.shape(shown)))
        return self._delivered(noise_key, turn.replace(sender=self._cast.seat_of(agent)))

    def send(self, logits: Array, key: Array | None = None, symbols: Array | None = None) -> Turn:
        """A message from `logits` [rounds, length, vocab], such as the listener's question.

        With `symbols` of that shape, it is as if the channel had drawn those.
        """
        check_shape(logits, "In play(), send() takes logits", rounds=None, length=None, vocab=None)
        (send_key, noise_key), channel = self._keys(key, 2, "send()"), self.channel
        if symbols is None:
            symbols = sent_at_once(channel, self._sender(send_key, logits.shape), logits)
        return self._delivered(noise_key, as_turn(channel, symbols, logits, None))

    def listen(
        self, message: Array, batch: Batch, key: Array | None = None, agent: str = "listener"
    ) -> Array:
        """A listener's guess in the rounds of `batch`, on hearing `message`."""
        check_shape(message, "In play(), listen() takes", rounds=None, length=None, vocab=None)
        listener = self.module(agent)
        method, inputs = self._cast.game.listener_call(listener, batch)
        try:
            inspect.signature(getattr(type(listener), method)).bind(listener, message, *inputs)
        except (TypeError, AttributeError):
            raise Error(
                f"The listener() of this game needs __call__(self, message"
                f"{', candidates' * len(inputs)}), which {type(listener).__name__} lacks."
            ) from None
        promises = {"one_hot": self._is_one_hot(batch.table), "discrete": self._is_one_hot(message)}
        guess = self._call(agent, promised(listener, **promises), key, method, message, *inputs)
        if self._cast.seat_of(agent) == "listener":
            self._heard.append((message, batch, guess))
        return guess

    def apply(
        self, agent: str, *inputs: Any, method: str = "__call__", key: Array | None = None
    ) -> Any:
        """Calls any `method` of any agent on `inputs`."""
        return self._call(agent, self.module(agent), key, method, *inputs)

    def mark(
        self,
        batch: Batch,
        turns: Sequence[Turn],
        guess: Array,
        right: Array | None = None,
        loss: Array | None = None,
        aux: Any = None,
    ) -> Interaction:
        """The record of the rounds, in which the game has marked the listener's final `guess`.

        A play that has its own idea of success gives both `right` [rounds, slots] and the
        listener's `loss` [rounds]. Its guess may then have any shape. `aux` is for the terms.
        """
        if not (isinstance(turns, list | tuple) and turns and {*map(type, turns)} == {Turn}):
            raise Error(f"In play(), mark() takes a list of the turns, not {describe(turns)}.")
        (choice_key,) = self._keys(None, 1, None)
        by_game = right is None and loss is None
        marks = Marks(
            *(self._cast.game.mark(choice_key, batch, guess) if by_game else (right, loss))
        )
        what = (
            f"{type(self._cast.game).__name__}.mark() must give"
            if by_game
            else "In play(), mark() takes"
        )
        check_shape(marks.right, f"{what} `right` as", rounds=len(batch.objects), slots=None)
        check_shape(marks.loss, f"{what} `loss` as", rounds=len(batch.objects))
        right, loss = jnp.float32(marks.right), jnp.float32(marks.loss)
        self._marked = guess, right
        guess = guess if marks.guess is None else marks.guess
        found = {"guess": guess, "right": right, "loss": loss, "choice": marks.choice}
        return self.record(batch, turns, **found, aux=aux, is_marked_by_game=by_game)

    def replay(self, turn: Turn, speaker_params: Any) -> Turn:
        """The logits and attention that other parameters of its sender give the same message."""
        place = self._cast.place_of(sender := turn.sender or "speaker", self.variables)
        other = Agents(self._cast, self.variables | {place: speaker_params})
        other._one_hot = self._one_hot
        return other.dictate(turn.shown, turn.message, sender)

    # What follows is for the games and the learners.

    def record(self, batch: Batch, turns: Sequence[Turn], **fields: Any) -> Interaction:
        (key,) = self._keys(None, 1, None)
        return Interaction(batch, tuple(turns), step=self._step, key=key, agents=self, **fields)

    def module(self, agent: str) -> Any:
        return self._cast.module(agent)

    def names_of(self, agents: str | Sequence[str]) -> frozenset[str]:
        return self._cast.names_of(agents)

    def meet(self, batch: Batch) -> Batch:
        """`batch` as a play gets it."""
        batch = self._cast.game.perceive(batch, self)
        if self._cast.game.deals_one_hot:
            self._one_hot += [batch.shown, batch.table]
        return batch

    def play(self, key: Array, batch: Batch) -> Interaction:
        """Plays the rounds of `batch`."""
        with by_default(self._cast.precision):
            return self._played(key, self.meet(batch))

    def _played(self, key: Array, batch: Batch) -> Interaction:
        if not isinstance(interaction := self._cast.play(key, self, batch), Interaction):
            raise Error(
                "The function from play() must give the Interaction that agents.mark(batch, turns, "
                f"guess) makes. It gave {describe(interaction)}."
            )
        return interaction

    def play_plainly(self, batch: Batch) -> bool:
        """Whether the play does just what `one_turn` does, as far as the game's marks can tell."""
        if self._plays_plainly is None:  # Tracing a play takes long, and the answer is static.
            agents = Agents(self._cast, self.variables)
            rounds = agents._played(jax.random.key(0), batch := agents.meet(batch))
            self._plays_plainly = rounds.batch is batch and agents._is_plain(rounds)
        return self._plays_plainly

    def _is_plain(self, rounds: Interaction) -> bool:
        (turn, *others), (guess, right) = rounds.turns, getattr(self, "_marked", (None, None))
        batch = rounds.batch
        said = not others and turn.sender == "speaker" and turn.shown is batch.shown
        heard = any(a is turn.heard and b is batch and c is guess for a, b, c in self._heard)
        return said and heard and rounds.is_marked_by_game and rounds.right is right

    def every_message(self, rounds: Interaction) -> EveryMessage:
        """The `rounds` that these agents have just played, with each message that there is."""
        if not self._is_plain(rounds):
            raise Error(
                "--link=exact needs a play with one message about batch.shown, on which the game "
                "marks the listener's guess. Use --link=rl --samples=8 instead."
            )
        if rounds.aux is not None:  # A reward that read it would not vary with the message.
            raise Error(
                "--link=exact cannot tell what a play's `aux` would be with another message. Use "
                "--link=rl --samples=8, or compute that in the reward."
            )
        game, batch, speaker = self._cast.game, rounds.batch, self.module("speaker")
        speaker_key, noise_key, listener_key = self._keys(None, 3, None)
        agents = copy.copy(self)  # The running statistics stay those of the sampled rounds.
        agents.variables, agents._heard = dict(self.variables), []
        symbols = all_messages(speaker.message_length, speaker.vocab_size, self.channel.ends)
        message = jax.nn.one_hot(symbols, speaker.vocab_size)
        turns = as_turn(self.channel, message, message, None)
        turns = agents._delivered(noise_key, turns.replace(logits=None, sender="speaker"))
        listen = partial(agents.listen, key=listener_key)
        with by_default(self._cast.precision):
            log_probs = agents._speaking("speaker", batch.shown, speaker_key).log_probs(batch.shown)
            guesses = game.guesses_on_each(listen, self.module("listener"), turns.heard, batch)
            return EveryMessage(jnp.exp(log_probs), turns, guesses, *game.mark_each(batch, guesses))

    def speak_of(self, shown: Array) -> Turn:
        """The speaker's turn for the views that a game deals, which it may have to perceive."""
        return self.speak(self.meet(Batch(jnp.arange(len(shown)), shown, shown)).shown)

    def dictate(self, shown: Array, message: Array, agent: str = "speaker") -> Turn:
        """A speaker's turn for `shown`, if it is made to send `message`."""
        with by_default(self._cast.precision):
            return self._speaking(agent, shown, *self._keys(None, 1, None)).dictate(shown, message)

    def given(self, messages: Array) -> Turn:
        """A turn with the symbols [n, length], less whatever follows an end symbol."""
        if self._cast.channel.ends:
            messages = messages * jnp.cumprod(messages > 0, axis=1)
        self._one_hot.append(symbols := jax.nn.one_hot(messages, self.module("speaker").vocab_size))
        return Turn(symbols, symbols, None, symbols, messages, sender="speaker")

    def told(self, messages: Array) -> "Agents":
        """The same listener in testing, which hears each object's row of `messages` instead."""

        def play(key: Array, agents: Agents, batch: Batch) -> Interaction:
            turn = agents.given(messages[batch.objects])
            return agents.mark(batch, [turn], agents.listen(turn.heard, batch))

        return Agents(dataclasses.replace(self._cast, play=play), self.variables)

    def hearing_distributions(self) -> Self:
        """The same agents in testing, on a channel that sends the speaker's whole policy."""
        agents = copy.copy(self)
        agents._hears_distributions = True
        return agents

    def _is_one_hot(self, array: Any) -> bool:
        return array is not None and any(array is known for known in self._one_hot)

    def _keys(self, key: Array | None, count: int, method: str | None) -> list[Any]:
        """So many keys for a call. A `method` that is named has no use for a key that repeats."""
        if self._key is None:
            return [None] * count
        if key is None and get_opaque_trace_state() == self._trace:
            self._key, *keys = jax.random.split(self._key, 1 + count)
            return keys
        if key is None and method:
            raise Error(f"In play(), {method} {NEEDS_KEY}")
        return list(jax.random.split(self._key if key is None else key, count))

    def _sender(self, key: Array | None, shape: Any) -> Sender:
        if key is not None:
            return self.channel.sender(key, shape, self._step)
        test = jax.nn.softmax if self._hears_distributions else self.channel.test
        return lambda logits, place: test(logits)

    def _delivered(self, key: Array | None, turn: Turn) -> Turn:
        if key is not None:
            turn = turn.replace(heard=self.channel.garble(key, turn.message))
        if self._cast.channel.sends_samples:
            self._one_hot += [turn.message, turn.heard]
        return turn

    def _speaking(self, agent: str, shown: Array, key: Array | None) -> Speaking:
        module, place = self.module(agent), self._cast.place_of(agent, self.variables)
        if not all(hasattr(module, x) for x in ("encode", "start", "step", "vocab_size")):
            raise Error(f"The agent {agent!r} cannot speak, since it is no extend.Speaker.")
        module = promised(module, one_hot=self._is_one_hot(shown), discrete=False)
        key = key if place in self._learning else None
        self._check_statistics(place)
        return Speaking(module, self.variables, place, self.channel, self._cast.dropout, key)

    def _call(self, agent: str, module: Any, key: Array | None, method: str, *inputs: Any) -> Any:
        place = self._cast.place_of(agent, self.variables)
        has_key = key is not None or get_opaque_trace_state() == self._trace
        (key,) = self._keys(key, 1, None) if place in self._learning else (None,)
        self._check_statistics(place)
        with by_default(self._cast.precision):
            own = self.variables[place]
            output, self.variables[place] = run(module, own, key, has_key, method, *inputs)
        return output

    def _check_statistics(self, place: str) -> None:
        has_statistics = place in self._learning and set(self.variables[place]) - {"params"}
        if has_statistics and get_opaque_trace_state() != self._trace:
            raise Error(
                f"The agent {place!r} keeps running statistics, as batch norm does. They cannot "
                "leave lax.scan or the like, so use layer norm there."
            )


class NewAgents(Agents):
    """Agents that make their parameters as a play, or a term, first uses them."""

    def __init__(self, cast: Cast, keys: dict[str, Array]) -> None:
        super().__init__(cast, {name: {} for name in cast.modules})
        self.named: set[Path] = set()  # The parameters whose initialiser a user has named.
        self._init_keys = keys
        self._postponed: list[tuple[Any, ...]] = []  # Calls inside lax.scan or the like.
        vocab_size = getattr(cast.module(cast.first), "vocab_size", 0)
        if (params := cast.channel.init(keys[CHANNEL], vocab_size)) is not None:
            self.variables[CHANNEL] = {"params": params}

    def _call(self, agent: str, module: Any, key: Array | None, method: Any, *inputs: Any) -> Any:
        """Adds the variables that `method` uses, and gives its output."""
        name = self._cast.name_of(agent)
        with mode(training=False), named_initialisers() as named:
            output, new = module.init_with_output(self._init_keys[name], *inputs, method=method)
        self.named |= {(name, *path) for path in named}
        if get_opaque_trace_state() != self._trace:  # No array may leave it, so zeros stand in.
            self._postponed.append((agent, module, method, jax.tree.map(_zeros_like, inputs)))
            new = jax.tree.map(lambda x: np.zeros(x.shape, x.dtype), new)
        old = traverse_util.flatten_dict(self.variables[name])
        made = {path: x for path, x in old.items() if not isinstance(x, np.ndarray)}
        self.variables[name] = traverse_util.unflatten_dict(
            old | traverse_util.flatten_dict(new) | made
        )
        return output

    def made(self) -> Networks:
        """The variables, once the play has ended."""
        for agent, module, method, inputs in self._postponed:
            self._call(agent, module, None, method, *jax.tree.map(_as_array, inputs))
        return self.variables

    def _speaking(self, agent: str, shown: Array, key: Array | None) -> Speaking:
        speaking = super()._speaking(agent, shown, key)
        self._call(agent, speaking.module, None, first_logits, shown)
        return speaking


def _zeros_like(value: Any) -> Any:
    if not isinstance(value, jax.core.Tracer):
        return value
    return np.zeros(value.shape, value.dtype)


def _as_array(value: Any) -> Any:
    return jnp.asarray(value) if isinstance(value, np.ndarray) else value


Play = Callable[[Array, Agents, Batch], Interaction]


def one_turn(key: Array, agents: Agents, batch: Batch) -> Interaction:
    """The usual play: the speaker sends one message, and the listener guesses."""
    turn = agents.speak(batch.shown)
    return agents.mark(batch, [turn], agents.listen(turn.heard, batch))
