"""Measurements from what the hits say of themselves, and from the description where they do not."""

from collections.abc import Sequence

import numpy as np

from hitweave.detectors.description import Measurements, Region
from hitweave.detectors.detector import Detector
from hitweave.errors import InputError
from hitweave.events.collection import Array, Collection
from hitweave.events.schema import STRIP, WIRE

_STRIP_HALF_LENGTH, _WIRE_HALF_LENGTH = 1000.0, 5000.0  # mm, if not given: they only guide seeding
# A hit's own material is taken as silicon: Z/A times its g/cm2 in a radiation length, and GeV.
_ELECTRONS_PER_LENGTH, _EXCITATION = 0.5 * 21.8, 173e-9


def complete(measurements: Array, hits: Collection, detector: Detector, frame: Array) -> None:
    """Write the hits' own kinds, axes and errors over those of their layers."""
    absent, defaults = np.full(len(hits), np.nan), detector.description.measurements
    hits = _with_modules(hits, detector)

    def own(name: str, otherwise: Array | float = np.nan) -> Array:
        values = hits.columns.get(name, absent)
        return np.where(np.isnan(values), otherwise, values)

    on_strip, on_wire = own("kind") == STRIP, own("kind") == WIRE
    is_line = on_strip | on_wire
    for name in ("element", "depth", "layer"):
        measurements[name][on_wire] = -1
    on_layer = measurements["layer"] >= 0

    u, v = (_in_frame(np.stack([own(axis + k) for k in "xyz"], 1), frame) for axis in "uv")
    has_axes = np.isfinite(v[:, 0])
    free = ~has_axes & ~on_layer
    in_region = _of_regions(defaults, hits)
    source = frame @ detector.description.source.centre
    u[free], v[free] = _facing(measurements["origin"][free] - source)
    for shape in ("barrel", "disc"):
        rows = np.flatnonzero(free & (in_region["shape"] == shape))
        axes = _axes_on(shape, hits["x"][rows], hits["y"][rows])
        u[rows], v[rows] = (_in_frame(axis, frame) for axis in axes)
    v = _unit(v)
    u = np.where(on_wire[:, None], v, _unit(u - np.vecdot(u, v)[:, None] * v))
    for name, axis in (("u", u), ("v", v)):
        measurements[name][has_axes | free] = axis[has_axes | free]

    radius, resolution = _drift(own("drift_distance"), own("drift_time"), on_wire, detector)
    usual = np.select(
        [on_wire, in_region["sigma_u"] > 0, on_strip],
        [resolution, in_region["sigma_u"], defaults.strip_resolution],
        defaults.point_resolution,
    )
    half_length = own("half_length", np.where(on_wire, _WIRE_HALF_LENGTH, _STRIP_HALF_LENGTH))
    half_length = np.where(is_line, half_length, 0.0)
    sigma_u = own("sigma_u", np.where(on_layer, measurements["sigma_u"], usual))
    usual_v = np.where(
        (in_region["sigma_v"] > 0) & np.isnan(own("sigma_u")), in_region["sigma_v"], sigma_u
    )
    sigma_v = own("sigma_v", np.where(on_layer, measurements["sigma_v"], usual_v))
    if defaults.alignment_error:
        misplaced = np.where(on_wire | on_layer, 0.0, defaults.alignment_error)
        sigma_u, sigma_v = np.hypot(sigma_u, misplaced), np.hypot(sigma_v, misplaced)
    # Where layers are described, a bare point that lies on none of them is noise.
    is_noise = ~on_layer & np.isnan(own("sigma_u")) & (len(detector.layers) > 0)
    material = np.where(on_wire, defaults.wire_radiation_lengths, in_region["material"])
    for name, values in {
        "on_wire": on_wire,
        "n_rows": np.select([is_line, is_noise], [1, 0], 2),
        "sigma_u": sigma_u,
        "sigma_v": np.where(is_line, half_length / np.sqrt(3), sigma_v),
        "z_low": -half_length,
        "z_high": half_length,
        "radius": radius,
        "radiation_lengths": material,
        "electrons": material * _ELECTRONS_PER_LENGTH,
        "excitation": _EXCITATION,
    }.items():
        measurements[name] = values


def region_of(regions: Sequence[Region], hits: Collection) -> Array:
    """The first region that holds each hit, or -1."""
    found, radius, z = np.full(len(hits), -1), np.hypot(hits["x"], hits["y"]), hits["z"]
    for k, region in reversed(list(enumerate(regions))):
        (inner, outer), (low, high) = region.radius, region.z
        found[(inner <= radius) & (radius <= outer) & (low <= z) & (z <= high)] = k
    return found


def _of_regions(defaults: Measurements, hits: Collection) -> Array:
    """For each hit, what its region says. A resolution is 0 where none is given."""
    usual = defaults.sensor_radiation_lengths
    rows = [
        (
            r.shape or "",
            *(r.resolution or (0, 0)),
            usual if r.radiation_lengths is None else r.radiation_lengths,
        )
        for r in defaults.regions
    ]
    fields = [("shape", "U6"), ("sigma_u", "f8"), ("sigma_v", "f8"), ("material", "f8")]
    return np.array([*rows, ("", 0, 0, usual)], fields)[region_of(defaults.regions, hits)]


def _axes_on(shape: str, x: Array, y: Array) -> tuple[Array, Array]:
    """Along the azimuth, and along z on a barrel or outwards on a disc."""
    u, along_z = _facing(np.stack([x, y, np.zeros_like(x)], 1))
    return u, along_z if shape == "barrel" else np.cross(u, along_z)


def _with_modules(hits: Collection, detector: Detector) -> Collection:
    """A point with no axes takes those of the module that it lies in, and errors from its pitch."""
    if detector.modules is None:
        return hits
    absent = np.full(len(hits), np.nan)
    found = detector.modules.holding(np.stack([hits[axis] for axis in "xyz"], 1))
    takes = (found >= 0) & np.isnan(hits.columns.get("vx", absent))
    module = detector.modules.records[found]
    given = {axis + k: module[axis][:, i] for axis in "uv" for i, k in enumerate("xyz")}
    given |= {f"sigma_{axis}": module[f"pitch_{axis}"] / np.sqrt(12) for axis in "uv"}
    own = {name: hits.columns.get(name, absent) for name in given}
    return hits.with_columns(
        **{k: np.where(takes & np.isnan(own[k]), values, own[k]) for k, values in given.items()}
    )


def _in_frame(vectors: Array, frame: Array) -> Array:
    # Not a matrix product, whose rounding may depend on the number of hits in the batch.
    return np.vecdot(vectors[:, None], frame)


def _unit(vectors: Array) -> Array:
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def _facing(offsets: Array) -> tuple[Array, Array]:
    """The axes of planes that face the source: along the azimuth, and along the polar angle."""
    x, y, z = offsets.T
    phi, dip = np.arctan2(y, x), np.arctan2(z, np.hypot(x, y))
    u = np.stack([-np.sin(phi), np.cos(phi), np.zeros_like(phi)], 1)
    return u, np.stack([-np.sin(dip) * np.cos(phi), -np.sin(dip) * np.sin(phi), np.cos(dip)], 1)


def _drift(distance: Array, time: Array, on_wire: Array, detector: Detector) -> tuple[Array, Array]:
    """Each wire's drift distance, 0 if it measures none, and the error that goes with it."""
    calibration, timed = detector.calibration, on_wire & np.isnan(distance) & np.isfinite(time)
    distance = np.where(on_wire & np.isfinite(distance), distance, 0.0)
    if len(calibration.drift) == 1:
        (relation,) = calibration.drift
        time = time[timed] - calibration.time_offset
        distance[timed] = np.interp(time, relation.time, relation.distance)
        return distance, np.interp(distance, relation.distance, relation.resolution)
    if timed.any():
        raise InputError(
            "Wires with a drift_time and no drift_distance need a --calibration with one drift"
            f" relation, and '{calibration.name}' has {len(calibration.drift)}."
        )
    if calibration.chamber:
        return distance, calibration.chamber.resolution_at(distance)
    return distance, np.full(len(distance), detector.description.measurements.wire_resolution)
