"""Learn from the hits on wires: the chamber, its drift relation and the field's axis."""

from dataclasses import replace

import numpy as np

from hitweave.calibration.chamber import Wires, learn_chamber
from hitweave.detectors.detector import Detector, build_detector
from hitweave.events.collection import Collection
from hitweave.events.events import Events
from hitweave.events.schema import WIRE
from hitweave.finding.weave.wire_seeds.finder import SIGNALS
from hitweave.finding.weave.wire_seeds.first_guess import first_guess
from hitweave.fitting.measurements import measurements_of
from hitweave.fitting.medium import field_frame

_SAMPLE_HITS, _SAMPLE_EVENTS = 25_000, 400
_CLEARLY_BETTER = 1.05  # the ratio of scores for which the field is turned away from z


def survey_wires(events: Events, detector: Detector) -> Detector:
    """`detector` itself if there are no wires, or if it has a chamber already."""
    hits = events.hits
    if "kind" not in hits or detector.calibration.chamber or not (hits["kind"] == WIRE).any():
        return detector
    on_wire = hits["kind"] == WIRE
    sample = hits.take(np.flatnonzero(on_wire))
    sample = replace(sample, offsets=np.unique(sample.offsets)[: _SAMPLE_EVENTS + 1])
    sample = sample.slice(
        0, min(int(np.searchsorted(sample.offsets, _SAMPLE_HITS)), len(sample.counts))
    )

    best, wires = detector, _learned(sample, detector, not on_wire.all())
    # Planar tubes in a magnet may have it along any axis. Sensors would show that far better.
    tesla, least = float(detector.description.field[2]), _CLEARLY_BETTER * wires.score
    if tesla and wires.chamber.axis != "z" and on_wire.all():
        for field in ((tesla, 0.0, 0.0), (0.0, tesla, 0.0)):
            turned = build_detector(detector.description.model_copy(update={"field": field}))
            turned = replace(turned, calibration=detector.calibration)
            if (trial := _learned(sample, turned, False)).score > least:
                best, wires, least = turned, trial, trial.score
    return _calibrated(best, wires, bool(on_wire.all()) or wires.has_stereo())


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
