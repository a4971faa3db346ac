"""Do frequent meanings get short messages? (Chaabouni et al., 2019; Rita et al., 2020)

Usually they do not. A lazy speaker pays for each symbol once it is understood, and an impatient
listener guesses after every symbol. Together, as "lazimpa", they follow Zipf's law of abbreviation.

python examples/abbreviation.py --variant=standard,lazy,impatient,lazimpa
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

import emjax
from emjax import extend, learners, losses, terms

VARIANTS = ["standard", "lazy", "impatient", "lazimpa"]


def heard_places(message: Array) -> Array:
    """[rounds, length], true up to and including the end symbol, which is symbol 0."""
    return jnp.cumsum(message[..., 0], axis=1) <= 1


class Guesser(nn.Module):
    width: int
    values: int

    @nn.compact
    def after_each_symbol(self, message: Array) -> Array:
        """Its logits [rounds, length, values] for each prefix of the message."""
        symbols = message @ nn.Embed(message.shape[-1], self.width // 4).embedding
        states = nn.RNN(nn.OptimizedLSTMCell(self.width))(symbols)
        return nn.Dense(self.values)(states)

    def __call__(self, message: Array) -> Array:
        return last_guess(self.after_each_symbol(message), message)


def last_guess(guesses: Array, message: Array) -> Array:
    """The logits [rounds, 1, values] at the end of each message."""
    end = heard_places(message).sum(axis=1) - 1
    return jnp.take_along_axis(guesses, end[:, None, None], axis=1)


def impatient_loss(guesses: Array, message: Array, targets: Array) -> Array:
    """The mean cross-entropy of the guesses up to the end of each message, [rounds]."""
    heard = heard_places(message)
    weights = heard / heard.sum(axis=1, keepdims=True)
    return losses.cross_entropy(
        guesses, weights[..., None] * jax.nn.one_hot(targets, guesses.shape[-1])
    )


def length_by_rank(axes: Any, results: emjax.Results) -> None:
    """The length of each meaning's message, as the mean over seeds. Rank 1 is the most frequent."""
    for variant in VARIANTS:
        rows = [row for row in results.rows if row["variant"] == variant and row["status"] == "ok"]
        if lengths := [list(map(len, results.language(row).messages)) for row in rows]:
            shared = min(map(len, lengths))
            mean = np.mean([own[:shared] for own in lengths], axis=0)
            axes.plot(np.arange(shared) + 1, mean, label=variant)
    axes.set(xlabel="Frequency rank", ylabel="Symbols before the end", xscale="log", ylim=0)
    axes.legend()


PAPER: dict[str, Any] = {}
PAPER |= {"variant": VARIANTS, "values": 1000, "message_length": 30, "arch": "lstm", "width": 250}
PAPER |= {"listener_width": 600, "batch_size": 512, "learning_rate": 1e-3, "steps": 250_000}
PAPER |= {"entropy_weight": 2, "baseline": "moving_average", "laziness": 0.1}


@dataclass(frozen=True, kw_only=True)
class Abbreviation(emjax.ReconstructionGame):
    """One of --values meanings, whose frequencies follow Zipf's law, is named in a message."""

    presets: ClassVar = {"reduced": {"variant": VARIANTS, "seeds": 2}, "paper": PAPER}
    variant: str = extend.choice(VARIANTS, "A lazy speaker, an impatient listener, or both.")
    laziness: float = extend.setting(0.2, "What a symbol costs a lazy speaker who always wins.")
    patience: float = extend.setting(45.0, "--laziness is multiplied by accuracy to this power.")

    attributes = 1
    values = 50
    holdout = "none"
    frequencies = "zipf"
    lengths = "variable"
    message_length = 10
    vocab_size = 40
    link = "rl"
    samples = 1
    speaker_reward = "accuracy"
    entropy_cooling_steps = 0
    batch_size = 256
    baseline: str = "batch_mean"
    entropy_weight: float = 0.6
    learning_rate = 0.01
    steps = 4000

    def listener(self) -> Guesser:
        return Guesser(self.listener_width or self.width, len(self.meanings()))

    def play(self) -> Callable[..., emjax.Interaction]:
        def one_turn(key: Array, agents: learners.Agents, batch: emjax.Batch) -> emjax.Interaction:
            turn = agents.speak(batch.shown)
            guesses = agents.apply("listener", turn.heard, method="after_each_symbol")
            played = agents.mark(batch, [turn], last_guess(guesses, turn.heard))
            if self.variant in ("standard", "lazy"):
                return played
            return played.replace(loss=impatient_loss(guesses, turn.heard, batch.meanings))

        return one_turn

    def terms(self) -> dict[str, Any]:
        def reward(played: emjax.Interaction) -> Array:
            lazy = self.variant in ("lazy", "lazimpa")
            cost = lazy * self.laziness * played.right.mean() ** self.patience
            return -played.loss - (cost + self.length_cost) * played.turns[0].length

        def entropy_bonus(played: emjax.Interaction) -> Array:
            """For the mean symbol. The usual bonus is a sum, which would reward long messages."""
            (turn,) = played.turns
            symbols = heard_places(turn.message).sum(axis=1)
            return -self.entropy_weight * jnp.mean(losses.entropy(turn.logits) / symbols)

        policy = {"reward": terms.Reinforce(self.baseline, reward=reward), "entropy": entropy_bonus}
        return {"listener_loss": terms.listener_loss, "speaker_loss": terms.Sum(policy)}

    def figures(self) -> dict[str, Any]:
        return {"length_by_rank": length_by_rank}


if __name__ == "__main__":
    extend.main(Abbreviation, preset="reduced", compare="train_acc,weighted_length")
