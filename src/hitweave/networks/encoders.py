"""Transformer encoders over an event's hits: the published one, and one that attends to pairs."""

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import relu, softplus

from hitweave.networks.tables import PaddedTable

_NEVER = -1e4  # a logit
_LEAST_SPREAD = 1e-9
_ROUNDS = 3  # of averaging: each leaves a small fraction of the differences within a track


class Standardiser(nn.Module):
    """Gives each column of `sample` a mean of 0 and, unless it is constant, a variance of 1."""

    mean: Tensor
    spread: Tensor

    def __init__(self, sample: Tensor) -> None:
        super().__init__()
        spread, mean = torch.std_mean(sample, 0)
        self.register_buffer("mean", mean)
        self.register_buffer("spread", spread + _LEAST_SPREAD)

    def forward(self, values: Tensor) -> Tensor:
        return (values - self.mean) / self.spread

    def restored(self, values: Tensor) -> Tensor:
        return values * self.spread + self.mean


class PlainEncoder(nn.Module):
    """Every hit attends to every other, with no positional encoding."""

    def __init__(
        self, sample: Tensor, width: int, depth: int, heads: int, hidden: int, dropout: float
    ) -> None:
        """The coordinates are standardised as those of the hits in `sample`."""
        super().__init__()
        self.scale = Standardiser(sample)
        self.embed, self.dropout = nn.Linear(3, width), nn.Dropout(dropout)
        self.blocks = nn.ModuleList(
            nn.TransformerEncoderLayer(width, heads, hidden, dropout=0.0, batch_first=True)
            for _ in range(depth)
        )

    def forward(self, hits: Tensor, real: Tensor | None = None) -> Tensor:
        """One event; or padded events, with the places that are `real`. A row for each real hit."""
        state = self.embed(self.scale(hits[None] if real is None else hits))
        for block in self.blocks:
            state = block(state, src_key_padding_mask=None if real is None else ~real)
        return self.dropout(state[0] if real is None else state[real])


class Encoded(NamedTuple):
    state: Tensor  # (hit, width)
    parameters: Tensor  # (hit, 3)
    drafts: tuple[Tensor, ...]  # earlier values of `parameters`
    links: tuple[Tensor, ...]  # (neighbour, hit): logits that the two share a track


class PairEncoder(nn.Module):
    """Each hit attends to its neighbours, and weighs the tracks that it could form with them.

    Tables are (neighbour, hit, width) or (parameter, neighbour, hit), since a short last axis is
    slow. Events need no padding: no hit has a neighbour in another one.
    """

    def __init__(self, own: int, paired: int, width: int, depth: int, heads: int) -> None:
        super().__init__()
        self.embed, self.embed_pair = nn.Linear(own, width), nn.Linear(paired, width)
        self.blocks = nn.ModuleList(_Block(width, heads) for _ in range(depth))
        self.norm, self.ends = nn.LayerNorm(width), nn.Linear(width, 2 * width)
        self.embed_gaps, self.mix = nn.Linear(6, width), nn.Linear(width, width)
        self.first, self.second = nn.Linear(width, 2), nn.Linear(width, 2)
        self.pull = nn.Linear(width, 2)

    def forward(
        self, hits: Tensor, neighbours: Tensor, pairs: Tensor, estimates: Tensor, errors: Tensor
    ) -> Encoded:
        table = PaddedTable(neighbours.T.contiguous(), hits.shape[0], padded=False)
        # The first feature marks padding. The last, a pair's support, is a head start in weighing.
        mask, prior = _NEVER * pairs[..., 0].T, 2 * torch.log(pairs[..., -1].T + 0.01)
        estimates, errors = (x.permute(2, 1, 0).contiguous() for x in (estimates, errors))
        state, pair = self.embed(hits), relu(self.embed_pair(pairs.transpose(0, 1).contiguous()))
        for block in self.blocks:
            state = block(state, pair, mask[..., None], table)
        state = self.norm(state)

        def weigh(head: nn.Module, pair: Tensor) -> tuple[Tensor, Tensor]:
            link, weight = head(pair).permute(2, 0, 1).contiguous()
            return link, (_softmax(logsigmoid(link) + weight + prior + mask) * estimates).sum(1)

        def steps_to_neighbours(parameters: Tensor) -> Tensor:
            others = table.gather(parameters.T.contiguous()).permute(2, 0, 1).contiguous()
            return short_way(others - parameters[:, None])

        own, other = self.ends(state).chunk(2, -1)
        pair = relu(pair + own + table.gather(other.contiguous()))
        first_link, draft = weigh(self.first, pair)
        # A second look, now that each hit has a track: does the pair's, and the neighbour's, agree?
        seen = draft.detach()
        gaps = torch.cat([(estimates - seen[:, None]) / errors, steps_to_neighbours(seen) / errors])
        gaps = gaps.abs().log1p().permute(1, 2, 0)
        link, rough = weigh(self.second, relu(self.mix(pair) + self.embed_gaps(gaps)))

        # Weights that depend on the neighbour alone give all the hits of a track one mean.
        weight, reach = self.pull(state).split(1, -1)
        logits = logsigmoid(link) + table.gather(weight.contiguous())[..., 0] + mask
        parameters, inverse = rough, logsigmoid(reach.T).exp() / errors
        for _ in range(_ROUNDS):
            steps = steps_to_neighbours(parameters)
            distance = (steps.detach() * inverse).square().sum(0)
            parameters = parameters + (_softmax(logits - 2 * distance.log1p()) * steps).sum(1)
        return Encoded(state, parameters.T, (draft.T, rough.T), (first_link, link))


class _Block(nn.Module):
    """Attention with a bias and values from the pairs, then a feed-forward layer."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.norm, self.project = nn.LayerNorm(width), nn.Linear(width, 3 * width)
        self.bias, self.out = nn.Linear(width, heads, bias=False), nn.Linear(width, width)
        self.feed = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 2 * width), nn.ReLU(), nn.Linear(2 * width, width)
        )
        # A product with this sums each head's columns, far faster than a sum along a short axis.
        self.columns: Tensor
        columns = torch.eye(heads).repeat_interleave(width // heads, 0)
        self.register_buffer("columns", columns, persistent=False)
        self.scale = (width // heads) ** -0.5

    def forward(self, state: Tensor, pair: Tensor, mask: Tensor, table: PaddedTable) -> Tensor:
        query, key, value = (x.contiguous() for x in self.project(self.norm(state)).chunk(3, -1))
        logits = (query * self.scale * table.gather(key)) @ self.columns + self.bias(pair) + mask
        weights = _softmax(logits) @ self.columns.T
        state = state + self.out((weights * (table.gather(value) + pair)).sum(0))
        return state + self.feed(state)


def short_way(differences: Tensor) -> Tensor:
    """Differences of the three parameters, along the first axis, with the azimuth's within pi."""
    polar, azimuth, turn = differences
    return torch.stack([polar, azimuth - math.tau * torch.round(azimuth.detach() / math.tau), turn])


def logsigmoid(logits: Tensor) -> Tensor:
    """Torch's is exported through ONNX Runtime's sigmoid, which is coarse near 0 and reaches it."""
    return -softplus(-logits)


def _softmax(logits: Tensor) -> Tensor:
    """Along the first axis, for which ONNX Runtime's own would transpose twice."""
    weights = (logits - logits.detach().amax(0)).clamp(min=-30).exp()  # denormals are slow
    return weights / weights.sum(0)
