"""Fit any finder's groups in a reduced detector."""

import math
from dataclasses import replace

import numpy as np

from hitweave.detectors.reduced import Reduced
from hitweave.events.collection import Array, Collection, offsets_of
from hitweave.events.events import Events
from hitweave.finding.spirals.following import MEASUREMENT, TRACK, seed_track
from hitweave.finding.spirals.index import Prior, index_of, open_event, set_densities, sorted_within
from hitweave.fitting.spiral import fit_spirals, spots_of
from hitweave.formats.rows import order_by_id
from hitweave.jit.kernel import kernel
from hitweave.propagation.matrices import store

_TRIES = 8  # hits of a group that may seed it


def fit_groups(events: Events, labels: Array, reduced: Reduced) -> Events:
    """Every label from 0 up becomes a track that keeps all its hits, outliers with no weight."""
    hits = events.hits
    rows, event = np.flatnonzero(labels >= 0), hits.group
    by_label = rows[order_by_id(event[rows], labels[rows])]
    is_new = np.diff(event[by_label], prepend=-1) | np.diff(labels[by_label], prepend=-1) != 0
    track, first = np.full(len(hits), -1), by_label[is_new]
    track[by_label] = np.cumsum(is_new) - 1
    offsets = np.append(np.flatnonzero(is_new), len(rows))

    spots = spots_of(hits, reduced)
    index = index_of(hits, spots, track, reduced)
    starts = _starts(index.points, index.offsets, index.shells, index.prior, np.diff(offsets))
    rows = rows[sorted_within(track[rows], (spots["place"] ** 2 + spots["t"] ** 2)[rows])]
    tracks, track_hits = fit_spirals(starts, spots.take(rows), offsets, reduced)
    by_event = offsets_of(np.bincount(event[first], minlength=len(events)))
    return replace(
        events,
        hits=hits.with_columns(track_id=np.maximum(labels, -1).astype(np.int64)),
        tracks=Collection(by_event, {"track_id": labels[first].astype(np.int64), **tracks}),
        track_hits=Collection(offsets, {"hit_id": hits["hit_id"][rows], **track_hits}),
    )


@kernel
def _starts(points: Array, offsets: Array, shells: Array, prior: Prior, sizes: Array) -> Array:
    """For each group, the trajectory that most of its hits agree on, as the fit's parameters."""
    starts, scores = np.zeros((len(sizes), 5)), np.full(len(sizes), -np.inf)
    tries = np.zeros(len(sizes), np.int64)
    tracks, hits = np.empty(2, TRACK), np.empty((2, len(shells)), MEASUREMENT)
    for event in range((len(offsets) - 1) // len(shells)):
        open_event(shells, points, offsets, event)
        set_densities(shells, points, prior.efficiency, 0.0)
        for k in range(len(shells)):
            for i in range(shells[k].start, shells[k].stop):
                group = points[i].group
                if group < 0 or tries[group] == _TRIES:
                    continue
                seed_track(tracks, hits, 0, shells, points, k, i, group, prior)
                track = tracks[0]
                tries[group] = _TRIES if 2 * track.n_hits > sizes[group] + 1 else tries[group] + 1
                if track.score > scores[group]:
                    scores[group] = track.score
                    u, slope, theta = track.across[0], track.across[1], track.azimuth[0]
                    twist = track.azimuth[1] / math.hypot(1.0, slope)
                    if track.side:
                        start = u, theta, 0.0, math.atan2(slope, track.side), twist
                    else:
                        start = 0.0, theta, u, math.atan2(1.0, slope), twist
                    store(starts[group], start)
    return starts
