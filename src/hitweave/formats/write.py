"""Write events, given as Arrow tables, to an event file, a ROOT file, EDM4hep or a submission."""

from base64 import b64encode
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq

from hitweave.errors import InputError
from hitweave.extras import require
from hitweave.formats.atomic import atomic_output
from hitweave.formats.authorship import RECONSTRUCT, command_of, is_submission
from hitweave.formats.edm4hep.write import Export, write_edm4hep
from hitweave.formats.event_file import file_metadata
from hitweave.formats.groups import submitted_ids
from hitweave.formats.ids import IdSet
from hitweave.formats.root_file import write_root
from hitweave.formats.text import open_bytes

# A row group waits in memory, and each adds 1 kB a column to what writers and readers hold.
ROW_GROUP_BYTES = 64 << 20
BASKET_BYTES = 20 << 20  # of all the branches of a ROOT file

# Dictionaries and statistics of the nested columns cost time and footer space, and help nobody.
_PARQUET = {
    "compression": "zstd",
    "write_page_checksum": True,
    "use_dictionary": ["source"],
    "write_statistics": ["source", "event_id"],
}
_SUBMISSION = pa.schema([(name, pa.int64()) for name in ("event_id", "hit_id", "track_id")])


def is_root_output(path: Path) -> bool:
    return path.suffix.lower() == ".root"


def check_output(path: Path) -> None:
    """Refuse, before any work, an output that cannot be written in the format of its name."""
    if is_root_output(path):
        require("root", "uproot")
    elif not is_submission(path) and path.suffix.lower() != ".parquet":
        raise InputError(
            f"{path}: an output's name must end in .parquet, .root, .csv or .csv.gz,"
            " or in / for a folder of parts."
        )


def write_events(
    path: Path,
    tables: Iterable[pa.Table],
    metadata: Mapping[str, Any],
    inputs: Iterable[Path] = (),
    export: Export | None = None,
) -> None:
    """`tables` come from `to_arrow`, and there is at least one. No file in `inputs` is replaced.

    `metadata` is stored after the last table is drawn, so it can gain figures of the whole run.
    With an `export`, the file is EDM4hep.
    """
    check_output(path)
    command = RECONSTRUCT if is_submission(path) else command_of(metadata)
    with atomic_output(path, inputs, command) as partial:
        if is_submission(path):
            _write_submission(partial, tables)
        elif export is not None:
            write_edm4hep(partial, _gathered(same_columns(tables), BASKET_BYTES), metadata, export)
        elif is_root_output(path):
            write_root(partial, _gathered(same_columns(tables), BASKET_BYTES), metadata)
        else:
            write_parquet(partial, tables, metadata)


def write_parquet(path: Path, tables: Iterable[pa.Table], metadata: Mapping[str, Any]) -> None:
    with ExitStack() as stack:
        writer = None
        for group in _gathered(same_columns(tables), ROW_GROUP_BYTES):
            if writer is None:
                encodings = dict(_encodings(schema := group.schema))
                writer = pq.ParquetWriter(path, schema, column_encoding=encodings, **_PARQUET)
                stack.enter_context(writer)
            writer.write_table(group)
            del group  # or it would stay in memory while the next is gathered
            # The footer grows in small blocks, which keep the free memory between them resident.
            pa.default_memory_pool().release_unused()
        assert writer is not None
        # Arrow's readers take the metadata from the schema stored under this key, others directly.
        stored = file_metadata(metadata)
        described = b64encode(schema.with_metadata(stored).serialize())
        writer.add_key_value_metadata({**stored, b"ARROW:schema": described})


def same_columns(tables: Iterable[pa.Table]) -> Iterator[pa.Table]:
    """The tables, as long as they have the columns of the first."""
    schema = None
    for table in tables:
        schema = schema or table.schema
        if table.schema != schema:
            raise other_columns(table["source"][0].as_py())
        yield table


def other_columns(source: str) -> InputError:
    return InputError(
        f"{source} has other columns or truth than the inputs before it,"
        " so it needs an output of its own."
    )


def _encodings(fields: Iterable[pa.Field], above: str = "") -> Iterator[tuple[str, str]]:
    """Those that leave zstd the least work: writing takes a fifth less time than with none."""
    for field in fields:
        path, kind = above + field.name, field.type
        while pa.types.is_list(kind):
            path, kind = f"{path}.list.element", kind.value_type
        if pa.types.is_struct(kind):
            yield from _encodings(kind, f"{path}.")
        elif above and pa.types.is_signed_integer(kind):
            yield path, "DELTA_BINARY_PACKED"
        elif above and pa.types.is_float64(kind):
            yield path, "BYTE_STREAM_SPLIT"


def _gathered(tables: Iterable[pa.Table], n_bytes: int) -> Iterator[pa.Table]:
    waiting, size = [], 0
    for table in tables:
        waiting.append(table)
        size += table.get_total_buffer_size()
        if size >= n_bytes:
            yield pa.concat_tables(waiting)
            waiting, size = [], 0
    if waiting:
        yield pa.concat_tables(waiting)


def _write_submission(path: Path, tables: Iterable[pa.Table]) -> None:
    options = pyarrow.csv.WriteOptions(include_header=False, batch_size=16_384)
    with (
        open_bytes(path, "wb") as stream,
        pyarrow.csv.CSVWriter(stream, _SUBMISSION, write_options=options) as writer,
    ):
        stream.write(f"{','.join(_SUBMISSION.names)}\n".encode())  # pyarrow 18 would quote them
        seen = IdSet()
        for table in tables:
            if (twice := seen.add(table["event_id"].to_numpy())) is not None:
                raise InputError(
                    f"{table['source'][0]}, event {twice}: column 'event_id' repeats an"
                    " earlier input's, which only a .parquet output can tell apart."
                )
            hits = table["hits"].combine_chunks()
            event = pc.list_parent_indices(hits)
            hit_id, track_id = (hits.flatten().field(name) for name in ("hit_id", "track_id"))
            track_id = submitted_ids(event.to_numpy(), track_id.to_numpy())
            columns = [table["event_id"].take(event), hit_id, track_id]
            writer.write_table(pa.table(columns, schema=_SUBMISSION))
