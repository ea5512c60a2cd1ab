"""A transformer that encodes an event's hits and decodes each track, one point after another."""

import torch
from torch import Tensor, nn

_FEED_FORWARD = 3.5  # times the width
_PLAIN_FEED_FORWARD = 3.36  # which gives the published number of weights
_POSITIONAL = 0.3  # the amplitude of the shipped decoder's encoding
_RAW_SIZES = (1.5, 1.5, 4.0)  # of x, y and z, in tenths of a detector's size
# Typical sizes of the outputs, in the order of `finding.published.redvid.encdec.PREDICTED`.
_POLAR, _ERROR, _LEAST_ERROR = 0.02, 0.05, 1e-3


def _layers(
    kind: type[nn.Module], count: int, width: int, heads: int, plain: bool
) -> nn.ModuleList:
    options = {"dropout": 0.0, "batch_first": True, "norm_first": True}
    hidden = int((_PLAIN_FEED_FORWARD if plain else _FEED_FORWARD) * width)
    return nn.ModuleList(kind(width, heads, hidden, **options) for _ in range(count))


class Encoder(nn.Module):
    """Fixed queries read the hits, with no positional encoding, so their order cannot matter.

    The published, `plain` one gets x, y and z.
    """

    def __init__(
        self, features: int, width: int, depth: int, heads: int, queries: int, plain: bool = False
    ) -> None:
        super().__init__()
        self.plain = plain
        self.embed = nn.Sequential(nn.Linear(features, width), nn.ReLU())
        self.queries = nn.Parameter(torch.randn(1, queries, width))
        self.read = _layers(nn.TransformerDecoderLayer, 1, width, heads, plain)[0]
        self.layers = _layers(nn.TransformerEncoderLayer, depth - 1, width, heads, plain)
        self.norm = nn.LayerNorm(width)

    def forward(self, hits: Tensor) -> Tensor:
        """One event's memory, as (1, query, width)."""
        return self.padded(hits[None], None)

    def padded(self, hits: Tensor, padding: Tensor | None) -> Tensor:
        queries = self.queries.expand(hits.shape[0], -1, -1)
        hits = hits / hits.new_tensor(_RAW_SIZES) if self.plain else hits
        memory = self.read(queries, self.embed(hits), memory_key_padding_mask=padding)
        for layer in self.layers:
            memory = layer(memory)
        return self.norm(memory)


class Decoder(nn.Module):
    """The published, `plain` one gets x, y and z, and gives the next point's and the stop token."""

    def __init__(
        self, features: int, width: int, depth: int, heads: int, plain: bool = False
    ) -> None:
        super().__init__()
        self.embed, self.plain = nn.Linear(features, width), plain
        self.layers = _layers(nn.TransformerDecoderLayer, depth, width, heads, plain)
        self.head = nn.Linear(width, features + 1 if plain else 6)
        nn.init.zeros_(self.head.weight)  # so it starts from a straight line, unless it is plain
        nn.init.zeros_(self.head.bias)

    def forward(self, memory: Tensor, points: Tensor, places: Tensor) -> Tensor:
        """What follows each point, as (track, place, prediction).

        Each track has a row of `memory`, and as many rows of `points` as there are `places`.
        A point sees only those before it, so padding at the end changes nothing.
        """
        points = points / points.new_tensor(_RAW_SIZES) if self.plain else points
        x = self.embed(points).unflatten(0, (memory.shape[0], places.shape[0]))
        x = x + (1.0 if self.plain else _POSITIONAL) * _positional(places, x.shape[-1])
        later = torch.where(places[None] > places[:, None], -torch.inf, 0.0)
        for layer in self.layers:
            x = layer(x, memory, tgt_mask=later)
        if self.plain:
            return self.head(x) * x.new_tensor((*_RAW_SIZES, 1.0))
        step, polar, turn, errors, stop = self.head(x).split([1, 1, 1, 2, 1], -1)
        errors = _LEAST_ERROR + _ERROR * nn.functional.softplus(errors)
        return torch.cat([step, _POLAR * polar, turn, errors, stop], -1)


def _positional(places: Tensor, width: int) -> Tensor:
    """Sines and cosines, with wavelengths that suit tracks of a few dozen points."""
    k = torch.arange(width, device=places.device)
    return torch.sin(places[:, None] * 30.0 ** (-k / width) + k % 2 * (torch.pi / 2))
