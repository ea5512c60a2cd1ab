"""An index of one event's wires: a grid of boxes, each with the wires that pass through it."""

import math
from typing import NamedTuple

import numpy as np

from hitweave.events.collection import Array
from hitweave.finding.weave.wire_seeds.chamber import point_on
from hitweave.jit.kernel import Record, inline, inner, kernel
from hitweave.physics.vectors import Vector

_SMALLEST_BOX = 3.0  # cells
_BOXES_ALONG = 10  # that a usual wire crosses along each axis, at most
_BOXES_A_WIRE, _BOXES_A_POINT = 30, 10


class Grid(NamedTuple):
    low: Vector
    density: Vector  # boxes per mm
    shape: tuple[int, int, int]
    starts: Array  # by box, into `rows`; x runs fastest
    rows: Array
    queries: Array  # one number, which counts them


@kernel
def grid_of(wires: Array, cell: float) -> Grid:
    """Boxes are long in the directions in which the wires run, so that each crosses few."""
    low, high, size = np.full(3, np.inf), np.full(3, -np.inf), np.full(3, 0.0)
    for k in range(3):
        for i in range(len(wires)):
            middle, reach = wires[i].origin[k], abs(wires[i].u[k]) * wires[i].half_length
            low[k], high[k] = (
                min(low[k], middle - reach - cell),
                max(high[k], middle + reach + cell),
            )
            size[k] += 2 * reach / (len(wires) * _BOXES_ALONG)
        size[k] = max(size[k], _SMALLEST_BOX * cell)
    while True:
        density = 1 / size[0], 1 / size[1], 1 / size[2]
        nx, ny = (high[0] - low[0]) * density[0] + 1, (high[1] - low[1]) * density[1] + 1
        nz = (high[2] - low[2]) * density[2] + 1
        if not nx * ny * nz > (_BOXES_A_WIRE if wires[0].half_length else _BOXES_A_POINT) * len(
            wires
        ):
            break
        for k in range(3):
            size[k] *= 1.2
    shape = int(nx), int(ny), int(nz)
    starts, rows = np.zeros(shape[0] * shape[1] * shape[2] + 2, np.int32), np.zeros(1, np.int32)
    grid = Grid((low[0], low[1], low[2]), density, shape, starts, rows, np.zeros(1, np.int32))

    room = 0.0
    for i in range(len(wires)):
        for k in range(3):
            room += 2 + 2 * wires[i].half_length * abs(wires[i].u[k]) * density[k]
    boxes, ends = np.zeros(int(room), np.int32), np.zeros(len(wires) + 1, np.int32)
    for i in range(len(wires)):
        ends[i + 1] = _walk(wires[i], grid, boxes, ends[i])
    for j in range(ends[-1]):
        starts[boxes[j] + 2] += 1
    for box in range(2, len(starts)):
        starts[box] += starts[box - 1]
    rows = np.zeros(ends[-1], np.int32)
    for i in range(len(wires)):
        for j in range(ends[i], ends[i + 1]):
            rows[starts[boxes[j] + 1]] = i
            starts[boxes[j] + 1] += 1
    return Grid(grid.low, density, shape, starts, rows, grid.queries)


@inner
def _walk(wire: Record, grid: Grid, boxes: Array, n: int) -> int:
    """Append the boxes that a wire crosses, by always leaving through the nearest face."""
    start = point_on(wire, -wire.half_length)
    x, next_x, pace_x, step_x = _faces(start[0] - grid.low[0], wire.u[0], grid.density[0])
    y, next_y, pace_y, step_y = _faces(start[1] - grid.low[1], wire.u[1], grid.density[1])
    z, next_z, pace_z, step_z = _faces(start[2] - grid.low[2], wire.u[2], grid.density[2])
    while True:
        boxes[n], n = (z * grid.shape[1] + y) * grid.shape[0] + x, n + 1
        nearest = min(next_x, next_y, next_z)
        if not nearest < 2 * wire.half_length:
            return n
        if nearest == next_z:
            z, next_z = z + step_z, next_z + pace_z
        elif nearest == next_y:
            y, next_y = y + step_y, next_y + pace_y
        else:
            x, next_x = x + step_x, next_x + pace_x


@inline
def _faces(place: float, slope: float, density: float) -> tuple[int, float, float, int]:
    """On one axis: the box, the path to its face, the path from face to face, and the sense."""
    box, pace = int(place * density), 1 / max(abs(slope) * density, 1e-30)
    inside = place * density - box
    return box, pace * (1 - inside if slope >= 0 else inside), pace, 1 if slope >= 0 else -1


@inline
def _span(grid: Grid, k: int, centre: float, reach: float) -> tuple[int, int]:
    first = (centre - reach - grid.low[k]) * grid.density[k]
    last = (centre + reach - grid.low[k]) * grid.density[k] + 1
    return int(min(max(first, 0.0), grid.shape[k])), int(min(max(last, 0.0), grid.shape[k]))


@inner
def list_near(wires: Array, grid: Grid, centre: Vector, reach: Vector, near: Array) -> int:
    """Fill `near` with the wires that may come within `reach` of `centre` on all three axes."""
    if not math.isfinite(centre[0] + centre[1] + centre[2] + reach[0] + reach[1] + reach[2]):
        return 0
    x0, x1 = _span(grid, 0, centre[0], reach[0])
    y0, y1 = _span(grid, 1, centre[1], reach[1])
    z0, z1 = _span(grid, 2, centre[2], reach[2])
    grid.queries[0] += 1
    n, query = 0, grid.queries[0]
    for z in range(z0, z1):
        for y in range(y0, y1):
            line = (z * grid.shape[1] + y) * grid.shape[0]
            for j in range(grid.starts[line + x0], grid.starts[line + x1]):
                wire = wires[grid.rows[j]]
                near[n] = grid.rows[j]
                n += wire.query != query
                wire.query = query
    return n


@inline
def diagonal(grid: Grid) -> float:
    shape, density = grid.shape, grid.density
    x, y, z = shape[0] / density[0], shape[1] / density[1], shape[2] / density[2]
    return math.sqrt(x * x + y * y + z * z)
