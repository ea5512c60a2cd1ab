"""Hits that are held in memory, in any of the usual shapes, as a table that the readers take."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from hitweave.errors import InputError
from hitweave.events.collection import Collection, offsets_of
from hitweave.formats.flat import read_flat
from hitweave.formats.frames import as_table, has_own_labels, is_table
from hitweave.formats.nested import flat_fields, is_list, lengths_of
from hitweave.formats.registry import format_of
from hitweave.formats.rows import event_ids
from hitweave.formats.table import Table, memory_table

_OF_A_HIT = ("hit_id", "x", "wire")  # every table of hits has one of these columns
_EVENT_TRUTH = ("event_id", "particles")
_PARTICLES = "<particles>"


def in_memory(item: Any) -> Table:
    """A flat table, an event file's table, lists of hits for each event, or hits with particles."""
    hits = item["hits"] if is_pair(item) else item
    return replace(_opened(item), frame=hits if has_own_labels(hits) else None)


def _opened(item: Any) -> Table:
    if is_pair(item):
        if others := item.keys() - {"hits", "particles"}:
            raise InputError(
                f"Beside 'hits', a dict may hold 'particles', and not '{min(others)}'."
            )
        hits, particles = _opened(item["hits"]), item.get("particles")
        return hits if particles is None else with_particles(hits, _opened(particles))
    table = as_table(item)
    if "hits" in table.schema.names and "source" in table.schema.names:
        return memory_table(table)
    if "particles" in table.schema.names and _lists_of(table, "hits"):
        truth = _flattened(table.select([k for k in table.schema.names if k in _EVENT_TRUTH]))
        return with_particles(_flattened(table.drop_columns("particles")), truth)
    is_jagged = any(_lists_of(table, name) for name in ("hits", "px", *_OF_A_HIT))
    return _flattened(table) if is_jagged else memory_table(table)


def is_pair(item: Any) -> bool:
    return isinstance(item, Mapping) and is_table(item.get("hits"))


def is_particles(table: Table) -> bool:
    return "particle_id" in table and "px" in table and not any(k in table for k in _OF_A_HIT)


def with_particles(hits: Table, particles: Table) -> Table:
    if hits.particles is not None or format_of(hits).read is not read_flat:
        raise InputError("A table of particles goes with one flat table of hits.")
    return replace(hits, particles=replace(particles, path=particles.path.with_name(_PARTICLES)))


def _lists_of(table: pa.Table, name: str) -> bool:
    return table.schema.names.count(name) == 1 and is_list(table.schema.field(name).type)


def _flattened(table: pa.Table) -> Table:
    """From a row for each event. An event's own values are repeated on its hits.

    Events without ids are numbered from 0, and so are the hits of each.
    """
    lists = {k: table[k].combine_chunks() for k in table.schema.names if _lists_of(table, k)}
    first = next((k for k in ("hits", *_OF_A_HIT) if k in lists), next(iter(lists), None))
    if first is None:
        raise InputError("<table>: column 'particles' does not hold lists.")
    rows = Collection(offsets_of(lengths_of(lists[first])), {})
    columns = {"event_id": pa.array(rows.group)}
    columns |= {k: table[k].take(rows.group) for k in table.schema.names if k not in lists}
    for name, column in lists.items():
        if (differs := lengths_of(column) != rows.counts).any():
            raise InputError(
                f"<table>, entry {differs.argmax()}: the lists '{name}' and '{first}' differ in"
                " length, so keep only the columns of the hits."
            )
        items = column.flatten()
        columns |= flat_fields(items) if pa.types.is_struct(items.type) else {name: items}
    if "hit_id" not in columns and any(name in columns for name in _OF_A_HIT):
        columns["hit_id"] = pa.array(rows.place)
    flat = memory_table(pa.table(columns))
    if "event_id" in table.schema.names and "event_id" not in lists:
        ids = event_ids(flat.path, table, "event_id", 0)
        if len(np.unique(ids)) < len(ids):
            raise InputError(f"{flat.path}: column 'event_id' has an event more than once.")
    elif "event_id" in lists or any("event_id" in _fields(column) for column in lists.values()):
        return flat  # only its hits would name an empty event
    else:
        ids = np.arange(len(table))
    return replace(flat, empty_events=ids[rows.counts == 0].tolist())


def _fields(lists: pa.Array) -> list[str]:
    kind = lists.type.value_type
    return kind.names if pa.types.is_struct(kind) else []
