"""Ambiguity resolution after the ranker: drop fakes, join pieces, and settle the direction."""

import numpy as np

from hitweave.events.collection import Array, offsets_of
from hitweave.finding.finder import Found
from hitweave.finding.weave.hit_led.candidates import leads
from hitweave.finding.weave.hit_led.ranking import CANDIDATE_FEATURES, RankerInputs, Ranking
from hitweave.fitting.paths import reverse
from hitweave.jit.kernel import kernel
from hitweave.physics.units import BENDING

_SPREAD = [CANDIDATE_FEATURES.index(name) for name in ("superlayers", "strips")]
_MIN_SCORE_PER_HIT = 2.7  # four in five such tracks have more, and four in five blobs less
_BEYOND_DOUBT, _LONGEST_TURN = 150.0, 2.0  # a score; radians
_OUTER, _STEEP = 0.5, 0.25  # shares: of the chamber's radius, and of a track's length


def without_blobs(
    ranking: Ranking, candidates: Array, inputs: RankerInputs, blind: Array
) -> Ranking:
    """Ask more of a candidate within one superlayer, in the events that are `blind` to amplitudes.

    The ranker learned to tell a blob of background by its large pulses.
    """
    confined = (inputs.candidates[:, _SPREAD] == 0).all(axis=1)
    poor = candidates["score"] < _MIN_SCORE_PER_HIT * (candidates["stop"] - candidates["start"])
    blob = blind[candidates["event"]] & confined & poor
    return ranking._replace(keep=np.where(blob, 0, ranking.keep))


def with_through_going(
    ranking: Ranking, candidates: Array, outermost: float, field: float
) -> Ranking:
    """Keep a long, stiff candidate that crosses the chamber, like a cosmic muon, and let it fall.

    The ranker was trained on none. `outermost` is the radius of the last wires.
    """
    first, last = candidates["first"], candidates["last"]
    turn = candidates["arc"] * np.abs(BENDING * field * first[:, 6])
    ends = np.minimum(np.hypot(*first.T[:2]), np.hypot(*last.T[:2]))
    inward, outward = (np.vecdot(end[:, :2], end[:, 3:5]) for end in (first, last))
    crosses = (inward < 0) & (outward > 0) & (turn < _LONGEST_TURN)
    crosses &= (candidates["score"] > _BEYOND_DOUBT) & (ends > _OUTER * outermost)
    drop = first[:, 1] - last[:, 1]
    falls = crosses & (np.abs(drop) > _STEEP * candidates["arc"])
    return ranking._replace(
        keep=np.where(crosses, 1, ranking.keep),
        backwards=np.where(falls, drop < 0, ranking.backwards),
    )


def select_tracks(
    candidates: Array,
    steps: Array,
    offsets: Array,
    rivals: Array,
    ranking: Ranking,
    thresholds: dict[str, float],
) -> Found:
    """Keep the sure candidates, and give them the hits of their other pieces."""
    rows = np.arange(len(candidates))
    rivals = rivals + offsets[candidates["event"], None]
    same = np.where(rivals < rows[:, None], ranking.same, 0.0)
    parent = np.where(same.max(1) > thresholds["merge"], rivals[rows, same.argmax(1)], -1)
    kept = ranking.keep > thresholds["keep"]
    parent[kept] = rows[kept]
    backwards = ranking.backwards > 0.5
    step_offsets, joined = _join(candidates, steps.copy(), parent, backwards)
    event = candidates["event"][kept]
    by_event = offsets_of(np.bincount(event, minlength=len(offsets) - 1))
    return Found(by_event, np.arange(len(event)) - by_event[event], step_offsets, joined)


@kernel
def _join(candidates: Array, steps: Array, parent: Array, backwards: Array) -> tuple[Array, Array]:
    """Each track is the path of its earliest fair piece, then the hits of the others, unfitted."""
    n, spare = len(candidates), np.empty(1, steps.dtype)
    root, leader, size = np.full(n, -1), np.arange(n), np.zeros(n, np.int64)
    for i in range(n):
        piece = candidates[i]
        if backwards[i]:
            reverse(steps[piece.start : piece.stop], spare)
        root[i] = i if parent[i] == i else root[parent[i]] if parent[i] >= 0 else -1
        if root[i] >= 0:
            size[root[i]] += piece.stop - piece.start
            if leads(piece, candidates[leader[root[i]]], candidates[root[i]], steps):
                leader[root[i]] = i

    offsets, place, count = np.zeros(n + 1, np.int64), np.zeros(n, np.int64), 0
    for i in range(n):
        if root[i] == i:
            place[i], offsets[count + 1] = offsets[count], offsets[count] + size[i]
            count += 1
    joined = np.empty(offsets[count], steps.dtype)
    for leading in (True, False):
        for i in range(n):
            if root[i] >= 0 and (leader[root[i]] == i) == leading:
                for k in range(candidates[i].start, candidates[i].stop):
                    joined[place[root[i]]] = steps[k]
                    joined[place[root[i]]].reached = leading
                    place[root[i]] += 1
    return offsets[: count + 1], joined
