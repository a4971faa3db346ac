"""What the actors of an episode are given in a step, and what they make of it."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from emjax.agents.actors import asked_for
from emjax.environments.adapter import Adapter, Moment
from emjax.support.checks import check_shape, describe
from emjax.support.errors import Error
from emjax.support.trees import where_rows

POOLINGS = ("apart", "sum", "mean", "attention")
RULED_OUT = -1e9

_MOST_STEPS_TOLD = 16  # An agent is told the step one-hot up to this, and always as a share.
_ON_REQUEST = ("observation", "role", "last_action", "step")


class Situation(NamedTuple):
    """All that the actors know in a step, but for what they hear.

    Attributes:
        memories: of each network, by its place in the parameters, with rows for all that it plays.
        last_actions: [episodes, agents], or -1 before an agent's first.
        number: that of the step, from 0.
        seen: [episodes, agents, features]: the observation, the role, the last action and the step.
    """

    memories: dict[str, Any]
    last_actions: Array
    moment: Moment
    number: Array
    seen: Array


@dataclass(frozen=True)
class Actors:
    """Some `agents`, which are `learners.Agents`, as the actors of an environment.

    Attributes:
        message_shape: (length, vocab).
        pooling: how the messages of several senders reach a hearer.
    """

    adapter: Adapter
    agents: Any
    horizon: int
    message_shape: tuple[int, int]
    pooling: str

    @property
    def _networks(self) -> dict[str, np.ndarray]:
        """The numbers of the agents that each set of parameters plays."""
        cast, variables = self.agents.cast, self.agents.variables
        places = [cast.place_of(role, variables) for role in self.adapter.agents]
        return {place: np.flatnonzero(np.array(places) == place) for place in places}

    @property
    def read_observations(self) -> bool:
        return any("observation" in asked_for(self.agents.module(x)) for x in self._networks)

    def first_memories(self, episodes: int) -> dict[str, Any]:
        return {
            name: self.agents.apply(name, jnp.arange(episodes * len(own)), method="start")
            if hasattr(self.agents.module(name), "start")
            else None
            for name, own in self._networks.items()
        }

    def situation(
        self, memories: dict[str, Any], last_actions: Array, moment: Moment, number: Array
    ) -> Situation:
        """Those who are new remember nothing."""
        episodes, agents, actions = moment.allowed.shape
        if self.adapter.has_turnover:
            memories = {
                name: where_rows(
                    _rows_of(moment.is_new, self._networks[name]), first, memories[name]
                )
                for name, first in self.first_memories(episodes).items()
            }
            last_actions = jnp.where(moment.is_new, -1, last_actions)
        own = (
            jnp.eye(agents),
            jax.nn.one_hot(last_actions, actions),
            jax.nn.one_hot(number, min(self.horizon, _MOST_STEPS_TOLD)),
            number[None] / self.horizon,
        )
        more = (jnp.broadcast_to(x, (episodes, agents, x.shape[-1])) for x in own)
        seen = jnp.concatenate([moment.seen, *more], axis=-1)
        return Situation(memories, last_actions, moment, number, seen)

    def explanation(self) -> str:
        """What an actor is given, in words for someone who has only the exported function."""
        adapter, is_apart = self.adapter, self._hears_apart
        heard = "a message from each agent, with zeros for those that it does not hear"
        if not is_apart:
            heard = (
                f"the {'mean' if self.pooling == 'mean' else 'sum'} of the messages that it hears"
            )
        return (
            f"`seen` joins these: the observation, flattened and filled up with zeros to "
            f"{max(adapter.features)} numbers, where a discrete one is one-hot; the agent's number "
            f"in that order, one-hot among {len(adapter.agents)}; its last action, one-hot among "
            f"{max(adapter.actions)}, or zeros at first; the step from 0, one-hot among "
            f"{min(self.horizon, _MOST_STEPS_TOLD)}, or zeros after those; and the step divided by "
            f"{self.horizon}. `heard` has {heard}. A symbol is a vector, which is one-hot if it is "
            f"discrete.{' The end symbol is heard as zeros.' * self.agents.channel.ends}"
        )

    @property
    def _hears_apart(self) -> bool:
        is_anonymous = getattr(self.adapter.environment, "hears_anonymously", False)
        return self.pooling == "attention" or (self.pooling == "apart" and not is_anonymous)

    def heard(self, sent: Array, hears: Array) -> Array:
        """[episodes, hearers, senders, length, vocab], with one sender if they are pooled.

        `sent` is [episodes, 1, senders, length, vocab], or has a message for each hearer. The end
        symbol is not heard, so an empty message is the same as none.
        """
        ends = self.agents.channel.ends
        sent = sent * (jnp.arange(sent.shape[-1]) > 0) if ends else sent
        if self._hears_apart:
            return sent * hears[..., None, None]
        weights = jnp.float32(hears)
        if self.pooling == "mean":
            speakers = weights * sent[..., 0, :].sum(axis=-1) if ends else weights
            weights /= jnp.maximum(speakers.sum(axis=-1, keepdims=True), 1)
        return jnp.einsum("ehs,ehslv->ehlv", weights, sent)[:, :, None]

    def think(
        self, key: Array, situation: Situation, heard: Array
    ) -> tuple[dict[str, Any], Array, Array]:
        """The next memories, and the logits [episodes, agents, ...] of the actions and messages."""
        seen, networks = situation.seen, self._networks
        memories, outputs = {}, []
        for (name, own), own_key in zip(
            networks.items(), jax.random.split(key, len(networks)), strict=True
        ):
            more = (self._asked(name, x, situation) for x in asked_for(self.agents.module(name)))
            inputs = situation.memories[name], _rows_of(seen, own), _rows_of(heard, own), *more
            found = self.agents.apply(name, *inputs, key=own_key)
            memories[name], *logits = self._checked(name, found, len(seen) * len(own))
            outputs.append([x.reshape(len(seen), len(own), *x.shape[1:]) for x in logits])
        order = np.argsort(np.concatenate(list(networks.values())))
        acting, speaking = (
            _in_order(jnp.concatenate(x, axis=1), order) for x in zip(*outputs, strict=True)
        )
        return memories, jnp.where(situation.moment.allowed, acting, RULED_OUT), speaking

    def _asked(self, name: str, argument: str, situation: Situation) -> Any:
        """A further argument of the actor `name`, with a row for each episode and role."""
        own, shape = self._networks[name], situation.last_actions.shape
        if argument not in _ON_REQUEST:
            raise Error(
                f"The agent {name!r} takes `{argument}`. After its memory, seen and heard, an "
                f"actor can have {', '.join(_ON_REQUEST)}."
            )
        if argument != "observation":
            numbers = jnp.arange(shape[1]), situation.last_actions, situation.number
            given = dict(zip(_ON_REQUEST[1:], numbers, strict=True))[argument]
            return _rows_of(jnp.broadcast_to(given, shape), own)
        first, *others = each = [situation.moment.observations[agent] for agent in own]
        if any(jax.tree.map(jnp.shape, x) != jax.tree.map(jnp.shape, first) for x in others):
            raise Error(
                f"The agent {name!r} takes `observation`, and plays roles whose observations "
                "differ in shape. Give those their own weights, or use `seen`."
            )
        return jax.tree.map(lambda *x: jnp.stack(x, axis=1).reshape(-1, *x[0].shape[1:]), *each)

    def _checked(self, name: str, found: Any, rows: int) -> tuple[Any, Array, Array]:
        """What an actor gave, with as many action logits as any agent has."""
        what, counts = f"The agent {name!r} must give", self.adapter.actions
        if not isinstance(found, tuple) or len(found) != 3:
            raise Error(f"{what} (memory, action logits, message logits), not {describe(found)}.")
        (memory, acting, speaking), (length, vocab) = found, self.message_shape
        has_all = getattr(acting, "shape", ())[1:] == (max(counts),)
        actions = max(counts if has_all else (counts[x] for x in self._networks[name]))
        check_shape(acting, f"{what} action logits", n=rows, actions=actions)
        check_shape(speaking, f"{what} message logits", n=rows, length=length, vocab=vocab)
        return memory, jnp.pad(acting, ((0, 0), (0, max(counts) - actions))), speaking


def _in_order(array: Array, agents: np.ndarray) -> Array:
    """`array[:, agents]`. A slice has a far cheaper gradient, where one will do."""
    is_range = np.all(np.diff(agents) == 1)
    return array[:, agents[0] : agents[-1] + 1] if is_range else array[:, agents]


def _rows_of(array: Array, agents: np.ndarray) -> Array:
    return _in_order(array, agents).reshape(-1, *array.shape[2:])
