"""Seeds: a middle point with one before and one after it that agree on the direction there."""

import math

import numpy as np

from hitweave.events.collection import Array
from hitweave.finding.weave.layer_led.index import Index, next_bin, run_of, s_bins, s_gap, t_bin
from hitweave.kernel import Record, inline

MOST_PAIRS = 2048  # on one side of a middle point
TURN, TILT, TURN_REACH, TILT_REACH = range(4)  # the rows of a side's values
SEED = np.dtype([("inner", "i8"), ("outer", "i8"), ("misfit", "f8")])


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
def leeway(middle: Record, sine: float, dip: float, round_: Record) -> tuple[float, float]:
    """What a window's `turn` and `tilt` are multiplied by: soft tracks scatter more."""
    softness = 1.0
    if round_.pointing:
        softness = min(0.25 + 2 * abs(sine) * middle.nearness / round_.softest, 1.5)
    return softness, softness * math.sqrt(1 + dip * dip)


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
            for k in range(start, min(stop, start + MOST_PAIRS - n)):
                other = points[np.uint64(k)]
                rows[np.uint64(n)] = k
                within = (abs(other.t - t) < t_reach) & (s_gap(grid, other.s, s) < s_reach)
                n += within & (other.group == middle.group)
        for i in range(np.uint64(begun), np.uint64(n)):
            sine, dip = direction(middle, points[np.uint64(rows[i])], outward, source, pointing)
            values[TURN, i], values[TILT, i] = sine, dip
            if not outward:
                turn, tilt = leeway(middle, sine, dip, round_)
                values[TURN_REACH, i] = turn * window.turn
                values[TILT_REACH, i] = tilt * window.tilt
    return n, looked_at


@inline
def best_seeds(
    rows: Array, values: Array, n_inner: int, n_outer: int, bending: bool, seeds: Array
) -> int:
    """Fill `seeds` with the pairs of pairs that agree best, in order. Gives their number."""
    turns, tilts, n = values[1, TURN], values[1, TILT], 0
    # Blocks of a fixed length become vector instructions, and few of them hold a match.
    for k in range(n_outer, n_outer + 16):
        tilts[k] = np.inf
    for i in range(n_inner):
        turn, turn_reach = values[0, TURN, i], values[0, TURN_REACH, i]
        tilt, tilt_reach = values[0, TILT, i], values[0, TILT_REACH, i]
        for block in range((n_outer + 15) >> 4):
            matches = np.int32(0)
            for k in range(16):
                j = np.uint64(16 * block + k)
                near = (abs(tilts[j] - tilt) < tilt_reach) & (abs(turns[j] - turn) < turn_reach)
                matches |= np.int32(near)
            for k in range(16 * block, 16 * block + 16 * (matches != 0)):
                if not abs(tilts[k] - tilt) < tilt_reach:
                    continue
                turned = ((turns[k] - turn) / turn_reach) ** 2
                tilted = ((tilts[k] - tilt) / tilt_reach) ** 2
                if bending:  # the turn is no error but the curvature, and soft tracks tilt more
                    tilted /= min(0.04 + 2 * turned, 1.0)
                if max(turned, tilted) < 1 and (bending or turned + tilted < 1):
                    n = _insert(seeds, n, rows[0, i], rows[1, k], tilted + turned)
    return n


@inline
def _insert(seeds: Array, n: int, before: int, after: int, misfit: float) -> int:
    place = n
    while place > 0 and seeds[place - 1].misfit > misfit:
        if place < len(seeds):
            seeds[place] = seeds[place - 1]
        place -= 1
    if place < len(seeds):
        seeds[place].inner, seeds[place].outer, seeds[place].misfit = before, after, misfit
    return min(n + 1, len(seeds))
