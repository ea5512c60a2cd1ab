"""Where two helices come closest: the start of a vertex fit."""

import math

import numpy as np

from hitweave.events.collection import Array
from hitweave.fitting.paths import helix_of, keep_helix
from hitweave.jit.kernel import Record, inline, inner, kernel
from hitweave.physics.helix import Helix, advance, arc_to_point, circle
from hitweave.physics.vectors import cross, dot

PAIR = np.dtype([("tracks", "i8", 2), ("helices", "f8", (2, 7))])  # the positive one first
# How far a track may be from its helix, in mm and radians; and how far past its first hit a vertex.
LEEWAY = np.dtype([(name, "f8") for name in ("offset", "angle", "past")])
_ASKEW = 0.1  # radians, between a parent's momentum and its flight
_LARGEST_MASS2 = 0.42  # GeV2: a Lambda at the top of its window, less its daughters' squared masses
_PAIRS_A_TRACK = 32  # the room to begin with
_PARALLEL, _STRAIGHT = 0.03, 0.3  # radians: between two tracks, and of the turn of one
_PAST_FIRST_HIT = 0.05  # what each mm past a track's first hit counts, beside a mm of distance


@kernel
def meeting_points(first: Array, second: Array, field: float) -> Array:
    """For each pair of rows of helices: x, y and z of their best crossing, and how poor it is."""
    points = np.empty((len(first), 4))
    for i in range(len(first)):
        points[i, 3] = math.inf
        for side in (-1.0, 1.0):
            a, b, past = crossing(helix_of(first[i]), helix_of(second[i]), side, field)
            cost = gap_between(a, b) + _PAST_FIRST_HIT * max(past[0], past[1], 0.0)
            if not cost >= points[i, 3]:
                points[i, 0], points[i, 1] = 0.5 * (a.x + b.x), 0.5 * (a.y + b.y)
                points[i, 2], points[i, 3] = 0.5 * (a.z + b.z), cost
    return points


def crossing_pairs(
    helices: Array, leeway: Array, offsets: Array, beam: Array, field: float
) -> Array:
    """A `PAIR` for each crossing of opposite charges that a neutral from the beam may have made.

    Each event has the helices from `offsets`, and a row of `beam`. All is in the field's frame.
    """
    pairs = np.zeros(_PAIRS_A_TRACK * len(helices), PAIR)
    while (n := _fill_pairs(helices, leeway, offsets, beam, field, pairs)) > len(pairs):
        pairs = np.zeros(n, PAIR)
    return pairs[:n]


@inner
def _fill_pairs(
    helices: Array, leeway: Array, offsets: Array, beam: Array, field: float, pairs: Array
) -> int:
    """Gives their number, even if there is no room for all."""
    n = 0
    for event in range(len(beam)):
        for i in range(offsets[event], offsets[event + 1]):
            for j in range(offsets[event], offsets[event + 1] if helices[i, 6] > 0 else 0):
                one, other, last_x = helix_of(helices[i]), helix_of(helices[j]), math.nan
                if other.q_over_pt >= 0 or _least_mass2(one, other) > _LARGEST_MASS2:
                    continue
                for side in range(-1, 2, 2):
                    a, b, past = crossing(one, other, float(side), field)
                    reach = _reach(one, a, leeway[i]) + _reach(other, b, leeway[j])
                    early = past[0] < leeway[i].past and past[1] < leeway[j].past
                    meets = early and gap_between(a, b) < reach
                    if meets and a.x != last_x and _points_back(a, b, beam[event], reach):
                        if n < len(pairs):
                            pairs[n].tracks[0], pairs[n].tracks[1] = i, j
                            keep_helix(pairs[n].helices[0], a)
                            keep_helix(pairs[n].helices[1], b)
                        n += 1
                    last_x = a.x
    return n


@inline
def _least_mass2(one: Helix, other: Helix) -> float:
    """Of the two as massless particles, wherever they meet: a helix keeps its pT and its dip."""
    secants = math.sqrt((1 + one.tan_lambda**2) * (1 + other.tan_lambda**2))
    angular = secants - 1 - one.tan_lambda * other.tan_lambda
    return float(2 * angular / abs(one.q_over_pt * other.q_over_pt))


@inline
def _reach(start: Helix, there: Helix, leeway: Record) -> float:
    return float(leeway.offset + leeway.angle * gap_between(start, there))


@inline
def _points_back(a: Helix, b: Helix, beam: Array, reach: float) -> bool:
    """Whether, across the field, the two momenta add up to one that leads away from the beam."""
    px = a.cos_phi / abs(a.q_over_pt) + b.cos_phi / abs(b.q_over_pt)
    py = a.sin_phi / abs(a.q_over_pt) + b.sin_phi / abs(b.q_over_pt)
    x, y, pt = a.x - beam[0], a.y - beam[1], math.sqrt(px * px + py * py)
    ahead = x * px + y * py
    return bool(abs(x * py - y * px) < reach * pt + _ASKEW * ahead and ahead > -pt)


@inner
def crossing(
    one: Helix, other: Helix, side: float, field: float
) -> tuple[Helix, Helix, tuple[float, float]]:
    """Both helices where their circles cross on this `side`, or else where those come closest.

    Also gives the two arcs to there, which are negative before the first hits.
    """
    (x, y, radius), (other_x, other_y, other_radius) = circle(one, field), circle(other, field)
    dx, dy = other_x - x, other_y - y
    apart = max(math.sqrt(dx * dx + dy * dy), 1e-9)
    along = 0.5 * (apart + (radius - other_radius) * (radius + other_radius) / apart)
    aside = side * math.sqrt(max(radius**2 - along**2, 0.0))
    along = min(max(along, -radius), radius)
    x, y = x + (along * dx - aside * dy) / apart, y + (along * dy + aside * dx) / apart
    arc, other_arc = arc_to_point(one, x, y, field), arc_to_point(other, x, y, field)
    one, other = advance(one, arc, field), advance(other, other_arc, field)
    step, other_step = _steps_to_meet(one, other, min(radius, other_radius))
    past = arc + step, other_arc + other_step
    return advance(one, step, field), advance(other, other_step, field), past


@inline
def _steps_to_meet(one: Helix, other: Helix, radius: float) -> tuple[float, float]:
    """The arcs to where their tangents come closest. Circles that graze meet where z says."""
    a = one.cos_phi, one.sin_phi, one.tan_lambda
    b = other.cos_phi, other.sin_phi, other.tan_lambda
    gap, normal = (other.x - one.x, other.y - one.y, other.z - one.z), cross(a, b)
    size = dot(normal, normal) + _PARALLEL**2
    step, other_step = dot(cross(gap, b), normal) / size, dot(cross(gap, a), normal) / size
    return (step, other_step) if abs(step) < _STRAIGHT * radius else (0.0, 0.0)


@inline
def gap_between(one: Helix, other: Helix) -> float:
    return math.sqrt((one.x - other.x) ** 2 + (one.y - other.y) ** 2 + (one.z - other.z) ** 2)
