"""Agents that talk while they act, in any environment with JaxMARL's interface."""

import copy
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import jax
import numpy as np
import optax

from emjax import environments, terms
from emjax.agents.actors import Actor, Critic
from emjax.catalog import parts
from emjax.catalog.flags import Flags
from emjax.catalog.signalling import Signalling
from emjax.catalog.sources import Source
from emjax.digests import digest
from emjax.environments import jaxmarl
from emjax.environments.adapter import MOST_AGENTS, Adapter, Hearing
from emjax.errors import Error
from emjax.games.episodes import RETURNS, Episodic
from emjax.interaction import Language
from emjax.learners.learner import Learner
from emjax.learners.play import Play
from emjax.learners.proximal import Proximal
from emjax.readers.objects import Legend
from emjax.settings import choice, like, setting
from emjax.user_code import names_read_by

_BUILT_IN = ("switch_riddle", "tiny_hanabi", "matrix_game", "trade_comm")
_MOST_STEPS = 10_000
_KEPT = """
    eval_every precision width init vocab_size message_length noise link temperature cooling_steps
    final_temperature batch_size optimizer learning_rate schedule clip_norm entropy_weight
    entropy_cooling_steps steps stop_at init_from init_agents init_where freeze
"""


def _goes_by_name(s: "Episodes") -> bool:
    """A user's own `make_environment` may still call the built-in one, or read the setting."""
    return _calls_built_in(type(s)) or "environment" in names_read_by(
        type(s).make_environment, type(s)
    )


def _calls_built_in(kind: type["Episodes"]) -> bool:
    own = kind.make_environment
    return own is Episodes.make_environment or "make_environment" in names_read_by(own, kind)


def _unlike(name: str, taken: Collection[str]) -> str:
    """`name`, with as many underscores after it as make it none of those that are `taken`."""
    return _unlike(f"{name}_", taken) if name in taken else name


def _talks(s: "Episodes") -> bool:
    return s.link != "none"


@dataclass(frozen=True, eq=False)
class NoObjects(Source):
    """An environment makes its own episodes, so there is nothing to split."""

    decides = ("meanings", "arrays", "game", "split", "speaker", "listener", "matching")

    def meanings(self) -> np.ndarray:
        return np.zeros((1, 1), np.int32)


@dataclass(frozen=True, kw_only=True)
class Episodes(Signalling):
    """Train agents that talk while they act, and find out whether anyone listens."""

    name = "episodes"
    without = frozenset(Flags.specs()) - set(_KEPT.split())
    headline: ClassVar = {
        "reward": "reward",
        "reward_muted": "muted",
        "reward_scrambled": "scrambled",
        "consistency": "consistency",
        "influence": "influence",
    }
    extras: ClassVar = {
        "cut_short": "cut short",
        "reached": "reached",
        "steps_to_reach": "steps to reach",
    }
    results = ("generation", *headline, *extras)
    held_out = "reward"
    plotted = RETURNS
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

    environment: str = setting(
        "switch_riddle",
        f"One of {', '.join(_BUILT_IN)}, or the name of one of JaxMARL's.",
        applies=_goes_by_name,
    )
    players: int = setting(
        3,
        "The agents in the switch riddle.",
        least=2,
        most=MOST_AGENTS,
        applies=lambda s: _goes_by_name(s) and s.environment == "switch_riddle",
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
        most=_MOST_STEPS,
    )
    idle: str = setting(
        "",
        "Agents that always take their first legal action, as in alice+bob. That closes a channel "
        "which the environment has of its own.",
        optional=True,
    )
    sharing: str = choice(
        "none all",
        "Whether each agent has its own weights, or all have one set, and know their role.",
    )
    link: str = like(
        Flags,
        "link",
        default="gumbel",
        choices=("rl", "softmax", "gumbel", "straight_through", "none"),
        help="What is sent in training. rl sends samples, which PPO trains. softmax sends whole "
        "distributions. gumbel sends Gumbel-softmax samples, and straight_through sends discrete "
        "samples with their gradient. With none, nobody hears anything.",
    )
    noise: float = like(Flags, "noise", applies=_talks)
    batch_size: int = like(
        Flags, "batch_size", default=128, help="The episodes of a training step."
    )
    entropy_weight: float = like(Flags, "entropy_weight", default=0.02)
    action_entropy_weight: float = setting(0.3, "The same for the entropy of the actions.")
    entropy_cooling_steps: int = like(
        Flags,
        "entropy_cooling_steps",
        help="The steps in which both entropy weights fall linearly to 0. With 0 they stay.",
        applies=lambda s: True,
    )
    stop_at: float = like(
        Flags,
        "stop_at",
        help="A run ends at the first evaluation with this reward or more. 0 means never.",
        least=-3e38,
        most=3e38,
    )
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
        "The episodes of an evaluation, with the messages, muted and scrambled.",
        least=2,
        most=10**7,
    )

    width: int = 32
    vocab_size: int = 16
    message_length: int = 1
    learning_rate: float = 2e-3
    clip_norm: float = 0.5
    steps: int = 1000

    def make_environment(self) -> Any:
        """It has agents, action_space(name), reset(key) and step_env(key, state, actions)."""
        own = {
            "switch_riddle": environments.SwitchRiddle(self.players),
            "tiny_hanabi": environments.TinyHanabi(),
            "matrix_game": environments.MatrixGame(),
            "trade_comm": environments.TradeComm(self.items),
        }
        return own.get(self.environment) or jaxmarl.make(self.environment, _BUILT_IN)

    def hearing(self) -> Hearing | None:
        """Who hears whom, as a function of the state, or None to leave that to the environment."""
        return None

    def object_source(self) -> Source:
        return NoObjects(origin="the environment")

    def rules(self) -> Episodic:
        adapter = self._adapter()
        return Episodic(
            adapter=adapter,
            horizon=self._horizon(adapter),
            message_shape=(self.message_length, self.vocab_size),
            critic=self._critic(),
            talks=_talks(self),
            discount=self.discount,
            gae_lambda=self.gae_lambda,
            eval_episodes=self.eval_episodes,
        )

    def roles(self) -> dict[str, str]:
        names = self._adapter().agents
        own = (
            x if x.isidentifier() else _unlike(f"agent_{at}", names) for at, x in enumerate(names)
        )
        return (
            dict.fromkeys(names, "shared")
            if self.sharing == "all"
            else dict(zip(names, own, strict=True))
        )

    def agents(self) -> dict[str, Any]:
        adapter = self._adapter()
        actor = Actor(max(adapter.actions), self.vocab_size, self.message_length, self.width)
        critic = Critic(len(adapter.agents), self.width)
        return dict.fromkeys(self._part("roles").values(), actor) | {self._critic(): critic}

    def _critic(self) -> str:
        return _unlike("critic", self._adapter().agents)

    def play(self) -> Play:
        return self._part("rules").relive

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
        """A schedule counts updates, of which a step has several."""
        longer = copy.copy(self)
        vars(longer)["steps"] = self.steps * self.epochs * self.minibatches
        return parts.transformation(longer, listens=False)

    def metrics(self) -> dict[str, Any]:
        return {}

    @classmethod
    def fitted_defaults(cls, given: Mapping[str, Any]) -> dict[str, Any]:
        """Each built-in environment has the messages of its rules, and a budget that suits it."""
        specs = cls.specs()
        if not _calls_built_in(cls):
            return {}
        items = given.get("items", specs["items"].default)
        by_name: dict[str, dict[str, Any]] = {
            "switch_riddle": {"vocab_size": 2, "sharing": "all"},
            "tiny_hanabi": {"link": "none", "action_entropy_weight": 1.0},
            "matrix_game": {"vocab_size": 4, "link": "rl"},
            "trade_comm": {"vocab_size": items, "batch_size": 256},
        }
        found = by_name.get(given.get("environment", specs["environment"].default), {})
        return {n: x for n, x in found.items() if specs[n].default == Episodes.specs()[n].default}

    def _adapter(self) -> Adapter:
        """Each copy has its own, since an environment may hold that copy's traced settings."""
        if "_adapted" not in vars(self):
            idle = [name.strip() for name in self.idle.split("+") if name]
            vars(self)["_adapted"] = Adapter(
                self._part("make_environment"), self._part("hearing"), idle
            )
        return vars(self)["_adapted"]

    def _horizon(self, adapter: Adapter) -> int:
        if not 0 < (steps := self.horizon or adapter.max_steps) <= _MOST_STEPS:
            name = type(adapter.environment).__name__
            raise Error(
                f"Give --horizon, the most steps of an episode. {name} has no `max_steps` "
                f"up to {_MOST_STEPS:,}."
            )
        return int(steps)

    def _learner_of(self, *arguments: Any, **options: Any) -> Learner:
        return Proximal(*arguments, **options, epochs=self.epochs, minibatches=self.minibatches)

    def _what_agents_compute(self, agents: Collection[str]) -> str:
        """They know their environment, how far an episode has come, and who can act and talk."""
        adapter = self._adapter()
        world = self.environment, self.players, self.items, self.sharing, sorted(adapter.idle)
        return digest(
            [super()._what_agents_compute(agents), world, self._horizon(adapter), self.link]
        )

    def check(self) -> None:
        self._horizon(self._adapter())
        if self.batch_size % self.minibatches:
            raise Error(
                f"--minibatches={self.minibatches} must divide --batch_size={self.batch_size}."
            )
        super().check()

    def legend(self) -> Legend:
        adapter = self._adapter()
        numbers: Any = range(self._horizon(adapter)), range(max(adapter.actions))
        return Legend(["agent", "step", "action"], [list(adapter.agents), *numbers])

    def finish(self, language: Language) -> Language:
        """Without the steps after an episode's end."""
        kept = language.trials["episode_is_playing"].ravel()
        meanings, messages, holdout = (x[kept] for x in language[:3])
        return Language(meanings, messages, holdout, language.trials)

    def _language_to_try(self, key: jax.Array) -> Language:
        learner, data = self._learner(), self.data()
        return jax.device_get(jax.jit(lambda: learner.language(learner.init(key, data), data))())
