"""A phase as pure functions of a wave, which is some runs that one device computes together."""

import enum
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.extend import core

from emjax.learners.protocol import Language, Metrics, Phase, State
from emjax.sweep import memory

# Left alone, a TPU multiplies float32 as bfloat16, and a GPU as TensorFloat-32.
_PRODUCTS = {"float32": "highest", "bfloat16": "BF16_BF16_F32"}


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


def _finite(tree: Any) -> Array:
    return jnp.array([jnp.isfinite(leaf).all() for leaf in jax.tree.leaves(tree)], bool).all()


def has_diverged(run: RunState) -> Array:
    """A step sees the damage of the one before in its loss. After the last, look at the state."""
    return run.diverged | ~_finite(run.learner)


class PhaseFunctions:
    """The functions of a phase, with their shapes and costs. Making them compiles nothing.

    Each takes the contexts and the states of a wave, as arrays [runs, ...], and then arguments that
    all runs share. The learner's own code runs here, once, and the functions use its traces.

    Attributes:
        shape: the state of one run, as shapes.
        previous: the same for the phase before, or None.
        numbers, data: the traced settings of some run, and the shapes of the data.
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
        self.previous, self.numbers = previous, numbers
        self.data = jax.eval_shape(lambda data: data, data)
        costs: dict[str, memory.Cost] = {}

        def traced(name: str, method: Callable[..., Any], *shapes: Any) -> tuple[Any, Any]:
            """`method(phase, ...)` as a function of the numbers, and the shapes of its result."""

            def call(numbers: dict[str, Any], *arguments: Any) -> Any:
                with jax.default_matmul_precision(_PRODUCTS[precision]):
                    return method(make_phase(numbers), *arguments)

            closed, result = jax.make_jaxpr(call, return_shape=True)(numbers, *shapes)
            costs[name], replay = memory.Cost.of(closed.jaxpr), jax.jit(core.jaxpr_as_fun(closed))

            def again(*arguments: Any) -> Any:
                leaves = replay(*jax.tree.leaves(arguments))
                return jax.tree.unflatten(jax.tree.structure(result), leaves)

            return again, _plain_shapes(result)

        def step(phase: Phase, key: Array, state: State, data: Any) -> Any:
            learner = phase.learner
            self._convolves = getattr(learner, "convolves", False)
            state, metrics = learner.step(key, state, data)
            losses = [metrics[name] for name in getattr(learner, "losses", metrics)]
            return state, metrics, jnp.asarray(learner.done(metrics)), ~_finite(losses)

        key = jax.eval_shape(lambda: jax.random.key(0, impl="threefry2x32"))
        self._begin, state = traced("enter", Phase.begin, key, previous and previous.learner, data)
        self._step, (_, metrics, *_) = traced("advance", step, key, state, data)
        self._scores, _ = traced(
            "evaluate", lambda phase, *x: phase.learner.evaluate(*x), key, state, data
        )
        self._language, language = traced(
            "language", lambda phase, *x: phase.learner.language(*x), state, data
        )

        self._metric_names = list(metrics)
        self.shape: RunState = _plain_shapes(jax.eval_shape(self._fresh, state))
        self.work = {name: cost.work for name, cost in costs.items()}
        self.footprint = memory.Footprint(
            state=memory.size(self.shape),
            working=max(cost.peak for cost in costs.values()),
            # Measuring and writing a language turns its numbers into Python objects.
            shared=16 * memory.size(language),
            data=memory.size(data),
        )

    def _fresh(self, state: State) -> RunState:
        totals = {name: jnp.float32(0) for name in self._metric_names}
        return RunState(state, jnp.int32(0), jnp.bool_(False), jnp.bool_(False), totals)

    def enter(self, contexts: Context, previous: RunState | None, data: Any) -> RunState:
        def of_one(context: Context, previous: RunState | None) -> RunState:
            key = entry_key(context.seed, context.phase)
            run = self._fresh(
                self._begin(context.numbers, key, previous and previous.learner, data)
            )
            return run if previous is None else run._replace(diverged=has_diverged(previous))

        return _for_each(of_one, contexts, previous)

    def advance(
        self, contexts: Context, runs: RunState, data: Any, until: Array, *, platform: str
    ) -> tuple[RunState, Array]:
        """Trains towards step `until`, and says whether another call is needed to get there.

        Where the host cuts the steps into calls changes nothing.
        """

        def going(runs: RunState) -> Array:
            return (runs.steps < until) & ~runs.done & ~runs.diverged

        def step_of_one(context: Context, stream: Array, run: RunState) -> RunState:
            key = jax.random.fold_in(stream, run.steps)
            state, metrics, done, diverged = self._step(context.numbers, key, run.learner, data)
            restart = run.steps % context.eval_every == 0
            totals = jax.tree.map(lambda t, m: jnp.where(restart, 0, t) + m, run.totals, metrics)
            return RunState(state, run.steps + 1, done, diverged, totals)

        streams = _for_each(lambda x: key_for(x.seed, Purpose.STEP, x.phase), contexts)
        step, began = partial(_for_each, step_of_one, contexts, streams), going(runs)
        # On a CPU, XLA gives a convolution's gradient a far slower kernel inside any loop.
        if self._convolves and platform == "cpu":
            runs = _where(began, step(runs), runs)
        else:
            # Choosing each run's state at every step would take as long as the optimiser. So the
            # loop steps them all, and ends as soon as one of those that began has stopped.
            stepped = jax.lax.while_loop(
                lambda runs: began.any() & (going(runs) | ~began).all(), step, runs
            )
            runs = stepped if len(began) == 1 else _where(began, stepped, runs)
        return runs, going(runs).any()

    def evaluate(self, contexts: Context, runs: RunState, data: Any) -> Evaluation:
        def of_one(context: Context, run: RunState) -> Evaluation:
            stream = key_for(context.seed, Purpose.EVALUATE, context.phase)
            key = jax.random.fold_in(stream, run.steps)
            scores = self._scores(context.numbers, key, run.learner, data)
            counted = (run.steps - 1) % context.eval_every + 1
            training = {name: total / counted for name, total in run.totals.items()}
            diverged = has_diverged(run) | ~_finite(scores)
            return Evaluation(run.steps, run.done | run.diverged, diverged, training, scores)

        return _for_each(of_one, contexts, runs)

    def language(self, contexts: Context, runs: RunState, data: Any) -> Language:
        return _for_each(
            lambda x, run: self._language(x.numbers, run.learner, data), contexts, runs
        )


def take(tree: Any, index: Any) -> Any:
    """Indexes the first axis of every array."""
    return jax.tree.map(lambda x: x[index], tree)


def _for_each(function: Callable[..., Any], contexts: Context, *more: Any) -> Any:
    """`jax.vmap`, except that a lone run is computed as if it had no axis of runs."""
    if len(contexts.seed) > 1:
        return jax.vmap(function)(contexts, *more)
    result = function(*jax.tree.map(lambda x: jax.lax.squeeze(x, [0]), (contexts, *more)))
    return jax.tree.map(lambda x: jnp.expand_dims(x, 0), result)


def _where(chosen: Array, new: RunState, old: RunState) -> RunState:
    return jax.tree.map(partial(jax.vmap(jnp.where), chosen), new, old)


def _plain_shapes(tree: Any) -> Any:
    """Without JAX's weak types, which an array loses in a checkpoint."""
    return jax.tree.map(lambda x: jax.ShapeDtypeStruct(x.shape, x.dtype), tree)
