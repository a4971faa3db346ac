"""Refuses code that draws its random numbers with NumPy, where JAX would compile one draw in.

Such code traces to another computation each time. Code that makes a constant from a fixed seed
does not, and is welcome.
"""

import random
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from emjax.digests import digest
from emjax.errors import Error
from emjax.games.data import Data
from emjax.games.episodes import Episodic
from emjax.games.rules import Rules
from emjax.games.views import Game, view
from emjax.sweep.compilation import Compilation
from emjax.sweep.traces import digest_of_trace

_MOST_TRACES = 16  # One coin then shows the same side each time once in 32,768.


def check_points(points: Sequence[Any], compilations: Sequence[Compilation]) -> None:
    """Tries one point of each compilation, if its class has any method of a user's."""
    if not points[0].replaced_parts():
        return
    for compilation, point in dict(zip(compilations, points, strict=True)).items():
        if "make_environment" in point.replaced_parts():
            _check_environments(point)
        check_game(point._learner().game, point.shapes_of_data(), compilation)


def _check_environments(point: Any) -> None:
    """Each traced function makes an environment of its own, and they must all be the same."""

    def of_a_new_one() -> str:
        return digest_of_trace(partial(_episode, point.make_environment()), jax.random.key(0))

    _check("The environment, or make_environment(),", of_a_new_one, traces=2)


def check_game(game: Rules, data: Data, compilation: Compilation) -> None:
    """The small functions are traced often, and the whole step only as often as seems needed."""
    key = jax.random.key(0)
    if isinstance(game, Episodic):
        episode = partial(_episode, game.adapter.environment)
        _check("The environment", lambda: digest_of_trace(episode, key))
    if callable(game.holdout):
        _check("split()", lambda: digest_of_trace(game.split, key, data))
    if type(game.views).speaker_view is not Game.speaker_view:
        shapes = key, jax.eval_shape(game.begin, key, data), data
        views = partial(_views, game.views)
        _check(f"A view of {type(game.views).__name__}", lambda: digest_of_trace(views, *shapes))
    first = compilation.functions[0]
    what = "A term, the channel, the play, an agent or the rules"
    _check(what, first.digest_of_new_step, traces=1, earlier=first.digest_of_step)


def _episode(environment: Any, key: jax.Array) -> Any:
    seen, state = environment.reset(key)
    actions = dict.fromkeys(environment.agents, jnp.int32(0))
    return seen, state, environment.step_env(key, state, actions)[:4]


def _views(views: Game, key: jax.Array, split: Any, data: Data) -> Any:
    shown = split.applied_to(data), split.train.rows[:1]
    return [view(views, agent, key, *shown) for agent in ("speaker", "listener")]


def _check(
    what: str, trace: Callable[[], str], traces: int = _MOST_TRACES, earlier: str | None = None
) -> None:
    """`trace` gives a new trace's digest. It is called more often if it uses a global generator."""
    for count in range(1, _MOST_TRACES + 1):
        before, found = _global_generators(), trace()
        if (earlier := earlier or found) != found:
            raise Error(
                f"{what} computes something else each time that it is called, as it does if it "
                "draws with NumPy or with Python's `random`. JAX calls it once, and would use that "
                "one draw for ever. Draw from the `key` that it is given instead, as in "
                "jax.random.randint(key, (), 0, 10). A term has interaction.key."
            )
        if count >= traces and _global_generators() == before:
            return


def _global_generators() -> str:
    return digest([np.random.get_state(), np.array(random.getstate()[1])])
