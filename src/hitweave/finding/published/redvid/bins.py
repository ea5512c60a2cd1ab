"""Classes from binned track parameters.

`edges` has a row for each parameter. A row with fewer bins than the widest repeats its last edge.
"""

import numpy as np

from hitweave.errors import InputError
from hitweave.events.collection import Array

MOST_BINS = 192  # of one parameter
_TAIL = 0.002  # the share of tracks beyond each outer edge; they belong to the outer bin


def bin_edges(parameters: Array, resolutions: Array, classes: int, binning: str) -> Array:
    """At most `classes` combinations, shared out by how many values each parameter resolves."""
    if binning not in ("equal", "quantile") or classes < 2:
        raise InputError("enccla needs 2 classes or more, and the binning 'equal' or 'quantile'.")
    cells = np.array([len(np.unique(values)) for values in np.rint(parameters / resolutions).T])
    shrink = min((classes / cells.prod()) ** (1 / max((cells > 1).sum(), 1)), 0.5)
    edges = np.empty((len(cells), MOST_BINS + 1), np.float32)
    for p, count in enumerate((cells * shrink).astype(int).clip(1, MOST_BINS)):
        shares = np.linspace(_TAIL, 1 - _TAIL, count + 1)
        row = np.quantile(parameters[:, p], shares)
        row = np.linspace(row[0], row[-1], count + 1) if binning == "equal" else row
        row[[0, -1]] = (
            (-np.pi, np.pi) if p == 1 else (row[0], max(row[-1], row[0] + resolutions[p]))
        )
        row = np.unique(row.astype(np.float32))
        edges[p] = np.pad(row, (0, MOST_BINS + 1 - len(row)), mode="edge")
    return edges


def bin_counts(edges: Array) -> Array:
    return (np.diff(edges) > 0).sum(axis=1)


def bins_of(parameters: Array, edges: Array) -> Array:
    """The bin of each parameter of each row."""
    inner = [row[1:count] for row, count in zip(edges, bin_counts(edges), strict=True)]
    columns = zip(inner, parameters.T, strict=True)
    return np.stack([np.searchsorted(row, values, "right") for row, values in columns], axis=1)


def classes_of(bins: Array, edges: Array) -> Array:
    """One number for each combination of bins."""
    return np.ravel_multi_index(tuple(bins.T), tuple(bin_counts(edges)))
