"""The settings that every game has, and their checks. An experiment may change their defaults."""

from dataclasses import dataclass
from typing import Any, ClassVar

from emjax.errors import Error
from emjax.experiment import Experiment, Inheritance, built_in_base
from emjax.settings import choice, setting


def plays(s: "Flags") -> bool:
    return s.plays


def reinforces(s: "Flags") -> bool:
    return s.plays and s.link == "rl"


def _relaxes(s: "Flags") -> bool:
    return s.plays and s.link in ("gumbel", "straight_through")


_GUMBEL = "--link=gumbel or straight_through"
_LESSONS = {"applies": lambda s: s.imitates, "needs": "--method=ilm and several --generations"}
_INHERITS = {"applies": lambda s: s.plays and bool(s._flag("init_from")), "needs": "--init_from"}
_THRESHOLDS = _LESSONS | {"applies": lambda s: s.imitates and s.plays, "most": 1}


@dataclass(frozen=True, kw_only=True)
class Flags(Experiment):
    """The agents, the channel, the optimiser and the generations."""

    # The flags whose names a user's class has for something else.
    _namesakes: ClassVar[frozenset[str]] = frozenset()

    arch: str = choice("lstm transformer gru", "The agents' architecture.", default="transformer")
    listener_arch: str = choice(
        "same lstm transformer gru",
        "The listener's architecture. same means that of --arch.",
        applies=plays,
    )
    width: int = setting(64, "The size of embeddings and hidden states.", least=1, most=2**20)
    listener_width: int = setting(
        0, "The listener's width. 0 means that of --width.", most=2**20, applies=plays, before=0
    )
    layers: int = setting(
        1, "Recurrent or Transformer layers in each agent.", least=1, most=64, before=1
    )
    dropout: float = setting(
        0.0, "Dropout on the speaker's embedded meaning.", most=0.99, off=0, before=0.0
    )
    init: str = choice("pytorch flax", "Whose default initial values the weights take.")

    vocab_size: int = setting(16, "Symbols in the vocabulary.", least=1, most=2**20)
    message_length: int = setting(
        2, "Symbols in a message, or the most if lengths vary.", least=1, most=128
    )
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
        off=0,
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
        "Steps in which the temperature moves geometrically to --final_temperature. 0 keeps it.",
        applies=_relaxes,
        needs=_GUMBEL,
    )
    final_temperature: float = setting(
        0.5,
        "Gumbel-softmax's temperature after --cooling_steps.",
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
    listener_learning_rate: float = setting(
        -1.0,
        "The listener's learning rate. -1 means that of --learning_rate.",
        least=-1,
        applies=plays,
        off=-1,
        before=-1.0,
    )
    schedule: str = choice(
        "constant cosine linear",
        "How the learning rate falls to 0 over the steps of each phase.",
        before="constant",
    )
    clip_norm: float = setting(
        0.0, "The largest norm of an agent's gradient. 0 means no clipping.", off=0, before=0.0
    )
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
        0.1,
        "The weight of the KL from the speaker to its moving average.",
        applies=reinforces,
        off=0,
    )
    ema_decay: float = setting(
        0.99,
        "The decay of the speaker's moving average, for --kl_weight.",
        most=1,
        applies=lambda s: reinforces(s) and s.kl_weight > 0,
    )

    steps: int = setting(
        15_000,
        "The most end-to-end steps in a generation. May be raised while there is only one.",
        least=1,
        sweepable=False,
        raisable=True,
        applies=plays,
    )
    generations: int = setting(
        1, "Generations. May be raised later.", least=1, most=10_000, sweepable=False, raisable=True
    )
    method: str = choice(
        "ilm equal_steps",
        "equal_steps is a control: one agent with the whole chain's end-to-end steps.",
        applies=lambda s: s.generations > 1,
        needs="several --generations",
    )
    lesson_fraction: float = setting(
        0.4,
        "The share of the training meanings that a teacher names for its student.",
        least=1e-6,
        most=1,
        static=True,
        **_LESSONS,
    )
    duplicates: str = choice(
        "keep remove", "Whether a lesson may give two meanings one message.", **_LESSONS
    )
    supervised_steps: int = setting(
        2000, "The most steps in which each network imitates.", least=1, **_LESSONS
    )
    supervised_threshold: float = setting(
        0.0, "A batch accuracy that ends imitation early. 0 means none.", **_THRESHOLDS
    )
    threshold: float = setting(
        0.0, "A batch accuracy that ends end-to-end training early. 0 means none.", **_THRESHOLDS
    )
    teaching_steps: int = setting(
        0,
        "Steps in which a fresh listener then learns the final language, to measure its ease of "
        "teaching. May be raised later, on a finished sweep too.",
        sweepable=False,
        raisable=True,
        applies=plays,
    )

    init_from: str = setting(
        "",
        "The work directory of another sweep. Each run starts with the final agents of the run "
        "there that has the same seed.",
        applies=lambda s: s.plays and bool(s.init_from),
        needs="agents that play, so another --method",
        before="",
    )
    init_agents: str = choice(
        "both speaker listener none",
        "Which agents come from --init_from. The others start afresh, so none is a control.",
        before="both",
        **_INHERITS,
    )
    init_where: str = setting(
        "",
        "Which of the agents in --init_from to start with, as in 'noise=0.3 generation=2' or "
        "'step=500'. A setting that varies there has this run's own value unless you name it.",
        applies=lambda s: s.plays and bool(s._flag("init_from") and s.init_where),
        needs="--init_from",
        before="",
    )
    freeze: str = choice(
        "none speaker listener both", "Which agents do not learn.", applies=plays, before="none"
    )

    @property
    def plays(self) -> bool:
        """Whether there is a listener at all."""
        return True

    @property
    def imitates(self) -> bool:
        """Whether any agent learns from a teacher."""
        return self.generations > 1 and self.method == "ilm"

    def _flag(self, name: str) -> Any:
        """A flag that the first release lacked. It stays off if a user's class has its name."""
        if name in self._namesakes:
            return built_in_base(type(self)).specs()[name].before
        return getattr(self, name)

    def _named_by(self, flag: str) -> tuple[str, ...]:
        """The agents that a flag such as --freeze names."""
        return tuple(x for x in ("speaker", "listener") if self._flag(flag) in (x, "both"))

    def _inheritance(self) -> Inheritance | None:
        source, agents = self._flag("init_from"), self._named_by("init_agents")
        return Inheritance(source, self._flag("init_where"), agents) if source and agents else None

    @property
    def _listens_with(self) -> str:
        return self.arch if self.listener_arch == "same" else self.listener_arch

    @property
    def _widths(self) -> dict[str, tuple[str, int]]:
        """For each agent, the flag that sets its width, and that width."""
        own, shared = self._flag("listener_width"), ("--width", self.width)
        return {"speaker": shared, "listener": ("--listener_width", own) if own else shared}

    @property
    def _populous(self) -> bool:
        return max(self.speakers, self.listeners) > 1

    def check(self) -> None:
        flag, width = self._widths["listener"]
        if self._listens_with == "lstm" and width % 2:
            raise Error(f"{flag}={width} must be even: the LSTM listener reads both ways.")
        if self.lengths == "variable" and self.vocab_size < 2:
            raise Error(
                "--lengths=variable needs a --vocab_size of 2 or more: one symbol is the end."
            )
        if -1 < (rate := self._flag("listener_learning_rate")) < 0:
            raise Error(f"--listener_learning_rate={rate} must be -1, or at least 0.")
        frozen = self._named_by("freeze")
        if frozen and self.generations > 1 and self.method == "ilm":
            raise Error(
                f"--freeze={self.freeze} needs --generations=1 or --method=equal_steps: in "
                "iterated learning, each generation's fresh agents must learn."
            )
        if "listener" in frozen and self.reset_every:
            raise Error(
                f"--freeze={self.freeze} would keep the listeners of --reset_every untrained."
            )
        if self._populous and self.generations > 1 and self.method == "ilm":
            raise Error(
                f"--speakers={self.speakers} and --listeners={self.listeners} need "
                "--generations=1: a chain of iterated learning has one teacher."
            )
