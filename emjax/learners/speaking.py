"""Runs a speaker's methods to make a message, in the fastest order that gives the same policy."""

from dataclasses import dataclass, replace
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from emjax.agents.decoding import NextLogits, as_message, as_turn, decode, sent, sent_at_once
from emjax.agents.factored import Factored
from emjax.agents.modes import run
from emjax.agents.recurrence import MOST_UNROLLED
from emjax.agents.shortcuts import offers
from emjax.channels import Channel, Sender
from emjax.interaction import Turn, Withheld
from emjax.learners import enumeration
from emjax.support.checks import check_shape, describe, is_zero
from emjax.support.errors import Error

_SMALL_BATCH = 128


@dataclass(frozen=True)
class Speaking:
    """One turn of one speaker.

    Attributes:
        variables, place: `variables[place]` are the speaker's. Its statistics go back there.
        dropout: the rate of dropout on its encoded objects.
        key: for dropout, or None if the speaker is in testing mode.
    """

    module: Any
    variables: dict[str, Any]
    place: str
    channel: Channel
    dropout: Any
    key: Array | None

    def shape(self, shown: Array) -> tuple[int, int, int]:
        return len(shown), self.module.message_length, self.module.vocab_size

    def say(self, shown: Array, send: Sender) -> Turn:
        encoded, channel, length = self._encoded(shown), self.channel, self.module.message_length
        if self._takes_whole_messages and not getattr(self.module, "hears_itself", True):
            logits, attention = self._run(2, "all_logits", encoded, None)
            symbols = sent_at_once(channel, send, logits)
        elif self._is_faster_whole(shown) and channel.reinforced and self.key is not None:
            # No gradient passes through a sample. So the symbols before the last are drawn with
            # none, and one pass over them all gives every place's logits.
            variables, constant = jax.lax.stop_gradient((self.variables, encoded))
            frozen = replace(self, variables=variables)
            earlier, *_ = frozen._decoded(constant, len(shown), length - 1, send)
            logits, attention = self._run(2, "all_logits", encoded, as_message(channel, earlier))
            last = sent(channel, send, logits[:, -1], length - 1)
            symbols = jnp.concatenate([earlier, last[:, None]], axis=1)
        else:
            symbols, logits, attention = self._decoded(encoded, len(shown), length, send)
        return self._turn(shown, symbols, logits, attention)

    def dictate(self, shown: Array, message: Array) -> Turn:
        """The speaker's turn for `shown`, if it is made to send `message`."""
        channel, message = self.channel, jnp.asarray(message)[:, : self.module.message_length]
        if not self._is_faster_whole(shown):
            return self.say(shown, lambda logits, place: message[:, place])
        symbols = jax.lax.stop_gradient(message) if channel.reinforced else message
        earlier = as_message(channel, symbols)[:, :-1]
        policy = self._run(2, "all_logits", self._encoded(shown), earlier)
        return self._turn(shown, symbols, *policy)

    def log_probs(self, shown: Array) -> Array:
        """The log-probability [messages, rounds] of every message."""
        start = self._run(2, "start", self._encoded(shown)), self._statistics()
        next_logits = self._next_logits(len(shown))
        return enumeration.log_probs(next_logits, start, self.shape(shown), self.channel.ends)

    @property
    def _takes_whole_messages(self) -> bool:
        return offers(self.module, "all_logits", in_place_of=("start", "step"))

    def _is_faster_whole(self, shown: Array) -> bool:
        """One pass over a message has fewer kernels than a step for each place.

        In a large batch those do not matter, and the steps can compute each prefix just once.
        """
        length = self.module.message_length
        is_small = len(shown) <= _SMALL_BATCH or length > MOST_UNROLLED
        return self._takes_whole_messages and length > 1 and is_small

    def _turn(self, shown: Array, symbols: Array, logits: Array, attention: Any) -> Turn:
        is_gated = getattr(self.module, "attention_gate", None) is not None
        turn = as_turn(self.channel, symbols, logits, attention)
        return turn.replace(shown=shown, attention=Withheld(attention) if is_gated else attention)

    def _run(self, number: Any, method: str, *inputs: Any) -> Any:
        """Each call has a `number`, and so a key, of its own."""
        key = None if self.key is None else jax.random.fold_in(self.key, number)
        own = self.variables[self.place]
        output, self.variables[self.place] = run(self.module, own, key, True, method, *inputs)
        return output

    def _encoded(self, shown: Array) -> Any:
        """The encoded objects. With dropout, all the vectors of one lose the same features."""
        encoded, rate = self._run(1, "encode", shown), self.dropout
        if self.key is None or is_zero(rate):
            return encoded
        key = jax.random.fold_in(self.key, 0)

        def drop(x: Any) -> Any:
            shape = x.shape[0], *[1] * (len(x.shape) - 2), x.shape[-1]
            return x * (jax.random.bernoulli(key, 1 - rate, shape) / (1 - rate))

        return jax.tree.map(drop, encoded, is_leaf=lambda x: isinstance(x, Factored))

    def _decoded(self, encoded: Any, rounds: int, length: int, send: Sender) -> tuple[Any, ...]:
        """The first `length` symbols, one after another, with their logits and attention."""
        state = self._run(2, "start", encoded), self._statistics()
        next_logits, shape = self._next_logits(rounds), (rounds, length, self.module.vocab_size)
        (_, statistics), steps = decode(
            next_logits, state, shape, self.channel, send, self._takes_whole_messages
        )
        self.variables[self.place] = self.variables[self.place] | statistics
        return steps

    def _next_logits(self, rounds: int) -> NextLogits:
        """The speaker's `step`, with its running statistics beside its carry."""
        speaker = self.module
        what = f"In speaker(), {type(speaker).__name__}.step must give"

        def next_logits(state: Any, symbol: Array, place: Any) -> tuple[Any, Array, Array | None]:
            carry, statistics = state
            inner = replace(self, variables={self.place: self.variables[self.place] | statistics})
            output = inner._run(3 + place, "step", carry, symbol)
            if not isinstance(output, tuple | list) or len(output) != 3:
                raise Error(
                    f"{what} (carry, logits [rounds, vocab], attention [rounds, vectors] or None). "
                    f"It gave {describe(output)}."
                )
            carry, logits, attention = output
            check_shape(logits, f"{what} logits", rounds=rounds, vocab=speaker.vocab_size)
            return (carry, inner._statistics()), logits, attention

        return next_logits

    def _statistics(self) -> dict[str, Any]:
        return {name: x for name, x in self.variables[self.place].items() if name != "params"}
