"""Pixels that fire far more often than their neighbours."""

import numpy as np

from hitweave.detectors.pixel_matrix import PixelMatrices
from hitweave.events.collection import Array

_HOT = 10  # times the neighbours' count, or so many hits if they have none
_STEPS = np.mgrid[-3:4, -3:4].reshape(2, -1)
_DISTANCE = abs(_STEPS).max(axis=0)
_PIECE = 20_000  # pixels, whose neighbours are in memory at a time


def hot_pixels(addresses: Array, matrices: PixelMatrices) -> tuple[tuple[int, int, int], ...]:
    """The layer, column and row of each, from the addresses of some events' pixels."""
    fired, counts = np.unique(addresses, return_counts=True)
    busy, hot = np.flatnonzero(counts > _HOT), []
    for rows in np.array_split(busy, len(busy) // _PIECE + 1):
        layer, column, row = matrices.pixel(fired[rows])
        near = matrices.address(
            layer[:, None], column[:, None] + _STEPS[0], row[:, None] + _STEPS[1]
        )
        found = np.searchsorted(fired, near).clip(max=len(fired) - 1)
        is_hot = counts[rows] > _HOT * _usual(np.where(fired[found] == near, counts[found], 0))
        hot += zip(*(values[is_hot].tolist() for values in (layer, column, row)), strict=True)
    return tuple(hot)


def _usual(counts: Array) -> Array:
    """From the 7 x 7 pixels round each, of which some may be hot too, or a whole column.

    The nearest eight show the peak of a narrow beam. The upper quartile of all shows the corner
    of a sensor, or of the part that is read out.
    """
    nearest, others = (np.sort(counts[:, ring]) for ring in (_DISTANCE == 1, _DISTANCE > 0))
    return np.maximum(nearest[:, -4], others[:, -13]).clip(1)
