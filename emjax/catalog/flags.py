"""The settings that every game has, and their checks. An experiment may change their defaults."""

from dataclasses import dataclass

from emjax.catalog import graphs
from emjax.errors import Error
from emjax.experiment import Experiment
from emjax.settings import choice, setting


def plays(s: "Flags") -> bool:
    return s.plays


def reinforces(s: "Flags") -> bool:
    return s.plays and s.link == "rl"


def _is_rewarded(s: "Flags") -> bool:
    return s.plays and s.link in ("rl", "exact")


def _relaxes(s: "Flags") -> bool:
    return s.plays and s.link in ("gumbel", "straight_through")


_GUMBEL = "--link=gumbel or straight_through"
_LESSONS = {"applies": lambda s: s.imitates, "needs": "--method=ilm and several --generations"}
_THRESHOLDS = _LESSONS | {"applies": lambda s: s.imitates and s.plays, "most": 1}


@dataclass(frozen=True, kw_only=True)
class Flags(Experiment):
    """The agents, the channel, the optimiser and the generations."""

    arch: str = choice(
        "lstm transformer gru linear detector",
        "The architecture of the speaker and of the listener. linear has no hidden layer, and "
        "weights of its own for each place of a message. In detector each symbol looks for its own "
        "match in an object, and their order says nothing.",
        default="transformer",
    )
    listener_arch: str = choice(
        "same lstm transformer gru linear detector",
        "The listener's architecture, if it differs from the speaker's. With same, both have that "
        "of --arch.",
        applies=plays,
    )
    width: int = setting(
        64, "The size of the agents' embeddings and hidden states.", least=1, most=2**20
    )
    listener_width: int = setting(
        0,
        "The size of the listener's embeddings and hidden states. 0 means that of --width.",
        most=2**20,
        applies=plays,
    )
    layers: int = setting(1, "Recurrent or Transformer layers in each agent.", least=1, most=64)
    dropout: float = setting(
        0.0,
        "The rate of dropout on the speaker's embedding of its object, in training.",
        most=0.99,
        off=0,
    )
    init: str = choice(
        "pytorch flax",
        "Whether the weights start with PyTorch's default initial values, or with Flax's.",
    )
    embedding_scale: float = setting(
        1.0,
        "What the initial values of the agents' embeddings are multiplied by. With --init=pytorch "
        "that is their standard deviation.",
    )

    vocab_size: int = setting(16, "Symbols in the vocabulary.", least=1, most=2**20)
    message_length: int = setting(
        2,
        "The number of symbols in a message. With --lengths=variable, it is the most.",
        least=1,
        most=128,
    )
    lengths: str = choice(
        "fixed variable",
        "Whether all messages have one length. With variable, symbol 0 ends a message, which may "
        "then be empty.",
    )
    length_cost: float = setting(
        0.0,
        "What each symbol of a message costs the speaker, with --lengths=variable.",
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
        "rl softmax gumbel straight_through exact",
        "What the speaker sends in training. rl sends samples, and trains it by REINFORCE. "
        "softmax sends whole distributions. gumbel sends Gumbel-softmax samples, and "
        "straight_through sends discrete samples with their gradient. exact takes the gradient "
        "that rl estimates, by a sum over every message.",
        applies=plays,
    )
    temperature: float = setting(
        1.0,
        "The temperature of Gumbel-softmax at the start of training.",
        least=1e-3,
        applies=_relaxes,
        needs=_GUMBEL,
    )
    cooling_steps: int = setting(
        0,
        "The steps in which Gumbel-softmax's temperature moves geometrically from --temperature "
        "to --final_temperature. With 0 it stays as it starts.",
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

    speakers: int = setting(
        1,
        "The number of speakers. With several, each step pairs speakers and listeners at random.",
        least=1,
        most=1024,
        applies=plays,
    )
    listeners: int = setting(
        1,
        "The number of listeners. With several, each step pairs speakers and listeners at random.",
        least=1,
        most=1024,
        applies=plays,
    )
    graph: str = setting(
        "complete",
        "Who plays with whom, where speaker n and listener n are one member. complete: anyone. "
        "ring: itself and its two neighbours. communities: those of its community, whose last "
        "member also plays with the next one's first. Or a file with a square matrix of weights.",
        applies=lambda s: s.plays and max(s.speakers, s.listeners) > 1,
        needs="several --speakers",
        read=graphs.as_setting,
    )
    communities: int = setting(
        2,
        "The number of communities, with --graph=communities.",
        least=2,
        applies=lambda s: s.graph == "communities",
        needs="--graph=communities",
    )
    speaker_chances: str = setting(
        "1",
        "The chance that a speaker takes its update in a step. One number is for all, and "
        "1+0.5+0.1 has one for each.",
        applies=plays,
        read=graphs.as_chances,
    )
    listener_chances: str = setting(
        "1", "The same for the listeners.", applies=plays, read=graphs.as_chances
    )
    reset_every: int = setting(
        0,
        "Every so many steps, the oldest listener is replaced with an untrained one. 0 means "
        "never.",
        applies=plays,
    )

    batch_size: int = setting(
        48, "The rounds of the game that each pair of agents plays in a training step.", least=1
    )
    optimizer: str = choice(
        "adam rmsprop sgd", "The optimiser, of which each agent has its own copy."
    )
    learning_rate: float = setting(1e-4, "The optimiser's learning rate.")
    listener_learning_rate: float = setting(
        -1.0,
        "The listener's learning rate. -1 means that of --learning_rate.",
        least=-1,
        applies=plays,
        off=-1,
    )
    schedule: str = choice(
        "constant cosine linear",
        "How the learning rate changes. cosine and linear take it to 0 over the steps of each "
        "phase of training.",
    )
    clip_norm: float = setting(
        0.0,
        "An agent's gradient is scaled down to at most this norm. 0 means no clipping.",
        off=0,
    )
    entropy_weight: float = setting(
        0.1,
        "The weight of the bonus for the entropy of the speaker's messages, which keeps it "
        "exploring.",
        applies=lambda s: s.plays and s.link != "softmax",
    )
    entropy_cooling_steps: int = setting(
        0,
        "The steps in which --entropy_weight falls linearly to 0, in each generation. With 0 it "
        "stays as it starts.",
        applies=lambda s: s.specs()["entropy_weight"].applies(s),
    )
    samples: int = setting(
        1,
        "The messages that are drawn for each round of a step. With several, each has the mean "
        "reward of the others as its baseline.",
        least=1,
        most=4096,
        applies=reinforces,
        needs="--link=rl",
    )
    speaker_reward: str = choice(
        "accuracy log_likelihood",
        "What the speaker is rewarded with: the listener's right answers, or minus its loss.",
        applies=_is_rewarded,
        needs="--link=rl or exact",
    )
    baseline: str = choice(
        "none batch_mean moving_average standardized",
        "What REINFORCE subtracts from the reward. standardized subtracts the batch's mean, and "
        "then divides by its standard deviation.",
        applies=lambda s: reinforces(s) and s.samples == 1,
    )
    baseline_decay: float = setting(
        0.99,
        "The decay of the reward's moving average, with --baseline=moving_average.",
        most=1,
        applies=lambda s: reinforces(s) and s.samples == 1 and s.baseline == "moving_average",
    )
    kl_weight: float = setting(
        0.1,
        "The weight of a loss that keeps the speaker's policy near that of the moving average of "
        "its own weights. It is their KL divergence.",
        applies=_is_rewarded,
        off=0,
    )
    ema_decay: float = setting(
        0.99,
        "The decay of the moving average of the speaker's weights, which --kl_weight uses.",
        most=1,
        applies=lambda s: _is_rewarded(s) and s.kl_weight > 0,
    )

    steps: int = setting(
        15_000,
        "The training steps in which the agents play together, in each generation. If there is "
        "only one generation, you may raise it later.",
        least=1,
        sweepable=False,
        raisable=True,
        applies=plays,
    )
    stop_at: float = setting(
        0.0,
        "A run's play ends at the first evaluation in which its training accuracy is this or more. "
        "0 means never.",
        most=1,
        applies=plays,
    )
    validation_fraction: float = setting(
        0.0,
        "The share of the training objects that is set aside to choose settings on, which adds "
        "val_acc. The held-out objects stay the same.",
        most=0.9,
        static=True,
        applies=plays,
    )
    generations: int = setting(
        1,
        "The generations of iterated learning. Each after the first learns from the one before, "
        "and then plays. You may raise it later.",
        least=1,
        most=10_000,
        sweepable=False,
        raisable=True,
    )
    method: str = choice(
        "ilm equal_steps",
        "How generations follow one another. ilm is iterated learning. equal_steps is its "
        "control: one pair that plays for as many steps as all the generations together.",
        applies=lambda s: s.generations > 1,
        needs="several --generations",
    )
    lesson_fraction: float = setting(
        0.4,
        "In iterated learning, the share of the training meanings that a teacher names in its "
        "student's lesson.",
        least=1e-6,
        most=1,
        static=True,
        **_LESSONS,
    )
    duplicates: str = choice(
        "keep remove",
        "In iterated learning, whether a lesson keeps all the meanings that share a message, or "
        "only one of them.",
        **_LESSONS,
    )
    supervised_steps: int = setting(
        2000,
        "In iterated learning, the steps in which a new speaker learns its teacher's messages, "
        "and then the steps in which a new listener does.",
        least=1,
        **_LESSONS,
    )
    supervised_threshold: float = setting(
        0.0,
        "In iterated learning, a lesson ends early once a batch reaches this accuracy. 0 means "
        "never.",
        **_THRESHOLDS,
    )
    threshold: float = setting(
        0.0,
        "A generation's play ends early once a batch reaches this accuracy. 0 means never.",
        **_THRESHOLDS,
    )
    teaching_steps: int = setting(
        0,
        "After training, a fresh listener learns the final language for so many steps, which "
        "measures its ease of teaching. You may raise it later, on a finished sweep too.",
        sweepable=False,
        raisable=True,
        applies=plays,
    )

    init_from: str = setting(
        "",
        "The work directory of another sweep. Each run starts with the final agents of the run "
        "there that has the same seed.",
        applies=plays,
        needs="agents that play, so another --method",
        optional=True,
    )
    init_agents: str = setting(
        "both",
        "Which agents come from --init_from: both, which is all of them; none; or some "
        "names or roles, as in speaker or alice+bob. The others start afresh, so none is a "
        "control.",
        applies=lambda s: s.plays and bool(s.init_from),
        needs="--init_from",
    )
    init_where: str = setting(
        "",
        "Which of the agents in --init_from to start with, as in 'noise=0.3 generation=2' or "
        "'step=500'. A setting that varies there has this run's own value unless you name it.",
        applies=lambda s: s.plays and bool(s.init_from),
        needs="--init_from",
        optional=True,
    )
    freeze: str = setting(
        "none",
        "Which agents do not learn: none; both, which is all of them; or some names or roles, as "
        "in speaker or alice+bob.",
        applies=plays,
    )

    @property
    def plays(self) -> bool:
        """Whether there is a listener at all."""
        return True

    @property
    def imitates(self) -> bool:
        """Whether any agent learns from a teacher."""
        return self.generations > 1 and self.method == "ilm"

    @property
    def _listens_with(self) -> str:
        return self.arch if self.listener_arch == "same" else self.listener_arch

    @property
    def _widths(self) -> dict[str, tuple[str, int]]:
        """For each agent, the flag that sets its width, and that width."""
        own, shared = self.listener_width, ("--width", self.width)
        return {"speaker": shared, "listener": ("--listener_width", own) if own else shared}

    @property
    def _populous(self) -> bool:
        has_chances = (self.speaker_chances, self.listener_chances) != ("1", "1")
        return max(self.speakers, self.listeners) > 1 or has_chances

    def check(self) -> None:
        flag, width = self._widths["listener"]
        if self._listens_with == "lstm" and width % 2:
            raise Error(f"{flag}={width} must be even: the LSTM listener reads both ways.")
        if self.layers > 1 and {self.arch, self._listens_with} <= {"linear", "detector"}:
            raise Error(f"--layers={self.layers} needs another --arch than {self.arch}.")
        if self.lengths == "variable" and self.vocab_size < 2:
            raise Error(
                "--lengths=variable needs a --vocab_size of 2 or more: one symbol is the end."
            )
        if -1 < (rate := self.listener_learning_rate) < 0:
            raise Error(f"--listener_learning_rate={rate} must be -1, or at least 0.")
        if self.freeze != "none" and self.generations > 1 and self.method == "ilm":
            raise Error(
                f"--freeze={self.freeze} needs --generations=1 or --method=equal_steps: in "
                "iterated learning, each generation's fresh agents must learn."
            )
        if self._populous and self.generations > 1 and self.method == "ilm":
            raise Error(
                f"--speakers={self.speakers} and --listeners={self.listeners} need "
                "--generations=1, as chances of an update do: a chain has one teacher."
            )
