"""Row numbers, made and marked with no Python for each row."""

import numpy as np

from hitweave.events.collection import Array, Collection, offsets_of


def ranges(starts: Array, counts: Array) -> Collection:
    """A group for each start, whose column `row` counts up from it."""
    offsets = offsets_of(counts)
    rows = np.arange(offsets[-1]) + np.repeat(starts - offsets[:-1], counts)
    return Collection(offsets, {"row": rows})


def pairs_with(rows: Collection, groups: Array) -> tuple[Array, Array]:
    """Each entry of `groups` with every row of the group that it names: the entries, the rows."""
    pairs = ranges(rows.offsets[groups], rows.counts[groups])
    return pairs.group, pairs["row"]


def marked(rows: Array, n_rows: int) -> Array:
    """Whether each row is among `rows`, where -1 names none."""
    flags = np.zeros(n_rows, bool)
    flags[rows[rows >= 0]] = True
    return flags
