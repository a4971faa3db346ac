"""Measures of a language. They need NumPy, SciPy and RapidFuzz, and never import JAX.

`meanings` has a row an object and a categorical value (a number or a word) an attribute. Any
further axes are flattened. `messages` has a row an object, each a sequence of symbols of any
length. Lists and arrays both do. A measure that is undefined for a language is NaN. The measures of
efficiency take probabilities instead, as `bottleneck.py` explains.
"""

from emjax.metrics.abbreviation import length_frequency
from emjax.metrics.association import conflict_count, context_independence
from emjax.metrics.bottleneck import (
    accuracy,
    bottleneck_bound,
    complexity,
    gaussian_beliefs,
    gnid,
    inefficiency,
)
from emjax.metrics.information import (
    adjusted_mutual_information,
    bosdis,
    message_entropy,
    mutual_information,
    posdis,
    uniqueness,
)
from emjax.metrics.reconstruction import tre
from emjax.metrics.segmentation import harris_segmentation
from emjax.metrics.topography import mantel, topsim

__all__ = [
    "accuracy",
    "adjusted_mutual_information",
    "bosdis",
    "bottleneck_bound",
    "complexity",
    "conflict_count",
    "context_independence",
    "gaussian_beliefs",
    "gnid",
    "harris_segmentation",
    "inefficiency",
    "length_frequency",
    "mantel",
    "message_entropy",
    "mutual_information",
    "posdis",
    "topsim",
    "tre",
    "uniqueness",
]
