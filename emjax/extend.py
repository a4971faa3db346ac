"""What your own experiment builds on. docs/extending.md is the tutorial."""

from emjax.agents.speakers import Speaker
from emjax.catalog.reconstruction import Reconstruction
from emjax.catalog.referential import Referential
from emjax.games.views import Game
from emjax.settings import choice, setting
from emjax.sweep_command import main

__all__ = ["Game", "Reconstruction", "Referential", "Speaker", "choice", "main", "setting"]
