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


class Game:
    """One run under rl. `images` is uint8 [examples, roles, size, size, 3]."""

    def __init__(self, s: ILMShapes, images: Tensor) -> None:
        self.settings, self.images, self.baseline = s, images, 0.0
        self.perception = perception(s.channels)
        self.speaker, self.listener = Speaker(s, 8 * s.channels), Listener(s, 8 * s.channels)
        networks = nn.ModuleList([self.perception, self.speaker, self.listener])
        self.optimizer = torch.optim.RMSprop(networks.parameters(), s.learning_rate)

    def loss(self, examples: Tensor, message: Tensor | None = None) -> Tensor:
        s = self.settings
        # This leaves the channels last in memory, which is PyTorch's faster layout.
        images = examples.flatten(0, 1).permute(0, 3, 1, 2).float() / 255
        vectors = self.perception(images).unflatten(0, examples.shape[:2])
        policy = Categorical(logits=self.speaker(vectors[:, 0]), validate_args=False)
        message = policy.sample() if message is None else message
        scores = (vectors[:, 1:] @ self.listener(message).unsqueeze(-1)).squeeze(-1)

        if s.listener_loss == "reinforce":
            choosing = Categorical(logits=scores, validate_args=False)
            reward = ((choice := choosing.sample()) == 0).float()
            loss = -(reward - self.baseline) * choosing.log_prob(choice)
            loss = loss - s.listener_entropy_weight * choosing.entropy()
        else:
            reward, loss = (scores.argmax(-1) == 0).float(), -scores.log_softmax(-1)[:, 0]
        gain = (reward - self.baseline)[:, None] * policy.log_prob(message)
        self.baseline += (1 - s.baseline_decay) * (reward.mean().item() - self.baseline)
        return (loss - (gain + s.entropy_weight * policy.entropy()).sum(1)).mean()

    def step(self) -> None:
        batch = torch.randint(len(self.images), (self.settings.batch_size,))
        self.optimizer.zero_grad()
        self.loss(self.images[batch]).backward()
        self.optimizer.step()
