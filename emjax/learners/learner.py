"""A speaker and a listener learn by playing together (Ri et al., §2.3; Perkins, §3.2 to §3.5)."""

from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass, field, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax
from jax import Array

from emjax.channels import Channel, Sampled
from emjax.checks import check_shape, describe
from emjax.errors import Error
from emjax.games.data import Data
from emjax.games.rules import Rules
from emjax.games.splits import Split
from emjax.interaction import Batch, Interaction
from emjax.learners.evaluation import language_of, scores, trials, undefined_scores
from emjax.learners.optimizers import Flattened, Optimizers, statistics, trainable, with_trainable
from emjax.learners.pair import Pair
from emjax.learners.play import Agents, Keys, Networks, Play, one_turn
from emjax.learners.probing import can_probe, probe
from emjax.learners.protocol import Language, Metrics
from emjax.terms import Sum, policy_entropy, standard

# The other columns of a learning curve.
_TAKEN = {
    *("run", "seed", "generation", "phase", "step", "train_acc", "gen_acc", "holdout_acc"),
    *("holdout_acc_discrete", "holdout_acc_exact", "cross_play", "agreement", "ease_of_teaching"),
    *("batch_acc", "weighted_acc", "chance", "train_chance", "train_mse", "holdout_mse"),
}


class State(NamedTuple):
    """The train state.

    Attributes:
        params: the Flax variables of the "speaker" and the "listener".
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
        """With some other networks, and with any "scalings" of features that those learnt with."""
        networks, train = dict(inherited), self.split.train
        if scalings := networks.pop("scalings", None):
            train = train._replace(scalings=train.scalings | scalings)
        return self._replace(params=self.params | networks, split=self.split._replace(train=train))


class Feedback(NamedTuple):
    """What a batch gives besides its gradients."""

    metrics: Metrics
    interaction: Interaction
    statistics: Networks  # The next running statistics of each network.


@jax.tree_util.register_static
@dataclass(frozen=True, eq=False)
class Learner:
    """One optax train-state transition. Its methods are pure, for use under `jit` and `vmap`.

    Attributes:
        game: the rules, such as `games.Discrimination`.
        speaker, listener: Flax modules.
        channel: what is sent in training and in testing.
        terms: the summands of the loss, by name. By default they are `terms.standard(channel)`.
        transformation: an optax transformation, or a dict with one for the "speaker" and one for
            the "listener". Each agent has a state of its own either way.
        batch_size: the rounds in a step.
        play: who speaks when.
        curves: more numbers to record, by name, each a function of the Interaction.
        dropout: the rate of dropout on the speaker's encoded objects.
        initial_values: whose default initial values the weights take, "pytorch" or "flax".
        reset_every: the steps after which the listener starts afresh. 0 means never.
        threshold: a batch accuracy that ends the phase. 0 means none.
        embedding_scale: what the initial values of the agents' embeddings are multiplied by.
    """

    game: Rules
    speaker: Any
    listener: Any
    _: KW_ONLY
    channel: Channel = field(default_factory=Sampled)
    terms: Any = None
    transformation: Any = field(default_factory=lambda: Flattened.of(optax.adam(1e-3)))
    batch_size: int = 64
    play: Play = one_turn
    curves: Mapping[str, Callable[[Interaction], Array]] = field(default_factory=dict)
    dropout: Any = 0.0
    initial_values: str = "pytorch"
    reset_every: int = 0
    threshold: Any = 0.0
    embedding_scale: Any = 1.0

    def __post_init__(self) -> None:
        kinds = {"game": Rules, "speaker": nn.Module, "listener": nn.Module, "channel": Channel}
        wanted = {"game": "games.Discrimination or games.Reconstruction", "channel": "a Channel"}
        for name, kind in kinds.items():
            if not isinstance(part := getattr(self, name), kind):
                what = wanted.get(name, "a Flax module")
                raise Error(f"A Learner's {name} must be {what}. It is {describe(part)}.")
        if self.initial_values not in ("pytorch", "flax"):
            raise Error(f"initial_values={self.initial_values!r} must be 'pytorch' or 'flax'.")
        if self.terms is None:
            object.__setattr__(self, "terms", standard(self.channel))

    @cached_property
    def pair(self) -> Pair:
        parts = self.game, self.speaker, self.listener, self.channel, self.play
        return Pair(*parts, self.dropout, self.initial_values, self.embedding_scale)

    @cached_property
    def optimizers(self) -> Optimizers:
        each = self.transformation
        if not isinstance(each, Mapping):
            each = {"speaker": each, "listener": each}
        if set(each) != {"speaker", "listener"}:
            raise Error("A dict of transformations needs the keys 'speaker' and 'listener'.")
        return Optimizers(each)

    @property
    def convolves(self) -> bool:
        return self.pair.convolves

    @property
    def losses(self) -> tuple[str, ...]:
        return tuple(self.terms)

    @property
    def observed(self) -> tuple[str, ...]:
        return undefined_scores(self.pair)

    def init(self, key: Array, data: Data) -> State:
        """The first state: fresh parameters, and a split of the meanings."""
        return self.starting_from(*self.pair.begin(key, data))

    def joining(self, key: Array, data: Data, split: Split) -> State:
        """The same for agents that join a run, which has its split already."""
        return self.starting_from(*self.pair.begin(key, data, split))

    def step(self, key: Array, state: State, data: Data) -> tuple[State, Metrics]:
        """Trains on one batch. Returns the next state, and each term and curve by its name."""
        state = self.after_reset(key, state, data, lambda resets, old, new: new)
        grads, (metrics, interaction, running) = self.gradients(key, state, data)
        params, opt_state = self.optimizers.descend(state.params, state.opt_state, grads, running)
        terms = Sum(self.terms).update(state.terms, interaction, params)
        return State(params, opt_state, terms, state.steps + 1, state.split), metrics

    def evaluate(self, key: Array, state: State, data: Data) -> Metrics:
        """The accuracies on the training and the held-out meanings, in testing mode."""
        return scores(self.pair, key, state.params, state.split, state.split.applied_to(data))

    def language(self, state: State, data: Data) -> Language:
        """What the speaker says of every meaning, in testing mode."""
        data = state.split.applied_to(data)
        arguments = self.pair, state.params, state.split, data
        said, rounds = language_of(*arguments), trials(*arguments)
        if can_probe(self.pair):
            rounds |= probe(self.pair, state.params, data, said.messages)
        return said._replace(trials=rounds)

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
        targets = (first + jnp.arange(rounds)) % side.size
        return self.pair.test(key, state.params, state.split.applied_to(data), side, targets)

    def done(self, metrics: Metrics) -> Array:
        return reaches(metrics["batch_acc"], self.threshold)

    def unflattened(self) -> "Learner":
        if type(self) is not Learner:  # A subclass may rely on the layout that it was written for.
            return self
        return replace(self, transformation=self.optimizers.unflattened())

    def starting_from(self, params: Networks, split: Split) -> State:
        """A first state with these parameters."""
        terms = jax.tree.map(jnp.asarray, Sum(self.terms).init(params))
        return State(params, self.optimizers.init(params), terms, jnp.int32(0), split)

    def with_agents(self, state: State, params: Networks) -> State:
        """The first `state`, as it would be if some of its networks had started as `params`."""
        state = state.inheriting(params)
        return self.starting_from(state.params, state.split)

    def member(self, state: State, speaker: Any = 0, listener: Any = 0) -> State:
        """The state of one pair. A population has several, and this learner only one."""
        return state

    def gradients(self, key: Array, state: State, data: Data) -> tuple[Networks, Feedback]:
        """Deals a batch, and gives the gradients of its loss."""
        target_key, deal_key, send_key, loss_key = jax.random.split(key, 4)
        train, data = state.split.train, state.split.applied_to(data)
        batch = self.pair.deal(deal_key, data, train, train.draw(target_key, self.batch_size))
        keys = Keys(send_key, *jax.random.split(loss_key, 3))
        return jax.grad(self.loss, has_aux=True)(trainable(state.params), state, batch, keys)

    def loss(
        self, weights: Networks, state: State, batch: Batch, keys: Keys
    ) -> tuple[Any, Feedback]:
        """The sum of the terms on `batch`, as a function of the trainable `weights`."""
        agents = Agents(self.pair.cast, with_trainable(state.params, weights), keys, state.steps)
        interaction = self.pair.interact(jax.random.fold_in(keys.choice, 2**31), agents, batch)
        running = statistics(agents.params)
        values, more = Sum(self.terms).each(interaction, state.terms)
        metrics = self._metrics(interaction, values, more)
        return sum(values.values(), 0.0), Feedback(
            metrics, interaction.replace(agents=None), running
        )

    def _metrics(self, interaction: Interaction, values: Metrics, more: Metrics) -> Metrics:
        """Everything that a step records: the terms' `values`, `more` from them, and the curves."""
        named = {} if self.channel.continuous else {"entropy": policy_entropy(interaction)}
        curves = {name: curve(interaction) for name, curve in self.curves.items()}
        for origin, found in (("terms()", values), ("terms()", more), ("curves()", curves)):
            for name, value in found.items():
                if name in _TAKEN or name in named:
                    raise Error(f"In {origin}, {name!r} needs another name: a curve has that one.")
                check_shape(value, f"Each of {origin} must give a scalar, and {name!r} did not")
                named[name] = jnp.asarray(value, jnp.float32)
        return {"batch_acc": interaction.right.mean()} | named

    def after_reset(self, key: Array, state: State, data: Data, put: Callable[..., Array]) -> State:
        """Replaces the listener and its optimiser state with fresh ones, if that is due.

        `put(earlier resets, old, new)` gives each of their arrays. A reset comes before a step, so
        that a run never ends on an untrained listener.
        """
        if not self.reset_every:
            return state

        def reset(*own: Any) -> Any:
            # `gradients` takes the first four keys.
            fresh = self.joining(jax.random.split(key, 5)[4], data, state.split)
            new = fresh.params["listener"], fresh.opt_state["listener"]
            return jax.tree.map(partial(put, state.steps // self.reset_every - 1), own, new)

        due = (state.steps > 0) & (state.steps % self.reset_every == 0)
        own = state.params["listener"], state.opt_state["listener"]
        params, opt_state = jax.lax.cond(due, reset, lambda *own: own, *own)
        return state._replace(
            params=state.params | {"listener": params},
            opt_state=state.opt_state | {"listener": opt_state},
        )


def reaches(accuracy: Array, threshold: Any) -> Array:
    """Whether `accuracy` is at a `threshold`, where 0 stands for no threshold."""
    return (accuracy >= threshold) & (threshold > 0)
