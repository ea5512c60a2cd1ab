"""MLPF's Parquet files. Each is one awkward record: a single row that holds every event."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from hitweave.errors import InputError
from hitweave.events.collection import Array, Collection, offsets_of
from hitweave.extras import require
from hitweave.formats.atomic import atomic_output
from hitweave.formats.authorship import MLPF_ATTRS
from hitweave.formats.mlpf.layouts import JET, KINDS, LAYOUTS, READ_ONLY
from hitweave.formats.mlpf.records import Records, as_matrix, named
from hitweave.formats.nested import is_list
from hitweave.formats.table import Table, reading

MAX_NUMBERS = 200_000_000  # in one file, which cannot be read or written in parts

# The orders of columns that each field is known to have. A file names no version.
COLUMNS: dict[str, set[tuple[str, ...]]] = {"genjet": {JET}, "targetjet": {JET}}
for _layout in (layout for layout in LAYOUTS.values() if layout.detector not in READ_ONLY):
    for _kind, _features in _layout.features.items():
        COLUMNS.setdefault(f"X_{_kind}", set()).add(_features)
        for _prefix in ("ytarget", "ycand"):
            COLUMNS.setdefault(f"{_prefix}_{_kind}", set()).add(_layout.particle)


def is_mlpf(table: Table) -> bool:
    return any(f"X_{kind}" in table for kinds in KINDS.values() for kind in kinds)


def read_parquet(table: Table, names: Sequence[str] = (*COLUMNS, "genmet")) -> Records:
    """All events of those of the named fields that the file has."""
    path, names = table.path, [name for name in names if name in table]
    with reading(path):
        footer = pq.read_metadata(path)
    groups = map(footer.row_group, range(footer.num_row_groups))
    _check_size(path, sum(g.column(i).num_values for g in groups for i in range(g.num_columns)))
    found = {name: _field(table, name) for name in names}
    if len(lengths := {len(offsets) - 1 for offsets, _ in found.values()}) != 1:
        raise InputError(f"{path}: its fields do not have the same number of events.")
    # A field with no rows has lost its width, which its fellows may still have.
    widths = {matrix.shape[1] for _, matrix in found.values() if len(matrix)}
    fields = {}
    for name in names:
        offsets, matrix = found.pop(name)
        known = {len(order): order for order in COLUMNS.get(name, {("pt",)})}
        if not len(matrix):
            matrix = np.zeros((0, max(widths & known.keys() or known)))
        if matrix.shape[1] not in known:
            raise InputError(
                f"{path}: {name} has {matrix.shape[1]} columns, and the known versions have"
                f" {' or '.join(map(str, sorted(known)))}."
            )
        fields[name] = named(offsets, matrix, known[matrix.shape[1]])
    if len({len(rows.columns) for name, rows in fields.items() if name[0] == "y"}) > 1:
        raise InputError(f"{path}: its ytarget and ycand fields are of different versions.")
    return Records(path, np.arange(lengths.pop()), fields)


def _field(table: Table, name: str) -> tuple[Array, Array]:
    """The offsets of the events, and the rows. A null becomes NaN."""
    chunks = [chunk[name].combine_chunks() for chunk in table.chunks([name])]
    with reading(table.path):
        column = pa.concat_arrays([getattr(c, "storage", c) for c in chunks] or [pa.nulls(0)])
        if pa.types.is_fixed_size_list(column.type):
            column = column.flatten()
        levels = []
        while is_list((column := getattr(column, "storage", column)).type):
            levels.append(column.value_lengths().fill_null(0).to_numpy())
            column = column.flatten()
        values = column.cast(pa.float64()).to_numpy(zero_copy_only=False)
    if name == "genmet" and all((level == 1).all() for level in levels):
        return np.arange(len(values) + 1), values[:, None]
    if not len(values) and not any(level.any() for level in levels):
        return np.zeros(len(levels[0]) + 1 if levels else 1, np.int64), np.zeros((0, 0))
    if len(levels) != 2 or np.ptp(levels[1]):
        raise InputError(f"{table.path}: {name} does not hold a matrix for each event.")
    return offsets_of(levels[0]), values.reshape(len(levels[1]), levels[1][0])


def write_parquet(path: Path, batches: Iterable[Records], inputs: Iterable[Path] = ()) -> None:
    """There is at least one batch, and all have the same fields."""
    require("flow", "awkward")
    import awkward as ak

    with atomic_output(path, inputs) as partial:
        parts: dict[str, list[Collection]] = {}
        size = 0
        for records in batches:
            size += sum(len(rows) * len(rows.columns) for rows in records.fields.values())
            _check_size(path, size)
            for name, rows in records.fields.items():
                parts.setdefault(name, []).append(rows)
        fields = {}
        for name in list(parts):
            rows = Collection.concatenate(parts.pop(name))
            fields[name] = values = ak.Array(as_matrix(rows).ravel())
            if name != "genmet":
                matrix = ak.unflatten(values, np.full(len(rows), len(rows.columns)))
                fields[name] = ak.unflatten(matrix, rows.counts)
        ak.to_parquet(ak.Record(fields, attrs=MLPF_ATTRS), partial)


def _check_size(path: Path, n_numbers: int) -> None:
    if n_numbers > MAX_NUMBERS:
        raise InputError(
            f"{path} is over the limit of {MAX_NUMBERS:,} numbers for an MLPF Parquet file, which"
            " is held in memory whole, so use fewer events for each, or TFDS."
        )
