"""Why a speaker that was trained with dropout does worse without it.

Dropout scales up the features that it keeps, and in testing they have their plain size. This tests
a stored pair with no dropout, but with its speaker's embeddings at some other size.
"""

from pathlib import Path

import jax
import numpy as np

import emjax
from emjax.sweep.grid import Row


def accuracy_at(scale: float, workdir: Path, row: Row) -> float:
    """The held-out accuracy on soft symbols of a run of `ilm_symbolic`, in a sweep of seeds."""
    run = {name: row[name] for name in ("seed", "generation")}
    speaker, listener = emjax.load(workdir, **run)
    results = emjax.Results.of(workdir).where(**run)
    language = results.language(results.rows[0])
    meanings = language.meanings[language.holdout]
    params = jax.tree.map_with_path(
        lambda path, x: scale * x if "embedding" in jax.tree_util.keystr(path) else x,
        speaker.params,
    )
    symbols = jax.nn.softmax(speaker.apply(params, meanings).logits)
    return float(np.mean(listener.apply(listener.params, symbols).argmax(axis=-1) == meanings))
