"""The distinct values of a column of ids."""

import numpy as np
import pyarrow as pa

from hitweave.events.collection import Array


def distinct(ids: Array) -> tuple[Array, Array]:
    """As `np.unique` with `return_inverse`. Many hits share an id, so it sorts each id once."""
    coded = pa.array(ids).dictionary_encode()
    names = coded.dictionary.to_numpy()
    order, rank = np.argsort(names), np.empty(len(names), np.int64)
    rank[order] = np.arange(len(names))
    return names[order], rank.take(coded.indices.to_numpy())
