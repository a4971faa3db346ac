"""The transformers library's backbones, and its weights' names in other libraries."""

import re

import numpy as np
import torch
import transformers
from transformers.image_utils import IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD

BLOCK = r"encoder\.stages\.(\d)\.layers\.(\d)\."
TIMM_CONVNEXT = {
    r"embeddings\.patch_embeddings": "stem.0",
    r"embeddings\.layernorm": "stem.1",
    r"encoder\.stages\.(\d)\.downsampling_layer": r"stages.\1.downsample",
    BLOCK + "dwconv": r"stages.\1.blocks.\2.conv_dw",
    BLOCK + "layernorm": r"stages.\1.blocks.\2.norm",
    BLOCK + "pwconv": r"stages.\1.blocks.\2.mlp.fc",
    BLOCK + "layer_scale_parameter": r"stages.\1.blocks.\2.gamma",
    r"^layernorm": "head.norm",
}


def in_features(part):
    return lambda match: f"features.{2 * int(match[1]) + 1}.{match[2]}.{part}"


TORCHVISION_CONVNEXT = {
    r"embeddings\.patch_embeddings": "features.0.0",
    r"embeddings\.layernorm": "features.0.1",
    r"encoder\.stages\.(\d)\.downsampling_layer": lambda match: f"features.{2 * int(match[1])}",
    BLOCK + "dwconv": in_features("block.0"),
    BLOCK + "layernorm": in_features("block.2"),
    BLOCK + "pwconv1": in_features("block.3"),
    BLOCK + "pwconv2": in_features("block.5"),
    BLOCK + "layer_scale_parameter": in_features("layer_scale"),
    r"^layernorm": "classifier.0",
}
RESNET = {
    r"embedder\.embedder\.convolution": "conv1",
    r"embedder\.embedder\.normalization": "bn1",
    BLOCK: lambda match: f"layer{int(match[1]) + 1}.{match[2]}.",
    r"layer\.(\d)\.convolution": lambda match: f"conv{int(match[1]) + 1}",
    r"layer\.(\d)\.normalization": lambda match: f"bn{int(match[1]) + 1}",
    r"shortcut\.convolution": "downsample.0",
    r"shortcut\.normalization": "downsample.1",
}


def renamed(name, rules):
    for pattern, replacement in rules.items():
        name = re.sub(pattern, replacement, name)
    return name


def convnext():
    """Random, with blocks that matter: at the usual layer scale of 1e-6 they would not."""
    torch.manual_seed(0)
    model = transformers.ConvNextModel(transformers.ConvNextConfig(layer_scale_init_value=0.5))
    with torch.no_grad():
        for parameter in model.parameters():
            if parameter.ndim == 1:
                parameter += 0.1 * torch.randn_like(parameter)
    return model.eval()


def resnet(tensors):
    sizes = {"hidden_sizes": [64, 128, 256, 512], "depths": [2] * 4, "layer_type": "basic"}
    return loaded(transformers.ResNetModel(transformers.ResNetConfig(**sizes)), tensors, RESNET)


def loaded(model, tensors, rules):
    model.load_state_dict({k: torch.tensor(tensors[renamed(k, rules)]) for k in model.state_dict()})
    return model.eval()


def features_of(model, grey, stage=-1):
    images = torch.tensor(
        np.float32((grey[..., None] / 255 - IMAGENET_DEFAULT_MEAN) / IMAGENET_DEFAULT_STD)
    )
    with torch.no_grad():
        outputs = model(images.permute(0, 3, 1, 2), output_hidden_states=True)
    grid = outputs.last_hidden_state.shape[2:]
    pooled = torch.nn.functional.adaptive_avg_pool2d(outputs.hidden_states[stage], grid)
    return pooled.permute(0, 2, 3, 1).numpy()
