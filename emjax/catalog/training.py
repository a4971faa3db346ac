"""The settings of agents that learn by playing. Each experiment may change their defaults."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from emjax.errors import Error
from emjax.settings import choice, setting
from emjax.sweep.experiment import Experiment

if TYPE_CHECKING:
    from emjax.agents.listeners import Listener
    from emjax.agents.speakers import Speaker
    from emjax.learners.end_to_end import EndToEnd
    from emjax.learners.pair import Pair
    from emjax.learners.protocol import Language


def plays(s: Training) -> bool:
    return s.plays


def reinforces(s: Training) -> bool:
    return s.plays and s.link == "rl"


def _relaxes(s: Training) -> bool:
    return s.plays and s.link in ("gumbel", "straight_through")


_GUMBEL = "--link=gumbel or straight_through"


@dataclass(frozen=True, kw_only=True)
class Training(Experiment):
    """A subclass gives the `pair` that plays its game, and its data."""

    discrete: ClassVar[str]  # the column of held-out accuracy on discrete symbols
    extras: ClassVar = {
        "mean_length": "length",
        "cross_play": "cross-play",
        "agreement": "agreement",
        "ease_of_teaching": "ease of teaching",
    }

    arch: str = choice("lstm transformer gru", "The agents' architecture.", default="transformer")
    listener_arch: str = choice(
        "same lstm transformer gru",
        "The listener's, where it is not the speaker's.",
        applies=plays,
    )
    width: int = setting(64, "The size of embeddings and hidden states.", least=1, most=2**20)
    init: str = choice("pytorch flax", "Whose default initial values the weights take.")

    vocab_size: int = setting(16, "Symbols in the vocabulary.", least=1, most=2**20)
    message_length: int = setting(2, "Symbols in a message, or the most.", least=1, most=128)
    lengths: str = choice(
        "fixed variable", "With variable, symbol 0 ends a message, which may then be empty."
    )
    length_cost: float = setting(
        0.0,
        "What each symbol before the end costs the speaker.",
        applies=lambda s: s.plays and s.lengths == "variable",
        needs="--lengths=variable",
    )
    noise: float = setting(
        0.0,
        "The chance that a symbol is heard as a random one, in training.",
        most=1,
        applies=plays,
    )
    link: str = choice(
        "rl softmax gumbel straight_through",
        "What is sent in training: samples, trained by REINFORCE; whole distributions; "
        "Gumbel-softmax samples; or discrete samples with Gumbel-softmax's gradient.",
        applies=plays,
    )
    temperature: float = setting(
        1.0, "Gumbel-softmax's first temperature.", least=1e-3, applies=_relaxes, needs=_GUMBEL
    )
    cooling_steps: int = setting(
        0,
        "Steps in which it moves geometrically to the final one. 0 keeps it.",
        applies=_relaxes,
        needs=_GUMBEL,
    )
    final_temperature: float = setting(
        0.5,
        "The temperature from then on.",
        least=1e-3,
        applies=lambda s: _relaxes(s) and s.cooling_steps > 0,
        needs=f"--cooling_steps and {_GUMBEL}",
    )

    speakers: int = setting(1, "Speakers in a population.", least=1, most=1024, applies=plays)
    listeners: int = setting(1, "Listeners in a population.", least=1, most=1024, applies=plays)
    reset_every: int = setting(
        0, "Steps after which the oldest listener starts afresh. 0 means never.", applies=plays
    )

    batch_size: int = setting(48, "Rounds in a step, for each pair.", least=1)
    optimizer: str = choice("adam rmsprop sgd", "The optimiser.")
    learning_rate: float = setting(1e-4, "The optimiser's learning rate.")
    entropy_weight: float = setting(
        0.1,
        "The weight of the speaker's entropy bonus.",
        applies=lambda s: s.plays and s.link != "softmax",
    )
    baseline: str = choice(
        "none batch_mean moving_average standardized",
        "The baseline of REINFORCE. standardized also divides by the batch's deviation.",
        applies=reinforces,
    )
    baseline_decay: float = setting(
        0.99,
        "The decay of the moving_average baseline.",
        most=1,
        applies=lambda s: reinforces(s) and s.baseline == "moving_average",
    )
    kl_weight: float = setting(
        0.1, "The weight of the KL from the speaker to its moving average.", applies=reinforces
    )
    ema_decay: float = setting(
        0.99,
        "The decay of that moving average.",
        most=1,
        applies=lambda s: reinforces(s) and s.kl_weight > 0,
    )

    @property
    def plays(self) -> bool:
        """Whether there is a listener at all."""
        return True

    @property
    def _listens_with(self) -> str:
        return self.arch if self.listener_arch == "same" else self.listener_arch

    @property
    def _populous(self) -> bool:
        return max(self.speakers, self.listeners) > 1

    def check(self) -> None:
        if self._listens_with == "lstm" and self.width % 2:
            raise Error(f"--width={self.width} must be even: the LSTM listener reads both ways.")
        if self.lengths == "variable" and self.vocab_size < 2:
            raise Error(
                "--lengths=variable needs a --vocab_size of 2 or more: one symbol is the end."
            )

    def _new_speaker(self, pooling: str, one_hot: bool, **options: Any) -> Speaker:
        """`options` are for whichever architectures have them."""
        from emjax.agents import gru, speakers

        kinds = {"lstm": speakers.LSTMSpeaker, "transformer": speakers.TransformerSpeaker}
        kind: Any = kinds.get(self.arch, gru.GRUSpeaker)
        own = {name: x for name, x in options.items() if name in kind.__dataclass_fields__}
        return kind(self.vocab_size, self.message_length, self.width, pooling, one_hot, **own)

    def _new_listener(self, positions: bool = True, **options: Any) -> Listener:
        from emjax.agents import gru, listeners

        if self._listens_with == "gru":
            return gru.GRUListener(self.width, discrete=self.link == "rl", **options)
        if self._listens_with == "lstm":
            return listeners.LSTMListener(self.width, **options)
        return listeners.TransformerListener(self.width, positions=positions, **options)

    def pair(self) -> Pair:
        raise NotImplementedError

    def _of_any_pair(self) -> dict[str, Any]:
        return {"ends": self.lengths == "variable", "init_like_pytorch": self.init == "pytorch"}

    def _of_any_learner(self, threshold: float) -> dict[str, Any]:
        from emjax.learners.optimizers import Optimizer

        return {
            "pair": self.pair(),
            "optimizer": Optimizer(self.optimizer, self.learning_rate),
            "batch_size": self.batch_size,
            "threshold": threshold or math.inf,
        }

    def learner(self, threshold: float = 0) -> EndToEnd | Any:
        """An `EndToEnd`, or a `Population` around one."""
        from emjax.learners.baselines import Baseline
        from emjax.learners.end_to_end import EndToEnd
        from emjax.learners.links import Link
        from emjax.learners.population import Population

        schedule = self.temperature, self.final_temperature, self.cooling_steps
        learner = EndToEnd(
            **self._of_any_learner(threshold),
            link=Link(self.link, *schedule, self.noise or None, self.length_cost),
            baseline=Baseline(self.baseline, self.baseline_decay),
            entropy_weight=self.entropy_weight,
            kl_weight=self.kl_weight if reinforces(self) and self.kl_weight else None,
            ema_decay=self.ema_decay,
            reset_every=self.reset_every or None,
        )
        if not self._populous:
            return learner
        return Population(learner, self.speakers, self.listeners, self.discrete)

    def finish(self, language: Language) -> Language:
        meanings, messages, holdout, trials = language
        trials = trials and self._annotate(trials, meanings)
        if self.lengths == "variable":
            trimmed = (row[row > 0].tolist() for row in messages)
            messages = np.fromiter(trimmed, object, len(messages))
            # The analyses of attention would take the padding for symbols.
            trials = trials and {n: x for n, x in trials.items() if not n.endswith("_attention")}
        return type(language)(meanings, messages, holdout, trials)

    def _annotate(self, trials: dict[str, Any], meanings: Any) -> dict[str, Any]:
        """A run's trials, with whatever else the report needs to show them without the data."""
        return trials | {"meaning": meanings[trials["object"]]}

    def measure(self, language: Language) -> dict[str, float]:
        if self.lengths == "fixed":
            return {}
        return {"mean_length": float(np.mean([len(message) for message in language.messages]))}
