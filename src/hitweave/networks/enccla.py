"""EncCla's networks. Each gives its logits and the edges of its bins."""

import math

import torch
from torch import Tensor, nn

from hitweave.networks.encoders import Encoded, PairEncoder, PlainEncoder


class PlainClassifier(nn.Module):
    """One linear layer over all the classes."""

    edges: Tensor

    def __init__(self, encoder: PlainEncoder, edges: Tensor, classes: int) -> None:
        super().__init__()
        self.encoder, self.head = encoder, nn.Linear(encoder.embed.out_features, classes)
        self.register_buffer("edges", edges)

    def forward(self, hits: Tensor, real: Tensor | None = None) -> tuple[Tensor, Tensor]:
        return self.head(self.encoder(hits, real)), self.edges.clone()


class PairClassifier(nn.Module):
    """Logits for each parameter's bins, as (hit, parameter, bin). A class's logit is their sum.

    Bins are ordered, so the head needs no weights for each: a logit is how deep the encoder's
    value lies in the bin, in units of a learned error.
    """

    edges: Tensor
    units: Tensor

    def __init__(self, encoder: PairEncoder, edges: Tensor, units: Tensor) -> None:
        super().__init__()
        self.encoder, self.error = encoder, nn.Linear(encoder.embed.out_features, 3)
        self.register_buffer("edges", edges)
        self.register_buffer("units", units)

    def forward(
        self, hits: Tensor, neighbours: Tensor, pairs: Tensor, estimates: Tensor, errors: Tensor
    ) -> tuple[Tensor, Tensor]:
        encoded = self.encoder(hits, neighbours, pairs, estimates, errors)
        return self.logits(encoded), self.edges.clone()

    def logits(self, encoded: Encoded) -> Tensor:
        low, high = self.edges[:, :-1], self.edges[:, 1:]
        polar, azimuth, turn = encoded.parameters.unbind(1)
        azimuth = azimuth - math.tau * torch.round(azimuth.detach() / math.tau)
        gaps = torch.stack([polar, azimuth, turn], 1)[..., None] - (low + high) / 2
        depth = torch.where(high > low, (high - low) / 2, -1e6) - gaps.abs()
        sharpness = torch.sigmoid(self.error(encoded.state) - 2) * 8 / self.units
        # Long tails: a hit given to the wrong track, or across the azimuth's cut, costs little.
        scaled = depth * sharpness[..., None]
        return 4 * scaled.sign() * torch.log1p(scaled.abs() / 4)
