"""The scores of a population: how well its pairs play, and how far its speakers agree."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from emjax.games.data import Data
from emjax.games.evaluation.base import MOST_EVALUATED
from emjax.games.evaluation.surveys import in_turn
from emjax.learners import graphs
from emjax.learners.learner import Learner
from emjax.learners.play import Agents
from emjax.learners.protocol import Metrics
from emjax.learners.state import TrainState
from emjax.support.trees import take

Member = Callable[..., TrainState]
"""Takes the number of a speaker, and perhaps of a listener, and gives the state of that pair."""


def scores(
    learner: Learner, key: Array, member: Member, shape: tuple[int, int], graph: Any, data: Data
) -> Metrics:
    """The game's scores are means over the pairs, each counted as often as it plays.

    `shape` has the number of speakers and of listeners, and `graph` any weights of their pairs.
    """
    pairs = np.array([*np.ndindex(shape)])
    each = jax.lax.map(lambda x: learner.evaluate(key, member(*x), data), pairs)
    shares = None if graph is None else graphs.shares(graph).ravel()
    found = {name: jnp.average(x, weights=shares) for name, x in each.items()}
    if learner.game.holds_out:
        found["cross_play"] = learner.game.one_round.evaluation.held_out_accuracy(each).mean()
    matrices = {"accuracy": each["train_acc"].reshape(shape)}
    if shape[0] > 1 and not learner.channel.continuous:
        matrices["agreement"] = _agreement(learner, key, member, shape[0], data)
        found["agreement"] = matrices["agreement"][np.triu_indices(shape[0], 1)].mean()
    return found | {
        name: matrices[measure][apart].mean()
        for name, (measure, apart) in by_distance(graph).items()
        if measure in matrices
    }


def by_distance(graph: Any) -> dict[str, tuple[str, np.ndarray]]:
    """On a graph, each further score's measure, and the pairs that it is the mean of."""
    distances = {} if graph is None else graphs.at_each_distance(graph)
    return {
        f"{measure}_by_distance.{distance}": (measure, apart)
        for measure, least in (("accuracy", 0), ("agreement", 1))
        for distance, apart in distances.items()
        if distance >= least
    }


def _agreement(learner: Learner, key: Array, member: Member, speakers: int, data: Data) -> Array:
    """For each two speakers, the chance that they give a training object the same message."""
    evaluation, split = learner.game.one_round.evaluation, member(0).split
    train, data = split.train.first(MOST_EVALUATED), split.applied_to(data)

    def said(speaker: Array) -> Any:
        agents = Agents(learner.cast, member(speaker).params)
        rounds = max(len(train.rows), evaluation.fewest_rounds(agents, split, data))
        return evaluation.play(key, agents, data, [train], [in_turn(train, rounds)])[0]

    surveys = jax.lax.map(said, jnp.arange(speakers))
    messages = surveys.record["message"].swapaxes(0, 1)
    same = (messages[:, :, None] == messages[:, None]).all(axis=-1)
    return take(surveys, 0).mean(jnp.float32(same))
