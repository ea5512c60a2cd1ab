"""A user's own particles, as a flat table or as a list for each event."""

from typing import Any

import numpy as np
import pyarrow as pa

from hitweave.errors import InputError
from hitweave.events.collection import Array, Collection, offsets_of
from hitweave.formats.frames import as_table
from hitweave.formats.nested import flat_fields, is_list, lengths_of, results
from hitweave.formats.rows import Rows, event_ids
from hitweave.formats.table import Table, memory_table

_CARTESIAN, _POLAR = ("px", "py", "pz"), ("pt", "eta", "phi")
_AT_PERIGEE = tuple(f"perigee_{name}" for name in _CARTESIAN)
_FOURTH = {"energy": ("energy", "E", "e"), "mass": ("mass", "M", "m")}


def particle_table(given: Any) -> Table:
    """Anything with named columns, or rows of px, py, pz and energy."""
    if isinstance(given, np.ndarray) and not given.dtype.names:
        if given.shape[1:] != (4,):
            raise InputError("An array of particles needs a row of px, py, pz, energy for each.")
        given = dict(zip((*_CARTESIAN, "energy"), given.T, strict=True))
    return memory_table(as_table(given))


def has_momenta(table: Table) -> bool:
    """Whether its rows are particles or lists of them, and not hits or whole events."""
    names = table.schema.names
    if names == ["hits"] and is_list(kind := table.schema.field(0).type):  # an awkward array's
        names = getattr(kind.value_type, "names", ())
    return "px" in names or "pt" in names


def read_momenta(table: Table) -> tuple[pa.Table, Collection]:
    """What names each event, and the particles. `number` is each one's place in the input.

    That is its row in a flat table, and otherwise its place in its event's list.
    """
    whole = pa.concat_tables([table.schema.empty_table(), *table.chunks(table.schema.names)])
    whole = whole.combine_chunks()
    first = next(name for name in ("px", "pt", "hits") if name in table)
    read = _from_lists if is_list(table.schema.field(first).type) else _from_rows
    keys, rows, number = read(table, whole, first)
    three = next((own for own in (_AT_PERIGEE, _CARTESIAN, _POLAR) if own[0] in rows), _POLAR)
    names = {name: name for name in (*three, *filter(rows.__contains__, ("pileup", "ispu")))}
    names |= {
        k: name for k, spellings in _FOURTH.items() for name in spellings[::-1] if name in rows
    }
    for name in three:
        rows.require(name)
    columns = {ours: results(rows, name, np.float64) for ours, name in names.items()}
    for name in columns.keys() & {"energy", "pt"}:
        rows.refuse(columns[name] < 0, names[name], "has {}, which is negative")
    return keys, Collection(rows.offsets, {**columns, "number": number})


def _from_rows(table: Table, whole: pa.Table, _: str) -> tuple[pa.Table, Rows, Array]:
    """Without an `event_id`, all rows are one event."""
    ids = np.zeros(len(whole), np.int64)
    if "event_id" in table:
        ids = event_ids(table.path, whole, "event_id", 0)
    source = np.zeros(len(whole), np.int64)
    if "source" in table and "event_id" in table:
        coded = whole["source"].cast(pa.string()).fill_null("").combine_chunks().dictionary_encode()
        source = coded.indices.to_numpy()
    order = np.lexsort([ids, source])
    is_new = (np.diff(ids[order]) != 0) | (np.diff(source[order]) != 0)
    starts = np.flatnonzero(np.append(True, is_new))[: len(whole)]
    keys = {"event_id": ids[order[starts]]}
    if "source" in table and "event_id" in table:
        keys = {"source": whole["source"].take(order[starts]), **keys}
    rows = Rows(table.path, whole.take(order), keys["event_id"], np.append(starts, len(whole)))
    return pa.table(keys), rows, order


def _from_lists(table: Table, whole: pa.Table, first: str) -> tuple[pa.Table, Rows, Array]:
    lists = {f.name: whole[f.name].combine_chunks() for f in whole.schema if is_list(f.type)}
    counts = lengths_of(lists[first])
    columns = {k: v.flatten() for k, v in lists.items() if np.array_equal(lengths_of(v), counts)}
    ids = np.arange(len(whole))
    if "event_id" in table and "event_id" not in lists:
        ids = event_ids(table.path, whole, "event_id", 0)
    items = pa.table(flat_fields(columns[first]) if first == "hits" else columns)
    rows = Rows(table.path, items, ids, offsets_of(counts))
    return pa.table({"event_id": ids}), rows, Collection(rows.offsets, {}).place
