"""Give the general search what a trained one cannot know: all that its training did not show it.

That is an event in which it found little, a collision far along the beam, the core of a jet, and
a looper or a cosmic muon that it found in pieces.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import TypeAlias

import numpy as np

from hitweave.detectors.detector import Detector
from hitweave.events.collection import Array, offsets_of
from hitweave.events.events import Events
from hitweave.finding.finder import Found
from hitweave.finding.weave.doubtful import FEW_TRACKS, are_doubtful
from hitweave.physics.units import BENDING

_FEWEST_HITS, _MOST_HITS = 3, 10_000  # of an event, that are searched
_FEW_FREE_HITS = 3000  # beyond which a few doubtful tracks are not worth the time
_FAR = 30.0  # mm beyond three sigmas of the source
# Shares of an event's hits. Among few tracks, one half of a cosmic muon must not pass.
_LEAST_ON_TRACKS, _OVER_HALF = 0.3, 0.6
_SURE_HITS = 6
_SOFTEST = 0.04  # GeV of pT: so tight a helix passes near any few points, and its fit then fails
# In a calorimeter's tracker most hits are of loopers, which the general search takes apart again.
_CROWDED = 4000  # hits of an event, beyond which that takes ten times as long as the trained search

Search: TypeAlias = Callable[[Events, Detector], Found]


def with_last_pass(
    found: Found,
    events: Events,
    detector: Detector,
    always: bool,
    for_flow: bool = False,
) -> Found:
    """With `always`, every event's free hits are searched.

    `for_flow` adds the short tracks, and leaves out a crowded event unless little was found in it.
    """
    fewest_hits, most_hits = (_SURE_HITS, _CROWDED) if for_flow else (0, np.inf)
    hits, n_events = events.hits, len(events)
    lengths = np.diff(found.step_offsets)
    event = np.repeat(np.arange(n_events), np.diff(found.offsets))
    on_tracks = np.bincount(event, lengths, n_events)
    helices = found.steps["helix"][found.step_offsets[:-1]]
    off_centre = np.bincount(event, _miss_source(helices, detector), n_events)
    n_tracks = np.diff(found.offsets)
    least = np.where(n_tracks <= FEW_TRACKS, _OVER_HALF, _LEAST_ON_TRACKS) * hits.counts
    failed = (on_tracks < least) | (2 * off_centre > n_tracks)
    failed &= hits.counts <= _MOST_HITS
    small = failed | (hits.counts - on_tracks <= (_MOST_HITS if always else _FEW_FREE_HITS))
    small &= failed | (hits.counts <= most_hits)
    if not small.any():
        return found
    field, outermost = float(detector.nominal_field[2]), float(detector.layers["radius"].max())
    doubtful = are_doubtful(helices, found.offsets, field, outermost) | (lengths < fewest_hits)
    doubtful = failed[event] | (small[event] & doubtful)
    released = np.bincount(event, lengths * doubtful, n_events)
    searched = (failed | (released > 0) | always) & small
    searched &= hits.counts - on_tracks + released >= _FEWEST_HITS
    if not searched.any():
        return found
    from hitweave.finding.weave.general.finder import GeneralWeave  # most runs start without it

    # Or the later turns of a looper would make a second track.
    doubtful |= searched[event] & (np.abs(BENDING * field * helices[:, 6]) * outermost > 2)
    free = _free_hits(found, ~doubtful, searched[hits.group])
    new = _among(free, GeneralWeave(detector, widest_only=for_flow).find, events, detector)
    return _merged(found, np.flatnonzero(~doubtful), new)


def with_secondaries(found: Found, events: Events, detector: Detector, search: Search) -> Found:
    """For particle flow, which wants every track, in the events that are small enough for that.

    The general search takes the free hits and the short tracks. The trained `search` then takes
    what is left, since it knows the softest tracks better.
    """
    found = with_last_pass(found, events, detector, always=True, for_flow=True)
    hits, lengths = events.hits, np.diff(found.step_offsets)
    free = _free_hits(found, lengths > 0, np.ones(len(hits), bool))
    few = np.bincount(hits.group[free], minlength=len(events)) <= _FEW_FREE_HITS
    new = _among(free[few[hits.group[free]]], search, events, detector)
    # Three hits that the general search has turned down are often a chance pattern.
    likely = np.diff(new.step_offsets) > _FEWEST_HITS
    likely &= np.abs(new.steps["helix"][new.step_offsets[:-1], 6]) < 1 / _SOFTEST
    return _merged(found, np.arange(len(lengths)), new, likely)


def _free_hits(found: Found, kept: Array, searched: Array) -> Array:
    """The rows of the `searched` hits that are on no `kept` track."""
    free = searched.copy()
    free[found.steps["hit"][np.repeat(kept, np.diff(found.step_offsets))]] = False
    return np.flatnonzero(free)


def _among(rows: Array, search: Search, events: Events, detector: Detector) -> Found:
    new = search(replace(events, hits=events.hits.take(rows)), detector)
    new.steps["hit"] = rows[new.steps["hit"]]
    return new


def _merged(found: Found, kept: Array, new: Found, wanted: Array | slice = slice(None)) -> Found:
    """In each event, the `kept` tracks of `found` and then the `wanted` new ones."""
    numbers = np.arange(len(found.offsets) - 1)
    event = np.concatenate([np.repeat(numbers, np.diff(k.offsets)) for k in (found, new)])
    bounds = np.append(found.step_offsets[:-1], new.step_offsets + len(found.steps))
    chosen = np.append(kept, len(found.track_id) + np.arange(len(new.track_id))[wanted])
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
