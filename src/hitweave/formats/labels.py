"""Tables that say which track or particle each hit belongs to, and so need no detector."""

from collections.abc import Iterator
from typing import TypeGuard

import numpy as np

from hitweave.events.collection import Collection
from hitweave.formats.flat import read_flat
from hitweave.formats.grouping import grouped
from hitweave.formats.points import has_plain_points, names_wires_or_strips, read_truth
from hitweave.formats.registry import format_of
from hitweave.formats.selection import Selection, hit_limit
from hitweave.formats.stored import StoredEvents
from hitweave.formats.table import Table


def has_tracks(table: object) -> TypeGuard[Table]:
    """Whether it is a flat table with a track for each hit. REDVID's `track_id` is its truth."""
    return _is_flat(table) and "track_id" in table


def has_only_labels(table: object) -> bool:
    """Whether it has no measurement of any kind."""
    return _is_flat(table) and not (has_plain_points(table) or names_wires_or_strips(table))


def needs_no_detector(table: object) -> bool:
    return has_only_labels(table) or (_is_flat(table) and has_plain_points(table))


def read_labelled(table: Table, events: Selection, batch_hits: int) -> Iterator[StoredEvents]:
    if not has_only_labels(table):
        yield from read_flat(table, None, events, batch_hits)
        return
    with grouped(table, "event_id", hit_limit(None)) as found:
        for rows in found.rows(batch_hits, events):
            hits = Collection(rows.offsets, {"hit_id": rows.ids("hit_id"), **read_truth(rows)})
            yield StoredEvents(table.path.name, rows.event_id, np.zeros(len(rows.event_id)), hits)


def _is_flat(table: object) -> TypeGuard[Table]:
    if not isinstance(table, Table) or format_of(table).read is not read_flat:
        return False
    return "event_id" in table and "hit_id" in table
