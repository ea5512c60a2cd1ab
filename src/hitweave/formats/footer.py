"""Parquet files whose footer is never in memory whole.

Arrow holds 1 kB of footer for every column of every row group, 500 MB for a million events, and
cannot take a footer in pieces. So we cut and join footers here, and Arrow does all the rest.
"""

import shutil
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache, partial
from io import SEEK_END, BytesIO
from itertools import chain, islice
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, Any, NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from hitweave.formats import thrift
from hitweave.formats.thrift import I64, LIST, STRUCT

MAGIC = b"PAR1"
PIECE_BYTES = 1 << 18  # of a footer as it is stored; Arrow needs ten times as much
_COPY_BYTES = 1 << 20

# Field numbers in the format's parquet.thrift.
_NUM_ROWS, _ROW_GROUPS = 3, 4  # of FileMetaData
_COLUMNS, _GROUP_OFFSET, _ORDINAL = 1, 5, 7  # of RowGroup
_CHUNK_OFFSET, _CHUNK_METADATA = 2, 3  # of ColumnChunk
_PAGE_OFFSETS = (9, 10, 11)  # of ColumnMetaData


class Footer(NamedTuple):
    """That of some pages, encoded, since decoding it takes as long as copying them."""

    fields: bytes  # all but the row groups
    groups: bytes
    n_groups: int
    n_rows: int


def write_parquet(path: Path, tables: Iterable[pa.Table], **options: Any) -> None:
    """Write each table as a row group. There is at least one, and all have the same schema."""
    # Unlike a loop, `map` lets go of a table before the next one is made.
    parts = map(partial(_as_file, options), tables)
    with path.open("wb") as file:
        ahead = list(islice(parts, 2))
        if len(ahead) == 1:  # joining footers takes as long as two events do
            file.write(ahead[0].getbuffer())
            return
        file.write(MAGIC)
        first = [append_pages(file, ahead.pop(0)) for _ in range(len(ahead))]
        append_footer(file, chain(first, map(partial(append_pages, file), parts)), path.parent)


def append_pages(file: IO[bytes], part: IO[bytes]) -> Footer:
    """Copy the pages of a Parquet file with no page index. Returns its footer, moved with them."""
    shift = file.tell() - len(MAGIC)
    _seek_footer(part)
    end, fields = part.tell(), dict(thrift.decode(part, STRUCT))
    for start in range(part.seek(len(MAGIC)), end, _COPY_BYTES):
        file.write(part.read(min(end - start, _COPY_BYTES)))
    _, (_, groups) = fields.pop(_ROW_GROUPS)
    moved = b"".join(thrift.encode(STRUCT, _moved(group, shift)) for group in groups)
    return Footer(thrift.encode(STRUCT, fields), moved, len(groups), fields[_NUM_ROWS][1])


def append_footer(file: IO[bytes], footers: Iterable[Footer], scratch: Path) -> None:
    """Join the footers of the file's pages. There is at least one, and all have one schema."""
    n_rows = n_groups = 0
    with TemporaryFile(dir=scratch) as groups:
        for footer in footers:
            groups.write(footer.groups)
            n_rows, n_groups = n_rows + footer.n_rows, n_groups + footer.n_groups
        start, fields = file.tell(), thrift.decode(BytesIO(footer.fields), STRUCT)
        head = {k: v for k, v in fields.items() if k < _NUM_ROWS} | {_NUM_ROWS: (I64, n_rows)}
        file.write(thrift.encode_fields(head) + thrift.field_head(_ROW_GROUPS, LIST, _NUM_ROWS))
        file.write(thrift.list_head(STRUCT, n_groups))
        groups.seek(0)
        shutil.copyfileobj(groups, file)
        tail = {k: v for k, v in fields.items() if k > _ROW_GROUPS}
        file.write(thrift.encode_fields(tail, _ROW_GROUPS) + b"\0")
        file.write(_ending(file.tell() - start))


def footer_pieces(path: Path) -> Iterator[pq.FileMetaData]:
    """Footers that each describe the next few row groups of the file."""
    status = path.stat()
    with path.open("rb") as file:
        if _seek_footer(file) <= PIECE_BYTES:
            yield pq.read_metadata(path)
            return
        layout = _layout(path.resolve(), status.st_size, status.st_mtime_ns)
        for start, stop, n_groups in layout.pieces:
            file.seek(start)
            groups = thrift.list_head(STRUCT, n_groups) + file.read(stop - start)
            footer = layout.head + groups + layout.tail
            yield pq.read_metadata(pa.BufferReader(MAGIC + footer + _ending(len(footer))))


def _as_file(options: dict[str, Any], table: pa.Table) -> BytesIO:
    """Arrow writes the table as a file of its own. An option may be a function of the schema."""
    options = {k: value(table.schema) if callable(value) else value for k, value in options.items()}
    # A page index would hold offsets of its own.
    pq.write_table(table, alone := BytesIO(), write_page_index=False, **options)
    return alone


def _moved(group: dict[int, Any], shift: int) -> dict[int, Any]:
    """A row group's entry, for pages that lie `shift` bytes further on."""
    places = [(group, _GROUP_OFFSET)]
    _, (_, chunks) = group[_COLUMNS]
    for chunk in chunks:
        places.append((chunk, _CHUNK_OFFSET))
        places += [(chunk[_CHUNK_METADATA][1], number) for number in _PAGE_OFFSETS]
    for fields, number in places:
        if number in fields and fields[number][1]:  # 0 stands for none
            fields[number] = (I64, fields[number][1] + shift)
    group.pop(_ORDINAL, None)  # optional, and only 16 bits
    return group


@dataclass(frozen=True)
class _Layout:
    head: bytes  # the footer before its list of row groups
    pieces: list[tuple[int, int, int]]  # where each starts and stops, and its number of groups
    tail: bytes


@lru_cache(4)
def _layout(path: Path, size: int, modified: int) -> _Layout:
    """A run opens a file several times. Its size and time tell whether it is still the same."""
    with path.open("rb") as file:
        length, first = _seek_footer(file), file.tell()
        try:
            number = 0
            while (field := thrift.next_field(file, number)) and field[0] != _ROW_GROUPS:
                number = field[0]
                thrift.decode(file, field[1])
            head_length, (_, n_groups) = file.tell() - first, thrift.read_list_head(file)
            pieces, start, count = [], file.tell(), 0
            for _ in range(n_groups):
                if file.tell() - start >= PIECE_BYTES:
                    pieces.append((start, file.tell(), count))
                    start, count = file.tell(), 0
                thrift.decode(file, STRUCT)
                count += 1
        except (IndexError, ValueError, OverflowError, MemoryError, RecursionError):
            raise OSError("its footer is damaged") from None
        pieces.append((start, file.tell(), count))
        tail = file.read(max(first + length - file.tell(), 0))
        file.seek(first)
        return _Layout(file.read(head_length), pieces, tail)


def _seek_footer(file: IO[bytes]) -> int:
    """Go to the start of the footer, and return its length."""
    end = file.seek(0, SEEK_END) - 8
    file.seek(max(end, 0))
    length = int.from_bytes(file.read(4), "little")
    if file.read(4) != MAGIC or length > end:
        raise OSError("it has no Parquet footer, so it may have been cut short")
    file.seek(end - length)
    return length


def _ending(footer_length: int) -> bytes:
    return footer_length.to_bytes(4, "little") + MAGIC
