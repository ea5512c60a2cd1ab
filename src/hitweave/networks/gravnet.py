"""GravNet (Qasim et al., 2019) in plain torch, and the published network of the CAT Finder."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import batch_norm, elu, pad

from hitweave.networks.pooling import Pooling

Sizes = Sequence[int] | None  # the rows of each event; None for one event
_FAR = 1e30
_SURE = 1 - 1e-4  # keeps atanh(beta) finite


class Outputs(NamedTuple):
    """By hit."""

    beta: Tensor
    cluster: Tensor
    momentum: Tensor  # GeV, at the start point
    start: Tensor  # mm
    charge: Tensor  # the probability that it is positive


def probability(logit: Tensor) -> Tensor:
    return 0.5 + (logit.sigmoid() - 0.5) * _SURE


def rows_at(values: Tensor, index: Tensor) -> Tensor:
    """`values[index]`, whose gradient is several times faster."""
    return values.index_select(0, index.flatten()).view(*index.shape, values.shape[1])


def neighbours(space: Tensor, k: int, sizes: Sizes) -> tuple[Tensor, Tensor]:
    """Each row's `k` nearest in its event, itself included, and which of them exist."""
    indices, reals, first = [], [], 0
    for own in [space.detach()] if sizes is None else space.detach().split(list(sizes)):
        ranks = torch.addmm(own.square().sum(1), own, own.T, alpha=-2)
        index = pad(ranks, (0, k), value=_FAR).topk(k, largest=False, sorted=False).indices
        reals.append(index < own.shape[0])
        indices.append(index * reals[-1] + first)
        first += own.shape[0]
    return torch.cat(indices), torch.cat(reals)


def potential(space: Tensor, index: Tensor, real: Tensor) -> Tensor:
    """exp(-distance^2) to each neighbour: the way by which the space learns."""
    return (-(rows_at(space, index) - space[:, None]).square().sum(2)).exp() * real


def pooled(told: Tensor, index: Tensor, weight: Tensor, real: Tensor) -> tuple[Tensor, Tensor]:
    """The sum and the maximum of each row's messages, in a form that a GPU and ONNX can run."""
    heard = rows_at(told, index) * weight[..., None]
    return heard.sum(1), (heard - _FAR * ~real[..., None]).max(1).values


class GravNet(nn.Module):
    """Each hit hears the mean and the maximum of its neighbours in a learned space."""

    def __init__(self, inputs: int, dimensions: int, passed: int, outputs: int, k: int) -> None:
        super().__init__()
        self.k = k
        self.space, self.tell = nn.Linear(inputs, dimensions), nn.Linear(inputs, passed)
        self.out = nn.Linear(inputs + 2 * passed, outputs)

    def forward(self, state: Tensor, sizes: Sizes, origin: Tensor | None = None) -> Tensor:
        """The learned space is an offset from `origin`, if there is one."""
        space = self.space(state) * 10**0.5 if origin is None else origin + self.space(state) / 4
        index, real = neighbours(space, self.k, sizes)
        told, weight = self.tell(state), potential(space, index, real)
        pool = Pooling.apply if self.training and told.is_cpu else pooled
        total, most = pool(told, index, weight, real)
        return self.out(torch.cat([state, total / real.sum(1, keepdim=True), most], 1))


class _BatchNorm(nn.Module):
    """Unlike torch's, it takes a batch of under two hits, and has no counter that ONNX drops."""

    mean: Tensor
    variance: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        self.weight, self.bias = nn.Parameter(torch.ones(width)), nn.Parameter(torch.zeros(width))
        self.register_buffer("mean", torch.zeros(width))
        self.register_buffer("variance", torch.ones(width))

    def forward(self, state: Tensor) -> Tensor:
        learns = self.training and len(state) > 1
        return batch_norm(state, self.mean, self.variance, self.weight, self.bias, learns, 0.77)


class _Block(nn.Module):
    def __init__(self, inputs: int, width: int) -> None:
        super().__init__()
        self.dense = nn.Sequential(
            *(nn.Linear(2 * inputs, width), nn.ELU(), nn.Linear(width, width), nn.ELU()),
            *(_BatchNorm(width), nn.Linear(width, width), nn.ELU()),
        )
        self.gravnet = GravNet(width, 5, width, 2 * width, k=54)
        self.norm, self.summary = _BatchNorm(2 * width), nn.Linear(2 * width, 16)

    def forward(self, state: Tensor, sizes: Sizes) -> Tensor:
        events = [state] if sizes is None else state.split(list(sizes))
        mean = torch.cat([own.mean(0).expand_as(own) for own in events])
        return self.norm(self.gravnet(self.dense(torch.cat([state, mean], 1)), sizes))


class PaperNetwork(nn.Module):
    def __init__(self, inputs: int, width: int, depth: int) -> None:
        super().__init__()
        self.norm = _BatchNorm(inputs)
        self.blocks = nn.ModuleList(_Block(2 * width if k else inputs, width) for k in range(depth))
        self.merge, self.head = nn.Linear(16 * depth, width), nn.Linear(width, 11)

    def forward(self, hits: Tensor, sizes: Sizes = None) -> Outputs:
        state, summaries = self.norm(hits), []
        for block in self.blocks:
            assert isinstance(block, _Block)
            state = block(state, sizes)
            summaries.append(elu(block.summary(state)))
        out = self.head(elu(self.merge(torch.cat(summaries, 1))))
        beta, charge = probability(out[:, 0]), probability(out[:, 10])
        return Outputs(beta, out[:, 1:4], out[:, 4:7], 1000 * out[:, 7:10], charge)
