"""A phase as pure functions of a wave, which is some runs that one call computes together."""

from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from emjax.interaction import Language
from emjax.sweep import layout, rewriting
from emjax.sweep.keys import Purpose, entry_key, key_for
from emjax.sweep.run_state import Context, RunState, Scores, has_diverged, is_finite
from emjax.sweep.traced_phase import TracedPhase

STRIDE = 25
"""The steps that a GPU takes without waiting for its host."""


class PhaseFunctions(TracedPhase):
    """The functions that the engine compiles for a phase.

    Each takes the contexts and the states of one device's runs, as arrays [runs, ...], and then
    arguments that all runs share. They use the phase's traces, and run none of the learner's own
    code.
    """

    def enter(self, contexts: Context, previous: RunState | None, data: Any) -> RunState:
        def of_one(context: Context, previous: RunState | None) -> RunState:
            key = entry_key(context.seed, context.phase)
            run = self._fresh(
                self._begin(context.numbers, key, previous and previous.learner, data)
            )
            return run if previous is None else run._replace(diverged=has_diverged(previous))

        return _for_each(of_one, contexts, previous)

    @cached_property
    def with_agents(self) -> Callable[[Context, RunState, Any], RunState]:
        """A function that gives runs that have just entered the phase some networks' variables."""

        def of_one(context: Context, run: RunState, params: Any) -> RunState:
            learner = self._make_phase(context.numbers).learner
            return run._replace(learner=learner.with_agents(run.learner, params))

        return jax.jit(partial(_for_each, of_one))

    def advance(
        self,
        contexts: Context,
        runs: RunState,
        data: Any,
        until: Array,
        *,
        platform: str,
        in_strides: bool = False,
    ) -> tuple[RunState, Array]:
        """Trains towards step `until`, and says which runs need another call to get there.

        Where the host cuts the steps into calls changes nothing. `in_strides` takes only whole
        strides, and leaves any in which a run stops to a plain call.
        """

        lone, update = len(contexts.seed) == 1, self._step
        if platform != "cpu":
            update = self._unflattened_step or update

        def going(runs: RunState) -> Array:
            return (runs.steps < until) & ~runs.done & ~runs.diverged

        def step_of_one(context: Context, stream: Array, run: RunState) -> RunState:
            key = jax.random.fold_in(stream, run.steps)
            state, metrics, done, diverged = update(context.numbers, key, run.learner, data)
            restart = run.steps % context.eval_every == 0
            totals = jax.tree.map(lambda t, m: jnp.where(restart, 0, t) + m, run.totals, metrics)
            return RunState(state, run.steps + 1, done, diverged, totals)

        each, whole = (lambda f: f, _with_axis) if lone else (jax.vmap, lambda tree: tree)
        contexts, runs = _without_axis((contexts, runs)) if lone else (contexts, runs)
        runs = runs._replace(
            learner=each(partial(layout.separated, like=update.result[0]))(runs.learner)
        )
        streams = each(lambda x: key_for(x.seed, Purpose.STEP, x.phase))(contexts)
        step = partial(rewriting.for_platform(platform, each(step_of_one)), contexts, streams)
        began = going(runs)

        def kept(new: RunState) -> RunState:
            return jax.tree.map(partial(each(jnp.where), began), new, runs)

        if in_strides:
            runs = kept(_strides(step, runs, began, until))
        elif lone:
            runs = jax.lax.while_loop(going, step, runs)
        else:
            # Choosing each run's state at every step would take as long as the optimiser. So the
            # loop steps them all, and ends as soon as one of those that began has stopped.
            runs = kept(
                jax.lax.while_loop(lambda x: began.any() & (going(x) | ~began).all(), step, runs)
            )
        runs = runs._replace(
            learner=each(partial(layout.joined, like=self.shape.learner))(runs.learner)
        )
        return whole(runs), whole(going(runs))

    def evaluate(self, contexts: Context, runs: RunState, data: Any) -> Scores:
        def of_one(context: Context, run: RunState) -> Scores:
            stream = key_for(context.seed, Purpose.EVALUATE, context.phase)
            key = jax.random.fold_in(stream, run.steps)
            scores = self._scores(context.numbers, key, run.learner, data)
            counted = (run.steps - 1) % context.eval_every + 1
            training = {name: total / counted for name, total in run.totals.items()}
            telling = [x for name, x in scores.items() if name not in self._observed]
            diverged = has_diverged(run) | ~is_finite(telling)
            has_goal, arrived = self._arrival(context.numbers, scores)
            halted, arrived = run.done | run.diverged, run.done | (arrived & ~diverged)
            return Scores(run.steps, halted, diverged, training, scores, has_goal, arrived)

        return _for_each(of_one, contexts, runs)

    def language(self, contexts: Context, runs: RunState, data: Any) -> Language:
        return _for_each(
            lambda x, run: self._language(x.numbers, run.learner, data), contexts, runs
        )


def _strides(
    step: Callable[[RunState], RunState], runs: RunState, began: Array, until: Array
) -> RunState:
    """A GPU waits for the host at each trip of a loop, unless the number of trips is fixed."""

    def stride(carry: tuple[RunState, Array]) -> tuple[RunState, Array]:
        def one(_: Array, inner: tuple[RunState, Array]) -> tuple[RunState, Array]:
            runs = step(inner[0])
            return runs, inner[1] | (began & (runs.done | runs.diverged)).any()

        after, stopped = jax.lax.fori_loop(0, STRIDE, one, carry)
        return jax.tree.map(partial(jnp.where, stopped), carry[0], after), stopped

    def has_room(carry: tuple[RunState, Array]) -> Array:
        return began.any() & ~carry[1] & (~began | (carry[0].steps + STRIDE <= until)).all()

    return jax.lax.while_loop(has_room, stride, (runs, jnp.bool_(False)))[0]


def _for_each(function: Callable[..., Any], contexts: Context, *more: Any) -> Any:
    """`jax.vmap`, except that a lone run is computed as if it had no axis of runs."""
    if len(contexts.seed) > 1:
        return jax.vmap(function)(contexts, *more)
    return _with_axis(function(*_without_axis((contexts, *more))))


def _without_axis(tree: Any) -> Any:
    return jax.tree.map(lambda x: jax.lax.squeeze(x, [0]), tree)


def _with_axis(tree: Any) -> Any:
    return jax.tree.map(lambda x: jax.lax.expand_dims(x, [0]), tree)
