"""How well a pair plays, and what it says: its scores, its language and its trials."""

import dataclasses
import math
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from emjax.channels import Softmax
from emjax.games.data import Data
from emjax.games.discrimination import Discrimination, chance_of_success
from emjax.games.regression import Regression
from emjax.games.retrieval import Retrieval
from emjax.games.rules import MOST_EVALUATED
from emjax.games.splits import Pool, Split
from emjax.games.views import Attributes
from emjax.learners.pair import Pair
from emjax.learners.play import Agents, Networks, as_symbols, one_turn
from emjax.learners.protocol import Language, Metrics
from emjax.learners.rounds import (
    of_retrieval,
    speakers_part,
    trials_of_retrieval,
    weighted_accuracy,
)

Trials = dict[str, Array]

_TRIALS = 256  # Rounds that are kept on each side, where objects look different each time.
_EXAMPLE_ROUNDS = 6  # Held-out rounds of reconstruction that are kept.


def scores(pair: Pair, key: Array, params: Networks, split: Split, data: Data) -> Metrics:
    """The accuracies on both sides of the split."""
    found = _accuracies(pair, key, params, split, data)
    if data.frequencies is not None:
        found["weighted_acc"] = weighted_accuracy(pair, key, params, split.train, data)
    if not pair.explains_variance(params, split, data):
        return found
    game: Any = pair.game
    sides = split.train.first(MOST_EVALUATED), evaluated(pair, split.holdout)
    explained = as_explained(game, found, data, *sides)
    if data.frequencies is not None:
        weighted = found["weighted_acc"], data, split.train, data.frequencies
        explained["weighted_acc"] = game.explained(*weighted)
    return explained | game.errors(found, data)


def as_explained(game: Any, rights: Metrics, data: Data, train: Pool, holdout: Pool) -> Metrics:
    """The accuracies of a `Regression`, given how right the rounds about these objects were."""
    return {
        name: game.explained(right, data, train if name == "train_acc" else holdout)
        for name, right in rights.items()
        if name != "weighted_acc"
    }


def undefined_scores(pair: Pair) -> tuple[str, ...]:
    """The scores that may be NaN in a sound run. R² is, for objects that do not vary."""
    names = "train_acc", "holdout_acc", "holdout_acc_discrete", "weighted_acc", "cross_play"
    return names if isinstance(pair.game, Regression) else ()


def evaluated(pair: Pair, holdout: Pool) -> Pool:
    """The held-out objects that an accuracy is taken on, one round each."""
    most = (
        MOST_EVALUATED
        if isinstance(pair.game, Retrieval)
        else getattr(pair.game, "most_evaluated", None)
    )
    return holdout.first(most) if most else holdout


def _accuracies(pair: Pair, key: Array, params: Networks, split: Split, data: Data) -> Metrics:
    if isinstance(pair.game, Retrieval):
        return of_retrieval(pair, key, params, split, data)
    if isinstance(pair.game, Discrimination):
        rounds = _survey(pair, key, params, split, data, pair.game.eval_rounds)
        success, weight = rounds["success"], rounds["weight"]
        sides = {"train_acc": ~rounds["holdout"], "gen_acc": rounds["holdout"]}
        return {name: jnp.average(success, weights=weight * side) for name, side in sides.items()}

    # Agents that trained on whole distributions are scored on those too, as in Perkins (2021).
    pairs = [pair]
    if type(pair.channel) is Softmax:
        pairs.insert(
            0, dataclasses.replace(pair, channel=_SoftmaxInTesting(ends=pair.channel.ends))
        )
    holdout = pair.tested(evaluated(pair, split.holdout))
    train = pair.tested(split.train.first(MOST_EVALUATED))
    rows = split.holdout.rows[holdout.rows], split.train.rows[train.rows]
    both = Pool.whole(jnp.concatenate(rows))
    held = len(holdout.rows)

    def right(targets: Array) -> list[Array]:
        block_key = jax.random.fold_in(key, targets[0])
        return [each.test(block_key, params, data, both, targets).right for each in pairs]

    marks = pair.in_blocks(right, jnp.arange(len(both.rows)))
    found = pair.game.accuracies(train.mean(marks[0][held:].mean(axis=1)), holdout, marks[0][:held])
    if not pair.game.holds_out or pair.channel.continuous:
        return {name: x for name, x in found.items() if name != "holdout_acc_discrete"}
    return found | {"holdout_acc_discrete": holdout.mean(marks[-1][:held].mean(axis=1))}


class _SoftmaxInTesting(Softmax):
    def test(self, logits: Array) -> Array:
        return jax.nn.softmax(logits)


def language_of(pair: Pair, params: Networks, split: Split, data: Data) -> Language:
    """What the speaker says of each object, with no trials."""
    objects = len(data.meanings)
    said, vectors, turns = utterances(pair, params, data, jnp.arange(objects))
    return Language(data.meanings, said, split.holdout.mask(objects), None, vectors, turns)


def utterances(pair: Pair, params: Networks, data: Data, objects: Array) -> tuple[Any, Any, Any]:
    """A language's `messages`, `vectors` and `turns`, for these rows of the meanings."""
    everything = Pool.whole(jnp.arange(len(data.meanings)))

    def block(rows: Array) -> tuple[Any, Any, Any]:
        if pair.play is one_turn:
            turns: Any = [pair.speak(params, pair.game.fixed_view(data, rows))]
        else:  # What is said may depend on the candidates, so whole rounds are played.
            key = jax.random.fold_in(jax.random.key(0), rows[0])
            turns = pair.test(key, params, data, everything, rows).turns
        own = speakers_part(turns)
        every_turn = tuple(map(as_symbols, turns)) if len(turns) > 1 else None
        return jnp.argmax(own, axis=-1), own if pair.channel.continuous else None, every_turn

    return pair.in_blocks(block, objects)


def trials(pair: Pair, params: Networks, split: Split, data: Data) -> Trials:
    """Some rounds in testing mode, for the report."""
    key, game = jax.random.key(0), pair.game
    if isinstance(game, Retrieval):
        return trials_of_retrieval(pair, params, split, data, _TRIALS)
    if isinstance(game, Discrimination):
        rounds = _survey(pair, key, params, split, data, min(game.eval_rounds, _TRIALS))
        return {name: x for name, x in rounds.items() if name != "weight"}
    side = split.holdout if game.holds_out else split.train
    played = pair.test(key, params, data, side, side.cycle()[:_EXAMPLE_ROUNDS])
    found = {
        "object": played.batch.objects,
        "message": jnp.argmax(speakers_part(played.turns), axis=-1),
    }
    if isinstance(game, Regression):
        return found
    return found | {"answer": game.answer(played)}  # type: ignore[attr-defined]


def _survey(
    pair: Pair, key: Array, params: Networks, split: Split, data: Data, rounds: int
) -> Trials:
    """Has each object be the target in turn, until each side of the split has had `rounds`."""
    game: Any = pair.game
    sides = [pool.first(max(MOST_EVALUATED, game.candidates)) for pool in split]
    exact = pair.cast.scores_tables and type(game.views) is Attributes
    repeats = 1 if exact else math.ceil(rounds / min(len(side.rows) for side in sides))
    play = _against_all_distractors if pair.cast.scores_tables else _against_drawn_distractors

    def weights(side: Pool) -> Array:
        """Every object counts alike, however often it is repeated to fill the capacity."""
        return 1 / ((len(side.rows) - 1 - side.cycle()) // side.size + 1)

    def once(key: Array) -> Trials:
        return play(pair, key, params, sides, data) | {
            "object": jnp.concatenate([side.filled() for side in sides]),
            "holdout": jnp.concatenate([jnp.full(len(x.rows), i > 0) for i, x in enumerate(sides)]),
            "weight": jnp.concatenate([weights(side) for side in sides]),
        }

    played = jax.lax.map(once, jax.random.split(key, repeats))
    return {name: x.reshape(-1, *x.shape[2:]) for name, x in played.items() if x is not None}


def _against_all_distractors(
    pair: Pair, key: Array, params: Networks, sides: list[Pool], data: Data
) -> Trials:
    """A built-in listener scores each candidate alone, so its accuracy has a closed form."""
    game: Any = pair.game
    agents, border = Agents(pair.cast, params), len(sides[0].rows)
    objects = jnp.concatenate([side.filled() for side in sides])
    seen = game.see(key, data, objects, jnp.arange(len(objects)))
    turn = agents.speak(seen.speaker)
    matches = agents.apply("listener", turn.message, seen.listener, method="score_table")
    within = matches[:border, :border], matches[border:, border:]
    success = [
        chance_of_success(own, game.candidates, side.size)
        for own, side in zip(within, sides, strict=True)
    ]
    # The listener attends over the speaker's input if it can, so that the two can be compared.
    attended = seen.speaker if game.seen_alike else seen.listener
    return {
        "image": seen.image,
        "message": as_symbols(turn),
        "success": jnp.concatenate(success),
        "speaker_attention": turn.attention,
        "listener_attention": agents.apply("listener", turn.message, attended, method="attention"),
    }


def _against_drawn_distractors(
    pair: Pair, key: Array, params: Networks, sides: list[Pool], data: Data
) -> Trials:
    """Any other listener may compare its candidates, so it has to play real rounds."""

    def on_one_side(key: Array, side: Pool) -> Trials:
        played = pair.test(key, params, data, side, side.cycle())
        found = {
            "message": jnp.argmax(speakers_part(played.turns), axis=-1),
            "success": played.right.mean(axis=1),
        }
        return found | (
            {"speaker_attention": played.turns[0].attention} if pair.play is one_turn else {}
        )

    both = map(on_one_side, jax.random.split(key), sides)
    return jax.tree.map(lambda *xs: jnp.concatenate(xs), *both)
