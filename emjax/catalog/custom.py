"""The experiment behind a user's own referential game."""

from __future__ import annotations

import zlib
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import jax
import numpy as np

from emjax.catalog import trained
from emjax.catalog.attention import AttentionGame
from emjax.errors import Error
from emjax.games.custom import CustomGame, Game
from emjax.readers.objects import Legend
from emjax.settings import setting

if TYPE_CHECKING:
    from numpy.typing import ArrayLike


@dataclass(frozen=True, kw_only=True)
class Referential(AttentionGame):
    """A subclass gives its `meanings` and its `game`, and has the flags of `onehot` otherwise."""

    eval_rounds: int = setting(1500, "Rounds of evaluation on each side, at least.", least=1)

    def meanings(self) -> ArrayLike:
        """Every object, as whole numbers from 0, [objects, attributes]."""
        raise NotImplementedError

    def game(self) -> Game:
        raise NotImplementedError

    def data(self) -> np.ndarray:
        found = np.asarray(self.meanings())
        if found.ndim != 2 or found.dtype.kind not in "iu" or not found.size or found.min() < 0:
            raise Error(
                f"{type(self).__name__}.meanings() must give whole numbers from 0, as [objects, "
                f"attributes]. It gave {found.dtype} of the shape {found.shape}."
            )
        return found.astype(np.int32)

    @property
    def object_count(self) -> int:
        return len(self.data())

    @property
    def _origin(self) -> str:
        return f"{type(self).__name__}.meanings()"

    def _view_shapes(self) -> list[tuple[int, ...]]:
        game, shapes = self.game(), []
        for view in (game.speaker_view, game.listener_view):
            shape = jax.eval_shape(partial(_viewed, view), self.data()).shape
            if len(shape) != 3 or shape[0] != self.object_count:
                raise Error(
                    f"{view.__qualname__} must give [n, parts, features]. For "
                    f"{self.object_count} meanings it gave {list(shape)}."
                )
            shapes.append(shape[1:])
        return shapes

    def check(self) -> None:
        super().check()
        if "__dataclass_fields__" not in vars(kind := type(self.game())):
            raise Error(f"{kind.__name__} needs @dataclass(frozen=True).")
        parts = max(shape[0] for shape in self._view_shapes())
        if self.encoder == "concat" and self.width < parts:
            raise Error(f"--encoder=concat needs a --width of at least {parts}, one a part.")

    def _game(self) -> CustomGame:
        digest = zlib.crc32(self.data().tobytes())
        return CustomGame(self.game(), digest, eval_rounds=self.eval_rounds, **self._of_any_game())

    def legend(self) -> Legend:
        sizes = self.data().max(axis=0) + 1
        return Legend.numbered(sizes.tolist())

    def _agents(self, params: Any) -> trained.Agents:
        forms = (trained.Form(shape, None) for shape in self._view_shapes())
        return trained.choosing(self.pair(), params, *forms)


def _viewed(view: Any, meanings: Any) -> Any:
    return view(jax.random.key(0), meanings)
