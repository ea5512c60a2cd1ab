"""The columns by which a hit describes itself: its kind, axes, errors, drift and time."""

from collections.abc import Container
from contextlib import suppress

import numpy as np
import pyarrow as pa

from hitweave.errors import InputError
from hitweave.events.collection import Array
from hitweave.events.schema import HIT_KINDS, SHAPE_COLUMNS, SIGNAL_COLUMNS, STRIP, WIRE
from hitweave.formats.rows import Rows

_MOST_SKEW = 0.05  # the cosine between u and v: room for rounding, but not for a stereo angle
_VERTEX = ("vx", "vy", "vz")


def describes_its_hits(columns: Container[str]) -> bool:
    """Whether a table gives its hits axes or errors of their own."""
    return "sigma_u" in columns or "ux" in columns or ("kind" in columns and "vx" in columns)


def read_measurements(rows: Rows) -> dict[str, Array]:
    """Those of the columns that the table has, with NaN or -1 where a hit has no value."""
    has_kinds = "kind" in rows and _names_kinds(rows)
    not_measured = _of_particles(rows, has_kinds)
    columns = {
        name: _given(rows, name, dtype)
        for name, dtype in SHAPE_COLUMNS.items()
        if name in rows and name not in ("kind", *not_measured)
    }
    if has_kinds:
        columns["kind"] = rows.choices("kind", {k: i for i, k in enumerate(HIT_KINDS)}, "point")
    if columns:
        _check(rows, columns)
    for name, dtype in SIGNAL_COLUMNS.items():
        if name in rows and name not in not_measured:
            with suppress(InputError):  # a date or a module's name is carried along unread
                columns[name] = _given(rows, name, dtype)
    return columns


def _names_kinds(rows: Rows) -> bool:
    """A table of plain points may have a `kind` of its own, such as signal or noise."""
    if pa.types.is_nested(rows.column("kind").type):
        return False
    words = {str(word).strip().lower() for word in rows.column("kind").unique().to_pylist()}
    has_lines = any(name in rows for name in ("ux", "drift_distance", "drift_time"))
    return has_lines or not words.isdisjoint(HIT_KINDS)


def _of_particles(rows: Rows, has_kinds: bool) -> tuple[str, ...]:
    """Some tables repeat a particle's charge and vertex on its hits, and a finder sees no truth."""
    has_axes = "ux" in rows or has_kinds
    return (*(() if has_axes else _VERTEX), *(("charge",) if "px" in rows else ()))


def _given(rows: Rows, name: str, dtype: type) -> Array:
    return rows.numbers(name, dtype, rows.parse(name)[1])


def _check(rows: Rows, columns: dict[str, Array]) -> None:
    absent = np.full(len(rows), np.nan)
    kind = columns.get("kind", absent)
    on_strip, on_wire = kind == STRIP, kind == WIRE
    u, v = (np.array([columns.get(axis + k, absent) for k in "xyz"]) for axis in "uv")
    has_axes = ~on_wire & (on_strip | np.isfinite([*u, *v]).any(axis=0))
    for axis, vector, needed in (("u", u, has_axes), ("v", v, has_axes | on_wire)):
        for k, values in zip("xyz", vector, strict=True):
            problem = "has no value, but a wire needs v, and a strip or a point's axes both u and v"
            rows.refuse(needed & np.isnan(values), axis + k, problem)
        rows.refuse(needed & ~vector.any(axis=0), axis + "x", f"has {{}}, and {axis} has no length")
    skewed = np.vecdot(u.T, v.T) ** 2 > _MOST_SKEW**2 * np.vecdot(u.T, u.T) * np.vecdot(v.T, v.T)
    rows.refuse(has_axes & skewed, "ux", "has {}, and u is not perpendicular to v")

    for name, used in (
        ("sigma_u", True),
        ("sigma_v", ~on_strip & ~on_wire),
        ("half_length", on_strip | on_wire),
    ):
        rows.refuse(used & (columns.get(name, absent) <= 0), name, "has {}, which is not positive")
    distance = columns.get("drift_distance", absent)
    rows.refuse(on_wire & (distance < 0), "drift_distance", "has {}, but it is unsigned")
    said = np.isfinite([distance, *(columns.get(k, absent) for k in ("drift_time", "sigma_u"))])
    problem = "has no value, and neither has drift_time or, for a wire without drift, sigma_u"
    rows.refuse(on_wire & ~said.any(axis=0), "drift_distance", problem)
