"""NumPy's floats as Python's, in the form in which people wrote them."""

from typing import SupportsFloat

import numpy as np


def short_float(value: SupportsFloat) -> float:
    """The `value` as a float. By way of text, a float32 0.1 becomes 0.1 and not 0.10000000149."""
    return float(str(value)) if isinstance(value, np.floating) else float(value)
