"""Refuse space points that are not this detector's, and name the likely cause."""

import numpy as np

from hitweave.detectors.detector import Detector
from hitweave.detectors.layers import nearest_layer
from hitweave.errors import InputError
from hitweave.events.collection import Array, Collection
from hitweave.formats.rows import Rows

_MM_PER_UNIT = {"centimetres": 10.0, "metres": 1000.0, "micrometres": 0.001}
_PLAINLY_FITS = 0.7  # a share of points on layers that needs no closer look
_LEAST_SIGNAL = 0.2  # the share that must lie on layers other than by chance
_STRETCHES = (0.83, 0.91, 1.1, 1.21)  # take points off their layers, but not out of the detector
_SIGMAS = 3.0
_SAMPLE = 4096
_ALONE = 500  # points that let an event be judged apart from its batch


def check_fit(rows: Rows, hits: Collection, detector: Detector) -> None:
    """Judge each large event, then the batch. Noise between the layers is no fault."""
    on_layer = np.append(0, np.cumsum(hits["layer"] >= 0))
    large = np.flatnonzero(hits.counts >= _ALONE).tolist()
    for first, last in [*((event, event + 1) for event in large), (0, len(rows.event_id))]:
        start, stop = hits.offsets[first], hits.offsets[last]
        if (n_on := on_layer[stop] - on_layer[start]) >= _PLAINLY_FITS * (stop - start):
            continue
        sample = np.linspace(start, stop - 1, min(stop - start, _SAMPLE)).astype(np.int64)
        if cause := _cause(np.stack([hits[axis][sample] for axis in "xyz"]), detector.layers):
            raise InputError(
                f"{rows.path}, event {rows.event_id[rows.group[start]]}: only"
                f" {n_on / (stop - start):.0%} of the hits lie on a layer of the detector"
                f" '{detector.name}', so {cause}."
            )


def _cause(points: Array, layers: Array) -> str | None:
    def count(factor: float) -> int:
        return int((nearest_layer(layers, *(factor * points)) >= 0).sum())

    n, as_given = points.shape[1], count(1.0)
    margin = _SIGMAS * np.sqrt(n)
    rescaled, unit = max((count(factor), unit) for unit, factor in _MM_PER_UNIT.items())
    if rescaled - as_given > max(margin, _LEAST_SIGNAL * n):
        return f"x, y and z are probably in {unit}, and must be in millimetres"
    by_chance = np.mean([count(factor) for factor in _STRETCHES])
    if as_given - by_chance + margin / 2 < _LEAST_SIGNAL * (n - by_chance):
        return "they are probably another detector's, or have other axes"
    return None
