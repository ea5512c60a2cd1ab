"""Calibrate a detector from its own tracks, without truth."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy.ndimage import uniform_filter1d

from hitweave.calibration.drift import Crossings, drift_circles, fit_drift
from hitweave.detectors.calibration import Calibration
from hitweave.detectors.detector import Detector
from hitweave.errors import InputError
from hitweave.events.collection import Array
from hitweave.events.events import Events
from hitweave.events.order import measured_order
from hitweave.events.schema import CDC
from hitweave.pipeline.align import align_layers
from hitweave.pipeline.detector_kinds import kind_of
from hitweave.pipeline.held_out import fits_better, hold_out, residual_likelihood
from hitweave.pipeline.reconstruct import Reconstruction

_ROUNDS, _SETTLED = 8, 0.1  # ns
_OFF_TIME = 5.0  # ns from the run's time: more than an event's fitted time is wrong by
_MOST_HITS = 500_000  # that are reconstructed; all of them count towards dead wires
_FEWEST_CROSSINGS = 200
_LEAST_PT, _LEAST_NDF = 0.3, 15.0  # soft tracks scatter, and their time of flight is in doubt
# A live wire that expects this many hits shows none about once in a million. Hits come in
# clusters, but each event fires a wire at most once, so the count is binomial.
_EXPECTED_OF_DEAD = 14.0


def calibrate(
    batches: Iterable[Events], detector: Detector, name: str, model: str | Path = "weave"
) -> Calibration:
    """Find and fit, estimate the constants, and repeat. The field scale stays as it is."""
    if kind_of(detector).calibration == "alignment":
        return align_layers(batches, detector, name, model)
    occupancy, kept, n_hits = np.zeros(len(detector.wires)), [], 0
    for events in batches:
        hits = events.hits
        on_wire = hits["subdetector"] == CDC
        wire = detector.wire_layers["first_wire"][hits["layer"][on_wire]] + hits["wire"][on_wire]
        occupancy += np.bincount(wire, minlength=len(occupancy))
        if n_hits < _MOST_HITS:
            kept.append(replace(events, hits=hits.take(measured_order(hits))))
            n_hits += len(hits)

    kept, offset = _on_time(kept, detector, model)
    split = [hold_out(events) for events in kept]
    kept, held = [used for used, _ in split], [other for _, other in split]
    start = calibration = detector.calibration.model_copy(update={"time_offset": offset})
    for round_ in range(_ROUNDS):
        current = replace(detector, calibration=calibration)
        reconstruction = _at_given_times(current, model)
        parts = [_crossings(reconstruction.find_and_fit(events), current) for events in kept]
        if (found := sum(len(part.time) for part in parts)) < _FEWEST_CROSSINGS:
            raise InputError(
                f"Calibration needs {_FEWEST_CROSSINGS} wire hits on well-measured tracks, "
                f"and the input has {found}."
            )
        calibration = fit_drift(Crossings(*map(np.concatenate, zip(*parts, strict=True))), start)
        if (
            round_ >= 2
            and abs(calibration.time_offset - current.calibration.time_offset) < _SETTLED
        ):
            break
    old = _at_given_times(detector, model).find_and_fit
    new = _at_given_times(replace(detector, calibration=calibration), model).find_and_fit
    gains = [residual_likelihood(new(events)) - residual_likelihood(old(events)) for events in held]
    if not fits_better(np.concatenate(gains)):
        calibration = detector.calibration
    return calibration.model_copy(
        update={"name": name, "dead_wires": dead_wires(occupancy, detector)}
    )


def _at_given_times(detector: Detector, model: str | Path) -> Reconstruction:
    reconstruction = Reconstruction(detector, model)
    # A track that may choose its own time would hide the offset.
    reconstruction.medium = reconstruction.medium._replace(time_sigma=0.0)
    return reconstruction


def _on_time(
    batches: list[Events], detector: Detector, model: str | Path
) -> tuple[list[Events], float]:
    """The run's rough time offset, and the events with a better `t0` where theirs is far off."""
    reconstruction, shifts = Reconstruction(detector, model), []
    for events in batches:
        fitted_t0 = reconstruction(events).fitted_t0
        shifts.append(np.nan * events.t0 if fitted_t0 is None else fitted_t0 - events.t0)
    measured = np.concatenate([np.zeros(0), *(shift[~np.isnan(shift)] for shift in shifts)])
    common = float(np.median(measured)) if len(measured) else 0.0
    own = [np.where(np.abs(shift - common) > _OFF_TIME, shift - common, 0.0) for shift in shifts]
    moved = [replace(part, t0=part.t0 + shift) for part, shift in zip(batches, own, strict=True)]
    return moved, detector.calibration.time_offset + common


def dead_wires(occupancy: Array, detector: Detector) -> tuple[tuple[int, int], ...]:
    """Silent wires that were known to be dead, or whose neighbours have many hits."""
    dead = []
    for layer, counts in enumerate(np.split(occupancy, detector.wire_layers["first_wire"][1:])):
        live = uniform_filter1d((counts > 0).astype(float), 49, mode="wrap")
        expected = uniform_filter1d(counts, 49, mode="wrap") / np.maximum(live, 0.5)
        suspect = expected >= _EXPECTED_OF_DEAD
        suspect[[wire for own, wire in detector.calibration.dead_wires if own == layer]] = True
        dead += [(layer, int(wire)) for wire in np.flatnonzero(suspect & (counts == 0))]
    return tuple(dead)


def _crossings(events: Events, detector: Detector) -> Crossings:
    hits, tracks, on_track = events.hits, events.tracks, events.track_hits
    assert tracks is not None and on_track is not None
    good = (np.hypot(tracks["px"], tracks["py"]) > _LEAST_PT) & (tracks["ndf"] > _LEAST_NDF)
    # Sorted by event and id, the hits on tracks pair off with the tracks' hits.
    rows = np.flatnonzero(hits["track_id"] >= 0)
    rows = rows[np.lexsort((hits["hit_id"][rows], hits.group[rows]))]
    order = np.lexsort((on_track["hit_id"], tracks.group[on_track.group]))
    use = good[on_track.group[order]] & np.isfinite(on_track["drift_time"][order])
    rows, order = rows[use], order[use]

    calibration, time = detector.calibration, on_track["drift_time"][order]
    relation = calibration.relation_of(hits["layer"][rows])
    radius, resolution = drift_circles(calibration.drift_table(), relation, time)
    return Crossings(
        relation,
        time + calibration.time_offset,
        radius - on_track["residual"][order],
        (on_track["residual_error"][order] ** 2 - resolution**2).clip(0),
    )
