"""A Parquet or text file as a stream of Arrow tables."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from isal import isal_zlib

from hitweave.errors import InputError

PARQUET_MAGIC = b"PAR1"
IN_MEMORY = "<table>"  # in place of a file's name
CHUNK_ROWS = 32_768
_MAX_VALUES = 10_000_000

_NO_NAME = re.compile(r"|unnamed:_\d+|__index_level_\d+__")
_DAMAGE: tuple[Any, ...] = (OSError, EOFError, UnicodeError, isal_zlib.error, pa.ArrowException)


@dataclass(frozen=True)
class Table:
    """`chunks(names)` reads those columns from the top of the file, a piece at a time."""

    path: Path
    schema: pa.Schema
    chunks: Callable[[Sequence[str]], Iterator[pa.Table]]
    held: pa.Table | None = field(default=None, kw_only=True)  # all of it, if it is in memory
    frame: Any = field(default=None, kw_only=True)  # the user's own object, to shape labels by
    particles: "Table | None" = field(default=None, kw_only=True)  # the truth of such hits
    empty_events: Sequence[int] = field(default=(), kw_only=True)  # ids that no row has

    def __contains__(self, name: object) -> bool:
        return name in self.schema.names

    def require(self, *names: str) -> None:
        for name in names:
            if name not in self:
                raise InputError(f"{self.path}: column '{name}' is missing.")


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turn a library's complaint about a damaged file into one sentence."""
    try:
        yield
    except _DAMAGE as error:
        cause = " ".join(str(error).split()).split(". ")[0].rstrip(".")
        cause = re.sub(r"Row #\d+: ", "", cause)  # counted within a block, not the file
        raise InputError(f"{path} cannot be read: {cause}.") from None


def plain_name(name: str) -> str:
    """' Event ID' is 'event_id'."""
    return re.sub(r"[\s-]+", "_", name.strip().lower())


def named_schema(path: Path, schema: pa.Schema) -> pa.Schema:
    """Leave out pandas' index and columns with no name; refuse a name that comes twice."""
    kept = [i for i, name in enumerate(schema.names) if not _NO_NAME.fullmatch(name)]
    if len(kept) < len(schema):
        schema = pa.schema(map(schema.field, kept), schema.metadata)
    names = schema.names
    for name in names:
        if names.count(name) > 1:
            raise InputError(f"{path}: column '{name}' appears twice.")
    return schema


def memory_table(table: pa.Table) -> Table:
    def chunks(names: Sequence[str]) -> Iterator[pa.Table]:
        for batch in table.select(names).to_batches(CHUNK_ROWS):
            yield pa.Table.from_batches([batch])

    path = Path(IN_MEMORY)
    return Table(path, named_schema(path, table.schema), chunks, held=table)


def parquet_table(
    path: Path, footer: pq.FileMetaData | None = None, groups: Sequence[int] | None = None
) -> Table:
    """The whole file, or only those row `groups`. Its `footer` may have been read already."""
    with reading(path), _parquet_file(path, footer) as file:
        schema, footer = named_schema(path, file.schema_arrow), file.metadata

    def chunks(names: Sequence[str]) -> Iterator[pa.Table]:
        with reading(path), _parquet_file(path, footer) as file:
            rows = _chunk_rows(footer, groups)
            for batch in file.iter_batches(rows, groups, names, use_threads=False):
                batch.validate(full=True)  # Arrow trusts a file's text to be UTF-8
                yield pa.Table.from_batches([batch])

    return Table(path, schema, chunks)


def _parquet_file(path: Path, footer: pq.FileMetaData | None) -> pq.ParquetFile:
    # Without these options a whole row group, or the whole file, is held in memory.
    return pq.ParquetFile(
        path,
        metadata=footer,
        pre_buffer=False,
        buffer_size=1 << 18,
        page_checksum_verification=True,
    )


def _chunk_rows(footer: pq.FileMetaData, groups: Sequence[int] | None) -> int:
    """A row of an event file holds a whole event, so count values, not rows."""
    widest = 1
    for group in map(footer.row_group, groups or range(footer.num_row_groups)):
        values = max(group.column(i).num_values for i in range(group.num_columns))
        widest = max(widest, values // max(group.num_rows, 1))
    if widest > _MAX_VALUES:  # a row is read whole, and a tiny file can hold a huge one
        raise OSError(f"a row has more values in one field than the limit of {_MAX_VALUES:,}")
    return max(1, CHUNK_ROWS // widest)
