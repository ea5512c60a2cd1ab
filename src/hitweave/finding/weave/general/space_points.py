"""The places from which seeds are made: points, and crossings of stereo strips."""

import math

import numpy as np

from hitweave.events.collection import Array
from hitweave.finding.weave.general.source import Source
from hitweave.finding.weave.general.surroundings import EventHits
from hitweave.finding.weave.general.tree import along_chord
from hitweave.fitting.measurements import normal_of
from hitweave.jit.kernel import Record, inline, inner, kernel
from hitweave.physics.vectors import Vector, dot, moved, norm, radius, scaled, vector
from hitweave.propagation.parameters import to_detector, to_frame

SPACE_POINT = np.dtype(
    [
        ("position", "f8", 3),  # in the source's frame, from its centre
        ("radius", "f8"),
        ("phi", "f8"),
        ("sigma", "f8"),  # in any direction
        ("blur", "f8", 3),  # the further error along v
        ("normal", "f8", 3),  # 0 if it is unknown
        ("log_density", "f8"),  # of such points, per mm2
        ("hits", "i8", 2),  # outwards; the second is -1 for a point
    ]
)
_WIDEST_GAP = 8.0  # mm between the planes of two strips that make a point
_LEAST_STEREO, _PARALLEL = 0.01, 0.995  # the sine between the strips, the cosine between the planes
_INCIDENCE_SIGMA = 0.2  # radians from the line to the source, which shift a crossing
_PAIRS_A_STRIP = 12  # more than this many partners tell nothing


@kernel
def space_points(event: EventHits, source: Source) -> Array:
    hits, near, n = event.hits, np.empty(256, np.int32), 0
    points, centre = np.empty(2 * len(hits) + 16, SPACE_POINT), to_frame(source.centre, source.turn)
    for i in range(len(hits)):
        hit = hits[i]
        if n + _PAIRS_A_STRIP > len(points):
            points = np.concatenate((points, points))
        if hit.n_rows == 2:
            _fill(points[n], hit, vector(hit.origin), hit.sigma_v, source)
            if event.surroundings[i].isotropic:
                points[n].normal[:] = 0
            points[n].log_density = event.surroundings[i].log_density
            points[n].hits[0], points[n].hits[1], n = i, -1, n + 1
        elif hit.n_rows == 1 and not hit.on_wire:
            start = moved(vector(hit.origin), vector(hit.v), hit.z_low)
            end, most = moved(vector(hit.origin), vector(hit.v), hit.z_high), n + _PAIRS_A_STRIP
            margin = (_WIDEST_GAP, _WIDEST_GAP, _WIDEST_GAP)
            for j in near[: along_chord(event.tree, start, end, margin, near)]:
                if n < most and _cross(hit, hits[j], i < j, centre, source, points[n]):
                    stereo = abs(dot(vector(hit.v), vector(hits[j].u)))
                    densities = (
                        event.surroundings[i].log_density + event.surroundings[j].log_density
                    )
                    points[n].log_density = densities + math.log(stereo)
                    points[n].hits[0], points[n].hits[1], n = i, j, n + 1
    return points[:n]


@inner
def _cross(
    inner_: Record, outer: Record, leads: bool, centre: Vector, source: Source, point: Record
) -> bool:
    """Fill in where a track from the source meets one strip and then another, if it can."""
    normal, stereo = normal_of(inner_), dot(vector(inner_.v), vector(outer.u))
    if outer.n_rows != 1 or outer.on_wire or abs(stereo) < _LEAST_STEREO:
        return False
    if abs(dot(normal, normal_of(outer))) < _PARALLEL:
        return False
    middle, apart = vector(inner_.origin), moved(vector(outer.origin), vector(inner_.origin), -1.0)
    along, gap, shift, heading = 0.0, 0.0, 0.0, normal
    for _ in range(2):
        heading = moved(moved(middle, vector(inner_.v), along), centre, -1.0)
        gap = dot(moved(apart, vector(inner_.v), -along), normal_of(outer))
        shift = gap / dot(heading, normal_of(outer))
        along = dot(moved(apart, heading, -shift), vector(outer.u)) / stereo
    if not (abs(gap) < _WIDEST_GAP and (shift > 0 if abs(gap) > 0.05 else leads)):
        return False
    parallax = _INCIDENCE_SIGMA * shift * norm(heading)
    sigma = math.sqrt(inner_.sigma_u**2 + outer.sigma_u**2 + parallax**2) / abs(stereo)
    position = moved(middle, vector(inner_.v), along)
    on_outer = dot(
        moved(moved(position, heading, shift), vector(outer.origin), -1.0), vector(outer.v)
    )
    if max(abs(along) - inner_.z_high, abs(on_outer) - outer.z_high) > 2 * sigma:
        return False
    along = min(max(along, inner_.z_low), inner_.z_high)
    _fill(point, inner_, moved(middle, vector(inner_.v), along), sigma, source)
    return True


@inline
def _fill(point: Record, hit: Record, position: Vector, sigma_v: float, source: Source) -> None:
    position = moved(to_detector(position, source.turn), source.centre, -1.0)
    point.position[0], point.position[1], point.position[2] = position
    point.blur[0], point.blur[1], point.blur[2] = to_detector(
        scaled(vector(hit.v), sigma_v), source.turn
    )
    point.normal[0], point.normal[1], point.normal[2] = to_detector(normal_of(hit), source.turn)
    point.radius, point.phi = radius(position), math.atan2(position[1], position[0])
    point.sigma = hit.sigma_u
