"""What one agent says in the episodes about each meaning, which is a team's language."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from emjax.games.evaluation.surveys import in_blocks
from emjax.games.unrolling import Deal
from emjax.interaction import Language, as_symbols

BLOCK = 1024
"""The most episodes that are tested at once."""


class Transcripts(NamedTuple):
    """The speaker's first turns in one episode about each of n meanings.

    A turn is a step in which anyone hears it. Where it has too few, its other steps follow.

    Attributes:
        steps: [n, turns], the step of each turn.
        symbols: [n, turns, length].
        vectors: [n, turns, length, vocab], on a continuous channel.
        counts: [n], the turns that it really had.
    """

    steps: Array
    symbols: Array
    vectors: Any
    counts: Array


def with_one_luck(meanings: Array) -> Deal:
    """Episodes in which the environment draws the same numbers, and only the meanings differ."""
    return Deal(jnp.zeros(len(meanings), int), meanings)


def of(rules: Any, agents: Any, meanings: Array, turns: int) -> Transcripts:
    unrolling, speaker = rules.unrolling(agents), rules.roles.index(rules.speaker)

    def block(some: Array) -> Transcripts:
        played = unrolling.play(jax.random.key(0), with_one_luck(some))
        is_heard = unrolling.is_heard(played)[..., speaker].T
        steps = jnp.argsort(~is_heard, axis=1, stable=True)[:, :turns]
        said = played.message[steps, jnp.arange(len(some))[:, None], speaker]
        vectors = said if agents.channel.continuous else None
        return Transcripts(steps, as_symbols(said), vectors, is_heard.sum(axis=1))

    return in_blocks(block, meanings, BLOCK)


def openings(rules: Any, agents: Any, meanings: Array) -> Transcripts:
    """The first turn, or as many as the rules name. Their number is the same for any agents."""
    return of(rules, agents, meanings, max(1, rules.language_steps))


def language(rules: Any, agents: Any, meanings: Array, holdout: Array) -> Language:
    """The turns of each meaning, joined, with -1 in the places of those that do not count.

    Unless the rules name a number, only as many count as every episode has. A message's length
    would otherwise tell how long its episode took, and any speaker would have some TopSim.
    """
    said = of(rules, agents, meanings, rules.language_steps or rules.horizon)
    shared = jnp.min(said.counts, where=said.counts > 0, initial=said.counts.max())
    counts = said.counts if rules.language_steps else jnp.full(len(meanings), shared)
    kept = (jnp.arange(said.steps.shape[1]) < jnp.maximum(counts, 1)[:, None])[..., None]
    messages = jnp.where(kept, said.symbols, -1).reshape(len(meanings), -1)
    vectors = jax.tree.map(
        lambda x: (x * kept[..., None]).reshape(*messages.shape, -1), said.vectors
    )
    return Language(meanings, messages, holdout, None, vectors)


def trimmed(language: Language, ends: bool) -> Language:
    """A language without the places that do not count, and without any end symbols."""
    used = int((language.messages >= 0).sum(axis=1).max())
    messages, vectors = jax.tree.map(lambda x: x[:, :used], (language.messages, language.vectors))
    if ends or messages.min() < 0:
        messages = np.fromiter(
            (row[row >= ends].tolist() for row in messages), object, len(messages)
        )
    return language._replace(messages=messages, vectors=vectors)
