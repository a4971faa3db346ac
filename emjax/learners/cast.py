"""Who is in a game: the agents by name, and the roles that they play."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import flax.linen as nn
import jax

from emjax.channels import Channel
from emjax.games.rules import PERCEPTION, ROLES, AnyRules
from emjax.games.splits import Split
from emjax.support.checks import describe
from emjax.support.errors import Error

CHANNEL = "channel"
"""The name under which a channel that learns has its parameters and its optimiser."""

Networks = dict[str, Any]
"""Something for each agent, by its name."""


@dataclass(frozen=True, eq=False)
class Cast:
    """Everything in a round but the parameters.

    A *seat* is where one set of parameters plays. An agent has one, named after its role if it has
    a role. An agent with several roles has a seat for each, so that in a population two of its
    members can meet.

    Attributes:
        modules: each agent's Flax module, by its name.
        roles: the name of the agent in each role, such as "speaker".
        dropout: the rate of dropout on a speaker's encoded objects.
        precision: that of the agents' matrix products, or None for JAX's default.
    """

    game: AnyRules
    modules: Mapping[str, Any]
    roles: Mapping[str, str]
    channel: Channel
    play: Callable[..., Any]
    dropout: Any
    precision: str | None

    def __post_init__(self) -> None:
        for name, module in self.modules.items():
            if not isinstance(module, nn.Module):
                raise Error(f"A Learner's {name} must be a Flax module. It is {describe(module)}.")
            if not (isinstance(name, str) and name.isidentifier()) or name == CHANNEL:
                raise Error(f"{name!r} cannot name an agent. Use letters, digits and _.")
        for role, name in self.roles.items():
            if name not in self.modules:
                raise Error(
                    f"The role {role!r} needs one of the agents {', '.join(self.modules)}, and "
                    f"has {name!r}."
                )
            if role != name and role in self.modules:
                raise Error(f"{role!r} is the name of one agent, and the role of another.")
        if self.seen_through and self.game.has_episodes:
            raise Error(
                f"The role {PERCEPTION!r} is for games of one round. In episodes, make that "
                "network a part of the actor."
            )

    @classmethod
    def roles_of(
        cls, modules: Mapping[str, Any], given: Mapping[str, str], wanted: Sequence[str] = ROLES
    ) -> dict[str, str]:
        """A role that is not `given` goes to the agent with its name, or to the first free one."""
        roles = dict(given) | {x: x for x in wanted if x in modules and x not in given}
        for role in (x for x in wanted if x not in roles):
            free = (name for name in modules if name not in roles.values())
            if (name := next(free, None)) is None:
                raise Error(f"No agent is the {role}. Give one that name, or that role in `roles`.")
            roles[role] = name
        return {role: roles[role] for role in wanted} | roles

    @property
    def first(self) -> str:
        """The name of the agent in the game's first role, which is usually the speaker."""
        return self.roles[self.game.roles[0]]

    @property
    def message_shape(self) -> tuple[int, int]:
        """The length of a message, and the size of the vocabulary."""
        speaker = self.modules[self.first]
        own = getattr(speaker, "message_length", 0), getattr(speaker, "vocab_size", 0)
        return getattr(self.game, "message_shape", own)

    def split(self, key: jax.Array, data: Any) -> Split | None:
        """The split of the run that starts from `key`."""
        return self.game.begin(jax.random.split(key, 4)[0], data)

    def name_of(self, agent: str) -> str:
        """`agent` is a role or a name."""
        if (name := self.roles.get(agent, agent)) not in self.modules and name != CHANNEL:
            known = ", ".join(f'"{x}"' for x in dict.fromkeys([*self.roles, *self.modules]))
            raise Error(f"There is no agent or role {agent!r}. There are {known}.")
        return name

    def names_of(self, agents: str | Sequence[str]) -> frozenset[str]:
        return frozenset(map(self.name_of, [agents] if isinstance(agents, str) else agents))

    def module(self, agent: str) -> Any:
        return self.modules[self.name_of(agent)]

    def seats_of(self, name: str) -> list[str]:
        return [role for role, own in self.roles.items() if own == name] or [name]

    def partly_named(self, words: Sequence[str]) -> dict[str, list[str]]:
        """The agents of which `words` have some roles but not all, each with its other roles."""
        names = (self.roles[x] for x in words if x in self.roles and x not in self.modules)
        others = {name: [x for x in self.seats_of(name) if x not in words] for name in names}
        return {name: roles for name, roles in others.items() if roles}

    def seat_of(self, agent: str) -> str:
        return agent if agent in self.roles else self.seats_of(self.name_of(agent))[0]

    def place_of(self, agent: str, params: Networks) -> str:
        """Where `params` has this agent: under its name, or in a population's pair under a seat."""
        return seat if (seat := self.seat_of(agent)) in params else self.name_of(agent)

    def by_role(self, params: Networks) -> Networks:
        """`params`, in which every name and every role can be looked up."""
        return params | {x: params[self.place_of(x, params)] for x in (*self.modules, *self.roles)}

    @property
    def seen_through(self) -> tuple[str, ...]:
        """The name of the agent in the role "perception", if any. Every view goes through it."""
        return (self.roles[PERCEPTION],) if PERCEPTION in self.roles else ()

    @property
    def with_speaker(self) -> tuple[str, ...]:
        """What a speaker cannot speak without, and which is trained, frozen and kept with it."""
        return *self.seen_through, CHANNEL
