"""What attention weights say of a language (Ri et al., 2023, §4.2 and §4.3).

Attention is [rounds, length, parts]: for each symbol of a message, weights that sum to 1. A
concept is a number from 0, such as an attribute's value or an item's class. -1 means none.
"""

import math
from collections.abc import Sequence

import numpy as np
import scipy
from numpy.typing import ArrayLike

CLASSES = ("monosemous", "polysemous", "gibberish")


def attention_discrepancy(speaker: ArrayLike, listener: ArrayLike) -> np.ndarray:
    """The Jensen-Shannon divergence in bits, averaged over each message's symbols, [rounds]."""
    p, q = np.asarray(speaker, float), np.asarray(listener, float)
    if p.shape != q.shape or p.ndim != 3:
        raise ValueError(f"both need one shape [rounds, length, parts], not {p.shape}, {q.shape}")
    middle = (p + q) / 2
    nats = scipy.special.rel_entr(p, middle) + scipy.special.rel_entr(q, middle)
    bits = nats.sum(axis=-1) / (2 * math.log(2))
    return bits.clip(0, 1).mean(axis=-1)


def concepts_by_weight(attention: ArrayLike, concepts: ArrayLike) -> np.ndarray:
    """For each symbol, that of `concepts` [rounds, parts] with the largest weight."""
    return np.take_along_axis(np.asarray(concepts), np.argmax(attention, axis=-1), axis=1)


def concepts_by_box(
    attention: ArrayLike, concepts: ArrayLike, boxes: ArrayLike, image_size: float = 224
) -> np.ndarray:
    """For each symbol, the concept of the box that holds its weights' centre of gravity, or -1.

    Args:
        attention: over a square grid of patches, row by row.
        concepts: [rounds, items].
        boxes: [rounds, items, 4], as (top, left, bottom, right) in pixels.
        image_size: the side of the image, in pixels.
    """
    attention, boxes = np.asarray(attention), np.asarray(boxes)[:, None]
    if (side := math.isqrt(attention.shape[-1])) ** 2 != attention.shape[-1]:
        raise ValueError(f"{attention.shape[-1]} patches do not make a square")
    patches = (np.indices((side, side)).reshape(2, -1).T + 0.5) * image_size / side
    center = (attention @ patches)[:, :, None]
    inside = np.all((boxes[..., :2] <= center) & (center < boxes[..., 2:]), axis=-1)
    return np.where(inside.any(axis=-1), concepts_by_weight(inside, concepts), -1)


def symbol_concept_counts(
    messages: ArrayLike, concepts: ArrayLike, vocab_size: int, concept_count: int
) -> np.ndarray:
    """How often each symbol went with each concept, [vocab, concepts + 1]. The last is none.

    `messages` and `concepts` are both [rounds, length].
    """
    counts = np.zeros((vocab_size, concept_count + 1), int)
    np.add.at(counts, (np.asarray(messages), np.asarray(concepts)), 1)
    return counts


def classify_symbols(counts: ArrayLike, purity: float = 0.8) -> list[str]:
    """For each row of `symbol_concept_counts`: unused, gibberish, monosemous or polysemous.

    Gibberish has no concept in most of its uses. A symbol is monosemous if one concept has at
    least `purity` of the uses that have any.
    """

    def kind(row: np.ndarray) -> str:
        if not row.any():
            return "unused"
        if row[-1] > (meaningful := row[:-1].sum()):
            return "gibberish"
        return "monosemous" if row[:-1].max() / meaningful >= purity else "polysemous"

    return [kind(row) for row in np.asarray(counts)]


def synonyms(counts: ArrayLike, purity: float = 0.8) -> dict[int, list[int]]:
    """The concepts that several monosemous symbols name, with those symbols."""
    named: dict[int, list[int]] = {}
    for symbol, kind in enumerate(classify_symbols(counts, purity)):
        if kind == "monosemous":
            named.setdefault(int(np.asarray(counts)[symbol, :-1].argmax()), []).append(symbol)
    return {concept: symbols for concept, symbols in sorted(named.items()) if len(symbols) > 1}


def success_by_class(
    messages: ArrayLike, success: ArrayLike, classes: Sequence[str]
) -> dict[str, float]:
    """For each class, the mean `success` [rounds] of the messages with such a symbol, or NaN."""
    kinds, success = np.asarray(classes)[np.asarray(messages)], np.asarray(success, float)
    rounds = {kind: (kinds == kind).any(axis=1) for kind in CLASSES}
    return {kind: float(success[r].mean()) if r.any() else math.nan for kind, r in rounds.items()}
