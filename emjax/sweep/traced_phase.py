"""Traces a phase's learner once, and tells what it computes, holds and costs."""

from collections.abc import Callable, Collection
from functools import cache, cached_property, partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.extend import core

from emjax.interaction import Language
from emjax.learners.protocol import Metrics, Phase, State, reaches
from emjax.support.precision import products_in
from emjax.sweep import memory
from emjax.sweep.keys import key_shape
from emjax.sweep.run_state import RunState, fresh_run, is_finite, plain_shapes
from emjax.sweep.traces import Computation

FUNCTIONS = ("advance", "enter", "evaluate", "language")
"""The names of a phase's functions, in the order in which they are best compiled."""


def _step(learner: Any, key: Array, state: State, data: Any) -> tuple[State, Metrics, Array, Array]:
    """The next state, the step's metrics, and whether the run is now done, and diverged."""
    state, metrics = learner.step(key, state, data)
    losses = [metrics[name] for name in getattr(learner, "losses", metrics)]
    return state, metrics, jnp.asarray(learner.done(metrics)), ~is_finite(losses)


def _arrival(learner: Any, scores: Metrics) -> tuple[Array, Array]:
    """Whether the learner has any goal, and whether an evaluation's `scores` reach one."""
    goals = getattr(learner, "goals", {})
    return jnp.array([x != 0 for x in goals.values()], bool).any(), reaches(scores, goals)


class _Trace(NamedTuple):
    """A function as JAX has traced it. Calling it runs none of that function's Python code."""

    closed: Any
    arguments: Any  # These two are shapes.
    result: Any

    def __call__(self, *arguments: Any) -> Any:
        leaves = jax.jit(core.jaxpr_as_fun(self.closed))(*jax.tree.leaves(arguments))
        return jax.tree.unflatten(jax.tree.structure(self.result), leaves)

    def part(self, wanted: Callable[[Any], bool] = lambda path: True) -> Computation:
        """What it computes for the results at some paths."""
        return Computation.of(self.closed, self.arguments, self.result, wanted)


class Computations(NamedTuple):
    """What a phase computes, by which a work directory tells whether its code has changed.

    Attributes:
        own: everything but what is `observed`.
        language: the part of that which gives the language and its trials.
        observed: each of a user's curves and scores, by its name.
    """

    own: list[Computation]
    language: Computation
    observed: dict[str, Computation]


class TracedPhase:
    """The methods of a phase's learner, traced for one run. Making it compiles nothing.

    Attributes:
        shape: the state of one run, as shapes.
        previous: the same for the phase before, or None.
        numbers, data: the traced settings of some run, and the shapes of the data.
        trial_names, score_names: of the arrays in a language's trials, and in an evaluation.
        language_shapes: those of a run's language.
        speakers: how many have a language.
        computations: gives the `Computations`, for the names of a user's curves and scores.
        work: for each function by its name, the bytes that it computes for one run or one step.
    """

    def __init__(
        self,
        make_phase: Callable[[dict[str, Any]], Phase],
        numbers: dict[str, Any],
        previous: RunState | None,
        data: Any,
        precision: str,
    ) -> None:
        """`make_phase` gives the phase for a run's traced settings, such as these `numbers`."""
        self._make_phase, self._precision = make_phase, precision
        self.previous, self.numbers = previous, numbers
        self.computations = cache(self._computations)
        self.data = jax.eval_shape(lambda data: data, data)

        def step(phase: Phase, *arguments: Any) -> Any:
            self._observed = getattr(phase.learner, "observed", ())
            self._unflattens = "unflattened" in vars(type(phase.learner))  # Not by inheritance.
            return _step(phase.learner, *arguments)

        traced, key, data = self._traced, key_shape(), self.data
        self._begin = traced(
            lambda phase, *x: phase.begin(*x), key, previous and previous.learner, data
        )
        state = self._begin.result
        self._step = traced(step, key, state, data)
        self._scores = traced(lambda phase, *x: phase.learner.evaluate(*x), key, state, data)
        self._language = traced(lambda phase, *x: phase.learner.language(*x), state, data)

        self._arrival = traced(lambda phase, x: _arrival(phase.learner, x), self._scores.result)

        traces = self._step, self._begin, self._scores, self._language
        costs = dict(zip(FUNCTIONS, (memory.Cost.of(x.closed.jaxpr) for x in traces), strict=True))
        self.shape: RunState = plain_shapes(jax.eval_shape(self._fresh, state))
        self.trial_names, self.score_names = (
            list(self._language.result.trials or ()),
            list(self._scores.result),
        )
        self.language_shapes: Language = self._language.result
        self.speakers = 1 + len(self._language.result.others)
        self.work = {name: cost.work for name, cost in costs.items()}
        self.footprint = memory.Footprint(
            state=memory.size(self.shape),
            working=max(cost.peak for cost in costs.values()),
            # Measuring and writing a language turns its numbers into Python objects.
            shared=16 * memory.size(self._language.result),
            data=memory.size(data),
        )

    def _traced(self, method: Callable[..., Any], *shapes: Any) -> _Trace:
        """`method(phase, ...)` as a function of the numbers, in place of the phase."""

        def call(numbers: dict[str, Any], *arguments: Any) -> Any:
            with products_in(self._precision):
                return method(self._make_phase(numbers), *arguments)

        closed, result = jax.make_jaxpr(call, return_shape=True)(self.numbers, *shapes)
        return _Trace(closed, (self.numbers, *shapes), plain_shapes(result))

    def _computations(self, observers: frozenset[str]) -> Computations:
        """`observers` are the names of a user's curves and scores."""

        def in_step(names: Collection[str], path: Any) -> bool:
            return path[0].idx == 1 and path[1].key in names

        def in_scores(names: Collection[str], path: Any) -> bool:
            return path[0].key in names

        step, scores, language = self._step, self._scores, self._language.part()
        own = [
            self._begin.part(),
            step.part(lambda path: not in_step(observers, path)),
            scores.part(lambda path: not in_scores(observers, path)),
            language,
        ]
        curves = {x: step.part(partial(in_step, [x])) for x in observers & step.result[1].keys()}
        found = {x: scores.part(partial(in_scores, [x])) for x in observers & scores.result.keys()}
        return Computations(own, language, curves | found)

    @property
    def digest_of_step(self) -> str:
        return self.computations(frozenset()).own[1].digest

    def digest_of_new_step(self) -> str:
        """The step's digest from another trace. It differs if the learner's code is not pure."""
        again = self._traced(lambda phase, *x: _step(phase.learner, *x), *self._step.arguments[1:])
        return again.part().digest

    @cached_property
    def every_computation(self) -> list[Computation]:
        return [*self.computations(frozenset()).own, self._arrival.part()]

    @cached_property
    def _unflattened_step(self) -> _Trace | None:
        if not self._unflattens:
            return None
        key, data = key_shape(), self.data
        first = self._traced(lambda phase, *x: phase.learner.unflattened().init(*x), key, data)
        state = self.shape.learner._replace(opt_state=first.result.opt_state)
        return self._traced(
            lambda phase, *x: _step(phase.learner.unflattened(), *x), key, state, data
        )

    def _fresh(self, state: State) -> RunState:
        return fresh_run(state, self._step.result[1])
