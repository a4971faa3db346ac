"""Plays whole episodes under `lax.scan`. At each step every agent hears, acts and speaks."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from emjax.environments.adapter import Adapter, Moment
from emjax.support.checks import check_shape, describe
from emjax.support.errors import Error

_MOST_STEPS_TOLD = 16  # An agent is told the step one-hot up to this, and always as a share.
RULED_OUT = -1e9


class Mind(NamedTuple):
    """What the agents carry from one step to the next.

    Attributes:
        memories: of each network, by its name, with rows for all the agents that it plays.
        actions: [episodes, agents], the last ones, or -1.
        sent: [episodes, agents, length, vocab], the last messages, after any noise.
    """

    memories: dict[str, Any]
    actions: Array
    sent: Array


class Step(NamedTuple):
    """The record of a step, whose arrays are [episodes, agents, ...]. An episode has them stacked.

    Attributes:
        message: as it was sent, before any noise.
        log_prob: of the message, or zeros if the channel has none.
        knowledge: [episodes, features], what all the agents see and remember, for a critic.
        goes_on: [episodes], false if the episode has ended by the end of this step.
        extra: whatever a `Probe` has given.
    """

    moment: Moment
    action_logits: Array
    action: Array
    message_logits: Array
    message: Array
    log_prob: Array
    knowledge: Array
    reward: Any = None
    goes_on: Any = None
    extra: Any = None


Interference = Callable[[Array, Moment], Array]
"""Takes what was sent [episodes, agents, length, vocab], and gives what arrives in its place."""

Probe = Callable[[Array, Mind, Moment, Array], Any]
"""Takes a key, and the mind, the moment and the number of a step before the agents act."""


@dataclass(frozen=True)
class Unrolling:
    """Some `agents`, which are `learners.Agents`, in an environment.

    Attributes:
        message_shape: (length, vocab).
        talks: false if nobody hears anything.
    """

    adapter: Adapter
    agents: Any
    horizon: int
    message_shape: tuple[int, int]
    talks: bool = True

    @property
    def _networks(self) -> dict[str, np.ndarray]:
        """The numbers of the agents that each network plays."""
        names = [min(self.agents.names_of(role)) for role in self.adapter.agents]
        return {name: np.flatnonzero(np.array(names) == name) for name in names}

    def play(
        self,
        key: Array,
        episodes: int,
        interference: Interference | None = None,
        probe: Probe | None = None,
    ) -> Step:
        """New episodes. In testing, each agent takes its likeliest action."""
        reset_key, step_keys = self._keys(key)
        state, moment = jax.vmap(self.adapter.reset)(jax.random.split(reset_key, episodes))

        def step(carry: Any, inputs: tuple[Array, Array]) -> tuple[Any, Step]:
            (state, moment, mind), (keys, number) = carry, inputs
            moment = moment._replace(hears=moment.hears & (number > 0) & self.talks)
            if interference:
                mind = mind._replace(sent=interference(mind.sent, moment))
            extra = probe(keys[4], mind, moment, number) if probe else None
            mind, record = self._act(keys, mind, moment, number)
            own_keys = jax.random.split(keys[3], episodes)
            state, moment, reward = jax.vmap(self.adapter.step)(
                own_keys, state, moment, record.action
            )
            record = record._replace(reward=reward, goes_on=moment.is_playing.any(axis=1))
            return (state, moment, mind), record._replace(extra=extra)

        start = state, moment, self._first_mind(episodes)
        return jax.lax.scan(step, start, (step_keys, jnp.arange(self.horizon)))[1]

    def replay(self, key: Array, played: Step) -> Step:
        """What the agents now make of the episodes that they `played` with this key.

        They take the same actions, and send the same samples. A message that passes gradients is
        made anew with the same noise, so that the gradient crosses the channel through time.
        """

        def step(mind: Mind, inputs: tuple[Array, Array, Step]) -> tuple[Mind, Step]:
            keys, number, past = inputs
            return self._act(keys, mind, past.moment, number, past)

        inputs = self._keys(key)[1], jnp.arange(self.horizon), played
        return jax.lax.scan(step, self._first_mind(played.action.shape[1]), inputs)[1]

    def _keys(self, key: Array) -> tuple[Array, Array]:
        keys = jax.random.split(key, (1 + self.horizon, 5))
        return keys[0, 0], keys[1:]

    def _first_mind(self, episodes: int) -> Mind:
        shape = episodes, len(self.adapter.agents)
        memories = {
            name: self.agents.apply(name, jnp.arange(episodes * len(own)), method="start")
            for name, own in self._networks.items()
        }
        return Mind(memories, jnp.full(shape, -1), jnp.zeros((*shape, *self.message_shape)))

    def _act(
        self, keys: Array, mind: Mind, moment: Moment, number: Array, past: Step | None = None
    ) -> tuple[Mind, Step]:
        heard = self.heard(mind.sent[:, None], moment)
        memories, action_logits, logits = self.think(keys[0], mind, moment, number, heard)
        if past is not None:
            action = past.action
        elif self.agents.training:
            action = jax.random.categorical(keys[1], action_logits)
        else:
            action = action_logits.argmax(axis=-1)
        flat = -1, *self.message_shape
        is_given = past is not None and self.agents.channel.reinforced
        symbols = past.message.reshape(flat) if past and is_given else None
        turn = self.agents.send(logits.reshape(flat), keys[2], symbols)
        message, sent = (x.reshape(logits.shape) for x in (turn.message, turn.heard))
        log_prob = jnp.zeros(action.shape) if turn.log_prob is None else turn.log_prob
        known = jax.tree.leaves((memories, self._seen(mind, moment, number)))
        # A sum over many steps may be large, and the critic's inputs are to be of one size.
        knowledge = jnp.arcsinh(jnp.hstack([x.reshape(len(action), -1) for x in known]))
        record = action_logits, action, logits, message, log_prob.reshape(action.shape), knowledge
        return Mind(memories, action, sent), Step(moment, *record)

    def heard(self, sent: Array, moment: Moment) -> Array:
        """[episodes, hearers, senders, length, vocab], from what is `sent` to each, or to all."""
        heard = sent * moment.hears[..., None, None]
        is_anonymous = getattr(self.adapter.environment, "hears_anonymously", False)
        return heard.sum(axis=2, keepdims=True) if is_anonymous else heard

    def _seen(self, mind: Mind, moment: Moment, number: Array) -> Array:
        episodes, agents, actions = moment.allowed.shape
        told = jax.nn.one_hot(number, min(self.horizon, _MOST_STEPS_TOLD))
        own = (
            jnp.eye(agents),
            jax.nn.one_hot(mind.actions, actions),
            told,
            number[None] / self.horizon,
        )
        more = (jnp.broadcast_to(x, (episodes, agents, x.shape[-1])) for x in own)
        return jnp.concatenate([moment.seen, *more], axis=-1)

    def think(
        self, key: Array, mind: Mind, moment: Moment, number: Array, heard: Array
    ) -> tuple[dict[str, Any], Array, Array]:
        """The next memories, and the logits [episodes, agents, ...] of the actions and messages."""
        seen, (episodes, _, actions) = self._seen(mind, moment, number), moment.allowed.shape
        memories, outputs = {}, []
        for (name, own), own_key in zip(
            self._networks.items(), jax.random.split(key, len(self._networks)), strict=True
        ):
            inputs = (_rows_of(x, own) for x in (seen, heard))
            found = self.agents.apply(name, mind.memories[name], *inputs, key=own_key)
            what, rows = f"The agent {name!r} must give", episodes * len(own)
            if not isinstance(found, tuple) or len(found) != 3:
                raise Error(
                    f"{what} (memory, action logits, message logits), not {describe(found)}."
                )
            memories[name], acting, speaking = found
            length, vocab = self.message_shape
            check_shape(acting, f"{what} action logits", n=rows, actions=actions)
            check_shape(speaking, f"{what} message logits", n=rows, length=length, vocab=vocab)
            outputs.append(
                [x.reshape(episodes, len(own), *x.shape[1:]) for x in (acting, speaking)]
            )
        order = np.argsort(np.concatenate(list(self._networks.values())))
        acting, speaking = (
            _in_order(jnp.concatenate(x, axis=1), order) for x in zip(*outputs, strict=True)
        )
        return memories, jnp.where(moment.allowed, acting, RULED_OUT), speaking


def _in_order(array: Array, agents: np.ndarray) -> Array:
    """`array[:, agents]`. A slice has a far cheaper gradient, where one will do."""
    is_range = np.all(np.diff(agents) == 1)
    return array[:, agents[0] : agents[-1] + 1] if is_range else array[:, agents]


def _rows_of(array: Array, agents: np.ndarray) -> Array:
    return _in_order(array, agents).reshape(-1, *array.shape[2:])


def is_heard(steps: Step) -> Array:
    """[steps, episodes, agents], whether anyone hears what the agent says in that step."""
    return jnp.pad(steps.moment.hears[1:].any(axis=2), ((0, 1), (0, 0), (0, 0)))
