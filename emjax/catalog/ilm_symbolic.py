"""Neural iterated learning on symbolic meanings (Perkins, 2021, §3 and §5.1)."""

import functools
import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from emjax.agents.listeners import Reconstructor
from emjax.analysis import dictionary_arrays
from emjax.catalog import parts, sampling, symbolic, training_mode
from emjax.catalog.reconstruction import PerkinsGame, listener_samples
from emjax.catalog.sampling import Sampling
from emjax.catalog.sources import Source
from emjax.catalog.symbolic import SymbolicFlags, TableFlags
from emjax.errors import Error
from emjax.games.reconstruction import Reconstruction
from emjax.games.rules import MOST_EVALUATED
from emjax.learners import chains, customised
from emjax.learners.imitation import Imitation
from emjax.learners.protocol import Phase
from emjax.readers.objects import Objects
from emjax.settings import choice, like, setting

# What the filter leaves depends on the seed. With this many expected, every seed has some.
_FEWEST_EXPECTED = 32
_ENOUGH_OF_A_TABLE = 1 / 4  # to pass the filter. The paper's leaves a third of 10⁵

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
def _share_kept(table: Objects, held: int, most_shared: int) -> float:
    """The least share of the other objects that passes the filter, in some trial splits."""
    if most_shared >= table.rows.shape[1] - 1:  # distinct objects never share every attribute
        return 1.0
    rng, shares = np.random.default_rng(0), []
    for _ in range(20):
        rows = rng.choice(table.rows, min(len(table.rows), held + 500), replace=False)
        shared = ((rows[held:] == row).sum(axis=1) for row in rows[:held])
        shares.append(np.mean(functools.reduce(np.maximum, shared) <= most_shared))
    return float(min(shares))


@dataclass(frozen=True, kw_only=True)
class ILMSymbolic(PerkinsGame):
    """Pass a language down generations of neural agents, on symbolic meanings."""

    name = "ilm_symbolic"
    results = (*PerkinsGame.results, *sampling.RESULTS, *dictionary_arrays.RESULTS)
    extras: ClassVar = PerkinsGame.extras | sampling.RESULTS | dictionary_arrays.RESULTS
    presets: ClassVar[Mapping[str, Mapping[str, Any]]] = (
        _PAPER
        | {
            f"{space}_{link}_author": _PAPER[f"{space}_{link}"] | _AUTHOR | lessons | learning
            for space, lessons in _AUTHOR_LESSONS.items()
            for link, learning in _AUTHOR_LINKS.items()
        }
        | {f"{x}_discrete": _SPACES[x] | _DISCRETE | own for x, own in _DISCRETE_SPACES.items()}
    )

    method: str = choice(
        "ilm equal_steps naive",
        "How generations follow one another. ilm is iterated learning. equal_steps is its "
        "control: one pair that plays for as many steps as all the generations together. naive "
        "has only speakers, each of which imitates the last.",
    )
    attention: str = choice("none speaker", "Whether the speaker attends to the attributes.")
    speaker_input: str = choice(
        "linear embeddings",
        "How a speaker without attention takes in a meaning: through a linear layer, or as the "
        "sum of an embedding for each attribute. The embeddings start much larger.",
        applies=lambda s: s.attention == "none",
    )
    listener_loss: str = like(PerkinsGame, "listener_loss", default="cross_entropy")
    also_evaluate: str = choice(
        "none training",
        "training adds the columns holdout_acc_training and topsim_training. In those the agents "
        "keep their dropout, and play with sampled messages, as they do in Perkins's script.",
        applies=lambda s: s.plays and not s._populous,
        needs="one speaker and one listener",
    )
    objects: str = like(SymbolicFlags, "objects")
    attributes: int = like(SymbolicFlags, "attributes")
    values: int = like(SymbolicFlags, "values", default=33)
    meaning: str = like(TableFlags, "meaning")
    ignore: str = like(TableFlags, "ignore")
    header: str = like(TableFlags, "header")
    decimal: str = like(TableFlags, "decimal")
    odd_values: str = like(TableFlags, "odd_values")
    letter_case: str = like(TableFlags, "letter_case")
    encoding: str = like(TableFlags, "encoding")
    holdout: str = like(Sampling, "holdout")
    frequencies: str = like(Sampling, "frequencies")
    zipf_exponent: float = like(Sampling, "zipf_exponent")
    holdout_size: int = setting(
        128,
        "The number of meanings that are held out from training, to test generalisation.",
        least=1,
        applies=lambda s: sampling.is_drawn(s.holdout),
    )
    most_shared: int = setting(
        2,
        "The most attributes that a training meaning may share with a held-out one.",
        applies=lambda s: s.holdout == "random",
    )
    first_language: str = choice(
        "random untrained",
        "The language that --method=naive starts from: random messages, or an untrained speaker's.",
        applies=lambda s: not s.plays,
    )
    naive_threshold: float = setting(
        0.98,
        "With --method=naive, a student stops learning once a batch reaches this accuracy.",
        most=1,
        applies=lambda s: not s.plays,
    )

    @property
    def plays(self) -> bool:
        return self.method != "naive"

    def speaker(self) -> Any:
        attends = self.attention == "speaker"
        return parts.speaker(self, "none" if attends else self.speaker_input)

    def listener(self) -> Any:
        return Reconstructor(parts.listener(self), self._source.sizes)

    def object_source(self) -> Source:
        return symbolic.source_of(self.objects, self.attributes, self.values, Sampling.of(self))

    @classmethod
    def complete(cls, given: dict[str, Any]) -> dict[str, Any]:
        return symbolic.with_table(cls.specs(), given)

    @classmethod
    def reattach(cls, name: str, content: Any) -> Objects:
        return Objects.of(**content)

    @classmethod
    def fitted_defaults(cls, given: Mapping[str, Any]) -> dict[str, Any]:
        """An eighth of a table is held out, as in 33². The filter is as strict as it can bear."""
        specs, table = cls.specs(), given.get("objects")
        if not isinstance(table, Objects):
            return {}
        count, most_shared = len(table.rows), specs["most_shared"].default
        size = given.get("holdout_size", min(specs["holdout_size"].default, max(1, count // 8)))
        while _share_kept(table, min(size, count - 1), most_shared) < _ENOUGH_OF_A_TABLE:
            most_shared += 1
        return {"holdout_size": size, "most_shared": most_shared}

    def phases(self) -> list[Phase]:
        if self.plays:
            return super().phases()
        speaking = Imitation(
            self._in_lessons_of(self.supervised_steps, self._learner()),
            "speaker",
            self.lesson_fraction,
            remove_duplicates=self.duplicates == "remove",
            threshold=self.naive_threshold,
            untrained_founder=self.first_language == "untrained",
        )
        student = customised.with_scores(speaking, self._part("scores"))
        return chains.naive(student, self.supervised_steps, self.generations)

    def scores(self) -> dict[str, Any]:
        return dict(training_mode.SCORES) if self.also_evaluate == "training" else {}

    def _held_out_count(self) -> int:
        return self.holdout_size

    def rules(self) -> Reconstruction:
        source, is_random = self._source, self.holdout == "random"
        return Reconstruction(
            self._part("game"),
            source.sizes,
            holdout=source.sampling.of_size(self._held_out_count()),
            most_shared=self.most_shared if is_random and not self._overrides("split") else None,
            most_evaluated=None if is_random else MOST_EVALUATED,
            samples=listener_samples(self),
        )

    def check(self) -> None:
        super().check()
        if self.holdout == "none":
            raise Error(
                "--holdout=none is for experiments.reconstruction. This game needs both sides."
            )
        if self._overrides("split") or not sampling.is_drawn(self.holdout):
            return
        size, held, origin = self._source.count, self.holdout_size, self._source.origin
        if size <= held:
            raise Error(
                f"--holdout_size={held} leaves nothing to train on, of the {size} meanings from "
                f"{origin}."
            )
        if self._overrides("meanings") or self.holdout != "random":
            # Each seed's own split is checked instead.
            return
        if isinstance(self.objects, Objects):
            share, enough = _share_kept(self.objects, held, self.most_shared), _ENOUGH_OF_A_TABLE
        else:
            share, enough = self._grid_kept(), 1
        if (left := share * (size - held)) < _FEWEST_EXPECTED and share < enough:
            raise Error(
                f"--holdout_size={held} and --most_shared={self.most_shared} would leave about "
                f"{left:.0f} of the {size} meanings from {origin}, too few to train on. "
                "Lower the first or raise the second."
            )

    def _grid_kept(self) -> float:
        """A meaning stays if none of its near neighbours is drawn for the held-out set."""
        a, others = self.attributes, self._source.count - 1
        near = sum(math.comb(a, d) * (self.values - 1) ** d for d in range(1, a - self.most_shared))
        return math.prod(max(0, 1 - near / (others - drawn)) for drawn in range(self.holdout_size))
