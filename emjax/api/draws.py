"""Refuses code that draws its random numbers with NumPy, where JAX would compile one draw in.

Such code traces to another computation each time. Code that makes a constant from a fixed seed
does not, and is welcome.
"""

import random
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import jax
import numpy as np

from emjax.games.drawing import ENVIRONMENT, drawing_parts
from emjax.job import Job
from emjax.learners.protocol import Phase
from emjax.support.digests import digest
from emjax.support.errors import Error
from emjax.sweep.compilation import Compilation
from emjax.sweep.keys import key_shape
from emjax.sweep.traces import digest_of_trace

_MOST_TRACES = 16  # One coin then shows the same side each time once in 32,768.
_STEP = "A term, the channel, the play, an agent or the rules"


def check_jobs(jobs: Sequence[Job], compilations: Sequence[Compilation]) -> None:
    """Tries one job of each compilation, whose step has been traced once already."""
    for compilation, job in dict(zip(compilations, jobs, strict=True)).items():
        first = compilation.functions[0]
        _check_game(job)
        _check(_STEP, first.digest_of_new_step, traces=1, earlier=first.digest_of_step)


def check_job(job: Job) -> None:
    """Tries a job of which nothing has been traced yet."""
    _check_game(job)
    phase, key, data = job.phases[0], key_shape(), job.inputs.shapes()
    state = jax.eval_shape(phase.begin, key, None, data)
    _check(_STEP, partial(digest_of_trace, phase.learner.step, key, state, data), traces=2)


def _check_game(job: Job) -> None:
    """A game's small functions are traced often, and a whole step only as often as is needed."""

    def parts_of(phases: list[Phase]) -> dict[str, Any]:
        cast = getattr(phases[0].learner, "cast", None)
        return drawing_parts(cast.game, key_shape(), job.inputs.shapes()) if cast else {}

    parts = parts_of(job.phases)
    if ENVIRONMENT in parts:  # Each traced function makes its own, and all must be the same.
        anew = parts_of(job.phases_with({"precision": job.settings["precision"]}))
        trace, earlier = (
            partial(digest_of_trace, *anew[ENVIRONMENT]),
            digest_of_trace(*parts[ENVIRONMENT]),
        )
        _check("The environment, or make_environment(),", trace, traces=1, earlier=earlier)
    for name, part in parts.items():
        _check(name, partial(digest_of_trace, *part))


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
