"""Turns images into a pretrained backbone's features, given the flags that choose it."""

from collections.abc import Callable
from typing import Any

import numpy as np

from data_prep import _weights
from emjax.support import paths
from emjax.support.errors import Error
from emjax.support.settings import Spec

WEIGHTS_FLAG = Spec(
    "",
    "The backbone's weights, as timm or torchvision names them, in a .safetensors or .pth "
    "file. By default they come from the Hugging Face hub.",
)


def weights_id(weights: str) -> str:
    return _weights.sha256(paths.checked(weights, "--weights"))[:8] if weights else "hub"


def encoder(
    backbone: str, weights: str
) -> tuple[Callable[[np.ndarray], np.ndarray], dict[str, Any]]:
    """A function from uint8 images to float16 features, and what is recorded of the weights."""
    path = paths.checked(weights, "--weights") if weights else _weights.download(backbone)
    tensors = _weights.read(path)
    from data_prep import _backbones  # JAX loads only now, so that refusals are quick

    try:
        encode = _backbones.encoder(backbone, _backbones.variables_from(backbone, tensors))
    except ValueError as error:
        raise Error(f"--weights={path} does not fit --backbone={backbone}: {error}.") from error

    def in_float16(images: np.ndarray) -> np.ndarray:
        features = encode(images)
        if not np.abs(features).max() <= np.finfo(np.float16).max:
            raise Error(f"--weights={path} gives features that are not finite in float16.")
        return features.astype(np.float16)

    repository = None if weights else _weights.HUB[_weights.network_of(backbone)]
    return in_float16, {"weights_sha256": _weights.sha256(path), "weights_repository": repository}
