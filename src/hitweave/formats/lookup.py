"""Rows of a second table, such as particles or groups, fetched by event in any order."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from tempfile import TemporaryFile
from typing import IO, Any

import numpy as np

from hitweave.events.collection import Array, Collection, offsets_of
from hitweave.formats.grouping import grouped
from hitweave.formats.rows import Rows
from hitweave.formats.table import CHUNK_ROWS, Table


@dataclass(frozen=True)
class Lookup:
    """The checked rows wait in a temporary file, so memory does not grow with their number."""

    event_id: Array  # rising
    starts: Array
    counts: Array
    dtype: np.dtype[Any]
    file: IO[bytes]

    def fetch(self, event_id: Array) -> Collection:
        """An event that the table lacks has no rows."""
        places = np.searchsorted(self.event_id, event_id)
        known = np.searchsorted(self.event_id, event_id, "right") > places
        counts = np.zeros(len(event_id), np.int64)
        counts[known] = self.counts[places[known]]
        parts = []
        for place in places[known]:
            self.file.seek(self.starts[place] * self.dtype.itemsize)
            parts.append(self.file.read(self.counts[place] * self.dtype.itemsize))
        rows = np.frombuffer(b"".join(parts), self.dtype)
        return Collection(offsets_of(counts), {k: rows[k].copy() for k in self.dtype.names or ()})


@contextmanager
def lookup(
    table: Table, read: Callable[[Rows], Collection], columns: Mapping[str, Any]
) -> Iterator[Lookup]:
    dtype = np.dtype(list(columns.items()))
    with TemporaryFile() as file:
        with grouped(table, "event_id") as events:
            for rows in events.rows(events.event_id, CHUNK_ROWS):
                collection = read(rows)
                file.write(np.rec.fromarrays([collection[k] for k in columns], dtype).tobytes())
        order = np.argsort(events.event_id)
        starts = offsets_of(events.counts)[order]
        yield Lookup(events.event_id[order], starts, events.counts[order], dtype, file)
