"""Delimited text, optionally compressed, as people and spreadsheets save it."""

import csv
import re
from collections.abc import Iterator, Sequence
from functools import reduce
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from hitweave.errors import InputError
from hitweave.formats.table import Table, named_schema, plain_name, reading

_HEAD_BYTES = 1 << 16
_BLANKS = ("", "NA", "N/A", "n/a", "#N/A", "<NA>", "NULL", "null", "None", "NaN", "nan")


def text_table(path: Path, keys: Sequence[str]) -> Table:
    """Every column as text, from below the first line that names one of `keys`."""
    start, separator, names = _header(path, keys)
    schema = named_schema(path, pa.schema([(name, pa.string()) for name in names]))
    # Columns are read by position, since unnamed ones may repeat.
    positions = [str(position) for position in range(len(names))]

    def chunks(wanted: Sequence[str]) -> Iterator[pa.Table]:
        with reading(path), pa.input_stream(path) as stream:
            stream.read(start - 1)  # the header's line end stays, so that no table is empty
            for batch in pyarrow.csv.open_csv(
                stream,
                pyarrow.csv.ReadOptions(column_names=positions, use_threads=False),
                pyarrow.csv.ParseOptions(delimiter=separator, invalid_row_handler=_skip_if_blank),
                pyarrow.csv.ConvertOptions(
                    column_types=dict.fromkeys(positions, pa.string()),
                    null_values=_BLANKS,
                    strings_can_be_null=True,
                ),
            ):
                filled = reduce(pc.or_, [column.is_valid() for column in batch.columns])
                columns = {name: _tidy(batch[names.index(name)], separator) for name in wanted}
                yield pa.table(columns).filter(filled)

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
            if len(names) > 2 and any(key in names for key in keys):
                return end, separator, names
    raise InputError(
        f"{path}: column '{keys[0]}' is missing, or the file is neither Parquet nor UTF-8 text."
    )


def _skip_if_blank(row: pyarrow.csv.InvalidRow) -> str:
    return "error" if row.text.strip(",;| \t") else "skip"


def _tidy(cells: pa.Array, separator: str) -> pa.Array:
    """Trim cells. Where commas do not separate columns, one between digits is a decimal mark."""
    cells = pc.utf8_trim_whitespace(cells)
    if separator != ",":
        cells = pc.replace_substring_regex(cells, r"^([+-]?\d*),(\d+([eE][+-]?\d+)?)$", r"\1.\2")
    return pc.if_else(pc.equal(cells, ""), None, cells)
