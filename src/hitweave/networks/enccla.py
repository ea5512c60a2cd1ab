"""EncCla's networks. Each gives its scores for the classes, and the edges of its bins."""

import torch
from torch import Tensor, nn

from hitweave.networks.encoders import Encoded, PairEncoder, PlainEncoder, logsigmoid, short_way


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
