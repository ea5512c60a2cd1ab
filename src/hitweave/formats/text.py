"""Delimited text, optionally compressed, as people and spreadsheets save it."""

import csv
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from hitweave.errors import InputError
from hitweave.formats.table import Table, named_schema, plain_name, reading

_HEAD_BYTES, _BLOCK_BYTES = 1 << 16, 1 << 20
_BLANK_LINE = re.compile(rb"\n[ \t,;|]+(?=[\r\n])")
_BLANKS = ("", "NA", "N/A", "n/a", "#N/A", "<NA>", "NULL", "null", "None", "NaN", "nan")


def text_table(path: Path, keys: Sequence[str]) -> Table:
    """Every column as text, from below the first line that names one of `keys`."""
    start, separator, names = _header(path, keys)
    schema = named_schema(path, pa.schema([(name, pa.string()) for name in names]))
    # Columns are read by position, since unnamed ones may repeat.
    positions = [str(position) for position in range(len(names))]

    def chunks(wanted: Sequence[str]) -> Iterator[pa.Table]:
        layout = pyarrow.csv.ReadOptions(
            column_names=positions, use_threads=False, block_size=4 * _BLOCK_BYTES
        )
        dialect = pyarrow.csv.ParseOptions(delimiter=separator)
        cells = pyarrow.csv.ConvertOptions(
            include_columns=[positions[names.index(name)] for name in wanted],
            column_types=dict.fromkeys(positions, pa.string()),
            null_values=_BLANKS,
            strings_can_be_null=True,
        )
        with reading(path):
            for block in _blocks(path, start):
                table = pyarrow.csv.read_csv(block, layout, dialect, cells)
                yield pa.table([_tidy(column, separator) for column in table], names=wanted)

    return Table(path, schema, chunks)


def _header(path: Path, keys: Sequence[str]) -> tuple[int, str, list[str]]:
    """Where the rows start, their separator and their names. Any title above is passed over."""
    with reading(path), pa.input_stream(path) as stream:
        head = stream.read(_HEAD_BYTES)
    end = 0
    for line in head.splitlines(keepends=True):
        end += len(line)
        text = line.decode("utf-8-sig", "replace").strip("\r\n").lstrip("#")
        for separator in re.findall("[,;\t|]", text)[:1] or [" "]:
            cells = next(csv.reader([text], delimiter=separator, skipinitialspace=True))
            names = [plain_name(cell) for cell in cells]
            if len(names) > (2 if separator == " " else 1) and any(key in names for key in keys):
                return end, separator, names
    raise InputError(
        f"{path}: column '{keys[0]}' is missing, or this is neither Parquet nor UTF-8 text."
    )


def _blocks(path: Path, start: int) -> Iterator[pa.Buffer]:
    """Whole lines from byte `start` on, without those that hold only spaces and separators.

    Arrow's own streaming reader needs a Python callback to pass over them, and its background
    thread then aborts the process if it lets go of a Python object while Python exits.
    """
    with pa.input_stream(path) as stream:
        stream.read(start)
        rest = b"\n"
        while rest:
            more = stream.read(_BLOCK_BYTES)
            lines = rest + (more or b"\n")
            end = max(lines.rfind(b"\n"), lines.rfind(b"\r"))
            if len(lines) - end > _BLOCK_BYTES:
                raise InputError(f"{path} has a line of over {_BLOCK_BYTES:,} bytes.")
            block = pa.BufferOutputStream()
            block.write(_BLANK_LINE.sub(b"", lines[: end + 1]))
            yield block.getvalue()
            rest = lines[end:] if more else b""


def _tidy(cells: pa.ChunkedArray, separator: str) -> pa.ChunkedArray:
    """Trim cells. Where commas do not separate columns, one between digits is a decimal mark."""
    cells = pc.utf8_trim_whitespace(cells)
    if separator != "," and pc.any(pc.match_substring(cells, ",")).as_py():
        cells = pc.replace_substring_regex(cells, r"^([+-]?\d*),(\d+([eE][+-]?\d+)?)$", r"\1.\2")
    return pc.if_else(pc.equal(cells, ""), None, cells)
