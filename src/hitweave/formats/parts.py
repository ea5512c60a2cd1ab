"""Put an event together from its files: points, cells, truth and particles."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from hitweave.events.collection import Array, Collection
from hitweave.formats.points import MAX_POINTS
from hitweave.formats.rows import Rows, find_rows
from hitweave.formats.text import read_numbers

POINTS = {"hit_id": np.int64, **dict.fromkeys("xyz", np.float64)}
KINEMATICS = dict.fromkeys(("charge", "vx", "vy", "vz", "px", "py", "pz"), np.float64)

_CELLS = {**dict.fromkeys(("hit_id", "ch0", "ch1"), np.int64), "value": np.float64}
_MAX_CELLS = 5_000_000


def read_part(
    path: Path,
    event_id: int,
    columns: Mapping[str, Any],
    spelling: Mapping[str, str],
    limit: int = MAX_POINTS,
) -> Rows:
    """Those of the columns that the file has. It must have the first."""
    types = {spelling.get(name, name): dtype for name, dtype in columns.items()}
    table = read_numbers(path, types, limit)
    return Rows(path, table, np.array([event_id]), np.array([0, len(table)]), spelling)


def rows_among(rows: Rows, ids: Array, hits: Collection) -> Array:
    """The hit that each row speaks of, or -1: a user may have cut the hits and not the rest."""
    found = find_rows(rows.group, ids, hits.group, hits["hit_id"])
    if len(hits) and (found < 0).all():
        rows.refuse(found < 0, "hit_id", "has {}, and no id of a hit of this event")
    return found


def with_truth(hits: Collection, rows: Rows, ids: Array, truth: Mapping[str, Array]) -> Collection:
    """A hit that the rows leave out has particle -1, unknown, and no weight."""
    if np.array_equal(ids, hits["hit_id"]):
        return hits.with_columns(**truth)
    found, columns = rows_among(rows, ids, hits), {}
    for name, values in truth.items():
        columns[name] = np.full(len(hits), -1 if name == "particle_id" else 0, values.dtype)
        columns[name][found[found >= 0]] = values[found >= 0]
    return hits.with_columns(**columns)


def with_sizes(
    hits: Collection, path: Path, event_id: int, spelling: Mapping[str, str]
) -> Collection:
    """Each cluster's extent in cells, along both axes of its module, and its charge."""
    rows = read_part(path, event_id, _CELLS, spelling, _MAX_CELLS)
    # The spare last slot takes the cells of no hit.
    found, sizes = rows_among(rows, rows.numbers("hit_id", np.int64), hits), {}
    for name, channel in (("size_u", "ch0"), ("size_v", "ch1")):
        values = rows.numbers(channel, np.int32)
        rows.refuse(values < 0, channel, "has {}, which is negative")
        low = np.full(len(hits) + 1, np.iinfo(np.int32).max, np.int32)
        high = np.full(len(hits) + 1, -1, np.int32)
        np.minimum.at(low, found, values)
        np.maximum.at(high, found, values)
        sizes[name] = np.where(high < 0, -1, high - low + 1)[:-1]
    if "value" in rows:
        values, given = rows.parse("value")
        values = np.where(given, values, np.nan)
        # Cells that all read 1 have a binary readout, which measures no charge.
        total, analogue = (
            np.bincount(found + 1, v, len(hits) + 1)[1:] for v in (values, values != 1)
        )
        sizes["charge"] = np.where(analogue > 0, total, np.nan)
    return hits.with_columns(**sizes)
