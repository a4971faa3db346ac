"""The pair of Ri et al. (2023): the listener scores candidates with an encoder of its own."""

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from emjax import channels
from emjax.games.referential import Rounds, chance_of_success
from emjax.games.splits import Split
from emjax.learners.optimizers import Networks
from emjax.learners.pair import MOST_EVALUATED, Pair, Seen
from emjax.learners.protocol import Data, Metrics

_TRIALS = 256  # on each side of the split, where objects look different from round to round


class Referential(Pair):
    def init_networks(self, key: Array, data: Data, message: Array) -> Networks:
        speaker_key, listener_key = jax.random.split(key)
        views = self.game.views(key, data, jnp.arange(1), jnp.arange(1))
        return {
            "speaker": self.speaker.init(speaker_key, self.game.inputs(views.speaker)),
            "listener": self.listener.init(listener_key, message, self.game.inputs(views.listener)),
        }

    def deal(
        self, key: Array, data: Data, objects: Array, targets: Array, listening: bool = True
    ) -> Rounds:
        return self.game.sample(key, data, objects, targets)

    def see(self, params: Networks, batch: Rounds, training: bool = False) -> Seen:
        return Seen(batch.shown, batch)

    def look(self, params: Networks, stimuli: Array) -> Array:
        return self.game.inputs(stimuli)

    def guess(self, params: Networks, message: Array, truth: Any = None) -> Any:
        return self.listener.apply(params["listener"], message, truth.table, truth.candidates)

    def listen(self, params: Networks, messages: Array, stimuli: Array) -> Any:
        """Scores [m, n] of `messages` [m, length] against n `stimuli`."""
        inputs = self.game.inputs(stimuli)
        return self.listener.apply(params["listener"], self.symbols(messages), inputs)

    def _survey(
        self, key: Array, params: Networks, split: Split, data: Data, most: float = math.inf
    ) -> dict[str, Array]:
        """Greedy rounds with each object as the target, about `most` on each side at the most."""
        sides = [
            x[: max(MOST_EVALUATED, self.game.candidates)]
            for x in (split.train.rows, split.holdout)
        ]
        objects, border = jnp.concatenate(sides), len(sides[0])
        repeats = math.ceil(min(self.game.eval_rounds, most) / min(map(len, sides)))

        def once(key: Array) -> dict[str, Array]:
            views = self.game.views(key, data, objects, jnp.arange(len(objects)))
            said = self.say(params, self.game.inputs(views.speaker), channels.greedy)
            messages = jnp.argmax(said.message, axis=-1)
            scores = self.listen(params, messages, views.listener)
            within = scores[:border, :border], scores[border:, border:]
            # On the speaker's input if it can be, so that the two can be compared.
            attended = self.game.inputs(views.speaker if self.game.seen_alike else views.listener)
            return {
                "object": objects,
                "holdout": jnp.asarray(np.arange(len(objects)) >= border),
                "image": views.image,
                "message": messages,
                "success": jnp.concatenate(
                    [chance_of_success(x, self.game.candidates) for x in within]
                ),
                "speaker_attention": said.attention,
                "listener_attention": self.listener.apply(
                    params["listener"], said.message, attended, method="attention"
                ),
            }

        rounds = jax.lax.map(once, jax.random.split(key, repeats))
        return jax.tree.map(lambda x: x.reshape(-1, *x.shape[2:]), rounds)

    def evaluate(
        self, key: Array, params: Networks, split: Split, data: Data, soft: bool
    ) -> Metrics:
        """Always on discrete symbols."""
        rounds = self._survey(key, params, split, data)
        success, holdout = rounds["success"], rounds["holdout"]
        return self.accuracies(success.mean(where=~holdout), success.mean(where=holdout))

    def accuracies(self, train: Array, holdout: Array) -> Metrics:
        return {"train_acc": train, "gen_acc": holdout.mean()}

    def trials(self, params: Networks, split: Split, data: Data) -> dict[str, Array]:
        return self._survey(jax.random.key(0), params, split, data, _TRIALS)
