"""Vary the errors and the material that hits do not give, until their tracks are likeliest."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np

from hitweave.detectors.detector import Detector, build_detector
from hitweave.events.events import Events
from hitweave.events.hit_kinds import is_wire
from hitweave.events.schema import STRIP, WIRE
from hitweave.finding.finder import Found
from hitweave.finding.weave.general.finder import GeneralWeave

# What may be tuned: the factor of one step, and the least and greatest value.
_RANGES = {
    "sensor_radiation_lengths": (2.0, 1e-4, 0.2),
    "wire_radiation_lengths": (4.0, 1e-5, 0.02),
    "point_resolution": (1.6, 1e-3, 5.0),
    "strip_resolution": (1.6, 1e-3, 5.0),
    "wire_resolution": (1.4, 0.01, 2.0),
    "time_resolution": (2.0, 0.005, 50.0),
}
_PARTS_OF_A_STEP = 4  # finer ones would change the tracks' errors by under 5%
_ALIGNMENT_ERRORS = (0.02, 0.06, 0.18, 0.5)  # mm
_WORTH_A_STEP, _WORTH_A_TRACK = 2.0, 1.0  # in the sum of the tracks' scores, and for each track


def tuned(detector: Detector, events: Events, tracks: Found) -> Detector:
    for name in unknowns(events):
        detector = _tuned(detector, name, events, tracks)
    return _with_alignment_error(detector, events, tracks)


def unknowns(events: Events) -> Iterator[str]:
    """The settings that some of these hits need."""
    columns, absent = events.hits.columns, np.full(len(events.hits), np.nan)
    on_strip, on_wire = (columns.get("kind", absent) == kind for kind in (STRIP, WIRE))
    no_error = np.isnan(columns.get("sigma_u", absent))
    timed = np.isfinite(columns.get("time", absent)) & np.isnan(columns.get("sigma_t", absent))
    needed = {
        "point_resolution": no_error & ~on_strip & ~on_wire,
        "strip_resolution": no_error & on_strip,
        "wire_resolution": no_error & on_wire,
        "sensor_radiation_lengths": ~on_wire,
        "wire_radiation_lengths": on_wire,
        "time_resolution": timed & ~on_wire,
    }
    return (name for name, hits in needed.items() if hits.any())


def _tuned(detector: Detector, name: str, events: Events, tracks: Found) -> Detector:
    """Climb to the value with which these tracks, followed anew, have the highest score."""
    factor, least, most = _RANGES[name]
    start = getattr(detector.description.measurements, name) or math.sqrt(least * most)

    @cache
    def score(steps: int) -> float:
        if not least <= (value := start * factor**steps) <= most:
            return -math.inf
        return _total_score(events, tracks, with_measurements(detector, **{name: value}))

    best = 0
    for step in (1, -1):
        while score(best + step) > score(best) + _WORTH_A_STEP:
            best += step
    below, top, above = (score(best + step) for step in (-1, 0, 1))
    fall = 2 * top - below - above  # of a parabola, whose peak lies between the steps
    shift = 0.5 * (above - below) / fall if 2 * _WORTH_A_STEP < fall < math.inf else 0.0
    shift = round(_PARTS_OF_A_STEP * shift) / _PARTS_OF_A_STEP
    return with_measurements(detector, **{name: float(f"{start * factor ** (best + shift):.3g}")})


def _with_alignment_error(detector: Detector, events: Events, tracks: Found) -> Detector:
    """Hits' own errors leave out those of their sensors' places, which would pass for material."""
    hits, total = events.hits, partial(_total_score, events, tracks)
    if "sigma_u" not in hits or np.isnan(hits["sigma_u"][~is_wire(hits)]).all():
        return detector
    best, aligned = detector, total(detector)
    least = aligned + _WORTH_A_TRACK * tracks.offsets[len(events)]
    for error in _ALIGNMENT_ERRORS:
        if total(trial := with_measurements(detector, alignment_error=error)) < aligned:
            break
        trial = _tuned(trial, "sensor_radiation_lengths", events, tracks)
        if (score := total(trial)) > least:
            best, least = trial, score
    return best


def _total_score(events: Events, tracks: Found, detector: Detector) -> float:
    return GeneralWeave(detector).total_score(events, detector, tracks)


def with_measurements(detector: Detector, **changes: Any) -> Detector:
    return redescribed(
        detector, measurements=detector.description.measurements.model_copy(update=changes)
    )


def redescribed(detector: Detector, **changes: Any) -> Detector:
    description = detector.description.model_copy(update=changes)
    return replace(build_detector(description), calibration=detector.calibration)
