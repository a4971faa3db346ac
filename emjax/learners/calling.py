"""Calls the agents' Flax modules, each with its variables, its mode and a key of its own."""

from collections.abc import Collection, Sequence
from typing import Any

import jax
from jax import Array
from jax.extend.core import get_opaque_trace_state

from emjax.agents.modes import NEEDS_KEY, run
from emjax.agents.shortcuts import for_one_hot
from emjax.channels import Channel, Sender, greedy
from emjax.interaction import Turn
from emjax.learners.cast import CHANNEL, Cast, Networks
from emjax.learners.speaking import Speaking
from emjax.support.errors import Error
from emjax.support.frozen import with_fields
from emjax.support.precision import by_default


class Caller:
    """The agents' parameters during one batch of rounds. A method's `agent` is a name or a role.

    Attributes:
        training: whether this is a training step. If not, the channel sends what it tests with.
        step: how many training steps came before this one in its phase.
        variables: each agent's, by its name, with its running statistics as they now are.
        called: the names of the agents that have been called so far.
    """

    def __init__(
        self,
        cast: Cast,
        params: Networks,
        key: Array | None = None,
        step: Any = 0,
        learning: Collection[str] | None = None,
    ) -> None:
        """A `key` means training. `learning` has the agents in training mode, if not all are."""
        self.variables, self.training = dict(params), key is not None
        self.cast, self._key, self.step, self._trace = cast, key, step, get_opaque_trace_state()
        self._learning = () if key is None else params if learning is None else learning
        self.called: set[str] = set()
        self._hears_distributions = False
        self._one_hot: list[Any] = []  # The objects whose parts are known to be.

    @property
    def params(self) -> Networks:
        """Each agent's variables, by its name and by its roles."""
        return self.cast.by_role(self.variables)

    @property
    def channel(self) -> Channel:
        """The channel, with its `params` if it has any."""
        if CHANNEL not in self.variables:
            return self.cast.channel
        return with_fields(self.cast.channel, params=self.variables[CHANNEL]["params"])

    def module(self, agent: str) -> Any:
        return self.cast.module(agent)

    def names_of(self, agents: str | Sequence[str]) -> frozenset[str]:
        return self.cast.names_of(agents)

    def apply(
        self, agent: str, *inputs: Any, method: str = "__call__", key: Array | None = None
    ) -> Any:
        """Calls any `method` of any agent on `inputs`."""
        return self._call(agent, self.module(agent), key, method, *inputs)

    def _seeing(self, module: Any, objects: Any) -> Any:
        """`module`, with any shortcut that it has for these `objects`."""
        is_one_hot = objects is not None and any(objects is known for known in self._one_hot)
        return for_one_hot(module) if is_one_hot else module

    def keys(self, key: Array | None, count: int, method: str | None) -> list[Any]:
        """So many keys for a call. A `method` that is named has no use for a key that repeats."""
        if self._key is None:
            return [None] * count
        if key is None and get_opaque_trace_state() == self._trace:
            self._key, *keys = jax.random.split(self._key, 1 + count)
            return keys
        if key is None and method:
            raise Error(f"In play(), {method} {NEEDS_KEY}")
        return list(jax.random.split(self._key if key is None else key, count))

    def _sender(self, key: Array | None, shape: Any) -> Sender:
        if key is not None:
            return self.channel.sender(key, shape, self.step)
        test = jax.nn.softmax if self._hears_distributions else self.channel.test
        return lambda logits, place: test(logits)

    def delivered(self, key: Array | None, turn: Turn) -> Turn:
        """The turn, with what is heard of it."""
        heard = turn.heard if key is None else self.channel.garble(key, turn.message)
        if self.channel.sends_samples and (self.channel.ends or heard is not turn.message):
            heard = greedy(heard)  # This changes nothing, but shows that symbols have few values.
        return turn.replace(heard=heard)

    def speaking(self, agent: str, shown: Array, key: Array | None) -> Speaking:
        """What makes one turn of this agent."""
        module, place = self.module(agent), self.cast.place_of(agent, self.variables)
        if not all(hasattr(module, x) for x in ("encode", "start", "step", "vocab_size")):
            raise Error(f"The agent {agent!r} cannot speak, since it is no extend.Speaker.")
        self.called.add(self.cast.name_of(agent))
        module = self._seeing(module, shown)
        key = key if place in self._learning else None
        self._check_statistics(place)
        return Speaking(module, self.variables, place, self.channel, self.cast.dropout, key)

    def _call(self, agent: str, module: Any, key: Array | None, method: str, *inputs: Any) -> Any:
        self.called.add(self.cast.name_of(agent))
        place = self.cast.place_of(agent, self.variables)
        has_key = key is not None or get_opaque_trace_state() == self._trace
        (key,) = self.keys(key, 1, None) if place in self._learning else (None,)
        self._check_statistics(place)
        with by_default(self.cast.precision):
            own = self.variables[place]
            output, self.variables[place] = run(module, own, key, has_key, method, *inputs)
        return output

    def _check_statistics(self, place: str) -> None:
        has_statistics = place in self._learning and set(self.variables[place]) - {"params"}
        if has_statistics and get_opaque_trace_state() != self._trace:
            raise Error(
                f"The agent {place!r} keeps running statistics, as batch norm does. They cannot "
                "leave lax.scan or the like, so use layer norm there."
            )
