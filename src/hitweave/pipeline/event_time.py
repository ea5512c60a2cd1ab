"""Fit each event's time, and reconstruct the event again where the given one was wrong.

Good tracks measure the time to about 1 ns, but are found only within some 25 ns of it. An event
without enough of them is tried at the times that its triplets of wires suggest.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from hitweave.detectors.detector import Detector
from hitweave.errors import InputError
from hitweave.events.collection import Array, Collection
from hitweave.events.events import Events
from hitweave.events.schema import CDC, SVD
from hitweave.finding.time_scan import likely_shifts
from hitweave.fitting.tracks import TIME_COLUMNS

Reconstruct = Callable[[Events, Array | None], Events]

# A good track: its wires with weight, their fraction of all that it passes, and its chi2/ndf.
_FEWEST_WIRES, _LEAST_FRACTION, _MOST_CHI2 = 12.0, 0.8, 2.5
# A time is sure if two good tracks have so many wires each, and the good ones this fraction of all
# tracks' wires. One track is not enough: it may be a curler's later turn.
_SURE_WIRES, _SURE_FRACTION = 16.0, 0.4
_SURE_SIGMA = 2.5  # ns. Far too early a `t0` leaves only large, vague drift circles.
_TRACK_SIGMA = 2.0  # ns, from a track's unknown mass and path before its first hit
_TOLERANCE, _SIGMAS = 3.0, 2.5  # a time stands unless it is off by this many ns and errors
_FINE_TOLERANCE = 1.0  # ns, once the time has moved
_MOST_STEPS = 3
_MANY_WIRES = 100
_SAME_TIME = 9.0  # ns: a time so near to one that was tried gives nothing new
_STRIP_SIGMA = 4.0  # ns

_TIMING = np.dtype(
    [
        *[(name, "f8") for name in ("offset", "sigma")],  # ns after `t0`; NaN with no good track
        ("wires", "f8"),  # on good tracks
        ("points", "f8"),  # on tracks that have wires too
        ("sure", "?"),
    ]
)


class _Trial(NamedTuple):
    """One event, reconstructed `shift` ns after its given time."""

    shift: float
    event: Events
    timing: np.void


def at_fitted_times(
    reconstruct: Reconstruct, events: Events, groups: Array | None, detector: Detector
) -> Events:
    """What `reconstruct` gives, with `fitted_t0`. The hits and `t0` stay as they were given."""
    result = reconstruct(events, groups)
    if not len(detector.wires):
        return _without_track_times(result)
    tdc = events.hits["tdc"][events.hits["subdetector"] == CDC]
    if len(tdc) >= _MANY_WIRES and tdc.min() == tdc.max():
        raise InputError(
            f"{events.source}: every wire has the same 'tdc', which gives no distance."
        )
    timing = _timing(result)
    fitted_t0 = events.t0 + timing["offset"]
    doubtful = np.flatnonzero(~timing["sure"] | _is_off(timing, _TOLERANCE)).tolist()
    parts, done = [], 0
    for k in doubtful:
        event, (start, stop) = events.slice(k, k + 1), events.hits.offsets[k : k + 2]
        run = partial(_try, reconstruct, event, None if groups is None else groups[start:stop])
        best = _search(run, _Trial(0.0, result.slice(k, k + 1), timing[k]), event, detector)
        if best.shift:
            fitted_t0[k] = events.t0[k] + best.shift + best.timing["offset"]
            parts += [result.slice(done, k), best.event]
            done = k + 1
    if parts:
        whole = Events.concatenate([*parts, result.slice(done, len(result))])
        hits = result.hits.with_columns(track_id=whole.hits["track_id"])
        result = replace(result, hits=hits, tracks=whole.tracks, track_hits=whole.track_hits)
    return replace(_without_track_times(result), fitted_t0=fitted_t0)


def _without_track_times(events: Events) -> Events:
    assert events.tracks is not None
    names = [name for name in events.tracks.columns if name not in TIME_COLUMNS]
    return replace(events, tracks=events.tracks.only(names))


def _search(run: Callable[..., _Trial], given: _Trial, event: Events, detector: Detector) -> _Trial:
    best = _settle(run, given, _TOLERANCE)
    tried = [0.0, best.shift]
    for shift in likely_shifts(event, detector, best.shift):
        if _agrees(best, shift):
            break
        if np.abs(np.subtract(tried, shift)).min() > _SAME_TIME:
            trial = _settle(run, run(shift), _FINE_TOLERANCE)
            if _agrees(best, trial.shift):
                break
            tried += [shift, trial.shift]
            best = max(best, trial, key=lambda trial: trial.timing["wires"])
            if best.timing["sure"]:
                break
    if abs(best.shift) > _STRIP_SIGMA and (event.hits["subdetector"] == SVD).any():
        # A wrong `t0` moves the strips' times too, but a fault in the chamber's clock does not.
        other = run(best.shift, strips_too=False)
        if other.timing["wires"] and other.timing["points"] > best.timing["points"]:
            return other
    return best


def _agrees(trial: _Trial, shift: float) -> bool:
    return bool(trial.timing["wires"] and abs(trial.shift - shift) <= _SAME_TIME)


def _settle(run: Callable[..., _Trial], trial: _Trial, tolerance: float) -> _Trial:
    """Move to the time of the good tracks until it stands still."""
    for _ in range(_MOST_STEPS):
        if not _is_off(trial.timing, tolerance):
            break
        moved = run(trial.shift + trial.timing["offset"])
        if not moved.timing["wires"]:
            break
        trial, tolerance = moved, _FINE_TOLERANCE
    return trial


def _try(
    reconstruct: Reconstruct,
    event: Events,
    groups: Array | None,
    shift: float,
    strips_too: bool = True,
) -> _Trial:
    hits = event.hits
    if not strips_too:
        hits = hits.with_columns(**{name: hits[name] + shift for name in ("time_u", "time_v")})
    result = reconstruct(replace(event, t0=event.t0 + shift, hits=hits), groups)
    return _Trial(shift, result, _timing(result)[0])


def _is_off(timing: Array | np.void, tolerance: float) -> Array:
    return np.abs(timing["offset"]) > np.maximum(tolerance, _SIGMAS * timing["sigma"])


def _timing(events: Events) -> Array:
    """By event: the weighted mean time of the good tracks, and how far to trust it."""
    tracks, on_track = events.tracks, events.track_hits
    assert tracks is not None and on_track is not None
    on_wire = np.isfinite(on_track["drift_time"])
    passed, wires, weight = _sums(
        on_track, on_wire, on_wire * on_track["weight"], on_track["weight"]
    )
    good = wires >= np.maximum(_FEWEST_WIRES, _LEAST_FRACTION * passed)
    good &= tracks["chi2"] < _MOST_CHI2 * tracks["ndf"]
    precision = good * tracks["time_weight"] / (1 + _TRACK_SIGMA**2 * tracks["time_weight"])

    timing = np.zeros(len(events), _TIMING)
    total, moment, timing["wires"], n_long, all_passed, timing["points"] = _sums(
        tracks,
        precision,
        precision * tracks["time"],
        good * wires,
        good & (wires >= _SURE_WIRES),
        passed,
        (weight - wires) * (passed > 0),
    )
    total = np.where(total > 0, total, np.nan)
    timing["offset"], timing["sigma"] = moment / total, total**-0.5
    timing["sure"] = (n_long >= 2) & (timing["wires"] >= _SURE_FRACTION * all_passed)
    timing["sure"] &= timing["sigma"] < _SURE_SIGMA
    return timing


def _sums(rows: Collection, *columns: Array) -> list[Array]:
    """Each column, summed by group."""
    group = rows.group
    return [np.bincount(group, column, len(rows.offsets) - 1) for column in columns]
