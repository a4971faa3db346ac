"""What your own game or speaker builds on. docs/extending.md walks through one of each."""

from emjax.agents.speakers import Speaker
from emjax.catalog.custom import Referential
from emjax.command import run_sweep as main
from emjax.games.custom import Game
from emjax.settings import setting

__all__ = ["Game", "Referential", "Speaker", "main", "setting"]
