"""Seed, follow and resolve in a reduced detector. The likelihood is known: nothing is learned."""

import numpy as np

from hitweave.detectors.detector import Detector
from hitweave.events.collection import Array
from hitweave.events.events import Events
from hitweave.finding.spirals.ambiguity import BIDDER, claim, drop_weak, reassign
from hitweave.finding.spirals.following import (
    ANY_GROUP,
    MEASUREMENT,
    TRACK,
    follow_track,
    seed_track,
)
from hitweave.finding.spirals.index import FREE, Prior, index_of, open_event, set_densities
from hitweave.fitting.spiral import spots_of
from hitweave.jit.kernel import inner, kernel

NAME = "weave-spiral"

_MIN_SCORE = 4.0  # the score of a new track
_AGREEING = 3  # the hits of a group that must lie on one trajectory to seed it
_HOLE_SLACK, _HOLE_FACTOR = 0.5, 1.5  # a strict pass allows a few more holes than it expects
_ROUNDS, _SWEEPS = 4, 3


class SpiralWeave:
    def find(self, events: Events, detector: Detector) -> Array:
        return _labels(events, detector, np.full(len(events.hits), ANY_GROUP), False)

    def refine(self, events: Events, detector: Detector, labels: Array) -> Array:
        """Like `find`, but a track can only begin with three hits of one group (-1: of none)."""
        return _labels(events, detector, labels, True)


def _labels(events: Events, detector: Detector, groups: Array, by_group: bool) -> Array:
    hits, reduced = events.hits, detector.reduced
    assert reduced is not None
    index = index_of(hits, spots_of(hits, reduced), groups, reduced)
    most = int(hits.counts.max(initial=0)) // 2 + 2
    _weave(index.points, index.offsets, index.shells, index.prior, by_group, most)
    labels = np.empty(len(hits), np.int64)
    labels[index.rows] = index.points["owner"]
    return labels


@kernel
def _weave(
    points: Array, offsets: Array, shells: Array, prior: Prior, by_group: bool, most: int
) -> None:
    tracks, hits = np.empty(most, TRACK), np.empty((most, len(shells)), MEASUREMENT)
    bidders, prices = np.empty(most, BIDDER), np.empty(len(points))
    for event in range((len(offsets) - 1) // len(shells)):
        open_event(shells, points, offsets, event)
        n = 0
        for round_ in range(_ROUNDS):
            before = n
            n = _add_tracks(tracks, hits, n, shells, points, prior, by_group, round_ == 0)
            if n == before and round_ > 0:
                break
            for _ in range(_SWEEPS):
                set_densities(shells, points, prior.efficiency, 1.0)
                changes = reassign(tracks[:n], hits, shells, points, bidders, prices)
                before, n = n, drop_weak(tracks[:n], hits, points, 0.0)
                if changes == 0 and n == before:
                    break


@inner
def _add_tracks(
    tracks: Array,
    hits: Array,
    n: int,
    shells: Array,
    points: Array,
    prior: Prior,
    by_group: bool,
    strict: bool,
) -> int:
    """Seed from each free hit, the outermost first. A `strict` pass leaves tracks with holes."""
    set_densities(shells, points, prior.efficiency, 1.0)
    for k in range(len(shells)):
        for i in range(shells[k].start, shells[k].stop):
            group = points[i].group
            if points[i].owner != FREE or (by_group and group < 0):
                continue
            seed_track(tracks, hits, n, shells, points, k, i, group, prior)
            track = tracks[n]
            if by_group:
                if track.n_hits < _AGREEING:
                    continue
                track.n_holes = 0
                follow_track(track, hits[n], shells, points, k, ANY_GROUP)
            crossed = track.n_hits + track.n_holes
            allowed = _HOLE_SLACK + _HOLE_FACTOR * (1 - prior.efficiency) * crossed
            if strict and (track.n_holes > allowed or track.n_hits < 3):
                continue
            if track.score > _MIN_SCORE:
                claim(hits[n], points, n)
                n += 1
    return n
