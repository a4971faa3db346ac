"""A phase as pure functions of a wave, which is some runs that one device computes together."""

import enum
from collections.abc import Callable, Collection
from functools import cache, cached_property, partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.extend import core

from emjax.interaction import Language
from emjax.learners.protocol import Metrics, Phase, State, reaches
from emjax.precision import products_in
from emjax.sweep import layout, memory, rewriting
from emjax.sweep.traces import Computation

FUNCTIONS = ("advance", "enter", "evaluate", "language")
"""The names of a phase's functions, in the order in which they are best compiled."""

STRIDE = 25
"""The steps that a GPU takes without waiting for its host."""


class Purpose(enum.IntEnum):
    """Changing these numbers changes every result."""

    ENTER = 0
    STEP = 1
    EVALUATE = 2


def key_for(seed: Array, purpose: Purpose, phase: Array) -> Array:
    """Every random stream starts here, and so depends on nothing else in the grid."""
    key = jax.random.key(seed, impl="threefry2x32")
    return jax.random.fold_in(jax.random.fold_in(key, int(purpose)), phase)


def entry_key(seed: Array, phase: Any = 0) -> Array:
    """The key with which a run enters a phase. The first phase's decides its split."""
    return jax.random.fold_in(key_for(seed, Purpose.ENTER, phase), 0)


class Context(NamedTuple):
    """What is fixed for a run during a phase."""

    numbers: dict[str, Any]  # The settings that are traced, by name.
    seed: Any
    phase: Any
    eval_every: Any


class RunState(NamedTuple):
    learner: State
    steps: Array  # taken in this phase
    done: Array  # with this phase, before its budget
    diverged: Array
    totals: Metrics  # of the steps since the last point of the learning curve


class Evaluation(NamedTuple):
    steps: Array
    halted: Array  # done or diverged
    diverged: Array
    training: Metrics  # means since the last point of the learning curve
    scores: Metrics
    has_goal: Array
    arrived: Array  # at its goal, by a step's metrics or by these scores


def _finite(tree: Any) -> Array:
    return jnp.array([jnp.isfinite(leaf).all() for leaf in jax.tree.leaves(tree)], bool).all()


def has_diverged(run: RunState) -> Array:
    """A step sees the damage of the one before in its loss. After the last, look at the state."""
    return run.diverged | ~_finite(run.learner)


def _key_shape() -> Any:
    return jax.eval_shape(lambda: jax.random.key(0, impl="threefry2x32"))


def _step(learner: Any, key: Array, state: State, data: Any) -> tuple[State, Metrics, Array, Array]:
    """The next state, the step's metrics, and whether the run is now done, and diverged."""
    state, metrics = learner.step(key, state, data)
    losses = [metrics[name] for name in getattr(learner, "losses", metrics)]
    return state, metrics, jnp.asarray(learner.done(metrics)), ~_finite(losses)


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


class PhaseFunctions:
    """The functions of a phase, with their shapes and costs. Making them compiles nothing.

    Each takes the contexts and the states of a wave, as arrays [runs, ...], and then arguments that
    all runs share. The learner's own code runs here, once, and the functions use its traces.

    Attributes:
        shape: the state of one run, as shapes.
        previous: the same for the phase before, or None.
        numbers, data: the traced settings of some run, and the shapes of the data.
        trial_names, score_names: of the arrays in a language's trials, and in an evaluation.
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
            self._convolves = getattr(phase.learner, "convolves", False)
            self._observed = getattr(phase.learner, "observed", ())
            self._unflattens = "unflattened" in vars(type(phase.learner))  # Not by inheritance.
            return _step(phase.learner, *arguments)

        traced, key, data = self._traced, _key_shape(), self.data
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
        self.shape: RunState = _plain_shapes(jax.eval_shape(self._fresh, state))
        self.trial_names, self.score_names = (
            list(self._language.result.trials or ()),
            list(self._scores.result),
        )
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
        return _Trace(closed, (self.numbers, *shapes), _plain_shapes(result))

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
        return self._step.part().digest

    def digest_of_new_step(self) -> str:
        """The same, from another trace. They differ if the learner's code is not pure."""
        again = self._traced(lambda phase, *x: _step(phase.learner, *x), *self._step.arguments[1:])
        return again.part().digest

    @cached_property
    def every_computation(self) -> list[Computation]:
        return [*self.computations(frozenset()).own, self._arrival.part()]

    @cached_property
    def _unflattened_step(self) -> _Trace | None:
        if not self._unflattens:
            return None
        key, data = _key_shape(), self.data
        first = self._traced(lambda phase, *x: phase.learner.unflattened().init(*x), key, data)
        state = self.shape.learner._replace(opt_state=first.result.opt_state)
        return self._traced(
            lambda phase, *x: _step(phase.learner.unflattened(), *x), key, state, data
        )

    def _fresh(self, state: State) -> RunState:
        totals = {name: jnp.float32(0) for name in self._step.result[1]}
        return RunState(state, jnp.int32(0), jnp.bool_(False), jnp.bool_(False), totals)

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
        """Trains towards step `until`, and says whether another call is needed to get there.

        Where the host cuts the steps into calls changes nothing. `in_strides` takes only whole
        strides, and leaves any in which a run stops to a plain call.
        """

        lone, update = len(contexts.seed) == 1, self._step
        if platform != "cpu":
            update = self._unflattened_step or update
        elif lone:
            update = update._replace(closed=rewriting.for_a_cpu(update.closed))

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
        step, began = partial(each(step_of_one), contexts, streams), going(runs)

        def kept(new: RunState) -> RunState:
            return jax.tree.map(partial(each(jnp.where), began), new, runs)

        if in_strides:
            runs = kept(_strides(step, runs, began, until))
        elif self._convolves and platform == "cpu":
            # On a CPU, XLA gives a convolution's gradient a far slower kernel inside any loop.
            runs = kept(step(runs))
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
        return whole(runs), going(runs).any()

    def evaluate(self, contexts: Context, runs: RunState, data: Any) -> Evaluation:
        def of_one(context: Context, run: RunState) -> Evaluation:
            stream = key_for(context.seed, Purpose.EVALUATE, context.phase)
            key = jax.random.fold_in(stream, run.steps)
            scores = self._scores(context.numbers, key, run.learner, data)
            counted = (run.steps - 1) % context.eval_every + 1
            training = {name: total / counted for name, total in run.totals.items()}
            telling = [x for name, x in scores.items() if name not in self._observed]
            diverged = has_diverged(run) | ~_finite(telling)
            has_goal, arrived = self._arrival(context.numbers, scores)
            halted, arrived = run.done | run.diverged, run.done | (arrived & ~diverged)
            return Evaluation(run.steps, halted, diverged, training, scores, has_goal, arrived)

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


def take(tree: Any, index: Any) -> Any:
    """Indexes the first axis of every array."""
    return jax.tree.map(lambda x: x[index], tree)


def _for_each(function: Callable[..., Any], contexts: Context, *more: Any) -> Any:
    """`jax.vmap`, except that a lone run is computed as if it had no axis of runs."""
    if len(contexts.seed) > 1:
        return jax.vmap(function)(contexts, *more)
    return _with_axis(function(*_without_axis((contexts, *more))))


def _without_axis(tree: Any) -> Any:
    return jax.tree.map(lambda x: jax.lax.squeeze(x, [0]), tree)


def _with_axis(tree: Any) -> Any:
    return jax.tree.map(lambda x: jax.lax.expand_dims(x, [0]), tree)


def _plain_shapes(tree: Any) -> Any:
    """Without JAX's weak types, which an array loses in a checkpoint."""
    return jax.tree.map(lambda x: jax.ShapeDtypeStruct(x.shape, x.dtype), tree)
