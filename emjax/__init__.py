"""Emergent communication in JAX: a library of pure functions, and an engine for sweeps of them.

Each name loads on first use, so that `emjax.metrics` starts without JAX, and `emjax.losses`
without the engine.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from emjax import agents, analysis, channels, extend, games, learners, losses, metrics, terms
    from emjax.analysis.dictionaries import dictionary
    from emjax.building import build, build_phases
    from emjax.catalog.fashion import Fashion
    from emjax.catalog.ilm_shapes import ILMShapes
    from emjax.catalog.ilm_symbolic import ILMSymbolic
    from emjax.catalog.onehot import OneHot
    from emjax.catalog.reconstruction_game import ReconstructionGame
    from emjax.catalog.referential_game import ReferentialGame
    from emjax.errors import Error
    from emjax.games.data import Data
    from emjax.interaction import Batch, Interaction, Language, Turn
    from emjax.learners.learner import Learner
    from emjax.learners.protocol import Phase
    from emjax.loading import load
    from emjax.reporting.plots import plot
    from emjax.reporting.report import report
    from emjax.reporting.results import Results
    from emjax.running import run
    from emjax.training import train

__version__ = "0.2.0"

__all__ = [
    "Batch",
    "Data",
    "Error",
    "Fashion",
    "ILMShapes",
    "ILMSymbolic",
    "Interaction",
    "Language",
    "Learner",
    "OneHot",
    "Phase",
    "ReconstructionGame",
    "ReferentialGame",
    "Results",
    "Turn",
    "agents",
    "analysis",
    "build",
    "build_phases",
    "channels",
    "dictionary",
    "extend",
    "games",
    "learners",
    "load",
    "losses",
    "metrics",
    "plot",
    "report",
    "run",
    "terms",
    "train",
]

# The module that defines each public name. The other names are modules themselves.
_HOMES = {
    "Batch": "interaction",
    "Data": "games.data",
    "Error": "errors",
    "Fashion": "catalog.fashion",
    "ILMShapes": "catalog.ilm_shapes",
    "ILMSymbolic": "catalog.ilm_symbolic",
    "Interaction": "interaction",
    "Language": "interaction",
    "Learner": "learners.learner",
    "OneHot": "catalog.onehot",
    "Phase": "learners.protocol",
    "ReconstructionGame": "catalog.reconstruction_game",
    "ReferentialGame": "catalog.referential_game",
    "Results": "reporting.results",
    "Turn": "interaction",
    "build": "building",
    "build_phases": "building",
    "dictionary": "analysis.dictionaries",
    "load": "loading",
    "plot": "reporting.plots",
    "report": "reporting.report",
    "run": "running",
    "train": "training",
}


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(importlib.import_module(f"emjax.{_HOMES[name]}"), name)
    if name in __all__:
        return importlib.import_module(f"emjax.{name}")
    raise AttributeError(f"module 'emjax' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
