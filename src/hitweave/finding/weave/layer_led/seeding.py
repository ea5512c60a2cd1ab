"""Seeding: a middle point with one before and one after it that agree on the direction there."""

import math
from typing import NamedTuple

import numpy as np

from hitweave.events.collection import Array
from hitweave.finding.sorting import RISING, make_room
from hitweave.finding.weave.layer_led.index import Index, next_bin, run_of, s_bins, s_gap, t_bin
from hitweave.jit.kernel import Record, inline, inner, kernel

MAX_PAIRS = 2048  # on one side of a middle point
INNER, OUTER = range(2)  # the sides
TURN, TILT, TURN_REACH, TILT_REACH = range(4)  # the rows of a side's values
SEED = np.dtype([("inner", "i8"), ("outer", "i8"), ("cost", "f8")])
# A window's tolerances are scaled with the curvature, between these limits.
_MIN_SCALE, _MAX_SCALE = 0.25, 1.5
_STIFF_TILT = 0.04  # the square of the part of the tilt's tolerance that a straight track gets
BLOCK = 16  # comparisons at once
MAX_COMPARISONS = 4e9  # in a round, which is some seconds: far beyond pile-up 400


class Seeder(NamedTuple):
    """All that seeding works with in one round. It allocates nothing."""

    binned: Index
    windows: Array
    starts: Array  # by layer, into `windows`
    source: Array
    bending: bool  # whether a seed's turn is its curvature
    rows: Array
    values: Array
    seeds: Array  # of the latest middle point


@kernel
def make_seeder(
    index: Index, windows: Array, round_: Record, source: Array, field: float
) -> Seeder:
    starts = np.zeros(len(index.grids) + 1, np.int64)
    for k in range(len(windows)):
        starts[windows[k].layer + 1] += 1
    for layer in range(len(index.grids)):
        starts[layer + 1] += starts[layer]
    rows = np.zeros((2, MAX_PAIRS + 1), np.int32)
    values = np.zeros((2, 4, MAX_PAIRS + BLOCK), np.float32)
    bending, seeds = round_.pointing == 0 and field != 0, np.zeros(round_.tries, SEED)
    return Seeder(index, windows, starts, source, bending, rows, values, seeds)


@inner
def seed_at(middle: Record, round_: Record, seeder: Seeder) -> tuple[int, float]:
    """Fill the seeder's `seeds`. Gives their number, and that of comparisons."""
    index, windows, starts, source, bending, rows, values, seeds = seeder
    own = windows[starts[middle.layer] : starts[middle.layer + 1]]
    if middle.group < 0 or len(own) == 0:
        return 0, 0.0
    n_inner, n_outer, comparisons = 0, 0, 0.0
    for side in range(2):
        n_inner = n_outer
        n_outer, looked_at = gather_pairs(
            middle, side == OUTER, own, round_, index, source, rows[side], values[side]
        )
        comparisons += looked_at + n_inner * n_outer / 8
        if n_outer == 0:
            return 0, comparisons
    return best_seeds(rows, values, n_inner, n_outer, bending, seeds), comparisons


@inline
def direction(
    middle: Record, other: Record, outward: bool, source: Array, pointing: bool
) -> tuple[float, float]:
    """At the middle: the sine of the angle to the line from the source, and tan(lambda)."""
    dx, dy, sign = other.x - middle.x, other.y - middle.y, 1.0 if outward else -1.0
    per_chord = sign / math.sqrt(dx * dx + dy * dy + 1e-12)
    lever = ((middle.x - source[0]) * dy - (middle.y - source[1]) * dx) * per_chord
    if not pointing:
        return lever * middle.nearness, (other.z - middle.z) * per_chord
    sine = lever * other.nearness
    half = (sine * middle.nearness) ** 2 * (dx * dx + dy * dy)  # the sine of half the turn, squared
    return sine, (other.z - middle.z) * per_chord * (1 - half * (1 / 6 + half * (17 / 360)))


@inline
def tolerance_scales(
    middle: Record, sine: float, dip: float, round_: Record
) -> tuple[float, float]:
    """What a window's `turn` and `tilt` are multiplied by: soft tracks scatter more."""
    scale = 1.0
    if round_.pointing:
        scale = min(_MIN_SCALE + 2 * abs(sine) * middle.nearness / round_.softest, _MAX_SCALE)
    return scale, scale * math.sqrt(1 + dip * dip)


@inline
def gather_pairs(
    middle: Record,
    outward: bool,
    windows: Array,
    round_: Record,
    index: Index,
    source: Array,
    rows: Array,
    values: Array,
) -> tuple[int, int]:
    """Fill `rows` and `values` for one side. Gives their number, and that of points looked at."""
    n = looked_at = 0
    points, pointing = index.points, round_.pointing != 0
    for w in range(len(windows)):
        window = windows[w]
        if window.outward != outward or not window.t_from <= middle.t < window.t_to:
            continue
        grid = index.grids[window.other]
        s, s_reach = window.s_slope * middle.s + window.s_centre, window.s_reach
        t, t_reach = window.t_slope * middle.t + window.t_centre, window.t_reach
        s_bin, n_s = s_bins(grid, s - s_reach, s + s_reach)
        first, last, begun = t_bin(grid, t - t_reach), t_bin(grid, t + t_reach), n
        for _ in range(n_s):
            start, stop = run_of(grid, index.starts, s_bin, first, last)
            s_bin, looked_at = next_bin(grid, s_bin), looked_at + stop - start
            for k in range(start, min(stop, start + MAX_PAIRS - n)):
                other = points[np.uint64(k)]
                rows[np.uint64(n)] = k
                within = (abs(other.t - t) < t_reach) & (s_gap(grid, other.s, s) < s_reach)
                n += within & (other.group == middle.group)
        for i in range(np.uint64(begun), np.uint64(n)):
            sine, dip = direction(middle, points[np.uint64(rows[i])], outward, source, pointing)
            values[TURN, i], values[TILT, i] = sine, dip
            if not outward:
                turn, tilt = tolerance_scales(middle, sine, dip, round_)
                values[TURN_REACH, i] = turn * window.turn
                values[TILT_REACH, i] = tilt * window.tilt
    return n, looked_at


@inline
def best_seeds(
    rows: Array, values: Array, n_inner: int, n_outer: int, bending: bool, seeds: Array
) -> int:
    """Fill `seeds` with the pairs of pairs that agree best, in order. Gives their number."""
    turns, tilts, n = values[OUTER, TURN], values[OUTER, TILT], 0
    # Blocks of a fixed length become vector instructions, and few of them hold a match.
    for k in range(n_outer, n_outer + BLOCK):
        tilts[k] = np.inf
    for i in range(n_inner):
        turn, turn_reach = values[INNER, TURN, i], values[INNER, TURN_REACH, i]
        tilt, tilt_reach = values[INNER, TILT, i], values[INNER, TILT_REACH, i]
        for block in range((n_outer + BLOCK - 1) // BLOCK):
            matches = np.int32(0)
            for k in range(BLOCK):
                j = np.uint64(BLOCK * block + k)
                near = (abs(tilts[j] - tilt) < tilt_reach) & (abs(turns[j] - turn) < turn_reach)
                matches |= np.int32(near)
            for k in range(BLOCK * block, BLOCK * block + BLOCK * (matches != 0)):
                if not abs(tilts[k] - tilt) < tilt_reach:
                    continue
                turned = ((turns[k] - turn) / turn_reach) ** 2
                tilted = ((tilts[k] - tilt) / tilt_reach) ** 2
                if bending:  # the turn is no error but the curvature, and soft tracks tilt more
                    tilted /= min(_STIFF_TILT + 2 * turned, 1.0)
                if max(turned, tilted) < 1 and (bending or turned + tilted < 1):
                    place = make_room(seeds, seeds["cost"], n, tilted + turned, RISING)
                    if place < len(seeds):
                        seed, n = seeds[place], min(n + 1, len(seeds))
                        seed.inner, seed.outer = rows[INNER, i], rows[OUTER, k]
                        seed.cost = tilted + turned
    return n
