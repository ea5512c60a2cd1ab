"""ACTS's measurements as a measurement table, with the help of its table of surfaces."""

from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from hitweave.errors import InputError
from hitweave.events.collection import Array
from hitweave.formats.folder import SURFACES, surfaces_file
from hitweave.formats.rows import Rows, find_rows
from hitweave.formats.text import column_names, read_numbers

_MEASURED = dict.fromkeys(("local0", "local1", "var_local0", "var_local1"), np.float64)
LOCAL = {"geometry_id": np.int64, "local_key": np.str_, **_MEASURED}
_BITS = np.array([2, 4])  # of `local_key`, for local0 and local1
_NEEDS = f"needs the {SURFACES[0]} of ACTS's CsvTrackingGeometryWriter in its folder"

# A surface's centre, and its two local axes.
_PLACEMENT = [name for axis in "xyz" for name in (f"c{axis}", f"rot_{axis}u", f"rot_{axis}v")]
# ACTS's `bounds_type` of a diamond, ellipse, rectangle, trapezoid, triangle and polygon.
_PLANES = (2, 4, 6, 7, 8, 10)
_RECTANGLE, _TRAPEZOID = 6, 7
_BOUNDS = [f"bound_param{i}" for i in range(4)]
_MAX_SURFACES = 1_000_000


class Surfaces(NamedTuple):
    ids: Array
    is_plane: Array
    placement: Array  # by x, y and z; by centre, first axis and second axis; and by surface
    half_sizes: Array  # along the two axes, by surface; NaN if the bounds are not known


def as_measurement_table(rows: Rows, has_modules: bool) -> Rows:
    """With the global position and, where the sensors' axes are known, what each hit measures.

    The simulated hits' positions are truth, so they cannot stand in. Variances without their axes
    would mislead, as a layer knows only roughly how its modules are turned.
    """
    measures, surfaces = _measured_axes(rows), _surfaces_beside(rows.path)
    is_point = measures[0] & measures[1]
    if surfaces is not None:
        return _on_surfaces(rows, measures, surfaces)
    if "x" not in rows:
        raise InputError(f"{rows.path} has no global_x, global_y and global_z, so it {_NEEDS}.")
    rows.refuse(~is_point, "local_key", f"says that one coordinate was measured, which {_NEEDS}")
    return _appended(rows, _sigmas(rows, measures, is_point) if has_modules else {})


def _measured_axes(rows: Rows) -> Array:
    """Whether each hit measures local0, and local1. ACTS writes these bits as one character."""
    if "local_key" not in rows:
        return np.ones((2, len(rows)), bool)
    coded = rows.column("local_key").fill_null("").dictionary_encode()
    codes = [
        int(key) if key.isdecimal() else ord(key) if len(key) == 1 else _BITS.sum()
        for key in coded.dictionary.to_pylist()
    ]
    measures = np.array(codes, np.int64)[coded.indices.to_numpy()] & _BITS[:, None] != 0
    rows.refuse(~measures.any(axis=0), "local_key", "says that no position was measured")
    return np.asarray(measures)


def _on_surfaces(rows: Rows, measures: Array, surfaces: Surfaces) -> Rows:
    own, is_point = rows.numbers("geometry_id", np.int64), measures.all(axis=0)
    surface = find_rows(np.zeros_like(own), own, np.zeros_like(surfaces.ids), surfaces.ids)
    needed = ~is_point | ("x" not in rows)
    rows.refuse(
        needed & (surface < 0), "geometry_id", f"has {{}}, which {SURFACES[0]} does not list"
    )
    on_plane = (surface >= 0) & surfaces.is_plane[surface]
    problem = (
        "has {}, a surface that is no plane, so it needs points with global_x, global_y, global_z"
    )
    rows.refuse(needed & ~on_plane, "geometry_id", problem)

    centre, first, second = np.where(on_plane, surfaces.placement[..., surface], np.nan).swapaxes(
        0, 1
    )
    local = [
        np.where(measures[i], rows.numbers(f"local{i}", np.float64, measures[i]), 0)
        for i in range(2)
    ]
    place = centre + first * local[0] + second * local[1]
    if "x" in rows:
        place = np.where(is_point, [rows.numbers(axis, np.float64) for axis in "xyz"], place)
    u, v = np.where(measures[0], [first, second], [second, first])
    half_sizes = surfaces.half_sizes[:, surface]
    columns = {
        "kind": np.where(is_point, "point", "strip"),
        "half_length": np.select([is_point, measures[0]], [np.nan, half_sizes[1]], half_sizes[0]),
    }
    for prefix, vector in (("global_", place), ("u", u), ("v", v)):
        columns |= {prefix + axis: values for axis, values in zip("xyz", vector, strict=True)}
    return _appended(rows, columns | _sigmas(rows, measures, on_plane))


def _sigmas(rows: Rows, measures: Array, used: Array) -> dict[str, Array]:
    """Along u and v. A variance of 0 is none."""
    if "var_local0" not in rows:
        return {}
    variances = np.array(
        [rows.numbers(f"var_local{i}", np.float64, measures[i] & used) for i in range(2)]
    )
    first, second = np.sqrt(np.where(variances > 0, variances, np.nan))
    return {
        "sigma_u": np.where(measures[0], first, second),
        "sigma_v": np.where(measures[0], second, np.nan),
    }


def _appended(rows: Rows, columns: dict[str, Array]) -> Rows:
    table = rows.table.drop_columns([k for k in columns if k in rows.table.column_names])
    for name, values in columns.items():
        table = table.append_column(name, pa.array(values))
    return replace(rows, table=table)


def _surfaces_beside(measurements: Path) -> Surfaces | None:
    path = surfaces_file(measurements.parent)
    return None if path is None else _surfaces(path, path.stat().st_ctime_ns)


@lru_cache(maxsize=2)  # every event of a folder asks
def _surfaces(path: Path, changed: int) -> Surfaces | None:
    if not column_names(path, ["geometry_id"]):  # TrackML's file has the same name
        return None
    integers = dict.fromkeys(("geometry_id", "bounds_type"), np.int64)
    floats = dict.fromkeys((*_PLACEMENT, *_BOUNDS), np.float64)
    table = read_numbers(path, integers | floats, _MAX_SURFACES)
    rows = Rows(path, table, np.zeros(0, np.int64), np.zeros(0, np.int64))
    ids, shape = (rows.numbers(name, np.int64) for name in integers)
    placement = np.array([rows.numbers(name, np.float64) for name in _PLACEMENT])
    # A rectangle lists two corners, and a trapezoid its two half widths and its half length.
    is_known = np.isin(shape, (_RECTANGLE, _TRAPEZOID)) & (_BOUNDS[-1] in rows)
    a, b, c, d = (rows.numbers(name, np.float64, is_known) for name in _BOUNDS)
    half_sizes = np.where(shape == _RECTANGLE, [np.fmax(-a, c), np.fmax(-b, d)], [np.fmax(a, b), c])
    return Surfaces(ids, np.isin(shape, _PLANES), placement.reshape(3, 3, len(ids)), half_sizes)
