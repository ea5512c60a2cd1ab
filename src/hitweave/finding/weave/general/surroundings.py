"""What the neighbours of a hit say: how likely a chance hit is there, and how far its sensor goes.

They stand in for a geometry. A track that crosses a sensor among other tracks' hits, and finds none
of its own, has a hole; where no hit is near, nothing is known, and nothing is held against it.
"""

import math
from typing import NamedTuple

import numpy as np

from hitweave.detectors.description import Measurements
from hitweave.events.collection import Array, Collection
from hitweave.finding.weave.general.tree import BOX, Tree, tree_of
from hitweave.fitting.measurements import line_direction, normal_of
from hitweave.fitting.own_measurements import region_of
from hitweave.jit.kernel import Record, inline, inner, kernel
from hitweave.physics.units import LIGHT_SPEED
from hitweave.physics.vectors import Vector, cross, dot, moved, norm, scaled, vector

_NEIGHBOURS, _NEAREST = 12, 4  # that give the density on a large and on a small scale
SURROUNDINGS = np.dtype(
    [
        # Of chance hits: per mm2 of a point's sensor, per mm across strips, and for wires, of the
        # tangents to their drift circles per mm2.
        ("log_density", "f8"),
        ("log_free", "f8"),  # its factor for the share of the neighbours that are on no track
        ("neighbours", "i4", _NEIGHBOURS),
        ("reach", "f8"),  # mm around the hit in which there is taken to be sensor; a wire's cell
        ("depth", "f8"),  # mm along the normal within which staggered sensors are one layer
        ("isotropic", "i8"),  # 1 for a point whose sensor's plane is unknown
        ("spacing", "f8"),  # mm from such a point to its neighbours, in any direction
        ("time", "f8"),
        ("time_variance", "f8"),  # infinite with no time
        ("time_density", "f8"),  # of chance hits, per ns
    ]
)
_ALWAYS_FREE = 2  # neighbours that are added to those on no track
_LONELY = 300.0  # mm to the neighbours that a hit does not have
_DEPTH, _RELATIVE_DEPTH = 2.0, 0.07  # mm, and per mm from the source along the normal
_THICKNESS = 0.5  # mm
_JET = 0.015  # radians from the source, within which many hits are tracks and not noise
_RELATIVE_REACH = 0.15  # per mm from the source
_FLAT = 0.03  # the variance of neighbours across their plane, over the lesser one within it
_OUTWARD, _IN_LINE, _MANY_IN_LINE = 0.6, 0.99, 5  # two cosines, and a number of neighbours
_CELLS_A_BOX, _HASH_SIZE = 8.0, 4093  # wires are counted in cubes of this many cells
_PIECE_WIDTH, _MOST_PIECES = 6.0, 24  # cells across the box of a piece of a wire; pieces of one


class EventHits(NamedTuple):
    """One event's hits, ready to be searched."""

    hits: Array  # MEASUREMENT
    surroundings: Array
    tree: Tree
    cell: float  # mm: the width of a wire's cell
    wire_spacing: float  # mm across the wires, from one of a track's hits on them to the next


def surroundings_of(hits: Array, columns: Collection, defaults: Measurements) -> Array:
    """What a batch's table says of its measurements. `prepared` adds the rest."""
    surroundings, absent = np.zeros(len(hits), SURROUNDINGS), np.full(len(hits), np.nan)
    shaped = np.array([*(region.shape is not None for region in defaults.regions), False])
    has_axes = (hits["layer"] >= 0) | np.isfinite(columns.columns.get("vx", absent))
    surroundings["isotropic"] = ~has_axes & ~shaped[region_of(defaults.regions, columns)]
    time, sigma = (columns.columns.get(name, absent) for name in ("time", "sigma_t"))
    sigma = np.where(np.isnan(sigma) & ~hits["on_wire"], defaults.time_resolution or np.nan, sigma)
    surroundings["time"] = time
    surroundings["time_variance"] = np.where(np.isfinite(time) & (sigma > 0), sigma**2, np.inf)
    return surroundings


def prepared(hits: Array, surroundings: Array, source: Vector, wires: bool = True) -> EventHits:
    """One event's part of these is completed in place. A bare point gets its neighbours' plane.

    Without `wires`, a search meets only the sensors.
    """
    if len(timed := np.flatnonzero(np.isfinite(surroundings["time_variance"]))):
        flight = np.linalg.norm(hits["origin"][timed] - source, axis=1) / LIGHT_SPEED
        own = surroundings[timed]
        surroundings["time_density"][timed] = _time_density(
            own["time"] - flight, own["time_variance"]
        )
    on_wire, n_rows = hits["on_wire"], hits["n_rows"]
    for rows in (np.flatnonzero(n_rows == 2), np.flatnonzero((n_rows == 1) & ~on_wire)):
        if len(rows):
            _around_sensors(hits, rows, _neighbours(hits["origin"][rows]), source, surroundings)
    cell = cell_width(hits["radius"][on_wire], hits["sigma_u"][on_wire])
    _around_wires(hits, cell, surroundings)
    return EventHits(hits, surroundings, tree_of(_boxes(hits, surroundings, wires)), cell, cell)


def cell_width(drift: Array, sigma: Array) -> float:
    """Drift distances fill half a cell evenly. A wire with none has the error of a whole cell."""
    return max(4 * float(drift.mean()), math.sqrt(12) * float(sigma.mean())) if len(drift) else 1.0


def _time_density(times: Array, variances: Array) -> Array:
    """The share of the hits near each time, per ns, halved as `time_gain` tries both ways."""
    half, in_order = 3 * np.sqrt(variances), np.sort(times)
    near = np.searchsorted(in_order, times + half, "right") - np.searchsorted(
        in_order, times - half
    )
    return 0.5 * near / (len(times) * 2 * half)


def _neighbours(points: Array) -> Array:
    """Nearest first, from the point itself on."""
    from scipy.spatial import KDTree  # slow to import

    n = min(_NEIGHBOURS + 1, len(points))
    return KDTree(points, balanced_tree=False).query(points, n)[1].reshape(len(points), n)


@kernel
def _around_sensors(
    hits: Array, rows: Array, neighbours: Array, source: Vector, surroundings: Array
) -> None:
    offsets = np.empty((neighbours.shape[1], 3))
    for i in range(len(rows)):
        hit, around = hits[rows[i]], surroundings[rows[i]]
        for j in range(len(offsets)):
            for k in range(3):
                offsets[j, k] = hits[rows[neighbours[i, j]]].origin[k] - hit.origin[k]
        outward = moved(vector(hit.origin), source, -1.0)
        has_plane = not around.isotropic or (
            not _are_on_its_track(offsets, outward) and _turn_to_plane(hit, offsets)
        )
        around.isotropic, normal = not has_plane, normal_of(hit)
        around.depth = _DEPTH + _RELATIVE_DEPTH * abs(dot(outward, normal))
        density, count, distance = 0.0, 0, _LONELY
        for j in range(1, _NEIGHBOURS + 1):
            distance = max(distance, _LONELY)
            around.neighbours[j - 1] = rows[neighbours[i, min(j, len(offsets) - 1)]]
            if j < len(offsets):
                distance = max(norm(vector(offsets[j])), _JET * norm(outward), 3 * hit.sigma_u)
                in_layer = abs(dot(vector(offsets[j]), normal)) < around.depth
                if hit.n_rows == 1:
                    count += _on_one_surface(hit, hits[rows[neighbours[i, j]]], vector(offsets[j]))
                else:
                    count += in_layer or not has_plane
                if j <= _NEAREST and in_layer and has_plane:
                    around.reach = min(distance, _RELATIVE_REACH * norm(outward))
            if j in (_NEAREST, _NEIGHBOURS):
                density += 0.5 * max(count - 1, 0.5) / _room(hit, distance)
        around.log_density = math.log(density)
        if around.isotropic:
            around.depth = min(around.depth, 0.5 * distance)
            around.spacing = distance


@kernel
def leave_out(on_track: Array, event: EventHits) -> None:
    """Hits that tracks have explained no longer count as chance hits."""
    for i in range(len(on_track)):
        if event.hits[i].n_rows and not event.hits[i].on_wire:
            around, free = event.surroundings[i], _ALWAYS_FREE
            for row in around.neighbours:
                free += not on_track[row]
            log_free = math.log(free / (_NEIGHBOURS + _ALWAYS_FREE))
            around.log_density += log_free - around.log_free
            around.log_free = log_free


@inline
def _on_one_surface(hit: Record, other: Record, offset: Vector) -> bool:
    """Whether both lie on one plane or cylinder, which the two sides of a stereo module do not."""
    own, others = normal_of(hit), normal_of(other)
    between = moved(own, others, math.copysign(1.0, dot(own, others)))
    return abs(dot(offset, between)) < 2 * _THICKNESS


@inline
def _room(hit: Record, distance: float) -> float:
    """The area within a distance of a point, or the width of strips that would fill it."""
    area = math.pi * distance**2
    return area if hit.n_rows == 2 else max(area / (hit.z_high - hit.z_low), 2 * distance)


@inner
def _are_on_its_track(offsets: Array, outward: Vector) -> bool:
    """In a TPC, neighbours line up along tracks, and two such lines would pass for a sensor."""
    for j in range(1, min(_NEAREST + 1, len(offsets))):
        line, n = vector(offsets[j]), 0
        if dot(line, outward) ** 2 > _OUTWARD**2 * dot(line, line) * dot(outward, outward):
            for k in range(1, len(offsets)):
                other = vector(offsets[k])
                n += dot(line, other) ** 2 > _IN_LINE**2 * dot(line, line) * dot(other, other)
        if n >= _MANY_IN_LINE:
            return True
    return False


@inner
def _turn_to_plane(hit: Record, offsets: Array) -> bool:
    """Give a point the plane of its neighbours, if they have one, with u as near as it can stay."""
    if len(offsets) <= _NEIGHBOURS:
        return False
    a = b = c = (0.0, 0.0, 0.0)  # the rows of their second moments
    for j in range(len(offsets)):
        d = vector(offsets[j])
        a, b, c = moved(a, d, d[0]), moved(b, d, d[1]), moved(c, d, d[2])
    # The adjugate has the normal as its leading eigenvector.
    rows = cross(b, c), cross(c, a), cross(a, b)
    minors, trace = rows[0][0] + rows[1][1] + rows[2][2], a[0] + b[1] + c[2]
    if not (minors > 0.02 * trace**2 and dot(a, rows[0]) * trace < _FLAT * minors**2):
        return False
    normal = (
        rows[0] if rows[0][0] > max(rows[1][1], rows[2][2]) else rows[1 + (rows[2][2] > rows[1][1])]
    )
    normal = dot(rows[0], normal), dot(rows[1], normal), dot(rows[2], normal)
    v = cross(normal, vector(hit.u))
    if not norm(v) > 0.3 * norm(normal):
        return False
    u = cross(v, normal)
    hit.u[0], hit.u[1], hit.u[2] = scaled(u, 1 / norm(u))
    hit.v[0], hit.v[1], hit.v[2] = scaled(v, 1 / norm(v))
    return True


@kernel
def _around_wires(hits: Array, cell: float, surroundings: Array) -> None:
    side, counts = _CELLS_A_BOX * cell, np.zeros(_HASH_SIZE + len(hits), np.int32)
    cubes = np.zeros(len(hits), np.int64)
    for i in range(len(hits)):
        if hits[i].on_wire:
            for k in range(3):
                cubes[i] = cubes[i] * 1_000_003 + round(hits[i].origin[k] / side)
            cubes[i] %= len(counts)
            counts[cubes[i]] += 1
    for i in range(len(hits)):
        if hits[i].on_wire:
            surroundings[i].log_density = math.log(2 * (counts[cubes[i]] + 1) / side**2)
            surroundings[i].reach = cell


@kernel
def _boxes(hits: Array, surroundings: Array, wires: bool) -> Array:
    """A slanted wire is cut into pieces, or its box would hold much of the chamber."""
    pieces = np.zeros(len(hits), np.int64)
    for i in range(len(hits)):
        hit = hits[i]
        pieces[i] = hit.n_rows > 0 and (wires or not hit.on_wire)
        if hit.on_wire and wires:
            x, y, z = abs(hit.u[0]), abs(hit.u[1]), abs(hit.u[2])
            width = (hit.z_high - hit.z_low) * (x + y + z - max(x, y, z))
            pieces[i] += min(int(width / (_PIECE_WIDTH * surroundings[i].reach)), _MOST_PIECES)
    boxes, n = np.empty(pieces.sum(), BOX), 0
    for i in range(len(hits)):
        hit, reach = hits[i], surroundings[i].reach
        axis, half = line_direction(hit), 0.5 * (hit.z_high - hit.z_low) / max(pieces[i], 1)
        across_u, across_v = reach + 3 * hit.sigma_u, (hit.n_rows == 2) * (reach + 3 * hit.sigma_v)
        for piece in range(pieces[i]):
            boxes[n].item = i
            for k in range(3):
                middle = hit.origin[k] + (hit.z_low + (2 * piece + 1) * half) * axis[k]
                size = math.hypot(across_u * hit.u[k], across_v * hit.v[k])
                size = half * abs(axis[k]) + (hit.radius + 3 * hit.sigma_u if hit.on_wire else size)
                boxes[n].low[k], boxes[n].high[k] = middle - size, middle + size
            n += 1
    return boxes
