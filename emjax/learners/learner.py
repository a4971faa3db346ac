"""Agents learn by playing together (Ri et al., 2023, §2.3; Perkins, 2021, §3.2 to §3.5)."""

import zlib
from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass, field, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array

from emjax.agents.initial import pytorch_init, with_scaled_embeddings
from emjax.channels import Channel, Sampled
from emjax.checks import check_shape, describe
from emjax.errors import Error
from emjax.games.data import Data
from emjax.games.rules import Rules
from emjax.games.splits import Split
from emjax.games.surveys import LOSS_PARTS
from emjax.interaction import SAMPLES, Batch, Interaction, Language
from emjax.learners.cast import CHANNEL, Cast, Networks
from emjax.learners.optimizers import Flattened, Optimizers, statistics, trainable, with_trainable
from emjax.learners.play import Agents, NewAgents, Play, one_turn
from emjax.learners.protocol import Metrics, reaches
from emjax.terms import Sum, Summands, Trained, policy_entropy, standard

# The other columns of a learning curve.
_TAKEN = {
    *("run", "seed", "generation", "phase", "step", "train_acc", "gen_acc", "holdout_acc"),
    *("holdout_acc_discrete", "holdout_acc_exact", "cross_play", "agreement", "ease_of_teaching"),
    *("batch_acc", "weighted_acc", "chance", "train_chance", "train_mse", "holdout_mse"),
    *("val_acc", *LOSS_PARTS),
}


class State(NamedTuple):
    """The train state.

    Attributes:
        params: each agent's Flax variables, by its name, and those of a "channel" that learns.
        opt_state: the state of each one's optax transformation.
        terms: the state of each term that has one.
        steps: the steps taken so far.
        split: the rows of the meanings that are trained on, and those that are held out.
    """

    params: Networks
    opt_state: Networks
    terms: dict[str, Any]
    steps: Array
    split: Split

    def inheriting(self, inherited: Networks) -> "State":
        """With some other agents, and with any "scalings" of features that those learnt with."""
        networks, train = dict(inherited), self.split.train
        if scalings := networks.pop("scalings", None):
            train = train._replace(scalings=train.scalings | scalings)
        return self._replace(params=self.params | networks, split=self.split._replace(train=train))


class Feedback(NamedTuple):
    """What a batch gives besides its gradients."""

    metrics: Metrics
    interaction: Interaction
    statistics: Networks  # The next running statistics of each agent.


@jax.tree_util.register_static
@dataclass(frozen=True, eq=False)
class Learner:
    """One optax train-state transition. Its methods are pure, for use under `jit` and `vmap`.

    Attributes:
        game: the rules, such as `games.Discrimination`.
        speaker, listener: the Flax modules of the agents with these names.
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
    """

    game: Rules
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

    def __post_init__(self) -> None:
        if not isinstance(self.game, Rules):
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
            object.__setattr__(self, "terms", standard(self.channel))

    @cached_property
    def cast(self) -> Cast:
        named = {"speaker": self.speaker, "listener": self.listener}
        modules = {name: x for name, x in named.items() if x is not None} | dict(self.agents)
        roles = Cast.roles_of(modules, self.roles, self.game.roles)
        parts = self.channel, self.play, self.dropout, self.precision
        return Cast(self.game, modules, roles, *parts)

    @cached_property
    def optimizers(self) -> Optimizers:
        return Optimizers.of(self.cast, self.transformation)

    # A step.

    def init(self, key: Array, data: Data) -> State:
        """The first state: fresh parameters, and a split of the meanings."""
        return self.joining(key, data, self.split(key, data))

    def step(self, key: Array, state: State, data: Data) -> tuple[State, Metrics]:
        """Trains on one batch. Returns the next state, and each term and curve by its name."""
        state = self.after_reset(key, state, data, lambda resets, old, new: new)
        return self.updated(state, *self.gradients(key, state, data))

    def updated(self, state: State, grads: Networks, feedback: Feedback) -> tuple[State, Metrics]:
        """Each agent takes its optimiser's step, and then each term's state moves on."""
        metrics, interaction, running = feedback
        params, opt_state = self.optimizers.descend(state.params, state.opt_state, grads, running)
        terms = self.next_terms(state.terms, interaction, params)
        return State(params, opt_state, terms, state.steps + 1, state.split), metrics

    def gradients(self, key: Array, state: State, data: Data) -> tuple[Networks, Feedback]:
        """Deals a batch, and gives each agent the gradient of the terms that train it."""
        target_key, deal_key, play_key, _ = jax.random.split(key, 4)
        train, data = state.split.train, state.split.applied_to(data)
        batch = self.game.deal(deal_key, data, train, train.draw(target_key, self.batch_size))
        return self.gradients_on(play_key, state, batch)

    def gradients_on(self, key: Array, state: State, batch: Batch) -> tuple[Networks, Feedback]:
        """One pass back for each set of agents that some terms train. Usually there is one: all."""
        weights, sets = trainable(state.params), list[Trained]()

        def loss(index: int, weights: Networks) -> tuple[Array, Feedback]:
            by_agents, feedback = self.losses_on(key, weights, state, batch)
            sets[:] = by_agents
            return jnp.float32(list(by_agents.values())[index] if by_agents else 0), feedback

        first, feedback = jax.grad(partial(loss, 0), has_aux=True)(weights)
        others = (jax.grad(partial(loss, x), has_aux=True)(weights)[0] for x in range(1, len(sets)))
        grads: Networks = {}
        for agents, found in zip(list(sets), (first, *others), strict=False):
            for place in (x for x in found if agents is None or self.cast.name_of(x) in agents):
                own = found[place]
                grads[place] = optax.tree.add(grads[place], own) if place in grads else own
        return grads, feedback

    def losses_on(
        self, key: Array, weights: Networks, state: State, batch: Batch
    ) -> tuple[dict[Trained, Any], Feedback]:
        """The terms' sums on `batch`, by whom they train, as functions of the `weights`.

        They are means over the samples. What does not depend on a sample's key, such as the
        encoding of the objects, is computed once.
        """
        if self.samples == 1:
            return self._losses_of_sample(key, weights, state, batch)
        sets = list[Trained]()

        def sample(key: Array) -> tuple[list[Any], Feedback]:
            by_agents, feedback = self._losses_of_sample(key, weights, state, batch)
            sets[:] = by_agents
            return list(by_agents.values()), feedback

        sums, each = jax.vmap(sample, axis_name=SAMPLES)(jax.random.split(key, self.samples))
        sums, metrics = jax.tree.map(jnp.mean, (sums, each.metrics))
        first, running = jax.tree.map(lambda x: x[0], (each.interaction, each.statistics))
        return dict(zip(sets, sums, strict=True)), Feedback(metrics, first, running)

    def _losses_of_sample(
        self, key: Array, weights: Networks, state: State, batch: Batch
    ) -> tuple[dict[Trained, Any], Feedback]:
        agents_key, play_key = jax.random.split(key)
        agents = Agents(self.cast, with_trainable(state.params, weights), agents_key, state.steps)
        interaction = agents.play(play_key, batch)
        running = statistics(agents.variables)
        every = agents.every_message(interaction) if self.channel.enumerates else None
        for_terms = interaction.replace(samples=self.samples, every_message=every)
        summands = Sum(self.terms).each(for_terms, state.terms)
        metrics = self._metrics(interaction, summands)
        return summands.by_agents, Feedback(metrics, interaction.replace(agents=None), running)

    def next_terms(self, terms: Any, interaction: Interaction, params: Networks) -> Any:
        """In a term's `update`, the agents are in testing mode, with their new parameters."""
        interaction = interaction.replace(agents=Agents(self.cast, params))
        return Sum(self.terms).update(terms, interaction, self.cast.by_role(params))

    def _metrics(self, interaction: Interaction, summands: Summands) -> Metrics:
        """Everything that a step records: the terms, their further curves, and the `curves`."""
        named = {} if self.channel.continuous else {"entropy": policy_entropy(interaction)}
        curves = {name: curve(interaction) for name, curve in self.curves.items()}
        origins = ("terms()", summands.values), ("terms()", summands.curves), ("curves()", curves)
        for origin, found in origins:
            for name, value in found.items():
                if name in _TAKEN or name in named:
                    raise Error(f"In {origin}, {name!r} needs another name: a curve has that one.")
                check_shape(value, f"Each of {origin} must give a scalar, and {name!r} did not")
                named[name] = jnp.asarray(value, jnp.float32)
        return self.game.progress(interaction) | named

    def after_reset(self, key: Array, state: State, data: Data, put: Callable[..., Array]) -> State:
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

    def evaluate(self, key: Array, state: State, data: Data) -> Metrics:
        """The game's scores on each side of the split, in testing mode."""
        agents, split = Agents(self.cast, state.params), state.split
        found = self.game.evaluate(key, agents, split, data := split.applied_to(data))
        if split.validation is None:
            return found
        return found | {"val_acc": self.game.validate(key, agents, split, data)}

    def language(self, state: State, data: Data) -> Language:
        """What the speaker says of every meaning, in testing mode."""
        arguments = Agents(self.cast, state.params), state.split, state.split.applied_to(data)
        language = self.game.language(*arguments)
        return language._replace(trials=self.game.trials(*arguments, language))

    def test(
        self,
        key: Array,
        state: State,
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
        side = state.split.holdout if held_out else state.split.train
        (deal_key, key), targets = jax.random.split(key), (first + jnp.arange(rounds)) % side.size
        batch = self.game.deal(deal_key, state.split.applied_to(data), side, targets)
        return Agents(self.cast, state.params).play(key, batch).replace(agents=None)

    # For a transition of one's own.

    def interact(self, key: Array, state: State, data: Data) -> Interaction:
        """The rounds that `step` would train on with this key."""
        return self.gradients(key, state, data)[1].interaction

    def step_on(
        self, key: Array, state: State, data: Data, frequencies: Array
    ) -> tuple[State, Metrics]:
        """A `step` that draws its targets from the training objects by `frequencies` [objects]."""
        check_shape(frequencies, "step_on() takes frequencies", objects=len(data.meanings))
        split = state.split._replace(train=state.split.train.weighted(frequencies))
        stepped, metrics = self.step(key, state._replace(split=split), data)
        return stepped._replace(split=state.split), metrics

    # First states.

    def split(self, key: Array, data: Data) -> Split:
        """The split of the run that starts from `key`. It depends on the key and the game alone."""
        return self.game.begin(jax.random.split(key, 4)[0], data)

    def fresh(self, key: Array, data: Data, split: Split) -> Networks:
        """Untrained agents. Each one's values depend on its own name, and not on the others."""
        _, init_key, play_key, redraw_key = jax.random.split(key, 4)
        numbers = {name: zlib.crc32(name.encode()) for name in (*self.cast.modules, CHANNEL)}
        agents = NewAgents(
            self.cast, {x: jax.random.fold_in(init_key, numbers[x]) for x in numbers}
        )
        rounds = agents.play(
            play_key, self.game.example(play_key, split.applied_to(data), split.train)
        )
        if not all(agents.variables.values()):  # Some agent may be called only by a term.
            terms = Sum(self.terms)
            every = agents.every_message(rounds) if self.channel.enumerates else None
            terms.each(rounds.replace(key=play_key, every_message=every), terms.init(agents.params))
        params = agents.made()
        for name in self.cast.modules:
            own = {name: params[name]}
            if self.initial_values == "pytorch" and params[name]:
                own = pytorch_init(jax.random.fold_in(redraw_key, numbers[name]), own, agents.named)
            params |= with_scaled_embeddings(own, self.embedding_scale, agents.named)
        return params

    def joining(self, key: Array, data: Data, split: Split) -> State:
        """A first state for agents that join a run, which has its split already."""
        return self.starting_from(self.fresh(key, data, split), split)

    def starting_from(self, params: Networks, split: Split) -> State:
        """A first state with these parameters."""
        terms = jax.tree.map(jnp.asarray, Sum(self.terms).init(self.cast.by_role(params)))
        return State(params, self.optimizers.init(params), terms, jnp.int32(0), split)

    def with_agents(self, state: State, params: Networks) -> State:
        """The first `state`, as it would be if some of its agents had started as `params`."""
        state = state.inheriting(params)
        return self.starting_from(state.params, state.split)

    # For the engine. `protocol.AnyLearner` explains these.

    @property
    def convolves(self) -> bool:
        return bool(self.game.seen_through)

    @property
    def losses(self) -> tuple[str, ...]:
        return tuple(self.terms)

    @property
    def observed(self) -> tuple[str, ...]:
        return self.game.undefined_scores

    @property
    def goals(self) -> dict[str, Any]:
        return {"batch_acc": self.threshold, self.game.training_score: self.stop_at}

    def done(self, metrics: Metrics) -> Array:
        return reaches(metrics, {"batch_acc": self.threshold})

    def unflattened(self) -> "Learner":
        if type(self) is not Learner:  # A subclass may rely on the layout that it was written for.
            return self
        return replace(self, transformation=self.optimizers.unflattened())

    def member(self, state: State, *numbers: Any, **others: Any) -> State:
        """The state of one pair. A population has several, and this learner only one."""
        return state
