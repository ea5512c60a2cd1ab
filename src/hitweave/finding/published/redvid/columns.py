"""Tracks that touch in the U-Net's mask form one cluster. This parts it into its columns."""

import numpy as np

from hitweave.events.collection import Array
from hitweave.finding.published.redvid.assignment import best_pairs
from hitweave.finding.published.redvid.grid import Points

REACH = 4.0  # cells, from a column's axis to a point that it can take


def columns_of(points: Points, cluster: Array, angles: int) -> Array:
    """A column for each point. It has at most one point on a layer, and lies within one cluster.

    The layers take turns from the outermost, where a point's place within its cell is best known.
    Their points are matched one to one with the columns so far, and the others start new ones.
    """
    column, places = np.arange(len(cluster)), np.column_stack([points.slope, points.angle])
    axes, weights = places.copy(), np.zeros(len(cluster))  # a column has its first point's number
    for layer in np.unique(points.layer)[::-1]:
        rows, begun = np.flatnonzero(points.layer == layer), np.flatnonzero(weights)
        gaps = places[rows, None] - axes[begun]
        gaps[..., 1] = (gaps[..., 1] + angles / 2) % angles - angles / 2
        gain = (REACH**2 - (gaps**2).sum(axis=2)) * (cluster[rows, None] == cluster[begun])
        taken, taker = best_pairs(gain)
        column[rows[taken]] = begun[taker]
        weight = (1.0 + layer) ** 2  # the errors of slope and angle fall with the depth
        weights[column[rows]] += weight
        axes[begun[taker]] += gaps[taken, taker] * (weight / weights[begun[taker], None])
    return np.unique(column, return_inverse=True)[1]
