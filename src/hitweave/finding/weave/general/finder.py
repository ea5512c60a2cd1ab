"""The rounds of the search: the plainest tracks first, and last those from anywhere."""

import math

import numpy as np

from hitweave.detectors.detector import Detector
from hitweave.events.collection import Array, offsets_of
from hitweave.events.events import Events
from hitweave.finding.finder import Found
from hitweave.finding.weave.general.candidates import FIRM_SCORE, Candidates, candidates_of
from hitweave.finding.weave.general.seeding import Round, seeds_of
from hitweave.finding.weave.general.selection import joined, select
from hitweave.finding.weave.general.source import Source
from hitweave.finding.weave.general.space_points import space_points
from hitweave.finding.weave.general.surroundings import prepared
from hitweave.fitting.measurements import measurements_of
from hitweave.fitting.medium import medium_of
from hitweave.physics.units import PION_MASS
from hitweave.propagation.medium import Medium

ROUNDS = (
    Round(3, 0.8, 1.0, 2, 2.0),
    Round(3, 0.25, 2.0, 2, 0.0),
    Round(3, 0.07, 4.0, 2, -3.5),
    Round(2, 0.4, 2.0, 3, 3.0),
    Round(3, 0.25, 40.0, 2, 0.0),
    Round(2, 0.4, 100.0, 6, 4.0, 1.5),
    Round(3, 0.05, math.inf, 2, -3.5),
)
STRAIGHT_ROUNDS = (
    Round(3, 8.0, 1.0, 2, 0.0),
    Round(3, 2.0, 1.0, 2, -3.5),
    Round(3, 0.5, 4.0, 2, -3.5),
    Round(2, 2.0, 2.0, 3, 3.0),
    Round(3, 1.0, 40.0, 2, -3.5),
    Round(3, 2.0, math.inf, 2, -3.5),
)


def find_in_event(hits: Array, bare: Array, source: Source, medium: Medium, log=None) -> Candidates:
    event = prepared(hits, bare, medium.source)
    points, taken = space_points(event, source), np.zeros(len(hits) + 1, bool)
    material = float(hits["radiation_lengths"].max(initial=0))
    pool = tracks = joined([])
    for round_ in ROUNDS if medium.field else STRAIGHT_ROUNDS:
        if math.isinf(source.width) and math.isfinite(round_.impact):
            continue
        free = points[~taken[points["hits"]].any(axis=1)]
        seeds = seeds_of(free, round_, source, medium.field, material)
        if log: log("seeds", len(free), len(seeds.offsets) - 1)
        pool = joined([pool, candidates_of(seeds, event, taken, source, medium)])
        tracks = select(pool, len(hits))
        taken[:] = False
        taken[tracks.steps["hit"][np.repeat(tracks.scores > FIRM_SCORE, np.diff(tracks.offsets))]] = True
        if log: log(round_, len(pool.scores), tracks)
    return tracks


NAME = "weave-general"
_USUAL_SOURCE = (1.0, 150.0)  # mm across and along the beam, for a description that gives none
_LEAST_SOURCE = (0.05, 2.0)
WIDEST_SOURCE = 30.0  # mm: beyond this, tracks are taken to come from anywhere


class GeneralWeave:
    log = None

    def find(self, events: Events, detector: Detector) -> Found:
        medium, hits = medium_of(detector, PION_MASS), searched_hits(events, detector)
        source, offsets = source_of(detector, medium), events.hits.offsets
        bare = (hits["layer"] < 0) & np.isnan(events.hits.columns.get("vx", np.nan))
        found = []
        for start, stop in zip(offsets[:-1], offsets[1:]):
            found.append(find_in_event(hits[start:stop], bare[start:stop], source, medium, self.log))
            found[-1].steps["hit"] += start
        counts, tracks = [len(own.scores) for own in found], joined(found)
        self.scores = tracks.scores
        by_event = offsets_of(np.array(counts, np.int64))
        track_id = np.arange(len(tracks.scores)) - np.repeat(by_event[:-1], counts)
        return Found(by_event, track_id, tracks.offsets, tracks.steps)


def searched_hits(events: Events, detector: Detector) -> Array:
    """Measurements that all carry their own material."""
    hits = measurements_of(events, detector)
    on_layer = hits["layer"] >= 0
    for name in ("radiation_lengths", "electrons", "excitation"):
        hits[name][on_layer] = detector.layers[name][hits["layer"][on_layer]]
    return hits


def source_of(detector: Detector, medium: Medium) -> Source:
    described = detector.description.source
    own_frame = medium.frame if medium.field else np.eye(3)
    x, y, z = np.abs(own_frame) @ described.spread
    width, length = np.maximum((max(x, y), z), _LEAST_SOURCE) if x or y or z else _USUAL_SOURCE
    centre = tuple((own_frame @ described.centre).tolist())
    width = math.inf if width > WIDEST_SOURCE else width
    return Source(own_frame @ medium.frame.T, centre, float(width), float(length))
