"""End-to-end training on rendered scenes in idiomatic eager PyTorch."""

import torch
from torch import Tensor, nn
from torch.distributions import Categorical

from benchmarks.torch_symbolic import Listener, Speaker
from emjax import ILMShapes


def perception(channels: int) -> nn.Sequential:
    widths = [3, *(channels << layer // 2 for layer in range(8))]
    layers: list[nn.Module] = []
    for i in range(8):
        pool = [nn.MaxPool2d(2)] * (i + 1 in (1, 4, 6, 8))
        convolution = nn.Conv2d(widths[i], widths[i + 1], 3, padding=1)
        layers += [convolution, nn.ReLU(), *pool, nn.BatchNorm2d(widths[i + 1])]
    return nn.Sequential(*layers, nn.AdaptiveMaxPool2d(1), nn.Flatten())
