"""EncCla's networks. Each gives its scores for the classes, and the edges of its bins."""

import math

import torch
from torch import Tensor, nn

from hitweave.networks.encoders import Encoded, PairEncoder, PlainEncoder, logsigmoid, short_way

_WAVE_HEIGHT = 0.4
_SLOWEST_WAVE = 3.0  # rad over all of a parameter's bins; the fastest gains 1 rad in a bin


class PlainClassifier(nn.Module):
    """One linear layer over all the classes."""

    edges: Tensor

    def __init__(self, encoder: PlainEncoder, edges: Tensor, classes: int) -> None:
        super().__init__()
        self.encoder, self.head = encoder, nn.Linear(encoder.embed.out_features, classes)
        self.register_buffer("edges", edges)
        waves = _waves((edges.diff() > 0).sum(1), self.head.in_features)
        with torch.no_grad():
            self.head.weight[: len(waves), : waves.shape[1]] = _WAVE_HEIGHT * waves
            self.head.bias.zero_()

    def forward(self, hits: Tensor, real: Tensor | None = None) -> tuple[Tensor, Tensor]:
        return self.head(self.encoder(hits, real)), self.edges.clone()


def _waves(counts: Tensor, width: int) -> Tensor:
    """For each class, cosines and sines of its bins' numbers, given each parameter's `counts`.

    Neighbouring classes that start with similar weights learn from each other's hits.
    """
    bins = torch.cartesian_prod(*(torch.arange(int(count)) for count in counts))
    shares = (counts.log() / counts.log().sum().clamp(min=1) * (width // 2)).long()
    phases = []
    for numbers, count, share in zip(bins.T, counts.tolist(), shares.tolist(), strict=True):
        slowest = math.log(_SLOWEST_WAVE / count)
        phases.append(numbers[:, None] * torch.linspace(slowest, 0.0, share).exp())
    phase = torch.cat(phases, 1)
    return torch.cat([phase.cos(), phase.sin()], 1)


class PairClassifier(nn.Module):
    """Scores for each parameter's bins, as (hit, parameter, bin). A class is one bin of each.

    Bins are ordered, so the head needs no weights for each: a score is how deep the encoder's
    value lies in the bin, in units of a learned error.
    """

    edges: Tensor
    units: Tensor

    def __init__(self, encoder: PairEncoder, edges: Tensor, units: Tensor) -> None:
        super().__init__()
        self.encoder, self.error = encoder, nn.Linear(encoder.embed.out_features, 3)
        self.register_buffer("edges", edges)
        self.register_buffer("units", units, persistent=False)  # only `logits` needs them

    def forward(
        self, hits: Tensor, neighbours: Tensor, pairs: Tensor, estimates: Tensor, errors: Tensor
    ) -> tuple[Tensor, Tensor]:
        encoded = self.encoder(hits, neighbours, pairs, estimates, errors)
        return self.depths(encoded), self.edges.clone()

    def depths(self, encoded: Encoded) -> Tensor:
        low, high = self.edges[:, :-1], self.edges[:, 1:]
        gaps = short_way(encoded.parameters.T).T[..., None] - (low + high) / 2
        sharpness = logsigmoid(self.error(encoded.state) - 2).exp()
        return (torch.where(high > low, (high - low) / 2, -1e6) - gaps.abs()) * sharpness[..., None]

    def logits(self, encoded: Encoded) -> Tensor:
        """Depths with long tails, so that a hit on the wrong track costs little."""
        depths = self.depths(encoded) * (8 / self.units[:, None])
        return 4 * depths.sign() * torch.log1p(depths.abs() / 4)
