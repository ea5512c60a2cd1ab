"""The resolution that a readout's cells allow.

In a parallel beam most tracks cross the same cell of every plane, so their residuals alone would
promise far more, and the tracks that change cells would be lost.
"""

import numpy as np

from hitweave.events.collection import Array, Collection
from hitweave.events.hit_kinds import is_line

_MOST_HITS, _DECIMALS = 20_000, 4  # of a layer; of a place in mm
_FEWEST, _POPULAR = 3, 0.2  # distinct points that share a cell's centre; of those of the busiest
_ON_GRID, _MOSTLY = 0.02, 0.5  # of the pitch; of the hits


def least_errors(hits: Collection, layers: Array) -> Array:
    """For each layer, along u and v. 0 unless most of its points lie at the centres of cells."""
    errors, are_points = np.zeros((len(layers), 2)), ~is_line(hits)
    for k, layer in enumerate(layers):
        rows = np.flatnonzero((hits["layer"] == k) & are_points)[:_MOST_HITS]
        points = np.column_stack([hits[axis][rows] for axis in "xyz"]) - layer["centre"]
        places = (points @ np.column_stack([layer["u"], layer["v"]])).round(_DECIMALS)
        distinct = np.unique(places @ (1, 1j))  # a hot pixel counts once
        errors[k] = _error(places[:, 0], distinct.real), _error(places[:, 1], distinct.imag)
    return errors


def _error(places: Array, distinct: Array) -> float:
    """Clusters of one cell come from a part of it that is as wide as their share of the hits."""
    values, counts = np.unique(distinct, return_counts=True)
    centres = values[counts >= max(_FEWEST, _POPULAR * counts.max(initial=0))]
    if len(centres) < 2:
        return 0.0
    pitch = float(np.quantile(np.diff(centres), 0.25, method="lower"))
    nearest = centres[np.searchsorted(centres[:-1] + np.diff(centres) / 2, places)]
    share = float(np.mean(abs(((places - nearest) / pitch + 0.5) % 1 - 0.5) < _ON_GRID))
    return share * pitch / 12**0.5 if share > _MOSTLY else 0.0
