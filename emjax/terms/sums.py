"""What a term is, and how several add up to the loss of each agent."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from emjax.interaction import Interaction
from emjax.support.checks import check_shape, describe
from emjax.support.errors import Error


class Term:
    """A term with state, such as a baseline. Any object with these three methods will do.

    The state is a pytree of arrays. It is checkpointed, and each generation starts it afresh. In a
    population every speaker has its own.
    """

    def init(self, params: dict[str, Any]) -> Any:
        """The first state. `params` has each agent's variables, by its name and by its roles."""
        raise NotImplementedError

    def __call__(self, interaction: Interaction, state: Any) -> Any:
        """The term's value, which is one number."""
        raise NotImplementedError

    def update(self, state: Any, interaction: Interaction, params: dict[str, Any]) -> Any:
        """The next state, given the batch that was played and the parameters after its step."""
        raise NotImplementedError


def _has_state(term: Any) -> bool:
    return hasattr(term, "init") and hasattr(term, "update")


Trainees = frozenset[str] | None
"""The agents that a term trains. None is all of them."""


class Summands(NamedTuple):
    """Some terms on a batch.

    Attributes:
        values: each one's, by its name.
        curves: the further numbers that they gave.
        by_agents: their sum, for each set of agents that any of them trains.
    """

    values: dict[str, Any]
    curves: dict[str, Any]
    by_agents: dict[Trainees, Any]


def _summands(
    name: str, term: Any, interaction: Interaction, state: Any
) -> tuple[dict[Trainees, Any], Mapping[str, Any]]:
    """The value of a term for each set of agents that it trains, and its further curves."""
    if isinstance(term, Only):
        inner, curves = _summands(name, term.term, interaction, state)
        own, found = interaction.agents.names_of(term.trains), dict[Trainees, Any]()
        for agents, value in inner.items():
            both = own if agents is None else own & agents
            found[both] = found.get(both, 0.0) + value
        return found, curves
    if isinstance(term, Sum):
        _, curves, by_agents = term.each(interaction, state or {})
        return by_agents, curves
    value, curves = term(interaction, state) if _has_state(term) else term(interaction), {}
    if isinstance(value, tuple) and len(value) == 2 and isinstance(value[1], Mapping):
        value, curves = value
    check_shape(value, f"Each of terms() must give a scalar, such as a mean, and {name!r} did not")
    return {None: value}, curves


@dataclass(frozen=True)
class Only(Term):
    """A term that trains only some agents, so that theirs and the others' aims may conflict.

    Attributes:
        term: any term, with state or without.
        trains: the name or the role of an agent, or a list of them.
    """

    term: Any
    trains: str | Sequence[str]

    def init(self, params: dict[str, Any]) -> Any:
        return self.term.init(params) if _has_state(self.term) else {}

    def __call__(self, interaction: Interaction, state: Any) -> Any:
        raise Error("A terms.Only must be one of terms(), or a part of a terms.Sum.")

    def update(self, state: Any, interaction: Interaction, params: dict[str, Any]) -> Any:
        return self.term.update(state, interaction, params) if _has_state(self.term) else state


@dataclass(frozen=True)
class Sum(Term):
    """Several named terms, which count as one and have one curve."""

    parts: Mapping[str, Any]

    def init(self, params: dict[str, Any]) -> dict[str, Any]:
        return {name: term.init(params) for name, term in self.parts.items() if _has_state(term)}

    def each(self, interaction: Interaction, state: dict[str, Any]) -> "Summands":
        """What its parts add up to."""
        found = Summands({}, {}, {})
        for name, term in self.parts.items():
            by_agents, curves = _summands(name, term, interaction, state.get(name))
            found.values[name] = sum(by_agents.values(), 0.0)
            found.curves.update(curves)
            for agents, value in by_agents.items():
                found.by_agents[agents] = found.by_agents.get(agents, 0.0) + value
        return found

    def __call__(self, interaction: Interaction, state: dict[str, Any]) -> Any:
        values, curves, _ = self.each(interaction, state)
        return sum(values.values()), curves

    def update(
        self, state: dict[str, Any], interaction: Interaction, params: dict[str, Any]
    ) -> dict[str, Any]:
        new = {name: self.parts[name].update(x, interaction, params) for name, x in state.items()}
        for name in new:
            before, after = (jax.tree.map(jnp.shape, states[name]) for states in (state, new))
            if before != after:
                raise Error(
                    f"In terms(), the update() of {name!r} must give a state with the shapes that "
                    f"its init() gave, {before}. It gave {describe(new[name])}."
                )
        # A compiled loop needs the same types after every step.
        return jax.tree.map(lambda x, old: jnp.asarray(x, jnp.result_type(old)), new, state)
