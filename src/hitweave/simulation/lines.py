"""Layers of strips or wires: from the places where particles cross them to their measurements."""

import numpy as np
from numpy.random import Generator

from hitweave.detectors.description import Layer
from hitweave.detectors.detector import Detector
from hitweave.detectors.layers import BARREL, PLANE
from hitweave.events.collection import Array
from hitweave.events.schema import HIT_KINDS, SHAPE_COLUMNS
from hitweave.simulation.layers import POINT_HIT

_OWN = {name: dtype for name, dtype in SHAPE_COLUMNS.items() if name != "drift_time"}
MEASURED_HIT = np.dtype(
    [*((k, POINT_HIT[k]) for k in POINT_HIT.names or ()), *_OWN.items()], align=True
)
_SECTORS = 64  # flat modules round a barrel or a disc, so that a strip's axes tell nothing more
_Z = np.array([0.0, 0.0, 1.0])


def with_lines(rng: Generator, points: Array, detector: Detector) -> Array:
    """The same hits, with those on layers of strips or wires turned into such.

    Each point's `layer` must be the one that it was made on.
    """
    hits = np.zeros(len(points), MEASURED_HIT)
    hits[list(POINT_HIT.names or ())] = points
    for name in _OWN.keys() - {"kind"}:
        hits[name] = np.nan
    kept = np.ones(len(hits), bool)
    for row, layer in enumerate(detector.description.layers):
        if layer.kind != "point" and len(rows := np.flatnonzero(points["layer"] == row)):
            own, measure = hits[rows], _on_wires if layer.kind == "wire" else _on_strips
            own["kind"], own["sigma_u"] = HIT_KINDS.index(layer.kind), layer.resolution[0]
            own["size_v"] = -1
            kept[rows] = measure(rng, own, layer, detector.layers[row])
            hits[rows] = own
    return hits[kept]


def _crossings(hits: Array) -> Array:
    """Where each particle crossed, or where the noise lies."""
    return np.where(hits["particle_id"][:, None] > 0, _vectors(hits, "true_"), _vectors(hits, ""))


def _vectors(hits: Array, prefix: str) -> Array:
    return np.stack([hits[prefix + axis] for axis in "xyz"], 1)


def _store(hits: Array, prefix: str, vectors: Array) -> None:
    for k, axis in enumerate("xyz"):
        hits[prefix + axis] = vectors[..., k]


def _axes(record: np.void, azimuth: Array, stereo: float) -> tuple[Array, Array]:
    """A layer's u and v at these azimuths, with v turned towards u by the stereo angle."""
    outward = np.stack([np.cos(azimuth), np.sin(azimuth), np.zeros_like(azimuth)], 1)
    u, v = np.cross(_Z, outward), _Z if record["kind"] == BARREL else outward
    if record["kind"] == PLANE:
        u, v = record["u"], record["v"]
    return u * np.cos(stereo) - v * np.sin(stereo), v * np.cos(stereo) + u * np.sin(stereo)


def _on_strips(rng: Generator, hits: Array, layer: Layer, record: np.void) -> bool:
    """Change the hits in place, and say which of them are read out."""
    place, sector = _crossings(hits), 2 * np.pi / _SECTORS
    azimuth = sector * np.rint(np.arctan2(place[:, 1], place[:, 0]) / sector)
    u, v = _axes(record, azimuth, layer.stereo)
    along = np.vecdot(place - record["centre"], v)[:, None]
    place += v * (layer.length * np.rint(along / layer.length) - along)
    _store(hits, "", place + u * rng.normal(0.0, layer.resolution[0], (len(hits), 1)))
    _store(hits, "u", u)
    _store(hits, "v", v)
    hits["half_length"] = layer.length / 2
    return True


def _on_wires(rng: Generator, hits: Array, layer: Layer, record: np.void) -> Array:
    """Each crossing fires its nearest wire, and a wire gives only its shortest drift."""
    place, pitch = _crossings(hits), layer.pitch[0]
    if record["kind"] == BARREL:
        radius, level = record["radius"], (record["t_low"] + record["t_high"]) / 2
        n_wires = max(round(2 * np.pi * radius / pitch), 1)
        twist = np.arctan((place[:, 2] - level) * np.tan(layer.stereo) / radius)
        turns = (np.arctan2(place[:, 1], place[:, 0]) - twist) / (2 * np.pi)
        wire = np.rint(turns * n_wires - layer.offset) % n_wires
        azimuth = (wire + layer.offset) * (2 * np.pi / n_wires)
        v = _axes(record, azimuth, layer.stereo)[1]
        middle = np.stack([radius * np.cos(azimuth), radius * np.sin(azimuth), 0 * wire + level], 1)
        half_length = (record["t_high"] - level) / np.cos(layer.stereo)
    else:
        u, v = _axes(record, np.zeros(1), layer.stereo)
        wire = np.rint(np.vecdot(place - record["centre"], u) / pitch - layer.offset)
        middle = record["centre"] + np.outer((wire + layer.offset) * pitch, u)
        half_length = np.abs([np.cos(layer.stereo), np.sin(layer.stereo)]) @ [
            record["t_high"],
            record["s_high"],
        ]

    # Within a cell the track is taken as straight.
    across = np.cross(v, _vectors(hits, "true_p"))
    distance = np.vecdot(place - middle, across) / np.linalg.norm(across, axis=1)
    distance += rng.normal(0.0, layer.resolution[0], len(hits))
    noise = rng.uniform(0.0, pitch / 2, len(hits))
    hits["drift_distance"] = np.where(hits["particle_id"] > 0, np.abs(distance), noise)
    _store(hits, "", middle)
    _store(hits, "v", v)
    hits["half_length"], hits["size_u"] = half_length, -1
    order, kept = np.argsort(hits["drift_distance"]), np.zeros(len(hits), bool)
    kept[order[np.unique(wire[order], return_index=True)[1]]] = True
    return kept
