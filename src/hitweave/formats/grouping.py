"""Find the events in a flat table, sorting it on disk if their rows are scattered."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from io import SEEK_END
from pathlib import Path
from tempfile import SpooledTemporaryFile, TemporaryDirectory
from typing import IO

import numpy as np
import pyarrow as pa

from hitweave.events.collection import Array, offsets_of
from hitweave.formats.ids import IdSet
from hitweave.formats.points import MAX_POINTS
from hitweave.formats.rows import Rows, event_ids
from hitweave.formats.selection import Selection, check_size, selected
from hitweave.formats.sorting import sorted_copy, sorted_in_memory
from hitweave.formats.table import Table

INDEX_EVENTS = 32_768  # how many entries of an index are in memory at a time

_ENTRY = np.dtype([("event_id", np.int64), ("start", np.int64), ("count", np.int64)])


@dataclass(frozen=True)
class Grouped:
    """A table in which each event's rows lie together."""

    table: Table
    index: IO[bytes]  # an entry for each event, in the table's order
    rising: bool
    empty: Array  # entries for further events, without rows

    def ids(self) -> IdSet:
        ids = IdSet()
        for piece in self._pieces():
            ids.add(piece["event_id"])
        return ids

    def with_empty(self, event_id: Array) -> "Grouped":
        """Add events without rows: in their place if ids rise, otherwise last."""
        empty = np.zeros(len(event_id), _ENTRY)
        empty["event_id"] = np.sort(event_id)
        return replace(self, empty=empty)

    def entries(self, events: Selection = None) -> Iterator[Array]:
        """The `event_id`, first row (`start`) and `count` of the wanted events, in pieces."""
        n_before = 0
        for piece in self._pieces():
            yield piece[selected(piece["event_id"], events, n_before)]
            n_before += len(piece)

    def rows(self, batch_rows: int, events: Selection = None) -> Iterator[Rows]:
        """The wanted events, in batches."""
        chunks = self.table.chunks(self.table.schema.names)
        held, position = pa.table({}), 0  # `held` starts at row `position`
        for piece in self.entries(events):
            for batch in map(piece.__getitem__, batches(piece["count"], batch_rows)):
                parts = []
                for start, count in _runs(batch["start"], batch["count"]):
                    while count:
                        while start >= position + len(held):
                            position, held = position + len(held), next(chunks)
                        parts.append(held.slice(start - position, count))
                        start, count = start + len(parts[-1]), count - len(parts[-1])
                table = pa.concat_tables(parts) if parts else self.table.schema.empty_table()
                offsets = offsets_of(batch["count"])
                yield Rows(self.table.path, table, batch["event_id"].copy(), offsets)

    def _pieces(self) -> Iterator[Array]:
        empty, size = self.empty, INDEX_EVENTS * _ENTRY.itemsize
        for start in range(0, self.index.seek(0, SEEK_END), size):
            self.index.seek(start)  # another pass may have moved on since
            piece = np.frombuffer(self.index.read(size), _ENTRY)
            ids = piece["event_id"]
            if self.rising and (n := np.searchsorted(empty["event_id"], ids[-1])):
                piece = np.insert(piece, np.searchsorted(ids, empty["event_id"][:n]), empty[:n])
                empty = empty[n:]
            yield piece
        if len(empty):
            yield empty


def batches(counts: Array, batch_rows: int) -> Iterator[slice]:
    """Cut events into batches of at most `batch_rows` rows, or of one event that is larger."""
    ends = offsets_of(np.maximum(counts, 1))
    start = 0
    while start < len(counts):
        stop = max(start + 1, int(np.searchsorted(ends, ends[start] + batch_rows, "right")) - 1)
        yield slice(start, stop)
        start = stop


@contextmanager
def grouped(
    table: Table, key: str, limit: int = MAX_POINTS, *, rising: bool = False
) -> Iterator[Grouped]:
    """The table as it is if its events lie together, and rise if they must; else a sorted copy.

    It is refused as soon as an event has more than `limit` rows.
    """
    table.require(key)
    with ExitStack() as stack:
        index = stack.enter_context(SpooledTemporaryFile(INDEX_EVENTS * _ENTRY.itemsize))
        found = _index(table, key, index, limit)
        if found is None or (rising and not found.rising):
            if table.held is None:
                folder = stack.enter_context(TemporaryDirectory(prefix="hitweave-"))
                table = sorted_copy(table, key, Path(folder))
            else:
                table = sorted_in_memory(table, key)
            found = _index(table, key, index, limit)
        assert found is not None
        yield found


def _runs(starts: Array, counts: Array) -> Iterator[tuple[int, int]]:
    """Join ranges of rows that follow one another."""
    starts, counts = starts[counts > 0], counts[counts > 0]
    if len(starts):
        firsts = np.flatnonzero(np.append(True, starts[1:] != (starts + counts)[:-1]))
        yield from zip(
            starts[firsts].tolist(), np.add.reduceat(counts, firsts).tolist(), strict=True
        )


def _index(table: Table, key: str, file: IO[bytes], limit: int) -> Grouped | None:
    """One pass over the event ids. None as soon as an event comes back after another."""
    seen, rising, n_rows = IdSet(), True, 0
    last = np.zeros(0, _ENTRY)  # the latest event, which the next chunk may continue
    file.truncate(file.seek(0))
    for chunk in filter(len, table.chunks([key])):
        ids = event_ids(table.path, chunk, key, n_rows)
        is_new = not len(last) or ids[0] != last["event_id"][0]
        firsts = np.flatnonzero(np.append(is_new, ids[1:] != ids[:-1]))
        if seen.add(ids[firsts]) is not None:
            return None
        entries = np.zeros(len(firsts), _ENTRY)
        entries["event_id"], entries["start"] = ids[firsts], n_rows + firsts
        entries, n_rows = np.concatenate([last, entries]), n_rows + len(ids)
        entries["count"] = np.diff(entries["start"], append=n_rows)
        check_size(table.path, entries["event_id"], entries["count"], limit)
        rising &= bool((entries["event_id"][1:] > entries["event_id"][:-1]).all())
        file.write(entries[:-1].tobytes())
        last = entries[-1:]
    file.write(last.tobytes())
    return Grouped(table, file, rising, last[:0])
