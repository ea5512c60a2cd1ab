"""Place a triplet along its wires, where layers of different directions alternate.

The triplet fixes a surface that holds the track. Each wire of another direction pierces it at one
place. The track is a line on the surface that touches the drift circles of several such wires.
"""

import math

import numpy as np

from hitweave.events.collection import Array
from hitweave.finding.sorting import FALLING, make_room
from hitweave.finding.weave.wire_seeds.chamber import Chamber, point_on
from hitweave.finding.weave.wire_seeds.grid import Grid, list_near
from hitweave.finding.weave.wire_seeds.neighbours import is_parallel
from hitweave.finding.weave.wire_seeds.triplets import line_of, tangent
from hitweave.jit.kernel import Record, inline, inner
from hitweave.physics.helix import Helix
from hitweave.physics.vectors import cross, dot, moved, vector

# Where a wire pierces the surface: `ahead` of the middle wire, and `along` it. `direction` is the
# wire's, in the components ahead, to the left, and along.
PIERCING = np.dtype(
    [*((name, "f8") for name in ("ahead", "along", "radius", "width")), ("direction", "f8", 3)]
)
PLACE = np.dtype([("score", "f8"), ("sides", "i8"), ("along", "f8"), ("slope", "f8")])
_REACH = 1.7  # cells beyond the triplet's outer wires
_STEEPEST = 8.0  # along the wires, for each mm across them
_WIDTH = 6.0  # times a hit's resolution: the largest residual
_LEAST_SCORE = 2.4  # a line scores up to 1 for each circle, and touches two by its making
_SLOPE_SIGMA = 0.05
_PIECES = 6  # in which the length of the middle wire is searched


@inner
def list_crossing(
    wires: Array, grid: Grid, middle: Record, reach: float, near: Array, rows: Array
) -> int:
    """Fill `rows` with the free wires of other directions that pass within `reach` of one."""
    n, half, u = 0, middle.half_length / _PIECES, vector(middle.u)
    box = half * abs(u[0]) + reach, half * abs(u[1]) + reach, half * abs(u[2]) + reach
    for piece in range(_PIECES):
        along = (2 * piece + 1) * half - middle.half_length
        for j in range(list_near(wires, grid, point_on(middle, along), box, near)):
            other = wires[near[j]]
            if other.owner >= 0 or n == len(rows) or is_parallel(middle, other, reach * reach):
                continue
            offset, normal = (
                moved(vector(other.origin), vector(middle.origin), -1.0),
                cross(u, vector(other.u)),
            )
            sine2 = dot(normal, normal)
            crossing = dot(cross(offset, vector(other.u)), normal) / sine2
            if -half <= crossing - along < half and dot(offset, normal) ** 2 < reach**2 * sine2:
                rows[n], n = near[j], n + 1
    return n


@inline
def reach_of(first: Record, last: Record, chamber: Chamber) -> float:
    chord = cross(moved(vector(last.origin), vector(first.origin), -1.0), vector(first.u))
    return 0.5 * math.sqrt(dot(chord, chord)) + _REACH * chamber.cell


@inner
def pierce(
    first: Record, middle: Record, last: Record, sides: int, other: Record, piercing: Record
) -> None:
    u, axis, origin = vector(middle.u), vector(other.u), vector(other.origin)
    normal = cross(u, axis)
    along = dot(cross(moved(origin, vector(middle.origin), -1.0), axis), normal) / dot(
        normal, normal
    )
    for _ in range(2):  # the surface twists a little
        start, ahead, before, after, residual = tangent(first, middle, last, along, sides)
        left, offset = cross(u, ahead), moved(origin, start, -1.0)
        per_left = 1 / dot(axis, left)
        place = moved(offset, axis, -dot(offset, left) * per_left)
        path = dot(place, ahead)
        bulge = path * (before + after - path) / (before * after)
        along += dot(place, u) + dot(axis, u) * per_left * residual * bulge
    piercing.ahead, piercing.along, piercing.radius = path - before, along, other.radius
    piercing.width = _WIDTH * math.sqrt(other.variance) * (1 + 0.5 * max(-bulge, 0.0))
    piercing.direction[0], piercing.direction[2] = dot(axis, ahead), dot(axis, u)
    piercing.direction[1] = 1 / per_left


@inline
def _stretch(piercing: Record, slope: float) -> float:
    """How far along the triplet's wires a line must move to pass this wire by one more mm."""
    ahead, left, along = vector(piercing.direction)
    return math.sqrt((1 + slope * slope) * left * left + (slope * ahead - along) ** 2) / abs(left)


@inner
def add_places(
    triplet: tuple[Record, Record, Record],
    sides: int,
    piercings: Array,
    prompt: bool,
    chamber: Chamber,
    places: Array,
    n: int,
) -> int:
    """Put the best lines among the first `n` of `places`, which are sorted. Gives their number."""
    cell = chamber.cell
    for i in range(len(piercings)):
        a = piercings[i]
        for j in range(len(piercings)):
            b = piercings[j]
            run, rise = b.ahead - a.ahead, b.along - a.along
            # Other pairs of the same line will do for those that lie to one side.
            if not (a.ahead < 0.5 * cell and b.ahead > -0.5 * cell and run > 0.5 * cell):
                continue
            if abs(rise) > _STEEPEST * run + 4 * cell:
                continue
            for signs in range(4):
                slope, radii = rise / run, ((signs & 1) * 2 - 1) * a.radius
                other = ((signs & 2) - 1) * b.radius
                for _ in range(2):
                    shift = radii * _stretch(a, slope)
                    slope = (rise + other * _stretch(b, slope) - shift) / run
                along = a.along + shift - slope * a.ahead
                score = _score(piercings, along, slope) - 0.03 * slope * slope
                if score > _LEAST_SCORE and prompt:
                    score -= _astray(line_of(triplet, sides, along, slope)[0], chamber)
                if score > _LEAST_SCORE:
                    n = _keep(places, n, score, sides, along, slope, cell)
    return n


@inline
def _astray(line: Helix, chamber: Chamber) -> float:
    """What it costs that the circle from the source, with this tangent, climbs at another rate."""
    dx, dy = line.x - chamber.source[0], line.y - chamber.source[1]
    ahead, left = dx * line.cos_phi + dy * line.sin_phi, dy * line.cos_phi - dx * line.sin_phi
    half_turn = max(math.atan2(abs(left), abs(ahead)), 1e-6)
    arc = math.copysign(math.hypot(dx, dy) * half_turn / math.sin(half_turn), ahead)
    miss, sigma = line.z - arc * line.tan_lambda - chamber.source[2], _SLOPE_SIGMA * arc
    variance = sigma**2 * (1 + line.tan_lambda**2) + chamber.source_length**2
    return miss * miss / (_WIDTH * variance)


@inner
def _score(piercings: Array, along: float, slope: float) -> float:
    score = 0.0
    for k in range(len(piercings)):
        other = piercings[k]
        miss = abs(along + slope * other.ahead - other.along)
        if miss * abs(other.direction[1]) < (1 + abs(slope)) * (other.radius + other.width):
            residual = (miss / _stretch(other, slope) - other.radius) / other.width
            score += max(1 - residual * residual, 0.0)
    return score


@inner
def _keep(
    places: Array, n: int, score: float, sides: int, along: float, slope: float, cell: float
) -> int:
    for k in range(n):
        place = places[k]
        same = abs(place.along - along) < cell and abs(place.slope - slope) < 0.3
        if same and place.sides == sides:
            if place.score >= score:
                return n
            for later in range(k + 1, n):
                places[later - 1] = places[later]
            n -= 1
            break
    k = make_room(places, places["score"], n, score, FALLING)
    if k < len(places):
        place = places[k]
        place.score, place.sides, place.along, place.slope = score, sides, along, slope
    return min(n + 1, len(places))
