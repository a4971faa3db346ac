"""The settings of agents that talk while they act."""

from dataclasses import dataclass
from typing import Any

from emjax.authoring.groups.agents import Networks
from emjax.authoring.groups.messages import Lengths
from emjax.games.senses import POOLINGS
from emjax.support.settings import Settings, adjusted, choice, setting


def _talks(s: Any) -> bool:
    return s.link != "none"


def _has_symbols(s: Any) -> bool:
    return s.link not in ("none", "continuous")


@dataclass(frozen=True, kw_only=True)
class Talk(Lengths, section="The messages"):
    """What is sent in each step, and when and how it is heard."""

    link: str = adjusted(
        default="gumbel",
        choices=("rl", "softmax", "gumbel", "straight_through", "continuous", "none"),
        help="What is sent in training. rl sends samples, which PPO trains. softmax sends whole "
        "distributions. gumbel sends Gumbel-softmax samples, and straight_through sends discrete "
        "samples with their gradient. continuous sends --vocab_size real numbers for each place, "
        "in testing too. With none, nobody hears anything.",
    )
    noise: float = adjusted(applies=_has_symbols)
    lengths: str = adjusted(
        help="With variable, symbol 0 ends a message. An empty one is silence, which nobody hears.",
        applies=_has_symbols,
        needs="a --link with symbols",
    )
    length_cost: float = adjusted(
        help="What an agent pays for each symbol that it says, in the units of its reward, with "
        "--lengths=variable."
    )
    length_cost_steps: int = setting(
        500,
        "The steps in which --length_cost grows from 0, with their square, in each generation. "
        "With 0 it is paid in full from the start.",
        applies=lambda s: s.lengths == "variable" and s.length_cost > 0,
        needs="--length_cost",
    )
    delay: int = setting(
        1,
        "The steps until a message is heard. With 0, the agents speak, hear and act in one step.",
        most=100,
        applies=_talks,
    )
    pooling: str = choice(
        POOLINGS,
        "How a hearer gets the messages of several senders: each apart, their sum, their mean, or "
        "a sum that it weights by attention.",
    )


@dataclass(frozen=True, kw_only=True)
class TeamNetworks(Networks, section="The agents"):
    """The networks of a team, and of its critic."""

    arch: str = choice("gru mlp", "Whether an agent has a memory, or is two layers without one.")
    sharing: str = choice(
        "none all",
        "Whether each agent has its own weights, or all have one set, and know their role.",
    )
    critic: str = choice(
        "joint pooled",
        "What the critic is told. joint is all that the agents see and remember. pooled is what "
        "one agent sees and the sum of what they all see, which suits many agents that are alike.",
    )


@dataclass(frozen=True, kw_only=True)
class PPO(Settings, section="Training"):
    """Proximal policy optimisation, and its evaluation."""

    action_entropy_weight: float = setting(0.3, "The same for the entropy of the actions.")
    epochs: int = setting(2, "How often a step learns from its episodes.", least=1, most=1000)
    minibatches: int = setting(
        2, "The parts into which a step cuts its episodes, for an update each.", least=1, most=4096
    )
    clip_range: float = setting(0.2, "How far PPO lets a probability's ratio move from 1.")
    discount: float = setting(
        0.99, "What a reward is multiplied by for each step until it.", most=1
    )
    gae_lambda: float = setting(0.95, "The λ of generalised advantage estimation.", most=1)
    eval_episodes: int = setting(
        10_000,
        "The episodes of an evaluation: with the messages, muted, scrambled, and on any held-out "
        "meanings.",
        least=2,
        most=10**7,
        section="What is recorded",
    )
