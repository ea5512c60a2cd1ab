"""Give the general search what a trained one cannot know: all that its training did not show it.

That is an event in which it found little, a collision far along the beam, the core of a jet, and
a looper or a cosmic muon that it found in pieces.
"""

import math
from dataclasses import replace

import numpy as np

from hitweave.detectors.detector import Detector
from hitweave.events.collection import Array, offsets_of
from hitweave.events.events import Events
from hitweave.finding.finder import Found
from hitweave.finding.sorting import sorted_order
from hitweave.fitting.paths import helix_of
from hitweave.jit.kernel import inline, inner, kernel
from hitweave.physics.helix import Helix, curvature

_FEWEST_HITS, _MOST_HITS = 3, 10_000  # of an event, that are searched
_FEW_FREE_HITS = 3000  # beyond which a few doubtful tracks are not worth the time
_FAR = 30.0  # mm beyond three sigmas of the source
_MOST_HALVES, _OPPOSITE = 6, -0.95  # tracks of an event; a cosine
# Shares of an event's hits. Among few tracks, one half of a cosmic muon must not pass.
_LEAST_ON_TRACKS, _OVER_HALF = 0.3, 0.6
_JET_CORE, _JET, _CROWD = 0.015, 0.1, 7  # distances in eta and phi; tracks within the first
_SAME_CIRCLE, _LOOPER_RADIUS = 0.12, 0.5  # in the circle's radius; in the outermost hit's
_SAME_DIP = 0.05  # radians
_MOST_LOOPERS = 300  # tracks of an event, beyond which two circles match by chance


def with_last_pass(found: Found, events: Events, detector: Detector, always: bool) -> Found:
    """With `always`, the free hits of every event are searched too."""
    hits, n_events = events.hits, len(events)
    lengths = np.diff(found.step_offsets)
    event = np.repeat(np.arange(n_events), np.diff(found.offsets))
    on_tracks = np.bincount(event, lengths, n_events)
    helices = found.steps["helix"][found.step_offsets[:-1]]
    off_centre = np.bincount(event, _miss_source(helices, detector), n_events)
    n_tracks = np.diff(found.offsets)
    least = np.where(n_tracks <= _MOST_HALVES, _OVER_HALF, _LEAST_ON_TRACKS) * hits.counts
    failed = (on_tracks < least) | (2 * off_centre > n_tracks)
    failed &= hits.counts <= _MOST_HITS
    small = failed | (hits.counts - on_tracks <= (_MOST_HITS if always else _FEW_FREE_HITS))
    if not small.any():
        return found
    field, outermost = float(detector.nominal_field[2]), float(detector.layers["radius"].max())
    doubtful = _are_doubtful(helices, found.offsets, field, outermost)
    doubtful = failed[event] | (small[event] & doubtful)
    released = np.bincount(event, lengths * doubtful, n_events)
    searched = (failed | (released > 0) | always) & small
    searched &= hits.counts - on_tracks + released >= _FEWEST_HITS
    if not searched.any():
        return found
    from hitweave.finding.weave.general.finder import GeneralWeave  # most runs start without it

    kept = np.flatnonzero(~doubtful)
    free = searched[hits.group]
    free[found.steps["hit"][np.repeat(~doubtful, lengths)]] = False
    rows = np.flatnonzero(free)
    new = GeneralWeave(detector).find(replace(events, hits=hits.take(rows)), detector)
    new.steps["hit"] = rows[new.steps["hit"]]
    return _merged(found, kept, new)


def _merged(found: Found, kept: Array, new: Found) -> Found:
    """In each event, the `kept` tracks of `found` and then the new ones."""
    numbers = np.arange(len(found.offsets) - 1)
    event = np.concatenate([np.repeat(numbers, np.diff(k.offsets)) for k in (found, new)])
    bounds = np.append(found.step_offsets[:-1], new.step_offsets + len(found.steps))
    chosen = np.append(kept, len(found.track_id) + np.arange(len(new.track_id)))
    chosen = chosen[np.argsort(event[chosen], kind="stable")]
    lengths, offsets = np.diff(bounds)[chosen], np.searchsorted(event[chosen], [*numbers, np.inf])
    step_offsets = offsets_of(lengths)
    rows = np.repeat(bounds[chosen] - step_offsets[:-1], lengths) + np.arange(step_offsets[-1])
    steps = np.concatenate([found.steps, new.steps], dtype=found.steps.dtype)[rows]
    return Found(offsets, np.arange(len(chosen)) - offsets[event[chosen]], step_offsets, steps)


def _miss_source(helices: Array, detector: Detector) -> Array:
    """Whether each track comes from far along the beam."""
    source = detector.description.source
    z0 = helices[:, 2] - np.hypot(helices[:, 0], helices[:, 1]) * helices[:, 5] - source.centre[2]
    return (np.abs(z0) > 3 * source.spread[2] + _FAR) & bool(detector.nominal_field[2])


@kernel
def _are_doubtful(helices: Array, offsets: Array, field: float, outermost: float) -> Array:
    """`helices` are those of the tracks' first hits."""
    doubtful = np.zeros(len(helices), np.bool_)
    for k in range(len(offsets) - 1):
        own, marks = helices[offsets[k] : offsets[k + 1]], doubtful[offsets[k] : offsets[k + 1]]
        eta = np.empty(len(own))
        for i in range(len(own)):
            eta[i] = math.asinh(own[i, 5])
        if field:
            _mark_jets(own, eta, sorted_order(eta.copy()), marks)
        if len(own) <= _MOST_HALVES:
            _mark_halves(own, eta, marks)
        if field and len(own) <= _MOST_LOOPERS:
            _mark_loopers(own, field, outermost, marks)
    return doubtful


@inner
def _mark_jets(helices: Array, eta: Array, order: Array, marks: Array) -> None:
    low = 0
    for i in order:
        while eta[order[low]] < eta[i] - _JET_CORE:
            low += 1
        near = 0
        for j in order[low:]:
            if eta[j] > eta[i] + _JET_CORE:
                break
            near += _apart2(helices, eta, i, j) < _JET_CORE**2
        if near > _CROWD:  # its neighbours may have traded hits with it
            for j in range(len(helices)):
                marks[j] |= _apart2(helices, eta, i, j) < _JET**2


@inline
def _apart2(helices: Array, eta: Array, i: int, j: int) -> float:
    apart = (helices[i, 3] - helices[j, 3]) ** 2 + (helices[i, 4] - helices[j, 4]) ** 2
    return float(apart + (eta[i] - eta[j]) ** 2)


@inner
def _mark_halves(helices: Array, eta: Array, marks: Array) -> None:
    """Two tracks that are back to back may be one that goes right through."""
    for i in range(len(helices)):
        for j in range(i):
            cosine = helices[i, 3] * helices[j, 3] + helices[i, 4] * helices[j, 4]
            if cosine < _OPPOSITE and abs(eta[i] + eta[j]) < _SAME_DIP:
                marks[i] = marks[j] = True


@inner
def _mark_loopers(helices: Array, field: float, outermost: float, marks: Array) -> None:
    for i in range(len(helices)):
        x, y, radius = _circle(helix_of(helices[i]), field)
        for j in range(i if radius < _LOOPER_RADIUS * outermost else 0):
            other_x, other_y, other_radius = _circle(helix_of(helices[j]), field)
            apart2 = (x - other_x) ** 2 + (y - other_y) ** 2 + (radius - other_radius) ** 2
            dips = math.atan(abs(helices[i, 5])) - math.atan(abs(helices[j, 5]))
            if apart2 < (_SAME_CIRCLE * radius) ** 2 and abs(dips) < _SAME_DIP:
                marks[i] = marks[j] = True


@inline
def _circle(helix: Helix, field: float) -> tuple[float, float, float]:
    signed = 1 / (curvature(helix, field) + 1e-12)
    return helix.x - signed * helix.sin_phi, helix.y + signed * helix.cos_phi, abs(signed)
