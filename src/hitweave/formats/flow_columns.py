"""The collections of particle flow, as columns of the event file."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pyarrow as pa

from hitweave.events.collection import Collection, offsets_of
from hitweave.events.flow import LABELS, SINGLE, STORED
from hitweave.formats.nested import as_array, as_lists, as_structs, has_fields, struct_rows
from hitweave.formats.rows import Rows
from hitweave.formats.stored import unknown_columns

# No user's own column would have all the fields of one of these.
_TELLING = ("cells", "helices", "clusters", "candidates", "targets")
# Each row's place as it was read. By it, fields that NumPy cannot hold follow their rows.
READ_AS = "_read_as"
_PLAIN = (pa.types.is_integer, pa.types.is_floating, pa.types.is_boolean)


def has_flow(schema: pa.Schema) -> bool:
    """Otherwise columns such as `jets`, and a hit's `energy`, are the user's own."""
    return any(has_fields(schema, name, STORED[name]) for name in _TELLING)


def read_flow(rows: Rows, name: str) -> tuple[Collection, pa.Table]:
    """The collection, with any further plain numbers, and all further fields as they are."""
    if name in SINGLE:
        column = rows.column(name)
        rows = replace(rows, table=pa.table({name: as_lists(np.arange(len(column) + 1), column)}))
    items = struct_rows(rows, name)
    schema = STORED[name] | {k: dtype for k, dtype in LABELS.items() if k in items}
    columns = {k: items.numbers(k, dtype) for k, dtype in schema.items()}
    others = unknown_columns(items.table, schema)
    for field in others.schema:
        column = others[field.name]
        if any(is_kind(field.type) for is_kind in _PLAIN) and not column.null_count:
            columns[field.name] = np.array(column)
    if others.num_columns:
        columns[READ_AS] = np.arange(len(items))
    return Collection(items.offsets, columns), others


def flow_column(name: str, flow: Mapping[str, Collection], others: pa.Table | None) -> pa.Array:
    """`others` is what `read_flow` gave. A collection that a stage made anew takes none of it."""
    rows, schema = flow[name], STORED[name] | LABELS
    own = {k: as_array(v, schema.get(k, v.dtype.type)) for k, v in rows.columns.items()}
    columns = {k: own[k] for k in schema if k in own}
    if own.pop(READ_AS, None) is not None and others is not None:
        taken = others.take(rows[READ_AS])
        columns |= {k: taken[k].combine_chunks() for k in taken.column_names}
    columns |= own
    if name == "candidates" and "candidate" in flow.get("clusters", ()):
        columns["cluster_ids"] = _clusters_behind(rows, flow["clusters"])
    structs = as_structs(rows.offsets, columns)
    return structs.flatten() if name in SINGLE else structs


def _clusters_behind(candidates: Collection, clusters: Collection) -> pa.Array:
    owned = np.flatnonzero(clusters["candidate"] >= 0)
    owner = (candidates.offsets[clusters.group] + clusters["candidate"])[owned]
    ids = clusters["cluster_id"][owned[np.argsort(owner, kind="stable")]]
    counts = np.bincount(owner, minlength=len(candidates))
    return as_lists(offsets_of(counts), as_array(ids, np.int64))
