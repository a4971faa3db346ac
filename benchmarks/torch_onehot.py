"""The one-hot game in idiomatic eager PyTorch: the benchmark's rival and the tests' oracle.

It follows the paper's equations in their plain order, on PyTorch's own layers, and shares no
arithmetic with emjax. It takes only the settings from there.
"""

import copy
import math
from typing import Any

import torch
from torch import Tensor, nn
from torch.distributions import Categorical
from torch.nn import functional as F


def sinusoids(length: int, width: int) -> Tensor:
    frequency = torch.exp(torch.arange(0, width, 2) * -math.log(10_000) / width)
    angle = torch.arange(length)[:, None] * frequency
    return torch.stack([angle.sin(), angle.cos()], dim=-1).flatten(1)[:, :width]


class ObjectEncoder(nn.Module):
    def __init__(self, s: Any, features: int, attends: bool) -> None:
        super().__init__()
        self.pooling = None if attends else s.encoder
        width = s.width // s.attributes if self.pooling == "concat" else s.width
        self.project = nn.Linear(features, width)

    def forward(self, objects: Tensor) -> Tensor:
        vectors = F.gelu(self.project(objects))
        if self.pooling == "concat":
            return vectors.flatten(-2).unsqueeze(-2)
        return vectors.mean(-2, keepdim=True) if self.pooling == "average" else vectors


class Speaker(nn.Module):
    def __init__(self, s: Any, features: int) -> None:
        super().__init__()
        self.length, self.start = s.message_length, s.vocab_size
        self.encoder = ObjectEncoder(s, features, s.attention in ("speaker", "both"))
        self.embed = nn.Embedding(s.vocab_size + 1, s.width)
        self.output = nn.Linear(s.width, s.vocab_size)


class LSTMSpeaker(Speaker):
    def __init__(self, s: Any, features: int) -> None:
        super().__init__(s, features)
        self.first_cell = nn.Linear(s.width, s.width)
        self.bounded, self.feeds = s.first_cell == "tanh", s.lstm_input == "fed"
        self.lstm = nn.LSTMCell(s.width * (1 + self.feeds), s.width)
        self.norm = nn.LayerNorm(s.width)
        self.bilinear = nn.Linear(s.width, s.width, bias=False)
        self.combine = nn.Linear(2 * s.width, s.width, bias=False)

    def forward(self, objects: Tensor, message: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """Samples a message, or follows the one given. Returns it with its logits."""
        vectors = self.encoder(objects)
        cell = self.first_cell(vectors.mean(1))
        cell = cell.tanh() if self.bounded else cell
        hidden = attended = torch.zeros_like(cell)
        said, logits = [torch.full((len(objects),), self.start)], []
        for t in range(self.length):
            x = self.embed(said[-1])
            x = torch.cat([x, attended], -1) if self.feeds else x
            hidden, cell = self.lstm(x, (hidden, cell))
            hidden = self.norm(hidden)
            weights = (vectors @ self.bilinear(hidden).unsqueeze(-1)).softmax(1)
            read = (weights * vectors).sum(1)
            attended = self.combine(torch.cat([read, hidden], -1)).tanh()
            logits.append(self.output(attended))
            said.append(sample(logits[-1]) if message is None else message[:, t])
        return torch.stack(said[1:], 1), torch.stack(logits, 1)


class TransformerSpeaker(Speaker):
    def __init__(self, s: Any, features: int) -> None:
        super().__init__(s, features)
        self.layer = nn.TransformerDecoderLayer(s.width, 1, 2 * s.width, 0.0, batch_first=True)
        self.layer.multihead_attn = nn.MultiheadAttention(s.width, s.heads, batch_first=True)
        self.positions = sinusoids(s.message_length, s.width)

    def logits(self, prefix: Tensor, vectors: Tensor) -> Tensor:
        n = prefix.shape[1]
        mask = nn.Transformer.generate_square_subsequent_mask(n)
        x = self.embed(prefix) + self.positions[:n]
        return self.output(self.layer(x, vectors, tgt_mask=mask, tgt_is_causal=True))

    def forward(self, objects: Tensor, message: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """Samples a message, or follows the one given. Returns it with its logits."""
        vectors = self.encoder(objects)
        prefix = torch.full((len(objects), 1), self.start)
        if message is None:
            with torch.no_grad():
                for _ in range(self.length - 1):
                    symbol = sample(self.logits(prefix, vectors)[:, -1:])
                    prefix = torch.cat([prefix, symbol], 1)
            logits = self.logits(prefix, vectors)
            return torch.cat([prefix[:, 1:], sample(logits[:, -1:])], 1), logits
        return message, self.logits(torch.cat([prefix, message[:, :-1]], 1), vectors)


def sample(logits: Tensor) -> Tensor:
    return Categorical(logits=logits, validate_args=False).sample()


class Listener(nn.Module):
    def __init__(self, s: Any, features: int) -> None:
        super().__init__()
        self.attends = s.attention in ("listener", "both")
        self.scale = s.width**-0.5 if s.listener_attention == "scaled" else 1.0
        self.encoder = ObjectEncoder(s, features, self.attends)
        self.embed = nn.Embedding(s.vocab_size, s.width)
        self.positions = sinusoids(s.message_length, s.width)
        self.recurrent = s.arch == "lstm"
        self.reader: nn.Module = (
            nn.LSTM(s.width, s.width // 2, batch_first=True, bidirectional=True)
            if self.recurrent
            else nn.TransformerEncoderLayer(s.width, 1, 2 * s.width, 0.0, batch_first=True)
        )

    def forward(self, message: Tensor, candidates: Tensor) -> Tensor:
        x = self.embed(message)
        symbols = self.reader(x)[0] if self.recurrent else self.reader(x + self.positions)
        vectors = self.encoder(candidates)
        if not self.attends:
            return torch.einsum("bw,bcw->bc", symbols.mean(1), vectors.squeeze(2))
        weights = (torch.einsum("btw,bcaw->bcta", symbols, vectors) * self.scale).softmax(-1)
        read = torch.einsum("bcta,bcaw->bctw", weights, vectors)
        return torch.einsum("bctw,btw->bct", read, symbols).mean(-1)


class Agents(nn.Module):
    def __init__(self, s: Any, features: int) -> None:
        super().__init__()
        self.settings = s
        self.speaker = (LSTMSpeaker if s.arch == "lstm" else TransformerSpeaker)(s, features)
        self.listener = Listener(s, features)
        self.ema = copy.deepcopy(self.speaker).requires_grad_(False)

    def forward(
        self,
        shown: Tensor,
        candidates: Tensor,
        order: Tensor | None = None,
        message: Tensor | None = None,
    ) -> tuple[Tensor, Tensor]:
        """The speaker's and the listener's losses.

        `candidates` is [rounds, candidates, ...] with the target first, or [1, objects, ...] from
        which `order` picks each round's.
        """
        s, target = self.settings, torch.zeros(len(shown), dtype=torch.long)
        message, logits = self.speaker(shown, message)
        with torch.no_grad():
            _, ema_logits = self.ema(shown, message)
        scores = self.listener(message, candidates)
        scores = scores if order is None else scores.gather(1, order)

        reward = (scores.argmax(-1) == target).float()
        advantage = reward - reward.mean() if s.baseline == "batch_mean" else reward
        policy = Categorical(logits=logits, validate_args=False)
        per_symbol = (
            -advantage[:, None] * policy.log_prob(message)
            - s.entropy_weight * policy.entropy()
            + s.kl_weight * (policy.probs * (policy.logits - ema_logits.log_softmax(-1))).sum(-1)
        )
        return per_symbol.sum(1).mean(), F.cross_entropy(scores, target)


class Game(Agents):
    """One run."""

    def __init__(self, s: Any, features: int | None = None) -> None:
        super().__init__(s, features or s.attributes * s.values)
        parameters = [*self.speaker.parameters(), *self.listener.parameters()]
        self.optimizer = torch.optim.Adam(parameters, s.learning_rate, fused=True)
        if not features:
            meanings = torch.cartesian_prod(*[torch.arange(s.values)] * s.attributes)
            objects = F.one_hot(meanings + s.values * torch.arange(s.attributes)).float()
            self.objects = objects[
                torch.randperm(len(objects))[round(s.holdout_fraction * len(objects)) :]
            ]

    def deal(self) -> tuple[Tensor, ...]:
        s = self.settings
        order = torch.rand(s.batch_size, len(self.objects)).topk(s.candidates).indices
        return (candidates := self.objects[order])[:, 0], candidates

    def step(self) -> None:
        speaker_loss, listener_loss = self(*self.deal())
        self.optimizer.zero_grad()
        (speaker_loss + listener_loss).backward()
        self.optimizer.step()
        with torch.no_grad():
            for old, new in zip(self.ema.parameters(), self.speaker.parameters(), strict=True):
                old.lerp_(new, 1 - self.settings.ema_decay)
