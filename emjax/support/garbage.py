"""Keeps Python's garbage collector from looking again and again through objects that live long.

Importing JAX and tracing make hundreds of thousands of those.
"""

import contextlib
import gc
from collections.abc import Iterator

_WHILE_TRACING = 100_000  # New objects between two searches.
_OF_A_LARGE_IMPORT = 20_000


@contextlib.contextmanager
def seldom_collected(new_objects: int = _WHILE_TRACING) -> Iterator[None]:
    """Meanwhile, garbage is sought only after so many `new_objects`, or as seldom as it was."""
    usual = gc.get_threshold()
    raises = 0 < usual[0] < new_objects
    if raises:
        gc.set_threshold(new_objects)
    try:
        yield
    finally:
        if raises:
            gc.set_threshold(*usual)


@contextlib.contextmanager
def importing() -> Iterator[None]:
    """What a large import makes goes straight to the oldest generation, which is seldom sought."""
    before = gc.get_count()[0]
    with seldom_collected(10 * _WHILE_TRACING):
        yield
        if gc.get_count()[0] - before > _OF_A_LARGE_IMPORT and not gc.get_freeze_count():
            gc.freeze()
            gc.unfreeze()
