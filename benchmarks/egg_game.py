"""The reconstruction game of EGG's basic_games in emjax, with its agents and its REINFORCE.

python -m benchmarks.egg_game
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

import emjax
from emjax import extend, learners, losses, terms

EMBEDDING = 16


def _embedding() -> nn.Dense:
    return nn.Dense(EMBEDDING, use_bias=False, kernel_init=nn.initializers.normal(1.0))


class Sender(extend.Speaker):
    """The object sets the first state of a GRU, which then reads its own symbols."""

    def setup(self) -> None:
        self.see, self.embed = nn.Dense(self.width), _embedding()
        self.cell, self.output = nn.GRUCell(self.width), nn.Dense(self.vocab_size)

    def encode(self, objects: Array) -> Array:
        return self.see(objects.sum(axis=1, keepdims=True))

    def start(self, encoded: Array) -> Array:
        return encoded[:, 0]

    def step(self, carry: Array, symbol: Array) -> tuple[Array, Array, None]:
        carry, hidden = self.cell(carry, self.embed(symbol))
        return carry, self.output(hidden), None


class Receiver(nn.Module):
    """A GRU reads a message through its end symbol, and its last state names the attributes."""

    width: int
    attributes: int
    values: int

    @nn.compact
    def __call__(self, message: Array) -> Array:
        embed, cell = _embedding(), nn.GRUCell(self.width)
        end = jax.nn.one_hot(jnp.zeros(len(message), int), message.shape[-1])
        state, reads = jnp.zeros((len(message), self.width)), jnp.ones((len(message), 1), bool)
        for symbol in (*message.swapaxes(0, 1), end):
            state = jnp.where(reads, cell(state, embed(symbol))[0], state)
            reads &= symbol[:, :1] == 0
        logits = nn.Dense(self.attributes * self.values)(state)
        return logits.reshape(-1, self.attributes, self.values)


@dataclass(frozen=True, kw_only=True)
class EggGame(emjax.ReconstructionGame):
    """As in EGG, a round is won if every attribute is right, and losses are means over them."""

    attributes: int = 2
    values: int = 10
    holdout_fraction: float = 0.0
    vocab_size: int = 20
    message_length: int = 3
    lengths: str = "variable"
    link: str = "rl"
    samples = 1
    speaker_reward = "accuracy"
    entropy_cooling_steps = 0
    width: int = 64
    batch_size: int = 128
    learning_rate: float = 3e-3
    entropy_weight: float = 0.2
    steps: int = 10_000
    eval_every: int = 100
    stop_at: float = 0.9

    def speaker(self) -> Sender:
        return Sender(self.vocab_size, self.message_length, self.width)

    def listener(self) -> Receiver:
        return Receiver(self.width, self.attributes, self.values)

    def play(self) -> Callable[..., emjax.Interaction]:
        def whole(key: Array, agents: learners.Agents, batch: emjax.Batch) -> emjax.Interaction:
            played = learners.one_turn(key, agents, batch)
            right, loss = played.right.prod(axis=1, keepdims=True), played.loss / self.attributes
            return agents.mark(batch, played.turns, played.guess, right, loss)

        return whole

    def terms(self) -> dict[str, Any]:
        def bonus(played: emjax.Interaction) -> Array:
            (turn,) = played.turns
            return -self.entropy_weight * jnp.mean(losses.entropy(turn.logits) / (turn.length + 1))

        return {
            "listener_loss": terms.listener_loss,
            "policy_loss": MeanBaseline(),
            "bonus": bonus,
        }


class MeanBaseline(terms.Term):
    """REINFORCE on the listener's loss. Its baseline is the mean of all the earlier batches."""

    def init(self, params: dict[str, Any]) -> Array:
        return jnp.float32(0)

    def __call__(self, played: emjax.Interaction, mean: Array) -> Array:
        return losses.reinforce(played.turns[0].log_prob, mean - played.loss).mean()

    def update(self, mean: Array, played: emjax.Interaction, params: dict[str, Any]) -> Array:
        return mean + (played.loss.mean() - mean) / (played.step + 1)


if __name__ == "__main__":
    extend.main(EggGame)
