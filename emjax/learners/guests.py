"""Puts an agent of one run into a role of another run's team."""

import dataclasses
from typing import Any

from emjax.learners.cast import CHANNEL, Cast, Networks


def misfit(host: Cast, guest: Cast) -> str | None:
    """What two games differ in, if that keeps an agent from moving between them."""
    ours, theirs = (_form(x) for x in (host, guest))
    return next((name for name in ours | theirs if ours.get(name) != theirs.get(name)), None)


def _form(cast: Cast) -> dict[str, Any]:
    of_channel = {"--lengths": cast.channel.ends, "--link": cast.channel.continuous}
    return cast.game.must_agree_in | of_channel


def with_guest(
    host: Cast, params: Networks, role: str, guest: Cast, own: Networks
) -> tuple[Cast, Networks]:
    """The cast and the parameters in which `role` is played as in `guest`, whose are `own`.

    Any other roles that shared their weights with that one keep the host's, and so does a channel.
    """
    name = f"guest_{host.game.roles.index(role)}"
    roles = dict(host.roles) | {role: name}
    left = {host.roles[role], role} - set(roles.values())  # Agents that now have no role.
    modules = {x: module for x, module in host.modules.items() if x not in left}
    cast = dataclasses.replace(host, modules=modules | {name: guest.module(role)}, roles=roles)
    kept = {x: variables for x, variables in params.items() if x == CHANNEL or x not in left}
    return cast, kept | {name: own[guest.place_of(role, own)]}
