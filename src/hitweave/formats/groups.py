"""Groups of hits that take the place of finding: another program's table, or the truth."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np

from hitweave.errors import InputError
from hitweave.events.collection import Array, Collection
from hitweave.events.events import Events
from hitweave.formats.lookup import lookup
from hitweave.formats.opening import Source, open_table
from hitweave.formats.rows import Rows, find_rows

_COLUMNS = {"hit_id": np.int64, "track_id": np.int64}
# A submission has no word for "on no track", so each such hit gets one of these ids to itself.
# Lumped into one track they could score, where a single missed particle has most of them.
LONE_IDS = range(1_000_000_000, 2_000_000_000)


def submitted_ids(event: Array, track_id: Array) -> Array:
    """Track ids that are never negative. `event` rises."""
    lone = np.flatnonzero(track_id < 0)
    place = np.arange(len(lone)) - np.searchsorted(event[lone], event[lone])
    taken = track_id[_in_lone_range(track_id)]
    free = LONE_IDS.start + np.arange(len(lone) + len(taken))
    track_id = track_id.copy()
    track_id[lone] = free[~np.isin(free, taken)][place]
    return track_id


def _without_lone_hits(event: Array, track_id: Array) -> Array:
    rows = np.flatnonzero(_in_lone_range(track_id))
    keys = event[rows] << 32 | track_id[rows]
    _, track, sizes = np.unique(keys, return_inverse=True, return_counts=True)
    track_id = track_id.clip(min=-1)
    track_id[rows[sizes[track] == 1]] = -1
    return track_id


def _in_lone_range(track_id: Array) -> Array:
    return (track_id >= LONE_IDS.start) & (track_id < LONE_IDS.stop)


def true_groups(events: Events) -> Array:
    if "particle_id" not in events.hits:
        raise InputError(f"{events.source}: column 'particle_id' is missing, so it has no truth.")
    return np.where(events.hits["particle_id"] > 0, events.hits["particle_id"], -1)


@contextmanager
def open_groups(source: Source) -> Iterator[Callable[[Events], Array]]:
    """A function that gives each hit its `track_id` in the table, or -1 if it has none there."""
    table = open_table(source)
    table.require(*_COLUMNS)
    had_rows: set[bool] = set()

    def read(rows: Rows) -> Collection:
        track_id = _without_lone_hits(rows.group, rows.numbers("track_id", np.int64))
        return Collection(rows.offsets, {"hit_id": rows.ids("hit_id"), "track_id": track_id})

    def groups_of(events: Events) -> Array:
        given, hits = stored.fetch(events.event_id), events.hits
        had_rows.add(len(given) > 0)
        rows = find_rows(given.group, given["hit_id"], hits.group, hits["hit_id"])
        if (rows < 0).any():
            stray = (rows < 0).argmax()
            raise InputError(
                f"{table.path}, event {events.event_id[given.group[stray]]}: column 'hit_id' has"
                f" {given['hit_id'][stray]}, a hit that {events.source} does not have."
            )
        groups = np.full(len(hits), -1, np.int64)
        groups[rows] = given["track_id"]
        return groups

    with lookup(table, read, _COLUMNS) as stored:
        yield groups_of
    if had_rows == {False}:  # legal, as a few events may have no track, but seldom meant
        logging.getLogger("hitweave").warning(
            "%s has none of these events, so no hit is on a track.", table.path
        )
