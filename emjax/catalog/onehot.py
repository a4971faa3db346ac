"""The one-hot referential game of "Emergent Communication with Attention" (Ri et al., 2023)."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

from emjax.catalog.limits import count_meanings
from emjax.errors import Error
from emjax.settings import choice, setting
from emjax.sweep.experiment import Experiment

if TYPE_CHECKING:
    from emjax.catalog.trained import Agents
    from emjax.learners.protocol import Data, Language, Phase, State
    from emjax.learners.referential import Referential

_MOST_IN_TOPSIM = 10_000  # edit distance is needed for every pair

_FIGURE_2 = {
    "arch": ["lstm", "transformer"],
    "attention": ["none", "speaker", "listener", "both"],
    "entropy_weight": [0.1, 0.01, 0.001],
    "seeds": 10,
}
_APPENDIX_B = _FIGURE_2 | {"width": 128, "batch_size": 192, "steps": 30_000}


@dataclass(frozen=True, kw_only=True)
class OneHot(Experiment):
    """Train speakers and listeners, with and without attention, on the one-hot referential game."""

    name = "onehot"
    results = ("train_acc", "gen_acc", "topsim", "posdis", "bosdis")
    headline: ClassVar = {"train_acc": "TrainAcc", "gen_acc": "GenAcc", "topsim": "TopSim"}
    select_by = "gen_acc"
    presets: ClassVar[Mapping[str, Mapping[str, Any]]] = {
        "paper": _FIGURE_2,
        "appendix_b_4x4": _APPENDIX_B | {"values": 4, "attributes": 4, "message_length": 4},
        "appendix_b_16x2": _APPENDIX_B | {"values": 16, "vocab_size": 32},
        "appendix_d": _FIGURE_2 | {"attention": ["none", "both"], "encoder": ["average", "concat"]},
        "appendix_e": _FIGURE_2
        | {"arch": "transformer", "attention": "speaker", "heads": [1, 2, 4, 8]},
    }

    arch: str = choice("lstm transformer", "The agents' architecture.", default="transformer")
    attention: str = choice(
        "none speaker listener both", "Who attends to an object's attributes.", default="both"
    )
    encoder: str = choice(
        "average concat",
        "How an agent without attention makes one vector of an object.",
        applies=lambda s: s.attention != "both",
    )
    heads: int = setting(
        1,
        "Heads in an attending Transformer speaker's attention over the object.",
        least=1,
        applies=lambda s: s.arch == "transformer" and s.attends("speaker"),
    )
    width: int = setting(64, "The size of embeddings and hidden states.", least=2, most=2**20)
    listener_attention: str = choice(
        "scaled unscaled",
        "Whether an attending listener divides its attention scores by the root of the width.",
        applies=lambda s: s.attends("listener"),
    )
    positions: str = choice(
        "sinusoidal none",
        "The Transformers' positional encodings.",
        applies=lambda s: s.arch == "transformer",
    )
    start_symbol: str = choice("learned zero", "The speaker's first input.")
    init: str = choice("pytorch flax", "Whose default initial values the weights take.")

    attributes: int = setting(2, "Attributes of an object.", least=1, most=64)
    values: int = setting(8, "Values of each attribute.", least=2)
    holdout_fraction: float = setting(0.25, "The share of objects kept from training.", most=1)
    candidates: int = setting(16, "Objects that the listener chooses from.", least=2, most=4096)
    vocab_size: int = setting(16, "Symbols in the vocabulary.", least=1, most=2**20)
    message_length: int = setting(2, "Symbols in a message.", least=1, most=128)

    steps: int = setting(
        15_000, "Training steps. May be raised later.", least=1, sweepable=False, raisable=True
    )
    batch_size: int = setting(48, "Rounds in a step.", least=1)
    optimizer: str = choice("adam rmsprop sgd", "The optimiser of both agents.")
    learning_rate: float = setting(1e-4, "The optimiser's learning rate.")
    entropy_weight: float = setting(0.1, "The weight of the speaker's entropy bonus.")
    kl_weight: float = setting(0.1, "The weight of the KL from the speaker to its moving average.")
    ema_decay: float = setting(
        0.99, "The decay of that moving average.", most=1, applies=lambda s: s.kl_weight > 0
    )
    baseline: str = choice("none batch_mean moving_average", "The baseline of REINFORCE.")
    baseline_decay: float = setting(
        0.99,
        "The decay of the moving_average baseline.",
        most=1,
        applies=lambda s: s.baseline == "moving_average",
    )

    def attends(self, agent: str) -> bool:
        return self.attention in (agent, "both")

    @property
    def holdout_objects(self) -> int:
        return round(self.holdout_fraction * self.values**self.attributes)

    def check(self) -> None:
        game = f"--values={self.values} and --attributes={self.attributes}"
        objects = count_meanings(self.attributes, self.values)
        sides = {"held-out": self.holdout_objects, "training": objects - self.holdout_objects}
        for side, size in sides.items():
            if self.candidates > size:
                raise Error(
                    f"--candidates={self.candidates} is more than the {size} {side} objects that "
                    f"{game} give with --holdout_fraction={self.holdout_fraction}."
                )
        if self.width % self.heads:
            raise Error(f"--heads={self.heads} does not divide --width={self.width}.")
        if self.arch == "lstm" and self.width % 2:
            raise Error(f"--width={self.width} must be even: the LSTM listener reads both ways.")
        if self.encoder == "concat" and self.width % self.attributes:
            raise Error(
                f"--encoder=concat needs --attributes={self.attributes} to divide "
                f"--width={self.width}."
            )

    def learner(self) -> Referential:
        from emjax.agents import listeners, speakers
        from emjax.games.attributes import AttributeGame
        from emjax.learners.baselines import Baseline
        from emjax.learners.referential import Referential

        def shared(agent: str) -> dict[str, Any]:
            pooling = "none" if self.attends(agent) else self.encoder
            positions = {} if self.arch == "lstm" else {"positions": self.positions != "none"}
            return {"width": self.width, "pooling": pooling, **positions}

        lstm = self.arch == "lstm"
        speaker: Any = speakers.LSTMSpeaker if lstm else speakers.TransformerSpeaker
        listener: Any = listeners.LSTMListener if lstm else listeners.TransformerListener
        return Referential(
            game=AttributeGame(self.attributes, self.values, self.holdout_objects, self.candidates),
            speaker=speaker(
                self.vocab_size,
                self.message_length,
                learned_start=self.start_symbol == "learned",
                **shared("speaker"),
                **({} if lstm else {"heads": self.heads}),
            ),
            listener=listener(scaled=self.listener_attention == "scaled", **shared("listener")),
            batch_size=self.batch_size,
            optimizer=self.optimizer,
            init_like_pytorch=self.init == "pytorch",
            learning_rate=self.learning_rate,
            entropy_weight=self.entropy_weight,
            kl_weight=self.kl_weight,
            ema_decay=self.ema_decay,
            baseline=Baseline(self.baseline, self.baseline_decay),
        )

    def phases(self) -> list[Phase]:
        from emjax.learners.protocol import Phase

        return [Phase(self.learner(), self.steps)]

    def data(self) -> Data:
        return self.learner().game.meanings()

    def measure(self, language: Language) -> dict[str, float]:
        import numpy as np

        from emjax import metrics

        meanings, messages, _ = language
        sample = np.random.RandomState(0).permutation(len(meanings))[:_MOST_IN_TOPSIM]
        return {
            "topsim": metrics.topsim(meanings[sample], messages[sample], "cosine", "edit"),
            "posdis": metrics.posdis(meanings, messages),
            "bosdis": metrics.bosdis(meanings, messages),
        }

    def agents(self, state: State) -> Agents:
        from emjax.catalog.trained import referential_agents

        return referential_agents(self.learner(), state)
