"""Emergent communication in JAX: a library of pure functions, and an engine for sweeps of them.

`__init__.pyi` lists the public names. Each loads on first use, so that `emjax.metrics` starts
without JAX, and `emjax.losses` without the engine.
"""

import lazy_loader

from emjax.support import garbage as _garbage

__version__ = "0.7.0"
_load, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
__getattr__ = _garbage.importing()(_load)
