"""Small environments and benchmarks. Each has JaxMARL's interface, and no base class."""

from emjax.environments.adapter import MOST_AGENTS, MOST_STEPS, Adapter, Discrete
from emjax.environments.matrix_game import MatrixGame
from emjax.environments.names import BUILT_IN, named
from emjax.environments.predator_prey import PredatorPrey
from emjax.environments.switch_riddle import SwitchRiddle
from emjax.environments.tiny_hanabi import TinyHanabi
from emjax.environments.trade_comm import TradeComm
from emjax.environments.traffic_junction import TrafficJunction

__all__ = [
    "BUILT_IN",
    "MOST_AGENTS",
    "MOST_STEPS",
    "Adapter",
    "Discrete",
    "MatrixGame",
    "PredatorPrey",
    "SwitchRiddle",
    "TinyHanabi",
    "TradeComm",
    "TrafficJunction",
    "named",
]
