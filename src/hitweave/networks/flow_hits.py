"""Particle flow's stage on single hits: it pools them into nodes, and gives each its particle."""

import torch
from torch import Tensor, nn

from hitweave.flow.learned.hit_graph import CHOICE_FEATURES, CHOICES, HIT_FEATURES
from hitweave.networks.tables import PaddedTable

HIT_WIDTH = 32
_OWN = 3.0  # the logit by which a hit starts out with the particle of its own node


class HitStage(nn.Module):
    """At first it adds nothing to the nodes, so it can join a network that is trained already."""

    def __init__(self, node_width: int) -> None:
        super().__init__()
        self.embed = nn.Linear(len(HIT_FEATURES), HIT_WIDTH)
        self.own = nn.Linear(HIT_WIDTH, HIT_WIDTH)
        self.around = nn.Linear(HIT_WIDTH, HIT_WIDTH, bias=False)
        self.mix = nn.Linear(HIT_WIDTH, node_width)
        self.to_node = nn.Linear(node_width, node_width, bias=False)
        self.query = nn.Linear(HIT_WIDTH, HIT_WIDTH)
        self.key = nn.Linear(node_width, HIT_WIDTH, bias=False)
        self.context = nn.Linear(node_width, HIT_WIDTH, bias=False)
        self.edge = nn.Linear(len(CHOICE_FEATURES), HIT_WIDTH, bias=False)
        self.score = nn.Linear(HIT_WIDTH, 2)
        self.prior = nn.Parameter(torch.tensor([0.0, _OWN] + (CHOICES - 1) * [0.0]))
        nn.init.zeros_(self.to_node.weight)

    def encode(self, hits: Tensor, near: Tensor) -> Tensor:
        state = self.embed(hits).relu_()
        heard = PaddedTable(near, hits.shape[0]).sum(state) / near.shape[1]
        return (self.own(state) + self.around(heard)).relu_()

    def pooled(self, state: Tensor, shares: Tensor, spans: Tensor) -> Tensor:
        """Half of the channels are averaged by energy, and half by number."""
        weighted = (state.unflatten(1, (2, -1)) * shares[:, :, None]).flatten(1)
        has_hits = (spans[:, 1:] > spans[:, :1]).float()
        return self.to_node(self.mix(4 * _span_sums(weighted, spans)).relu_()) * has_hits

    def membership(self, hits: Tensor, nodes: Tensor, choices: Tensor, edges: Tensor) -> Tensor:
        """Logits: a hit is of no particle, or of the same as each of its `choices`."""
        table, own = (PaddedTable(k, nodes.shape[0], False) for k in (choices, choices[:, :1]))
        query = self.query(hits)[:, None] + own.gather(self.context(nodes))
        scores = self.score((query + table.gather(self.key(nodes)) + self.edge(edges)).relu_())
        return torch.cat([scores[:, :1, 0], scores[:, :, 1]], 1).float() + self.prior


def _span_sums(values: Tensor, spans: Tensor) -> Tensor:
    """Spans follow each other from row 0. The export takes no scatter: see `tables`."""
    if values.requires_grad:
        span = torch.repeat_interleave(spans[:, 1] - spans[:, 0])
        sums = values.new_zeros(spans.shape[0], values.shape[1])
        return sums.index_add(0, span, values[: len(span)])
    before = torch.cat([values.new_zeros(1, values.shape[1]), values]).double().cumsum(0)
    return (before[spans[:, 1]] - before[spans[:, 0]]).float()
