"""The one-hot game in PyTorch at its best: under `torch.compile`, `torch.func.vmap`, or both."""

import copy

import torch
from torch import Tensor, nn
from torch.func import functional_call, stack_module_state, vmap
from torch.nn.attention import SDPBackend, sdpa_kernel

from benchmarks.torch_onehot import Agents, Game
from emjax import OneHot


class _Cell(nn.LSTMCell):
    def forward(self, x: Tensor, state: tuple[Tensor, Tensor]) -> tuple[Tensor, Tensor]:  # type: ignore[override]
        gates = x @ self.weight_ih.T + state[0] @ self.weight_hh.T + self.bias_ih + self.bias_hh
        enter, forget, update, leave = gates.chunk(4, -1)
        cell = forget.sigmoid() * state[1] + enter.sigmoid() * update.tanh()
        return leave.sigmoid() * cell.tanh(), cell


class _BiLSTM(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.onward, self.backward = _Cell(width, width // 2), _Cell(width, width // 2)

    def forward(self, x: Tensor) -> tuple[Tensor, None]:
        def run(cell: _Cell, inputs: Tensor) -> Tensor:
            zeros = inputs.new_zeros(len(inputs), cell.hidden_size)
            states = [(zeros, zeros)]
            for symbol in inputs.unbind(1):
                states.append(cell(symbol, states[-1]))
            return torch.stack([hidden for hidden, _ in states[1:]], 1)

        return torch.cat([run(self.onward, x), run(self.backward, x.flip(1)).flip(1)], -1), None


def traceable(s: OneHot) -> Agents:
    """Neither transform takes PyTorch's own LSTMs, so they are spelled out."""
    agents = Agents(s, s.attributes * s.values)
    if s.arch == "lstm":
        agents.speaker.lstm, agents.listener.reader = _Cell(s.width, s.width), _BiLSTM(s.width)
        agents.ema = copy.deepcopy(agents.speaker).requires_grad_(False)
    return agents


class Runs:
    """Several runs with stacked weights under `vmap`, or one run without."""

    def __init__(self, s: OneHot, runs: int, compiled: bool) -> None:
        self.settings, self.objects = s, Game(s).objects
        self.batch = (runs,) if runs > 1 else ()
        agents = traceable(s)
        self.weights: dict[str, Tensor] = dict(agents.named_parameters())
        if self.batch:
            self.weights = stack_module_state([traceable(s) for _ in range(runs)])[0]
        learning = [x for x in self.weights.values() if x.requires_grad]
        self.optimizer = torch.optim.Adam(learning, s.learning_rate, fused=True)

        def loss(weights: dict[str, Tensor], candidates: Tensor) -> Tensor:
            return torch.add(*functional_call(agents, weights, (candidates[:, 0], candidates)))

        batched = vmap(loss, randomness="different") if self.batch else loss
        self.loss = torch.compile(batched) if compiled else batched

    def step(self) -> None:
        s, weights = self.settings, self.weights
        order = torch.rand(*self.batch, s.batch_size, len(self.objects)).topk(s.candidates).indices
        self.optimizer.zero_grad()
        with sdpa_kernel(SDPBackend.MATH):  # the fused kernel has no rule for vmap
            self.loss(weights, self.objects[order]).sum().backward()
        self.optimizer.step()
        with torch.no_grad():
            for name in (name for name in weights if name.startswith("ema.")):
                weights[name].lerp_(weights[name.replace("ema", "speaker", 1)], 1 - s.ema_decay)
