"""Plays whole episodes under `lax.scan`. At each step every agent hears, acts and speaks."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from emjax.environments.adapter import Moment
from emjax.games.senses import Actors, Situation
from emjax.interaction import Turn
from emjax.support.terminal import count


class Deal(NamedTuple):
    """The episodes that are to be played.

    Attributes:
        numbers: [episodes]. Those with one number get the same random keys from the environment.
        meanings: [episodes, attributes], or None in a game without any.
    """

    numbers: Array
    meanings: Any = None


class Script(NamedTuple):
    """What the agents are made to do and say, [steps, episodes, agents, ...]. None leaves it free.

    Attributes:
        messages: symbols [..., length], where -1 leaves a place to the agent. Or vectors
            [..., length, vocab], where NaN does.
    """

    actions: Any = None
    messages: Any = None


UNSCRIPTED = Script()


class Mind(NamedTuple):
    """What the agents carry from one step to the next. `Situation` explains the first two.

    Attributes:
        under_way: for each step of the delay, the messages [episodes, agents, length, vocab] that
            have yet to arrive, after any noise. The oldest come first.
    """

    memories: dict[str, Any]
    last_actions: Array
    under_way: Array


class Step(NamedTuple):
    """The record of a step, whose arrays are [episodes, agents, ...]. An episode has them stacked.

    Attributes:
        message: as it was sent, before any noise.
        length: the symbols before its end.
        log_prob: of the message, or zeros if the channel has none.
        knowledge: what the critic is told.
        goes_on: [episodes], false if the episode has ended by the end of this step.
        info: the environment's numbers [episodes], by their names.
        state: the environment's, after the step, if it was asked for.
        extra: whatever a `Probe` has given.
    """

    moment: Moment
    action_logits: Array
    action: Array
    message_logits: Array
    message: Array
    length: Array
    log_prob: Array
    knowledge: Any
    reward: Any = None
    goes_on: Any = None
    info: Any = None
    state: Any = None
    extra: Any = None

    def at_the_end(self, values: Array) -> Array:
        """Of `values` [steps, episodes, ...], those of each episode's last step."""
        last = self.moment.goes_on.sum(axis=0) - 1
        return values[last, jnp.arange(len(last))]


Interference = Callable[[Array, Moment], Array]
"""Takes what was sent [episodes, agents, length, vocab], and gives what arrives in its place."""

Probe = Callable[[Array, Situation, Array], Any]
"""Takes a key, the situation before the agents act, and the messages that arrive in it."""


@dataclass(frozen=True)
class Unrolling:
    """Some `actors` in their environment.

    Attributes:
        talks: false if nobody hears anything.
        delay: the steps until a message is heard.
        pools_knowledge: whether the critic is told what each agent sees, [episodes, agents, ...].
            If not, it gets all that they see and remember as one row.
    """

    actors: Actors
    talks: bool = True
    delay: int = 1
    pools_knowledge: bool = False

    def play(
        self,
        key: Array,
        deal: Deal,
        script: Script = UNSCRIPTED,
        interference: Interference | None = None,
        probe: Probe | None = None,
        keeps_states: bool = False,
    ) -> Step:
        """New episodes. In testing, each agent takes its likeliest action."""
        adapter, (reset_key, step_keys) = self.actors.adapter, self._keys(key)

        def step(carry: Any, inputs: tuple[Array, Array, Script]) -> tuple[Any, Step]:
            (state, moment, mind, spoke), (keys, number, told) = carry, inputs
            # A message arrives if its sender was playing, and has not left or been replaced since.
            spoke &= moment.is_alive & ~moment.is_new
            spoke = jnp.concatenate([spoke, moment.is_playing[None]])
            moment = moment._replace(hears=moment.hears & spoke[0, :, None] & self.talks)
            mind, record = self._act(keys, mind, moment, number, told, interference, probe)
            own_keys = _for_each(keys[3], deal)
            state, moment, reward, info = jax.vmap(adapter.step)(
                own_keys, state, moment, record.action
            )
            kept = state if keeps_states else None
            record = record._replace(reward=reward, goes_on=moment.goes_on, info=info, state=kept)
            return (state, self._as_read(moment), mind, spoke[1:]), record

        state, moment = jax.vmap(adapter.reset)(_for_each(reset_key, deal), deal.meanings)
        nobody = jnp.zeros((self.delay, *moment.is_alive.shape), bool)
        start = state, self._as_read(moment), self._first_mind(len(deal.numbers)), nobody
        return jax.lax.scan(step, start, (step_keys, jnp.arange(self.actors.horizon), script))[1]

    def explanation(self) -> str:
        """How the actors are called in an episode, in words."""
        timing = f"What an agent says is heard {count(self.delay, 'step')} later."
        if not self.delay:
            timing = (
                "Each step calls an actor twice with the same memory: first with zeros as `heard`, "
                "for its message, and then with what it hears, for its action and its next memory."
            )
        sends = (
            "the tanh of its logits" if self.actors.agents.channel.continuous else "the likeliest"
        )
        return (
            "An actor takes its memory, `seen` and `heard`, and gives its next memory, the logits "
            "of its actions and those of its message. Its first memory comes from its function "
            "`start`, which takes the episodes' numbers, or is None if it has no such function. It "
            f"takes the likeliest action that is allowed, and each symbol is {sends}. "
            f"{timing if self.talks else 'Nobody hears anything.'}\n\n{self.actors.explanation()}"
        )

    def first_states(self, key: Array, deal: Deal) -> Any:
        """The environment's states, from which `play` starts with this key."""
        keys = _for_each(self._keys(key)[0], deal)
        return jax.vmap(self.actors.adapter.reset)(keys, deal.meanings)[0]

    def replay(self, key: Array, played: Step) -> Step:
        """What the agents now make of the episodes that they `played` with this key.

        They take the same actions, and send the same samples. A message that passes gradients is
        made anew with the same noise, so that the gradient crosses the channel through time.
        """

        def step(mind: Mind, inputs: Any) -> tuple[Mind, Step]:
            keys, moment, number, told = inputs
            return self._act(keys, mind, moment, number, told)

        messages = played.message if self.actors.agents.channel.reinforced else None
        script, numbers = Script(played.action, messages), jnp.arange(len(played.action))
        inputs = self._keys(key)[1], played.moment, numbers, script
        return jax.lax.scan(step, self._first_mind(played.action.shape[1]), inputs)[1]

    def reaches(self, steps: Step) -> Array:
        """[steps, episodes, hearers, senders], true where what is said in that step is heard."""
        hears = steps.moment.hears
        return jnp.concatenate([hears[self.delay :], jnp.zeros_like(hears[: self.delay])])

    def is_heard(self, steps: Step) -> Array:
        """[steps, episodes, agents], whether anyone hears what the agent says in that step."""
        return self.reaches(steps).any(axis=-2)

    def _keys(self, key: Array) -> tuple[Array, Array]:
        keys = jax.random.split(key, (1 + self.actors.horizon, 5))
        return keys[0, 0], keys[1:]

    def _as_read(self, moment: Moment) -> Moment:
        """The observations are kept in their own form only for an actor that takes them so."""
        return moment if self.actors.read_observations else moment._replace(observations=None)

    def _first_mind(self, episodes: int) -> Mind:
        shape = episodes, len(self.actors.adapter.agents)
        silence = jnp.zeros((self.delay, *shape, *self.actors.message_shape))
        return Mind(self.actors.first_memories(episodes), jnp.full(shape, -1), silence)

    def _act(
        self,
        keys: Array,
        mind: Mind,
        moment: Moment,
        number: Array,
        told: Script,
        interference: Interference | None = None,
        probe: Probe | None = None,
    ) -> tuple[Mind, Step]:
        """With no delay the agents think twice from one memory: to speak, and then to act."""
        actors = self.actors
        situation = actors.situation(mind.memories, mind.last_actions, moment, number)

        def think(sent: Array) -> tuple[dict[str, Any], Array, Array]:
            return actors.think(keys[0], situation, actors.heard(sent[:, None], moment.hears))

        if self.delay:
            arriving = mind.under_way[0]
        else:
            silence = jnp.zeros(mind.under_way.shape[1:])
            turn = self._say(keys[2], think(silence)[2], told.messages)
            arriving = turn.heard
        arriving = interference(arriving, moment) if interference else arriving
        memories, action_logits, logits = think(arriving)
        if self.delay:
            turn = self._say(keys[2], logits, told.messages)
        if told.actions is not None:
            action = told.actions
        elif actors.agents.training:
            action = jax.random.categorical(keys[1], action_logits)
        else:
            action = action_logits.argmax(axis=-1)
        log_prob = jnp.zeros(action.shape) if turn.log_prob is None else turn.log_prob
        said = turn.logits, turn.message, turn.length, log_prob
        record = Step(moment, action_logits, action, *said, self._knowledge(situation, memories))
        under_way = jnp.concatenate([mind.under_way, turn.heard[None]])[1:]
        extra = probe(keys[4], situation, arriving) if probe else None
        return Mind(memories, action, under_way), record._replace(extra=extra)

    def _say(self, key: Array, logits: Array, forced: Array | None) -> Turn:
        """Everyone's messages as one turn, whose arrays are [episodes, agents, ...]."""
        send, rows = self.actors.agents.send, logits.reshape(-1, *logits.shape[2:])
        turn = send(rows, key)
        if forced is not None:
            if forced.ndim < logits.ndim:
                symbols = jax.nn.one_hot(forced, logits.shape[-1])
                forced = jnp.where(forced[..., None] < 0, jnp.nan, symbols)
            forced = forced.reshape(rows.shape)
            turn = send(rows, key, jnp.where(jnp.isnan(forced), turn.message, forced))
        return jax.tree.map(lambda x: x.reshape(*logits.shape[:2], *x.shape[1:]), turn)

    def _knowledge(self, situation: Situation, memories: dict[str, Any]) -> Array:
        seen = situation.seen
        if self.pools_knowledge:
            return seen * situation.moment.is_alive[..., None]
        # A sum over many steps may be large, and the critic's inputs are to be of one size.
        known = jax.tree.leaves((memories, seen))
        return jnp.arcsinh(jnp.hstack([x.reshape(len(seen), -1) for x in known]))


def _for_each(key: Array, deal: Deal) -> Array:
    return jax.vmap(jax.random.fold_in, (None, 0))(key, deal.numbers)
