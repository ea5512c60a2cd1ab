"""Refuse space points that are not this detector's, and name the likely cause."""

import numpy as np

from hitweave.detectors.detector import Detector
from hitweave.detectors.layers import nearest_layer
from hitweave.errors import InputError
from hitweave.events.collection import Array, Collection
from hitweave.formats.rows import Rows

_MM_PER_UNIT = {"centimetres": 10.0, "metres": 1000.0, "micrometres": 0.001}
# One axis apart is only ever enlarged: shrunk, any noise would fall within the layers' edges.
_RESCALINGS = [
    *(("x, y and z are", unit, (mm, mm, mm)) for unit, mm in _MM_PER_UNIT.items()),
    *(("x and y are", unit, (mm, mm, 1.0)) for unit, mm in _MM_PER_UNIT.items() if mm > 1),
    *(("z is", unit, (1.0, 1.0, mm)) for unit, mm in _MM_PER_UNIT.items() if mm > 1),
]
_PLAINLY_FITS = 0.7  # a share of points on layers that needs no closer look
_LEAST_SIGNAL = 0.2  # the share that must lie on layers other than by chance
_STRETCHES = (0.83, 0.91, 1.1, 1.21)  # take points off their layers, but not out of the detector
_SIGMAS = 3.0
_SAMPLE = 1024
_ALONE = 500  # points that let an event be judged apart from its batch


def check_on_layers(rows: Rows, hits: Collection, detector: Detector) -> None:
    """Judge each large event, then the batch. Noise between the layers is no fault."""
    large = np.flatnonzero(hits.counts >= _ALONE).tolist()
    for first, last in dict.fromkeys([*((i, i + 1) for i in large), (0, len(rows.event_id))]):
        start, stop = hits.offsets[first], hits.offsets[last]
        if _spread_count(hits["layer"][start:stop]) >= _PLAINLY_FITS * (stop - start):
            continue
        sample = np.linspace(start, stop - 1, min(stop - start, _SAMPLE)).astype(np.int64)
        if cause := _cause(np.stack([hits[axis][sample] for axis in "xyz"]), detector.layers):
            raise InputError(
                f"{rows.path}, event {rows.event_id[hits.group[start]]}: the hits do not lie on"
                f" the layers of the detector '{detector.name}', so {cause}."
            )


def _cause(points: Array, layers: Array) -> str | None:
    def layer_at(factor: float | tuple[float, ...]) -> Array:
        return nearest_layer(layers, *(np.reshape(factor, (-1, 1)) * points))

    n, as_given = points.shape[1], layer_at(1.0)
    margin = _SIGMAS * np.sqrt(n)
    for axes, unit, factors in _RESCALINGS:
        rescaled = layer_at(factors)
        gain = _spread_count(rescaled) - _spread_count(as_given)
        # Too few points for statistics, yet all on layers in that unit, and on enough for a track.
        is_track = rescaled.min() >= 0 and len(np.unique(rescaled)) >= 3 and gain > max(n / 2, 3)
        if is_track or gain > max(margin, _LEAST_SIGNAL * n):
            return f"{axes} probably in {unit}, and must be in millimetres"
    by_chance = np.mean([(layer_at(factor) >= 0).sum() for factor in _STRETCHES])
    if (as_given >= 0).sum() - by_chance + margin / 2 < _LEAST_SIGNAL * (n - by_chance):
        return "they are probably another detector's, or have other axes"
    return None


def _spread_count(layer: Array) -> int:
    """Points on layers, the busiest counting no more than the next.

    Coordinates that are far too small all fall on a plane through the origin.
    """
    counts = np.sort(np.bincount(layer + 1, minlength=3)[1:])
    return int(counts[:-1].sum() + counts[-2])
