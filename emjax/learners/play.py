"""A play says who speaks when. It works through `Agents`, which hold the parameters."""

import copy
import dataclasses
import inspect
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Self

import jax
import jax.numpy as jnp
from jax import Array

from emjax.agents.decoding import as_turn, sent_at_once
from emjax.channels import Channel, Sampled
from emjax.games.evaluation.surveys import in_blocks
from emjax.games.rules import PERCEPTION, Marks
from emjax.interaction import Batch, Interaction, Turn
from emjax.learners.calling import Caller
from emjax.learners.cast import Cast, Networks
from emjax.support.checks import check_objects, check_shape, describe
from emjax.support.errors import Error
from emjax.support.precision import by_default

_SEEN_AT_ONCE, _FEWEST_SEEN = 2**20, 16  # The numbers in a block of views, and its fewest views.


class Agents(Caller):
    """What a play can do with the agents. A method's `agent` is a name or a role.

    Each method that draws random numbers takes a `key`. Without one it splits its own from the
    step's, which it cannot do inside `lax.scan` or the like.
    """

    _plays_plainly: bool | None = None
    _heard: tuple[tuple[Any, ...], ...] = ()  # The listener's messages, batches and guesses.
    _marked: tuple[Any, Any] = None, None  # The last guess that was marked, and how right it was.

    def speak(self, shown: Array, key: Array | None = None, agent: str = "speaker") -> Turn:
        """The message of a `Speaker` for `shown` [rounds, ...]."""
        check_objects(shown, "In play(), speak() takes")
        send_key, noise_key, own_key = self.keys(key, 3, "speak()")
        speaking = self.speaking(agent, shown, own_key)
        with by_default(self.cast.precision):
            turn = speaking.say(shown, self._sender(send_key, speaking.shape(shown)))
        return self.delivered(noise_key, turn.replace(sender=self.cast.seat_of(agent)))

    def send(self, logits: Array, key: Array | None = None, symbols: Array | None = None) -> Turn:
        """A message from `logits` [rounds, length, vocab], such as the listener's question.

        With `symbols` of that shape, it is as if the channel had drawn those.
        """
        check_shape(logits, "In play(), send() takes logits", rounds=None, length=None, vocab=None)
        (send_key, noise_key), channel = self.keys(key, 2, "send()"), self.channel
        if symbols is None:
            symbols = sent_at_once(channel, self._sender(send_key, logits.shape), logits)
        return self.delivered(noise_key, as_turn(channel, symbols, logits, None))

    def listen(
        self, message: Array, batch: Batch, key: Array | None = None, agent: str = "listener"
    ) -> Array:
        """A listener's guess in the rounds of `batch`, on hearing `message`."""
        check_shape(message, "In play(), listen() takes", rounds=None, length=None, vocab=None)
        listener = self.module(agent)
        method, inputs = self.cast.game.one_round.listener_call(listener, batch)
        try:
            inspect.signature(getattr(type(listener), method)).bind(listener, message, *inputs)
        except (TypeError, AttributeError):
            raise Error(
                f"The listener() of this game needs __call__(self, message"
                f"{', candidates' * len(inputs)}), which {type(listener).__name__} lacks."
            ) from None
        listener = self._seeing(listener, batch.table)
        guess = self._call(agent, listener, key, method, message, *inputs)
        if self.cast.seat_of(agent) == "listener":
            self._heard += ((message, batch, guess),)
        return guess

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
        (choice_key,) = self.keys(None, 1, None)
        by_game = right is None and loss is None
        marks = Marks(
            *(self.cast.game.one_round.mark(choice_key, batch, guess) if by_game else (right, loss))
        )
        what = (
            f"{type(self.cast.game).__name__}.mark() must give"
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
        place = self.cast.place_of(sender := turn.sender or "speaker", self.variables)
        other = Agents(self.cast, self.variables | {place: speaker_params})
        other._one_hot = self._one_hot
        return other.dictate(turn.shown, turn.message, sender)

    # What follows is for the games and the learners.

    def record(self, batch: Batch, turns: Sequence[Turn], **fields: Any) -> Interaction:
        (key,) = self.keys(None, 1, None)
        return Interaction(batch, tuple(turns), step=self.step, key=key, agents=self, **fields)

    def meet(self, batch: Batch) -> Batch:
        """`batch` as a play gets it."""
        if self.cast.seen_through:
            return self.cast.game.one_round.perceive(batch, self)
        if self.cast.game.deals_one_hot:
            self._one_hot += [batch.shown, batch.table]
        return batch

    def perceived(self, views: Array) -> Array:
        """What any perception makes of `views` [n, ...]. In testing it takes a few at a time."""
        if not self.cast.seen_through:
            return views
        size = len(views) if self.training else max(_FEWEST_SEEN, _SEEN_AT_ONCE // views[0].size)
        seen = in_blocks(partial(self.apply, PERCEPTION), views, size)
        check_objects(seen, f"The {PERCEPTION} must give", len(views))
        return seen

    def play(self, key: Array, batch: Batch) -> Interaction:
        """Plays the rounds of `batch`."""
        with by_default(self.cast.precision):
            return self._played(key, self.meet(batch))

    def _played(self, key: Array, batch: Batch) -> Interaction:
        if not isinstance(interaction := self.cast.play(key, self, batch), Interaction):
            raise Error(
                "The function from play() must give the Interaction that agents.mark(batch, turns, "
                f"guess) makes. It gave {describe(interaction)}."
            )
        return interaction

    def play_plainly(self, batch: Batch) -> bool:
        """Whether the play does just what `one_turn` does, as far as the game's marks can tell."""
        if self.cast.play is one_turn:
            return True
        if self._plays_plainly is None:  # Tracing a play takes long, and the answer is static.
            agents = Agents(self.cast, self.variables)
            rounds = agents._played(jax.random.key(0), batch := agents.meet(batch))
            self._plays_plainly = rounds.batch is batch and agents.has_played_plainly(rounds)
        return self._plays_plainly

    def has_played_plainly(self, rounds: Interaction) -> bool:
        """Whether the `rounds` that these agents have just played were those of `one_turn`."""
        (turn, *others), (guess, right) = rounds.turns, self._marked
        batch = rounds.batch
        said = not others and turn.sender == "speaker" and turn.shown is batch.shown
        heard = any(a is turn.heard and b is batch and c is guess for a, b, c in self._heard)
        return said and heard and rounds.is_marked_by_game and rounds.right is right

    def as_met(self, views: Array) -> Array:
        """The speaker's `views`, as a play gets them once a game has dealt them."""
        return self.meet(Batch(jnp.arange(len(views)), views, views)).shown

    def speak_of(self, views: Array) -> Turn:
        """The speaker's turn for the views that a game deals, which it may have to perceive."""
        return self.speak(self.as_met(views))

    def dictate(self, shown: Array, message: Array, agent: str = "speaker") -> Turn:
        """A speaker's turn for `shown`, if it is made to send `message`."""
        with by_default(self.cast.precision):
            return self.speaking(agent, shown, *self.keys(None, 1, None)).dictate(shown, message)

    def probabilities(self, shown: Array) -> Array:
        """The speaker's chance of sending each message that there is, [rounds, messages]."""
        check_can_sample(self.cast.channel)
        with by_default(self.cast.precision):
            return jnp.exp(self.speaking("speaker", shown, None).log_probs(shown).T)

    def given(self, messages: Array) -> Turn:
        """A turn with the symbols [n, length], less whatever follows an end symbol."""
        if self.cast.channel.ends:
            messages = messages * jnp.cumprod(messages > 0, axis=1)
        symbols = jax.nn.one_hot(messages, self.module("speaker").vocab_size)
        return Turn(symbols, symbols, None, symbols, messages, sender="speaker")

    def told(self, messages: Array) -> "Agents":
        """These agents in testing, whose listener hears each object's row of `messages`."""

        def play(key: Array, agents: Agents, batch: Batch) -> Interaction:
            turn = agents.given(messages[batch.objects])
            return agents.mark(batch, [turn], agents.listen(turn.heard, batch))

        return Agents(dataclasses.replace(self.cast, play=play), self.variables)

    def hearing_distributions(self) -> Self:
        """These agents in testing, on a channel that sends the speaker's whole policy."""
        agents = copy.copy(self)
        agents._hears_distributions = True
        return agents


def check_can_sample(channel: Channel) -> None:
    if channel.continuous or type(channel).test is not Channel.test:
        raise Error(
            f"On the channel {type(channel).__name__}, a speaker's logits are no distribution over "
            "the symbols that are sent. So it has neither samples nor probabilities."
        )


def sampling(cast: Cast, params: Networks, key: Array) -> Agents:
    """Agents in testing mode that draw their symbols from their logits, with no noise."""
    channel = Sampled(ends=cast.channel.ends)
    return Agents(dataclasses.replace(cast, channel=channel), params, key, learning=())


Play = Callable[[Array, Agents, Batch], Interaction]


def one_turn(key: Array, agents: Agents, batch: Batch) -> Interaction:
    """The usual play: the speaker sends one message, and the listener guesses."""
    turn = agents.speak(batch.shown)
    return agents.mark(batch, [turn], agents.listen(turn.heard, batch))
