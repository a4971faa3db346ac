"""Turns images into a pretrained backbone's features, given the flags that choose it."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from emjax.readers import weights as weight_files
from emjax.support import paths
from emjax.support.errors import Error
from emjax.support.settings import Spec

WEIGHTS_FLAG = Spec(
    "",
    "The backbone's weights, as timm or torchvision names them, in a .safetensors or .pth "
    "file. By default they come from the Hugging Face hub.",
)


def weights_id(weights: str) -> str:
    return weight_files.sha256(paths.checked(weights, "--weights"))[:8] if weights else "hub"


def features_of(backbone: str, weights: Path) -> Callable[[np.ndarray], np.ndarray]:
    """uint8 images [n, height, width], or in colour [n, height, width, 3] -> float32 features."""
    import jax  # It loads only now, so that refusals are quick.

    from emjax.agents import backbones

    network = backbones.backbone(backbone, weights)

    @jax.jit
    def encode(variables: Any, pixels: Any) -> Any:
        images = backbones.normalized(pixels if pixels.ndim == 4 else pixels[..., None])
        with jax.default_matmul_precision("float32"):  # Accelerators round more by default.
            return network.module.apply(variables, images)

    on_device = jax.device_put(network.variables)
    return lambda pixels: np.asarray(encode(on_device, pixels))


def encoder(
    backbone: str, weights: str
) -> tuple[Callable[[np.ndarray], np.ndarray], dict[str, Any]]:
    """A function from uint8 images to float16 features, and what is recorded of the weights."""
    path = paths.checked(weights, "--weights") if weights else weight_files.download(backbone)
    encode = features_of(backbone, path)

    def in_float16(images: np.ndarray) -> np.ndarray:
        features = encode(images)
        if not np.abs(features).max() <= np.finfo(np.float16).max:
            raise Error(f"--weights={path} gives features that are not finite in float16.")
        return features.astype(np.float16)

    repository = None if weights else weight_files.HUB[weight_files.network_of(backbone)]
    return in_float16, {
        "weights_sha256": weight_files.sha256(path),
        "weights_repository": repository,
    }
