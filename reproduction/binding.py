"""Whether a language of scenes says which shape has which colour, or only which colours occur."""

import numpy as np

from emjax import Language

_MOST_SCENES = 2000


def shared_symbols(language: Language) -> dict[str, float]:
    """The share of places in which two training scenes have the same symbol, by the kind of pair.

    Two scenes have the same colouring, the same colours swapped between their shapes, or others.
    """
    rows = np.flatnonzero(~language.holdout)[:_MOST_SCENES]
    colours, messages = language.meanings[rows], language.messages[rows]
    shared = (messages[:, None] == messages).mean(axis=-1)
    same, same_colours = ((x[:, None] == x).all(axis=-1) for x in (colours, np.sort(colours)))
    pairs = {
        "same": same & ~np.eye(len(rows), dtype=bool),
        "swapped": same_colours & ~same,
        "other": ~same_colours,
    }
    return {f"shared_{kind}": float(shared[chosen].mean()) for kind, chosen in pairs.items()}
