"""Transformer encoders over an event's hits: the published one, and one that attends to pairs."""

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import logsigmoid, relu

from hitweave.networks.tables import Table

_NEVER = -1e4  # a logit
_ROUNDS = 3  # of averaging: each leaves a small share of the differences within a track


class PlainEncoder(nn.Module):
    """Every hit attends to every other, with no positional encoding."""

    def __init__(self, width: int, depth: int, heads: int, hidden: int, dropout: float) -> None:
        super().__init__()
        self.embed, self.dropout = nn.Linear(3, width), nn.Dropout(dropout)
        self.blocks = nn.ModuleList(
            nn.TransformerEncoderLayer(width, heads, hidden, dropout=0.0, batch_first=True)
            for _ in range(depth)
        )

    def forward(self, hits: Tensor, real: Tensor | None = None) -> Tensor:
        """One event; or padded events, with the places that are `real`. A row for each real hit."""
        state = self.embed(hits[None] if real is None else hits)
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

    Neighbours lie along the first axis, where sums are fastest. Events need no padding: no hit has
    a neighbour in another one.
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
        table = Table(neighbours.T.contiguous(), hits.shape[0], padded=False)
        pairs, estimates, errors = (
            x.transpose(0, 1).contiguous() for x in (pairs, estimates, errors)
        )
        mask = _NEVER * pairs[..., :1]
        state, pair = self.embed(hits), relu(self.embed_pair(pairs))
        for block in self.blocks:
            state = block(state, pair, mask, table)
        state = self.norm(state)

        def weigh(head: nn.Module, pair: Tensor) -> tuple[Tensor, Tensor]:
            link, weight = head(pair).split(1, -1)
            return link, (torch.softmax(logsigmoid(link) + weight + mask, 0) * estimates).sum(0)

        own, other = self.ends(state).chunk(2, -1)
        pair = relu(pair + own + table.gather(other.contiguous()))
        first_link, draft = weigh(self.first, pair)
        # A second look, now that each hit has a track: does the pair's, and the neighbour's, agree?
        seen = draft.detach()
        gaps = torch.cat([estimates - seen, short_way(table.gather(seen) - seen)], -1)
        gaps = torch.log1p(gaps.abs() / torch.cat([errors, errors], -1))
        link, rough = weigh(self.second, relu(self.mix(pair) + self.embed_gaps(gaps)))

        # Weights that depend on the neighbour alone give all the hits of a track one mean.
        weight, reach = self.pull(state).split(1, -1)
        logits = logsigmoid(link) + table.gather(weight.contiguous()) + mask
        parameters, inverse = rough, torch.sigmoid(reach) / errors
        for _ in range(_ROUNDS):
            steps = short_way(table.gather(parameters) - parameters)
            distance = (steps.detach() * inverse).square().sum(-1, keepdim=True)
            parameters = parameters + (torch.softmax(logits - 2 * distance.log1p(), 0) * steps).sum(
                0
            )
        return Encoded(state, parameters, (draft, rough), (first_link[..., 0], link[..., 0]))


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

    def forward(self, state: Tensor, pair: Tensor, mask: Tensor, table: Table) -> Tensor:
        query, key, value = (x.contiguous() for x in self.project(self.norm(state)).chunk(3, -1))
        logits = (query * self.scale * table.gather(key)) @ self.columns + self.bias(pair) + mask
        weights = torch.softmax(logits, 0) @ self.columns.T
        state = state + self.out((weights * (table.gather(value) + pair)).sum(0))
        return state + self.feed(state)


def short_way(differences: Tensor) -> Tensor:
    """Differences of the three parameters, with the azimuth's from -pi to pi."""
    period = differences.new_tensor([0.0, math.tau, 0.0])
    return differences - period * torch.round(differences.detach() / math.tau)
