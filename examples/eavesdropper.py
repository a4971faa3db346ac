"""Alice and Bob share a key. Eve hears only the message, and Alice learns to leave her guessing.

The idea is that of Abadi and Andersen (2016). With --keys=1 there is no secret, and Eve reads them.

python examples/eavesdropper.py --keys=1,4 --seeds=4
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

import emjax
from emjax import agents, extend, learners, losses, terms


class Reader(nn.Module):
    width: int
    values: int

    @nn.compact
    def __call__(self, message: Array) -> Array:
        """The logits [rounds, 1, values] of the object's one attribute."""
        hidden = nn.relu(nn.Dense(self.width)(message.reshape(len(message), -1)))
        return nn.Dense(self.values)(hidden)[:, None]


@dataclass(frozen=True, kw_only=True)
class Eavesdropper(extend.Reconstruction):
    """Alice names one of four objects, under a key that is drawn for each round."""

    keys: int = extend.setting(4, "The number of keys that Alice and Bob draw from.", least=1)
    secrecy: float = extend.setting(2.0, "The weight of Alice's wish to leave Eve guessing.")

    holdout_fraction = 0
    message_length: int = 1
    link = "straight_through"
    entropy_weight = 0.05
    batch_size = 128
    steps = 3000

    def meanings(self) -> np.ndarray:
        return np.arange(4)[:, None]

    def agents(self) -> dict[str, nn.Module]:
        """The first is the speaker, and the second the listener."""
        alice = agents.GRUSpeaker(self.vocab_size, self.message_length, self.width, "linear")
        return {"alice": alice, "bob": Reader(self.width, 4), "eve": Reader(self.width, 4)}

    def play(self) -> Callable[..., emjax.Interaction]:
        def encrypted(key: Array, cast: learners.Agents, batch: emjax.Batch) -> emjax.Interaction:
            drawn = jax.random.randint(key, (len(batch.objects), 1), 0, self.keys)
            secret = jax.nn.one_hot(drawn, self.keys)
            # Each pair of an object and a key has a feature of its own.
            pair = batch.shown[..., None] * secret[:, :, None]
            turn = cast.speak(pair.reshape(len(pair), 1, -1), agent="alice")
            guess = cast.apply("bob", turn.heard[..., None] * secret[:, :, None])
            return cast.mark(batch, [turn], guess, aux={"eve": cast.apply("eve", turn.heard)})

        return encrypted

    def terms(self) -> dict[str, Any]:
        def eves_loss(played: emjax.Interaction) -> Array:
            truth = jax.nn.one_hot(played.batch.meanings, 4)
            return losses.cross_entropy(played.aux["eve"], truth).mean()

        def leak(played: emjax.Interaction) -> Array:
            """How far Eve's guess is from one that is blind."""
            eve = played.aux["eve"]
            return self.secrecy * losses.kl(eve, jnp.zeros_like(eve)).mean()

        rivals = {"eve_loss": terms.Only(eves_loss, "eve"), "leak": terms.Only(leak, "alice")}
        return super().terms() | rivals

    def scores(self) -> dict[str, Any]:
        def eavesdropper_acc(learner: emjax.Learner, key: Array, state: Any, data: Any) -> Array:
            played = learner.test(key, state, data, 2048, held_out=False)
            return jnp.mean(played.aux["eve"].argmax(axis=-1) == played.batch.meanings)

        return {"eavesdropper_acc": eavesdropper_acc}


if __name__ == "__main__":
    extend.main(Eavesdropper, compare="train_acc,eavesdropper_acc")
