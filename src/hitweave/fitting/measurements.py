"""Hits as the filter sees them. Each is a point, a strip or a wire, with its axes and errors."""

import math
from functools import lru_cache

import numpy as np

from hitweave.detectors.detector import Detector
from hitweave.detectors.layers import axes_at, in_frame
from hitweave.events.collection import Array
from hitweave.events.events import Events
from hitweave.events.schema import CDC, SHAPE_COLUMNS
from hitweave.fitting.medium import field_frame
from hitweave.fitting.own_measurements import complete
from hitweave.jit.kernel import Record, inline, kernel
from hitweave.physics.drift import drift_distance
from hitweave.physics.helix import Helix, advance, arc_to_point, curvature
from hitweave.propagation.matrices import Vector
from hitweave.propagation.medium import Medium

# An element is a wire or a sensor, in the field's frame. A wire is `origin + z * u`, for z from
# `z_low` to `z_high`, and a strip is the same along `v`. A detector's own wires have `u[2] == 1`,
# so that z is the coordinate. A hit that describes itself has unit axes, with `origin` its middle.
ELEMENT = np.dtype(
    [
        ("on_wire", "?"),
        ("n_rows", "i1"),  # the coordinates that it measures; 0 if its errors are unknown
        ("relation", "i2"),
        ("depth", "i2"),  # layers counted outwards, across sub-detectors
        ("superlayer", "i2"),  # -1 unless it is one of the detector's own wires
        ("element", "i4"),
        ("layer", "i4"),  # its row in the detector's `layers`, whose material it brings; or -1
        ("origin", "f8", 3),
        ("u", "f8", 3),
        ("v", "f8", 3),
        *[(name, "f8") for name in ("sigma_u", "sigma_v", "z_low", "z_high", "cell", "time")],
        ("radius", "f8"),  # a wire's drift distance, if it has no `time` from which to take one
        # Its own material, if it is on no layer, in the terms of a layer's.
        *[(name, "f8") for name in ("radiation_lengths", "electrons", "excitation")],
    ]
)
# A measurement is its element with the hit's `time` and, on a sensor, the hit as `origin`.
# A space point's `element` and `depth` are its layer, or -1, and its plane touches that layer.
MEASUREMENT = ELEMENT
_NEAR_PLANE = 0.5  # mm: after so short a step, what is left is within the reach of `plane_row`
_LONGEST_TURN = 0.3  # radians in one step towards a hit: a grazing track may never arrive


@lru_cache(maxsize=4)
def _elements(detector: Detector) -> Array:
    """The detector's wires, followed by its sensors."""
    frame = field_frame(detector)
    elements = np.zeros(len(detector.wires) + len(detector.sensors), ELEMENT)
    elements["element"], elements["layer"] = np.arange(len(elements)), -1
    wires, planes = elements[: len(detector.wires)], elements[len(detector.wires) :]

    sensor_layers, planes["depth"] = np.unique(detector.sensors["layer"], return_inverse=True)
    planes["superlayer"], planes["n_rows"], wires["n_rows"] = -1, 2, 1
    planes["u"], planes["v"] = detector.sensors["u"] @ frame.T, detector.sensors["v"] @ frame.T
    planes["sigma_u"], planes["sigma_v"] = detector.sensors["sigma_u"], detector.sensors["sigma_v"]

    layers, strung = detector.wire_layers, detector.wires
    layer = np.repeat(np.arange(len(layers)), layers["n_wires"])
    wires["on_wire"], wires["relation"] = True, detector.calibration.relation_of(layer)
    wires["depth"], wires["superlayer"] = len(sensor_layers) + layer, layers["superlayer"][layer]
    wires["cell"] = np.maximum(layers["cell_width"], layers["cell_height"])[layer]
    ends = [
        np.stack([strung["x"] + strung["slope_x"] * z, strung["y"] + strung["slope_y"] * z, z], 1)
        @ frame.T
        for z in (layers["z_backward"][layer], layers["z_forward"][layer])
    ]
    wires["z_low"], wires["z_high"] = ends[0][:, 2], ends[1][:, 2]
    wires["u"] = (ends[1] - ends[0]) / (ends[1] - ends[0])[:, 2:]
    wires["origin"] = ends[0] - wires["u"] * ends[0][:, 2:]
    return elements


def measurements_of(events: Events, detector: Detector) -> Array:
    hits = events.hits
    if "wire" not in hits:
        frame = field_frame(detector)
        layers = in_frame(detector.layers, frame)
        placed = _place_points(layers, hits["layer"], hits["x"], hits["y"], hits["z"], frame)
        if not len(layers) or detector.modules or any(name in hits for name in SHAPE_COLUMNS):
            complete(placed, hits, detector, frame)
        return placed
    on_wire = hits["subdetector"] == CDC
    element = np.empty(len(hits), np.int64)
    first_wire = detector.wire_layers["first_wire"]
    element[on_wire] = first_wire[hits["layer"][on_wire]] + hits["wire"][on_wire]
    element[~on_wire] = len(detector.wires) + detector.sensor_index(hits)[~on_wire]
    time = detector.wire_time(hits["tdc"], events.t0[hits.group])
    return _place(
        _elements(detector), element, time, hits["x"], hits["y"], hits["z"], field_frame(detector)
    )


@kernel
def _place(
    elements: Array, element: Array, time: Array, x: Array, y: Array, z: Array, frame: Array
) -> Array:
    measurements = np.empty(len(element), MEASUREMENT)
    for i in range(len(element)):
        measurements[i] = elements[element[i]]
        hit = measurements[i]
        hit.time = time[i]
        if not hit.on_wire:
            for k in range(3):
                hit.origin[k] = frame[k, 0] * x[i] + frame[k, 1] * y[i] + frame[k, 2] * z[i]
    return measurements


@kernel
def _place_points(layers: Array, layer: Array, x: Array, y: Array, z: Array, frame: Array) -> Array:
    measurements = np.zeros(len(layer), MEASUREMENT)
    for i in range(len(layer)):
        hit = measurements[i]
        hit.element = hit.depth = hit.layer = layer[i] if 0 <= layer[i] < len(layers) else -1
        hit.superlayer, hit.time = -1, np.nan
        for k in range(3):
            hit.origin[k] = frame[k, 0] * x[i] + frame[k, 1] * y[i] + frame[k, 2] * z[i]
        if hit.element >= 0:
            own = layers[hit.element]
            u, v, _ = axes_at(own, hit.origin[0], hit.origin[1])
            hit.u[0], hit.u[1], hit.u[2] = u
            hit.v[0], hit.v[1], hit.v[2] = v
            hit.sigma_u, hit.sigma_v, hit.n_rows = own.sigma_u, own.sigma_v, 2
    return measurements


@inline
def is_stereo(hit: Record) -> bool:
    return hit.on_wire and abs(hit.u[0]) + abs(hit.u[1]) > 1e-3


@inline
def is_timed(hit: Record) -> bool:
    """Whether it is a wire whose drift distance depends on when the track arrives."""
    return hit.on_wire and hit.superlayer >= 0


@inline
def position_at(hit: Record, z: float) -> tuple[float, float]:
    """Where a hit lies across the field, if the track is at `z`."""
    if hit.on_wire:
        return hit.origin[0] + hit.u[0] * z, hit.origin[1] + hit.u[1] * z
    return hit.origin[0], hit.origin[1]


@inline
def line_direction(hit: Record) -> tuple[float, float, float]:
    u, v = hit.u, hit.v
    return (u[0], u[1], u[2]) if hit.on_wire else (v[0], v[1], v[2])


@inline
def nearest_on_hit(hit: Record, x: float, y: float, z: float) -> tuple[float, float, float]:
    """The place on a point, a strip or a wire with unit axes that is nearest to this one."""
    origin, axis = hit.origin, line_direction(hit)
    along = (x - origin[0]) * axis[0] + (y - origin[1]) * axis[1] + (z - origin[2]) * axis[2]
    along = min(max(along, hit.z_low), hit.z_high)
    return origin[0] + along * axis[0], origin[1] + along * axis[1], origin[2] + along * axis[2]


@inline
def normal_of(hit: Record) -> tuple[float, float, float]:
    u, v = hit.u, hit.v
    return u[1] * v[2] - u[2] * v[1], u[2] * v[0] - u[0] * v[2], u[0] * v[1] - u[1] * v[0]


@inline
def _gap_to_plane(helix: Helix, hit: Record) -> tuple[float, float]:
    """The straight transverse path to a hit's plane, and how squarely the track faces it."""
    nx, ny, nz = normal_of(hit)
    facing = nx * helix.cos_phi + ny * helix.sin_phi + nz * helix.tan_lambda
    facing = math.copysign(max(abs(facing), 0.02), facing)
    height = (
        nx * (hit.origin[0] - helix.x)
        + ny * (hit.origin[1] - helix.y)
        + nz * (hit.origin[2] - helix.z)
    )
    return height / facing, facing


@inline
def incidence(helix: Helix, hit: Record) -> float:
    """The cosine of the angle between a track and the normal of a sensor."""
    return abs(_gap_to_plane(helix, hit)[1]) / math.sqrt(1 + helix.tan_lambda**2)


@inline
def arc_to_hit(helix: Helix, hit: Record, field: float) -> float:
    """The transverse path to a hit's wire or plane, within half a turn either way.

    A strip, or a wire that is not along the field, must be near already.
    """
    if hit.n_rows == 1 and not (hit.on_wire and hit.u[2] == 1):
        return _closer(helix, hit, 0.0, field)
    ahead = (hit.origin[0] - helix.x) * helix.cos_phi + (hit.origin[1] - helix.y) * helix.sin_phi
    x, y = position_at(hit, helix.z + ahead * helix.tan_lambda)
    arc = arc_to_point(helix, x, y, field)
    return arc if hit.on_wire else _closer(helix, hit, arc, field)


@inline
def _closer(helix: Helix, hit: Record, arc: float, field: float) -> float:
    """Improve the path to a hit by Newton's method."""
    reach = _LONGEST_TURN / max(abs(curvature(helix, field)), 1e-9)
    for _ in range(2):
        there = advance(helix, arc, field)
        gap = gap_to_wire(there, hit)[0] if hit.on_wire else _gap_to_plane(there, hit)[0]
        arc += min(max(gap, -reach), reach)
        if abs(gap) < _NEAR_PLANE:
            break
    return arc


@inline
def gap_to_wire(helix: Helix, hit: Record) -> tuple[float, float, float, float]:
    """Of the track's tangent: the transverse path to its closest approach to a wire, the signed
    distance there, and the derivatives of that distance by u and z."""
    c, s, dip, wire = helix.cos_phi, helix.sin_phi, helix.tan_lambda, hit.u
    dx, dy, dz = helix.x - hit.origin[0], helix.y - hit.origin[1], helix.z - hit.origin[2]
    # The wire's direction crossed with the track's is the line of closest approach.
    nx, ny, nz = wire[1] * dip - wire[2] * s, wire[2] * c - wire[0] * dip, wire[0] * s - wire[1] * c
    scale = 1 / math.sqrt(max(nx * nx + ny * ny + nz * nz, 1e-12))
    gap = (
        (dy * wire[2] - dz * wire[1]) * nx
        + (dz * wire[0] - dx * wire[2]) * ny
        + (dx * wire[1] - dy * wire[0]) * nz
    )
    distance = (dx * nx + dy * ny + dz * nz) * scale
    return gap * scale * scale, distance, (ny * c - nx * s) * scale, nz * scale


@inline
def wire_row(helix: Helix, hit: Record, field: float) -> tuple[float, Vector]:
    """The distance by which a track near a wire passes to its left, and its derivatives."""
    rest, distance, per_u, per_z = gap_to_wire(helix, hit)
    distance += 0.5 * curvature(helix, field) * rest * rest * per_u
    return distance, (per_u, per_z, rest * per_u, rest * per_z, 0.0)


@inline
def plane_row(helix: Helix, hit: Record, axis: Array) -> tuple[float, Vector]:
    """How far along `axis` a hit lies from where the track meets its plane, with derivatives."""
    c, s = helix.cos_phi, helix.sin_phi
    nx, ny, nz = normal_of(hit)
    rest, facing = _gap_to_plane(helix, hit)
    slide = axis[0] * c + axis[1] * s + axis[2] * helix.tan_lambda
    offset = (
        axis[0] * (hit.origin[0] - helix.x)
        + axis[1] * (hit.origin[1] - helix.y)
        + axis[2] * (hit.origin[2] - helix.z)
    )
    per_u = axis[1] * c - axis[0] * s - slide * (ny * c - nx * s) / facing
    per_z = axis[2] - slide * nz / facing
    return offset - rest * slide, (per_u, per_z, rest * per_u, rest * per_z, 0.0)


@inline
def drift_time(hit: Record, z: float, arrival: float, medium: Medium) -> float:
    """A wire's time less the track's flight and the signal's run along the wire."""
    along = min(max(z, hit.z_low), hit.z_high) - hit.z_low
    return hit.time - arrival - along / medium.wire_speed


@inline
def drift_circle(hit: Record, time: float, medium: Medium) -> tuple[float, float, float]:
    """The radius, its variance and the drift speed."""
    radius, resolution, speed = drift_distance(medium.drift, hit.relation, time)
    # A track that clips a corner may come closest to the wire outside the cell, unseen.
    corner = 0.3 * max(radius - 0.45 * hit.cell, 0.0)
    return radius, resolution**2 + corner**2, speed
