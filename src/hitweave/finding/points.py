"""Lay a path through a group of space points, some of which may be strangers."""

import math

import numpy as np

from hitweave.events.collection import Array
from hitweave.finding.sorting import sorted_order
from hitweave.fitting.measurements import arc_to_hit
from hitweave.fitting.paths import STEP, keep_helix, reverse
from hitweave.fitting.triplet import through_points
from hitweave.jit.kernel import Record, inline, inner, kernel
from hitweave.physics.helix import Helix, advance, curvature
from hitweave.propagation.medium import Medium

_TRIED = 8  # points, of which every triplet is tried
_SURE, _DRIFT = 6.0, 0.1  # mm, and mm per mm of path: how far a member may lie from the seed
_CLOSE = 0.3  # of that: no other seed need be tried

Point = tuple[float, float, float]


@inline
def apart(a: Array, b: Array) -> float:
    return math.sqrt((a[0] - b[0]) ** 2 + (a[1] - b[1]) ** 2 + (a[2] - b[2]) ** 2)


@kernel
def lay_points(hits: Array, medium: Medium, path: Array) -> int:
    """Fill `path` with the points of one group that lie along a helix, and give their number."""
    points, rows, n = np.empty_like(hits), np.empty(len(hits), np.int64), 0
    for i in range(len(hits)):
        points[n], rows[n] = hits[i], i
        n += hits[i].n_rows == 2
    points, field = points[:n], medium.field
    if len(points) < 2:
        return 0
    arcs, misses = np.empty(len(points)), np.empty(len(points))
    for i in range(len(points)):
        arcs[i] = from_source(points[i].origin, medium.source)
    order = sorted_order(arcs)
    # Most tracks of space points lie close to the helix through their ends and their middle.
    first, middle, last = points[order[0]], points[order[len(order) // 2]], points[order[-1]]
    seed = _through(first, middle, last, field, medium.source)
    if _survey(seed, points, field, arcs, misses) > _CLOSE:
        seed = _best_seed(points, order, field, medium.source)
        _survey(seed, points, field, arcs, misses)
    n = 0
    for i in sorted_order(arcs):
        if misses[i] < 1:
            step = path[n]
            step.hit, step.trusted, step.reached, step.arc = rows[i], True, True, arcs[i]
            keep_helix(step.helix, advance(seed, arcs[i], field))
            n += 1
    # The seed's own points may be those of a curler on its way back.
    if n:
        start, end = path[0].helix, path[n - 1].helix
        if from_source(end, medium.source) < from_source(start, medium.source):
            reverse(path[:n], np.empty(1, STEP))
    return n


@inline
def from_source(point: Array, source: Point) -> float:
    return (point[0] - source[0]) ** 2 + (point[1] - source[1]) ** 2 + (point[2] - source[2]) ** 2


@inner
def _survey(seed: Helix, points: Array, field: float, arcs: Array, misses: Array) -> float:
    """Fill in each point's path, and its miss as a share of what is allowed. Gives the worst."""
    worst, secant = 0.0, math.hypot(1, seed.tan_lambda)
    for i in range(len(points)):
        arcs[i], miss = _approach(seed, points[i], field)
        misses[i] = miss / (_SURE + _DRIFT * abs(arcs[i]) * secant)
        worst = max(worst, misses[i])
    return worst


@inner
def _best_seed(points: Array, order: Array, field: float, source: Point) -> Helix:
    """Try points from all along the track and, as a curler needs them, from its start."""
    n, tried = len(points), min(len(points), _TRIED)
    best, least = _through(points[0], points[0], points[1], field, source), np.inf
    for stride in (1.0, (n - 1) / (tried - 1)):
        for i in range(tried):
            for j in range(i):
                for k in range(j):
                    a, b, c = order[int(k * stride)], order[int(j * stride)], order[int(i * stride)]
                    seed, cost = _through(points[a], points[b], points[c], field, source), 0.0
                    for m in range(n):
                        cost += math.log(0.01 + _approach(seed, points[m], field)[1] ** 2)
                    if cost < least:
                        best, least = seed, cost
        if n == tried:
            break
    return best


@inner
def _through(a: Record, b: Record, c: Record, field: float, source: Point) -> Helix:
    return through_three(a.origin, b.origin, c.origin, field, source)


@inner
def through_three(first: Array, middle: Array, last: Array, field: float, source: Point) -> Helix:
    """The two points farthest apart are the ends; the one nearer the source is the start."""
    if apart(first, middle) > max(apart(first, last), apart(middle, last)):
        middle, last = last, middle
    elif apart(middle, last) > apart(first, last):
        first, middle = middle, first
    if from_source(last, source) < from_source(first, source):
        first, last = last, first
    return through_points(first, middle, last, field)


@inner
def _approach(seed: Helix, point: Record, field: float) -> tuple[float, float]:
    """The path to a point's plane, and how far from the point it ends."""
    turn, climb = 2 * math.pi / max(abs(curvature(seed, field)), 1e-12), point.origin[2] - seed.z
    arc = 0.0
    if abs(climb) > 0.25 * turn * abs(seed.tan_lambda) > 2 * _SURE:
        arc = climb / seed.tan_lambda  # the pitch counts the turns
    arc += arc_to_hit(advance(seed, arc, field), point, field)
    there = advance(seed, arc, field)
    dx, dy, dz = there.x - point.origin[0], there.y - point.origin[1], there.z - point.origin[2]
    return arc, math.sqrt(dx * dx + dy * dy + dz * dz)
