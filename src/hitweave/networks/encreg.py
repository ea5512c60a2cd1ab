"""EncReg's networks. A regressor gives each hit's parameters, and its place for clustering."""

import torch
from torch import Tensor, nn

from hitweave.networks.encoders import PairEncoder, PlainEncoder, Standardiser

_WIDEST = 2.5  # rad, for the greatest pseudorapidity: well short of the seam at pi


def unrolled(parameters: Tensor) -> Tensor:
    """With the azimuth's cosine and sine in its place, so that near tracks have near values."""
    polar, azimuth, turn = parameters.unbind(1)
    return torch.stack([polar, azimuth.cos(), azimuth.sin(), turn], 1)


class PlainRegressor(nn.Module):
    """A linear layer gives the cosine and sine of both angles, and the turn, all standardised.

    The polar angle itself would not do: the gap between the two ends of the detector makes most of
    its variance, so the loss would hardly care for the small differences that separate tracks.
    """

    pace: Tensor  # shrinks a pseudorapidity into the range of an angle

    def __init__(self, encoder: PlainEncoder, sample: Tensor) -> None:
        super().__init__()
        self.encoder, self.head = encoder, nn.Linear(encoder.embed.out_features, 5)
        most = sample[:, 0].abs().max()
        self.register_buffer("pace", torch.where(most > torch.pi, _WIDEST / most, 1.0))
        self.scale = Standardiser(self._outputs(sample))

    def forward(self, hits: Tensor, real: Tensor | None = None) -> tuple[Tensor, Tensor]:
        places = self.head(self.encoder(hits, real))
        along, across, cos, sin, turn = self.scale.restored(places).unbind(1)
        polar = torch.atan2(across, along) / self.pace
        return torch.stack([polar, torch.atan2(sin, cos), turn], 1), places

    def places(self, parameters: Tensor) -> Tensor:
        """Those that `forward` should give."""
        return self.scale(self._outputs(parameters))

    def _outputs(self, parameters: Tensor) -> Tensor:
        polar = parameters[:, :1] * self.pace
        return torch.cat([polar.cos(), polar.sin(), unrolled(parameters)[:, 1:]], 1)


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
