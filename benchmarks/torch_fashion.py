"""The Fashion-MNIST game in eager PyTorch: the one-hot game's agents, on patch features."""

import torch
from torch import Tensor

from benchmarks import torch_onehot
from emjax import Fashion


class Game(torch_onehot.Game):
    """One run. `features` is float16 [images, types, patches, channels]."""

    def __init__(self, s: Fashion, features: Tensor) -> None:
        super().__init__(s, features.shape[-1])
        self.features = features
        self.types = torch.randperm(features.shape[1])[
            round(s.holdout_fraction * features.shape[1]) :
        ]

    def deal(self) -> tuple[Tensor, ...]:
        s, count = self.settings, len(self.features)
        order = torch.rand(s.batch_size, len(self.types)).topk(s.candidates).indices
        types = self.types[order] if s.sampling == "per_round" else self.types[None]
        images = torch.randint(count, types.shape)
        theirs = images[:, 0] if s.sampling == "per_round" else images[0, order[:, 0]]
        others = (theirs + torch.randint(1, count, theirs.shape)) % count
        shown = self.features[others, self.types[order[:, 0]]].float()
        candidates = self.features[images, types].float()
        return (shown, candidates) if s.sampling == "per_round" else (shown, candidates, order)
