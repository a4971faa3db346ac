"""The settings of the agents' networks."""

from dataclasses import dataclass
from typing import Any

from emjax.authoring.groups.conditions import plays
from emjax.authoring.groups.messages import Messages
from emjax.support.errors import Error
from emjax.support.settings import Settings, choice, setting


@dataclass(frozen=True, kw_only=True)
class Networks(Settings, section="The agents"):
    """What the networks of every game have."""

    width: int = setting(
        64, "The size of the agents' embeddings and hidden states.", least=1, most=2**20
    )
    init: str = choice(
        "pytorch flax",
        "Whether the weights start with PyTorch's default initial values, or with Flax's.",
    )


@dataclass(frozen=True, kw_only=True)
class Architecture(Messages, Networks, section="The agents"):
    """The networks of a speaker and a listener, which depend on the size of a message too."""

    arch: str = choice(
        "lstm transformer gru linear detector routing",
        "The architecture of the speaker and of the listener. linear has no hidden layer, and "
        "weights of its own for each place of a message. In detector each symbol looks for its own "
        "match in an object, and their order says nothing. In routing each place learns which "
        "one part of an object it is about.",
        default="transformer",
    )
    listener_arch: str = choice(
        "same lstm transformer gru linear detector routing",
        "The listener's architecture, if it differs from the speaker's. With same, both have that "
        "of --arch.",
        applies=plays,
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
    embedding_scale: float = setting(
        1.0,
        "What the initial values of the agents' embeddings are multiplied by. With --init=pytorch "
        "that is their standard deviation.",
    )


@dataclass(frozen=True, kw_only=True)
class SpeakerAttention(Settings, section="The agents"):
    """Whether the speaker attends."""

    attention: str = choice(
        "none speaker",
        "Whether the speaker attends to an object's parts.",
        applies=lambda s: not routes(s, "speaker"),
    )


def listeners_arch(s: Architecture) -> str:
    return s.arch if s.listener_arch == "same" else s.listener_arch


def routes(s: Any, role: str) -> bool:
    """Whether the agent in that role has routes, which take the place of attention."""
    if not isinstance(s, Architecture):
        return False
    return (s.arch if role == "speaker" else listeners_arch(s)) == "routing"


def widths(s: Architecture) -> dict[str, tuple[str, int]]:
    """For each role, the flag that sets its agent's width, and that width."""
    own, shared = s.listener_width, ("--width", s.width)
    return {"speaker": shared, "listener": ("--listener_width", own) if own else shared}


def check_architecture(s: Architecture) -> None:
    flag, width = widths(s)["listener"]
    if listeners_arch(s) == "lstm" and width % 2:
        raise Error(f"{flag}={width} must be even: the LSTM listener reads both ways.")
    if s.layers > 1 and {s.arch, listeners_arch(s)} <= {"linear", "detector", "routing"}:
        raise Error(f"--layers={s.layers} needs another --arch than {s.arch}.")
