"""Find the events in a flat table, sorting it on disk if their rows are scattered."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from hitweave.errors import InputError
from hitweave.events.collection import Array, offsets_of
from hitweave.formats.rows import Rows
from hitweave.formats.table import CHUNK_ROWS, Table, parquet_table

_NONE = np.zeros(0, np.int64)


@dataclass(frozen=True)
class Grouped:
    """A table in which event `event_id[i]` takes the next `counts[i]` rows."""

    table: Table
    event_id: Array
    counts: Array

    def find(self, event_id: Array) -> Array:
        """Each event's place in the table, or -1."""
        order = np.append(np.argsort(self.event_id), -1)
        places = order[np.searchsorted(self.event_id[order[:-1]], event_id)]
        return np.where(np.append(self.event_id, 0)[places] == event_id, places, -1)

    def rows(self, event_id: Array, batch_rows: int) -> Iterator[Rows]:
        """Those events in batches. Any that the table has must be in the table's order."""
        places = self.find(event_id)
        counts = np.append(self.counts, 0)[places]
        starts = offsets_of(self.counts)[places]
        chunks = self.table.chunks(self.table.schema.names)
        held, position = self.table.schema.empty_table(), 0  # `held` starts at row `position`
        for batch in batches(counts, batch_rows):
            parts = [held.slice(0, 0)]
            for start, count in _runs(starts[batch], counts[batch]):
                while count:
                    while start >= position + len(held):
                        position, held = position + len(held), next(chunks)
                    parts.append(held.slice(start - position, count))
                    start, count = start + len(parts[-1]), count - len(parts[-1])
            table = pa.concat_tables(parts[1:] or parts)
            yield Rows(self.table.path, table, event_id[batch].copy(), offsets_of(counts[batch]))


def batches(counts: Array, batch_rows: int) -> Iterator[slice]:
    """Cut events into batches of at most `batch_rows` rows, or of one event that is larger."""
    ends = offsets_of(np.maximum(counts, 1))
    start = 0
    while start < len(counts):
        stop = max(start + 1, int(np.searchsorted(ends, ends[start] + batch_rows, "right")) - 1)
        yield slice(start, stop)
        start = stop


@contextmanager
def grouped(table: Table, key: str) -> Iterator[Grouped]:
    table.require(key)
    if (found := _index(table, key)) is not None:
        yield found
        return
    with TemporaryDirectory(prefix="hitweave-") as folder:
        found = _index(_sort(table, key, Path(folder)), key)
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


def _event_ids(path: Path, chunk: pa.Table, key: str) -> Array:
    return Rows(path, chunk, _NONE, _NONE).numbers(key, np.int64)


def _index(table: Table, key: str) -> Grouped | None:
    """One pass over the event ids. None if an event comes back after another."""
    ids, starts, last = [_NONE], [_NONE], None
    n_rows = n_runs = n_checked = 0
    for chunk in filter(len, table.chunks([key])):
        values = _event_ids(table.path, chunk, key)
        firsts = np.flatnonzero(np.append(values[0] != last, values[1:] != values[:-1]))
        ids.append(values[firsts])
        starts.append(n_rows + firsts)
        n_rows, n_runs, last = n_rows + len(values), n_runs + len(firsts), values[-1]
        if n_runs > 2 * n_checked:  # give up early: a shuffled file has a run for every row
            n_checked = len(np.unique(np.concatenate(ids)))
            if n_checked < n_runs:
                return None
    event_id = np.concatenate(ids)
    if len(np.unique(event_id)) < n_runs:
        return None
    return Grouped(table, event_id, np.diff(np.concatenate([*starts, [n_rows]])))


def _sort(table: Table, key: str, folder: Path) -> Table:
    """A copy in order of event id. The rows of an event keep their order."""
    import duckdb  # slow to import, and most files are grouped already

    # Columns travel under their positions, as SQL would not tell `x` from `X`.
    names = table.schema.names
    schema = table.schema.set(names.index(key), pa.field(key, pa.int64()))
    numbered = pa.schema([pa.field(f"c{i}", field.type) for i, field in enumerate(schema)])
    unsorted, result = str(folder / "unsorted.parquet"), folder / "sorted.parquet"
    settings = {"memory_limit": "128MB", "threads": "1", "temp_directory": str(folder)}
    try:
        with pq.ParquetWriter(unsorted, numbered) as writer:
            for chunk in table.chunks(names):
                ids = pa.array(_event_ids(table.path, chunk, key))
                columns = [ids if name == key else chunk[name] for name in names]
                writer.write_table(pa.table(columns, schema=numbered))
        with duckdb.connect(config={**settings}) as database:
            database.execute("SET enable_progress_bar = false")
            rows = database.read_parquet(unsorted, file_row_number=True)
            rows = rows.order(f"c{names.index(key)}, file_row_number").select(*numbered.names)
            rows.write_parquet(str(result), row_group_size=CHUNK_ROWS)
    except (OSError, duckdb.Error) as error:
        cause = str(error).splitlines()[0].rstrip(".")
        raise InputError(f"{table.path} cannot be sorted by event in {folder}: {cause}.") from None
    copy = parquet_table(result)

    def chunks(wanted: Sequence[str]) -> Iterator[pa.Table]:
        for chunk in copy.chunks([f"c{names.index(name)}" for name in wanted]):
            yield chunk.rename_columns(wanted).cast(pa.schema(map(schema.field, wanted)))

    return replace(table, schema=schema, chunks=chunks)
