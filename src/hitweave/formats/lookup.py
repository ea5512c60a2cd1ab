"""Rows of a second table, such as particles or groups, fetched by event in any order."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from tempfile import SpooledTemporaryFile
from threading import Lock
from typing import IO, Any

import numpy as np
import pyarrow as pa

from hitweave.events.collection import Array, Collection
from hitweave.events.indexing import ranges
from hitweave.formats.grouping import grouped
from hitweave.formats.ids import IdSet
from hitweave.formats.rows import Rows
from hitweave.formats.table import Table

BLOCK_ROWS = 8192
_IN_MEMORY = 1 << 20  # bytes, below which no file is opened


@dataclass(frozen=True)
class Lookup:
    """The checked rows wait in a temporary file, in blocks of whole events with rising ids."""

    first_id: Array  # of each block
    offsets: Array  # in bytes: of each block, and then of its other columns
    dtype: np.dtype[Any]
    file: IO[bytes]
    no_others: pa.Table  # the other columns, with no rows
    lock: Lock = field(default_factory=Lock)  # threads share the file's position

    def fetch(self, event_id: Array) -> Collection:
        """An event that the table lacks has no rows."""
        parts = [np.zeros(0, self.dtype)]
        for rows in map(self._block, self._blocks_of(event_id)):
            parts.append(rows[np.isin(rows["event_id"], event_id)])
        rows = np.concatenate(parts)
        found, names = _rows_of(event_id, rows["event_id"]), (self.dtype.names or ())[1:]
        return Collection(found.offsets, {name: rows[name][found["row"]] for name in names})

    def fetch_others(self, event_id: Array) -> pa.Table:
        """The other columns, row for row with those of `fetch`."""
        if not self.no_others.num_columns:
            return self.no_others
        ids, parts = [np.zeros(0, np.int64)], [self.no_others]
        for number in self._blocks_of(event_id):
            wanted = np.isin(own := self._block(number)["event_id"], event_id)
            ids.append(own[wanted])
            parts.append(pa.ipc.open_stream(self._bytes(2 * number + 1)).read_all().filter(wanted))
        return pa.concat_tables(parts).take(_rows_of(event_id, np.concatenate(ids))["row"])

    def events_outside(self, ids: IdSet) -> Array:
        parts = [np.zeros(0, np.int64)]
        for rows in map(self._block, range(len(self.first_id))):
            parts.append(np.unique(rows["event_id"][~ids.has(rows["event_id"])]))
        return np.concatenate(parts)

    def _blocks_of(self, event_id: Array) -> Array:
        blocks = np.unique(np.searchsorted(self.first_id, event_id, "right") - 1)
        return np.asarray(blocks[blocks >= 0])

    def _block(self, number: int) -> Array:
        return np.frombuffer(self._bytes(2 * number), self.dtype)

    def _bytes(self, number: int) -> bytes:
        start, stop = self.offsets[number : number + 2]
        with self.lock:
            self.file.seek(start)
            return self.file.read(stop - start)


def _rows_of(event_id: Array, rising: Array) -> Collection:
    starts = np.searchsorted(rising, event_id)
    return ranges(starts, np.searchsorted(rising, event_id, "right") - starts)


@contextmanager
def lookup(
    table: Table,
    read: Callable[[Rows], Collection],
    columns: Mapping[str, Any],
    read_others: Callable[[Rows], pa.Table] = lambda rows: pa.table({}),
) -> Iterator[Lookup]:
    """`read_others` gives columns of any type, in the order of the rows that `read` gives."""
    dtype = np.dtype([("event_id", np.int64), *columns.items()])
    first_id, offsets = [], [0]
    none = np.zeros(0, np.int64)
    no_others = read_others(Rows(table.path, table.schema.empty_table(), none, np.zeros(1, int)))
    with SpooledTemporaryFile(_IN_MEMORY) as file:
        with grouped(table, "event_id", rising=True) as events:
            for rows in events.rows(BLOCK_ROWS):
                collection = read(rows)
                values = [rows.event_id[rows.group], *(collection[name] for name in columns)]
                file.write(np.rec.fromarrays(values, dtype).tobytes())
                first_id.append(rows.event_id[0])
                offsets.append(file.tell())
                if no_others.num_columns:
                    with pa.ipc.new_stream(file, no_others.schema) as writer:
                        writer.write_table(read_others(rows))
                offsets.append(file.tell())
        yield Lookup(np.array(first_id, np.int64), np.array(offsets), dtype, file, no_others)
