"""Finds pretrained weights, and reads them under timm's names."""

import functools
import hashlib
import re
import zipfile
from pathlib import Path

import numpy as np

from emjax.readers import torch_file
from emjax.support.errors import Error
from emjax.support.files import reason
from emjax.support.terminal import say

HUB = {"convnext_tiny": "timm/convnext_tiny.fb_in1k", "resnet18": "timm/resnet18.a1_in1k"}
_TORCHVISION = {"convnext_tiny": "convnext_tiny-983f1562.pth", "resnet18": "resnet18-f37072fd.pth"}
_IN_A_BLOCK = {"block.0": "conv_dw", "block.2": "norm", "block.3": "mlp.fc1", "block.5": "mlp.fc2"}


def network_of(backbone: str) -> str:
    """The network whose weights a backbone has. A backbone may be its first layers alone."""
    return backbone.partition("_layer")[0]


@functools.cache
def download(backbone: str) -> Path:
    """The hub's file for `backbone`, from the hub's cache if it is there."""
    from huggingface_hub import hf_hub_download

    network = network_of(backbone)
    say(f"Fetching {HUB[network]} from the Hugging Face hub")
    try:
        return Path(hf_hub_download(HUB[network], "model.safetensors"))
    except Exception as error:  # the hub's errors, and those of its HTTP client
        others = " or ".join(f"--backbone={name}" for name in HUB if name != network)
        raise Error(
            f"Could not get the weights of {HUB[network]} from the Hugging Face hub "
            f"({type(error).__name__}). Check the connection; or download its model.safetensors, "
            f"or torchvision's {_TORCHVISION[network]}, and give it as --weights=FILE; or try "
            f"{others}."
        ) from error


def sha256(path: Path) -> str:
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise Error(f"--weights={path} cannot be read: {reason(error)}.") from error


def read(path: Path) -> dict[str, np.ndarray]:
    """The tensors in a safetensors or PyTorch file, in timm's or in torchvision's layout."""
    from safetensors.numpy import load_file

    try:
        tensors = _state_dict(path) if zipfile.is_zipfile(path) else load_file(path)
        return dict(_as_timm(name, tensor) for name, tensor in tensors.items())
    except Exception as error:  # a damaged pickle can raise anything
        raise Error(
            f"--weights={path} cannot be read ({reason(error)}). It must be a safetensors file, "
            "or a state dict saved by PyTorch 1.6 or later."
        ) from error


def _state_dict(path: Path) -> dict[str, np.ndarray]:
    with zipfile.ZipFile(path) as archive:
        tensors = dict(torch_file.load(archive))
    if not all(isinstance(tensor, np.ndarray) for tensor in tensors.values()):
        raise ValueError("it holds other things than tensors")
    return tensors


def _as_timm(name: str, tensor: np.ndarray) -> tuple[str, np.ndarray]:
    """torchvision numbers ConvNeXt's parts in one list. Its ResNet has timm's names already."""
    if not (match := re.fullmatch(r"features\.(\d+)\.(\d+)\.(.+)", name)):
        return name, tensor
    part, index, rest = int(match[1]), match[2], match[3]
    if part % 2 == 0:
        prefix = f"stages.{part // 2}.downsample" if part else "stem"
        return f"{prefix}.{index}.{rest}", tensor
    block = f"stages.{part // 2}.blocks.{index}"
    if rest == "layer_scale":
        return f"{block}.gamma", tensor.ravel()
    layer, _, leaf = rest.rpartition(".")
    return f"{block}.{_IN_A_BLOCK.get(layer, layer)}.{leaf}", tensor
