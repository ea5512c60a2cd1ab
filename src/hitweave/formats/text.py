"""Delimited text, optionally compressed, as people and spreadsheets save it."""

import re
from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
from isal import igzip

from hitweave.errors import InputError
from hitweave.formats.header import LINE, Header, find_header, without_units
from hitweave.formats.table import Table, named_schema, reading

_HEAD_BYTES, _BLOCK_BYTES = 1 << 16, 1 << 20
# Hits compress 2 to 20 times. A gzip may reach 1,000, and so take hours or fill the disk.
MAX_EXPANSION, _ANY_EXPANSION_BYTES = 100, 64 << 20
_FILLERS = b" \t,;|\r\n"
_BLANK_LINES = re.compile(rb"\n[%b]+(?=[\r\n])" % _FILLERS)
_UNTIDY = b" \t\v\f,"  # tidying takes as long as parsing, and is for cells with one of these
_BLANKS = ("", "NA", "N/A", "n/a", "#N/A", "<NA>", "NULL", "null", "None", "NaN", "nan")


def text_table(path: Path, keys: Sequence[str]) -> Table:
    """Every column as text, from below the header, which names one of `keys`."""
    header = _header(path, keys)

    def chunks(wanted: Sequence[str]) -> Iterator[pa.Table]:
        with reading(path):
            for start, block in _blocks(path, header.end):
                yield _texts(path, start, block, header, wanted)

    return Table(path, _schema(path, header), chunks)


def read_numbers(path: Path, dtypes: Mapping[str, Any], limit: int) -> pa.Table:
    """Those of the columns that a file has, whole. It must have the first.

    They stay text if any cell is not a plain number, for `Rows` to read or to complain about.
    """
    header = _header(path, list(dtypes)[:1])
    names = _schema(path, header).names
    types = {name: pa.from_numpy_dtype(dtype) for name, dtype in dtypes.items() if name in names}

    def whole(parse: Callable[[int, pa.Buffer], pa.Table]) -> pa.Table:
        parts, n_rows = [], 0
        for start, block in _blocks(path, header.end):
            parts.append(parse(start, block))
            if (n_rows := n_rows + len(parts[-1])) > limit:
                raise InputError(f"{path} has more rows than the limit of {limit:,} for an event.")
        return pa.concat_tables(parts).combine_chunks()

    with reading(path):
        try:
            return whole(lambda _, block: _parse(block, header, types, ()))
        except pa.ArrowInvalid:
            return whole(lambda start, block: _texts(path, start, block, header, list(types)))


def read_text(path: Path, key: str, known: Container[str]) -> pa.Table:
    """The columns that are not `known`, whole and as text. The header names `key`."""
    table = text_table(path, [key])
    names = [name for name in table.schema.names if name not in known]
    return pa.concat_tables(table.chunks(names)) if names else pa.table({})


def column_names(path: Path, keys: Sequence[str]) -> list[str]:
    """Those of the header, which names one of `keys`, or none."""
    header = _read_header(path, keys)
    return header.names if header else []


def open_bytes(path: Path, mode: str = "rb") -> Any:
    """A file's contents, gzipped if its name says so. ISA-L is over twice as fast as zlib."""
    return (igzip.open if path.suffix.lower() == ".gz" else open)(path, mode)


def _schema(path: Path, header: Header) -> pa.Schema:
    return named_schema(path, pa.schema([(name, pa.string()) for name in header.names]))


def _header(path: Path, keys: Sequence[str]) -> Header:
    if (header := _read_header(path, keys)) is None:
        raise InputError(
            f"{path}: column '{keys[0]}' is missing, or this is neither Parquet nor UTF-8 text."
        )
    return header


def _read_header(path: Path, keys: Sequence[str]) -> Header | None:
    with reading(path), open_bytes(path) as stream:
        head = stream.read(_HEAD_BYTES)
    header = find_header(head, keys)
    return header and header._replace(names=without_units(header.names, path))


def _blocks(path: Path, start: int) -> Iterator[tuple[int, pa.Buffer]]:
    """Whole lines from byte `start` on, in Arrow's own memory, and where each block starts.

    Arrow's streaming reader needs a Python callback to pass over blank rows, and its background
    thread aborts the process if it lets go of a Python object while Python exits.
    """
    with open_bytes(path) as stream:
        stream.read(start)
        rest, start = b"\n", start - 1
        while rest:
            more = stream.read(_BLOCK_BYTES)
            _check_expansion(path, stream)
            lines = rest + (more or b"\n")
            end = lines.rfind(b"\n")
            end = max(end, lines.rfind(b"\r", end + 1))
            if len(lines) - end > _BLOCK_BYTES:
                raise InputError(
                    f"{path} has a line longer than the limit of {_BLOCK_BYTES:,} bytes."
                )
            yield start, _owned(memoryview(lines)[: end + 1])
            rest, start = lines[end:] if more else b"", start + end


def _check_expansion(path: Path, stream: Any) -> None:
    packed = getattr(stream, "fileobj", stream).tell()
    if stream.tell() > max(MAX_EXPANSION * packed, _ANY_EXPANSION_BYTES):
        raise InputError(
            f"{path} expands more than the limit of {MAX_EXPANSION} times, so unpack it first"
            " if it really is a table."
        )


def _owned(data: bytes | memoryview) -> pa.Buffer:
    block = pa.allocate_buffer(len(data))
    memoryview(block).cast("B")[:] = data
    return block


def _parse(
    block: pa.Buffer, header: Header, types: Mapping[str, pa.DataType], blanks: Sequence[str]
) -> pa.Table:
    # Columns are read by position, since unnamed ones may repeat.
    positions = [str(position) for position in range(len(header.names))]
    wanted = {positions[header.names.index(name)]: kind for name, kind in types.items()}
    layout = pyarrow.csv.ReadOptions(
        column_names=positions, use_threads=False, block_size=4 * _BLOCK_BYTES
    )
    cells = pyarrow.csv.ConvertOptions(
        include_columns=list(wanted),
        column_types=wanted,
        null_values=blanks,
        strings_can_be_null=True,
    )
    dialect = pyarrow.csv.ParseOptions(delimiter=header.separator)
    return pyarrow.csv.read_csv(block, layout, dialect, cells).rename_columns(list(types))


def _texts(
    path: Path, start: int, block: pa.Buffer, header: Header, wanted: Sequence[str]
) -> pa.Table:
    """The cells of the lines that hold more than spaces and separators."""
    text, filled = block.to_pybytes(), block
    if _may_have_blank_lines(text):
        filled = _owned(text := _BLANK_LINES.sub(b"", text))
    try:
        table = _parse(filled, header, dict.fromkeys(wanted, pa.string()), _BLANKS)
    except pa.ArrowInvalid:
        _name_ragged_line(path, start, block, header)
        raise
    if text.isascii() and not any(c in text for c in _UNTIDY if chr(c) != header.separator):
        return table
    return pa.table([_tidy(column, header.separator) for column in table], names=wanted)


def _may_have_blank_lines(text: bytes) -> bool:
    """Whether a line starts as a blank one does, which is much quicker to tell."""
    codes = np.frombuffer(text, np.uint8)
    return bool(np.isin(codes[1:].compress(codes[:-1] == ord("\n")), list(_FILLERS)).any())


def _name_ragged_line(path: Path, start: int, block: pa.Buffer, header: Header) -> None:
    """Arrow knows neither the line's number in the file, nor of the blank ones above it."""
    for line in LINE.finditer(block.to_pybytes()):
        bare = re.sub(rb'"[^"]*"', b"", line[0])
        n_cells, n_wanted = bare.count(header.separator.encode()) + 1, len(header.names)
        if n_cells != n_wanted and line[0].strip(b" \t,;|"):
            number, left = 1, start + line.start()
            with open_bytes(path) as stream:
                while above := stream.read(min(left, _BLOCK_BYTES)):
                    number, left = (
                        number + (above.count(b"\n") or above.count(b"\r")),
                        left - len(above),
                    )
            raise InputError(
                f"{path}, line {number}: the row has {n_cells} cells, and the header {n_wanted}."
            )


def _tidy(cells: pa.ChunkedArray, separator: str) -> pa.ChunkedArray:
    """Trim cells. Where commas do not separate columns, one between digits is a decimal mark."""
    cells = pc.utf8_trim_whitespace(cells)
    if separator != "," and pc.any(pc.match_substring(cells, ",")).as_py():
        cells = pc.replace_substring_regex(cells, r"^([+-]?\d*),(\d+([eE][+-]?\d+)?)$", r"\1.\2")
    return pc.if_else(pc.equal(cells, ""), None, cells)
