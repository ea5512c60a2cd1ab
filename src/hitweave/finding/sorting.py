"""Sorting within kernels."""

import numpy as np

from hitweave.events.collection import Array
from hitweave.jit.kernel import inline, kernel

RISING, FALLING = 1.0, -1.0


@kernel
def sorted_order(values: Array) -> Array:
    """A stable argsort, in one place so that it is compiled once."""
    return np.argsort(values, kind="mergesort")


@inline
def make_room(items: Array, keys: Array, n: int, key: float, order: float) -> int:
    """Open a gap for `key` among the first `n` items of a sorted list, and give its place.

    It comes after equal keys. A full list loses its last item or, if the new one would be the last,
    gives `len(items)`. `keys` may be a field of `items`.
    """
    place = n
    while place > 0 and order * keys[place - 1] > order * key:
        if place < len(items):
            items[place] = items[place - 1]
            keys[place] = keys[place - 1]
        place -= 1
    return place
