"""A frozen PyTorch language model judges the messages, and the speaker is rewarded for fluent ones.

Each symbol stands for an English word. This needs `pip install torch transformers`.

python examples/fluency.py --fluency=0,0.1 --seeds=4
"""

import functools
import itertools
from dataclasses import dataclass
from typing import Any

import jax.numpy as jnp
import numpy as np
import torch
import transformers
from jax import Array

import emjax
from emjax import extend, terms

MODEL = "distilbert/distilgpt2"
WORDS = ("the", "a", "big", "red", "dog", "cat", "runs", "is")
LENGTH = 3


@functools.cache
def judged() -> np.ndarray:
    """The model's log-probability of every message, in nats, with an axis for each place.

    The judge never changes, so it is asked once, and training looks its answers up.
    """
    tokenizer: Any = transformers.AutoTokenizer.from_pretrained(MODEL)
    model = transformers.AutoModelForCausalLM.from_pretrained(MODEL).eval()
    texts = [f". {' '.join(words)}" for words in itertools.product(WORDS, repeat=LENGTH)]
    tokens = tokenizer(texts, return_tensors="pt").input_ids  # Each of the words is one token.
    with torch.no_grad():
        log_probs = model(tokens[:, :-1]).logits.log_softmax(dim=-1)
    each = log_probs.gather(-1, tokens[:, 1:, None]).sum(dim=(1, 2))
    return each.numpy().reshape((len(WORDS),) * LENGTH)


def log_probability(interaction: emjax.Interaction) -> Array:
    symbols = interaction.turns[0].message.argmax(axis=-1)
    return jnp.asarray(judged())[tuple(symbols.T)]


@dataclass(frozen=True, kw_only=True)
class Fluent(emjax.OneHot):
    """The one-hot game, in words that a language model should find likely."""

    fluency: float = extend.setting(0.1, "The reward for each nat of a message's log-probability.")

    vocab_size = len(WORDS)
    message_length = LENGTH
    values = candidates = 5
    arch = "lstm"
    baseline = "batch_mean"
    learning_rate = 2e-3
    entropy_weight = 0.03
    kl_weight = 0
    steps = 3000

    def check(self) -> None:
        super().check()
        fixed = ("link", "lengths", "vocab_size", "message_length")
        if changed := [name for name in fixed if getattr(self, name) != getattr(Fluent(), name)]:
            raise emjax.Error(f"The judge's table needs --{changed[0]} to stay as it is.")

    def terms(self) -> dict[str, Any]:
        def reward(interaction: emjax.Interaction) -> Array:
            return self.fluency * log_probability(interaction)

        return super().terms() | {"fluency_loss": terms.Reinforce(reward=reward)}

    def metrics(self) -> dict[str, Any]:
        def perplexity(language: emjax.Language) -> float:
            return float(np.exp(-judged()[tuple(language.messages.T)].mean() / LENGTH))

        return super().metrics() | {"perplexity": perplexity}


if __name__ == "__main__":
    extend.main(Fluent)
