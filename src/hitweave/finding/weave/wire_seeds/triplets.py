"""Seeds: three neighbouring, nearly parallel wires whose drift circles have a common tangent."""

import math

import numpy as np

from hitweave.events.collection import Array
from hitweave.finding.weave.wire_seeds.chamber import Chamber, gap_odds, in_one_layer, point_on
from hitweave.finding.weave.wire_seeds.neighbours import NEIGHBOURS, offset_to
from hitweave.jit.kernel import Record, inline, inner
from hitweave.physics.helix import Helix
from hitweave.physics.units import BENDING
from hitweave.physics.vectors import Vector, cross, dot, moved, norm, scaled, vector

Q_SIGMA = 8.0  # 1/GeV: the spread of q/pT that a seed expects
_WORST_CHI2 = 9.0


@inline
def side_of(sides: int, k: int) -> int:
    """One bit of `sides` says on which side the track passes a triplet's wire: +1 is the left."""
    return 1 - 2 * (sides >> k & 1)


@inline
def tangent(
    first: Record, middle: Record, last: Record, along: float, sides: int
) -> tuple[Vector, Vector, float, float, float]:
    """The line that touches the outer two drift circles, across the middle wire at `along`.

    Gives its point at the first wire, its direction, the two gaps and the middle hit's residual.
    """
    centre, u = point_on(middle, along), vector(middle.u)
    start = offset_to(first, centre)
    chord = moved(offset_to(last, centre), start, -1.0)
    chord = moved(chord, u, -dot(chord, u))
    per_mm = 1 / norm(chord)
    first_left = side_of(sides, 0) * math.copysign(first.radius, dot(u, vector(first.u)))
    last_left = side_of(sides, 2) * math.copysign(last.radius, dot(u, vector(last.u)))
    sine = min(max((last_left - first_left) * per_mm, -0.99), 0.99)
    cosine = math.sqrt(1 - sine * sine)
    ahead = moved(scaled(chord, cosine * per_mm), cross(u, chord), sine * per_mm)
    left = cross(u, ahead)
    start = moved(start, left, first_left)
    gap, residual = -dot(start, ahead), side_of(sides, 1) * middle.radius - dot(start, left)
    return moved(centre, start, 1.0), ahead, gap, cosine / per_mm - gap, residual


@inner
def line_of(
    triplet: tuple[Record, Record, Record], sides: int, along: float, slope: float
) -> tuple[Helix, float, float]:
    """The tangent as a track, with this slope along the wires; and the two gaps."""
    start, ahead, before, after, _ = tangent(triplet[0], triplet[1], triplet[2], along, sides)
    u = vector(triplet[1].u)
    (x, y, z), ahead = moved(start, u, -slope * before), moved(ahead, u, slope)
    per_mm = 1 / math.hypot(ahead[0], ahead[1])
    return Helix(x, y, z, *scaled(ahead, per_mm), 0.0), before, after


@inner
def try_sides(first: Record, middle: Record, last: Record, sides: int, chamber: Chamber) -> float:
    """The score of a common tangent; -inf if there is none."""
    _, _, before, after, residual = tangent(first, middle, last, 0.0, sides)
    sagitta = 0.5 * before * after * BENDING * chamber.field * Q_SIGMA
    variance = middle.variance + 0.25 * (first.variance + last.variance) + sagitta**2
    chi2 = residual**2 / variance
    if not (chi2 < _WORST_CHI2 and min(before, after) > 0):
        return -np.inf
    score = gap_odds(chamber, before)[0] + gap_odds(chamber, after)[0]
    score -= 0.5 * (chi2 + math.log(variance * (before + after) ** 2))
    return score - middle.chance - 0.5 * (first.chance + last.chance)


@inner
def score_of(first: Record, middle: Record, last: Record, chamber: Chamber) -> float:
    """That of the best tangent, if these can be a track's hits in this order."""
    if in_one_layer(first, middle, chamber) and in_one_layer(last, middle, chamber):
        return -np.inf
    back, best = offset_to(first, vector(middle.origin)), -np.inf
    if dot(back, offset_to(last, vector(middle.origin))) < 0.1 * dot(back, back):
        for sides in range(8):
            best = max(best, try_sides(first, middle, last, sides, chamber))
    return best


@inner
def best_triplet(
    wires: Array, row: int, rows: Array, below: float, chamber: Chamber
) -> tuple[int, int, float]:
    """The two free neighbours that give a wire its best score `below` this one, and that score."""
    best = -1, -1, -np.inf
    for i in range(NEIGHBOURS):
        if rows[i] < 0 or wires[rows[i]].owner >= 0:
            continue
        for j in range(i + 1, NEIGHBOURS):
            if rows[j] >= 0 and wires[rows[j]].owner < 0:
                score = score_of(wires[rows[i]], wires[row], wires[rows[j]], chamber)
                if best[2] < score < below:
                    best = int(rows[i]), int(rows[j]), score
    return best
