"""The ranker: judges each track candidate beside its nearest rivals."""

import torch
from torch import Tensor, nn

from hitweave.finding.weave.evidence import CANDIDATE_FEATURES, PAIR_FEATURES


def _layers(inputs: int, width: int) -> nn.Module:
    return nn.Sequential(nn.Linear(inputs, width), nn.ReLU(), nn.Linear(width, width), nn.ReLU())


class Ranker(nn.Module):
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
