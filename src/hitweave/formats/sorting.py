"""Sort a table by event: on disk, unless it is in memory already."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa

from hitweave.errors import InputError
from hitweave.formats.rows import event_ids
from hitweave.formats.table import CHUNK_ROWS, Table, reading

_MEMORY = "128MB"


def sorted_in_memory(table: Table, key: str) -> Table:
    """As `sorted_copy`. Rows are gathered a chunk at a time, so no second copy is held."""
    assert table.held is not None
    whole = table.held.combine_chunks()  # or `take` would join them anew for each chunk
    order = np.argsort(event_ids(table.path, whole, key, 0), kind="stable")

    def chunks(wanted: Sequence[str]) -> Iterator[pa.Table]:
        for start in range(0, len(order), CHUNK_ROWS):
            yield whole.select(wanted).take(order[start : start + CHUNK_ROWS])

    return replace(table, chunks=chunks, held=None)


def sorted_copy(table: Table, key: str, folder: Path) -> Table:
    """A copy in `folder`, in order of event id. The rows of an event keep their order."""
    import duckdb  # slow to import, and most files are grouped already

    names = table.schema.names
    schema = table.schema.set(names.index(key), pa.field(key, pa.int64()))
    # Columns travel under their positions, as SQL would not tell `x` from `X`.
    numbered = [pa.field(f"c{i}", field.type) for i, field in enumerate(schema)]
    with_place = pa.schema([*numbered, pa.field("place", pa.int64())])
    unsorted, result = folder / "unsorted.arrows", folder / "sorted.arrows"
    settings = {"memory_limit": _MEMORY, "threads": "1", "temp_directory": str(folder)}
    try:
        with _writer(unsorted, with_place) as writer:
            n_rows = 0
            for chunk in table.chunks(names):
                ids = event_ids(table.path, chunk, key, n_rows)
                columns = [ids if name == key else chunk[name] for name in names]
                place = np.arange(n_rows, n_rows := n_rows + len(chunk))
                writer.write_table(pa.table([*columns, place], schema=with_place))
        with duckdb.connect(config={**settings}) as database, pa.OSFile(str(unsorted)) as file:
            database.execute("SET enable_progress_bar = false")
            rows = database.from_arrow(_reader(file).__arrow_c_stream__())
            rows = rows.order(f"c{names.index(key)}, place").select(*with_place.names[:-1])
            batches = rows.to_arrow_reader(CHUNK_ROWS)
            with _writer(result, batches.schema) as writer:
                for batch in batches:
                    writer.write_batch(batch)
        unsorted.unlink()
    except (OSError, duckdb.Error) as error:
        cause = str(error).splitlines()[0].rstrip(".")
        raise InputError(f"{table.path} cannot be sorted by event in {folder}: {cause}.") from None

    def chunks(wanted: Sequence[str]) -> Iterator[pa.Table]:
        with reading(result), pa.OSFile(str(result)) as file:
            for batch in _reader(file):
                chunk = pa.Table.from_batches([batch]).rename_columns(names).select(wanted)
                yield chunk.cast(pa.schema(map(schema.field, wanted)))

    return replace(table, schema=schema, chunks=chunks)


def _writer(path: Path, schema: pa.Schema) -> pa.RecordBatchStreamWriter:
    """Arrow's stream format has no footer to grow in memory."""
    options = pa.ipc.IpcWriteOptions(compression="zstd", use_threads=False)
    return pa.ipc.new_stream(str(path), schema, options=options)


def _reader(file: pa.NativeFile) -> pa.RecordBatchStreamReader:
    return pa.ipc.open_stream(file, options=pa.ipc.IpcReadOptions(use_threads=False))
