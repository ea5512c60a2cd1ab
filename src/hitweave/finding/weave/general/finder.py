"""The rounds of the search: the plainest tracks first, and last those from anywhere."""

import math
from collections.abc import Iterable, Iterator
from itertools import pairwise

import numpy as np

from hitweave.detectors.detector import Detector
from hitweave.events.collection import Array, offsets_of
from hitweave.events.events import Events
from hitweave.finding.finder import Found
from hitweave.finding.groups import paths_of_groups
from hitweave.finding.weave.general.candidates import (
    FIRM_SCORE,
    Candidates,
    Seeds,
    candidates_of,
)
from hitweave.finding.weave.general.chambers import Chambers
from hitweave.finding.weave.general.direction import orient
from hitweave.finding.weave.general.seeding import Round, seeds_of
from hitweave.finding.weave.general.selection import (
    LEAST_SCORE,
    added_doubt,
    joined,
    select,
    wire_spacing,
    without_clones,
)
from hitweave.finding.weave.general.source import Source, source_of
from hitweave.finding.weave.general.space_points import space_points
from hitweave.finding.weave.general.surroundings import (
    EventHits,
    leave_out,
    prepared,
    surroundings_of,
)
from hitweave.fitting.measurements import measurements_of
from hitweave.fitting.medium import medium_of
from hitweave.physics.units import PION_MASS

ROUNDS: tuple[Round, ...] = (
    Round(3, 0.8, 1.0, 2, 2.0),
    Round(3, 0.25, 2.0, 2, 0.0),
    Round(3, 0.07, 4.0, 2, -3.5),
    Round(2, 0.4, 2.0, 3, 3.0),
    Round(3, 0.25, 40.0, 2, 0.0),
    Round(2, 0.4, 100.0, 6, 4.0, 1.5),
    Round(2, 0.3, 300.0, 6, 3.0, 1.5),
    Round(3, 0.05, math.inf, 2, -3.5),
)
# Among the few hits that a trained search leaves, the widest round of each kind finds as much.
WIDEST_ROUNDS = tuple(ROUNDS[k] for k in (2, 4, 6, 7))
STRAIGHT_ROUNDS: tuple[Round, ...] = (
    Round(3, 5.0, 1.0, 2, 0.0),
    Round(3, 1.5, 1.0, 2, -3.5),
    Round(3, 0.4, 4.0, 2, -3.5),
    Round(2, 1.5, 2.0, 3, 3.0),
    Round(3, 0.7, 40.0, 2, -3.5),
    Round(3, 1.0, math.inf, 2, -3.5),
)
_LIKELY_SCORE = 6.0  # from which a track explains its hits
_FIRST_SPACING = 2.5  # cells, as straws stand apart, and too much costs less than too little
_GROUP_SEED = 6  # hits of a given group that start its track


class GeneralWeave:
    def __init__(
        self,
        detector: Detector,
        rounds: slice = slice(None),
        least_score: float = LEAST_SCORE,
        widest_only: bool = False,
    ) -> None:
        self.medium, self.least_score = medium_of(detector, PION_MASS), least_score
        self.source: Source = source_of(detector.description.source, self.medium)
        self.is_last = rounds.stop is None  # a chamber is searched after the last round
        bending = WIDEST_ROUNDS if widest_only else ROUNDS
        self.rounds = [
            round_
            for round_ in (bending if self.medium.field else STRAIGHT_ROUNDS)[rounds]
            if math.isfinite(self.source.width) or math.isinf(round_.impact)
        ]

    def find(self, events: Events, detector: Detector) -> Found:
        return _found(self.tracks(events, detector))

    def refine(self, events: Events, detector: Detector, labels: Array) -> Found:
        hits = measurements_of(events, detector)
        paths = paths_of_groups(labels, events.hits, hits, self.medium)
        return _found(self.tracks(events, detector, paths))

    def total_score(self, events: Events, detector: Detector, paths: Found) -> float:
        """Of the tracks that grow from these, as a log-likelihood of the detector."""
        return sum(float(own.scores.sum()) for own in self.tracks(events, detector, paths))

    def tracks(
        self, events: Events, detector: Detector, paths: Found | None = None
    ) -> list[Candidates]:
        """Each event's, with the rows of the batch's hits. Given `paths` are the only seeds."""
        hits, found = _with_material(measurements_of(events, detector), detector), []
        around = surroundings_of(hits, events.hits, detector.description.measurements)
        chambers = Chambers(hits, events.hits, detector, self.medium)
        for k, (start, stop) in enumerate(pairwise(events.hits.offsets)):
            apart = chambers.leads(k) and not paths
            event = prepared(hits[start:stop], around[start:stop], self.medium.source, not apart)
            taken = np.zeros(stop - start, bool)
            rounds = [_of_paths(paths, k, start)] if paths else self._seeds(event, taken, apart)
            found.append(self._search(event, taken, rounds))
            orient(found[-1], event, self.source, self.medium)
            if apart and self.is_last:
                found[-1] = chambers.completed(found[-1], event, k, self.source)
            found[-1].steps["hit"] += start
        return found

    def _search(self, event: EventHits, taken: Array, rounds: Iterable[Seeds]) -> Candidates:
        """After each round, `taken` marks the hits of firm tracks, which seed no more."""
        pool = tracks = joined([])
        event = event._replace(wire_spacing=_FIRST_SPACING * event.cell)
        for seeds in rounds:
            new = candidates_of(seeds, event, taken, self.source, self.medium)
            if len(new.scores):
                pool = joined([pool, new])
                tracks = select(pool, event.hits, self.least_score)
                taken[:] = _hits_of(tracks, FIRM_SCORE, len(taken))
                leave_out(_hits_of(tracks, _LIKELY_SCORE, len(taken)), event)
                event = event._replace(wire_spacing=wire_spacing(tracks, event))
        if doubt := len(tracks.scores) and added_doubt(tracks, event.hits):
            tracks = select(pool, event.hits, max(LEAST_SCORE + doubt, self.least_score))
        return without_clones(tracks, event) if len(tracks.scores) > 1 else tracks

    def _seeds(self, event: EventHits, taken: Array, apart: bool) -> Iterator[Seeds]:
        """If the wires are searched `apart`, no pairs are tried, as only wires confirm those."""
        points = space_points(event, self.source)
        material = float(event.hits["radiation_lengths"].max(initial=0))
        for round_ in self.rounds:
            if apart and round_.n_points < 3:
                continue
            free = points[~(taken[points["hits"]] & (points["hits"] >= 0)).any(axis=1)]
            if len(free) >= round_.n_points:
                yield seeds_of(free, round_, self.source, self.medium.field, material)


def _hits_of(tracks: Candidates, least_score: float, n_hits: int) -> Array:
    marks = np.zeros(n_hits, bool)
    marks[tracks.steps["hit"][np.repeat(tracks.scores > least_score, np.diff(tracks.offsets))]] = (
        True
    )
    return marks


def _of_paths(paths: Found, event: int, first_row: int) -> Seeds:
    offsets = paths.step_offsets[paths.offsets[event] : paths.offsets[event + 1] + 1]
    steps = paths.steps[offsets[0] : offsets[-1]].copy()
    steps["hit"] -= first_row
    group = np.repeat(np.arange(len(offsets) - 1), np.diff(offsets))
    used = steps["reached"] & (np.arange(len(steps)) + offsets[0] - offsets[group] < _GROUP_SEED)
    counts = np.bincount(group[used])
    return Seeds(offsets_of(counts[counts > 0]), steps[used], math.inf, -math.inf)


def _with_material(hits: Array, detector: Detector) -> Array:
    """Measurements that all carry their own material."""
    on_layer = hits["layer"] >= 0
    for name in ("radiation_lengths", "electrons", "excitation"):
        hits[name][on_layer] = detector.layers[name][hits["layer"][on_layer]]
    return hits


def _found(by_event: list[Candidates]) -> Found:
    counts, tracks = np.array([len(own.scores) for own in by_event], np.int64), joined(by_event)
    offsets = offsets_of(counts)
    track_id = np.arange(len(tracks.scores)) - np.repeat(offsets[:-1], counts)
    return Found(offsets, track_id, tracks.offsets, tracks.steps)
