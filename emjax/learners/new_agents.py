"""Makes the parameters of untrained agents, by running a play once."""

import zlib
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import traverse_util
from jax import Array
from jax.extend.core import get_opaque_trace_state

from emjax.agents.initial import Path, named_initialisers, pytorch_init, with_scaled_embeddings
from emjax.agents.modes import mode
from emjax.agents.speakers import first_logits
from emjax.games.rules import PERCEPTION
from emjax.interaction import Batch
from emjax.learners.cast import CHANNEL, Cast, Networks
from emjax.learners.every_message import every_message
from emjax.learners.play import Agents
from emjax.learners.speaking import Speaking
from emjax.support.errors import Error
from emjax.terms import Sum


def new_params(
    cast: Cast,
    terms: Sum,
    key: Array,
    data: Any,
    split: Any,
    initial_values: str,
    embedding_scale: Any,
) -> Networks:
    """Each agent's values depend on its own name, and not on the other agents."""
    _, init_key, play_key, redraw_key = jax.random.split(key, 4)
    numbers = {name: zlib.crc32(name.encode()) for name in (*cast.modules, CHANNEL)}
    agents = _NewAgents(cast, {x: jax.random.fold_in(init_key, numbers[x]) for x in numbers})
    call_everyone(agents, terms, play_key, cast.game.batch(play_key, data, split))
    params = agents.made()
    if PERCEPTION in cast.modules.keys() - agents.called:
        raise Error(
            f"Nothing calls the agent {PERCEPTION!r}. For the others to see through it, give it "
            f'that role in roles(): {{"{PERCEPTION}": "{PERCEPTION}"}}.'
        )
    for name in cast.modules:
        own = {name: params[name]}
        if initial_values == "pytorch" and params[name]:
            own = pytorch_init(jax.random.fold_in(redraw_key, numbers[name]), own, agents.named)
        params |= with_scaled_embeddings(own, embedding_scale, agents.named)
    return params


def call_everyone(agents: Agents, terms: Sum, key: Array, batch: Batch) -> None:
    """Plays a batch, and computes the terms too if some agent may be called only by those."""
    rounds = agents.play(key, batch)
    if agents.called < agents.cast.modules.keys():
        every = every_message(agents, rounds) if agents.cast.channel.enumerates else None
        terms.each(rounds.replace(key=key, every_message=every), terms.init(agents.params))


class _NewAgents(Agents):
    """Agents that make their parameters as a play, or a term, first uses them."""

    def __init__(self, cast: Cast, keys: dict[str, Array]) -> None:
        super().__init__(cast, {name: {} for name in cast.modules})
        self.named: set[Path] = set()  # The parameters whose initialiser a user has named.
        self._init_keys = keys
        self._postponed: list[tuple[Any, ...]] = []  # Calls inside lax.scan or the like.
        _, vocab_size = cast.message_shape
        if (params := cast.channel.init(keys[CHANNEL], vocab_size)) is not None:
            self.variables[CHANNEL] = {"params": params}

    def _call(self, agent: str, module: Any, key: Array | None, method: Any, *inputs: Any) -> Any:
        """Adds the variables that `method` uses, and gives its output."""
        self.called.add(name := self.cast.name_of(agent))
        with named_initialisers() as named, mode(training=False):
            output, new = module.init_with_output(self._init_keys[name], *inputs, method=method)
        self.named |= {(name, *path) for path in named}
        if get_opaque_trace_state() != self._trace:  # No array may leave it, so zeros stand in.
            self._postponed.append((agent, module, method, jax.tree.map(_zeros_like, inputs)))
            new = jax.tree.map(lambda x: np.zeros(x.shape, x.dtype), new)
        old = traverse_util.flatten_dict(self.variables[name])
        made = {path: x for path, x in old.items() if not isinstance(x, np.ndarray)}
        self.variables[name] = traverse_util.unflatten_dict(
            old | traverse_util.flatten_dict(new) | made
        )
        return output

    def made(self) -> Networks:
        """The variables, once the play has ended."""
        for agent, module, method, inputs in self._postponed:
            self._call(agent, module, None, method, *jax.tree.map(_as_array, inputs))
        return self.variables

    def speaking(self, agent: str, shown: Array, key: Array | None) -> Speaking:
        speaking = super().speaking(agent, shown, key)
        self._call(agent, speaking.module, None, first_logits, shown)
        return speaking


def _zeros_like(value: Any) -> Any:
    if not isinstance(value, jax.core.Tracer):
        return value
    return np.zeros(value.shape, value.dtype)


def _as_array(value: Any) -> Any:
    return jnp.asarray(value) if isinstance(value, np.ndarray) else value
