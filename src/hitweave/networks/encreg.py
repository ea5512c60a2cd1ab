"""EncReg's networks. A regressor gives each hit's parameters, and its place for clustering."""

import torch
from torch import Tensor, nn

from hitweave.networks.encoders import PairEncoder, PlainEncoder


def unrolled(parameters: Tensor) -> Tensor:
    """With the azimuth's cosine and sine in its place, so that near tracks have near values."""
    polar, azimuth, turn = parameters.unbind(1)
    return torch.stack([polar, azimuth.cos(), azimuth.sin(), turn], 1)


class PlainRegressor(nn.Module):
    """A linear layer gives the unrolled parameters, less their `mean`, in units of `spread`."""

    mean: Tensor
    spread: Tensor

    def __init__(self, encoder: PlainEncoder, sample: Tensor) -> None:
        super().__init__()
        self.encoder, self.head = encoder, nn.Linear(encoder.embed.out_features, 4)
        spread, mean = torch.std_mean(unrolled(sample), 0)
        self.register_buffer("mean", mean)
        self.register_buffer("spread", spread + 1e-9)

    def forward(self, hits: Tensor, real: Tensor | None = None) -> tuple[Tensor, Tensor]:
        places = self.head(self.encoder(hits, real))
        polar, cos, sin, turn = (places * self.spread + self.mean).unbind(1)
        return torch.stack([polar, torch.atan2(sin, cos), turn], 1), places


class PairRegressor(nn.Module):
    units: Tensor

    def __init__(self, encoder: PairEncoder, units: Tensor) -> None:
        super().__init__()
        self.encoder = encoder
        self.register_buffer("units", units[[0, 1, 1, 2]])

    def forward(
        self, hits: Tensor, neighbours: Tensor, pairs: Tensor, estimates: Tensor, errors: Tensor
    ) -> tuple[Tensor, Tensor]:
        parameters = self.encoder(hits, neighbours, pairs, estimates, errors).parameters
        return parameters, unrolled(parameters) / self.units


class ClusterRegressor(nn.Module):
    """From a cluster's hits, in any order, to a correction of their mean parameters."""

    def __init__(self, features: int, width: int = 32) -> None:
        super().__init__()
        self.member = nn.Sequential(nn.Linear(features, width), nn.SiLU(), nn.Linear(width, width))
        self.head = nn.Sequential(nn.Linear(width, width), nn.SiLU(), nn.Linear(width, 3))

    def forward(self, members: Tensor, offsets: Tensor) -> Tensor:
        state = self.member(members).double()  # differences of long sums need the digits
        sums = torch.cat([state.new_zeros(1, state.shape[1]), state.cumsum(0)])[offsets]
        return self.head(((sums[1:] - sums[:-1]) / (offsets[1:] - offsets[:-1])[:, None]).float())
