"""Sequential recombination of four-vectors, as in the kt family of jet algorithms.

The closest pair always consists of geometric nearest neighbours (Cacciari and Salam, Phys. Lett.
B 641 (2006) 57), and those lie in adjacent tiles. A tournament tree gives the least distance. One
to a neighbour that has since gone is still a lower bound, so it is renewed only once it wins
(Müllner, arXiv:1109.2378).
"""

import math
from collections.abc import Callable
from typing import Any, cast

import numpy as np

from hitweave.events.collection import Array
from hitweave.jit.kernel import Record, inner, kernel

RULE = np.dtype(
    [
        ("ee", np.bool_),
        ("exclusive", np.bool_),
        ("power", np.float64),
        ("radius", np.float64),
        ("reach", np.float64),  # the separation at which the beam is as near as a neighbour
        ("n_jets", np.int64),  # the clustering ends when so few pseudojets are left
    ],
    align=True,
)
_PSEUDOJET = np.dtype(
    [
        # A unit vector for e+e-; otherwise rapidity and azimuth.
        *((name, np.float64) for name in ("a", "b", "c", "weight", "separation")),
        *((name, np.int16) for name in ("row", "column")),  # of its tile
        # `changes` counts its mergers, and `seen` is that count of `nearest` when it was chosen.
        *((name, np.int32) for name in ("next", "previous", "nearest", "changes", "seen")),
    ],
    align=True,
)
# No pseudojet of a tile's list is further than `widest` from its nearest neighbour.
_TILE = np.dtype([("head", np.int64), ("widest", np.float64)])
_AROUND = tuple((up, right) for up in (0, -1, 1) for right in (0, -1, 1))
_ALONG_BEAM = 1e5  # FastJet's rapidity for a particle with no transverse mass
_TILED_RAPIDITY = 5.0  # the outermost tiles take all beyond
_SMALLEST_SQUARE = 1e-300  # GeV^2: a negative power of less would overflow
_HEAVIEST = 1e300
# Indices of two widths would make Numba compile each function twice.
_wide = cast(Callable[[Any], int], np.int64)


@kernel
def recombine(vectors: Array, offsets: Array, rules: Array, limits: Array) -> Array:
    """For each row, the row that ends up with its jet, or -1. `vectors` become the sums.

    An exclusive clustering ends before a weight times a separation exceeds its event's limit.
    """
    rule, root = rules[0], np.arange(len(vectors))
    for event in range(len(offsets) - 1):
        start, stop = offsets[event], offsets[event + 1]
        n = stop - start
        across = min(math.sqrt(n), 2 * math.pi / rule.radius)  # more tiles would be mostly empty
        columns = 1 if rule.ee or across < 4 else int(across)
        span = math.pi if rule.ee else 2 * _TILED_RAPIDITY
        rows = max(1, int(across * span / (2 * math.pi)))
        tiles: Array = np.empty((rows, columns), _TILE)
        for tile in tiles.ravel():
            tile.head, tile.widest = -1, 0.0
        work = (np.empty(n, _PSEUDOJET), tiles, np.empty(2 * n), np.empty(2 * n, np.int32))
        _one_event(vectors[start:stop], root[start:stop], rule, limits[event], *work)
    for i in range(len(root)):
        while root[i] >= 0 and root[root[i]] != root[i]:
            root[i] = root[root[i]]
    return root


@inner
def _one_event(
    vectors: Array,
    root: Array,
    rule: Record,
    limit: float,
    jets: Array,
    tiles: Array,
    least: Array,
    winner: Array,
) -> None:
    left = n = len(jets)
    for i in range(2 * n):
        least[i], winner[i] = np.inf, i - n
    for i in range(n):
        jets[i].changes = 0
        _enter(i, vectors[i], rule, jets, tiles)
        _search(i, rule, jets, tiles, least, winner)
    while left > rule.n_jets and least[1] < np.inf:
        i = _wide(winner[1])
        j = _wide(jets[i].nearest)
        if j != i and jets[j].changes != jets[i].seen:
            _search(i, rule, jets, tiles, least, winner)
            continue
        if least[1] > limit:
            break
        left -= 1
        _leave(j, jets, tiles)
        _rank(j, np.inf, least, winner)
        if j != i:
            root[j] = root[i]
            for k in range(4):
                vectors[i, k] += vectors[j, k]
            _leave(i, jets, tiles)
            _enter(i, vectors[i], rule, jets, tiles)
            _search(i, rule, jets, tiles, least, winner)
        elif rule.exclusive:
            root[i] = -1  # it belongs to the beam


@inner
def _enter(i: int, vector: Array, rule: Record, jets: Array, tiles: Array) -> None:
    """Give a pseudojet its direction and weight, and put it in its tile's list."""
    jet, (rows, columns) = jets[i], tiles.shape
    px, py, pz, energy = vector[0], vector[1], vector[2], vector[3]
    square, column = px * px + py * py, 0
    if rule.ee:
        size = math.sqrt(square + pz * pz)
        jet.a, jet.b, jet.c = (px / size, py / size, pz / size) if size else (0.0, 0.0, 1.0)
        square, along = energy * energy, math.acos(min(max(jet.c, -1.0), 1.0)) / math.pi
    else:
        transverse = max(square, (energy + pz) * (energy - pz))  # no mass is below 0
        rapidity = _ALONG_BEAM + abs(pz)
        if transverse:
            rapidity = 0.5 * math.log((energy + abs(pz)) ** 2 / transverse)
        jet.a, jet.b = math.copysign(rapidity, pz), math.atan2(py, px)
        along = 0.5 + jet.a / (2 * _TILED_RAPIDITY)
        column = min(int((0.5 + jet.b / (2 * math.pi)) * columns), columns - 1)
    row = int(min(max(along * rows, 0.0), rows - 1.0))
    jet.weight = min(max(square, _SMALLEST_SQUARE) ** rule.power, _HEAVIEST)
    jet.row, jet.column, jet.next, jet.previous = row, column, tiles[row, column].head, -1
    if jet.next >= 0:
        jets[jet.next].previous = i
    tiles[row, column].head = i


@inner
def _leave(i: int, jets: Array, tiles: Array) -> None:
    jet = jets[i]
    jet.changes += 1
    if jet.next >= 0:
        jets[jet.next].previous = jet.previous
    if jet.previous >= 0:
        jets[jet.previous].next = jet.next
    else:
        tiles[jet.row, jet.column].head = jet.next


@inner
def _search(i: int, rule: Record, jets: Array, tiles: Array, least: Array, winner: Array) -> None:
    """Give `i` its nearest neighbour, or itself if none is in reach, and offer `i` to them all."""
    jet, (rows, columns) = jets[i], tiles.shape
    a, b, c, ee = jet.a, jet.b, jet.c, rule.ee
    height, width = 2 * _TILED_RAPIDITY / rows, 2 * math.pi / columns
    nearest, closest = i, rule.reach
    for up, right in _AROUND:
        row, column = jet.row + up, jet.column + right
        if row < 0 or row == rows or (right and columns == 1):
            continue
        tile = tiles[row, column if column < columns else 0]
        below = a + _TILED_RAPIDITY - height * max(row, jet.row) if up else 0.0
        beside = b + math.pi - width * max(column, jet.column) if right else 0.0
        if not ee and below**2 + beside**2 > max(closest, tile.widest):
            continue
        j, widest = _wide(tile.head), 0.0
        while j >= 0:
            other = jets[j]
            if ee:  # 1 - cos
                apart = 0.5 * ((a - other.a) ** 2 + (b - other.b) ** 2 + (c - other.c) ** 2)
            else:
                turn = abs(b - other.b)
                apart = (a - other.a) ** 2 + min(turn, 2 * math.pi - turn) ** 2
            if j != i:
                if apart < closest:
                    nearest, closest = j, apart
                if apart < other.separation:
                    other.nearest, other.seen, other.separation = i, jet.changes, apart
                    _rank(j, other.weight * apart, least, winner)
                widest = max(widest, other.separation)
            j = _wide(other.next)
        tile.widest = widest
    jet.nearest, jet.seen, jet.separation = nearest, jets[nearest].changes, closest
    own = tiles[jet.row, jet.column]
    own.widest = max(own.widest, closest)
    _rank(i, jet.weight * closest, least, winner)


@inner
def _rank(i: int, distance: float, least: Array, winner: Array) -> None:
    """Node k of the tree holds the lesser of nodes 2k and 2k + 1. The second half are leaves."""
    node = len(least) // 2 + i
    least[node] = distance
    while node > 1:
        best = node ^ _wide(least[node ^ 1] < least[node])
        node >>= 1
        if least[node] == least[best] and winner[node] == winner[best]:
            break
        least[node], winner[node] = least[best], winner[best]
