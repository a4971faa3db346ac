"""Pretrained backbones: normalised images [n, height, width, 3] -> a grid of feature vectors.

Each vector of the grid stands for 32 x 32 pixels. Batch norm always uses its stored statistics.
Layers have timm's names, so that a parameter's path, joined by dots, is its name in a checkpoint.
"""

import os
from collections.abc import Mapping
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from flax import traverse_util
from jax import Array

from emjax.agents.given import Pretrained
from emjax.readers import weights as weight_files
from emjax.support import paths
from emjax.support.errors import Error

_IMAGENET_MEAN, _IMAGENET_DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
_LEAVES = {"kernel": "weight", "scale": "weight", "mean": "running_mean", "var": "running_var"}

# Flax's quick variance loses digits where a pixel's channels share a large offset.
_LayerNorm = partial(nn.LayerNorm, epsilon=1e-6, use_fast_variance=False)


def normalized(pixels: Any) -> Array:
    """Images [..., colours] with values from 0 to 255, as a backbone takes them."""
    return (pixels / 255 - jnp.array(_IMAGENET_MEAN)) / jnp.array(_IMAGENET_DEVIATION)


def _in_colour(images: Array, least_side: int) -> Array:
    if images.ndim != 4 or images.shape[-1] not in (1, 3) or min(images.shape[1:3]) < least_side:
        least = f", of at least {least_side} x {least_side} pixels" * (least_side > 1)
        raise Error(
            f"A backbone takes images [n, height, width, 3 or 1]{least}. It is given "
            f"{list(images.shape)}."
        )
    return jnp.broadcast_to(images, (*images.shape[:-1], 3))


class _Depthwise(nn.Module):
    """A 7x7 convolution of each channel alone. XLA's grouped one is far slower on a CPU."""

    @nn.compact
    def __call__(self, x: Array) -> Array:
        _, height, width, channels = x.shape
        kernel = self.param("kernel", nn.initializers.zeros, (7, 7, 1, channels))
        padded = jnp.pad(x, ((0, 0), (3, 3), (3, 3), (0, 0)))
        y = self.param("bias", nn.initializers.zeros, (channels,))
        for i, j in np.ndindex(7, 7):
            y = y + padded[:, i : i + height, j : j + width] * kernel[i, j]
        return y


class _ConvNeXtBlock(nn.Module):
    @nn.compact
    def __call__(self, x: Array) -> Array:
        width = x.shape[-1]
        y = _Depthwise(name="conv_dw")(x)
        y = nn.Dense(4 * width, name="mlp.fc1")(_LayerNorm(name="norm")(y))
        y = nn.Dense(width, name="mlp.fc2")(nn.gelu(y, approximate=False))
        return x + self.param("gamma", nn.initializers.ones, (width,)) * y


class ConvNeXtTiny(nn.Module):
    """Liu et al. (2022), up to the last block: before the pooling and the last layer norm."""

    @nn.compact
    def __call__(self, x: Array) -> Array:
        x = nn.Conv(96, (4, 4), 4, "VALID", name="stem.0")(_in_colour(x, 32))
        x = _LayerNorm(name="stem.1")(x)
        for stage, depth in enumerate((3, 3, 9, 3)):
            if stage:
                x = _LayerNorm(name=f"stages.{stage}.downsample.0")(x)
                x = nn.Conv(96 << stage, (2, 2), 2, "VALID", name=f"stages.{stage}.downsample.1")(x)
            for block in range(depth):
                x = _ConvNeXtBlock(name=f"stages.{stage}.blocks.{block}")(x)
        return x


class ResNet18(nn.Module):
    """He et al. (2016), up to the pooling.

    Attributes:
        stages: those whose maps are averaged down to the last grid and joined, counted from 1.
    """

    stages: tuple[int, ...] = (4,)

    @nn.compact
    def __call__(self, x: Array) -> Array:
        def layer(x: Array, width: int, side: int, stride: int, conv: str, norm: str) -> Array:
            x = nn.Conv(width, (side, side), stride, side // 2, use_bias=False, name=conv)(x)
            return nn.BatchNorm(use_running_average=True, epsilon=1e-5, name=norm)(x)

        x = nn.relu(layer(_in_colour(x, 1), 64, 7, 2, "conv1", "bn1"))
        x = nn.max_pool(x, (3, 3), (2, 2), ((1, 1), (1, 1)))
        maps = []
        for stage in range(max(self.stages)):
            for block in range(2):
                at, width = f"layer{stage + 1}.{block}.", 64 << stage
                stride = 2 if stage and not block else 1
                y = nn.relu(layer(x, width, 3, stride, at + "conv1", at + "bn1"))
                y = layer(y, width, 3, 1, at + "conv2", at + "bn2")
                if stride == 2:
                    x = layer(x, width, 1, 2, at + "downsample.0", at + "downsample.1")
                x = nn.relu(x + y)
            window = (8 >> stage,) * 2
            maps.append(nn.avg_pool(x, window, window, "SAME", count_include_pad=False))
        return jnp.concatenate([maps[stage - 1] for stage in self.stages], axis=-1)


BACKBONES: dict[str, nn.Module] = {
    "convnext_tiny": ConvNeXtTiny(),
    "resnet18": ResNet18(),
    "resnet18_layer3": ResNet18(stages=(3,)),
    "resnet18_layer2_3": ResNet18(stages=(2, 3)),
}


def variables_from(backbone: str, tensors: Mapping[str, np.ndarray]) -> Any:
    """Flax variables from PyTorch's tensors. A missing or misshapen one is a `ValueError`."""
    images = jax.ShapeDtypeStruct((1, 32, 32, 3), np.float32)
    shapes = jax.eval_shape(BACKBONES[backbone].init, jax.random.key(0), images)

    def convert(path: tuple[Any, ...], wanted: Any) -> np.ndarray:
        name = ".".join([*path[1:-1], _LEAVES.get(path[-1], path[-1])])
        if name not in tensors:
            raise ValueError(f"it has no {name}")
        # PyTorch has [out, in, height, width] where Flax has [height, width, in, out].
        order = {4: (2, 3, 1, 0), 2: (1, 0), 1: (0,)}[wanted.ndim]
        shape = tuple(wanted.shape[axis] for axis in np.argsort(order))
        if tensors[name].shape != shape:
            raise ValueError(f"its {name} has the shape {tensors[name].shape}, not {shape}")
        return tensors[name].transpose(order).astype(np.float32)

    return traverse_util.path_aware_map(convert, shapes)


def backbone(name: str = "resnet18", weights: str | os.PathLike[str] = "") -> Pretrained:
    """A backbone with its weights from ImageNet, or with those in a file.

    Args:
        name: one of `BACKBONES`.
        weights: a .safetensors or .pth file, in timm's or in torchvision's layout. By default they
            come from the Hugging Face hub.
    """
    if name not in BACKBONES:
        raise Error(f"The backbone {name!r} is unknown: choose from {', '.join(BACKBONES)}.")
    path = paths.checked(weights, "--weights") if weights else weight_files.download(name)
    return _read(name, path, path.stat().st_mtime_ns if path.exists() else 0)


@lru_cache(4)  # A hook is called many times.
def _read(name: str, path: Path, modified: int) -> Pretrained:
    tensors = weight_files.read(path)
    try:
        return Pretrained(BACKBONES[name], variables_from(name, tensors))
    except ValueError as error:
        raise Error(f"--weights={path} does not fit --backbone={name}: {error}.") from error
