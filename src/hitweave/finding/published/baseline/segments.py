"""Segments within superlayers, by a cellular automaton.

A cell is a line that touches the drift circles of two nearby wires, heading outward. Two cells that
meet on one side of a wire with a small kink are a triplet, and a segment is a longest run of those.
"""

import math

import numpy as np

from hitweave.events.collection import Array
from hitweave.finding.sorting import sorted_order
from hitweave.fitting.measurements import drift_circle, drift_time, position_at
from hitweave.jit.kernel import Record, inline, inner, kernel
from hitweave.physics.units import LIGHT_SPEED
from hitweave.propagation.medium import Medium

# A wire hit across the field. `side` is 0 unless it is on a segment, and `previous` is the hit
# before it there, or -1.
CIRCLE = np.dtype([("x", "f8"), ("y", "f8"), ("drift", "f8"), ("side", "i8"), ("previous", "i8")])
_CELL = np.dtype(
    [
        *[(name, "i8") for name in ("start", "end", "start_side", "end_side", "parent")],
        *[(name, "f8") for name in ("cos_phi", "sin_phi", "score")],
    ]
)
_CELLS_A_HIT = 32
_TYPICAL_DIP = 0.3
_REACH = 2.4  # cell widths between two wires of a cell
_KINK = 0.3  # the sine of the largest angle in a triplet
_KINK_COST = 0.8  # at that angle, where a hit gains 1
_MIN_HITS = 4


@kernel
def find_segments(hits: Array, offsets: Array, medium: Medium) -> Array:
    """A `CIRCLE` for each wire hit. They come by event and then by layer."""
    circles = np.zeros(len(hits), CIRCLE)
    for event in range(len(offsets) - 1):
        low, high = offsets[event], offsets[event + 1]
        cells = np.empty(_CELLS_A_HIT * (high - low), _CELL)
        bounds, best = np.zeros(high - low + 1, np.int64), np.zeros(high - low, np.int64)
        costs = np.zeros(high - low)
        _evolve(hits[low:high], circles[low:high], medium, cells, bounds, best, costs)
        for hit in sorted_order(costs):
            if costs[hit] < 0:
                _collect(best[hit], cells, circles[low:high], low)
    return circles


@inner
def _evolve(
    hits: Array,
    circles: Array,
    medium: Medium,
    cells: Array,
    bounds: Array,
    best: Array,
    costs: Array,
) -> None:
    """Make the cells that end at each hit, and note the best. One outward sweep settles them."""
    n = 0
    for b in range(len(hits)):
        _draw(hits[b], circles[b], medium)
        for a in range(b - 1, -1, -1):
            step = hits[b].depth - hits[a].depth
            if step > 2 or hits[a].superlayer != hits[b].superlayer:
                break
            apart2 = (circles[b].x - circles[a].x) ** 2 + (circles[b].y - circles[a].y) ** 2
            if step == 0 or apart2 > (_REACH * hits[b].cell) ** 2:
                continue
            for sides in range(4 if n + 4 <= bounds[b] + _CELLS_A_HIT else 0):
                cell = cells[n]
                cell.start, cell.start_side = a, 1 - 2 * (sides % 2)
                cell.end, cell.end_side = b, 1 - 2 * (sides // 2)
                if _touch(cell, circles[a], circles[b]):
                    _inherit(cell, cells, bounds[a], bounds[a + 1])
                    if -cell.score < costs[b]:
                        best[b], costs[b] = n, -cell.score
                    n += 1
        bounds[b + 1] = n


@inline
def _draw(hit: Record, circle: Record, medium: Medium) -> None:
    """The drift circle, for a fast track from the origin."""
    radius = math.hypot(hit.origin[0], hit.origin[1])
    z = _TYPICAL_DIP * radius
    time = drift_time(hit, z, math.hypot(radius, z) / LIGHT_SPEED, medium)
    circle.x, circle.y = position_at(hit, z)
    circle.drift, circle.previous = max(drift_circle(hit, time, medium)[0], 0.0), -1


@inline
def _touch(cell: Record, start: Record, end: Record) -> bool:
    """Give a cell the direction of its tangent, if there is one."""
    dx, dy = end.x - start.x, end.y - start.y
    left, apart2 = cell.end_side * end.drift - cell.start_side * start.drift, dx * dx + dy * dy
    if not left * left < apart2:
        return False
    ahead = math.sqrt(apart2 - left * left)
    cell.cos_phi, cell.sin_phi = (
        (ahead * dx - left * dy) / apart2,
        (ahead * dy + left * dx) / apart2,
    )
    return True


@inline
def _inherit(cell: Record, cells: Array, low: int, high: int) -> None:
    """A cell scores one more than its best predecessor, less a cost for the kink."""
    cell.parent, cell.score = -1, 1.0
    for k in range(low, high):
        before = cells[k]
        kink = (before.cos_phi * cell.sin_phi - before.sin_phi * cell.cos_phi) / _KINK
        onward = before.cos_phi * cell.cos_phi + before.sin_phi * cell.sin_phi > 0
        score = before.score + 1 - _KINK_COST * kink * kink
        if before.end_side == cell.start_side and onward and abs(kink) < 1 and score > cell.score:
            cell.parent, cell.score = k, score


@inner
def _collect(last: int, cells: Array, circles: Array, first_row: int) -> None:
    """Make a segment of the run that ends in this cell, as far back as its hits are free."""
    if circles[cells[last].end].side:
        return
    length, k = 1, last
    while k >= 0 and not circles[cells[k].start].side:
        length, k = length + 1, cells[k].parent
    k = last
    for _ in range(length - 1 if length >= _MIN_HITS else 0):
        cell = cells[k]
        circles[cell.start].side, circles[cell.end].side = cell.start_side, cell.end_side
        circles[cell.end].previous, k = first_row + cell.start, cell.parent
