"""Columns of lists and of structs, from Arrow to checked rows and back."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hitweave.errors import InputError
from hitweave.events.collection import Array, offsets_of
from hitweave.formats.rows import Rows, is_valid


def is_list(kind: pa.DataType) -> bool:
    return isinstance(kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType)


def lengths_of(lists: pa.Array) -> Array:
    """A null list has no items."""
    return np.asarray(pc.list_value_length(lists).fill_null(0), np.int64)


def flat_fields(structs: pa.Array) -> dict[str, pa.Array]:
    return dict(zip(structs.type.names, structs.flatten(), strict=True))


def has_fields(schema: pa.Schema, name: str, fields: Iterable[str], only: bool = False) -> bool:
    """Whether this is a column of lists of structs with these fields, or with `only` these."""
    if name not in schema.names or not is_list(kind := schema.field(name).type):
        return False
    own = {*kind.value_type.names} if pa.types.is_struct(kind.value_type) else set()
    return own == {*fields} if only else own >= {*fields}


def list_items(rows: Rows, name: str) -> tuple[Array, pa.Array]:
    """The offsets and the items of a column of lists."""
    if name not in rows:
        raise InputError(f"{rows.path}, event {rows.event_id[0]}: column '{name}' is missing.")
    column = rows.column(name)
    if not is_list(column.type):
        raise InputError(f"{rows.path}: column '{name}' does not hold lists.")
    rows.refuse(~is_valid(column), name, "has a null where a list is needed")
    return offsets_of(column.value_lengths().to_numpy()), column.flatten()


def struct_rows(rows: Rows, name: str) -> Rows:
    offsets, items = list_items(rows, name)
    if not pa.types.is_struct(items.type):
        raise InputError(f"{rows.path}: column '{name}' does not hold lists of structs.")
    table = pa.table(items.flatten(), names=[field.name for field in items.type])
    return replace(rows, table=table, offsets=offsets)


def results(rows: Rows, name: str, dtype: Any) -> Array:
    """Unlike a measurement, a result may be NaN: that is how a failed fit reads.

    A type such as `(np.float64, 25)` asks for a list of so many numbers in each row.
    """
    if shape := np.dtype(dtype).shape:
        offsets, values = result_lists(rows, name, np.dtype(dtype).base)
        rows.refuse(np.diff(offsets) != shape[0], name, f"does not have {shape[0]} numbers")
        return values.reshape(-1, *shape)
    if name not in rows or np.dtype(dtype).kind != "f":
        return rows.numbers(name, dtype)
    values, given = rows.parse(name)
    return np.where(given, values, np.nan).astype(dtype)


def result_lists(rows: Rows, name: str, dtype: Any) -> tuple[Array, Array]:
    """The offsets and the numbers of a column of lists."""
    offsets, items = list_items(rows, name)
    inner = replace(rows, table=pa.table({name: items}), offsets=offsets[rows.offsets])
    return offsets, results(inner, name, dtype)


def as_array(values: Array, dtype: type, valid: Array | None = None) -> pa.Array:
    values = np.ascontiguousarray(values, dtype)
    if valid is None:
        return pa.array(values)
    # `pa.array(mask=...)` sets the bits one by one, at several times the cost.
    buffers = [pa.py_buffer(np.packbits(valid, bitorder="little")), pa.py_buffer(values)]
    return pa.Array.from_buffers(pa.from_numpy_dtype(dtype), len(values), buffers)


def as_lists(offsets: Array, items: pa.Array) -> pa.Array:
    return pa.ListArray.from_arrays(pa.array(offsets, pa.int32()), items)


def as_column(values: Array, dtype: Any) -> pa.Array:
    """The reverse of `results`."""
    items = as_array(values.ravel(), np.dtype(dtype).base.type)
    if values.ndim == 1:
        return items
    return as_lists(values.shape[1] * np.arange(len(values) + 1), items)


def as_structs(offsets: Array, columns: Mapping[str, pa.Array]) -> pa.Array:
    return as_lists(offsets, pa.StructArray.from_arrays(list(columns.values()), list(columns)))
