"""Agents that talk while they act, in any environment with JaxMARL's interface."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import optax

import emjax
from emjax import agents, environments, games, learners, terms
from emjax.authoring import toolkit as extend
from emjax.authoring.toolkit import groups, parts, sources

_HEADLINE = {
    "reward": "reward",
    "reward_muted": "muted",
    "reward_scrambled": "scrambled",
    "consistency": "consistency",
    "influence": "influence",
}
_OF_MEANINGS = {
    "holdout_reward": "held out",
    "val_reward": "validation",
    "topsim": "TopSim",
}
_EXTRAS = {
    "mean_length": "length",
    "dictionary_score": "dictionary",
    "cut_short": "cut short",
    "cross_play": "cross-play",
    "agreement": "agreement",
    "reached": "reached",
    "steps_to_reach": "steps to reach",
}
_OWN_CURVES = "batch_reward", "policy_loss", "value_loss", "entropy_bonus", "team_loss"

# What the presets of each benchmark share. All presets were chosen on seeds from 100.
_CROWD = {
    "sharing": "all",
    "critic": "pooled",
    "pooling": "sum",
    "delay": 0,
    "width": 64,
    "batch_size": 16,
    "epochs": 1,
    "schedule": "cosine",
    "learning_rate": 0.003,
    "gae_lambda": 0.7,
    "entropy_weight": 0.0,
    "eval_episodes": 4000,
}
# Under a low discount, a car gains by putting off a crash, and so it learns to park.
_JUNCTION = _CROWD | {"arch": "mlp", "vocab_size": 32, "discount": 0.95, "gae_lambda": 0.5}
# A warm gradient still reaches a speaker that is sure, and can part two cells with one symbol.
_WARM = {"link": "straight_through", "temperature": 4.0}
# With one symbol, some seeds stay below a success of 0.99.
_EASY = {
    "message_length": 3,
    "vocab_size": 16,
    "batch_size": 32,
    "learning_rate": 0.002,
    "discount": 0.9,
    "gae_lambda": 0.7,
    "entropy_cooling_steps": 1500,
}
_HARD = {"vocab_size": 64, "discount": 0.98, "action_entropy_weight": 0.35}
_PREY = _CROWD | {
    "message_length": 4,
    "vocab_size": 8,
    "link": "straight_through",
    "temperature": 2.0,
    "discount": 0.95,
    "action_entropy_weight": 0.1,
}


def _benchmark(environment: str, flags: dict[str, Any], steps: int) -> dict[str, Any]:
    """A preset whose entropy bonus cools in good time, and which is evaluated four times."""
    budget = {"steps": steps, "entropy_cooling_steps": steps * 4 // 5, "eval_every": steps // 4}
    return {environment: budget | flags | {"environment": environment}}


_WITH_MEANINGS: dict[str, Any] = {
    "applies": groups.gives_meanings,
    "needs": "a class with meanings()",
}


def _unlike(name: str, taken: Collection[str]) -> str:
    """`name`, with as many underscores after it as make it none of those that are `taken`."""
    return _unlike(f"{name}_", taken) if name in taken else name


@dataclass(frozen=True, kw_only=True)
class Episodes(
    groups.StartingPoint,
    groups.TeamLanguage,
    groups.Chain,
    groups.Teams,
    groups.PPO,
    groups.Entropy,
    groups.Optimizer,
    groups.Talk,
    groups.TeamNetworks,
    groups.HeldOutShare,
    groups.Sampling,
    groups.World,
    extend.WithMeanings,
):
    """Train agents that talk while they act, and find out whether anyone listens."""

    name = "episodes"
    columns = extend.ResultColumns(
        results=("generation", *_HEADLINE, *_EXTRAS, "team_steps", "end_to_end_steps"),
        headline=_HEADLINE,
        extras=_EXTRAS,
        held_out="reward",
        plotted=("reward", "reward_muted", "reward_scrambled"),
        of_objects=extend.ResultColumns(
            results=(*_OF_MEANINGS, "posdis", "bosdis"),
            extras=_OF_MEANINGS,
            held_out="holdout_reward",
            plotted=("holdout_reward",),
            metrics=extend.OF_ALL_MEANINGS,
        ),
    )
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
        **_benchmark("junction_easy", _JUNCTION | _WARM | _EASY, 1500),
        **_benchmark("junction_medium", _JUNCTION | _WARM, 4000),
        **_benchmark("junction_hard", _JUNCTION | _HARD, 6000),
        **_benchmark("prey_easy", _PREY | {"batch_size": 32}, 6000),
        **_benchmark("prey_medium", _PREY, 4000),
    }

    holdout: str = extend.adjusted(
        help="Which meanings are held out: random ones, classes, which are all with some values of "
        "the first attribute, combinations of values that are each trained on, or none.",
        **_WITH_MEANINGS,
    )
    holdout_fraction: float = extend.adjusted(
        applies=lambda s: groups.gives_meanings(s) and s.holdout != "none",
        needs="a class with meanings(), and another --holdout than none",
    )
    validation_fraction: float = extend.adjusted(
        help="The share of the training meanings that is set aside to choose settings on, which "
        "adds val_reward.",
        **_WITH_MEANINGS,
    )
    frequencies: str = extend.adjusted(
        help="How often each meaning is dealt in training: uniform, or zipf, by their order.",
        **_WITH_MEANINGS,
    )
    lesson_fraction: float = extend.adjusted(
        help="In iterated learning, the share of the training meanings whose episodes a new team "
        "imitates. Without meanings, it is a share of the last team's episodes."
    )
    supervised_steps: int = extend.adjusted(
        default=200, help="In iterated learning, the steps in which a new team imitates the last."
    )
    entropy_weight: float = extend.adjusted(
        default=0.02, applies=lambda s: s.link not in ("softmax", "continuous")
    )
    batch_size: int = extend.adjusted(default=128, help="The episodes of a training step.")
    entropy_cooling_steps: int = extend.adjusted(
        help="The steps in which both entropy weights fall linearly to 0. With 0 they stay.",
        applies=lambda s: True,
    )
    stop_at: float = extend.adjusted(
        help="A run ends at the first evaluation with this reward or more. 0 means never.",
        least=-3e38,
        most=3e38,
    )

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
        sizes = {"players": self.players, "items": self.items}
        return environments.named(self.environment, self.environment_options, **sizes)

    @extend.hook(
        "a function of the environment's state that gives [hearers, senders], or None",
        lambda x: x is None or (callable(x) and not isinstance(x, type)),
    )
    def hearing(self) -> Any:
        """Who hears whom, as a function of the state, or None to leave that to the environment."""
        return None

    def object_source(self) -> sources.Source:
        return sources.of_meanings(self)

    def rules(self) -> games.Episodic:
        idle = [name.strip() for name in self.idle.split("+") if name]
        attributes = 0 if (meanings := self.meanings()) is None else np.shape(meanings)[1]
        adapter = environments.Adapter(self.make_environment(), self.hearing(), idle, attributes)
        if not 0 < (horizon := self.horizon or adapter.max_steps) <= environments.MOST_STEPS:
            name = type(adapter.environment).__name__
            raise emjax.Error(
                f"Give --horizon, the most steps of an episode. {name} "
                f"has no `max_steps` up to {environments.MOST_STEPS:,}."
            )
        return games.Episodic(
            adapter=adapter,
            horizon=int(horizon),
            message_shape=(self.message_length, self.vocab_size),
            critic=_unlike("critic", adapter.agents),
            pooled_critic=self.critic == "pooled",
            talks=self.link != "none",
            delay=self.delay,
            pooling=self.pooling,
            length_cost=self.length_cost,
            cost_steps=self.length_cost_steps,
            discount=self.discount,
            gae_lambda=self.gae_lambda,
            eval_episodes=self.eval_episodes,
            language_of=self.language_of,
            language_steps=self.language_steps,
            taken={*self.columns.all_names(), *_OWN_CURVES, *extend.specs_of(type(self))},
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
        rules, adapter = self.rules(), self.rules().adapter
        sizes = max(adapter.actions), self.vocab_size, self.message_length, self.width
        actor = (
            agents.Actor(*sizes)
            if self.arch == "gru"
            else agents.MemorylessActor(*sizes, max(adapter.features))
        )
        is_pooled, count = self.critic == "pooled", len(rules.roles)
        critic = agents.PooledCritic(self.width) if is_pooled else agents.Critic(count, self.width)
        return dict.fromkeys(self.roles().values(), actor) | {rules.critic: critic}

    def channel(self) -> emjax.channels.Channel:
        return parts.channel(self)

    def play(self) -> Any:
        return self.rules().relive

    def terms(self) -> dict[str, Any]:
        channel, cooling = self.channel(), self.entropy_cooling_steps
        bonuses = {"actions": terms.EntropyBonus(self.action_entropy_weight, cooling, turn=0)}
        if not channel.continuous:
            bonuses["messages"] = terms.EntropyBonus(self.entropy_weight, cooling, turn=1)
        return {
            "policy_loss": terms.ClippedPolicy(self.clip_range),
            "value_loss": terms.value_loss,
            "entropy_bonus": terms.Sum(bonuses),
        }

    def transformation(self, agent: str) -> optax.GradientTransformation:
        return parts.transformation(self, self.learning_rate, self.epochs * self.minibatches)

    def phases(self, learner: emjax.Learner) -> list[emjax.Phase]:
        proximal = learners.Proximal.of(learner, self.epochs, self.minibatches)
        players: Any = proximal
        if self.members > 1:
            players = learners.Population(
                proximal,
                sizes=dict.fromkeys(learner.game.roles, self.members),
                match=self.matching(),
                graph=parts.graph(self, self.members),
            )
        return extend.generations.phases(self, proximal, players, epochs=1, minibatches=1)

    def check(self) -> None:
        self.rules().check()
        groups.check_lengths(self)
        if self.lengths == "variable" and self.length_cost and not self.channel().draws_symbols:
            raise emjax.Error(
                "--length_cost needs a channel that draws its symbols, so that agents try silence: "
                "--link=gumbel, straight_through or rl."
            )
        extend.generations.check(self)
        if self.members > 1 and groups.is_iterated(self):
            raise emjax.Error(
                f"--members={self.members} needs --generations=1: a chain has one teacher."
            )
        if self.batch_size % self.minibatches:
            raise emjax.Error(
                f"--minibatches={self.minibatches} must divide --batch_size={self.batch_size}."
            )

    @classmethod
    def complete(cls, given: dict[str, Any]) -> dict[str, Any]:
        return sources.without_table(cls, given)

    @classmethod
    def fitted_defaults(cls, given: Mapping[str, Any]) -> dict[str, Any]:
        """Each built-in environment has the messages of its rules, and a budget that suits it."""
        specs = extend.specs_of(cls)
        if not groups.goes_by_name(cls):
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
