"""Lay a path through a group of space points, some of which may be strangers."""

import math

import numpy as np

from hitweave.events.collection import Array
from hitweave.finding.road import sorted_order
from hitweave.fitting.measurements import arc_to_hit
from hitweave.fitting.paths import distance2, keep_helix
from hitweave.fitting.triplet import through_points
from hitweave.kernel import Record, inline, inner, kernel
from hitweave.physics.helix import Helix, advance, curvature

_TRIED = 8  # points, of which every triplet is tried
_SURE, _DRIFT = 6.0, 0.1  # mm, and mm per mm of path: how far a member may lie from the seed


@inline
def apart(a: Array, b: Array) -> float:
    return math.sqrt((a[0] - b[0]) ** 2 + (a[1] - b[1]) ** 2 + (a[2] - b[2]) ** 2)


@kernel
def lay_points(hits: Array, low: int, high: int, field: float, path: Array) -> int:
    """Fill `path` with the points of these rows that lie along one helix, and give their number."""
    while low < high and hits[low].on_wire:
        low += 1
    points = hits[low:high]
    if len(points) < 2:
        return 0
    seed, arcs, misses = _best_seed(points, field), np.empty(len(points)), np.empty(len(points))
    for i in range(len(points)):
        arcs[i], misses[i] = _approach(seed, points[i], field)
    n = 0
    for i in sorted_order(arcs):
        if misses[i] < _SURE + _DRIFT * abs(arcs[i]) * math.hypot(1, seed.tan_lambda):
            step = path[n]
            step.hit, step.trusted, step.reached, step.arc = low + i, True, True, arcs[i]
            keep_helix(step.helix, advance(seed, arcs[i], field))
            n += 1
    return n


@kernel
def _best_seed(points: Array, field: float) -> Helix:
    """Try points from all along the track and, as a curler needs them, from its start."""
    n, distance = len(points), np.empty(len(points))
    for i in range(n):
        distance[i] = distance2(points[i].origin)
    order, tried = sorted_order(distance), min(n, _TRIED)
    best, least = _through(points[0], points[0], points[1], field), np.inf
    for stride in (1.0, (n - 1) / (tried - 1)):
        for i in range(tried):
            for j in range(i):
                for k in range(j):
                    a, b, c = order[int(k * stride)], order[int(j * stride)], order[int(i * stride)]
                    seed, cost = _through(points[a], points[b], points[c], field), 0.0
                    for m in range(n):
                        cost += math.log(0.01 + _approach(seed, points[m], field)[1] ** 2)
                    if cost < least:
                        best, least = seed, cost
        if n == tried:
            break
    return best


@inner
def _through(a: Record, b: Record, c: Record, field: float) -> Helix:
    """The two points farthest apart are the ends; the one nearer the origin is the start."""
    first, middle, last = a.origin, b.origin, c.origin
    if apart(first, middle) > max(apart(first, last), apart(middle, last)):
        middle, last = last, middle
    elif apart(middle, last) > apart(first, last):
        first, middle = middle, first
    if distance2(last) < distance2(first):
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
