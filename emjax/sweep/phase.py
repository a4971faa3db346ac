"""A phase as pure functions of one run: what gets compiled, vectorised and sharded."""

import enum
import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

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


def _precise(method: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(method)
    def in_precision(self: "PhaseFunctions", *arguments: Any) -> Any:
        with jax.default_matmul_precision(_PRODUCTS[self.precision]):
            return method(self, *arguments)

    return in_precision


class PhaseFunctions:
    """The functions of a phase, with their shapes and memory. Making them compiles nothing.

    Each function takes the run's context and state, then arguments that all runs share.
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
        self._make_phase, self.precision = make_phase, precision

        def traced(method: str, *arguments: Any) -> tuple[int, Any]:
            def call(numbers: dict[str, Any], *arguments: Any) -> Any:
                phase = make_phase(numbers)
                # On a CPU, XLA gives a convolution's gradient a far slower kernel inside any loop.
                convolves = getattr(phase.learner, "convolves", False)
                self.stepwise = convolves and jax.default_backend() == "cpu"
                return getattr(phase if method == "begin" else phase.learner, method)(*arguments)

            return memory.trace(call, numbers, *arguments)

        key = jax.eval_shape(lambda: jax.random.key(0, impl="threefry2x32"))
        enter_bytes, state = traced("begin", key, previous and previous.learner, data)
        step_bytes, (_, metrics) = traced("step", key, state, data)
        eval_bytes, _ = traced("evaluate", key, state, data)
        language_bytes, language = traced("language", state, data)

        self._metric_names = list(metrics)
        self.shape: RunState = jax.eval_shape(self._fresh, state)
        self.footprint = memory.Footprint(
            state=memory.size(self.shape),
            working=max(enter_bytes, step_bytes, eval_bytes, language_bytes),
            # Measuring and writing a language turns its numbers into Python objects.
            shared=16 * memory.size(language),
            data=memory.size(data),
        )

    def _fresh(self, state: State) -> RunState:
        totals = {name: jnp.float32(0) for name in self._metric_names}
        return RunState(state, jnp.int32(0), jnp.bool_(False), jnp.bool_(False), totals)

    @_precise
    def enter(self, context: Context, previous: RunState | None, data: Any) -> RunState:
        phase, key = self._make_phase(context.numbers), entry_key(context.seed, context.phase)
        run = self._fresh(phase.begin(key, previous and previous.learner, data))
        return run if previous is None else run._replace(diverged=has_diverged(previous))

    @_precise
    def advance(self, context: Context, run: RunState, data: Any, until: Array) -> RunState:
        """Trains up to step `until`, or if `stepwise` takes one step towards it.

        Where the host cuts the steps into chunks changes nothing.
        """
        learner = self._make_phase(context.numbers).learner
        stream = key_for(context.seed, Purpose.STEP, context.phase)

        def going(run: RunState) -> Array:
            return (run.steps < until) & ~run.done & ~run.diverged

        def step(run: RunState) -> RunState:
            key = jax.random.fold_in(stream, run.steps)
            state, metrics = learner.step(key, run.learner, data)
            restart = run.steps % context.eval_every == 0
            totals = jax.tree.map(lambda t, m: jnp.where(restart, 0, t) + m, run.totals, metrics)
            losses = [metrics[name] for name in getattr(learner, "losses", metrics)]
            done = jnp.asarray(learner.done(metrics))
            return RunState(state, run.steps + 1, done, ~_finite(losses), totals)

        if self.stepwise:
            return jax.tree.map(lambda new, old: jnp.where(going(run), new, old), step(run), run)
        # Under vmap, JAX keeps the state of a run whose condition is false while others go on.
        return jax.lax.while_loop(going, step, run)

    @_precise
    def evaluate(self, context: Context, run: RunState, data: Any) -> Evaluation:
        key = jax.random.fold_in(key_for(context.seed, Purpose.EVALUATE, context.phase), run.steps)
        scores = self._make_phase(context.numbers).learner.evaluate(key, run.learner, data)
        counted = (run.steps - 1) % context.eval_every + 1
        training = {name: total / counted for name, total in run.totals.items()}
        diverged = has_diverged(run) | ~_finite(scores)
        return Evaluation(run.steps, run.done | run.diverged, diverged, training, scores)

    @_precise
    def language(self, context: Context, run: RunState, data: Any) -> Language:
        return self._make_phase(context.numbers).learner.language(run.learner, data)
