"""Refuses code that draws its random numbers with NumPy, where JAX would compile one draw in.

Such code traces to another computation each time. Code that makes a constant from a fixed seed
does not, and is welcome.
"""

import random
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np

from emjax.digests import digest
from emjax.errors import Error
from emjax.experiment import Experiment
from emjax.games.data import Data
from emjax.games.episodes import Episodic
from emjax.games.views import Game, view
from emjax.learners.learner import Learner
from emjax.sweep.compilation import Compilation
from emjax.sweep.traces import digest_of_trace

_MOST_TRACES = 16  # One coin then shows the same side each time once in 32,768.


def check_points(points: Sequence[Any], compilations: Sequence[Compilation]) -> None:
    """Tries one point of each compilation, if its class has any method of a user's."""
    if not points[0].replaced_parts():
        return
    for point in dict(zip(compilations, points, strict=True)).values():
        if "make_environment" in point.replaced_parts():
            _check_made_alike(point)
        check_learner(point._learner(), point.shapes_of_data())


def _check_made_alike(point: Experiment) -> None:
    """Each traced function has an environment of its own, and they must all be the same."""

    def episode(key: jax.Array) -> Any:
        return _episode(point.with_traced({})._part("rules"), key)  # type: ignore[attr-defined]

    _check("The environment, or make_environment(),", episode, traces=2)


def check_learner(learner: Learner, data: Data) -> None:
    """The small functions are traced often, and the whole step only as often as seems needed."""
    game, key = learner.game, jax.random.key(0)
    if isinstance(game, Episodic):
        _check("The environment", lambda key: _episode(game, key))
    if callable(game.holdout):
        _check("split()", game.holdout)
    state = jax.eval_shape(learner.init, key, data)

    def views(key: jax.Array, split: Any, data: Data) -> Any:
        shown = split.applied_to(data), split.train.rows[:1]
        return [view(game.views, agent, key, *shown) for agent in ("speaker", "listener")]

    if type(game.views).speaker_view is not Game.speaker_view:
        _check(f"A view of {type(game.views).__name__}", views, state.split, data)
    _check("A term, the channel, the play or the rules", learner.step, state, data, traces=2)


def _episode(game: Episodic, key: jax.Array) -> Any:
    state, moment = game.adapter.reset(key)
    return moment, game.adapter.step(key, state, moment, moment.allowed.argmax(axis=-1))


def _check(
    what: str, function: Callable[..., Any], *shapes: Any, traces: int = _MOST_TRACES
) -> None:
    """`function` takes a key and the `shapes`. It is traced more often if it uses a global seed."""
    found = set()
    for count in range(1, _MOST_TRACES + 1):
        before = _global_generators()
        found.add(digest_of_trace(function, jax.random.key(0), *shapes))
        if len(found) > 1:
            raise Error(
                f"{what} computes something else each time that it is called, as it does if it "
                "draws with NumPy or with Python's `random`. JAX calls it once, and would use that "
                "one draw for ever. Draw from the `key` that it is given instead, as in "
                "jax.random.randint(key, (), 0, 10). A term has interaction.key."
            )
        if count >= traces and _global_generators() == before:
            return


def _global_generators() -> str:
    return digest([np.random.get_state(), random.getstate()])
