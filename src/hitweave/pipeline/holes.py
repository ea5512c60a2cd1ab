"""Count the layers that a track crosses between its first and last hits, with no hit there."""

from functools import lru_cache

import numpy as np

from hitweave.detectors.detector import Detector
from hitweave.events.collection import Array, Collection
from hitweave.events.schema import FITTED
from hitweave.finding.finder import Found
from hitweave.jit.kernel import kernel
from hitweave.physics.vectors import moved, norm
from hitweave.pipeline.under_test import tested_layers
from hitweave.propagation.sheets import (
    GROUP,
    candidates,
    chord_through,
    index_of,
    lowest_bit,
    sheets_of,
)

UNKNOWN = -1


def holes_of(
    found: Found, status: Array, hits: Collection, measurements: Array, detector: Detector
) -> Array:
    """`UNKNOWN` for a track whose fit failed, or that has a hit on no known layer."""
    reached = found.steps["reached"]
    rows = found.steps["hit"][reached]
    track = np.repeat(np.arange(len(status)), np.diff(found.step_offsets))[reached]
    if detector.has_channels:
        layer = measurements["depth"][rows].astype(np.int64)
        skipped = (np.abs(np.diff(layer)) - 1).clip(min=0)
    elif len(detector.layers):
        layer = measurements["layer"][rows].astype(np.int64)
        x, y, z = (np.asarray(hits[axis][rows], np.float64) for axis in "xyz")
        skipped = _crossed(x, y, z, layer, track, *_sensitive(detector))
    else:
        return np.full(len(status), UNKNOWN, np.int32)
    holes = np.bincount(track[1:], skipped * (np.diff(track) == 0), len(status))
    known = (status == FITTED) & (np.bincount(track[layer < 0], minlength=len(status)) == 0)
    return np.where(known, holes, UNKNOWN).astype(np.int32)


@lru_cache(maxsize=4)
def _sensitive(detector: Detector) -> tuple[Array, Array]:
    """The layers and their index, which lists those with material. Tracks take no tested hit."""
    sheets = sheets_of(detector)[len(detector.surfaces) :]
    sheets["electrons"] = 0.0
    sheets["radiation_lengths"] = ~np.isin(np.arange(len(sheets)), tested_layers(detector))
    return sheets, index_of(sheets, 0)


@kernel
def _crossed(
    x: Array, y: Array, z: Array, layer: Array, track: Array, sheets: Array, index: Array
) -> Array:
    """From each hit to the next of its track, the other layers that the chord passes through."""
    counts = np.zeros(max(len(x) - 1, 0), np.int64)
    for i in range(len(counts)):
        start, end = (x[i], y[i], z[i]), (x[i + 1], y[i + 1], z[i + 1])
        for group in range(len(index) if track[i] == track[i + 1] else 0):
            mask = candidates(index[group], start, end, 0.0, (layer[i], layer[i + 1]))
            while mask:
                sheet, mask = sheets[group * GROUP + lowest_bit(mask)], mask & (mask - 1)
                counts[i] += chord_through(sheet, start, end, norm(moved(end, start, -1.0)))[0] >= 0
    return counts
