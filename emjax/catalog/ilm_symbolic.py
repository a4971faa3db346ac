"""Neural iterated learning on symbolic meanings (Perkins, 2021, §3 and §5.1)."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

from emjax.catalog.limits import count_meanings
from emjax.errors import Error
from emjax.settings import choice, setting
from emjax.sweep.experiment import Experiment

if TYPE_CHECKING:
    from emjax.catalog.trained import Agents
    from emjax.learners.imitation import Imitation
    from emjax.learners.protocol import Data, Language, Phase, State
    from emjax.learners.reconstruction import Reconstruction

# What the filter leaves depends on the seed. With this many expected, every seed has some.
_FEWEST_EXPECTED = 32

_SPACES = {"33x2": {"values": 33, "attributes": 2}, "10x5": {"values": 10, "attributes": 5}}
_ROWS: dict[str, dict[str, Any]] = {
    "softmax": {"link": "softmax", "steps": 100_000},
    "rl": {"link": "rl", "steps": 500_000},
    "naive": {"method": "naive", "duplicates": ["keep", "remove"], "generations": 100},
}


def _plays(s: ILMSymbolic) -> bool:
    return s.method != "naive"


def _imitates(s: ILMSymbolic) -> bool:
    return s.method != "equal_steps"


def _reinforces(s: ILMSymbolic) -> bool:
    return _plays(s) and s.link == "rl"


@dataclass(frozen=True, kw_only=True)
class ILMSymbolic(Experiment):
    """Pass a language down generations of GRU agents, on symbolic meanings."""

    name = "ilm_symbolic"
    headline: ClassVar = {
        "train_acc": "train",
        "holdout_acc": "held out",
        "holdout_acc_discrete": "discrete",
        "holdout_acc_exact": "exact",
        "topsim": "TopSim",
        "uniqueness": "uniqueness",
    }
    results = ("generation", *headline, "speaker_steps", "listener_steps", "end_to_end_steps")
    presets: ClassVar[Mapping[str, Mapping[str, Any]]] = {
        f"{space}_{row}": {**meanings, **training, "seeds": 5}
        for space, meanings in _SPACES.items()
        for row, training in _ROWS.items()
    }

    method: str = choice(
        "ilm equal_steps naive",
        "equal_steps is a control: one agent with the whole chain's end-to-end steps. naive "
        "passes on a speaker alone.",
    )
    link: str = choice(
        "softmax rl", "Send distributions, or samples trained by REINFORCE.", applies=_plays
    )
    generations: int = setting(
        5, "Generations. May be raised later.", least=1, most=10_000, sweepable=False, raisable=True
    )

    attributes: int = setting(2, "Attributes of a meaning.", least=1, most=64)
    values: int = setting(33, "Values of each attribute.", least=2)
    holdout_size: int = setting(128, "Meanings kept from training.", least=1)
    most_shared: int = setting(
        2, "The most attributes that a training meaning may share with a held-out one."
    )
    vocab_size: int = setting(4, "Symbols in the vocabulary.", least=1, most=4096)
    message_length: int = setting(6, "Symbols in a message.", least=1, most=128)
    width: int = setting(50, "The size of embeddings and hidden states.", least=1, most=2**20)
    dropout: float = setting(0.0, "Dropout on the speaker's embedded meaning.", most=0.99)
    init: str = choice("pytorch flax", "Whose default initial values the weights take.")

    lesson_fraction: float = setting(
        0.4,
        "The share of the training meanings that a teacher names for its student.",
        least=1e-6,
        most=1,
        applies=_imitates,
    )
    duplicates: str = choice(
        "keep remove", "Whether a lesson may give two meanings one message.", applies=_imitates
    )
    supervised_steps: int = setting(
        2000, "The most steps in which each network imitates.", least=1, applies=_imitates
    )
    supervised_threshold: float = setting(
        0.0,
        "A batch accuracy that ends imitation early. 0 means none.",
        most=1,
        applies=lambda s: s.method == "ilm",
    )
    first_language: str = choice(
        "random untrained",
        "What the naive method starts from: random messages, or an untrained speaker's.",
        applies=lambda s: not _plays(s),
    )
    naive_threshold: float = setting(
        0.98,
        "The accuracy that ends a naive student's training.",
        most=1,
        applies=lambda s: not _plays(s),
    )
    steps: int = setting(
        100_000,
        "The most end-to-end steps in a generation. May be raised while there is only one.",
        least=1,
        sweepable=False,
        raisable=True,
        applies=_plays,
    )
    threshold: float = setting(
        0.0,
        "A batch accuracy that ends end-to-end training early. 0 means none.",
        most=1,
        applies=lambda s: s.method == "ilm",
    )

    batch_size: int = setting(100, "Meanings in a step.", least=1)
    optimizer: str = choice("adam rmsprop sgd", "The optimiser.", default="rmsprop")
    learning_rate: float = setting(1e-3, "The optimiser's learning rate.")
    entropy_weight: float = setting(
        0.01, "The weight of the speaker's entropy bonus under rl.", applies=_reinforces
    )
    baseline: str = choice(
        "none batch_mean moving_average",
        "The baseline of REINFORCE.",
        default="moving_average",
        applies=_reinforces,
    )
    baseline_decay: float = setting(
        0.99,
        "The decay of the moving_average baseline.",
        most=1,
        applies=lambda s: _reinforces(s) and s.baseline == "moving_average",
    )

    def check(self) -> None:
        a, held = self.attributes, self.holdout_size
        space = f"--values={self.values} and --attributes={a}"
        if (size := count_meanings(a, self.values)) <= held:
            raise Error(
                f"--holdout_size={held} leaves nothing to train on: {space} give {size} meanings."
            )
        # A meaning stays if none of its near neighbours is drawn for the held-out set.
        near = sum(math.comb(a, d) * (self.values - 1) ** d for d in range(1, a - self.most_shared))
        stays = math.prod(max(0, 1 - near / (size - 1 - drawn)) for drawn in range(held))
        if near and (expected := stays * (size - held)) < _FEWEST_EXPECTED:
            raise Error(
                f"--holdout_size={held} and --most_shared={self.most_shared} would leave about "
                f"{expected:.0f} of the {size} meanings that {space} give, too few to train on. "
                "Lower the first or raise the second."
            )

    def _student(self, threshold: float) -> dict[str, Any]:
        from emjax.agents import gru
        from emjax.games.reconstruction import ReconstructionGame

        space = self.attributes, self.values
        return {
            "game": ReconstructionGame(*space, self.holdout_size, self.most_shared),
            "speaker": gru.GRUSpeaker(self.vocab_size, self.message_length, self.width),
            "listener": gru.Reconstructor(gru.GRUListener(self.width, discrete=self.link == "rl"), *space),
            "batch_size": self.batch_size,
            "optimizer": self.optimizer,
            "init_like_pytorch": self.init == "pytorch",
            "learning_rate": self.learning_rate,
            "dropout": self.dropout or None,
            "threshold": threshold or math.inf,
        }

    def learner(self) -> Reconstruction:
        from emjax.learners.baselines import Baseline
        from emjax.learners.reconstruction import Reconstruction

        return Reconstruction(
            **self._student(self.threshold),
            link=self.link,
            entropy_weight=self.entropy_weight,
            baseline=Baseline(self.baseline, self.baseline_decay),
        )

    def imitation(self) -> Imitation:
        from emjax.learners.imitation import Imitation

        return Imitation(
            **self._student(self.supervised_threshold if _plays(self) else self.naive_threshold),
            role="speaker",
            lesson_fraction=self.lesson_fraction,
            remove_duplicates=self.duplicates == "remove",
            untrained_founder=self.first_language == "untrained",
        )

    def phases(self) -> list[Phase]:
        from emjax.learners import iterated

        lessons, play = (self.imitation(), self.supervised_steps), (self.learner(), self.steps)
        if self.method == "naive":
            return iterated.naive(*lessons, self.generations)
        if self.method == "equal_steps":
            return iterated.equal_steps(*play, self.generations)
        return iterated.iterated(*lessons, *play, self.generations)

    def data(self) -> Data:
        return self.learner().game.meanings()

    def measure(self, language: Language) -> dict[str, float]:
        from emjax import metrics

        meanings, messages, holdout = language
        return {
            "topsim": metrics.topsim(meanings[holdout], messages[holdout], "hamming", "hamming"),
            "uniqueness": metrics.uniqueness(messages[holdout]),
        }

    def agents(self, state: State) -> Agents:
        from emjax.catalog.trained import reconstruction_agents

        return reconstruction_agents(self.learner(), state, listens=_plays(self))
