"""Asks a listener what it makes of changed messages, for the dictionary."""

import jax.numpy as jnp
from jax import Array, random

from emjax import interventions
from emjax.games.data import Data
from emjax.games.discrimination import Discrimination
from emjax.games.reconstruction import Reconstruction
from emjax.games.views import view
from emjax.learners.pair import Pair
from emjax.learners.play import Agents, Networks, one_turn

_SCORES_AT_ONCE = 2**20


def can_probe(pair: Pair) -> bool:
    """A user's listener is not shown every object at once, since it may need a fixed number."""
    if pair.play is not one_turn or pair.channel.continuous:
        return False
    if isinstance(pair.game, Discrimination):
        return pair.cast.scores_tables and not pair.game.seen_alike
    return type(pair.game) is Reconstruction


def probe(pair: Pair, params: Networks, data: Data, messages: Array) -> dict[str, Array]:
    """Some objects, their `messages`, and the meanings that the listener finds in `questions`."""
    agents, key = Agents(pair.cast, params), random.key(0)
    chooses = isinstance(pair.game, Discrimination)
    parts = view(pair.game.views, "listener", key, data, jnp.arange(1)).shape[1] if chooses else 1
    objects = interventions.sample(len(messages), parts)
    meanings, messages = jnp.asarray(data.meanings)[objects], messages[objects]
    questions = interventions.Plan.of(messages.shape).questions(messages, pair.channel.ends)
    if chooses:
        table = view(pair.game.views, "listener", key, data, jnp.asarray(objects))

        def choose(some: Array) -> Array:
            scores = agents.apply("listener", pair.vectors(some), table, method="score_table")
            return meanings[scores.argmax(axis=1)]

        size = max(1, _SCORES_AT_ONCE // (len(table) * parts * messages.shape[1]))
        answers = pair.in_blocks(choose, questions, min(size, pair.game.block_size))
    else:
        answers = pair.in_blocks(
            lambda some: agents.apply("listener", pair.vectors(some)).argmax(axis=-1), questions
        )
    return {"probe_meanings": meanings, "probe_messages": messages, "probe_answers": answers}
