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


def pick(values: Array, rows: Array, missing: float) -> Array:
    """`values[rows]`, with `missing` where a row is -1."""
    return np.append(values, missing)[rows]


def first_of_each(group: Array, n_groups: int, *keys: Array) -> Array:
    """For each group, its row that sorts first by `keys`; -1 if it has no row."""
    order = np.lexsort((*reversed(keys), group))
    present, start = np.unique(group[order], return_index=True)
    first = np.full(n_groups, -1)
    first[present] = order[start]
    return first


def rows_at(rows: Collection, groups: Array, places: Array) -> Array:
    """The row at each place within a group, or -1 for the place -1."""
    return np.where(places >= 0, rows.offsets[groups] + places, -1)
