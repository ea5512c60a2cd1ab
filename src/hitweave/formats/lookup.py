"""Rows of a second table, such as particles or groups, fetched by event in any order."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from tempfile import TemporaryFile
from threading import Lock
from typing import IO, Any

import numpy as np

from hitweave.events.collection import Array, Collection
from hitweave.events.indexing import ranges
from hitweave.formats.grouping import grouped
from hitweave.formats.ids import IdSet
from hitweave.formats.rows import Rows
from hitweave.formats.table import Table

BLOCK_ROWS = 8192


@dataclass(frozen=True)
class Lookup:
    """The checked rows wait in a temporary file, in blocks of whole events with rising ids."""

    first_id: Array  # of each block
    offsets: Array  # of the blocks, in bytes
    dtype: np.dtype[Any]
    file: IO[bytes]
    lock: Lock = field(default_factory=Lock)  # threads share the file's position

    def fetch(self, event_id: Array) -> Collection:
        """An event that the table lacks has no rows."""
        blocks = np.unique(np.searchsorted(self.first_id, event_id, "right") - 1)
        parts = [np.zeros(0, self.dtype)]
        for rows in map(self._block, blocks[blocks >= 0]):
            parts.append(rows[np.isin(rows["event_id"], event_id)])
        rows = np.concatenate(parts)
        starts = np.searchsorted(rows["event_id"], event_id)
        counts = np.searchsorted(rows["event_id"], event_id, "right") - starts
        found, names = ranges(starts, counts), (self.dtype.names or ())[1:]
        return Collection(found.offsets, {name: rows[name][found["row"]] for name in names})

    def events_outside(self, ids: IdSet) -> Array:
        parts = [np.zeros(0, np.int64)]
        for rows in map(self._block, range(len(self.first_id))):
            parts.append(np.unique(rows["event_id"][~ids.has(rows["event_id"])]))
        return np.concatenate(parts)

    def _block(self, number: int) -> Array:
        start, stop = self.offsets[number : number + 2]
        with self.lock:
            self.file.seek(start)
            return np.frombuffer(self.file.read(stop - start), self.dtype)


@contextmanager
def lookup(
    table: Table, read: Callable[[Rows], Collection], columns: Mapping[str, Any]
) -> Iterator[Lookup]:
    dtype = np.dtype([("event_id", np.int64), *columns.items()])
    first_id, offsets = [], [0]
    with TemporaryFile() as file:
        with grouped(table, "event_id", rising=True) as events:
            for rows in events.rows(BLOCK_ROWS):
                collection = read(rows)
                values = [rows.event_id[rows.group], *(collection[name] for name in columns)]
                file.write(np.rec.fromarrays(values, dtype).tobytes())
                first_id.append(rows.event_id[0])
                offsets.append(file.tell())
        yield Lookup(np.array(first_id, np.int64), np.array(offsets), dtype, file)
