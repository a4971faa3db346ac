"""End-to-end training of the symbolic auto-encoder in idiomatic eager PyTorch."""

import torch
from torch import Tensor, nn
from torch.distributions import Categorical
from torch.nn import functional as F

from emjax import ILMSymbolic
from emjax.authoring.iterated_learning import IteratedLearning


class Speaker(nn.Module):
    def __init__(self, s: IteratedLearning, inputs: int) -> None:
        super().__init__()
        self.length, self.dropout = s.message_length, s.dropout
        self.project = nn.Linear(inputs, s.width)
        self.gru = nn.GRU(s.width, s.width, batch_first=True)
        self.output = nn.Linear(s.width, s.vocab_size)

    def forward(self, meanings: Tensor) -> Tensor:
        first = F.dropout(self.project(meanings), self.dropout)
        zeros = first.new_zeros(len(first), self.length, first.shape[-1])
        return self.output(self.gru(zeros, first.unsqueeze(0))[0])


class Listener(nn.Module):
    def __init__(self, s: IteratedLearning, outputs: int) -> None:
        super().__init__()
        self.embed = nn.Embedding(s.vocab_size, s.width)
        self.gru = nn.GRU(s.width, s.width, batch_first=True)
        self.output = nn.Linear(s.width, outputs)

    def forward(self, message: Tensor) -> Tensor:
        x = message @ self.embed.weight if message.is_floating_point() else self.embed(message)
        return self.output(self.gru(x)[1][0])


class Game:
    """One run."""

    def __init__(self, s: ILMSymbolic) -> None:
        size = s.attributes * s.values
        self.settings, self.speaker, self.listener = s, Speaker(s, size), Listener(s, size)
        parameters = [*self.speaker.parameters(), *self.listener.parameters()]
        self.optimizer = torch.optim.RMSprop(parameters, s.learning_rate)
        self.meanings = torch.cartesian_prod(*[torch.arange(s.values)] * s.attributes)
        self.baseline = 0.0

    def loss(self, meanings: Tensor, message: Tensor | None = None) -> Tensor:
        """Both agents' losses. Under rl the message is sampled, unless it is given."""
        s = self.settings
        logits = self.speaker(F.one_hot(meanings, s.values).flatten(1).float())
        if s.link == "softmax":
            message = logits.softmax(-1)
        else:
            policy = Categorical(logits=logits, validate_args=False)
            message = policy.sample() if message is None else message
        guesses = self.listener(message).unflatten(1, (-1, s.values))
        loss = F.cross_entropy(guesses.flatten(0, 1), meanings.flatten()) * s.attributes
        if s.link == "softmax":
            return loss

        reward = (guesses.argmax(-1) == meanings).sum(1, keepdim=True).float()
        gain = (reward - self.baseline) * policy.log_prob(message)
        self.baseline += (1 - s.baseline_decay) * (reward.mean().item() - self.baseline)
        return loss - (gain + s.entropy_weight * policy.entropy()).sum(1).mean()

    def step(self) -> None:
        batch = torch.randint(len(self.meanings), (self.settings.batch_size,))
        self.optimizer.zero_grad()
        self.loss(self.meanings[batch]).backward()
        self.optimizer.step()
