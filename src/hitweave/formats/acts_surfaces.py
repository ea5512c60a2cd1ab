"""Global positions of ACTS's measurements, for files that have only the local ones."""

from dataclasses import replace
from functools import lru_cache
from pathlib import Path

import numpy as np
import pyarrow as pa

from hitweave.errors import InputError
from hitweave.events.collection import Array
from hitweave.formats.folder import SURFACES, surfaces_file
from hitweave.formats.rows import Rows, find_rows
from hitweave.formats.text import read_numbers

LOCAL = {"geometry_id": np.int64, "local0": np.float64, "local1": np.float64}

# A surface's centre, and its two local axes.
_PLACEMENT = [name for axis in "xyz" for name in (f"c{axis}", f"rot_{axis}u", f"rot_{axis}v")]
# ACTS's `bounds_type` of a diamond, ellipse, rectangle, trapezoid, triangle and polygon.
_PLANES = (2, 4, 6, 7, 8, 10)
_MAX_SURFACES = 1_000_000


def with_global_positions(rows: Rows) -> Rows:
    """The simulated hits' positions are truth, so they cannot stand in."""
    if (path := surfaces_file(rows.path.parent)) is None:
        raise InputError(
            f"{rows.path} has no global_x, global_y and global_z, so it needs the {SURFACES[0]}"
            " of ACTS's CsvTrackingGeometryWriter in its folder."
        )
    ids, is_plane, placement = _surfaces(path, path.stat().st_ctime_ns)
    own = rows.numbers("geometry_id", np.int64)
    surface = find_rows(np.zeros_like(own), own, np.zeros_like(ids), ids)
    rows.refuse(surface < 0, "geometry_id", f"has {{}}, which {path.name} does not list")
    problem = "has {}, a surface that is no plane, so the file needs global_x, global_y, global_z"
    rows.refuse(~is_plane[surface], "geometry_id", problem)
    local = [np.ones(len(rows)), *(rows.numbers(f"local{i}", np.float64) for i in range(2))]
    table = rows.table
    for axis, values in zip(
        "xyz", np.einsum("ijn,jn->in", placement[..., surface], local), strict=True
    ):
        table = table.append_column(f"global_{axis}", pa.array(values))
    return replace(rows, table=table)


@lru_cache(maxsize=2)  # every event of a folder asks
def _surfaces(path: Path, changed: int) -> tuple[Array, Array, Array]:
    integers = dict.fromkeys(("geometry_id", "bounds_type"), np.int64)
    table = read_numbers(path, integers | dict.fromkeys(_PLACEMENT, np.float64), _MAX_SURFACES)
    rows = Rows(path, table, np.zeros(0, np.int64), np.zeros(0, np.int64))
    ids, bounds = (rows.numbers(name, np.int64) for name in integers)
    placement = np.array([rows.numbers(name, np.float64) for name in _PLACEMENT])
    return ids, np.isin(bounds, _PLANES), placement.reshape(3, 3, len(ids))
