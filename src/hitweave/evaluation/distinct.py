"""The distinct values of a column of ids."""

import numpy as np
import pyarrow as pa

from hitweave.events.collection import Array

_DENSE = 4  # ids in the range for each row, up to which a table of the range beats hashing


def distinct(ids: Array) -> tuple[Array, Array]:
    """As `np.unique` with `return_inverse`. Many hits share an id, so it sorts each id once."""
    if len(ids) and ids.dtype == np.int64:
        low = int(ids.min())
        if (span := int(ids.max()) - low + 1) <= _DENSE * len(ids):
            return _of_range(ids - low, low, span)
    coded = pa.array(ids).dictionary_encode()
    names = coded.dictionary.to_numpy()
    order, rank = np.argsort(names), np.empty(len(names), np.int64)
    rank[order] = np.arange(len(names))
    return names[order], rank.take(coded.indices.to_numpy())


def _of_range(places: Array, low: int, span: int) -> tuple[Array, Array]:
    is_present, rank = np.zeros(span, bool), np.empty(span, np.int64)
    is_present[places] = True
    present = np.flatnonzero(is_present)
    rank[present] = np.arange(len(present))
    return present + low, rank.take(places)
