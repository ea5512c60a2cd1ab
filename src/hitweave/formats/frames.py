"""Frames and arrays of other libraries as Arrow tables, and labels in those libraries' types.

No library is imported to recognise its objects: whoever holds one has imported it already.
"""

import sys
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from hitweave.errors import InputError
from hitweave.events.collection import Array
from hitweave.formats.vectors import from_awkward, like_awkward


def is_a(item: Any, library: str, name: str) -> bool:
    return isinstance(item, getattr(sys.modules.get(library), name, ()))


def has_own_labels(item: Any) -> bool:
    """Whether `labels_like` gives it another type than NumPy's."""
    frames = is_a(item, "pandas", "DataFrame") or is_a(item, "polars", "DataFrame")
    return frames or is_a(item, "awkward", "Array")


def labels_like(item: Any, labels: Array, name: str) -> Any:
    """A value for each of the item's rows, in the type in which it can become a column there."""
    if is_a(item, "pandas", "DataFrame"):
        return sys.modules["pandas"].Series(labels, item.index, name=name)
    if is_a(item, "polars", "DataFrame"):
        return sys.modules["polars"].Series(name, labels)
    return like_awkward(item, labels) if is_a(item, "awkward", "Array") else labels


def as_table(item: Any) -> pa.Table:
    """Without a copy, where the library's memory allows it."""
    if is_a(item, "pandas", "DataFrame"):
        levels = [name for name in item.index.names if name is not None and name not in item]
        return _of_columns([*((k, item.index.get_level_values(k)) for k in levels), *item.items()])
    if is_a(item, "polars", "LazyFrame"):
        item = item.collect()
    if is_a(item, "polars", "DataFrame"):
        return item.to_arrow()
    if is_a(item, "awkward", "Array"):
        return from_awkward(item)
    if isinstance(item, Mapping):
        return _of_columns(item.items())
    if isinstance(item, np.ndarray) and item.dtype.names:
        return _of_columns((name, item[name]) for name in item.dtype.names)
    if is_table(item):
        return _without_views(item if isinstance(item, pa.Table) else pa.table(item))
    raise InputError(
        "An input is a path, a table or frame with named columns, a dict of arrays, an awkward"
        f" array, a batch of events or a result, and not of the type {type(item).__name__}."
    )


def is_table(item: Any) -> bool:
    """Whether it has named columns, and so is not just one column."""
    if is_a(item, "awkward", "Array"):
        return bool(item.fields)
    if isinstance(item, np.ndarray):
        return bool(item.dtype.names)
    if is_a(item, "pandas", "Series") or is_a(item, "polars", "Series"):
        return False
    streams = hasattr(item, "__arrow_c_stream__") and not isinstance(item, pa.ChunkedArray)
    return streams or isinstance(item, Mapping) or is_a(item, "polars", "LazyFrame")


def as_column(name: str, values: Any) -> pa.Array | pa.ChunkedArray:
    try:
        return _column(values)
    except (pa.ArrowException, TypeError, ValueError, OverflowError, RuntimeError) as error:
        cause = str(error).splitlines()[0].rstrip(".")
        raise InputError(f"<table>: column '{name}' cannot be read: {cause}.") from None


def _column(values: Any) -> pa.Array | pa.ChunkedArray:
    if isinstance(values, pa.Array | pa.ChunkedArray):
        return values
    if is_a(values, "awkward", "Array"):
        return sys.modules["awkward"].to_arrow(values, extensionarray=False)
    if is_a(values, "polars", "Series"):
        return values.to_arrow()
    if is_a(values, "pandas", "Series") and values.dtype != object:
        # Arrow takes several times as long over a Series as over what it holds.
        values = values.to_numpy() if isinstance(values.dtype, np.dtype) else values.array
    elif is_a(values, "torch", "Tensor"):
        values = values.detach().cpu().numpy()
    if isinstance(values, np.ndarray):
        if values.ndim > 1:
            items = _column(values.reshape(-1, *values.shape[2:]))
            return pa.FixedSizeListArray.from_arrays(items, values.shape[1])
        values = values.astype(values.dtype.newbyteorder("="), copy=False)
    return pa.array(values)


def _of_columns(given: Iterable[tuple[Any, Any]]) -> pa.Table:
    """A single value, such as one event's id, stands for a whole column."""
    named = [(str(name), values) for name, values in given]
    arrays = {n: as_column(k, v) for n, (k, v) in enumerate(named) if not _is_single(v)}
    if not arrays:
        raise InputError("<table> has no column of values.")
    first = min(arrays)
    n_rows = len(arrays[first])
    for number, (name, values) in enumerate(named):
        if number not in arrays:
            single = as_column(name, [np.asarray(values).item()])
            arrays[number] = pa.repeat(single[0], n_rows)
        if len(arrays[number]) != n_rows:
            raise InputError(
                f"<table>: column '{name}' has {len(arrays[number]):,} rows, and column"
                f" '{named[first][0]}' has {n_rows:,}."
            )
    return pa.table([arrays[n] for n in range(len(named))], [name for name, _ in named])


def _is_single(values: Any) -> bool:
    return np.isscalar(values) or getattr(values, "ndim", None) == 0


def _without_views(table: pa.Table) -> pa.Table:
    """Arrow cannot reorder strings that are held as views."""
    for number, field in enumerate(table.schema):
        if pa.types.is_string_view(field.type):
            table = table.set_column(number, field.name, table[number].cast(pa.large_string()))
    return table
