"""The evaluations of the games in which the listener rebuilds attributes, vectors or a scene."""

import jax
import jax.numpy as jnp
from jax import Array

from emjax.analysis import interventions
from emjax.games.data import Data
from emjax.games.evaluation.base import MOST_EVALUATED, Evaluation, Metrics, Question
from emjax.games.evaluation.surveys import Players, RoundArrays, Survey, in_blocks, in_turn
from emjax.games.features import mean_over
from emjax.games.splits import Pool, Split
from emjax.interaction import Batch, Interaction, Language

_EXAMPLE_ROUNDS = 6  # Held-out rounds that are kept for the report.


class ReconstructionEvaluation(Evaluation):
    def evaluate(self, key: Array, agents: Players, split: Split, data: Data) -> Metrics:
        """Agents that trained on whole distributions are scored on those too (Perkins, 2021)."""
        found = super().evaluate(key, agents, split, data)
        if self.rules.holds_out and not agents.channel.continuous:
            found["holdout_acc_discrete"] = found["holdout_acc"]
        if agents.channel.sends_distributions:
            found |= self.scores(
                data, *self.surveys(key, agents.hearing_distributions(), split, data)
            )
        return found

    def evaluated(self, split: Split) -> list[Pool]:
        held = split.holdout.first(self.rules.most_evaluated or len(split.holdout.rows))
        return [split.train.first(MOST_EVALUATED), held][: 1 + self.rules.holds_out]

    def record(self, rounds: Interaction) -> RoundArrays:
        is_surprise = rounds.is_marked_by_game and self.rules.loss_is_surprise
        return super().record(rounds) | ({"surprise": rounds.loss} if is_surprise else {})

    def question(self, batch: Batch) -> Question | None:
        is_named = self.rules.loss_is_surprise  # Other rules mark something else than attributes.
        return Question(batch.shown, batch.meanings, tuple(self.rules.sizes)) if is_named else None

    def answer(self, batch: Batch, guess: Array) -> Array:
        return guess.argmax(axis=-1)

    def sought(self, data: Data, objects: Array) -> Array:
        return jnp.asarray(data.meanings)[objects]

    def scores(self, data: Data, train: Survey, holdout: Survey | None = None) -> Metrics:
        found = {"train_acc": self.accuracy(data, train)}
        if holdout is None:
            return found
        exact = holdout.mean(holdout.record["right"].prod(axis=1))
        return found | {"holdout_acc": self.accuracy(data, holdout), "holdout_acc_exact": exact}

    def lesson_scores(self, data: Data, lesson: Survey, exam: Survey | None) -> Metrics:
        """A lesson's messages are always discrete."""
        found = self.scores(data, lesson, exam)
        return found | ({} if exam is None else {"holdout_acc_discrete": found["holdout_acc"]})

    def held_out_score(self, scores: Metrics) -> Array:
        return scores.get("holdout_acc_discrete", scores["holdout_acc"])

    def details(self, rounds: Interaction) -> RoundArrays:
        """The "answer" is the meaning that the listener understood."""
        is_meaning = rounds.guess.shape[:-1] == rounds.batch.meanings.shape
        return {"answer": jnp.argmax(rounds.guess, axis=-1)} if is_meaning else {}

    def trials(self, agents: Players, split: Split, data: Data, language: Language) -> RoundArrays:
        pool = split.holdout if self.rules.holds_out else split.train
        turns = [in_turn(pool, min(_EXAMPLE_ROUNDS, len(pool.rows)))]
        (survey,) = self.play(jax.random.key(0), agents, data, [pool], turns, for_report=True)
        found = {n: x for n, x in survey.record.items() if n in ("object", "message", "answer")}
        found["holdout"] = jnp.full(len(survey.weights), self.rules.holds_out)
        if agents.channel.continuous:  # The report would show its messages as symbols.
            return {name: x for name, x in found.items() if name != "answer"}
        return found | (self._probe(agents, language) if self.is_plain(agents, split, data) else {})

    def _probe(self, agents: Players, language: Language) -> RoundArrays:
        """The meanings that the listener finds in the changed messages that test a dictionary."""

        def decode(some: Array) -> Array:
            return agents.apply("listener", agents.given(some).heard).argmax(axis=-1)

        objects = interventions.sample(len(language.messages), 1)
        meanings, messages = jnp.asarray(language.meanings)[objects], language.messages[objects]
        questions = interventions.Plan.of(messages.shape).questions(messages, agents.channel.ends)
        answers = in_blocks(decode, questions, self.block_size)
        return {"probe_meanings": meanings, "probe_messages": messages, "probe_answers": answers}


class RegressionEvaluation(ReconstructionEvaluation):
    """An accuracy is R², which is undefined for objects that do not vary."""

    @property
    def undefined_scores(self) -> tuple[str, ...]:
        return "train_acc", "val_acc", "holdout_acc", "holdout_acc_discrete", "weighted_acc"

    def record(self, rounds: Interaction) -> RoundArrays:
        """Rounds that a play has marked by its own idea of success have no "error"."""
        error = {"error": 1 - rounds.right[:, 0]} if rounds.is_marked_by_game else {}
        return super().record(rounds) | error

    def accuracy(self, data: Data, survey: Survey) -> Array:
        """The variance is that of the survey's objects, so no constant answer scores above 0."""
        if "error" not in survey.record:
            return super().accuracy(data, survey)
        objects, weights = survey.record["object"], survey.weights
        first = self.rules.wanted(data, objects[:1])

        def apart(rows: Array) -> Array:
            return self.rules.wanted(data, rows) - first

        def squares(rows: Array) -> Array:
            return jnp.square(apart(rows) - mean).reshape(len(rows), -1).mean(axis=1)

        mean = mean_over(apart, objects, weights, first.size)
        variance = mean_over(squares, objects, weights, first.size)
        return jnp.where(variance > 0, 1 - survey.mean(survey.record["error"]) / variance, jnp.nan)

    def scores(self, data: Data, train: Survey, holdout: Survey | None = None) -> Metrics:
        """The mean squared errors are in the features' own units."""
        found = super().scores(data, train, holdout)
        found.pop("holdout_acc_exact", None)
        unit = data.arrays["scalings"][self.rules.targets.listeners]["deviation"] ** 2
        sides = {"train_mse": train, "holdout_mse": holdout}.items()
        errors = {
            n: unit * x.mean(x.record["error"]) for n, x in sides if x and "error" in x.record
        }
        return found | errors

    def details(self, rounds: Interaction) -> RoundArrays:
        return {}

    def _probe(self, agents: Players, language: Language) -> RoundArrays:
        return {}


class ScenesEvaluation(ReconstructionEvaluation):
    @property
    def block_size(self) -> int:
        return self.rules.at_once

    def usual_view(self, data: Data, objects: Array) -> Array:
        return self.rules.images(data, objects, 1)

    def question(self, batch: Batch) -> Question:
        shown, candidates = batch.shown[:, 0], batch.shown[:, 1:]
        return Question(shown, jnp.zeros((len(shown), 1), int), candidates.shape[1:2], candidates)

    def answer(self, batch: Batch, guess: Array) -> Array:
        return self.rules.match(guess, batch.candidates).argmax(axis=-1, keepdims=True)

    def details(self, rounds: Interaction) -> RoundArrays:
        """The "answer" is the place of the chosen candidate."""
        if not rounds.is_marked_by_game:
            return {}
        return {"answer": self.answer(rounds.batch, rounds.guess)}

    def _probe(self, agents: Players, language: Language) -> RoundArrays:
        return {}
