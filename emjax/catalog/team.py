"""The trained agents of a game of episodes."""

from typing import Any, NamedTuple

import jax
import numpy as np

from emjax.catalog.trained import TrainedAgent
from emjax.errors import Error
from emjax.games import listening
from emjax.interaction import as_symbols
from emjax.learners.cast import Cast, Networks
from emjax.learners.play import Agents
from emjax.settings import Spec

_HEARING = {"all": None, "muted": listening.muted, "scrambled": listening.scrambled}


class Played(NamedTuple):
    """Some episodes. Each array is [episodes, steps, agents, ...], in the environment's order."""

    seen: np.ndarray
    hears: np.ndarray
    messages: np.ndarray
    actions: np.ndarray
    rewards: np.ndarray
    is_playing: np.ndarray


class Team:
    """`agents` has the environment's names, and `named` each network by its own."""

    def __init__(self, cast: Cast, params: Networks) -> None:
        self._cast, self._params, self.agents = cast, params, cast.game.roles
        self.named = {name: TrainedAgent(cast, params, name) for name in cast.modules}

    def play(self, episodes: int = 1, seed: int = 0, hearing: str = "all") -> Played:
        """New episodes in testing mode. `hearing` may also be "muted" or "scrambled"."""
        if hearing not in _HEARING:
            raise Error(f"hearing={hearing!r} is unknown: choose from {', '.join(_HEARING)}.")
        episodes = Spec(1, "", least=2 if hearing == "scrambled" else 1).parse("episodes", episodes)
        game: Any = self._cast.game

        def play(params: Networks, key: jax.Array) -> Played:
            steps = game.unrolling(Agents(self._cast, params)).play(
                key, episodes, _HEARING[hearing]
            )
            (seen, _, hears, is_playing), said = steps.moment, as_symbols(steps.message)
            found: Any = seen, hears, said, steps.action, steps.reward, is_playing
            return Played(*(x.swapaxes(0, 1) for x in found))

        return jax.device_get(jax.jit(play)(self._params, jax.random.key(seed)))
