"""Choose the tracks from among the candidates."""

import math

import numpy as np

from hitweave.events.collection import Array, offsets_of
from hitweave.finding.ambiguity import Resolved, Selection, resolve_ambiguities
from hitweave.finding.weave.general.candidates import Candidates, expected_tracks
from hitweave.finding.weave.general.surroundings import EventHits
from hitweave.fitting.paths import STEP, helix_of
from hitweave.jit.kernel import kernel

LEAST_SCORE = 2.0
_MOST_SHARED, _FEWEST_HITS = 0.45, 3
_SIDE_BY_SIDE = 0.02  # radians
_MANY_TRACKS, _MANY_HITS = 5, 0.2  # chance does not give so many, with this share of all hits
_MOST_HITS = 0.5
_DOUBT_AMONG_MANY = 4.0  # as in a jet whose clusters merge
_MUCH_LONGER, _MOST_BESIDE = 3.0, 0.7  # a ratio of hits; the share that are next to that track's
_ENOUGH_WIRES = 50
_BEYOND_DOUBT, _FEW, _DOUBT = 25.0, 0.15, 2.3  # a score; a share of the expected tracks; a factor


def joined(parts: list[Candidates]) -> Candidates:
    return Candidates(
        offsets_of(np.concatenate([np.zeros(0, np.int64), *(np.diff(p.offsets) for p in parts)])),
        np.concatenate([np.zeros(0, STEP), *(part.steps for part in parts)], dtype=STEP),
        np.concatenate([np.zeros(0), *(part.scores for part in parts)]),
    )


def select(pool: Candidates, hits: Array, least_score: float) -> Candidates:
    """Best first, each with the score that its own hits leave it."""
    order = np.argsort(-pool.scores, kind="stable")
    prior = pool.scores - np.add.reduceat(pool.steps["gain"], pool.offsets[:-1])
    owner, selection = np.full(len(hits), -1), Selection(_MOST_SHARED, _FEWEST_HITS, least_score)
    kept = resolve_ambiguities(order, pool.offsets, pool.steps, owner, selection, prior)
    track = np.repeat(np.arange(len(kept.n_hits)), kept.n_hits)
    scores = prior[kept.accepted] + np.bincount(track, kept.steps["gain"])
    return Candidates(*_with_shared_hits(pool, kept, owner, hits), scores)


@kernel
def _with_shared_hits(
    pool: Candidates, kept: Resolved, owner: Array, hits: Array
) -> tuple[Array, Array]:
    """Tracks that cross a sensor side by side may have made one cluster, which both keep."""
    offsets, steps = np.zeros(len(kept.accepted) + 1, np.int64), np.empty_like(pool.steps)
    place = np.empty(len(owner), np.int64)
    for i in range(len(kept.steps)):
        place[kept.steps[i].hit] = i
    n = 0
    for track in range(len(kept.accepted)):
        k = kept.accepted[track]
        for step in pool.steps[pool.offsets[k] : pool.offsets[k + 1]]:
            one, other = helix_of(step.helix), helix_of(kept.steps[place[step.hit]].helix)
            apart2 = (one.cos_phi - other.cos_phi) ** 2 + (one.sin_phi - other.sin_phi) ** 2
            apart2 += (one.tan_lambda - other.tan_lambda) ** 2 / (1 + one.tan_lambda**2)
            if owner[step.hit] == track or (
                apart2 < _SIDE_BY_SIDE**2 and not hits[step.hit].on_wire
            ):
                steps[n], n = step, n + 1
        offsets[track + 1] = n
    return offsets, steps[:n]


def without_clones(tracks: Candidates, event: EventHits) -> Candidates:
    """Split clusters and overlaps leave spare points along a long track, which line up again."""
    n_hits, rows = np.diff(tracks.offsets), tracks.steps["hit"]
    track, owner = np.repeat(np.arange(len(n_hits)), n_hits), np.full(len(event.hits), -1)
    owner[rows] = track
    beside = owner[event.surroundings["neighbours"][rows, 0]]
    is_spare = (event.hits["n_rows"][rows] == 2) & (beside >= 0)
    is_spare &= n_hits[beside] > _MUCH_LONGER * n_hits[track]
    pairs, counts = np.unique([track[is_spare], beside[is_spare]], axis=1, return_counts=True)
    kept = np.ones(len(n_hits), bool)
    kept[pairs[0, counts > _MOST_BESIDE * n_hits[pairs[0]]]] = False
    return Candidates(offsets_of(n_hits[kept]), tracks.steps[kept[track]], tracks.scores[kept])


def wire_spacing(tracks: Candidates, event: EventHits) -> float:
    """The mean distance across the wires between two of a track's hits on them."""
    on_wire = event.hits["on_wire"][tracks.steps["hit"]]
    pairs = np.setdiff1d(np.flatnonzero(on_wire[1:] & on_wire[:-1]), tracks.offsets - 1, True)
    if len(pairs) < _ENOUGH_WIRES:
        return event.wire_spacing
    places, axes = tracks.steps["helix"][:, :3], event.hits["u"][tracks.steps["hit"][pairs]]
    gaps = np.linalg.norm(np.cross(places[pairs + 1] - places[pairs], axes), axis=1)
    return max(float(gaps.clip(0, 5 * np.median(gaps)).mean()), event.cell)


def added_doubt(tracks: Candidates, hits: Array) -> float:
    """What a track needs beyond the least score, in an event whose hits are mostly not on any."""
    sure, expected = np.count_nonzero(tracks.scores > _BEYOND_DOUBT), expected_tracks(hits)
    doubt = _DOUBT * max(math.log(_FEW * expected / (sure + 0.1)), 0.0)
    are_many = len(tracks.scores) >= _MANY_TRACKS and len(tracks.steps) > _MANY_HITS * len(hits)
    if are_many and len(tracks.steps) > _MOST_HITS * len(hits) and _are_short(tracks):
        return 0.0  # three layers never put a track beyond doubt
    return min(doubt, _DOUBT_AMONG_MANY) if are_many else doubt


def _are_short(tracks: Candidates) -> bool:
    return bool(np.median(np.diff(tracks.offsets)) == _FEWEST_HITS)
