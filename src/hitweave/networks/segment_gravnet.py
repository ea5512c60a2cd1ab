"""The shipped network of `bat` and `cat`: GravNet on the hits, and then on their segments."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize, pad

from hitweave.finding.published.bat.inputs import HIT_FEATURES, SEGMENT_FEATURES
from hitweave.finding.published.bat.rivals import RIVAL_FEATURES
from hitweave.finding.published.bat.segments import CODE
from hitweave.finding.published.bat.tracks import PURE, TRACK_FEATURES
from hitweave.networks.gravnet import (
    GravNet,
    Outputs,
    Sizes,
    neighbours,
    potential,
    probability,
    rows_at,
)
from hitweave.networks.weave import perceptron

HIT_NEIGHBOURS, SEGMENT_NEIGHBOURS = 8, 14
_HIT_WIDTH, _PAIR_WIDTH, _PAIR_FEATURES = 24, 32, 21
_HIT_REACH, _SEGMENT_REACH = 0.05, 600.0  # a unit of the neighbour spaces at first: m and mm
_ROUNDS = (8, 3)  # of drawing together, in the last blocks but one, counted backwards


class Segments(NamedTuple):
    shape: Tensor
    linked: Tensor
    strength: Tensor
    pieces: Tensor


class Pairs(NamedTuple):
    """Each segment's neighbours in one block, and the logit that one particle made both."""

    other: Tensor
    real: Tensor
    logit: Tensor


def _soft(values: Tensor) -> Tensor:
    return values / (1 + values.abs())


def pair_features(segments: Segments, index: Tensor) -> Tensor:
    """How two segments lie to each other. None depends on the azimuth."""
    x, y, tx, ty, back, front, bend, stereo, level = segments.shape.T[:9, :, None]
    others = segments.shape.T[:9].index_select(1, index.flatten()).view(9, *index.shape)
    x2, y2, tx2, ty2, back2, front2, bend2, stereo2, level2 = others
    dx, dy = x2 - x, y2 - y
    chord = (dx * dx + dy * dy + 1).sqrt()
    along, across = dx * tx + dy * ty, dy * tx - dx * ty
    along2, across2 = dx * tx2 + dy * ty2, dy * tx2 - dx * ty2
    # On one circle, the chord makes opposite angles with the two directions.
    kink = (across * _soft(along) + across2 * _soft(along2)) / chord
    gap = chord - torch.where(along > 0, front, -back) - torch.where(along2 > 0, -back2, front2)
    radius, radius2 = (x * x + y * y + 1).sqrt(), (x2 * x2 + y2 * y2 + 1).sqrt()
    sideways = _soft((across + across2) / 80)
    linked = (segments.linked[:, None] == index[..., None]) * segments.strength[:, None]
    same = rows_at(segments.pieces, index) == segments.pieces[:, None]
    features = [
        *(chord.log() / 2 - 2.5, _soft(gap / 50), along / chord, along2 / chord),
        *(_soft(across / 30), _soft(across2 / 30), _soft(5 * kink), _soft(8 * kink).abs()),
        _soft((across - bend * along * along) / 15).abs(),
        _soft((across2 + bend2 * along2 * along2) / 15).abs(),
        _soft(4 * (tx * ty2 - ty * tx2)),
        _soft((radius2 - radius) / 100),
        _soft(4 * (x * y2 - y * x2) / (radius * radius2)),
        *((stereo2 - stereo).abs(), (stereo2 - stereo) * sideways, _soft(level2 - level).abs()),
        *(_soft(linked.sum(2)), _soft(10 * linked.sum(2)), same[..., 0] * 1.0, same[..., 1] * 1.0),
    ]
    return 2 * torch.stack(features, 2)


class _SegmentBlock(nn.Module):
    """GravNet, with messages that also know how the two segments lie."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm, self.space = nn.LayerNorm(width), nn.Linear(width, 6)
        self.own, self.tell = nn.Linear(width, _PAIR_WIDTH), nn.Linear(width, _PAIR_WIDTH, False)
        self.pair = nn.Linear(_PAIR_FEATURES, _PAIR_WIDTH, False)
        self.mix, self.same = nn.Linear(_PAIR_WIDTH, _PAIR_WIDTH), nn.Linear(_PAIR_WIDTH, 1)
        self.update = perceptron(width + 2 * _PAIR_WIDTH, 2 * width, width)

    def forward(
        self, state: Tensor, cluster: Tensor, segments: Segments, sizes: Sizes
    ) -> tuple[Tensor, Pairs]:
        seen = self.norm(state)
        places = torch.cat([segments.shape[:, :2], segments.shape[:, 9:] / 2], 1)
        space = pad(places / _SEGMENT_REACH, (0, 2)) + self.space(seen) / 16
        index, real = neighbours(space, SEGMENT_NEIGHBOURS, sizes)
        real = real & (index != torch.arange(index.shape[0], device=index.device)[:, None])
        alike = (rows_at(cluster, index) * cluster[:, None]).sum(2, keepdim=True).detach()
        pairs = self.pair(torch.cat([pair_features(segments, index), 2 * alike], 2))
        told = (pairs + rows_at(self.tell(seen), index) + self.own(seen)[:, None]).relu_()
        told = self.mix(told).relu()
        logit, weight = self.same(told)[..., 0], potential(space, index, real)
        # One sum over all neighbours, and one over those that seem to share the track.
        weights = torch.stack([weight / SEGMENT_NEIGHBOURS, weight * logit.sigmoid() / 3], 1)
        heard = (weights @ told).flatten(1)
        return state + self.update(torch.cat([seen, heard], 1)), Pairs(index, real, logit)


class SegmentNetwork(nn.Module):
    """A segment's cluster coordinates start as a code of its place, and move to its track's."""

    def __init__(self, width: int, depth: int) -> None:
        super().__init__()
        self.embed = perceptron(len(HIT_FEATURES), _HIT_WIDTH, _HIT_WIDTH)
        self.gravnet = GravNet(_HIT_WIDTH, 4, 8, _HIT_WIDTH, HIT_NEIGHBOURS)
        self.pool = perceptron(2 * _HIT_WIDTH + len(SEGMENT_FEATURES), width, width)
        self.blocks = nn.ModuleList(_SegmentBlock(width) for _ in range(depth))
        self.pull = nn.Parameter(torch.tensor([3.0, -2.0]))  # the slope and offset of its logit
        self.spread = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, _HIT_WIDTH))
        self.head = nn.Sequential(nn.ReLU(), nn.Linear(_HIT_WIDTH, 9))

    def forward(
        self,
        hits: Tensor,
        position: Tensor,
        segment: Tensor,
        segments: Tensor,
        shape: Tensor,
        code: Tensor,
        members: Tensor,
        share: Tensor,
        linked: Tensor,
        strength: Tensor,
        pieces: Tensor,
    ) -> Outputs:
        inputs = (hits, position, segment, segments, shape, code, members, share)
        return self.with_pairs(*inputs, linked, strength, pieces)[0]

    def with_pairs(
        self,
        hits: Tensor,
        position: Tensor,
        segment: Tensor,
        segments: Tensor,
        shape: Tensor,
        code: Tensor,
        members: Tensor,
        share: Tensor,
        linked: Tensor,
        strength: Tensor,
        pieces: Tensor,
        sizes: Sizes = None,
        segment_sizes: Sizes = None,
    ) -> tuple[Outputs, list[Pairs]]:
        own = self.embed(hits)
        own = own + self.gravnet(own, sizes, pad(position / _HIT_REACH, (0, 1))).relu()
        held = rows_at(own, members)
        pooled = [(share[:, None] @ held)[:, 0], held.max(1).values, segments]
        state, cluster, found = self.pool(torch.cat(pooled, 1)), code, []
        layout = Segments(shape, linked, strength, pieces)
        rounds = dict(zip(range(len(self.blocks) - 2, -1, -1), _ROUNDS, strict=False))
        for k, block in enumerate(self.blocks):
            state, pairs = block(state, cluster, layout, segment_sizes)
            found.append(pairs)
            if k in rounds:
                cluster = self._draw_together(code, pairs, rounds[k])

        out = self.head(own + rows_at(self.spread(state), segment))
        # The last coordinate lets a hit leave its segment.
        cluster = torch.cat([rows_at(cluster, segment).view(-1, CODE), out[:, 1:2] / 4], 1)
        outward = normalize(position[:, :2], dim=1)
        momentum = _turned(out[:, 2:5], outward)
        start = 1000 * (position + _turned(out[:, 5:8], outward) / 2)
        beta, charge = probability(out[:, 0]), probability(out[:, 8])
        return Outputs(beta, cluster, momentum, start, charge), found

    def _draw_together(self, cluster: Tensor, pairs: Pairs, rounds: int) -> Tensor:
        pull = (self.pull[0] * pairs.logit + self.pull[1]).sigmoid() * pairs.real
        for _ in range(rounds):
            drawn = (pull[..., None] * rows_at(cluster, pairs.other)).sum(1)
            cluster = normalize(0.5 * cluster + drawn, dim=1)
        return cluster


class _RivalBlock(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm, self.own = nn.LayerNorm(width), nn.Linear(width, width)
        self.tell, self.mix = nn.Linear(width, width, False), perceptron(width, width, width)
        self.same, self.update = nn.Linear(width, 1), perceptron(3 * width, 2 * width, width)

    def forward(
        self, state: Tensor, pairs: Tensor, rivals: Tensor, real: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        seen = self.norm(state)
        pairs = pairs + self.mix(pairs + rows_at(self.tell(seen), rivals) + self.own(seen)[:, None])
        told, same = pairs.relu() * real[..., None], self.same(pairs)
        heard = [seen, told.max(1).values, (told * same.sigmoid()).sum(1) / 2]
        return state + self.update(torch.cat(heard, 1)), pairs, same[..., 0]


class TrackNetwork(nn.Module):
    """Gives each group's outputs, and the logits that its particle made its rivals too."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.embed = perceptron(len(TRACK_FEATURES), 2 * width, width)
        self.embed_pair = nn.Linear(len(RIVAL_FEATURES), width)
        self.blocks = nn.ModuleList(_RivalBlock(width) for _ in range(2))
        self.head = perceptron(width, 2 * width, PURE + 1)

    def forward(self, groups: Tensor, rivals: Tensor, pairs: Tensor) -> tuple[Tensor, Tensor]:
        real = rivals != torch.arange(rivals.shape[0], device=rivals.device)[:, None]
        state, pairs = self.embed(groups), self.embed_pair(pairs)
        for block in self.blocks:
            state, pairs, same = block(state, pairs, rivals, real)
        return self.head(state), same


def _turned(vector: Tensor, outward: Tensor) -> Tensor:
    """From radial, azimuthal and z components to x, y and z."""
    (a, b, z), (c, s) = vector.T, outward.T
    return torch.stack([a * c - b * s, a * s + b * c, z], 1)
