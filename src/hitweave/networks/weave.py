"""weave's networks: a filter on single hits, a link network on those that pass it, and rankers."""

import torch
from torch import Tensor, nn

from hitweave.finding.weave.hit_led.features import N_SLOTS, STRIP_FEATURES, WIRE_FEATURES
from hitweave.finding.weave.hit_led.graph import LINK_FEATURES, MAX_LINKS
from hitweave.finding.weave.hit_led.ranking import CANDIDATE_FEATURES, PAIR_FEATURES
from hitweave.finding.weave.layer_led.candidates import N_FEATURES
from hitweave.networks.tables import PaddedTable

WIDTH = 32  # of a hit's state
LINK_WIDTH = 24
NEAR = 8  # what a hit tells its neighbours on the grid
MESSAGE = 16  # what a link tells its hits
ROUNDS = 2


def perceptron(inputs: int, hidden: int, outputs: int) -> nn.Module:
    return nn.Sequential(
        nn.Linear(inputs, hidden), nn.ReLU(inplace=True), nn.Linear(hidden, outputs)
    )


class HitFilter(nn.Module):
    """Gives every wire, then every strip point, a signal logit and a state."""

    def __init__(self) -> None:
        super().__init__()
        self.wire = perceptron(len(WIRE_FEATURES), WIDTH, WIDTH)
        self.strip = perceptron(len(STRIP_FEATURES), WIDTH, WIDTH)
        self.head = perceptron(WIDTH, MESSAGE, 1)

    def forward(self, wires: Tensor, strips: Tensor) -> tuple[Tensor, Tensor]:
        state = torch.cat([self.wire(wires), self.strip(strips)])
        return self.head(state).squeeze(1), state


class GridRound(nn.Module):
    """A convolution on the wire grid, computed only where there is a hit."""

    def __init__(self) -> None:
        super().__init__()
        self.tell = nn.Linear(WIDTH, NEAR)
        self.near = nn.Linear(N_SLOTS * NEAR, WIDTH)
        self.own = nn.Linear(WIDTH, WIDTH, bias=False)
        self.update = nn.Linear(WIDTH, WIDTH)

    def forward(self, state: Tensor, slots: PaddedTable) -> Tensor:
        near = slots.gather(self.tell(state)).flatten(1)
        return state + self.update(torch.addmm(self.near(near), state, self.own.weight.T).relu_())


class LinkLayer(nn.Module):
    """Updates each link from its two hits."""

    def __init__(self, inputs: int) -> None:
        super().__init__()
        self.first = nn.Linear(WIDTH, LINK_WIDTH)
        self.second = nn.Linear(WIDTH, LINK_WIDTH, bias=False)
        self.link = nn.Linear(inputs, LINK_WIDTH, bias=False)

    def forward(
        self, state: Tensor, links: Tensor, first: PaddedTable, second: PaddedTable
    ) -> Tensor:
        ends = first.gather(self.first(state)) + second.gather(self.second(state))
        return torch.addmm(ends, links, self.link.weight.T).relu_()


class LinkRound(nn.Module):
    """Each hit hears its links, outer and inner apart, as far as it believes them."""

    def __init__(self) -> None:
        super().__init__()
        self.gate = nn.Linear(LINK_WIDTH, MESSAGE)
        self.tell = nn.Linear(LINK_WIDTH, MESSAGE)
        self.update = perceptron(WIDTH + 2 * MESSAGE, WIDTH, WIDTH)

    def forward(self, state: Tensor, links: Tensor, table: PaddedTable) -> Tensor:
        heard = table.sum(self.tell(links) * self.gate(links).sigmoid()).view(-1, 2 * MESSAGE)
        return state + self.update(torch.cat([state, heard], 1))


class LinkNetwork(nn.Module):
    """Gives the logits of the hits and of the links of a `Graph`."""

    def __init__(self) -> None:
        super().__init__()
        self.grid = nn.ModuleList(GridRound() for _ in range(ROUNDS))
        self.layers = nn.ModuleList(map(LinkLayer, [len(LINK_FEATURES)] + ROUNDS * [LINK_WIDTH]))
        self.rounds = nn.ModuleList(LinkRound() for _ in range(ROUNDS))
        self.hit_head = perceptron(WIDTH, WIDTH, 1)
        self.link_head = perceptron(LINK_WIDTH, MESSAGE, 1)

    def forward(
        self,
        state: Tensor,
        slots: Tensor,
        first: Tensor,
        second: Tensor,
        links: Tensor,
        table: Tensor,
    ) -> tuple[Tensor, Tensor]:
        n_hits = state.shape[0]
        near = PaddedTable(slots, n_hits)
        ends = PaddedTable(first, n_hits, padded=False), PaddedTable(second, n_hits, padded=False)
        by_hit = PaddedTable(table.view(-1, MAX_LINKS), links.shape[0])
        for k in range(ROUNDS):
            state = self.grid[k](state, near)
            links = self.layers[k](state, links, *ends)
            state = self.rounds[k](state, links, by_hit)
        links = self.layers[ROUNDS](state, links, *ends)
        return self.hit_head(state).squeeze(1), self.link_head(links).squeeze(1)


def _layers(inputs: int, width: int) -> nn.Module:
    return nn.Sequential(nn.Linear(inputs, width), nn.ReLU(), nn.Linear(width, width), nn.ReLU())


class Ranker(nn.Module):
    """For wires and strips: each candidate beside its nearest rivals."""

    def __init__(self, width: int = 64) -> None:
        super().__init__()
        self.embed = _layers(len(CANDIDATE_FEATURES), width)
        self.relation = nn.Linear(len(PAIR_FEATURES), width)
        self.own, self.rival = nn.Linear(width, width), nn.Linear(width, width)
        self.compare = nn.Sequential(nn.ReLU(), _layers(width, width))
        self.judge = nn.Sequential(_layers(2 * width, width), nn.Linear(width, 2))
        self.same = nn.Linear(width, 1)

    def forward(self, candidates: Tensor, pairs: Tensor, rivals: Tensor) -> Tensor:
        """Logits: keep, backwards, and for each rival that one particle made both."""
        state = self.embed(candidates)
        theirs = nn.functional.embedding(rivals, self.rival(state))
        compared = self.compare(self.relation(pairs) + self.own(state)[:, None] + theirs)
        verdict = self.judge(torch.cat([state, compared.amax(1)], 1))
        return torch.cat([verdict, self.same(compared)[:, :, 0]], 1)


class PointRanker(nn.Module):
    """For space points: each candidate alone."""

    def __init__(self, width: int = 48) -> None:
        super().__init__()
        self.judge = nn.Sequential(_layers(N_FEATURES, width), nn.Linear(width, 2))

    def forward(self, candidates: Tensor) -> Tensor:
        """Logits: it is clean and nearly whole; it matches a particle by a double majority."""
        return self.judge(candidates)
