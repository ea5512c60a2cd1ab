"""Learn from the hits on wires: the chamber, its drift relation and the field's axis."""

from dataclasses import replace

import numpy as np

from hitweave.calibration.chamber import Wires, learn_chamber
from hitweave.detectors.detector import Detector, build_detector
from hitweave.events.collection import Collection
from hitweave.events.events import Events
from hitweave.events.hit_kinds import is_wire
from hitweave.finding.weave.wire_seeds.finder import SIGNALS
from hitweave.finding.weave.wire_seeds.first_guess import first_guess
from hitweave.fitting.measurements import measurements_of
from hitweave.fitting.medium import field_frame

_SAMPLE_HITS, _TRIAL_HITS, _SAMPLE_EVENTS = 25_000, 3000, 400
_CLEARLY_BETTER = 1.05  # the ratio of scores for which the field is turned away from z


def survey_wires(events: Events, detector: Detector) -> Detector:
    """`detector` itself if there are no wires, or if it has a chamber already."""
    on_wire = is_wire(events.hits)
    if detector.calibration.chamber or not on_wire.any():
        return detector
    sample = events.hits.take(np.flatnonzero(on_wire))
    sample = replace(sample, offsets=np.unique(sample.offsets)[: _SAMPLE_EVENTS + 1])
    wires_only = bool(on_wire.all())
    # Planar tubes in a magnet may have it along any axis. Sensors would show that far better.
    if wires_only and detector.description.field[2]:
        detector = _with_field_axis(_first(sample, _TRIAL_HITS), detector)
    wires = _learned(_first(sample, _SAMPLE_HITS), detector, not wires_only)
    return _calibrated(detector, wires, wires_only or wires.has_stereo())


def _first(hits: Collection, n_hits: int) -> Collection:
    return hits.slice(0, min(int(np.searchsorted(hits.offsets, n_hits)), len(hits.counts)))


def _with_field_axis(hits: Collection, detector: Detector) -> Detector:
    """Unless the wires run along z, turn the field to the axis that gives the best tracks."""
    if np.abs([hits["v" + k] for k in "xyz"]).sum(axis=1).argmax() == 2:
        return detector
    best, tesla = detector, float(detector.description.field[2])
    least = _CLEARLY_BETTER * _learned(hits, detector, False).score
    for field in ((tesla, 0.0, 0.0), (0.0, tesla, 0.0)):
        turned = build_detector(detector.description.model_copy(update={"field": field}))
        turned = replace(turned, calibration=detector.calibration)
        if (score := _learned(hits, turned, False).score) > least:
            best, least = turned, score
    return best


def _learned(hits: Collection, detector: Detector, needs_stereo: bool) -> Wires:
    absent = np.full(len(hits), np.nan)
    distance, time = (hits.columns.get(name, absent) for name in ("drift_distance", "drift_time"))
    times = absent if detector.calibration.drift else np.where(np.isnan(distance), time, np.nan)
    hits = hits.with_columns(drift_distance=np.where(np.isnan(times), distance, 0.0))
    n = len(hits.counts)
    events = Events("", np.arange(n), np.zeros(n), hits)
    guess = first_guess(measurements_of(events, detector), field_frame(detector))
    # With no field, the wires choose the frame.
    calibration = detector.calibration.model_copy(update={"chamber": guess})
    detector = replace(detector, calibration=calibration)
    measurements, frame = measurements_of(events, detector), field_frame(detector)
    measurements["sigma_u"][np.isnan(hits.columns.get("sigma_u", absent))] = 0.0
    signals = {name: hits[name] for name in SIGNALS if name in hits}
    field = float(detector.field @ frame[2])
    return learn_chamber(measurements, hits.offsets, signals, times, field, frame, needs_stereo)


def _calibrated(detector: Detector, wires: Wires, stands_alone: bool) -> Detector:
    """Wires that do not stand alone are left to the tracks that come from sensors."""
    chamber, drift = wires.chamber, detector.calibration.drift
    if wires.relation:
        resolution = chamber.resolution_at(np.array(wires.relation.distance)).round(4)
        drift = (wires.relation.model_copy(update={"resolution": tuple(resolution.tolist())}),)
    calibration = detector.calibration.model_copy(update={"drift": drift})
    if not stands_alone:
        return replace(detector, calibration=calibration) if wires.relation else detector
    calibration = calibration.model_copy(update={"chamber": chamber})
    material = {"wire_radiation_lengths": float(f"{chamber.radiation_lengths * chamber.cell:.2g}")}
    measurements = detector.description.measurements.model_copy(update=material)
    description = detector.description.model_copy(update={"measurements": measurements})
    return replace(build_detector(description), calibration=calibration)
