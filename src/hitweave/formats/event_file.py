"""Read hitweave's event file: Parquet, with a row for each event."""

import json
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from hitweave import __version__
from hitweave.detectors.detector import Detector
from hitweave.errors import InputError
from hitweave.events.collection import Array, Collection
from hitweave.events.flow import DEPOSIT, LABELS, STORED
from hitweave.events.schema import (
    FIT_STATUSES,
    SHAPE_COLUMNS,
    TRACK_HIT_EXTRAS,
    TRACK_HITS,
    TRUE_STATE,
)
from hitweave.events.spirals import track_schemas
from hitweave.formats.collections import further_track_columns, read_collections
from hitweave.formats.flow_columns import has_flow, read_flow
from hitweave.formats.grouping import batches
from hitweave.formats.hits import read_hits, read_particles, unread_columns, unread_of_particles
from hitweave.formats.ids import IdSet
from hitweave.formats.nested import list_items, result_lists, results, struct_rows
from hitweave.formats.rows import Rows, event_ids
from hitweave.formats.selection import Selection, check_size, hit_limit, selected
from hitweave.formats.stored import StoredEvents, unknown_columns
from hitweave.formats.table import Table

FORMAT_VERSION = 1
METADATA_KEY = b"hitweave"
# A track's struct has a list for each column of its ordered hits.
TRACK_HIT_LISTS = {k: k if k == "hit_id" else f"hit_{k}" for k in TRACK_HITS | TRACK_HIT_EXTRAS}

_COLUMNS = ("source", "event_id", "t0", "fitted_t0", "hits", "particles", "tracks")


def is_event_file(table: Table) -> bool:
    return "hits" in table and pa.types.is_nested(table.schema.field("hits").type)


def file_metadata(metadata: Mapping[str, Any]) -> dict[bytes, str]:
    """A run's metadata as an Arrow schema holds it."""
    versions = {"format_version": FORMAT_VERSION, "version": __version__}
    return {METADATA_KEY: json.dumps({**versions, **metadata})}


def read_metadata(table: Table) -> dict[str, Any]:
    """Empty if another program has saved the file again without it."""
    try:
        metadata = dict(json.loads((table.schema.metadata or {}).get(METADATA_KEY, "{}")))
    except (TypeError, ValueError):
        raise InputError(f"{table.path}: its hitweave metadata is damaged.") from None
    if (version := metadata.get("format_version", FORMAT_VERSION)) != FORMAT_VERSION:
        raise InputError(
            f"{table.path} has format version {version}, and this hitweave reads {FORMAT_VERSION}."
        )
    return metadata


def read_event_file(
    table: Table, detector: Detector | None, events: Selection, batch_hits: int
) -> Iterator[StoredEvents]:
    stamped = bool(read_metadata(table))
    n_rows, start = _rows_to_read(table, events), 0
    for chunk in table.chunks(table.schema.names):
        if start >= n_rows:
            return
        wanted = selected(event_ids(table.path, chunk, "event_id", start), events, start)
        start += len(chunk)
        for _, part in _by_source(chunk if wanted.all() else chunk.filter(wanted)):
            ids = event_ids(table.path, part, "event_id", 0)  # checked above
            n_hits = np.diff(list_items(_per_event(table.path, part, ids), "hits")[0])
            check_size(table.path, ids, n_hits, hit_limit(detector), "hits")
            for batch in batches(n_hits, batch_hits):
                yield _events(_per_event(table.path, part[batch], ids[batch]), detector, stamped)


def _rows_to_read(table: Table, events: Selection) -> int:
    """How many rows it takes to reach the last wanted event. No event may come twice."""
    seen: defaultdict[str, IdSet] = defaultdict(IdSet)
    n_rows = start = 0
    for source, ids in event_ids_by_source(table):
        if (twice := seen[source].add(ids)) is not None:
            raise InputError(
                f"{table.path}, event {twice}: column 'event_id' has it more than once."
            )
        if len(wanted := np.flatnonzero(selected(ids, events, start))):
            n_rows = start + int(wanted[-1]) + 1
        start += len(ids)
    return n_rows


def event_ids_by_source(table: Table) -> Iterator[tuple[str, Array]]:
    """All of the file's, in its order and a piece at a time."""
    table.require("source", "event_id")
    start = 0
    for chunk in table.chunks(["source", "event_id"]):
        for source, part in _by_source(chunk):
            yield source, event_ids(table.path, part, "event_id", start)
            start += len(part)


def _by_source(chunk: pa.Table) -> Iterator[tuple[str, pa.Table]]:
    start = 0
    for source, rows in groupby(map(str, chunk["source"].to_pylist())):
        part = chunk.slice(start, len(list(rows)))
        yield source, part
        start += len(part)


def _per_event(path: Path, table: pa.Table, event_id: Array) -> Rows:
    return Rows(path, table, event_id, np.arange(len(event_id) + 1))


def _events(rows: Rows, detector: Detector | None, stamped: bool) -> StoredEvents:
    """A file is `stamped` if it has hitweave's metadata."""
    hit_rows = struct_rows(rows, "hits")
    t0 = rows.numbers("t0", np.float64) if "t0" in rows else np.zeros(len(rows))
    try:
        hits = read_hits(hit_rows, detector, t0)
    except InputError:
        # Release 0.1.0 carried any column along, also one whose name now describes a hit.
        own = [k for k in SHAPE_COLUMNS if k in hit_rows and not (k == "kind" and "vx" in hit_rows)]
        if not (stamped and own):
            raise
        hits = read_hits(replace(hit_rows, table=hit_rows.table.drop_columns(own)), detector, t0)
    if "track_id" in hit_rows:
        hits = hits.with_columns(track_id=hit_rows.numbers("track_id", np.int64))
    if all(name in hit_rows for name in TRUE_STATE):
        given = {name: hit_rows.parse(name)[1] for name in TRUE_STATE}
        hits = hits.with_columns(
            **{k: hit_rows.numbers(k, np.float64, v) for k, v in given.items()}
        )
    flow, unknown = read_collections(rows), {}
    if has_flow(rows.table.schema) or (detector and detector.calorimeter and "cells" in rows):
        for name in filter(rows.__contains__, STORED):
            flow[name], unknown[name] = read_flow(rows, name)
        more = {k: hit_rows.numbers(k, t) for k, t in (DEPOSIT | LABELS).items() if k in hit_rows}
        hits = hits.with_columns(**more)
    unknown["events"] = unknown_columns(rows.table, [*_COLUMNS, *flow])
    unknown["hits"] = unknown_columns(hit_rows.table, hits.columns)
    # hitweave writes every field that it reads. Elsewhere, a `layer` or `track_id` is the user's.
    if not (stamped or all(name in hit_rows for name in hits.columns)):
        unknown["hits"] = unread_columns(hit_rows, hits, detector)
    particles = tracks = track_hits = None
    if "particles" in rows:
        particle_rows = struct_rows(rows, "particles")
        particles = read_particles(particle_rows)
        unknown["particles"] = unread_of_particles(particle_rows, particles.columns)
    if "tracks" in rows:
        tracks, track_hits = _tracks(track_rows := struct_rows(rows, "tracks"))
        read = [*tracks.columns, *(TRACK_HIT_LISTS[name] for name in track_hits.columns)]
        unknown["tracks"] = unknown_columns(track_rows.table, read)
    source = str(rows.column("source")[0].as_py())
    collections = (hits, particles, tracks, track_hits)
    events = StoredEvents(source, rows.event_id, t0, *collections, unknown, flow=flow)
    if "fitted_t0" not in rows:
        return events
    fitted_t0 = rows.numbers("fitted_t0", np.float64, rows.parse("fitted_t0")[1])
    return replace(events, fitted_t0=fitted_t0)


def _tracks(rows: Rows) -> tuple[Collection, Collection]:
    columns = {"track_id": rows.ids("track_id")}
    schema, hit_schema = track_schemas(rows)
    for name, dtype in schema.items():
        if name == "status":
            columns[name] = rows.choices(name, {word: i for i, word in enumerate(FIT_STATUSES)})
        elif name == "covariance":
            columns[name] = results(rows, name, (dtype, 25))
        elif name not in columns:
            columns[name] = results(rows, name, dtype)
    further = further_track_columns(rows.table.column_names)
    columns |= {name: results(rows, name, dtype) for name, dtype in further.items()}
    hit_schema = {
        **hit_schema,
        **{k: t for k, t in TRACK_HIT_EXTRAS.items() if TRACK_HIT_LISTS[k] in rows},
    }
    lists = {name: result_lists(rows, TRACK_HIT_LISTS[name], t) for name, t in hit_schema.items()}
    offsets = lists["hit_id"][0]
    for name, (own, _) in lists.items():
        rows.refuse(
            own[1:] != offsets[1:], TRACK_HIT_LISTS[name], "differs in length from 'hit_id'"
        )
    ordered_hits = {name: values for name, (_, values) in lists.items()}
    return Collection(rows.offsets, columns), Collection(offsets, ordered_hits)
