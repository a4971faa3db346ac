"""The settings of the messages, and of how they are sent."""

from dataclasses import dataclass

from emjax.authoring.groups.conditions import is_relaxed, plays
from emjax.support.errors import Error
from emjax.support.settings import Settings, choice, setting

_GUMBEL = "--link=gumbel or straight_through"


@dataclass(frozen=True, kw_only=True)
class Messages(Settings, section="The messages"):
    """The size of a message, and the channel that it goes through."""

    vocab_size: int = setting(16, "Symbols in the vocabulary.", least=1, most=2**20)
    message_length: int = setting(
        2,
        "The number of symbols in a message. With --lengths=variable, it is the most.",
        least=1,
        most=128,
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
        applies=is_relaxed,
        needs=_GUMBEL,
    )
    cooling_steps: int = setting(
        0,
        "The steps in which Gumbel-softmax's temperature moves geometrically from --temperature "
        "to --final_temperature. With 0 it stays as it starts.",
        applies=is_relaxed,
        needs=_GUMBEL,
    )
    final_temperature: float = setting(
        0.5,
        "Gumbel-softmax's temperature after --cooling_steps.",
        least=1e-3,
        applies=lambda s: is_relaxed(s) and s.cooling_steps > 0,
        needs=f"--cooling_steps and {_GUMBEL}",
    )


@dataclass(frozen=True, kw_only=True)
class Lengths(Messages, section="The messages"):
    """Messages that may end early."""

    lengths: str = choice(
        "fixed variable",
        "Whether all messages have one length. With variable, symbol 0 ends a message, which may "
        "then be empty.",
    )
    length_cost: float = setting(
        0.0,
        "What each symbol of a message costs the speaker, with --lengths=variable.",
        applies=lambda s: plays(s) and s.lengths == "variable",
        needs="--lengths=variable",
    )


@dataclass(frozen=True, kw_only=True)
class Probabilities(Settings, section="What is recorded"):
    """Whether a language has more than the likeliest messages."""

    keep_probabilities: bool = setting(
        False,
        "Keep the speaker's probability of every message for every meaning in each language, "
        "where your metrics() can read them.",
        sweepable=False,
    )


def check_lengths(s: Lengths) -> None:
    if s.lengths == "variable" and s.vocab_size < 2:
        raise Error("--lengths=variable needs a --vocab_size of 2 or more: one symbol is the end.")
