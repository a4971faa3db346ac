"""Games. A `Game` says how the agents see meanings, and rules split, deal and mark the rounds."""

from emjax.games.discrimination import Discrimination
from emjax.games.distractors import InBatch, Shared
from emjax.games.episodes import Episodic
from emjax.games.fashion import Patches
from emjax.games.reconstruction import Reconstruction
from emjax.games.regression import Regression
from emjax.games.rules import Rules
from emjax.games.scenes import Scenes
from emjax.games.splits import Last, Pool
from emjax.games.views import Attributes, Game

__all__ = [
    "Attributes",
    "Discrimination",
    "Episodic",
    "Game",
    "InBatch",
    "Last",
    "Patches",
    "Pool",
    "Reconstruction",
    "Regression",
    "Rules",
    "Scenes",
    "Shared",
]
