"""The Legendre search: circles through the origin that touch many drift circles.

Such a circle has an azimuth and a curvature. Those that touch one drift circle lie on a sine curve
in that plane, and a quadtree finds the places where many curves cross.
"""

import math

import numpy as np

from hitweave.events.collection import Array
from hitweave.jit.kernel import inner, kernel

_LARGEST_BEND = 1 / 130  # per mm: a tighter circle hardly enters the chamber
_ROOT, _LEAF = 3, 8  # levels: each halves both axes. A leaf is about 15 mm wide in mid-chamber
_PASSES = (24, 17, 13, 10)  # the fewest hits in a leaf, so that long tracks choose first


@kernel
def legendre_search(circles: Array, offsets: Array) -> Array:
    """For each axial `CIRCLE` with a side, the number of hits in the leaf that took it, or 0."""
    curves, votes = np.empty((len(circles), 3)), np.zeros(len(circles), np.int64)
    for i in range(len(circles)):
        hit = circles[i]
        scale = 2 / (hit.x**2 + hit.y**2 - hit.drift**2)
        curves[i, 0], curves[i, 1] = scale * hit.x, scale * hit.y
        curves[i, 2] = scale * hit.side * hit.drift
    members, counts = np.empty((_LEAF + 1, len(circles)), np.int64), np.zeros(_LEAF + 1, np.int64)
    stack = np.empty((4**_ROOT + 4 * _LEAF, 3), np.int64)
    for event in range(len(offsets) - 1):
        counts[_ROOT - 1] = offsets[event + 1] - offsets[event]
        for i in range(counts[_ROOT - 1]):
            members[_ROOT - 1, i] = offsets[event] + i
        for fewest in _PASSES:
            _descend(curves, fewest, members, counts, stack, votes)
    return votes


@inner
def _descend(
    curves: Array, fewest: int, members: Array, counts: Array, stack: Array, votes: Array
) -> None:
    """Depth first, so `members` need hold only one node's hits for each level."""
    for k in range(4**_ROOT):
        stack[k, 0], stack[k, 1], stack[k, 2] = _ROOT, k >> _ROOT, k % 2**_ROOT
    n = 4**_ROOT
    while n:
        n -= 1
        level, column, row = stack[n, 0], stack[n, 1], stack[n, 2]
        parent = members[level - 1, : counts[level - 1]]
        counts[level] = _crossing(curves, votes, parent, level, column, row, members[level])
        if counts[level] < fewest:
            continue
        if level == _LEAF:
            for i in range(counts[level]):
                votes[members[level, i]] = counts[level]
            continue
        for k in range(4):
            stack[n, 0], stack[n, 1], stack[n, 2] = level + 1, 2 * column + k // 2, 2 * row + k % 2
            n += 1


@inner
def _crossing(
    curves: Array, votes: Array, parent: Array, level: int, column: int, row: int, own: Array
) -> int:
    """Fill `own` with the parent's free hits whose curves cross a node, and count them."""
    width, height = 2 * math.pi / (1 << level), 2 * _LARGEST_BEND / (1 << level)
    c0, s0 = math.cos(column * width), math.sin(column * width)
    c1, s1 = math.cos((column + 1) * width), math.sin((column + 1) * width)
    low, n = row * height - _LARGEST_BEND, 0
    for hit in parent:
        x, y, shift = curves[hit, 0], curves[hit, 1], curves[hit, 2]
        bend0, bend1 = y * c0 - x * s0 + shift, y * c1 - x * s1 + shift
        # Only the outgoing arm counts, which keeps back-to-back tracks apart.
        ahead = max(x * c0 + y * s0, x * c1 + y * s1) > 0
        own[n] = hit
        crosses = (max(bend0, bend1) >= low) & (min(bend0, bend1) <= low + height)
        n += ahead & crosses & (votes[hit] == 0)
    return n
