"""The scores of a population: how well its pairs play, and how far its speakers agree."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from emjax.games.data import Data
from emjax.learners import graphs
from emjax.learners.learner import Learner
from emjax.learners.play import Agents
from emjax.learners.protocol import Metrics
from emjax.learners.state import TrainState
from emjax.support.trees import take

Member = Callable[..., TrainState]
"""Takes a member's number for each of the game's first roles, and gives the state of those."""


def scores(
    learner: Learner, key: Array, member: Member, sizes: Sequence[int], graph: Any, data: Data
) -> Metrics:
    """The game's scores are means over the pairs, each counted as often as it plays.

    `sizes` has the members of each role, and `graph` any weights of the pairs.
    """
    evaluation, teams = learner.game.evaluation, _teams(sizes, graph)
    rules, keys = evaluation.shared_by(key, len(teams))
    tested = learner if rules is learner.game else replace(learner, game=rules)
    each = jax.lax.map(lambda x: tested.evaluate(x[0], member(*x[1]), data), (keys, teams))
    shares = None if graph is None else graphs.shares(graph).ravel()
    found = {name: jnp.average(x, weights=shares) for name, x in each.items()}
    if learner.game.holds_out:
        found["cross_play"] = evaluation.held_out_score(each).mean()
    matrices = {evaluation.score_word: each[evaluation.training_score].reshape(sizes[0], -1)}
    if sizes[0] > 1 and data is not None and not learner.channel.continuous:
        matrices["agreement"] = _agreement(learner, key, member, sizes, data)
        found["agreement"] = matrices["agreement"][np.triu_indices(sizes[0], 1)].mean()
    return found | {
        name: matrices[measure][apart].mean()
        for name, (measure, apart) in by_distance(learner, graph).items()
        if measure in matrices
    }


def _teams(sizes: Sequence[int], graph: Any) -> np.ndarray:
    """[teams, roles]: every speaker with every listener. Any others are drawn as in training."""
    rng = np.random.RandomState(0)
    odds = None if graph is None else graphs.shares(graph) * sizes[0]

    def others(speaker: int) -> list[int]:
        return [rng.choice(x, p=None if odds is None else odds[speaker]) for x in sizes[2:]]

    return np.array([[*pair, *others(pair[0])] for pair in np.ndindex(*sizes[:2])])


def by_distance(learner: Learner, graph: Any) -> dict[str, tuple[str, np.ndarray]]:
    """On a graph, each further score's measure, and the pairs that it is the mean of."""
    distances = {} if graph is None else graphs.at_each_distance(graph)
    return {
        f"{measure}_by_distance.{distance}": (measure, apart)
        for measure, least in ((learner.game.evaluation.score_word, 0), ("agreement", 1))
        for distance, apart in distances.items()
        if distance >= least
    }


def _agreement(
    learner: Learner, key: Array, member: Member, sizes: Sequence[int], data: Data
) -> Array:
    """For each two speakers, the chance that they give a training object the same message."""

    def said(speaker: Array) -> Any:
        own = member(*(speaker % size for size in sizes))
        return learner.game.evaluation.namings(
            key, Agents(learner.cast, own.params), own.split, data
        )

    surveys = jax.lax.map(said, jnp.arange(sizes[0]))
    messages = surveys.record["message"].swapaxes(0, 1)
    same = (messages[:, :, None] == messages[:, None]).all(axis=-1)
    return take(surveys, 0).mean(jnp.float32(same))
