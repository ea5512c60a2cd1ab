"""Results other than tracks and particle flow, as columns of the event file.

Each is a collection in `Events.flow`, grouped by event. A list of any length in each of its rows is
a second collection there, named by `list_name`. That has a row for each item, with its `value` and
the `row` that owns it, which counts within the event and never falls.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa

from hitweave.events.collection import Collection, offsets_of
from hitweave.events.flow import MOMENTUM
from hitweave.events.hypotheses import DEDX_COLUMNS, further_fits, prefixed
from hitweave.events.schema import TRACK_EXTRAS, TRACKS
from hitweave.formats.nested import (
    as_array,
    as_column,
    as_lists,
    as_structs,
    has_fields,
    result_lists,
    results,
    struct_rows,
)
from hitweave.formats.rows import Rows


@dataclass(frozen=True)
class Layout:
    columns: Mapping[str, Any]  # their types; `(np.float64, 9)` gives nine numbers a row
    lists: Mapping[str, type] = field(default_factory=dict)


def _floats(*names: str) -> dict[str, Any]:
    return dict.fromkeys(names, np.float64)


_VERTEX = _floats(*"xyz") | {"covariance": (np.float64, 9)} | _floats("chi2", "ndf")
# Outputs hold these, later commands read them, and a new reconstruction removes them.
COLLECTIONS: dict[str, Layout] = {
    "jets": Layout(MOMENTUM, {"constituents": np.int64}),
    "vertices": Layout(
        _VERTEX | _floats("sum_pt2", "time", "sigma_t"),
        {"track_id": np.int64, "track_weight": np.float64},
    ),
    "decays": Layout(
        {"pdg": np.int64}
        | _floats("mass", "mass_error", "px", "py", "pz")
        | _VERTEX
        | {"vertex": np.int64}
        | _floats("flight", "flight_error", "cos_pointing"),
        {"track_id": np.int64} | _floats("track_px", "track_py", "track_pz"),
    ),
    # Where each track crosses each plane under test, and the nearest hit there.
    "intercepts": Layout(
        dict.fromkeys(("track_id", "layer"), np.int64)
        | _floats(*"xyz", "u", "v", "sigma_u", "sigma_v")
        | {"hit_id": np.int64}
        | _floats("residual_u", "residual_v")
    ),
}
# What tracks may have beside the columns of `events/schema.py`.
FURTHER_TRACK_COLUMNS: dict[str, Any] = {
    **_floats(*TRACK_EXTRAS),
    "last_covariance": (np.float64, 25),
    **_floats("d0", "z0", "phi0", "tan_lambda", "q_over_pt"),
    "perigee_covariance": (np.float64, 25),
    **_floats("perigee_px", "perigee_py", "perigee_pz"),
    **_floats("reference_x", "reference_y", "reference_z"),
    "particle_id": np.int64,  # the true particle that it matches
    "holes": np.int32,
    **_floats("time", "sigma_t"),
    **_floats(*DEDX_COLUMNS),
}


def further_track_columns(names: Iterable[str]) -> dict[str, Any]:
    """The types of those among these names, with the columns of fits with further masses."""
    present, types = {*names}, dict(FURTHER_TRACK_COLUMNS)
    of_a_fit = TRACKS | {"covariance": (np.float64, 25)} | FURTHER_TRACK_COLUMNS
    for fit in sorted(further_fits(present)):
        types |= prefixed(fit, of_a_fit)
    return {name: dtype for name, dtype in types.items() if name in present}


def list_name(collection: str, column: str) -> str:
    return f"{collection}.{column}"


def is_result(name: str) -> bool:
    """Whether this entry of `Events.flow` is one of `COLLECTIONS`, or a list of one."""
    return name.partition(".")[0] in COLLECTIONS


def read_collections(rows: Rows) -> dict[str, Collection]:
    """A column with such a name and other fields is the user's own."""
    found = {}
    for name, layout in COLLECTIONS.items():
        if not has_fields(rows.table.schema, name, [*layout.columns, *layout.lists], only=True):
            continue
        items = struct_rows(rows, name)
        columns = {k: results(items, k, dtype) for k, dtype in layout.columns.items()}
        found[name] = own = Collection(items.offsets, columns)
        for column, dtype in layout.lists.items():
            offsets, values = result_lists(items, column, dtype)
            listed = {"row": np.repeat(own.place, np.diff(offsets)), "value": values}
            found[list_name(name, column)] = Collection(offsets[own.offsets], listed)
    return found


def collection_columns(flow: Mapping[str, Collection]) -> dict[str, pa.Array]:
    """Jets without constituents, as release 0.1.0 wrote them, are left to `flow_columns.py`."""
    return {name: _column(name, flow) for name in COLLECTIONS if _is_whole(name, flow)}


def _is_whole(name: str, flow: Mapping[str, Collection]) -> bool:
    return name in flow and all(list_name(name, k) in flow for k in COLLECTIONS[name].lists)


def _column(name: str, flow: Mapping[str, Collection]) -> pa.Array:
    rows, layout = flow[name], COLLECTIONS[name]
    columns = {k: as_column(rows[k], dtype) for k, dtype in layout.columns.items()}
    for column, dtype in layout.lists.items():
        items = flow[list_name(name, column)]
        counts = np.bincount(rows.offsets[items.group] + items["row"], minlength=len(rows))
        columns[column] = as_lists(offsets_of(counts), as_array(items["value"], dtype))
    return as_structs(rows.offsets, columns)
