"""The rankers, which judge track candidates."""

import torch
from torch import Tensor, nn

from hitweave.finding.weave.hit_led.ranking import CANDIDATE_FEATURES, PAIR_FEATURES
from hitweave.finding.weave.layer_led.candidates import N_FEATURES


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
