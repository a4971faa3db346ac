"""Emergent communication in JAX: a grid of settings and seeds, trained in one call.

Importing this package reads no flags and does not load JAX.
"""

from emjax import analysis, metrics
from emjax.analysis.report import report
from emjax.catalog.fashion import Fashion
from emjax.catalog.ilm_shapes import ILMShapes
from emjax.catalog.ilm_symbolic import ILMSymbolic
from emjax.catalog.load import load
from emjax.catalog.onehot import OneHot
from emjax.errors import Error
from emjax.sweep.train import train

__all__ = [
    "Error",
    "Fashion",
    "ILMShapes",
    "ILMSymbolic",
    "OneHot",
    "analysis",
    "load",
    "metrics",
    "report",
    "train",
]
