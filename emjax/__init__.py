"""Emergent communication in JAX: a library of pure functions, and an engine for sweeps of them.

`__init__.pyi` lists the public names. Each loads on first use, so that `emjax.metrics` starts
without JAX, and `emjax.losses` without the engine.
"""

import gc
from typing import Any

import lazy_loader

__version__ = "0.4.0"
_load, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)


def __getattr__(name: str) -> Any:
    """Importing JAX makes many objects that live long, so garbage is not sought meanwhile."""
    was_collecting = gc.isenabled()
    gc.disable()
    try:
        return _load(name)
    finally:
        if was_collecting:
            gc.enable()
