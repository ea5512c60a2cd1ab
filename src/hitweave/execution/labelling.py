"""Between a label for each row of an input, and the hits of a result or a table of groups."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hitweave.errors import InputError
from hitweave.events.collection import Array, Collection, offsets_of
from hitweave.events.indexing import pick
from hitweave.execution.naming import Label, relabelled
from hitweave.formats.event_file import is_event_file
from hitweave.formats.flow_source import FlowSource
from hitweave.formats.folder import Folder
from hitweave.formats.frames import as_column, is_a, labels_like
from hitweave.formats.in_memory import in_memory
from hitweave.formats.nested import is_list, lengths_of
from hitweave.formats.opening import Source, open_source
from hitweave.formats.raw_pixels import has_raw_pixels
from hitweave.formats.read import read_events
from hitweave.formats.registry import format_of
from hitweave.formats.rows import event_ids, find_rows
from hitweave.formats.table import IN_MEMORY, Table


class Given(NamedTuple):
    """An input of a run, as its user holds it."""

    item: Any
    label: Label = None
    is_input: bool = True  # or else other rows, whose name need not be among the run's

    @classmethod
    def of(cls, source: Source, label: Label = None) -> Self:
        if not isinstance(source, Table):
            return cls(source.absolute() if isinstance(source, Path) else source, label)
        return cls(source.held if source.frame is None else source.frame, label)


class _Keys(NamedTuple):
    """What names each row of an input, in its own order."""

    sources: Sequence[str]
    source: Array  # index into those
    event_id: Array
    hit_id: Array


def labels_of(events: pa.Table, given: Given) -> Any:
    """The `track_id` that these events give each row, or -1 if they lack the row's event.

    A frame is read anew, as its owner may have sorted it since.
    """
    is_file = isinstance(given.item, str | Path | Folder)
    names, own = _coded(events["source"])
    by_source = not given.is_input and len(names) > 1
    keys = _keys_of(given.item if is_file else in_memory(given.item), by_source)
    hits = events["hits"].combine_chunks()
    event_id = events["event_id"].to_numpy()
    wanted = [relabelled(name, given.label) for name in keys.sources]
    if given.is_input or any(name in names and name != IN_MEMORY for name in wanted):
        theirs = np.array([names.index(k) if k in names else len(names) for k in wanted], int)
        event = find_rows(theirs[keys.source], keys.event_id, own, event_id)
    elif len(np.unique(event_id)) == len(event_id):
        event = find_rows(0 * keys.source, keys.event_id, 0 * own, event_id)
    else:
        raise InputError(
            "The result has the same event ids from several inputs, so these rows need its column"
            " 'source'."
        )
    items, done = hits.flatten(), event >= 0
    of_hit, hit_id = pc.list_parent_indices(hits).to_numpy(), items.field("hit_id").to_numpy()
    rows = find_rows(event[done], keys.hit_id[done], of_hit, hit_id)
    for stray in np.flatnonzero(done)[rows < 0][:1]:
        raise InputError(
            f"Event {keys.event_id[stray]} of the result has no hit {keys.hit_id[stray]}."
        )
    labels = np.full(len(event), -1)
    labels[done] = pick(items.field("track_id").to_numpy(), rows, -1)
    return labels_like(given.item, labels, "track_id")


def groups_table(labels: Any, source: Source) -> pa.Table:
    """`event_id, hit_id, track_id` from a label for each row of an input."""
    item = Given.of(source).item
    indexed = is_a(labels, "pandas", "Series") and is_a(item, "pandas", "DataFrame")
    if indexed and not labels.index.equals(item.index):
        raise InputError("The groups have another index than the hits, so their order is unclear.")
    column, keys = as_column("track_id", labels), _keys_of(source)
    if is_list(column.type):
        column = pc.list_flatten(column)
    if len(column) != len(keys.hit_id):
        raise InputError(
            f"The groups have {len(column):,} labels, and the input has {len(keys.hit_id):,} hits."
        )
    return pa.table({"event_id": keys.event_id, "hit_id": keys.hit_id, "track_id": column})


def _keys_of(source: Source, by_source: bool = False) -> _Keys:
    """With `by_source`, a flat table's column of that name tells the inputs of its events."""
    table = open_source(source)
    if isinstance(table, Folder | FlowSource):
        return _keys_as_read(source, table.name if isinstance(table, Folder) else table.path.name)
    if is_event_file(table):
        events = _columns(table, ["source", "event_id", "hits"])
        hits = events["hits"].combine_chunks()
        names, source_of = _coded(events["source"])
        ids, counts = event_ids(table.path, events, "event_id", 0), lengths_of(hits)
        hit_id = event_ids(
            table.path, pa.table({"hit_id": hits.flatten().field("hit_id")}), "hit_id", 0
        )
        return _Keys(names, source_of.repeat(counts), ids.repeat(counts), hit_id)
    if has_raw_pixels(table):
        raise InputError(f"{table.path} holds raw pixels, and only their clusters are on tracks.")
    table.require(key := format_of(table).event_key)
    rows = _columns(table, [name for name in (key, "hit_id", "source") if name in table])
    event_id = event_ids(table.path, rows, key, 0)
    hit_id = event_ids(table.path, rows, "hit_id", 0) if "hit_id" in table else _places(event_id)
    if by_source and "source" in table:
        return _Keys(*_coded(rows["source"]), event_id, hit_id)
    return _Keys([table.path.name], np.zeros(len(rows), int), event_id, hit_id)


def _keys_as_read(source: Source, name: str) -> _Keys:
    parts = [np.zeros((2, 0), np.int64)]
    for batch in read_events(source, None):
        parts.append(np.stack([batch.event_id[batch.hits.group], batch.hits["hit_id"]]))
    event_id, hit_id = np.concatenate(parts, axis=1)
    return _Keys([name], np.zeros(len(hit_id), int), event_id, hit_id)


def _columns(table: Table, names: list[str]) -> pa.Table:
    chunks = [*table.chunks(names)] or [table.schema.empty_table().select(names)]
    return pa.concat_tables(chunks)


def _coded(words: pa.ChunkedArray) -> tuple[list[str], Array]:
    coded = words.cast(pa.string()).combine_chunks().dictionary_encode()
    return coded.dictionary.to_pylist(), coded.indices.to_numpy().astype(np.int64)


def _places(event_id: Array) -> Array:
    """In a format with no `hit_id`, that is the row within the event."""
    order, places = np.argsort(event_id, kind="stable"), np.empty(len(event_id), np.int64)
    counts = np.unique(event_id, return_counts=True)[1]
    places[order] = Collection(offsets_of(counts), {}).place
    return places
