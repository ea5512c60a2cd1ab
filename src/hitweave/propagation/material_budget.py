"""The material along straight lines, as a detector's design quotes it."""

import numpy as np

from hitweave.detectors.detector import Detector
from hitweave.events.collection import Array
from hitweave.jit.kernel import kernel
from hitweave.physics.material import inside
from hitweave.physics.vectors import moved, radius, vector
from hitweave.propagation.sheets import chord_through, sheets_of

_STEP = 2.0  # mm through a gas
_CHORDS = 100  # through sheets: the radius along a line that starts off the axis is not linear


def radiation_lengths(detector: Detector, start: Array, directions: Array) -> Array:
    """Of all that is described, along each unit vector from the point `start`."""
    sheets, gas = sheets_of(detector), detector.gas
    sizes = [start, *(gas[k] for k in ("r_outer", "z_low", "z_high"))]
    sizes += [sheets[k].ravel() for k in ("position", "low", "high", "centre", "s_high")]
    extent = np.abs(np.concatenate(sizes))
    reach = 4 * extent[np.isfinite(extent)].max()
    return _crossed(start.astype(np.float64), np.ascontiguousarray(directions), reach, sheets, gas)


@kernel
def _crossed(start: Array, directions: Array, reach: float, sheets: Array, gas: Array) -> Array:
    total, origin = np.zeros(len(directions)), vector(start)
    for i in range(len(directions)):
        direction, before, path = vector(directions[i]), origin, 0.0
        for k in range(1, _CHORDS + 1):
            further = reach * (k / _CHORDS) ** 3  # short chords where layers are small
            after = moved(origin, direction, further)
            for sheet in sheets:
                fraction, factor = chord_through(sheet, before, after, further - path)
                if fraction >= 0:
                    total[i] += factor * sheet.radiation_lengths
            before, path = after, further
        for tube in gas:
            for k in range(int(reach / _STEP)):
                point = moved(origin, direction, (k + 0.5) * _STEP)
                if inside(tube, radius(point), point[2]):
                    total[i] += _STEP * tube.radiation_lengths
    return total
