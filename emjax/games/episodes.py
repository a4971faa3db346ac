"""A game of several steps, in which agents talk while they act in an environment."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from emjax.agents.actors import Attending
from emjax.channels import Channel
from emjax.environments import wording
from emjax.environments.adapter import Adapter
from emjax.games.evaluation.episodes import EpisodicEvaluation
from emjax.games.experience import Experience, estimates, is_valued
from emjax.games.rules import AnyRules
from emjax.games.senses import POOLINGS, RULED_OUT, Actors
from emjax.games.splits import Pool
from emjax.games.unrolling import Deal, Step, Unrolling
from emjax.interaction import Batch, Interaction, Turn
from emjax.losses import length_log_prob
from emjax.support.errors import Error


@dataclass(frozen=True, eq=False, kw_only=True)
class Episodic(AnyRules):
    """Each agent of the environment is a role. One more agent predicts their returns.

    If the `adapter` takes meanings, each episode is dealt one, and they are split as in any game.

    Attributes:
        horizon: the most steps of an episode.
        message_shape: (length, vocab).
        critic: the name of that agent.
        pooled_critic: whether it is told what each agent sees, and takes them all to be alike.
        talks: false if nobody hears anything.
        delay: the steps until a message is heard.
        pooling: how a hearer gets the messages of several senders.
        length_cost: what an agent pays for each symbol that is heard, if messages can end.
        cost_steps: the training steps in which that cost grows from 0.
        discount, gae_lambda: of generalised advantage estimation.
        eval_episodes: those of an evaluation, under each of its conditions.
        language_of: the agent whose messages are the language. By default it is the first.
        language_steps: the most of its messages that count, or 0 for those that all episodes have.
        taken: names that the numbers in the environment's `info` cannot have as columns.
    """

    adapter: Adapter
    horizon: int
    message_shape: tuple[int, int]
    critic: str = "critic"
    pooled_critic: bool = False
    talks: bool = True
    delay: int = 1
    pooling: str = "apart"
    length_cost: Any = 0.0
    cost_steps: int = 0
    discount: Any = 0.99
    gae_lambda: Any = 0.95
    eval_episodes: int = 10_000
    language_of: str = ""
    language_steps: int = 0
    taken: Collection[str] = ()

    has_episodes = True

    def __post_init__(self) -> None:
        if self.pooling not in POOLINGS:
            raise Error(f"pooling={self.pooling!r} is unknown: choose from {', '.join(POOLINGS)}.")
        if self.language_of not in ("", *self.roles):
            agents = ", ".join(self.roles)
            raise Error(f"--language_of={self.language_of} is none of the agents {agents}.")

    @property
    def evaluation(self) -> EpisodicEvaluation:
        return EpisodicEvaluation(self)

    @property
    def surroundings(self) -> Any:
        """The agents know their environment, the time that is left, and who acts and talks."""
        world = type(self.adapter.environment).__name__, sorted(self.adapter.idle), self.horizon
        return *world, self.talks, self.delay, self.pooling

    @property
    def must_agree_in(self) -> dict[str, Any]:
        adapter = self.adapter
        return {
            "agents": adapter.agents,
            "observations": adapter.features,
            "actions": adapter.actions,
            "--horizon": self.horizon,
            "--message_length and --vocab_size": self.message_shape,
            "--pooling": self.pooling,
        }

    @property
    def roles(self) -> tuple[str, ...]:
        return self.adapter.agents

    @property
    def speaker(self) -> str:
        return self.language_of or self.roles[0]

    @property
    def has_meanings(self) -> bool:
        return bool(self.adapter.attributes)

    @property
    def holds_out(self) -> bool:
        return self.has_meanings and super().holds_out

    def check(self) -> None:
        """Tries the environment's methods, so that a mistake shows before any training."""
        self.adapter.check()
        wording.check(self.adapter)

    def begin(self, key: Array, data: Any) -> Any:
        return super().begin(key, data) if self.has_meanings else None

    def equipped(self, modules: Mapping[str, Any], roles: Mapping[str, str]) -> Mapping[str, Any]:
        attending = {roles[role] for role in self.roles if self.pooling == "attention"}
        return {name: Attending(x) if name in attending else x for name, x in modules.items()}

    def unrolling(self, agents: Any) -> Unrolling:
        actors = Actors(self.adapter, agents, self.horizon, self.message_shape, self.pooling)
        return Unrolling(actors, self.talks, self.delay, self.pooled_critic)

    def batch(
        self,
        key: Array,
        data: Any,
        split: Any,
        rounds: int = 1,
        targets: Callable[[Pool], Array] | None = None,
        held_out: bool = False,
        training: bool = False,
    ) -> Batch:
        """Only the episodes' meanings. The rest depends on the agents, who have yet to play."""
        places: Any = jnp.arange(rounds)
        if not self.has_meanings:
            return Batch(places, places[:, None], None)  # type: ignore[arg-type]
        pool = split.holdout if held_out else split.train
        objects = pool.rows[targets(pool) if targets else places % pool.size]
        return Batch(objects, jnp.asarray(data.meanings)[objects], None)  # type: ignore[arg-type]

    def experience(self, keys: Array, agents: Any, meanings: Array) -> Experience:
        """New episodes about `meanings` [parts, episodes, attributes], with a key for each part.

        Its arrays have a first axis for those parts.
        """
        unrolling, numbers = self.unrolling(agents), jnp.arange(meanings.shape[1])

        def play(key: Array, own: Array) -> Step:
            return unrolling.play(key, Deal(numbers, own))

        steps = jax.vmap(play, out_axes=1)(keys, meanings)
        is_heard, rewards = unrolling.is_heard(steps), steps.reward
        if agents.channel.ends:
            rewards -= self._cost(agents) * steps.length * is_heard
        predictions, counts = (
            self._values(keys[0], agents, steps),
            steps.moment.has_choice | is_heard,
        )
        advantages, targets = estimates(
            steps, rewards, predictions, counts, self.discount, self.gae_lambda, self.pooled_critic
        )
        found = steps._replace(knowledge=None), advantages, targets
        return Experience(keys, *jax.tree.map(lambda x: x.swapaxes(0, 1), found))

    def _cost(self, agents: Any) -> Any:
        """It starts slowly, or the agents would fall silent before anyone had learnt to listen."""
        share = jnp.minimum(agents.step / self.cost_steps, 1) if self.cost_steps else 1
        return self.length_cost * share**2

    def _values(self, key: Array, agents: Any, steps: Step) -> Array:
        knowledge = jax.lax.stop_gradient(steps.knowledge)
        rows = knowledge.reshape(-1, *knowledge.shape[steps.action.ndim - 1 :])
        return agents.apply(self.critic, rows, key=key).reshape(steps.action.shape)

    def relive(self, key: Array, agents: Any, batch: Batch) -> Interaction:
        """The play: the agents go through the batch's `Experience` again, as they now are.

        Its turns are the actions and then the messages, with a row for each step, episode and
        agent.
        """
        if (past := batch.aux) is None:
            past = jax.tree.map(
                lambda x: x[0], self.experience(key[None], agents, batch.meanings[None])
            )
        unrolling = self.unrolling(agents)
        was, now = past.steps, unrolling.replay(past.key, past.steps)
        choice = jax.nn.one_hot(was.action, was.action_logits.shape[-1])[..., None, :]
        old, new = (x.action_logits[..., None, :] for x in (was, now))
        log_probs = (jnp.sum(choice * jax.nn.log_softmax(x), axis=(-2, -1)) for x in (new, old))
        actions = _as_turn(choice, new, 1, was.moment.has_choice, past.advantages, *log_probs)
        of_messages = _log_probs_of_messages(agents.channel, now, was)
        said, is_heard = (now.message, now.message_logits, now.length), unrolling.is_heard(was)
        messages = _as_turn(*said, is_heard, past.advantages, *of_messages)
        errors = (self._values(key, agents, now) - past.targets) * is_valued(was)
        return agents.record(
            batch.replace(aux=past),
            (actions, messages),
            reward=was.reward.sum(axis=0),
            value_errors=errors,
        )


def _log_probs_of_messages(channel: Channel, now: Step, was: Step) -> tuple[Array, ...]:
    """The new and old log-probabilities of what PPO treats as an action in a message, if anything.

    A gradient through the hearer does not show what a whole lost symbol would cost. So even where
    such a gradient teaches the symbols, the reward teaches when to end.
    """
    if channel.reinforced:
        return now.log_prob, was.log_prob
    if channel.ends and channel.draws_symbols:
        return tuple(length_log_prob(x.message_logits, was.message) for x in (now, was))
    return ()


def _as_turn(
    message: Array, logits: Array, length: Any, counts: Array, advantages: Array, *log_probs: Array
) -> Turn:
    """Where it does not count, the policy is certain, and so adds nothing to any term."""
    certain = RULED_OUT * (jnp.arange(logits.shape[-1]) > 0)
    logits = jnp.where(counts[..., None, None], logits, certain)
    message, logits = (x.reshape(-1, *x.shape[-2:]) for x in (message, logits))
    new, old = [jnp.where(counts, x, 0).ravel() for x in log_probs] or (None, None)
    length = jnp.float32(counts * length).ravel()
    learning = {"old_log_prob": old, "advantage": (advantages * counts).ravel()}
    return Turn(message, logits, None, message, length, new, **learning)  # type: ignore[arg-type]
