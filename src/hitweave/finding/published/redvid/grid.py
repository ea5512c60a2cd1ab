"""The U-Net's grids, in which a track from the origin is nearly a straight column.

There is one for each view: the discs at positive z, those at negative z, and the barrels. Its axes
are the layer, a slope, and an angle: the azimuth or, for spirals, the azimuth gained in a unit of
depth. A hit does not tell how often its spiral has gone round, so it has a copy for each number.
A `plain` grid knows nothing of spirals: its angle is the azimuth, and no hit has a copy.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from hitweave.detectors.detector import Detector
from hitweave.detectors.layers import BARREL
from hitweave.detectors.reduced import LINEAR, UNIFORM
from hitweave.events.collection import Array, Collection, offsets_of
from hitweave.finding.published.redvid.parameters import cylindrical

_VIEWS, _BARRELS = 3, 2
_MARGIN = 1.08  # on the fastest turn, for smearing
_BARREL_SHARE = 0.25  # of the slope axis: z is measured less well than r


class Points(NamedTuple):
    """Hits, or copies of them. `slope` and `angle` are in cells, with their fractions."""

    hit: Array
    grid: Array  # among the views that have hits, event after event
    layer: Array
    slope: Array
    angle: Array
    period: Array  # from one copy's angle to the next

    def take(self, rows: Array) -> "Points":
        return Points(*(column[rows] for column in self))


@dataclass(frozen=True)
class Grid:
    detector: Detector
    slopes: int
    angles: int
    plain: bool = False

    @property
    def shape(self) -> tuple[int, int, int]:
        return int(np.bincount(self._views()[0]).max()), self.slopes, self.angles

    def place(self, hits: Collection) -> Points:
        """Each hit on a layer, once. One too steep for its view's last layer lies at the edge."""
        view, place, reach = self._views()
        same = view[:, None] == view
        rank = (same & (place < place[:, None])).sum(axis=1)
        last = np.where(same, place, -1).argmax(axis=1)
        rows = np.flatnonzero(hits["layer"] >= 0)
        layer, reduced = hits["layer"][rows], self.detector.reduced
        r, theta, z = (values[rows] for values in cylindrical(hits, self.detector))
        end = last[layer]
        spread = 1.0 if reduced and reduced.track_type == UNIFORM else place[end] / place[layer]
        barrel = 0.5 + 0.5 * _BARREL_SHARE * z * spread / reach[end]
        slope = np.where(view[layer] == _BARRELS, barrel, r * spread / reach[end])
        period = np.full(len(rows), float(self.angles))
        if reduced and reduced.track_type != LINEAR and not self.plain:
            depth = np.maximum(abs(z) if reduced.dimension == 3 else r, 1e-6)
            period *= math.pi * reduced.pitch[0] / (_MARGIN * depth)
        return Points(
            hit=rows,
            grid=np.unique(hits.group[rows] * _VIEWS + view[layer], return_inverse=True)[1],
            layer=rank[layer],
            slope=np.clip(slope * self.slopes, 0.5, self.slopes - 0.5),
            angle=self.angles / 2 + period * theta / math.tau,
            period=period,
        )

    def copies(self, points: Points) -> Points:
        """Those that lie in the grid, but no two in a cell."""
        period = points.period * np.ceil(1 / points.period)
        lowest = points.angle % period
        counts = np.ceil((self.angles - lowest) / period).astype(np.int64).clip(0)
        rows = np.repeat(np.arange(len(counts)), counts)
        turns = np.arange(len(rows)) - offsets_of(counts)[rows]
        return points.take(rows)._replace(angle=(lowest[rows] + turns * period[rows]) % self.angles)

    def draw(self, points: Points) -> Array:
        """The network's input. Four cells share each copy, which keeps its place within a cell."""
        shape, copies = (points.grid.max(initial=-1) + 1, *self.shape), self.copies(points)
        (i, up), (j, right) = np.divmod(copies.slope - 0.5, 1), np.divmod(copies.angle - 0.5, 1)
        di, dj = np.array([[0, 0, 1, 1], [0, 1, 0, 1]])[:, :, None]
        corners = copies.grid, copies.layer, i.astype(int) + di, j.astype(int) + dj
        grids = np.zeros(shape, np.float32)
        cells = np.ravel_multi_index(corners, shape, ("raise", "raise", "clip", "wrap"))
        shares = abs(1 - di - up) * abs(1 - dj - right)
        np.add.at(grids.ravel(), cells.ravel(), shares.astype(np.float32).ravel())
        return grids

    def _views(self) -> tuple[Array, Array, Array]:
        """Each layer's view, its radius or |z|, and its greatest |z| or radius."""
        layers = self.detector.layers
        barrel, z = layers["kind"] == BARREL, layers["centre"][:, 2]
        return (
            np.where(barrel, _BARRELS, z < 0),
            np.where(barrel, layers["radius"], np.maximum(abs(z), 1e-6)),
            np.maximum(-layers["t_low"], layers["t_high"]),
        )
