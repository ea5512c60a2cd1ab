"""When each track was at a given point, by the times of its hits."""

from dataclasses import replace

import numpy as np

from hitweave.detectors.detector import Detector
from hitweave.events.collection import Array, Collection
from hitweave.events.events import Events
from hitweave.events.schema import WIRE
from hitweave.events.vectors import vectors_of
from hitweave.fitting.extrapolate import TrackStates, track_states
from hitweave.fitting.medium import field_frame, medium_of
from hitweave.fitting.tracks import to_detector
from hitweave.formats.rows import find_rows
from hitweave.physics.units import BENDING, LIGHT_SPEED

_SURE_HIT = 0.5  # its weight in the track's fit


def with_times(events: Events, detector: Detector) -> Events:
    """Give tracks the `time` at their first hit and its `sigma_t`, if the hits have times."""
    if events.tracks is None or _time_sigmas(events.hits, detector) is None:
        return events
    states = track_states(events.tracks, detector)
    time, variance = track_times(events, states, vectors_of(events.tracks), detector)
    time, variance = (np.where(np.isfinite(variance), k, np.nan) for k in (time, variance))
    return replace(events, tracks=events.tracks.with_columns(time=time, sigma_t=np.sqrt(variance)))


def _time_sigmas(hits: Collection, detector: Detector) -> Array | None:
    usual = detector.description.measurements.time_resolution
    if "time" not in hits or not (usual or "sigma_t" in hits):
        return None
    own = hits.columns.get("sigma_t", np.full(len(hits), np.nan))
    return np.where(np.isnan(own), usual or np.nan, own)


def track_times(
    events: Events, states: TrackStates, starts: Array, detector: Detector
) -> tuple[Array, Array]:
    """Each track's time at its row of `starts`, and the variance: infinite if it has no time.

    A hit counts if it has a `time` with an error, and is no wire.
    """
    hits, tracks, listed = events.hits, events.tracks, events.track_hits
    assert tracks is not None and listed is not None
    if (sigmas := _time_sigmas(hits, detector)) is None:
        return np.zeros(len(tracks)), np.full(len(tracks), np.inf)
    track = listed.group
    rows = find_rows(tracks.group[track], listed["hit_id"], hits.group, hits["hit_id"])
    places = vectors_of(hits)[rows]
    # From hit to hit, so that a looper's turns count.
    before = np.where(listed.place[:, None] == 0, starts[track], np.roll(places, 1, axis=0))
    flights = np.zeros((len(tracks), listed.counts.max(initial=0)))
    flights[track, listed.place] = _flights(states.take(track), places - before, detector)
    times = hits["time"][rows] - flights.cumsum(axis=1)[track, listed.place]
    used = np.isfinite(times) & (sigmas[rows] > 0) & (listed["weight"] > _SURE_HIT)
    if "kind" in hits:
        used &= hits["kind"][rows] != WIRE
    precision = sigmas[rows[used]] ** -2
    total, moment = (
        np.bincount(track[used], precision * factor, len(tracks)) for factor in (1, times[used])
    )
    variance = np.divide(1.0, total, out=np.full(len(tracks), np.inf), where=total > 0)
    return moment * np.where(total > 0, variance, 0.0), variance


def _flights(states: TrackStates, chords: Array, detector: Detector) -> Array:
    """The time that each takes over this chord of its helix, within its first half turn."""
    x, y, z = to_detector(chords, field_frame(detector).T)
    dip, q_over_pt = states.helix[:, 5], states.helix[:, 6]
    bend = np.where(states.is_line, 0.0, BENDING * medium_of(detector, 0.0).field * q_over_pt)
    across = np.hypot(x, y)
    half_turn = np.arcsin(np.abs(0.5 * across * bend).clip(max=1))
    path = np.hypot(across / np.sinc(half_turn / np.pi), z)
    per_beta = np.hypot(1, states.mass * q_over_pt / (states.charge * np.hypot(1, dip)))
    return np.asarray(path * per_beta / LIGHT_SPEED)
