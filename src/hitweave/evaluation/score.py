"""The TrackML score, and the few figures that training and benchmarks need."""

from dataclasses import dataclass

import numpy as np

from hitweave.detectors.detector import Detector
from hitweave.detectors.layers import PLANE
from hitweave.errors import InputError
from hitweave.evaluation.majority import Majorities, match_majorities
from hitweave.evaluation.tallies import Rate
from hitweave.evaluation.weights import score_weights
from hitweave.events.collection import Array, Collection
from hitweave.events.events import Events


@dataclass(frozen=True)
class Grade:
    efficiency: Rate  # double majority, out of particles with 3 or more hits
    fakes: Rate  # out of tracks
    score: float  # TrackML's: the mean over events
    weights: str  # where the score's weights came from


def grade(events: Events, detector: Detector | None = None) -> Grade:
    """Grade a batch whose hits have `track_id` and `particle_id`; any other truth is optional."""
    matching = match_majorities(events)
    tracks, particles = matching.tracks, matching.particles
    scores, weights = event_scores(events, matching, detector)
    return Grade(
        efficiency=Rate.of_flags(particles.double_majority[particles.counted]),
        fakes=Rate.of_flags(~tracks.matched[tracks.counted]),
        score=float(scores.mean()),
        weights=weights,
    )


def event_scores(
    events: Events, matching: Majorities, detector: Detector | None = None
) -> tuple[Array, str]:
    """Each event's score, which is 0 if nothing has weight, and where the weights came from."""
    # TrackML's weights would give a beam through planes, with next to no pT, none at all.
    by_pt = detector is None or bool((detector.layers["kind"] != PLANE).any())
    weight, origin = score_weights(events, matching, by_pt)
    event = events.hits.group
    total = np.bincount(event, weight, len(events))
    won = np.bincount(event, weight * matching.hit_scores, len(events))
    return np.divide(won, total, out=np.zeros(len(events)), where=total > 0), origin


def submission_score(
    hit_id: Array, particle_id: Array, weight: Array, submitted: Array, track_id: Array
) -> float:
    """The challenge's score of one event. The hits with ids `submitted` are on `track_id`.

    As in the challenge, track -1 is dropped unless it is the only one.
    """
    if len(np.unique(submitted)) < len(submitted) or not np.isin(submitted, hit_id).all():
        raise InputError("A submission must name only hits of the event, and each at most once.")
    names, rank = np.unique(track_id, return_inverse=True)
    by_id, labels = np.argsort(hit_id), np.full(len(hit_id), -1)
    rows = by_id[np.searchsorted(hit_id, submitted, sorter=by_id)]
    labels[rows] = np.where((np.asarray(track_id) == -1) & (len(names) > 1), -1, rank)
    columns = {"track_id": labels, "particle_id": particle_id, "weight": weight}
    hits = Collection(np.array([0, len(labels)]), {k: np.asarray(v) for k, v in columns.items()})
    return grade(Events("The submission", np.zeros(1, np.int64), np.zeros(1), hits)).score
