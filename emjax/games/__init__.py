"""Games. A `Game` says how the agents see meanings, and rules split, deal and mark the rounds."""

from emjax.games.discrimination import Discrimination
from emjax.games.reconstruction import Reconstruction
from emjax.games.rules import Rules
from emjax.games.splits import Pool
from emjax.games.views import Attributes, Game

__all__ = ["Attributes", "Discrimination", "Game", "Pool", "Reconstruction", "Rules"]
