"""What matrix products round their inputs to."""

import contextlib
from typing import Any

import jax

# Left alone, a TPU multiplies float32 as bfloat16, and a GPU as TensorFloat-32.
_PRODUCTS = {"float32": "highest", "bfloat16": "BF16_BF16_F32"}


def products_in(precision: str) -> Any:
    """A context for a value of --precision."""
    return jax.default_matmul_precision(_PRODUCTS[precision])


def by_default(precision: str | None) -> Any:
    """A context with this precision of products, unless the caller has chosen one already."""
    config: Any = jax.config
    if precision is None or config.jax_default_matmul_precision is not None:
        return contextlib.nullcontext()
    return products_in(precision)
