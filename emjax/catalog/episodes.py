"""Agents that talk while they act, in any environment with JaxMARL's interface."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import optax

import emjax
from emjax import agents, environments, games, learners, terms
from emjax.authoring import toolkit as extend
from emjax.authoring.toolkit import groups, parts

_BUILT_IN = ("switch_riddle", "tiny_hanabi", "matrix_game", "trade_comm")
_MOST_STEPS = 10_000
_HEADLINE = {
    "reward": "reward",
    "reward_muted": "muted",
    "reward_scrambled": "scrambled",
    "consistency": "consistency",
    "influence": "influence",
}


def _goes_by_name(kind: type) -> bool:
    """Whether the environment of this class is the one that --environment names."""
    return "environment" in extend.names_read(kind, ["make_environment"])


def _unlike(name: str, taken: Collection[str]) -> str:
    """`name`, with as many underscores after it as make it none of those that are `taken`."""
    return _unlike(f"{name}_", taken) if name in taken else name


@dataclass(frozen=True, kw_only=True)
class _World(extend.Settings, section="The game"):
    """The environment, and how its episodes are played."""

    environment: str = extend.setting(
        "switch_riddle",
        f"One of {', '.join(_BUILT_IN)}, or the name of one of JaxMARL's.",
        applies=lambda s: _goes_by_name(type(s)),
    )
    players: int = extend.setting(
        3,
        "The agents in the switch riddle.",
        least=2,
        most=environments.MOST_AGENTS,
        applies=lambda s: _goes_by_name(type(s)) and s.environment == "switch_riddle",
        needs="--environment=switch_riddle",
    )
    items: int = extend.setting(
        4,
        "The items in Trade Comm.",
        least=2,
        most=256,
        applies=lambda s: s.environment == "trade_comm",
        needs="--environment=trade_comm",
    )
    horizon: int = extend.setting(
        0,
        "The most steps of an episode. 0 means as many as the environment allows.",
        most=_MOST_STEPS,
    )
    idle: str = extend.setting(
        "",
        "Agents that always take their first legal action, as in alice+bob. That closes a channel "
        "which the environment has of its own.",
        optional=True,
    )


@dataclass(frozen=True, kw_only=True)
class _Team(extend.Settings, section="The agents"):
    """Whose weights are whose."""

    sharing: str = extend.choice(
        "none all",
        "Whether each agent has its own weights, or all have one set, and know their role.",
    )


@dataclass(frozen=True, kw_only=True)
class _Proximal(extend.Settings, section="Training"):
    """Proximal policy optimisation, and its evaluation."""

    action_entropy_weight: float = extend.setting(0.3, "The same for the entropy of the actions.")
    epochs: int = extend.setting(
        2, "How often a step learns from its episodes.", least=1, most=1000
    )
    minibatches: int = extend.setting(
        2, "The parts into which a step cuts its episodes, for an update each.", least=1, most=4096
    )
    clip_range: float = extend.setting(0.2, "How far PPO lets a probability's ratio move from 1.")
    discount: float = extend.setting(
        0.99, "What a reward is multiplied by for each step until it.", most=1
    )
    gae_lambda: float = extend.setting(0.95, "The λ of generalised advantage estimation.", most=1)
    eval_episodes: int = extend.setting(
        10_000,
        "The episodes of an evaluation, with the messages, muted and scrambled.",
        least=2,
        most=10**7,
        section="What is recorded",
    )


@dataclass(frozen=True, kw_only=True)
class Episodes(
    groups.StartingPoint,
    _Proximal,
    groups.Entropy,
    groups.Optimizer,
    groups.Messages,
    _Team,
    groups.Networks,
    _World,
    extend.Experiment,
):
    """Train agents that talk while they act, and find out whether anyone listens."""

    name = "episodes"
    columns = extend.ResultColumns(
        results=("generation", *_HEADLINE),
        headline=_HEADLINE,
        held_out="reward",
        plotted=("reward", "reward_muted", "reward_scrambled"),
    ).adding(cut_short="cut short", reached="reached", steps_to_reach="steps to reach")
    # These, and the defaults, were chosen on seeds 100 to 103.
    presets: ClassVar = {
        "speaker_listener": {
            "environment": "MPE_simple_speaker_listener_v4",
            "idle": "speaker_0",
            "vocab_size": 8,
            "batch_size": 32,
            "entropy_weight": 0.002,
            "action_entropy_weight": 0.05,
            "discount": 0.9,
            "gae_lambda": 0.8,
            "steps": 2500,
        },
    }

    link: str = extend.adjusted(
        default="gumbel",
        choices=("rl", "softmax", "gumbel", "straight_through", "none"),
        help="What is sent in training. rl sends samples, which PPO trains. softmax sends whole "
        "distributions. gumbel sends Gumbel-softmax samples, and straight_through sends discrete "
        "samples with their gradient. With none, nobody hears anything.",
    )
    noise: float = extend.adjusted(applies=lambda s: s.link != "none")
    batch_size: int = extend.adjusted(default=128, help="The episodes of a training step.")
    entropy_cooling_steps: int = extend.adjusted(
        help="The steps in which both entropy weights fall linearly to 0. With 0 they stay.",
    )
    stop_at: float = extend.adjusted(
        help="A run ends at the first evaluation with this reward or more. 0 means never.",
        least=-3e38,
        most=3e38,
    )

    entropy_weight: float = 0.02
    width: int = 32
    vocab_size: int = 16
    message_length: int = 1
    learning_rate: float = 2e-3
    clip_norm: float = 0.5
    steps: int = 1000

    @extend.hook(
        "an environment, with agents, action_space, reset and step_env", lambda x: x is not None
    )
    def make_environment(self) -> Any:
        """An object with agents, action_space(name), reset(key), step_env(key, state, actions)."""
        own = {
            "switch_riddle": environments.SwitchRiddle(self.players),
            "tiny_hanabi": environments.TinyHanabi(),
            "matrix_game": environments.MatrixGame(),
            "trade_comm": environments.TradeComm(self.items),
        }
        return own.get(self.environment) or environments.from_jaxmarl(self.environment, _BUILT_IN)

    @extend.hook(
        "a function of the environment's state that gives [hearers, senders], or None",
        lambda x: x is None or (callable(x) and not isinstance(x, type)),
    )
    def hearing(self) -> Any:
        """Who hears whom, as a function of the state, or None to leave that to the environment."""
        return None

    def rules(self) -> games.Episodic:
        idle = [name.strip() for name in self.idle.split("+") if name]
        adapter = environments.Adapter(self.make_environment(), self.hearing(), idle)
        if not 0 < (horizon := self.horizon or adapter.max_steps) <= _MOST_STEPS:
            name = type(adapter.environment).__name__
            raise emjax.Error(
                f"Give --horizon, the most steps of an episode. {name} "
                f"has no `max_steps` up to {_MOST_STEPS:,}."
            )
        return games.Episodic(
            adapter=adapter,
            horizon=int(horizon),
            message_shape=(self.message_length, self.vocab_size),
            critic=_unlike("critic", adapter.agents),
            talks=self.link != "none",
            discount=self.discount,
            gae_lambda=self.gae_lambda,
            eval_episodes=self.eval_episodes,
        )

    def roles(self) -> dict[str, str]:
        names = self.rules().roles
        if self.sharing == "all":
            return dict.fromkeys(names, "shared")
        return {
            x: x if x.isidentifier() else _unlike(f"agent_{at}", names)
            for at, x in enumerate(names)
        }

    def agents(self) -> dict[str, Any]:
        rules, sizes = self.rules(), (self.vocab_size, self.message_length, self.width)
        actor = agents.Actor(max(rules.adapter.actions), *sizes)
        critic = agents.Critic(len(rules.roles), self.width)
        return dict.fromkeys(self.roles().values(), actor) | {rules.critic: critic}

    def channel(self) -> emjax.channels.Channel:
        return parts.channel(self)

    def play(self) -> Any:
        return self.rules().relive

    def terms(self) -> dict[str, Any]:
        weights = self.action_entropy_weight, self.entropy_weight
        bonuses = {
            name: terms.EntropyBonus(weights[turn], self.entropy_cooling_steps, turn)
            for turn, name in enumerate(("actions", "messages"))
        }
        return {
            "policy_loss": terms.ClippedPolicy(self.clip_range),
            "value_loss": terms.value_loss,
            "entropy_bonus": terms.Sum(bonuses),
        }

    def transformation(self, agent: str) -> optax.GradientTransformation:
        return parts.transformation(self, self.learning_rate, self.epochs * self.minibatches)

    def phases(self, learner: emjax.Learner) -> list[emjax.Phase]:
        proximal = learners.Proximal.of(learner, self.epochs, self.minibatches)
        return [emjax.Phase(proximal, self.steps, generation=1, name="end_to_end")]

    def check(self) -> None:
        self.rules().adapter.check()
        if self.batch_size % self.minibatches:
            raise emjax.Error(
                f"--minibatches={self.minibatches} must divide --batch_size={self.batch_size}."
            )

    @classmethod
    def fitted_defaults(cls, given: Mapping[str, Any]) -> dict[str, Any]:
        """Each built-in environment has the messages of its rules, and a budget that suits it."""
        specs = extend.specs_of(cls)
        if not _goes_by_name(cls):
            return {}
        items = given.get("items", specs["items"].default)
        by_name: dict[str, dict[str, Any]] = {
            "switch_riddle": {"vocab_size": 2, "sharing": "all"},
            "tiny_hanabi": {"link": "none", "action_entropy_weight": 1.0},
            "matrix_game": {"vocab_size": 4, "link": "rl"},
            "trade_comm": {"vocab_size": items, "batch_size": 256},
        }
        found = by_name.get(given.get("environment", specs["environment"].default), {})
        usual = extend.specs_of(Episodes)
        return {n: x for n, x in found.items() if specs[n].default == usual[n].default}
