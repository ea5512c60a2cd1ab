"""Seeds from two or three space points, with no layers to say which points are neighbours."""

import math
from typing import NamedTuple

import numpy as np

from hitweave.events.collection import Array
from hitweave.finding.sorting import RISING, make_room, sorted_order
from hitweave.finding.weave.general.candidates import Seeds
from hitweave.finding.weave.general.source import Source, student
from hitweave.fitting.paths import STEP, keep_helix
from hitweave.fitting.triplet import through_points
from hitweave.jit.kernel import Record, inline, inner, kernel
from hitweave.physics.helix import Helix, advance, arc_to_point
from hitweave.physics.material import scattering_variance
from hitweave.physics.units import BENDING
from hitweave.physics.vectors import Vector, dot, moved, norm, radius, vector
from hitweave.propagation.parameters import to_frame


class Round(NamedTuple):
    """Which tracks one round of seeding looks for."""

    n_points: int  # 3, or 2 with the source as the third
    momentum: float  # GeV: the least pT or, with no field, the momentum that is assumed
    impact: float  # mm from the source at most, across the beam; infinite for tracks from anywhere
    seeds_a_point: int
    least_gain: float  # that following a seed outwards must bring
    reach: float = 2.6  # the largest ratio of the radii of two points, if nearer ones are plenty


DOUBLET = np.dtype(
    [
        ("point", "i8"),
        ("theta", "f8"),  # the polar angle of the chord between the two points, outwards
        ("variance", "f8"),  # of that, from the other point's error
        ("length", "f8"),
        ("chord", "f8"),  # across the beam
        ("x", "f8"),  # its direction there
        ("y", "f8"),
    ]
)
SEED = np.dtype([("points", "i8", 3), ("cost", "f8")])
_RING_RATIO, _LEAST_RADIUS = 1.25, 2.0  # of the radii of one ring of the index; mm
_MOST_DOUBLETS, _FEW_DOUBLETS, _NEIGHBOURS = 200, 4, 24
_SHORTEST, _SHORTEST_SHARE = 3.0, 0.06  # mm between two points, and per mm from the axis
_GRAZING = 0.1  # the cosine to a sensor's normal below which two points are on that sensor
_SOURCE_SIGMAS, _LARGEST_CHI2 = 3.0, 12.0


class _Index(NamedTuple):
    """Points are sorted by ring, sector and z."""

    starts: Array  # rings by sectors, and one more, flattened
    n_sectors: int
    z: Array


def seeds_of(points: Array, round_: Round, source: Source, field: float, material: float) -> Seeds:
    """`material` is that of a layer, in radiation lengths."""
    neighbours = np.empty((0, 0), np.int64)
    n_sectors = int(np.clip(math.sqrt(len(points)) / 2, 1, 128))
    sector = ((points["phi"] / (2 * math.pi) + 0.5) * n_sectors).astype(np.int64) % n_sectors
    ring = np.log(points["radius"].clip(_LEAST_RADIUS) / _LEAST_RADIUS) / math.log(_RING_RATIO)
    cell, z = ring.astype(np.int64) * n_sectors + sector, points["position"][:, 2]
    order = np.argsort(cell + z / (4 * np.abs(z).max(initial=1)), kind="stable")
    points, n_cells = points[order], (int(ring.max(initial=0)) + 1) * n_sectors
    index = _Index(np.searchsorted(cell[order], np.arange(n_cells + 1)), n_sectors, z[order])
    if math.isinf(round_.impact) and len(points):
        from scipy.spatial import KDTree  # slow to import

        n, positions = min(_NEIGHBOURS + 1, len(points)), points["position"]
        neighbours = KDTree(positions).query(positions, n)[1].reshape(len(points), n)
    found = _best_for_each(points, index, neighbours, round_, source, field, material)
    offsets, steps = _paths(found, points, round_, source, field)
    impact = round_.impact / 2 if round_.n_points == 2 else math.inf
    return Seeds(offsets, steps, impact, round_.least_gain)


@kernel
def _best_for_each(
    points: Array,
    index: _Index,
    neighbours: Array,
    round_: Round,
    source: Source,
    field: float,
    material: float,
) -> Array:
    seeds, n = np.empty(len(points) * round_.seeds_a_point, SEED), 0
    inward, outward = np.empty(_MOST_DOUBLETS, DOUBLET), np.empty(_MOST_DOUBLETS, DOUBLET)
    for middle in range(len(points)):
        own = seeds[n : n + round_.seeds_a_point]
        n_in = n_out = 0
        if len(neighbours):
            for other in neighbours[middle]:
                if _link(points[middle], points[other], 1.0, outward[n_out]):
                    _link(points[middle], points[other], -1.0, inward[n_in])
                    outward[n_out].point = inward[n_in].point = other
                    n_in = n_out = n_out + 1
        else:
            if round_.n_points == 3:
                n_in = _doublets(points, middle, -1, index, round_, source, field, inward)
            if n_in or round_.n_points == 2:
                n_out = _doublets(points, middle, 1, index, round_, source, field, outward)
        if round_.n_points == 2:
            n += _best_doublets(points, middle, outward[:n_out], round_, source, field, own)
        elif n_out:
            ahead = outward[:n_out][sorted_order(outward["theta"][:n_out].copy())]
            n += _best_triplets(points, middle, inward[:n_in], ahead, round_, field, material, own)
    return seeds[:n][sorted_order(seeds["cost"][:n].copy())]


@inline
def _swing(distance: float, bend: float, impact: float) -> float:
    """The most azimuth that a track has gained at this distance from the axis, plus a constant."""
    return math.asin(min(0.5 * bend * distance, 1.0)) - math.asin(min(impact / distance, 1.0))


@inner
def _doublets(
    points: Array,
    middle: int,
    way: int,
    index: _Index,
    round_: Round,
    source: Source,
    field: float,
    doublets: Array,
) -> int:
    """The points further out, or further in if `way` is -1, on a track from the source."""
    point, sectors, n = points[middle], index.n_sectors, 0
    r, z = max(point.radius, _LEAST_RADIUS), point.position[2]
    bend, impact = (
        BENDING * abs(field) / round_.momentum,
        round_.impact + _SOURCE_SIGMAS * source.width,
    )
    length = (
        _SOURCE_SIGMAS * source.length + impact * (2 + abs(z) / r) + 3 * norm(vector(point.blur))
    )
    swing, ring = _swing(r, bend, impact), int(math.log(r / _LEAST_RADIUS) / math.log(_RING_RATIO))
    while 0 <= ring < (len(index.starts) - 1) // sectors and n < len(doublets):
        edge = _LEAST_RADIUS * _RING_RATIO ** (ring + (way > 0))  # the far one
        near = edge / _RING_RATIO if way > 0 else edge * _RING_RATIO
        if max(near / r, r / near) > round_.reach and n >= _FEW_DOUBLETS:
            break
        first, ring = ring * sectors, ring + way
        if index.starts[first] == index.starts[first + sectors]:
            continue
        turn = abs(_swing(edge, bend, impact) - swing) + 0.003
        # The chords that reach this ring are between these, in units of the middle's radius.
        shortest = max(way * (near - r), 0.0) / r
        longest = math.sqrt((edge - r) ** 2 + edge * r * turn**2) / r
        down, up = way * z - length, way * z + length
        z_low, z_high = (
            z + min(down * shortest, down * longest),
            z + max(up * shortest, up * longest),
        )
        low = math.floor(((point.phi - turn) / (2 * math.pi) + 0.5) * sectors)
        high = math.floor(((point.phi + turn) / (2 * math.pi) + 0.5) * sectors)
        for sector in range(low, min(high + 1, low + sectors)):
            cell = first + sector % sectors
            start, stop = index.starts[cell], index.starts[cell + 1]
            for other in range(start + np.searchsorted(index.z[start:stop], z_low), stop):
                if index.z[other] > z_high or n == len(doublets):
                    break
                there = points[other]
                apart = abs(there.phi - point.phi)
                apart = min(apart, 2 * math.pi - apart)
                if apart > turn or way * (there.radius - r) <= 0:
                    continue
                chord2 = (there.radius - r) ** 2 + there.radius * r * apart**2
                rise = way * (index.z[other] - z) * r
                if abs(z * math.sqrt(chord2) - rise) > length * math.sqrt(
                    chord2
                ) + 0.1 * bend * r * abs(rise):
                    continue
                # The turn grows nearly in proportion within a ring.
                if (apart - 0.003) * abs(edge - r) * min(edge, r) > 1.3 * turn * abs(
                    there.radius - r
                ) * max(min(there.radius, r), min(edge, r)):
                    continue
                doublets[n].point = other
                n += _link(point, there, float(way), doublets[n])
    return n


@inline
def _link(middle: Record, other: Record, way: float, doublet: Record) -> bool:
    apart = moved(vector(other.position), vector(middle.position), -1.0)
    length, chord = norm(apart), max(radius(apart), 1e-9)
    if length < max(_SHORTEST, _SHORTEST_SHARE * middle.radius):
        return False
    if min(_facing(middle, apart, length), _facing(other, apart, length)) < _GRAZING:
        return False
    doublet.x, doublet.y = way * apart[0] / chord, way * apart[1] / chord
    doublet.length, doublet.chord, doublet.theta = length, chord, math.atan2(chord, way * apart[2])
    doublet.variance = _variance_across(other, doublet, way * apart[2] / length) / length**2
    return True


@inline
def _facing(point: Record, direction: Vector, length: float) -> float:
    """The cosine between a direction of this length and a point's normal; 1 if it has none."""
    normal = vector(point.normal)
    return abs(dot(direction, normal)) / length if dot(normal, normal) else 1.0


@inline
def _variance_across(point: Record, doublet: Record, cos_theta: float) -> float:
    """Of a point's position, in the direction in which a doublet's polar angle grows."""
    towards = (cos_theta * doublet.x, cos_theta * doublet.y, -doublet.chord / doublet.length)
    return point.sigma**2 + dot(vector(point.blur), towards) ** 2


@inline
def _keep(seeds: Array, n: int, first: int, second: int, third: int, cost: float) -> int:
    place = make_room(seeds, seeds["cost"], n, cost, RISING)
    if place < len(seeds):
        seed = seeds[place]
        seed.points[0], seed.points[1], seed.points[2], seed.cost = first, second, third, cost
    return min(n + 1, len(seeds))


@inner
def _best_doublets(
    points: Array,
    first: int,
    doublets: Array,
    round_: Round,
    source: Source,
    field: float,
    seeds: Array,
) -> int:
    point, n = points[first], 0
    x, y, z = vector(point.position)
    for doublet in doublets:
        # The miss of the source by the chord, which is put down to the impact or to bending.
        miss, far = x * doublet.y - y * doublet.x, points[doublet.point].radius
        spread2 = (0.5 * round_.impact) ** 2 + (
            0.25 * BENDING * field / round_.momentum * point.radius * far
        ) ** 2
        z0 = z - point.radius / math.tan(doublet.theta)
        length2 = source.length**2 + round_.impact**2 * (1 + (z / point.radius) ** 2)
        density = student(miss, spread2) * student(z0, length2) / doublet.length**2
        cost = point.log_density + points[doublet.point].log_density
        n = _keep(seeds, n, first, doublet.point, -1, cost - math.log(density * point.radius**2))
    return n


@inner
def _best_triplets(
    points: Array,
    middle: int,
    inward: Array,
    outward: Array,
    round_: Round,
    field: float,
    material: float,
    seeds: Array,
) -> int:
    """`outward` is in order of polar angle."""
    point, n, thetas = points[middle], 0, outward["theta"]
    x, y, _ = vector(point.position)
    most_bend, widest, shortest, longest = BENDING * abs(field) / round_.momentum, 0.0, np.inf, 0.0
    for b in outward:
        widest, shortest, longest = (
            max(widest, b.variance),
            min(shortest, b.length),
            max(longest, b.chord),
        )
    for a in inward:
        sin_theta, cos_theta = a.chord / a.length, math.cos(a.theta)
        own = _variance_across(point, a, cos_theta)
        cosine = _facing(point, (a.x * sin_theta, a.y * sin_theta, cos_theta), 1.0)
        momentum = round_.momentum / sin_theta if field else round_.momentum
        scattering = scattering_variance(momentum, 0.0, 1.5 * material / cosine)
        # A chord is steeper than its arc.
        steeper = sin_theta * cos_theta / 24
        window = math.sqrt(
            _LARGEST_CHI2
            * (scattering + a.variance + widest + own * (1 / a.length + 1 / shortest) ** 2)
        )
        window += abs(steeper) * (most_bend * max(a.chord, longest)) ** 2
        for b in outward[np.searchsorted(thetas, a.theta - window) :]:
            if b.theta > a.theta + window:
                break
            sine, cosine = a.x * b.y - a.y * b.x, a.x * b.x + a.y * b.y
            if cosine < 0.3:
                continue
            bend = 2 * sine / math.sqrt(a.chord**2 + b.chord**2 + 2 * a.chord * b.chord * cosine)
            errors = a.variance + b.variance + own * (1 / a.length + 1 / b.length) ** 2
            kink = b.theta - a.theta
            if field:
                if abs(bend) > most_bend:
                    continue
                kink += steeper * bend**2 * (b.chord**2 - a.chord**2)
                variance = errors + scattering * (0.02 + (bend / most_bend) ** 2)
                chi2 = kink**2 / variance
            else:
                variance, bend = errors + scattering, 0.0
                chi2 = (kink**2 + (sine * sin_theta) ** 2) / variance
            if chi2 > _LARGEST_CHI2:
                continue
            cost = 0.5 * chi2 + 0.5 * math.log(variance * (a.length * b.length) ** 2)
            cost += points[a.point].log_density + points[b.point].log_density
            if math.isfinite(round_.impact):
                tx, ty = a.x * b.chord + b.x * a.chord, a.y * b.chord + b.y * a.chord
                d0 = (x * ty - y * tx) / math.hypot(tx, ty) - 0.5 * bend * point.radius**2
                blur2 = variance * (point.radius / sin_theta) ** 2
                if d0**2 > round_.impact**2 + _LARGEST_CHI2 * blur2:
                    continue
                cost -= math.log(student(d0, blur2 + 0.1 * round_.impact**2))
            elif points[a.point].radius > points[b.point].radius:
                continue  # it also comes the other way round
            n = _keep(seeds, n, a.point, middle, b.point, cost)
    return n


@kernel
def _paths(
    seeds: Array, points: Array, round_: Round, source: Source, field: float
) -> tuple[Array, Array]:
    offsets, steps, n = np.zeros(len(seeds) + 1, np.int64), np.zeros(6 * len(seeds), STEP), 0
    places = np.empty((3, 3))
    for k in range(len(seeds)):
        own = seeds[k].points[: round_.n_points]
        places[0, 0], places[0, 1], places[0, 2] = to_frame(source.centre, source.turn)
        for i in range(len(own)):
            place = to_frame(
                moved(vector(points[own[i]].position), source.centre, 1.0), source.turn
            )
            places[i - len(own), 0], places[i - len(own), 1], places[i - len(own), 2] = place
        first = places[-len(own)]
        helix = through_points(places[0] if field else first, places[1], places[2], field)
        helix = advance(helix, arc_to_point(helix, first[0], first[1], field), field)
        dip = (places[2, 2] - first[2]) / arc_to_point(helix, places[2, 0], places[2, 1], field)
        q_over_pt = helix.q_over_pt if field else math.hypot(1, dip) / round_.momentum
        helix = Helix(first[0], first[1], first[2], helix.cos_phi, helix.sin_phi, dip, q_over_pt)
        keep_helix(steps[n].helix, helix)
        for i in range(len(own)):
            arc = arc_to_point(helix, places[i - len(own), 0], places[i - len(own), 1], field)
            for hit in points[own[i]].hits:
                if hit >= 0:
                    steps[n].hit, steps[n].arc, n = hit, arc, n + 1
        offsets[k + 1] = n
    return offsets, steps[:n]
