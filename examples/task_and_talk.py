"""Task & Talk (Kottur et al., 2017): a questioner finds two attributes of an answerer's object.

They talk for two rounds, of one symbol each way. The study restricts them in three ways: hardly at
all; to a symbol for each attribute and each value; and to four answers, with no memory.

python examples/task_and_talk.py
"""

import itertools
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

import emjax
from emjax import extend, learners, metrics, terms

VALUES, ROUNDS, EMBEDDING = 4, 2, 20
Embed = partial(nn.Dense, kernel_init=nn.initializers.normal(1.0))
TASKS = np.array(list(itertools.permutations(range(3), 2)))  # The two attributes to find.
CASES = [
    {"questions": 64, "vocab_size": 64, "remembers": True},
    {"questions": 3, "vocab_size": 12, "remembers": True},
    {"questions": 3, "vocab_size": 4, "remembers": False},
]
# As in the study, a pair trains until it wins every training round. That may take a while.
STUDY = {"cases": CASES, "stop_at": 1}
PAPER = STUDY | {"width": 100, "batch_size": 1000, "learning_rate": 0.01, "steps": 10**6}


class Answerer(extend.Speaker):
    """Its input has a part for each symbol that it remembers, beside the object."""

    def setup(self) -> None:
        self.embed, self.cell = Embed(4 * EMBEDDING), nn.OptimizedLSTMCell(self.width)
        self.output = nn.Dense(self.vocab_size)

    def encode(self, objects: Array) -> Array:
        state = (jnp.zeros((len(objects), self.width)),) * 2
        for part in self.embed(objects).swapaxes(0, 1):
            state, hidden = self.cell(state, part)
        return hidden[:, None]

    def start(self, encoded: Array) -> Array:
        return encoded[:, 0]

    def step(self, carry: Array, symbol: Array) -> tuple[Array, Array, None]:
        return carry, self.output(carry), None


class Questioner(nn.Module):
    width: int
    questions: int

    @nn.compact
    def __call__(self, state: Any, symbol: Array) -> tuple[Any, Array, Array]:
        """Its next state, and the logits of a question and of its two guesses."""
        state, hidden = nn.OptimizedLSTMCell(self.width)(state, Embed(EMBEDDING)(symbol))
        guesses = nn.Dense(2 * VALUES)(nn.tanh(nn.Dense(self.width)(hidden)))
        return state, nn.Dense(self.questions)(hidden)[:, None], guesses.reshape(-1, 2, VALUES)


def posdis_in_task(language: emjax.Language) -> float:
    """How far each reply is about one attribute, on average over the tasks."""
    tasks = (slice(task, None, len(TASKS)) for task in range(len(TASKS)))
    each = [metrics.posdis(language.meanings[x], language.messages[x]) for x in tasks]
    return float(np.nan_to_num(each).mean())


@dataclass(frozen=True, kw_only=True)
class TaskAndTalk(extend.Reconstruction):
    """A round is won if both guesses are right. --vocab_size is the answerer's vocabulary."""

    presets: ClassVar = {"reduced": STUDY | {"seeds": 2}, "paper": PAPER}
    questions: int = extend.setting(3, "Symbols in the questioner's vocabulary.", least=1)
    remembers: bool = extend.setting(False, "Whether the answerer remembers the earlier round.")
    mistakes: float = extend.setting(0.8, "The share of a batch drawn from mistakes.", most=0.99)

    vocab_size: int = 4
    message_length: int = 1
    holdout_fraction: float = 0.2
    link = "rl"
    baseline: str = "none"
    entropy_weight: float = 0
    width: int = 48
    batch_size: int = 256
    learning_rate = 3e-3
    steps = 150_000

    def meanings(self) -> np.ndarray:
        """An object has a row for each task. Equal rows are held out together."""
        return np.array(list(np.ndindex(VALUES, VALUES, VALUES))).repeat(len(TASKS), axis=0)

    def speaker(self) -> Answerer:
        return Answerer(self.vocab_size, self.message_length, self.width)

    def listener(self) -> Questioner:
        return Questioner(self.width, self.questions)

    def play(self) -> Callable[..., emjax.Interaction]:
        ends = np.cumsum([0, len(TASKS), self.questions, self.vocab_size])

        def symbol(kind: int, one_hot: Array) -> Array:
            """A task (0), a question (1) or an answer (2), in a vocabulary that has them all."""
            return jnp.pad(one_hot, ((0, 0), (ends[kind], ends[-1] - ends[kind + 1])))

        def talk(key: Array, agents: learners.Agents, batch: emjax.Batch) -> emjax.Interaction:
            thing, task = batch.shown.sum(axis=1), batch.objects % len(TASKS)
            told, turns, memory = symbol(0, jax.nn.one_hot(task, len(TASKS))), [], list[Array]()
            state, asking, _ = agents.apply("listener", (jnp.zeros((1, self.width)),) * 2, told)
            for _ in range(ROUNDS):
                turns.append(agents.send(asking))
                memory = [*(memory if self.remembers else []), symbol(1, turns[-1].heard.sum(1))]
                turns.append(agents.speak(jnp.stack([jnp.hstack([thing, x]) for x in memory], 1)))
                memory.append(symbol(2, turns[-1].heard.sum(1)))
                state, asking, _ = agents.apply("listener", state, memory[-2] + memory[-1])
            guess = agents.send(agents.apply("listener", state, told)[-1])
            wanted = jnp.take_along_axis(batch.meanings, jnp.asarray(TASKS)[task], axis=1)
            right = jnp.all(guess.message.argmax(axis=-1) == wanted, axis=1, keepdims=True)
            loss = jnp.zeros(len(task))  # The guess is a turn, which REINFORCE trains.
            return agents.mark(batch, [*turns, guess], guess.logits, right, loss, aux=task)

        return talk

    def terms(self) -> dict[str, Any]:
        def reward(played: emjax.Interaction) -> Array:
            """The study sums its loss over the batch, where emjax takes the mean."""
            return jnp.where(played.right[:, 0], 100, -1000) * self.batch_size

        reinforce = terms.Reinforce(self.baseline, reward=reward)
        return {"policy_loss": reinforce, "bonus": terms.EntropyBonus(self.entropy_weight)}

    def transformation(self, agent: str) -> optax.GradientTransformation:
        return optax.chain(optax.clip(5), super().transformation(agent))

    def transition(self) -> Callable[..., Any]:
        def on_mistakes(learner: emjax.Learner, key: Array, state: Any, data: emjax.Data) -> Any:
            rows = len(data.meanings)
            played = learner.test(key, state, data, rows, held_out=False)
            wrong = jnp.zeros(rows).at[played.batch.objects].set(1 - played.right[:, 0])
            others = (1 - self.mistakes) / state.split.train.size
            frequencies = others + self.mistakes * wrong / jnp.maximum(wrong.sum(), 1)
            return learner.step_on(key, state, data, frequencies)

        return on_mistakes

    def metrics(self) -> dict[str, Any]:
        return {"posdis_in_task": posdis_in_task}


if __name__ == "__main__":
    extend.main(TaskAndTalk, preset="reduced", compare="holdout_acc,posdis_in_task")
