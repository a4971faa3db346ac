"""Neural iterated learning on symbolic meanings (Perkins, 2021, §3 and §5.1)."""

import functools
import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

import emjax
from emjax import agents, games, learners
from emjax.authoring import toolkit as extend
from emjax.authoring.toolkit import groups, parts, sources

# What the filter leaves depends on the seed. With this many expected, every seed has some.
_FEWEST_EXPECTED = 32
_ENOUGH_OF_A_TABLE = 1 / 4  # to pass the filter. The paper's leaves a third of 10⁵

_MOST_EVALUATED = 1024  # held-out meanings, where they are not the paper's few random ones

_SPACES = {"33x2": {"values": 33, "attributes": 2}, "10x5": {"values": 10, "attributes": 5}}
_ROWS: dict[str, dict[str, Any]] = {
    "softmax": {"link": "softmax", "steps": 100_000},
    "rl": {"link": "rl", "steps": 500_000},
    "naive": {"method": "naive", "duplicates": ["keep", "remove"], "generations": 100},
}
# The author's script and command lines, where they differ from the paper or add to it.
_AUTHOR = {
    "speaker_input": "embeddings",
    "dropout": 0.5,
    "optimizer": "adam",
    "message_length": 8,
    "batch_size": 128,
    "also_evaluate": "training",
    "eval_every": 5000,
}
_AUTHOR_LINKS: dict[str, dict[str, Any]] = {
    "softmax": {},
    "rl": {
        "listener_loss": "reinforce",
        "baseline": "standardized",
        "entropy_weight": 0,
        "listener_entropy_weight": 0,
    },
}
# His lessons last 2,000 epochs. They have 384 meanings of 33², and about 13,000 of 10⁵.
_AUTHOR_LESSONS = {"33x2": {"supervised_steps": 6000}, "10x5": {"supervised_steps": 200_000}}
# Tuned on seeds 100 to 103.
_DISCRETE = {
    "arch": "linear",
    "speaker_input": "embeddings",
    "width": 64,
    "link": "rl",
    "samples": 4,
    "speaker_reward": "log_likelihood",
    "entropy_weight": 0.25,
    "entropy_cooling_steps": 3000,
    "optimizer": "adam",
    "learning_rate": 0.005,
    "batch_size": 64,
    "steps": 3000,
    "supervised_steps": 300,
    "generations": 10,
    "eval_every": 1000,
    "seeds": 5,
}
# 10⁵ meanings must share 4,096 messages. The log-likelihood would spread them over all
# the attributes, and get few of them right.
_DISCRETE_SPACES: dict[str, dict[str, Any]] = {
    "33x2": {},
    "10x5": {
        "speaker_reward": "accuracy",
        "samples": 8,
        "entropy_weight": 0.15,
        "learning_rate": 0.02,
        "generations": 2,
    },
}
_PAPER = {
    f"{space}_{row}": {**meanings, **training, "seeds": 5}
    for space, meanings in _SPACES.items()
    for row, training in _ROWS.items()
}


@functools.cache
def _share_kept(table: Any, held: int, most_shared: int) -> float:
    """The least share of the other objects that passes the filter, in some trial splits."""
    if not held or most_shared >= table.rows.shape[1] - 1:  # No two share every attribute.
        return 1.0
    rng, shares = np.random.default_rng(0), []
    for _ in range(20):
        rows = rng.choice(table.rows, min(len(table.rows), held + 500), replace=False)
        shared = ((rows[held:] == row).sum(axis=1) for row in rows[:held])
        shares.append(np.mean(functools.reduce(np.maximum, shared) <= most_shared))
    return float(min(shares))


def _grid_kept(grid: sources.Grid, held: int, most_shared: int) -> float:
    """The share of a grid's meanings that have no near neighbour held out, on average."""
    count, others = grid.attributes, grid.count - 1
    near = sum(math.comb(count, d) * (grid.values - 1) ** d for d in range(1, count - most_shared))
    return math.prod(max(0, 1 - near / (others - drawn)) for drawn in range(held))


@dataclass(frozen=True, kw_only=True)
class _Protocol(extend.Settings, section="The game"):
    """The choices in which the paper, its script and its naive chain differ."""

    speaker_input: str = extend.choice(
        "linear embeddings",
        "How a speaker without attention takes in a meaning: through a linear layer, or as the "
        "sum of an embedding for each attribute. The embeddings start much larger.",
        applies=lambda s: s.attention == "none" and s.arch != "routing",
    )
    also_evaluate: str = extend.choice(
        "none training",
        "training adds the columns holdout_acc_training and topsim_training. In those the agents "
        "keep their dropout, and play with sampled messages, as they do in Perkins's script.",
        applies=lambda s: groups.plays(s) and not groups.is_populous(s),
        needs="one speaker and one listener",
    )
    most_shared: int = extend.setting(
        2,
        "The most attributes that a training meaning may share with a held-out one.",
        applies=lambda s: s.holdout == "random" and s.holdout_size > 0,
    )
    first_language: str = extend.choice(
        "random untrained",
        "The language that --method=naive starts from: random messages, or an untrained speaker's.",
        applies=lambda s: not groups.plays(s),
    )
    naive_threshold: float = extend.setting(
        0.98,
        "With --method=naive, a student stops learning once a batch reaches this accuracy.",
        most=1,
        applies=lambda s: not groups.plays(s),
    )


@dataclass(frozen=True, kw_only=True)
class ILMSymbolic(
    _Protocol,
    groups.HeldOutNumber,
    groups.Symbols,
    groups.SpeakerAttention,
    extend.IteratedLearning,
):
    """Pass a language down generations of neural agents, on symbolic meanings."""

    name = "ilm_symbolic"
    columns = extend.IteratedLearning.columns.with_frequencies().adding(
        dictionary_score="dictionary"
    )
    presets: ClassVar[Mapping[str, Mapping[str, Any]]] = (
        _PAPER
        | {
            f"{space}_{link}_author": _PAPER[f"{space}_{link}"] | _AUTHOR | lessons | learning
            for space, lessons in _AUTHOR_LESSONS.items()
            for link, learning in _AUTHOR_LINKS.items()
        }
        | {f"{x}_discrete": _SPACES[x] | _DISCRETE | own for x, own in _DISCRETE_SPACES.items()}
    )

    method: str = extend.adjusted(
        choices=("ilm", "equal_steps", "naive"),
        help="How generations follow one another. ilm is iterated learning. equal_steps is its "
        "control: one pair that plays for as many steps as all the generations together. naive "
        "has only speakers, each of which imitates the last.",
    )
    listener_loss: str = "cross_entropy"
    values: int = 33

    def speaker(self) -> Any:
        attends = self.attention == "speaker"
        return parts.speaker(self, "none" if attends else self.speaker_input)

    def listener(self) -> Any:
        return agents.Reconstructor(parts.listener(self), self.object_source().sizes)

    def object_source(self) -> sources.Source:
        return sources.of_symbols(self)

    @classmethod
    def complete(cls, given: dict[str, Any]) -> dict[str, Any]:
        return sources.with_table(cls, given)

    @classmethod
    def fitted_defaults(cls, given: Mapping[str, Any]) -> dict[str, Any]:
        """An eighth of a table is held out, as in 33². The filter is as strict as it can bear."""
        specs, table = extend.specs_of(cls), given.get("objects")
        if not table:
            return {}
        count, most_shared = len(table.rows), specs["most_shared"].default
        size = given.get("holdout_size", min(specs["holdout_size"].default, max(1, count // 8)))
        while _share_kept(table, min(size, count - 1), most_shared) < _ENOUGH_OF_A_TABLE:
            most_shared += 1
        return {"holdout_size": size, "most_shared": most_shared}

    def phases(self, learner: emjax.Learner) -> list[emjax.Phase]:
        if groups.plays(self):
            return super().phases(learner)
        return learners.naive(
            extend.in_lessons(self, learner, self.supervised_steps),
            self.supervised_steps,
            self.generations,
            lesson_fraction=self.lesson_fraction,
            remove_duplicates=self.duplicates == "remove",
            threshold=self.naive_threshold,
            untrained_founder=self.first_language == "untrained",
            sampled=self.lesson_messages == "sampled",
        )

    def scores(self) -> dict[str, Any]:
        return learners.training_mode_scores() if self.also_evaluate == "training" else {}

    def rules(self) -> games.Reconstruction:
        source, is_random = self.object_source(), self.holdout == "random"
        return games.Reconstruction(
            self.game(),
            source.sizes,
            holdout=extend.holdout_of(self, source),
            most_shared=self.most_shared if is_random and not source.has_own_split else None,
            most_evaluated=None if is_random else _MOST_EVALUATED,
            samples=extend.listener_samples(self),
        )

    def check(self) -> None:
        super().check()
        source, held = self.object_source(), self.holdout_size
        if not self.rules().holds_out and not source.has_own_split:
            if self.also_evaluate == "training" and groups.plays(self):
                raise emjax.Error("--also_evaluate=training needs some meanings to be held out.")
            return
        if source.has_own_split or source.sampling.kind == "column":
            return
        if source.count <= held:
            raise emjax.Error(
                f"--holdout_size={held} leaves nothing to train on, of the {source.count} meanings "
                f"from {source.origin}."
            )
        if self.holdout == "random" and isinstance(source, sources.ObjectTable):
            share, enough = _share_kept(source.table, held, self.most_shared), _ENOUGH_OF_A_TABLE
        elif self.holdout == "random" and isinstance(source, sources.Grid):
            share, enough = _grid_kept(source, held, self.most_shared), 1
        else:  # Each seed's own split is checked instead.
            return
        if (left := share * (source.count - held)) < _FEWEST_EXPECTED and share < enough:
            raise emjax.Error(
                f"--holdout_size={held} and --most_shared={self.most_shared} would leave about "
                f"{left:.0f} of the {source.count} meanings from {source.origin}, too few to train "
                "on. Lower the first or raise the second."
            )
