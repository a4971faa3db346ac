"""Imitation and voting in a population (Chaabouni et al., 2022).

Now and then, the best of a few speakers teaches the others. In testing, the listeners vote. The
controls are a population that does not imitate, the mean listener, and a single pair.

python examples/imitation.py
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

import emjax
from emjax import extend, learners, terms


class Record(terms.Term):
    """Adds nothing to the loss. Its state is a speaker's summed accuracy, for ranking speakers."""

    def init(self, params: dict[str, Any]) -> Array:
        return jnp.float32(0)

    def __call__(self, interaction: emjax.Interaction, state: Array) -> float:
        return 0.0

    def update(self, state: Array, interaction: emjax.Interaction, params: dict[str, Any]) -> Array:
        return state + interaction.right.mean()


def teacher_and_students(key: Array, records: Array, size: int) -> tuple[Array, Array]:
    """Of `size` random speakers, the one with the best record, and the others."""
    chosen = jax.random.permutation(key, len(records))[:size]
    ranked = chosen[jnp.argsort(-records[chosen])]
    return ranked[0], ranked[1:]


def majority(scores: Array) -> Array:
    """The candidate with most votes in each round, for scores [listeners, rounds, candidates].

    Of candidates with equally many votes, the one that the listeners find likeliest wins.
    """
    votes = jax.nn.one_hot(scores.argmax(axis=-1), scores.shape[-1]).sum(axis=0)
    return jnp.argmax(votes + 0.5 * jax.nn.softmax(scores).mean(axis=0), axis=-1)


def vote_gain(population: learners.Population, key: Array, state: Any, data: emjax.Data) -> Array:
    """What the vote adds to the mean listener's held-out accuracy, on the same rounds."""
    pair, size = population.learner, population.learner.batch_size

    def of_batch(number: Array) -> Array:
        def rounds_of(listener: Array) -> emjax.Interaction:
            own = population.member(state, number % population.speakers, listener)
            return pair.test(jax.random.fold_in(key, number), own, data, size, first=number * size)

        played = jax.lax.map(rounds_of, jnp.arange(population.listeners))
        return jnp.mean(majority(played.guess) == played.batch.target[0]) - played.right.mean()

    return jax.lax.map(of_batch, jnp.arange(8 * population.speakers)).mean()


def cases(size: int) -> list[dict[str, Any]]:
    """A single pair, and a population of this size without and with imitation."""
    return [{"imitate_every": 0}, {"speakers": size, "listeners": size, "imitate_every": [0, 10]}]


# The study's features come from ImageNet. --features takes those, if you have them.
FEATURES = np.random.RandomState(0).normal(size=(8192, 16))
PAPER: dict[str, Any] = {"arch": "lstm", "width": 256, "listener_width": 512, "message_length": 10}
PAPER |= {"batch_size": 1024, "learning_rate": 1e-4, "entropy_weight": 1e-4, "steps": 200_000}
PAPER |= {"baseline": "batch_mean", "kl_weight": 0.5}


@dataclass(frozen=True, kw_only=True)
class Imitating(emjax.ReferentialGame):
    """The referential game on vectors, in which the rest of the batch are the distractors."""

    presets: ClassVar = {
        "reduced": {"features": FEATURES, "cases": cases(5), "seeds": 2},
        "paper": {"features": FEATURES, "cases": cases(10), **PAPER},
    }
    imitate_every: int = extend.setting(10, "Steps between lessons. 0 means that there are none.")
    class_size: int = extend.setting(5, "Speakers in a lesson, the teacher included.", least=2)

    distractors = "batch"
    attention = "none"
    vocab_size = 20
    message_length = 5
    link = "rl"
    samples = 1
    speaker_reward = "accuracy"
    entropy_cooling_steps = 0
    baseline = "standardized"
    entropy_weight = 0.005
    width = 48
    batch_size = 64
    learning_rate = 6e-3
    steps = 5000
    eval_every = 1000

    def terms(self) -> dict[str, Any]:
        return super().terms() | {"record": Record()}

    def transition(self) -> Callable[..., Any]:
        def play_and_imitate(population: Any, key: Array, state: Any, data: emjax.Data) -> Any:
            state, recorded = population.step(key, state, data)
            class_key, lesson_key = jax.random.split(jax.random.fold_in(key, 2**30))
            roles = teacher_and_students(class_key, state.terms["record"], self.class_size)
            due = state.steps % self.imitate_every == 0
            return jax.lax.cond(
                due, lambda: population.imitate(lesson_key, state, data, *roles), lambda: state
            ), recorded

        return play_and_imitate if self.imitate_every and self.speakers > 1 else learners.one_step

    def scores(self) -> dict[str, Any]:
        return {"vote_gain": vote_gain} if self.listeners > 1 else {}


if __name__ == "__main__":
    extend.main(Imitating, preset="reduced", compare="gen_acc,cross_play,agreement")
