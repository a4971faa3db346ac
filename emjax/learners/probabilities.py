"""The speaker's whole policy, as a table that goes with its language."""

import jax.numpy as jnp
from jax import Array

from emjax.games.data import Data
from emjax.games.evaluation.surveys import in_blocks
from emjax.games.splits import Split
from emjax.learners.enumeration import count_messages
from emjax.learners.play import Agents
from emjax.support.errors import Error

MOST_PROBABILITIES = 2**22
"""The most numbers in one language's table. As text, so many take about 50 MB."""

_AT_ONCE = 2**16


def table_of(agents: Agents, split: Split, data: Data) -> Array:
    """For each object, the chance that the speaker sends each message, [objects, messages]."""
    evaluation, data = agents.cast.game.one_round.evaluation, split.applied_to(data)
    objects = len(data.meanings)
    messages = count_messages(*agents.cast.message_shape, agents.channel.ends)
    if objects * messages > MOST_PROBABILITIES:
        raise Error(
            f"--keep_probabilities keeps a number for each object and each message, and at most "
            f"{MOST_PROBABILITIES:,}. With {objects:,} objects that allows "
            f"{MOST_PROBABILITIES // objects:,} messages. Lower --vocab_size or --message_length."
        )
    if not evaluation.speaks_of_views(agents, split, data):
        raise Error(
            "--keep_probabilities needs a play in which the speaker sends one message about "
            "batch.shown."
        )

    def block(rows: Array) -> Array:
        return agents.probabilities(agents.as_met(evaluation.usual_view(data, rows)))

    size = min(evaluation.block_size, max(1, _AT_ONCE // messages))
    return in_blocks(block, jnp.arange(objects), size)
