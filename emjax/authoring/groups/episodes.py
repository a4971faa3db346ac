"""The settings of agents that talk while they act."""

from dataclasses import dataclass
from typing import Any

from emjax import environments
from emjax.authoring.groups.agents import Networks
from emjax.authoring.groups.conditions import gives_meanings
from emjax.authoring.groups.messages import Lengths
from emjax.games.senses import POOLINGS
from emjax.support.settings import Settings, adjusted, choice, setting
from emjax.support.source_code import names_read


def goes_by_name(kind: type) -> bool:
    """Whether the environment of this class is the one that --environment names."""
    return "environment" in names_read(kind, ["make_environment"])


def _talks(s: Any) -> bool:
    return s.link != "none"


def _has_symbols(s: Any) -> bool:
    return s.link not in ("none", "continuous")


@dataclass(frozen=True, kw_only=True)
class World(Settings, section="The game"):
    """The environment, and how its episodes are played."""

    environment: str = setting(
        "switch_riddle",
        f"One of {', '.join(environments.BUILT_IN)}, or the name of one of JaxMARL's.",
        applies=lambda s: goes_by_name(type(s)),
    )
    environment_options: str = setting(
        "",
        "Options for that environment, as in 'max_steps=30 vision=2'. JaxMARL's make gets them.",
        applies=lambda s: goes_by_name(type(s)),
        needs="an environment that --environment names",
        optional=True,
    )
    players: int = setting(
        3,
        "The agents in the switch riddle.",
        least=2,
        most=environments.MOST_AGENTS,
        applies=lambda s: goes_by_name(type(s)) and s.environment == "switch_riddle",
        needs="--environment=switch_riddle",
    )
    items: int = setting(
        4,
        "The items in Trade Comm.",
        least=2,
        most=256,
        applies=lambda s: s.environment == "trade_comm",
        needs="--environment=trade_comm",
    )
    horizon: int = setting(
        0,
        "The most steps of an episode. 0 means as many as the environment allows.",
        most=environments.MOST_STEPS,
    )
    idle: str = setting(
        "",
        "Agents that always take their first legal action, as in alice+bob. That closes a channel "
        "which the environment has of its own.",
        optional=True,
    )


@dataclass(frozen=True, kw_only=True)
class TeamLanguage(Settings, section="What is recorded"):
    """Whose messages are a run's language."""

    language_of: str = setting(
        "",
        "The agent whose messages are the language and the dictionary, if not the first.",
        optional=True,
    )
    language_steps: int = setting(
        0,
        "How many of that agent's messages make up its name for a meaning. 0 means as many as it "
        "sends in the episode where it sends the fewest.",
        most=environments.MOST_STEPS,
        applies=gives_meanings,
        needs="a class with meanings()",
    )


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
        "Whether each agent has its own weights, or all have one set. A gru is told its role.",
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
