"""The flat hit table: a row for each hit, with its truth and its cells in tables beside it."""

from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa

from hitweave.detectors.detector import Detector
from hitweave.events.collection import Array, Collection
from hitweave.events.schema import PARTICLES
from hitweave.formats.cell_tables import CellTables, cell_tables
from hitweave.formats.grouping import grouped
from hitweave.formats.hits import (
    parent_columns,
    particles_on_hits,
    read_hits,
    read_particles,
    unread_columns,
    unread_of_particles,
)
from hitweave.formats.lookup import lookup
from hitweave.formats.opening import open_table
from hitweave.formats.parts import KINEMATICS
from hitweave.formats.raw_pixels import clustered, has_raw_pixels
from hitweave.formats.rows import Rows
from hitweave.formats.selection import Selection, hit_limit
from hitweave.formats.stored import StoredEvents
from hitweave.formats.table import Table

BESIDE = ("particles", "cells", "links")
_PLACE = "row of the event"  # no column of a file has this name
_ENDINGS = (".parquet", ".csv", ".csv.gz", ".tsv", ".tsv.gz", ".txt", ".txt.gz")


def files_beside(path: Path) -> dict[str, Path]:
    """The tables that belong to a hit table, by their part."""
    names = {part: map(path.with_name, names_beside(path.name, part)) for part in BESIDE}
    found = {part: next(filter(Path.is_file, own), None) for part, own in names.items()}
    return {part: file for part, file in found.items() if file}


def names_beside(hits_name: str, part: str) -> list[str]:
    """The names that such a table may have, that in the same format first."""
    name, found, ending = hits_name.rpartition("-hits")
    tag = ending.partition(".")[0]
    endings = dict.fromkeys((ending, *(tag + end for end in _ENDINGS)))
    return [f"{name}-{part}{end}" for end in endings] if found else []


def read_flat(
    table: Table, detector: Detector | None, events: Selection, batch_hits: int
) -> Iterator[StoredEvents]:
    files = files_beside(table.path)
    truth = open_table(files["particles"]) if "particles" in files else table.particles
    columns = PARTICLES | (parent_columns(truth.schema) if truth else {})
    is_raw = has_raw_pixels(table)
    others = partial(unread_of_particles, read=["event_id", *columns])
    with (
        grouped(table, "event_id", hit_limit(detector)) as hits,
        lookup(truth, read_particles, columns, others) if truth else nullcontext() as particles,
        _calorimeter(files, truth, detector) as calorimeter,
    ):
        empty = np.array(table.empty_events, np.int64)
        for other in filter(None, (particles, calorimeter.cells if calorimeter else None)):
            empty = np.union1d(empty, other.events_outside(hits.ids()))
        hits = hits.with_empty(empty)
        for rows in hits.rows(batch_hits, events):
            t0, rows = event_times(rows), clustered(rows, detector) if is_raw else rows
            checked = read_hits(rows, detector, t0)
            unknown = {"hits": unread_columns(rows, checked, detector, ["event_id", "t0"])}
            if particles is not None:
                unknown["particles"] = particles.fetch_others(rows.event_id)
            batch = StoredEvents(
                source=table.path.name,
                event_id=rows.event_id,
                t0=t0,
                hits=checked,
                particles=None if particles is None else particles.fetch(rows.event_id),
                unknown=unknown,
            )
            yield batch if calorimeter is None else calorimeter.added_to(batch, rows)


def _calorimeter(
    files: Mapping[str, Path], truth: Table | None, detector: Detector | None
) -> AbstractContextManager[CellTables | None]:
    """Cells are read only for a detector that has a calorimeter."""
    if "cells" not in files or detector is None or detector.calorimeter is None:
        return nullcontext()
    links = open_table(files["links"]) if "links" in files else None
    return cell_tables(open_table(files["cells"]), links, truth)


def read_numbered(
    table: Table,
    key: str,
    spelling: Mapping[str, str],
    detector: Detector | None,
    events: Selection,
    batch_hits: int,
) -> Iterator[StoredEvents]:
    """A table whose hits repeat their particle's truth, and whose places are their ids."""
    with grouped(table, key, hit_limit(detector)) as found:
        for given in found.rows(batch_hits, events):
            given = replace(given, spelling={**spelling, "hit_id": _PLACE})
            place = pa.array(Collection(given.offsets, {}).place)
            rows = replace(given, table=given.table.append_column(_PLACE, place))
            hits = read_hits(rows, detector, t0 := event_times(rows))
            particles = particles_on_hits(rows, hits)
            read = [key, "t0", *(() if particles is None else KINEMATICS)]
            unknown = {"hits": unread_columns(rows, hits, detector, read)}
            yield StoredEvents(table.path.name, rows.event_id, t0, hits, particles, unknown=unknown)


def event_times(rows: Rows) -> Array:
    """The optional `t0` column, which repeats an event's time on each of its hits."""
    t0 = np.zeros(len(rows.event_id))
    if "t0" in rows:
        values = rows.numbers("t0", np.float64)
        t0[rows.group] = values
        rows.refuse(values != t0[rows.group], "t0", "has {} and another value in one event")
    return t0
