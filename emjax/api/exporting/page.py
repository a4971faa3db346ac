"""play.html, on which a person takes one agent's place. Its partner's answers are in a table."""

import base64
import io
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from PIL import Image

from emjax.games.evaluation.base import Question
from emjax.games.evaluation.surveys import in_blocks
from emjax.interaction import Batch, as_symbols
from emjax.job import Job
from emjax.learners.enumeration import MOST_MESSAGES, all_messages, count_messages
from emjax.learners.every_message import guesses_on_each
from emjax.learners.play import Agents
from emjax.support.errors import Error
from emjax.support.escaping import printable
from emjax.support.shapes import is_picture

MOST_CANDIDATES = 128
_MOST_ROUNDS, _MOST_ANSWERS, _MOST_SHOWN = 200, 2**20, 4096
_GUESSES_AT_ONCE = 2**14
_THUMBNAIL = 112  # The longest side of a picture, in pixels.


class UnplayableError(Error):
    """Says why a person cannot play this game on a page."""


def game_for_people(job: Job, state: Any, data: Any) -> dict[str, Any]:
    """All that the page needs, as JSON. It raises an error if the game cannot be played so."""
    cast = job.learner.cast
    if cast.game.has_episodes:
        raise UnplayableError("Its episodes have several steps, which are too many to tabulate.")
    source: Any = job.inputs.objects
    game, (length, vocab) = cast.game.one_round, cast.message_shape
    params, split, data = jax.device_put((state.params, state.split, data))
    choices = _checked_choices(job, params, split, data)
    messages = count_messages(length, vocab, ends=False)
    is_tabulated = messages <= MOST_MESSAGES
    rounds = min(_MOST_ROUNDS, game.evaluation.block_size, _MOST_SHOWN // max(choices or [1]))
    if is_tabulated and choices:  # The answer then depends on the round as well as on the message.
        rounds = min(rounds, max(_MOST_ANSWERS // messages, game.evaluation.block_sizes[0]))

    @jax.jit
    def played(params: Any, split: Any, data: Any) -> Any:
        agents, key = Agents(cast, params), jax.random.key(0)
        dealt = game.batch(key, data, split, rounds, lambda pool: jnp.arange(rounds) % pool.size)
        batch = agents.meet(dealt)
        said = as_symbols(agents.speak(batch.shown).message)
        table = (
            _answers(agents, batch, all_messages(length, vocab, False)) if is_tabulated else None
        )
        return dealt.objects, said, game.evaluation.question(dealt), table

    objects, said, question, table = jax.device_get(played(params, split, data))
    items = _Items(source, np.asarray(data.meanings))
    legend = source.legend()
    return {
        "attributes": list(map(printable, legend.attributes)),
        "values": [[printable(str(x)) for x in own] for own in legend.values] * source.has_labels,
        "hasItems": legend.has_items,
        "length": length,
        "vocab": vocab,
        "ends": cast.channel.ends,
        "shown": items.numbers(objects, question.shown).tolist(),
        "messages": said.tolist(),
        "truth": question.truth.tolist(),
        "candidates": _candidates(items, question),
        "items": items.listed,
        "answers": None if table is None else _encoded(table.astype("<u2").tobytes()),
        "answerShape": None if table is None else table.shape,
        "mostMessages": MOST_MESSAGES,
    }


def _checked_choices(job: Job, params: Any, split: Any, data: Any) -> tuple[int, ...]:
    """The number of candidates as a tuple, which is empty if the listener names attributes."""
    cast = job.learner.cast
    game = cast.game.one_round
    if cast.channel.continuous:
        raise UnplayableError("Its messages are real vectors, which a person cannot read or write.")
    if not job.learner.plays:
        raise UnplayableError("It has trained no listener.")

    def ask(params: Any, split: Any, data: Any) -> Question:
        batch = game.batch(jax.random.key(0), data, split, game.evaluation.block_sizes[0])
        if not Agents(cast, params).play_plainly(batch):
            raise UnplayableError("Its rounds are more than one message and one answer.")
        if (question := game.evaluation.question(batch)) is None:
            raise UnplayableError("Its listener neither picks a candidate nor names attributes.")
        return question

    question: Question = jax.eval_shape(ask, params, split, data)
    if question.candidates is None:
        return ()
    if (most := max(question.choices)) > MOST_CANDIDATES:
        raise UnplayableError(f"A round has {most} candidates, and a page has {MOST_CANDIDATES}.")
    return question.choices


def _answers(agents: Agents, batch: Batch, messages: np.ndarray) -> Array:
    """The listener's answer [messages, rounds, slots], with one round if all are alike."""
    game, listener = agents.cast.game.one_round, agents.module("listener")

    def block(symbols: Array) -> Array:
        guesses = guesses_on_each(game, agents.listen, listener, agents.given(symbols).heard, batch)
        return jax.vmap(lambda guess: game.evaluation.answer(batch, guess))(guesses)

    return in_blocks(block, jnp.asarray(messages), max(1, _GUESSES_AT_ONCE // len(batch.objects)))


def _candidates(items: "_Items", question: Question) -> list[list[int | None]] | None:
    """Each round's items, with None for a place that does not count."""
    if question.candidates is None:
        return None
    views = np.reshape(question.candidates, (-1, *question.candidates.shape[2:]))
    rows = None if question.rows is None else np.ravel(question.rows)
    numbers = items.numbers(rows, views).reshape(question.candidates.shape[:2]).astype(object)
    if question.excluded is not None:
        numbers[question.excluded] = None
    return numbers.tolist()


class _Items:
    """The things that the page shows. Each has a meaning, a picture or both, and is listed once."""

    def __init__(self, source: Any, meanings: np.ndarray) -> None:
        self._source, self._meanings = source, meanings
        self._numbers: dict[Any, int] = {}
        self.listed: list[dict[str, Any]] = []

    def numbers(self, rows: np.ndarray | None, views: np.ndarray) -> np.ndarray:
        """The item for each of these `views`, which are of any such `rows` of the meanings."""
        pictures = _as_pixels(views) if is_picture(views.shape[1:]) else None
        if pictures is None and rows is not None:
            pictures = self._source.pictures(rows)
        if pictures is None and not self._source.has_labels:
            raise UnplayableError(
                "Its objects have neither labels nor pictures by which to show them."
            )
        found = []
        for index in range(len(views)):
            meaning = None if rows is None else tuple(self._meanings[rows[index]].tolist())
            picture = None if pictures is None else pictures[index]
            key = meaning, None if picture is None else picture.tobytes()
            if key not in self._numbers:
                self._numbers[key] = len(self.listed)
                png = None if picture is None else _as_png(picture)
                self.listed.append({"meaning": meaning, "picture": png})
            found.append(self._numbers[key])
        return np.array(found)


def _as_pixels(views: np.ndarray) -> np.ndarray:
    """Views may be scaled in any way, so each channel is stretched to the range from 0 to 255."""
    low, high = views.min(axis=(0, 1, 2)), views.max(axis=(0, 1, 2))
    is_plain = low.min() >= 0  # Then the channels keep their proportions, and so their colours.
    low, high = (0, high.max()) if is_plain else (low, high)
    pixels = np.uint8(np.round(255 * (views - low) / np.maximum(high - low, 1e-9)))
    return pixels[..., :3] if views.shape[-1] > 2 else pixels[..., 0]  # type: ignore[index]


def _as_png(pixels: np.ndarray) -> str:
    (image := Image.fromarray(pixels)).thumbnail((_THUMBNAIL, _THUMBNAIL))
    image.save(content := io.BytesIO(), "PNG")
    return _encoded(content.getvalue())


def _encoded(content: bytes) -> str:
    return base64.b64encode(content).decode()
