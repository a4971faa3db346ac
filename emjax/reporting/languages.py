"""The report's view of what one run says: its language, and example rounds."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from emjax.reporting import style
from emjax.reporting.page import Picture
from emjax.reporting.study import Condition, StoredRun
from emjax.reporting.tables import Table

_MOST_READ = 200_000  # lines of a language
_WIDEST_GRID = 40
_MOST_NUMBERS = 4  # of a continuous message
_MOST_LISTED = 64  # on each side of the split


def _text(message: Iterable[int]) -> str:
    return " ".join(map(str, message)) or "(empty)"


def _rounded(vectors: np.ndarray) -> str:
    numbers = vectors.ravel()
    return " ".join(f"{x:.1f}" for x in numbers[:_MOST_NUMBERS]) + " …" * (
        len(numbers) > _MOST_NUMBERS
    )


def language(condition: Condition, trained: StoredRun) -> Table:
    """A grid for two attributes or for pairs of items, and otherwise a list."""
    said: dict[tuple[int, ...], Counter[str]] = defaultdict(Counter)
    seen = set()
    stored = trained.outcome.language(_MOST_READ)
    texts = map(_text, stored.messages) if stored.vectors is None else map(_rounded, stored.vectors)
    for meaning, text, holdout in zip(stored.meanings.tolist(), texts, stored.holdout, strict=True):
        said[tuple(meaning)][text] += 1
        if not holdout:
            seen.add(tuple(meaning))
    # Images of one meaning may get different messages.
    names = {meaning: counts.most_common(1)[0][0] for meaning, counts in sorted(said.items())}
    caption = (
        "This is the message that the speaker sends for each meaning. A * marks the "
        "meanings that were held out of training."
    )
    if stored.turns is not None:
        caption += " These are the speaker's turns in one dialogue; languages/ has every turn."
    if any(counts.total() > 1 for counts in said.values()):
        caption += " Each is the commonest over that meaning's objects."

    attributes, values = legend = condition.legend
    if legend.has_items:
        places = {tuple(np.flatnonzero(meaning).tolist()): meaning for meaning in names}
        corner, values = "", [attributes, attributes]
    elif len(values) == 2 and max(map(len, values)) <= _WIDEST_GRID:
        places, corner = {meaning: meaning for meaning in names}, " \\ ".join(attributes)
    else:
        sides = [[m for m in names if (m in seen) == side] for side in (True, False)]
        listed = sorted(m for side in sides for m in side[:: -(-len(side) // _MOST_LISTED) or 1])
        if len(listed) < len(names):
            caption += f" These are {len(listed)} meanings; languages/ has them all."
        rows = [[*(own[v] for own, v in zip(values, m, strict=True)), names[m]] for m in listed]
        held = frozenset((r, len(values)) for r, m in enumerate(listed) if m not in seen)
        return Table("language", caption, [*attributes, "message"], rows, held)

    rows = [
        [value, *(names[places[r, c]] if (r, c) in places else "" for c in range(len(values[1])))]
        for r, value in enumerate(values[0])
    ]
    held = frozenset((r, c + 1) for (r, c), meaning in places.items() if meaning not in seen)
    return Table("language", caption, [corner, *values[1]], rows, held)


def example_rounds(
    condition: Condition, trials: dict[str, np.ndarray]
) -> Iterator[Table | Picture]:
    if "answer" not in trials:
        return
    side = "held-out" if np.all(trials.get("holdout", True)) else "training"
    caption = f"These are the first {side} rounds, played with discrete symbols."
    if "images" in trials:
        caption += " A frame marks the listener's choice: solid if right, and dashed if wrong."
        yield Picture("rounds", caption, _scenes(trials))
        return
    attributes, values = condition.legend

    def words(meaning: np.ndarray) -> str:
        return ", ".join(own[value] for own, value in zip(values, meaning, strict=True))

    rows = [
        [
            words(meaning),
            _text(message),
            words(answer),
            f"{sum(meaning == answer)} of {len(answer)}",
        ]
        for meaning, message, answer in zip(
            trials["meaning"], trials["message"], trials["answer"], strict=True
        )
    ]
    yield Table("rounds", caption, [", ".join(attributes), "Message", "Understood", "Right"], rows)


def _scenes(trials: dict[str, np.ndarray]) -> Any:
    rounds, roles = trials["images"].shape[:2]
    figure, axes = style.panels(rounds * roles, roles, (0.95, 1.1), (0.2, 0.3))
    titles = ["Speaker", "Target", *["Distractor"] * (roles - 2)]
    for ax, (row, role) in zip(axes, np.ndindex(rounds, roles), strict=True):
        ax.imshow(trials["images"][row, role], interpolation="nearest")
        ax.set(xticks=[], yticks=[], title="" if row else titles[role])
        chosen, right = role == 1 + trials["answer"][row, 0], role == 1
        ax.spines[:].set(visible=chosen, color=style.COLORS[0 if right else 1], linewidth=2.5)
        ax.spines[:].set(position=("outward", 2), linestyle="-" if right else (0, (2, 2)))
        if role == 0:
            ax.set_xlabel(style.wrapped(_text(trials["message"][row]), 18), fontsize=7)
    return figure
