"""The trained agents of a game of episodes."""

from typing import Any

import jax

from emjax.api.trained import TrainedAgent
from emjax.games.evaluation.episodes import HEARING, Played
from emjax.learners.cast import Cast, Networks
from emjax.learners.play import Agents
from emjax.support.errors import Error
from emjax.support.settings import Spec


class Team:
    """`agents` has the environment's names, and `named` each network by its own."""

    def __init__(self, cast: Cast, params: Networks) -> None:
        self._cast, self._params, self.agents = cast, params, cast.game.roles
        self.named = {name: TrainedAgent(cast, params, name) for name in cast.modules}

    def play(self, episodes: int = 1, seed: int = 0, hearing: str = "all") -> Played:
        """New episodes in testing mode. `hearing` may also be "muted" or "scrambled"."""
        if hearing not in HEARING:
            raise Error(f"hearing={hearing!r} is unknown: choose from {', '.join(HEARING)}.")
        episodes = Spec(1, "", least=2 if hearing == "scrambled" else 1).parse("episodes", episodes)
        evaluation: Any = self._cast.game.evaluation

        def play(params: Networks, key: jax.Array) -> Played:
            return evaluation.played(key, Agents(self._cast, params), episodes, hearing)

        return jax.device_get(jax.jit(play)(self._params, jax.random.key(seed)))
