"""What an export may do to a backbone's features [..., rows, columns, channels]."""

from collections.abc import Callable

import numpy as np

from emjax.support.errors import Error

_LEAST_VARIANCE = 1e-6  # of a component, as a share of the first one's. Float16 holds no less.


def smoothed(features: np.ndarray, weight: float) -> np.ndarray:
    """Each patch's weighted mean with its neighbours, along the rows and along the columns."""
    *_, side, _, channels = features.shape
    line = np.eye(side) + weight * (np.eye(side, k=1) + np.eye(side, k=-1))
    line /= line.sum(axis=1, keepdims=True)
    mixed = np.float32(np.kron(line, line)) @ features.reshape(-1, side * side, channels)
    return mixed.reshape(features.shape).astype(features.dtype)


def whitening(sample: np.ndarray, channels: int) -> Callable[[np.ndarray], np.ndarray]:
    """The map to the first principal components of `sample`, with variances of 1, in float16."""
    rows = sample.reshape(-1, sample.shape[-1]).astype(np.float64)
    variances, axes = np.linalg.eigh(np.cov(rows, rowvar=False))
    variances, axes = variances[::-1], axes[:, ::-1][:, :channels]
    if (varying := np.sum(variances > _LEAST_VARIANCE * variances[0])) < channels:
        raise Error(
            f"--whitened_channels={channels} is too many: these features vary in only {varying} "
            "directions."
        )
    # An axis may come with either sign, and an export may be resumed on another machine.
    signs = np.sign(axes[np.abs(axes).argmax(axis=0), np.arange(channels)])
    mean, projection = rows.mean(axis=0), axes * signs / np.sqrt(variances[:channels])
    return lambda features: ((features - mean) @ projection).astype(np.float16)
