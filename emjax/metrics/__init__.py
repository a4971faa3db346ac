"""Measures of a language. They need NumPy and RapidFuzz, and never import JAX.

`meanings` has a row an object and a categorical value (a number or a word) an attribute.
`messages` has a row an object, each a sequence of symbols of any length. Lists and arrays both
do. A measure that is undefined for a language is NaN.
"""

from emjax.metrics.information import bosdis, message_entropy, posdis, uniqueness
from emjax.metrics.topography import topsim

__all__ = ["bosdis", "message_entropy", "posdis", "topsim", "uniqueness"]
