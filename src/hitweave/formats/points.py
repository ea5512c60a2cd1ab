"""Hits that have their position in a file's rows. Their layers come from that position alone."""

from collections.abc import Container
from itertools import combinations

import numpy as np

from hitweave.detectors.detector import Detector
from hitweave.detectors.layers import nearest_layer
from hitweave.detectors.reduced import Reduced
from hitweave.errors import InputError
from hitweave.events.collection import Array, Collection
from hitweave.events.hit_kinds import bare_points, is_line
from hitweave.events.schema import POINT, SIZE_COLUMNS, STRIP, WIRE
from hitweave.formats.geometry_check import check_on_layers
from hitweave.formats.measurement_table import describes_its_hits, read_measurements
from hitweave.formats.reduced_geometry_check import check_reduced, nearest_shell
from hitweave.formats.rows import Rows, is_valid

MAX_POINTS = 999_999  # in one event
_FARTHEST = 1e9  # mm; squares and differences of coordinates stay finite


def takes_points(detector: Detector | None) -> bool:
    return detector is None or not detector.has_channels


def names_wires_or_strips(columns: Container[str]) -> bool:
    """Whether hits are given by their channels, which only a description can place."""
    named = any(name in columns for name in ("wire", "tdc", "ladder", "cluster_u"))
    return named and not describes_its_hits(columns)


def has_plain_points(columns: Container[str]) -> bool:
    return any(axis in columns for axis in "xyz") and not names_wires_or_strips(columns)


def read_points(rows: Rows, detector: Detector | None) -> Collection:
    """With no detector, every point is on layer -1."""
    channels = [rows.column(name) for name in ("wire", "cluster_u") if name in rows]
    if names_wires_or_strips(rows) and any(is_valid(column).any() for column in channels):
        reader = f"the detector '{detector.name}'" if detector else "a detector with no description"
        raise InputError(
            f"{rows.path} holds wire or strip hits, as Belle II's files do,"
            f" but {reader} takes only space points."
        )
    x, y, z = (coordinate(rows, axis) for axis in "xyz")
    columns = point_columns(rows, x, y, z) | read_measurements(rows) | read_truth(rows)
    if detector is not None and detector.reduced:
        lines = is_line(Collection(rows.offsets, columns))
        rows.refuse(lines, "kind", "has '{}', but a reduced detector has only points")
        columns["layer"] = _reduced_layers(rows, detector.reduced, x, y, z)
        check_reduced(rows, Collection(rows.offsets, columns), detector)
    elif detector is not None and len(detector.layers):
        columns["layer"] = layers_of(Collection(rows.offsets, columns), detector)
        check_on_layers(rows, bare_points(Collection(rows.offsets, columns)), detector)
    return Collection(rows.offsets, columns)


def layers_of(hits: Collection, detector: Detector) -> Array:
    """Each hit's, or -1. The two sides of a plane of strips differ only in their strips' angle."""
    layers, described = detector.layers, detector.description.layers
    layer = nearest_layer(layers, *(hits[axis] for axis in "xyz"))
    if "kind" not in hits:
        return layer
    layer[hits["kind"] == WIRE] = -1
    sides = [k for k, one in enumerate(described) if one.kind == "strip" and one.centre]
    for a, b in combinations(sides, 2):
        if (described[a].centre, described[a].normal) == (described[b].centre, described[b].normal):
            rows = np.flatnonzero(np.isin(layer, (a, b)) & (hits["kind"] == STRIP))
            along = np.column_stack([hits.columns.get("v" + k, hits[k])[rows] for k in "xyz"])
            first, second = (
                abs(np.vecdot(along, np.cos(stereo) * own["v"] + np.sin(stereo) * own["u"]))
                for own, stereo in ((layers[k], described[k].stereo) for k in (a, b))
            )
            layer[rows] = np.where(first >= second, a, b)
    return layer


def point_columns(rows: Rows, x: Array, y: Array, z: Array) -> dict[str, Array]:
    return {
        "hit_id": rows.ids("hit_id"),
        "subdetector": np.full(len(rows), POINT, np.int8),
        "layer": np.full(len(rows), -1, np.int32),
        **{"x": x, "y": y, "z": z},
        **{name: _size(rows, name) for name in SIZE_COLUMNS},
    }


def _reduced_layers(rows: Rows, reduced: Reduced, x: Array, y: Array, z: Array) -> Array:
    """Smearing may carry a hit towards another layer, so here the file's word counts."""
    if "layer" not in rows:
        return nearest_shell(reduced, x, y, z)
    layer = rows.numbers("layer", np.int32)
    missing = (layer < 0) | (layer >= len(reduced.shells))
    rows.refuse(missing, "layer", "has {}, which is no layer of the detector")
    return layer


def read_truth(rows: Rows) -> dict[str, Array]:
    """What the rows know of each hit's particle, and of its weight in the TrackML score."""
    if "particle_id" not in rows:
        return {}
    truth = {"particle_id": rows.numbers("particle_id", np.int64)}
    if "weight" in rows:
        truth["weight"] = rows.numbers("weight", np.float64)
        rows.refuse(truth["weight"] < 0, "weight", "has {}, which is negative")
    return truth


def coordinate(rows: Rows, axis: str) -> Array:
    values = rows.numbers(axis, np.float64)
    rows.refuse(np.abs(values) > _FARTHEST, axis, "has {}, which is no position in mm")
    return values


def _size(rows: Rows, name: str) -> Array:
    if name not in rows:
        return np.full(len(rows), -1, np.int32)
    size = rows.numbers(name, np.int32, rows.parse(name)[1])
    rows.refuse((size < 1) & (size != -1), name, "has {}, which is no number of cells")
    return size
