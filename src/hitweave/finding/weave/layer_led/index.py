"""Space points binned by layer and position, with the density of points round each."""

import math
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from hitweave.detectors.layers import BARREL, PLANE, height_and_t, s_of
from hitweave.events.collection import Array
from hitweave.events.indexing import ranges
from hitweave.jit.kernel import Record, inline, kernel

# In the field's frame.
POINT = np.dtype(
    [
        *[(name, "f8") for name in ("x", "y", "z")],
        *[(name, "f4") for name in ("s", "t", "height")],
        ("nearness", "f4"),  # one over the distance from the source, across the field
        ("density", "f4"),  # of the layer's free points, per mm2
        ("row", "i4"),  # in the event
        ("group", "i4"),  # a seed's points are all of one group, and of none below 0
        ("layer", "i2"),
        ("size_v", "i2"),
    ]
)
# Cells run along t first, since a seed's windows are long in t and narrow in s.
GRID = np.dtype(
    [
        *[(name, "i8") for name in ("first_cell", "n_s", "n_t", "wraps")],
        *[(name, "f8") for name in ("s_low", "per_s", "t_low", "per_t")],
    ]
)
_CELLS_A_POINT, _ASPECT = 2.0, 4.0
_NEAR_S, _NEAR_T = 4, 2  # cells to each side over which the density is taken: about 20 points


class Index(NamedTuple):
    points: Array
    grids: Array  # by layer
    starts: Array  # by cell, into `points`


@kernel
def locate(
    xyz: Array, layer: Array, size_v: Array, group: Array, layers: Array, source: Array
) -> Array:
    """The points that lie on a layer."""
    points, n = np.zeros(len(layer), POINT), 0
    for i in range(len(layer)):
        if 0 <= layer[i] < len(layers):
            point, x, y, z = points[n], xyz[0, i], xyz[1, i], xyz[2, i]
            point.x, point.y, point.z = x, y, z
            point.row, point.group = i, group[i]
            point.layer, point.size_v = layer[i], min(size_v[i], 10_000)
            point.height, point.t = height_and_t(layers[layer[i]], x, y, z)
            point.s = s_of(layers[layer[i]], x, y, z)
            point.nearness = 1 / math.sqrt((x - source[0]) ** 2 + (y - source[1]) ** 2 + 1e-6)
            n += 1
    return points[:n]


@inline
def s_bins(grid: Record, low: float, high: float) -> tuple[int, int]:
    """The first bin of a range of s, and how many it covers. Go on from it with `next_bin`."""
    first, last = (low - grid.s_low) * grid.per_s, (high - grid.s_low) * grid.per_s
    if not grid.wraps:
        start = _clipped(first, grid.n_s)
        return start, _clipped(last, grid.n_s) - start + 1
    if not (last - first < grid.n_s - 1 and -grid.n_s < first < 2 * grid.n_s):
        return 0, grid.n_s
    start = int(first + grid.n_s) - grid.n_s
    count = int(last + grid.n_s) - grid.n_s - start + 1
    return start + grid.n_s * ((start < 0) - (start >= grid.n_s)), count


@inline
def next_bin(grid: Record, s_bin: int) -> int:
    return s_bin + 1 if s_bin + 1 < grid.n_s else 0


@inline
def t_bin(grid: Record, t: float) -> int:
    return _clipped((t - grid.t_low) * grid.per_t, grid.n_t)


@inline
def run_of(grid: Record, starts: Array, s_bin: int, first: int, last: int) -> tuple[int, int]:
    """The points of one bin of s, from the first to the last bin of t."""
    cell = grid.first_cell + s_bin * grid.n_t
    return starts[np.uint64(cell + first)], starts[np.uint64(cell + last + 1)]


@inline
def s_gap(grid: Record, s: float, centre: float) -> float:
    """The distance in s, the short way round if the layer is a ring."""
    gap = abs(s - centre)
    return min(gap, abs(gap - 2 * math.pi * grid.wraps))


@inline
def _clipped(place: float, n: int) -> int:
    return int(min(place, n - 1.0)) if place > 0 else 0


@kernel
def bin_points(points: Array, taken: Array, layers: Array) -> Index:
    """An index of the points that are not taken, which keep their order within a cell."""
    grids, counts = np.zeros(len(layers), GRID), np.zeros(len(layers), np.int64)
    for i in range(len(points)):
        counts[points[i].layer] += not taken[points[i].row]
    n_cells = n_points = 0
    for k in range(len(layers)):
        grid, layer = grids[k], layers[k]
        grid.first_cell, grid.wraps = n_cells, layer.kind != PLANE
        grid.n_t = 1 + int(math.sqrt(_CELLS_A_POINT * counts[k] / _ASPECT))
        grid.n_s = 1 + int(math.sqrt(_CELLS_A_POINT * counts[k] * _ASPECT))
        grid.s_low, grid.per_s = layer.s_low, grid.n_s / (layer.s_high - layer.s_low)
        grid.t_low, grid.per_t = layer.t_low, grid.n_t / (layer.t_high - layer.t_low)
        n_cells, n_points = n_cells + grid.n_s * grid.n_t, n_points + counts[k]

    cells, starts = np.empty(len(points), np.int32), np.zeros(n_cells + 2, np.int32)
    for i in range(len(points)):
        point, grid = points[i], grids[points[i].layer]
        if not taken[point.row]:
            s_bin = _clipped((point.s - grid.s_low) * grid.per_s, grid.n_s)
            cells[i] = grid.first_cell + s_bin * grid.n_t + t_bin(grid, point.t)
            starts[cells[i] + 2] += 1
    for cell in range(n_cells):
        starts[cell + 2] += starts[cell + 1]
    binned = np.empty(n_points, POINT)
    for i in range(len(points)):
        if not taken[points[i].row]:
            binned[starts[cells[i] + 1]] = points[i]
            starts[cells[i] + 1] += 1
    for i in range(n_points):
        point = binned[i]
        point.density = _density(point, layers[point.layer], grids[point.layer], starts)
    return Index(binned, grids, starts[: n_cells + 1])


def sectors(index: Index, n: int) -> list[Array]:
    """The numbers of the points in each of `n` equal ranges of s."""
    if n == 1:
        return [np.arange(len(index.points))]
    grids = index.grids
    cells = grids["first_cell"] + np.arange(n + 1)[:, None] * grids["n_s"] // n * grids["n_t"]
    return [ranges(low, high - low)["row"] for low, high in pairwise(index.starts[cells])]


@inline
def _density(point: Record, layer: Record, grid: Record, starts: Array) -> float:
    reach_s, reach_t = _NEAR_S / grid.per_s, _NEAR_T / grid.per_t
    s_bin, n_s = s_bins(grid, point.s - reach_s, point.s + reach_s)
    first, last, count = t_bin(grid, point.t - reach_t), t_bin(grid, point.t + reach_t), 0
    for _ in range(n_s):
        start, stop = run_of(grid, starts, s_bin, first, last)
        count, s_bin = count + stop - start, next_bin(grid, s_bin)
    area = n_s * (last - first + 1) / (grid.per_s * grid.per_t)
    if layer.kind == BARREL:
        area *= layer.radius
    elif layer.kind != PLANE:
        area *= grid.t_low + 0.5 * (first + last + 1) / grid.per_t
    return count / area
