"""Pixels that fire far more often than their neighbours."""

import numpy as np

from hitweave.detectors.pixel_matrix import PixelMatrices
from hitweave.events.collection import Array
from hitweave.events.indexing import marked

_HOT = 10  # times the neighbours' count, or so many hits if they have none
_STEPS = np.mgrid[-3:4, -3:4].reshape(2, -1)
_DISTANCE = abs(_STEPS).max(axis=0)
_PIECE = 20_000  # pixels, whose neighbours are in memory at a time


def hot_pixels(addresses: Array, matrices: PixelMatrices) -> tuple[tuple[int, int, int], ...]:
    """The layer, column and row of each, from the addresses of some events' pixels."""
    fired, counts = np.unique(addresses, return_counts=True)
    busy = np.flatnonzero(counts > _HOT)
    pieces = np.array_split(busy, len(busy) // _PIECE + 1)
    usual = np.concatenate([_usual(_round(rows, fired, counts, matrices)) for rows in pieces])
    hot = busy[counts[busy] > _HOT * usual]
    # On the steep flank of a narrow beam, most neighbours are dark but a sound one is brighter.
    sound = np.where(marked(hot, len(fired)), 0, counts)
    brightest = _round(hot, fired, sound, matrices)[:, _DISTANCE == 1].max(axis=1)
    layer, column, row = matrices.pixel(fired[hot[counts[hot] > brightest]])
    return tuple(zip(layer.tolist(), column.tolist(), row.tolist(), strict=True))


def _round(rows: Array, fired: Array, counts: Array, matrices: PixelMatrices) -> Array:
    """The counts of the 7 x 7 pixels round each of these rows of `fired`."""
    layer, column, row = (values[:, None] for values in matrices.pixel(fired[rows]))
    near = matrices.address(layer, column + _STEPS[0], row + _STEPS[1])
    found = np.searchsorted(fired, near).clip(max=len(fired) - 1)
    return np.where(fired[found] == near, counts[found], 0)


def _usual(counts: Array) -> Array:
    """From the neighbours, of which some may be hot too, or a whole column.

    The nearest eight show the peak of a narrow beam. The upper quartile of all shows the corner
    of a sensor, or of the part that is read out.
    """
    nearest, others = (np.sort(counts[:, ring]) for ring in (_DISTANCE == 1, _DISTANCE > 0))
    return np.maximum(nearest[:, -4], others[:, -13]).clip(1)
