"""Small environments with known optima. Each has JaxMARL's interface, and no base class."""

from emjax.environments.adapter import MOST_AGENTS, Adapter, Discrete
from emjax.environments.jaxmarl import make as from_jaxmarl
from emjax.environments.matrix_game import MatrixGame
from emjax.environments.switch_riddle import SwitchRiddle
from emjax.environments.tiny_hanabi import TinyHanabi
from emjax.environments.trade_comm import TradeComm

__all__ = [
    "MOST_AGENTS",
    "Adapter",
    "Discrete",
    "MatrixGame",
    "SwitchRiddle",
    "TinyHanabi",
    "TradeComm",
    "from_jaxmarl",
]
