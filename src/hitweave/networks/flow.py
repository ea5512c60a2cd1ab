"""`flow` and `flow-set`: attention among neighbours, and heads that correct each momentum."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import softplus

from hitweave.events.flow import CLASSES
from hitweave.flow.learned.graph import FEATURES, SUMS
from hitweave.models.card import Features
from hitweave.networks.flow_hits import HitStage
from hitweave.networks.tables import PaddedTable
from hitweave.networks.weave import perceptron

WIDTH, EDGE_WIDTH, ROUNDS = 128, 48, 5
_NEUTRAL = (130, 22)
_EMPTY = -4.0  # a logit of presence
_BARRED = 30.0  # off the logit of a class that the seed cannot have


class Prediction(NamedTuple):
    """A row for each node or slot. All but `momentum` and `neutral` are logits."""

    presence: Tensor
    classes: Tensor  # without the class of no particle
    flipped: Tensor  # the charge is not that of the track
    pileup: Tensor
    momentum: Tensor  # pt, eta, sin phi, cos phi and energy, in the mode's encoding
    grouping: Tensor  # for each node: it belongs to no particle, or to one of its neighbours'
    neutral: Tensor  # for each node: the GeV in it that no charged candidate has, over its own
    membership: Tensor  # for each hit: it belongs to no particle, or to one of its choices'


class Round(nn.Module):
    """Queries attend to their neighbours. Gates take the place of a softmax: energies must add."""

    def __init__(self, edge_inputs: int = EDGE_WIDTH) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(WIDTH)
        self.query = nn.Linear(WIDTH, EDGE_WIDTH)
        self.key = nn.Linear(WIDTH, EDGE_WIDTH, bias=False)
        self.edge = nn.Linear(edge_inputs, EDGE_WIDTH, bias=False)
        self.gate = nn.Linear(EDGE_WIDTH, SUMS)
        self.update = perceptron(WIDTH + SUMS * EDGE_WIDTH, 3 * WIDTH // 2, WIDTH)

    def forward(
        self, state: Tensor, edges: Tensor, near: PaddedTable, weights: Tensor
    ) -> tuple[Tensor, Tensor]:
        normed = self.norm(state)
        ends = near.gather(self.key(normed)) + self.query(normed)[:, None]
        edges = (ends + self.edge(edges)).relu_()
        heard = (weights * self.gate(edges).sigmoid()).mT @ edges
        return state + self.update(torch.cat([normed, heard.flatten(1)], 1)), edges


class Flow(nn.Module):
    """One candidate for each node. Its pt and energy are logarithms of a ratio to the node's."""

    def __init__(self, features: Features = FEATURES) -> None:
        super().__init__()
        n_node, n_edge = (len(features.names[kind]) for kind in ("nodes", "edges"))
        self.embed = perceptron(n_node, WIDTH, WIDTH)
        self.rounds = nn.ModuleList(map(Round, [n_edge] + (ROUNDS - 1) * [EDGE_WIDTH]))
        self.norm = nn.LayerNorm(WIDTH)
        self.identity = perceptron(WIDTH, WIDTH, len(CLASSES) + 3)
        self.correction = perceptron(WIDTH, WIDTH, 6)
        self.grouping = nn.Linear(EDGE_WIDTH, 1)
        self.hits = HitStage(WIDTH)
        self.untracked = perceptron(WIDTH, WIDTH, 2)
        self.neutral = [float(pdg in _NEUTRAL) for pdg in CLASSES[1:]]

    def forward(
        self, nodes: Tensor, near: Tensor, edges: Tensor, weights: Tensor, seeds: Tensor,
        hits: Tensor, hit_near: Tensor, shares: Tensor, spans: Tensor, asked: Tensor,
        choices: Tensor, choice_edges: Tensor, slots: Tensor | None = None,
    ) -> Prediction:  # fmt: skip
        hits, table = self.hits.encode(hits, hit_near), PaddedTable(near, nodes.shape[0], False)
        state = self.embed(nodes) + self.hits.pooled(hits, shares, spans)
        for layer in self.rounds:
            state, edges = layer(state, edges, table, weights)
        normed = self.norm(state)
        share, scale = self.untracked(normed).float().unbind(1)
        of_slots = self.decode(state, edges, near, weights, nodes[:, :1], seeds, slots)
        neutral = (2 * share).sigmoid() * (0.25 * scale).exp()
        of_hits = self.hits.membership(hits.index_select(0, asked), normed, choices, choice_edges)
        return Prediction._make([*of_slots, neutral, of_hits])

    def decode(
        self, state: Tensor, edges: Tensor, near: Tensor, weights: Tensor, is_track: Tensor,
        seeds: Tensor, slots: Tensor | None,
    ) -> tuple[Tensor, ...]:  # fmt: skip
        state = self.norm(state)
        logits = self.identity(state).float()
        barred = (is_track + is_track.new_tensor(self.neutral) - 1).abs()
        grouping = torch.cat([logits[:, 3:4], self.grouping(edges).squeeze(2).float()], 1)
        momentum = _corrected(seeds, self.correction(state).float())
        classes = logits[:, 4:] - _BARRED * barred
        return logits[:, 0], classes, logits[:, 1], logits[:, 2], momentum, grouping


class FlowSet(Flow):
    """A slot for each node and more for large clusters, with no set particle to answer for.

    Its pt and energy are plain logarithms.
    """

    def __init__(self, features: Features = FEATURES) -> None:
        super().__init__(features)
        self.spare = nn.Linear(WIDTH, WIDTH)
        self.decoder = Round()
        # It then starts as the `flow` that it was made from.
        for weight in self.decoder.update[-1].parameters():  # type: ignore[index]
            nn.init.zeros_(weight)

    def silence_spares(self) -> None:
        """With heads that are trained already, the new slots must start out empty."""
        nn.init.zeros_(self.spare.weight)
        for _ in range(100):
            presence = self.identity(self.norm(self.spare.bias))[0]
            if presence < _EMPTY:
                return
            (slope,) = torch.autograd.grad(presence, self.spare.bias)
            self.spare.bias.data -= 0.05 * slope / slope.norm()

    def decode(
        self, state: Tensor, edges: Tensor, near: Tensor, weights: Tensor, is_track: Tensor,
        seeds: Tensor, slots: Tensor | None,
    ) -> tuple[Tensor, ...]:  # fmt: skip
        assert slots is not None
        queries, seeds = state[slots], seeds[slots]
        is_spare = torch.arange(slots.shape[0], device=slots.device) != slots
        queries = torch.where(is_spare[:, None], self.spare(queries).float(), queries)
        table = PaddedTable(near[slots], slots.shape[0], padded=False)
        queries, links = self.decoder(queries, edges[slots], table, weights[slots])
        found = super().decode(queries, links, near, weights, is_track[slots], seeds, None)
        log_p, zero = seeds[:, 0], torch.zeros_like(seeds[:, 0])
        own = torch.stack([log_p - _log_cosh(seeds[:, 1]), zero, zero, zero, log_p], 1)
        return *found[:4], found[4] + own, found[5]


def _corrected(seeds: Tensor, raw: Tensor) -> Tensor:
    """Gates let a good track's momentum pass untouched. The mass is real by construction."""
    log_p, eta, phi, mirror = seeds.unbind(1)
    scale, turn = (raw[:, 4] - 1).sigmoid(), 0.3 * (raw[:, 5] - 2).sigmoid()
    ratio = scale * raw[:, 0]
    new_eta = eta + turn * raw[:, 1] * torch.where(eta >= 0, 1.0, -1.0)
    phi = phi + turn * raw[:, 2] * mirror
    mass = 0.2 * softplus(raw[:, 3])
    energy = ratio + 0.5 * (1 + (mass * (-log_p - ratio).exp()) ** 2).log()
    pt = ratio + _log_cosh(eta) - _log_cosh(new_eta)
    return torch.stack([pt, new_eta, phi.sin(), phi.cos(), energy], 1)


def _log_cosh(eta: Tensor) -> Tensor:
    return (0.5 * (eta.exp() + (-eta).exp())).log()
