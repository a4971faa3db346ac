"""The record of a batch of rounds, which every term of the loss and every curve reads."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from flax import struct
from jax import Array

from emjax.support.errors import Error

SAMPLES = "samples"
"""The name of the `vmap` axis along which a step plays the same rounds several times."""


class Batch(struct.PyTreeNode):
    """The rounds that a game has dealt.

    Attributes:
        objects: [rounds], the row of each round's target in the meanings.
        meanings: [rounds, attributes], the meaning of each target.
        shown: [rounds, ...], what the speaker sees of each target.
        table: what the listener sees of some objects, or None if it has no candidates.
        places: [rounds, candidates], the rows of `table` that are each round's candidates. If it
            is None, `table` has each round's candidates already.
        target: [rounds], the place of the target among the candidates.
        excluded: [rounds, candidates], true for a place that does not count in its round, or None.
        table_objects: the row in the meanings of each object of `table`, in games that give it.
        whole_table: a promise that each round's `places` are all of `table`, in order.
        aux: whatever else a game wants to pass to its own `mark`, or to a play.
    """

    objects: Array
    meanings: Array
    shown: Array
    table: Any = None
    places: Any = None
    target: Any = None
    excluded: Any = None
    table_objects: Any = None
    whole_table: bool = struct.field(pytree_node=False, default=False)
    aux: Any = None

    @property
    def candidates(self) -> Any:
        """What the listener chooses from, [rounds, candidates, ...], or None."""
        return self.table if self.places is None else self.table[self.places]


class Withheld(struct.PyTreeNode):
    """The attention of a speaker behind a gate, whose shape is not that of the plain speaker's.

    It is no array, so code that would use it fails, and is then traced without the gate.
    """

    weights: Array


class Turn(struct.PyTreeNode):
    """One message in each round.

    Attributes:
        message: [rounds, length, vocab], a vector for each symbol. It is one-hot if discrete.
        logits: [rounds, length, vocab], from which the channel made the message.
        attention: [rounds, length, parts], the speaker's weights, or None if it has none.
        heard: the message as it arrives, after any noise.
        length: [rounds], the symbols before the end of the message.
        log_prob: [rounds], the log-probability of the message, or None if the channel has none.
        shown: the speaker's input, or None if the logits came from another network.
        sender: the role or the name of the agent that spoke, or None if the play sent the logits.
        old_log_prob, advantage: in episodes, [rounds], for PPO. There an action is a turn too.
    """

    message: Array
    logits: Array
    attention: Any
    heard: Array
    length: Array
    log_prob: Any = None
    shown: Any = None
    sender: str | None = struct.field(pytree_node=False, default=None)
    old_log_prob: Any = None
    advantage: Any = None

    @property
    def weights(self) -> Any:
        """The `attention` for the report, which may have it even where it is `Withheld`."""
        return self.attention.weights if isinstance(self.attention, Withheld) else self.attention


class EveryMessage(NamedTuple):
    """How the rounds would have gone with each message that the speaker could have sent.

    Attributes:
        chance: [messages, rounds], the probability that it sends each.
        turns: the messages, as one turn that has them in place of its rounds.
        guess, right, loss: as in `Interaction`, with a first axis for the messages. The guesses
            have one round if they depend on the message alone.
    """

    chance: Array
    turns: Turn
    guess: Array
    right: Array
    loss: Array


class Interaction(struct.PyTreeNode):
    """A batch of rounds, as they were played.

    Attributes:
        batch: the rounds.
        turns: the messages, in the order in which they were sent.
        guess: the listener's output: scores [rounds, candidates] in discrimination, and logits
            [rounds, attributes, values] in reconstruction.
        right: [rounds, slots], how right the answer is, from 0 to 1. Discrimination has one slot,
            and reconstruction one for each attribute.
        loss: [rounds], the listener's cross-entropy.
        step: how many training steps came before this one in its phase.
        key: in training, a random key that nothing else has used.
        choice: the listener's answer as a turn with a symbol for each slot, if it samples one.
        agents: while a loss is computed, the agents that played, with their `params`.
        aux: whatever the play wants to pass to its terms and curves, as a pytree of arrays.
        is_marked_by_game: false if the play has given its own `right` and `loss`.
        reward: in episodes, each agent's return [episodes, agents]. They have no `guess`, `right`
            or `loss`.
        value_errors: in episodes, the critic's, [steps, episodes, agents].
        samples: while a term is computed, how often the step plays these rounds. This is the
            record of one of those times.
        every_message: while a term is computed on a channel that `enumerates`, those rounds.
    """

    batch: Batch
    turns: tuple[Turn, ...]
    guess: Any = None
    right: Any = None
    loss: Any = None
    step: Any = 0
    key: Any = None
    choice: Turn | None = None
    agents: Any = struct.field(pytree_node=False, default=None)
    aux: Any = None
    is_marked_by_game: bool = struct.field(pytree_node=False, default=True)
    reward: Any = None
    value_errors: Any = None
    samples: int = struct.field(pytree_node=False, default=1)
    every_message: EveryMessage | None = None

    def for_each_message(self, value: Callable[["Interaction"], Array]) -> Array:
        """What `value` would give had each message been sent, with a first axis for those."""
        if (every := self.every_message) is None:
            raise Error("for_each_message() works in a term, with --link=exact.")
        (sent,), rounds = self.turns, len(self.loss)

        def in_every_round(x: Array) -> Array:
            return jnp.broadcast_to(x, (rounds, *x.shape))

        def of_one(chance: Array, turn: Turn, guess: Array, right: Array, loss: Array) -> Array:
            turn = jax.tree.map(in_every_round, turn)
            turn = turn.replace(log_prob=jnp.log(chance), shown=sent.shown)
            guess = jnp.broadcast_to(guess, self.guess.shape)
            marks = {"guess": guess, "right": right, "loss": loss}
            return value(self.replace(turns=(turn,), **marks, every_message=None))

        return jax.vmap(of_one)(*every)

    def mean_of_other_samples(self, values: Array) -> Array:
        """The mean that `values`, such as each round's reward, have in the step's other samples."""
        if self.samples == 1:
            raise Error("mean_of_other_samples() works in a term, with --samples of 2 or more.")
        return (jax.lax.psum(values, SAMPLES) - values) / (self.samples - 1)

    @property
    def spoken(self) -> Array:
        """The speaker's messages, joined end to end. If it sent none, it is the last turn's."""
        own = [turn.message for turn in self.turns if turn.sender == "speaker"]
        return jnp.concatenate(own or [self.turns[-1].message], axis=1)


def as_symbols(message: Array) -> Array:
    """The number of each symbol of a message [rounds, length, vocab], as [rounds, length]."""
    return jnp.argmax(message, axis=-1)


class Language(NamedTuple):
    """What a speaker calls each meaning.

    Attributes:
        meanings: [n, attributes].
        messages: [n, length], the speaker's symbols in testing. In a dialogue they are those of
            all its turns, and on a continuous channel the place of each vector's largest number.
        holdout: [n], true where the meaning was not trained on.
        trials: named arrays that record some rounds of play, for the report.
        vectors: on a continuous channel, what was really sent, [n, length, vocab].
        turns: in a dialogue, the symbols [n, length] of each turn, whoever sent it.
        others: in a population this is the first speaker's language, and these are the rest.
        probabilities: if they are kept, [n, messages], the speaker's chance of sending each message
            that there is. The messages are in alphabetical order.
    """

    meanings: Any
    messages: Any
    holdout: Any
    trials: Any = None
    vectors: Any = None
    turns: Any = None
    others: tuple[Any, ...] = ()
    probabilities: Any = None

    @property
    def of_each_speaker(self) -> list["Language"]:
        return [self._replace(others=()), *self.others]
