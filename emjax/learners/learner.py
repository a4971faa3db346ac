"""Agents learn by playing together (Ri et al., 2023, §2.3; Perkins, 2021, §3.2 to §3.5)."""

from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass, field, replace
from functools import cached_property, partial
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import optax
from jax import Array

from emjax.agents.given import Pretrained, as_linen, module_of, prepare_draws
from emjax.channels import Channel, Sampled
from emjax.games.data import Data
from emjax.games.rules import AnyRules
from emjax.games.splits import Pool, Split
from emjax.interaction import Batch, Interaction, Language
from emjax.learners import probabilities
from emjax.learners.cast import Cast, Networks
from emjax.learners.new_agents import new_params
from emjax.learners.objective import Feedback, Objective
from emjax.learners.optimizers import Flattened, Optimizers
from emjax.learners.play import Agents, Play, one_turn
from emjax.learners.protocol import Metrics, reaches
from emjax.learners.state import TrainState
from emjax.support.checks import check_shape, describe
from emjax.support.errors import Error
from emjax.support.frozen import set_fields
from emjax.terms import Sum, standard

Update = Callable[[TrainState, Any], tuple[TrainState, Metrics]]
"""Takes a state, and the number of an update within its step."""


@jax.tree_util.register_static
@dataclass(frozen=True, eq=False)
class Learner:
    """One optax train-state transition. Its methods are pure, for use under `jit` and `vmap`.

    Attributes:
        game: the rules, such as `games.Discrimination`.
        speaker, listener: the Flax modules of the agents with these names. One that is
            `agents.Pretrained` starts with its weights.
        agents: more of them, or all, by any names.
        roles: the name of the agent in each role. By default the "speaker" and the "listener" are
            the agents with those names, or else the first and the second.
        channel: what is sent in training and in testing.
        terms: the summands of the loss, by name. By default they are `terms.standard(channel)`.
        transformation: an optax transformation, or a dict with one for each agent. Each has a
            state of its own either way.
        batch_size: the rounds in a step.
        samples: how often each round is played in a step, each time with its own messages.
        play: who speaks when.
        curves: more numbers to record, by name, each a function of the Interaction.
        dropout: the rate of dropout on a speaker's encoded objects.
        initial_values: whose default initial values the weights take, "pytorch" or "flax".
        reset_every: the steps after which the listener starts afresh. 0 means never.
        threshold: a batch accuracy that ends the phase. 0 means none.
        stop_at: the same for the training accuracy, at the engine's evaluations.
        embedding_scale: what the initial values of the agents' embeddings are multiplied by.
        precision: "float32" or "bfloat16", for the agents' matrix products where the caller has
            chosen none. With None they have JAX's default.
        keep_probabilities: whether a language has the speaker's probability of every message.
    """

    game: AnyRules
    speaker: Any = None
    listener: Any = None
    _: KW_ONLY
    agents: Mapping[str, Any] = field(default_factory=dict)
    roles: Mapping[str, str] = field(default_factory=dict)
    channel: Channel = field(default_factory=Sampled)
    terms: Any = None
    transformation: Any = field(default_factory=lambda: Flattened.of(optax.adam(1e-3)))
    batch_size: int = 64
    samples: int = 1
    play: Play = one_turn
    curves: Mapping[str, Callable[[Interaction], Array]] = field(default_factory=dict)
    dropout: Any = 0.0
    initial_values: str = "pytorch"
    reset_every: int = 0
    threshold: Any = 0.0
    stop_at: Any = 0.0
    embedding_scale: Any = 1.0
    precision: str | None = None
    keep_probabilities: bool = False
    plays: ClassVar[bool] = True

    def __post_init__(self) -> None:
        if not isinstance(self.game, AnyRules):
            what = "games.Discrimination, games.Reconstruction or other games.Rules"
            raise Error(f"A Learner's game must be {what}. It is {describe(self.game)}.")
        if not isinstance(self.channel, Channel):
            raise Error(f"A Learner's channel must be a Channel. It is {describe(self.channel)}.")
        if self.initial_values not in ("pytorch", "flax"):
            raise Error(f"initial_values={self.initial_values!r} must be 'pytorch' or 'flax'.")
        if self.precision not in (None, "float32", "bfloat16"):
            raise Error(f"precision={self.precision!r} must be 'float32', 'bfloat16' or None.")
        if not isinstance(self.samples, int) or self.samples < 1:
            raise Error(f"samples={self.samples!r} must be a whole number from 1.")
        cast = self.cast  # This refuses agents that cannot play the game.
        if self.reset_every and len(cast.seats_of(cast.roles["listener"])) > 1:
            raise Error("--reset_every would replace an agent that has other roles than to listen.")
        if self.terms is None:
            set_fields(self, terms=standard(self.channel))

    @cached_property
    def _given(self) -> dict[str, Any]:
        named = {"speaker": self.speaker, "listener": self.listener}
        agents = {name: x for name, x in named.items() if x is not None} | dict(self.agents)
        return as_linen(agents, lambda: agents)

    @cached_property
    def cast(self) -> Cast:
        modules = {name: module_of(agent) for name, agent in self._given.items()}
        roles = Cast.roles_of(modules, self.roles, (*self.game.roles, *self.game.further_roles))
        parts = self.channel, self.play, self.dropout, self.precision
        return Cast(self.game, self.game.equipped(modules, roles), roles, *parts)

    @cached_property
    def optimizers(self) -> Optimizers:
        return Optimizers.of(self.cast, self.transformation)

    @cached_property
    def objective(self) -> Objective:
        return Objective(self.cast, self.terms, self.curves, self.samples)

    # A step.

    def init(self, key: Array, data: Data) -> TrainState:
        """The first state: fresh parameters, and a split of the meanings."""
        return self.joining(key, data, self.split(key, data))

    def step(self, key: Array, state: TrainState, data: Data) -> tuple[TrainState, Metrics]:
        """Trains on one batch. Returns the next state, and each term and curve by its name."""
        state = self.after_reset(key, state, data, lambda resets, old, new: new)
        gathered = self.gathered(key, state, data)

        def update(state: TrainState, number: Any) -> tuple[TrainState, Metrics]:
            return self.updated(state, *self.gradients_on(gathered, number, key, state, data))

        return self.in_updates(update, state)

    def gathered(self, key: Array, state: TrainState, data: Data) -> Any:
        """What all the updates of a step learn from. This learner has one, which deals its own."""
        return None

    def gradients_on(
        self, gathered: Any, number: Any, key: Array, state: TrainState, data: Data
    ) -> tuple[Networks, Feedback]:
        """The gradients of the update with this `number`, in the step with this `key`."""
        return self.gradients(key, state, data)

    def in_updates(self, update: Update, state: TrainState) -> tuple[TrainState, Metrics]:
        """The state after all the updates of a step, and what to record of them."""
        return update(state, 0)

    def updated(
        self, state: TrainState, grads: Networks, feedback: Feedback
    ) -> tuple[TrainState, Metrics]:
        """Each agent takes its optimiser's step, and then each term's state moves on."""
        metrics, interaction, running = feedback
        params, opt_state = self.optimizers.descend(state.params, state.opt_state, grads, running)
        terms = self.next_terms(state.terms, interaction, params)
        return TrainState(params, opt_state, terms, state.steps + 1, state.split), metrics

    def gradients(self, key: Array, state: TrainState, data: Data) -> tuple[Networks, Feedback]:
        """Deals a batch, and gives each agent the gradient of the terms that train it."""
        (target_key, deal_key, play_key, _), size = jax.random.split(key, 4), self.batch_size

        def deal() -> Batch:
            targets = partial(Pool.draw, key=target_key, n=size)
            return self.game.batch(deal_key, data, state.split, size, targets, training=True)

        return self.objective.gradients(play_key, state, deal)

    def next_terms(self, terms: Any, interaction: Interaction, params: Networks) -> Any:
        """The terms' next states. Their `update` has the new parameters, in testing mode."""
        interaction = interaction.replace(agents=Agents(self.cast, params))
        return Sum(self.terms).update(terms, interaction, self.cast.by_role(params))

    def after_reset(
        self, key: Array, state: TrainState, data: Data, put: Callable[..., Array]
    ) -> TrainState:
        """Replaces the listener and its optimiser state with fresh ones, if that is due.

        `put(earlier resets, old, new)` gives each of their arrays. A reset comes before a step, so
        that a run never ends on an untrained listener.
        """
        if not self.reset_every:
            return state
        name = self.cast.roles["listener"]

        def reset(*own: Any) -> Any:
            fresh = self.joining(jax.random.split(key, 4)[3], data, state.split)
            new = fresh.params[name], fresh.opt_state[name]
            return jax.tree.map(partial(put, state.steps // self.reset_every - 1), own, new)

        due = (state.steps > 0) & (state.steps % self.reset_every == 0)
        own = state.params[name], state.opt_state[name]
        params, opt_state = jax.lax.cond(due, reset, lambda *own: own, *own)
        return state._replace(
            params=state.params | {name: params}, opt_state=state.opt_state | {name: opt_state}
        )

    # Testing.

    def evaluate(self, key: Array, state: TrainState, data: Data) -> Metrics:
        """The game's scores on each side of the split, in testing mode."""
        return self.game.evaluation.results(key, Agents(self.cast, state.params), state.split, data)

    def language(self, state: TrainState, data: Data) -> Language:
        """What the speaker says of every meaning, in testing mode."""
        agents = Agents(self.cast, state.params)
        found = self.game.evaluation.language_with_trials(agents, state.split, data)
        return self.with_probabilities(found, agents, state.split, data)

    def with_probabilities(
        self, language: Language, agents: Agents, split: Split, data: Data
    ) -> Language:
        """The `language` of these `agents`, with their speaker's probabilities if it keeps them."""
        if not self.keep_probabilities:
            return language
        return language._replace(probabilities=probabilities.table_of(agents, split, data))

    def test(
        self,
        key: Array,
        state: TrainState,
        data: Data,
        rounds: int,
        held_out: bool = True,
        first: Any = 0,
    ) -> Interaction:
        """So many rounds in testing mode. Their targets go through one side of the split in turn.

        They start with that side's object number `first`. The rounds do not depend on the
        parameters, so other agents can be given the same.
        """
        if held_out and not self.game.holds_out:
            raise Error("Nothing is held out in this game, so test() needs held_out=False.")
        (deal_key, key), places = jax.random.split(key), first + jnp.arange(rounds)
        batch = self.game.batch(
            deal_key, data, state.split, rounds, lambda side: places % side.size, held_out
        )
        return Agents(self.cast, state.params).play(key, batch).replace(agents=None)

    # For a transition of one's own.

    def interact(self, key: Array, state: TrainState, data: Data) -> Interaction:
        """The rounds that `step` would train on with this key."""
        return self.gradients(key, state, data)[1].interaction

    def step_on(
        self, key: Array, state: TrainState, data: Data, frequencies: Array
    ) -> tuple[TrainState, Metrics]:
        """A `step` that draws its targets from the training objects by `frequencies` [objects]."""
        check_shape(frequencies, "step_on() takes frequencies", objects=len(data.meanings))
        split = state.split._replace(train=state.split.train.weighted(frequencies))
        stepped, metrics = self.step(key, state._replace(split=split), data)
        return stepped._replace(split=state.split), metrics

    # First states.

    def split(self, key: Array, data: Data) -> Any:
        """The split of the run that starts from `key`. It depends on the key and the game alone."""
        return self.cast.split(key, data)

    def fresh(self, key: Array, data: Data, split: Split | None) -> Networks:
        """The parameters of agents that have yet to play."""
        start = self.initial_values, self.embedding_scale
        prepare_draws(self._given)
        params = new_params(self.cast, Sum(self.terms), key, data, split, *start)
        given = {name: x for name, x in self._given.items() if isinstance(x, Pretrained)}
        return params | {name: x.over(name, params[name]) for name, x in given.items()}

    def joining(self, key: Array, data: Data, split: Split | None) -> TrainState:
        """A first state for agents that join a run, which has its split already."""
        return self.starting_from(self.fresh(key, data, split), split)

    def starting_from(self, params: Networks, split: Split | None) -> TrainState:
        """A first state with these parameters."""
        terms = jax.tree.map(jnp.asarray, Sum(self.terms).init(self.cast.by_role(params)))
        return TrainState(params, self.optimizers.init(params), terms, jnp.int32(0), split)

    def with_agents(self, state: TrainState, params: Networks) -> TrainState:
        """The first `state`, as it would be if some of its agents had started as `params`."""
        state = state.inheriting(params)
        return self.starting_from(state.params, state.split)

    # For the engine. `protocol.AnyLearner` explains these.

    @property
    def losses(self) -> tuple[str, ...]:
        return tuple(self.terms)

    @property
    def observed(self) -> tuple[str, ...]:
        return self.game.evaluation.undefined_scores

    @property
    def goals(self) -> dict[str, Any]:
        return {"batch_acc": self.threshold, self.game.evaluation.training_score: self.stop_at}

    def done(self, metrics: Metrics) -> Array:
        return reaches(metrics, {"batch_acc": self.threshold})

    def unflattened(self) -> "Learner":
        if type(self) is not Learner:  # A subclass may rely on the layout that it was written for.
            return self
        return replace(self, transformation=self.optimizers.unflattened())

    def members(self, agent: str) -> None:
        """The state has no axis for an agent's members, as a population's has."""

    def member(self, state: TrainState, *numbers: Any, **others: Any) -> TrainState:
        """The state of one pair. A population has several, and this learner only one."""
        return state
