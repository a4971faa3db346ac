"""The environments that --environment names, with the options of --environment_options."""

import dataclasses
from typing import Any

from emjax.environments import jaxmarl
from emjax.environments.matrix_game import MatrixGame
from emjax.environments.predator_prey import PredatorPrey
from emjax.environments.switch_riddle import SwitchRiddle
from emjax.environments.tiny_hanabi import TinyHanabi
from emjax.environments.trade_comm import TradeComm
from emjax.environments.traffic_junction import TrafficJunction
from emjax.support.errors import Error
from emjax.support.settings import Spec, assignments

BUILT_IN: dict[str, Any] = {
    "switch_riddle": SwitchRiddle(),
    "tiny_hanabi": TinyHanabi(),
    "matrix_game": MatrixGame(),
    "trade_comm": TradeComm(),
    "junction_easy": TrafficJunction(),
    "junction_medium": TrafficJunction(size=14, roads=1, cars=10, max_steps=40, arrivals=0.2),
    "junction_hard": TrafficJunction(size=18, roads=2, cars=20, max_steps=60, arrivals=0.05),
    "prey_easy": PredatorPrey(),
    "prey_medium": PredatorPrey(size=10, predators=5, vision=1, max_steps=40),
    "prey_hard": PredatorPrey(size=20, predators=10, vision=1, max_steps=80),
}


def named(name: str, options: str = "", **sizes: int) -> Any:
    """One of `BUILT_IN`, or else of JaxMARL's.

    Args:
        name: that of the environment.
        options: words of the form NAME=VALUE, for its fields or for `jaxmarl.make`.
        **sizes: fields that have flags of their own. An environment takes those that it has.
    """
    given = assignments("environment_options", options)
    if name not in BUILT_IN:
        return jaxmarl.make(name, tuple(BUILT_IN), tuple(given.items()))
    usual = BUILT_IN[name]
    fields = dataclasses.asdict(usual) if hasattr(usual, "__dataclass_fields__") else {}
    changes = {field: x for field, x in sizes.items() if field in fields}
    for option, text in given.items():
        if option not in fields or option in sizes:
            known = ", ".join(x for x in fields if x not in sizes) or "none"
            raise Error(f"--environment_options names {option}. {name} has these: {known}.")
        changes[option] = Spec(fields[option], "").parse(f"environment_options={option}", text)
    try:
        return dataclasses.replace(usual, **changes) if changes else usual
    except ValueError as error:
        raise Error(f"--environment_options={options!r} will not do for {name}: {error}.") from None
