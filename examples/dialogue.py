"""A dialogue of two turns: the listener asks about its candidates, and the speaker answers.

An answer is one symbol, which is too little to name an object. It is enough to tell two objects
apart, if the speaker is asked about an attribute in which they differ.

python examples/dialogue.py --hears_question=false,true --seeds=4
"""

from collections.abc import Callable
from dataclasses import dataclass

import flax.linen as nn
import jax.numpy as jnp
from jax import Array

import emjax
from emjax import extend, learners


class Questioner(nn.Module):
    width: int
    questions: int

    def setup(self) -> None:
        self.asking = nn.Sequential([nn.Dense(self.width), nn.relu, nn.Dense(self.questions)])
        self.hearing = nn.Sequential([nn.Dense(self.width), nn.relu, nn.Dense(self.width)])
        self.seeing = nn.Dense(self.width)

    def ask(self, candidates: Array) -> Array:
        """The logits of a question of one symbol, [rounds, 1, questions]."""
        shared = candidates.prod(axis=1).sum(axis=1)  # The values that all candidates have.
        return self.asking(shared)[:, None]

    def __call__(self, message: Array, candidates: Array) -> Array:
        """`message` has the question beside its answer, [rounds, 1, questions + vocab]."""
        heard = self.hearing(message.reshape(len(message), -1))
        return jnp.einsum("rw,rkw->rk", heard, self.seeing(candidates.sum(axis=2)))


@dataclass(frozen=True, kw_only=True)
class Dialogue(emjax.OneHot):
    """The one-hot game, in which the listener speaks first."""

    hears_question: bool = extend.setting(True, "Whether the question reaches the speaker.")

    attributes: int = 4
    values = candidates = vocab_size = 2
    message_length = 1
    link = "gumbel"
    temperature = 2
    entropy_weight = 0
    arch = "gru"
    batch_size = 128
    learning_rate = 4e-3
    steps = 3000

    def listener(self) -> Questioner:
        return Questioner(self.width, self.attributes)

    def play(self) -> Callable[..., emjax.Interaction]:
        def ask_and_answer(
            key: Array, agents: learners.Agents, batch: emjax.Batch
        ) -> emjax.Interaction:
            question = agents.send(agents.apply("listener", batch.candidates, method="ask"))
            # The speaker sees the question beside each part of its object.
            beside = jnp.repeat(self.hears_question * question.heard, batch.shown.shape[1], axis=1)
            answer = agents.speak(jnp.concatenate([batch.shown, beside], axis=-1))
            both = jnp.concatenate([question.message, answer.heard], axis=-1)
            return agents.mark(batch, [question, answer], agents.listen(both, batch))

        return ask_and_answer


if __name__ == "__main__":
    extend.main(Dialogue)
