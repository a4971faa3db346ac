"""Environment steps a second, beside a plain PPO loop with the same environment and networks.

The plain loop is written as JaxMARL's baselines are: one jitted scan, with seeds under `vmap`. The
two take turns, and both may use every core.
"""

import statistics
import time
from typing import Any

import jax
import jax.numpy as jnp
import optax
from jax import Array

import emjax
from benchmarks.sides import EmjaxSide
from emjax import losses
from emjax.authoring.assembly import assemble
from emjax.support import command
from emjax.support.settings import Spec
from emjax.support.terminal import render
from emjax.sweep.startup import start_jax

FLAGS = {
    "seeds": Spec("1,2,8", "Runs that train together, as a comma list."),
    "turns": Spec(5, "Timings of each side.", least=1),
}
_STEPS_A_CALL = 10


class Plain:
    """PPO for JaxMARL's speaker and listener, with a Gumbel-softmax message each way."""

    def __init__(self, point: emjax.Episodes, seeds: int) -> None:
        self.point, self.seeds, self.environment = point, seeds, point.make_environment()
        self.networks, self.names = point.agents(), self.environment.agents
        adam = optax.adam(point.learning_rate)
        self.optimizer = optax.chain(optax.clip_by_global_norm(point.clip_norm), adam)
        keys = jax.random.split(jax.random.key(0), seeds)
        learner, data = assemble(point).learner, None
        params = jax.jit(jax.vmap(lambda key: learner.init(key, data).params))(keys)
        self.state = keys, params, jax.vmap(self.optimizer.init)(params)

        def steps(state: Any) -> Any:
            return jax.lax.scan(lambda x, _: (self.step(*x), None), state, length=_STEPS_A_CALL)[0]

        self.steps = jax.jit(jax.vmap(steps))
        self.rate(0)

    def think(self, params: Any, mind: Any, seen: Array, noise: Array) -> tuple[Any, Array, Array]:
        """The next memories and messages, and the action logits, and what the critic is told."""
        memories, sent = mind
        outputs = [
            self.networks[name].apply(
                params[name], memories[at], seen[:, at], sent * (jnp.arange(2) != at)[:, None, None]
            )
            for at, name in enumerate(self.names)
        ]
        memories, acting, speaking = zip(*outputs, strict=True)
        known = jnp.hstack([*jax.tree.leaves(memories), seen.reshape(len(seen), -1)])
        known = jax.lax.stop_gradient(jnp.arcsinh(known))
        sent = jax.nn.softmax(jnp.stack(speaking, axis=1) + noise)
        return (memories, sent), jnp.stack(acting, axis=1), known

    def first_mind(self, episodes: int) -> Any:
        memories = tuple(self.networks[x].start(jnp.arange(episodes)) for x in self.names)
        return memories, jnp.zeros((episodes, 2, 1, self.point.vocab_size))

    def step(self, key: Array, params: Any, opt_state: Any) -> tuple[Array, Any, Any]:
        point, environment, horizon = self.point, self.environment, self.point.rules().horizon
        key, reset_key, noise_key, play_key = jax.random.split(key, 4)
        episodes, width = (
            point.batch_size,
            params["listener_0"]["params"]["senses"]["kernel"].shape[0],
        )
        noise = jax.random.gumbel(noise_key, (horizon, episodes, 2, 1, point.vocab_size))

        def play(carry: Any, inputs: Any) -> Any:
            (observations, state, mind), (key, noise) = carry, inputs
            own = (observations[name] for name in self.names)
            room = width - 2 * point.vocab_size
            seen = jnp.stack([jnp.pad(x, ((0, 0), (0, room - x.shape[1]))) for x in own], axis=1)
            mind, logits, known = self.think(params, mind, seen, noise)
            action_key, step_key = jax.random.split(key)
            actions = jax.random.categorical(action_key, logits)
            by_name = {"speaker_0": 0 * actions[:, 0], "listener_0": actions[:, 1]}
            found = jax.vmap(environment.step_env)(
                jax.random.split(step_key, episodes), state, by_name
            )
            rewards = jnp.stack([found[2][name] for name in self.names], axis=1)
            return (*found[:2], mind), (seen, actions, _log_prob(logits, actions), known, rewards)

        start = (
            *jax.vmap(environment.reset)(jax.random.split(reset_key, episodes)),
            self.first_mind(episodes),
        )
        inputs = jax.random.split(play_key, horizon), noise
        seen, actions, old, known, rewards = jax.lax.scan(play, start, inputs)[1]
        values = self.networks["critic"].apply(params["critic"], known)
        advantages = losses.advantages(rewards, values, point.discount, point.gae_lambda)
        batch = (
            seen,
            noise,
            actions,
            old,
            jax.nn.standardize(advantages, (0, 1)),
            advantages + values,
        )
        parts = jax.tree.map(lambda x: jnp.stack(jnp.split(x, point.minibatches, axis=1)), batch)

        def update(carry: Any, number: Array) -> Any:
            params, opt_state = carry
            part = jax.tree.map(lambda x: x[number % point.minibatches], parts)
            updates, opt_state = self.optimizer.update(
                jax.grad(self.loss)(params, *part), opt_state
            )
            return (optax.apply_updates(params, updates), opt_state), None

        numbers = jnp.arange(point.epochs * point.minibatches)
        return key, *jax.lax.scan(update, (params, opt_state), numbers)[0]

    def loss(self, params: Any, seen: Array, noise: Array, *past: Array) -> Array:
        actions, old, advantages, targets = past

        def replay(mind: Any, inputs: Any) -> Any:
            mind, logits, known = self.think(params, mind, *inputs)
            return mind, (logits, known)

        logits, known = jax.lax.scan(replay, self.first_mind(seen.shape[1]), (seen, noise))[1]
        policy = losses.clipped_policy(_log_prob(logits, actions), old, advantages, 0.2).mean()
        entropy = losses.entropy(logits.reshape(-1, 1, logits.shape[-1])).mean()
        values = self.networks["critic"].apply(params["critic"], known)
        return policy + optax.l2_loss(values, targets).mean() - 0.05 * entropy

    def rate(self, seconds: float) -> float:
        """Run-steps a second."""
        calls, began = 0, time.perf_counter()
        while not calls or time.perf_counter() - began < seconds:
            self.state, calls = jax.block_until_ready(self.steps(self.state)), calls + 1
        return calls * _STEPS_A_CALL * self.seeds / (time.perf_counter() - began)


def _log_prob(logits: Array, actions: Array) -> Array:
    return -optax.softmax_cross_entropy(logits, jax.nn.one_hot(actions, logits.shape[-1]))


def benchmark(seeds: str = FLAGS["seeds"].default, turns: Any = FLAGS["turns"].default) -> str:
    start_jax()
    point = emjax.Episodes(**emjax.Episodes.presets["speaker_listener"])
    each, rows = point.batch_size * point.rules().horizon, []
    for count in Spec(1, "", least=1).parse_list("seeds", seeds):
        sides = EmjaxSide(point, count), Plain(point, count)
        rates = [[x.rate(1.0) for x in sides] for _ in range(FLAGS["turns"].parse("turns", turns))]
        medians = (f"{each * statistics.median(own):,.0f}" for own in zip(*rates, strict=True))
        rows.append([count, *medians, f"{statistics.median(a / b for a, b in rates):.2f}"])
    return render(["seeds", "emjax", "plain loop", "ratio"], rows)


if __name__ == "__main__":
    command.run(__doc__, FLAGS, benchmark)
