"""Choose an event's tracks from among its candidates, and give each hit to one of them."""

from typing import NamedTuple

import numpy as np

from hitweave.events.collection import Array
from hitweave.finding.sorting import sorted_order
from hitweave.jit.kernel import inline, kernel

FEWEST_HITS = 5
_FREE = -1  # in place of the step that holds a hit
_LEAST_ARRIVAL = 3.0  # the score of the wires that a track from sensors may take
_OVERLAP = 5  # hits of another track, in a row, that show a candidate to be the same particle's


class WireTracks(NamedTuple):
    """Those with an origin come first. The steps of the others may run against their flight."""

    offsets: Array
    steps: Array
    scores: Array  # from the track's own hits
    continues: Array  # the last hit of another track along which its candidate ran, or -1
    origins: Array  # as in `WireCandidates`
    reached: Array  # for each arrival, a wire that it led to, or -1


@kernel
def select(
    offsets: Array, steps: Array, origins: Array, n_arrivals: int, n_wires: int, least: float
) -> WireTracks:
    n, holder = len(offsets) - 1, np.full(n_wires, _FREE)
    scores, continues, kept = np.zeros(n), np.full(n, -1), np.full(n, -1)
    reached, sources = np.full(n_arrivals, -1), np.full(n, -1)
    for k in range(n):
        if origins[k] >= 0:
            reached[origins[k]] = steps[(offsets[k] + offsets[k + 1]) // 2].hit
        for i in range(offsets[k], offsets[k + 1]):
            scores[k] -= steps[i].gain
    m = 0
    for k in sorted_order(scores):
        score, free, run, link = 0.0, 0, 0, -1
        for i in range(offsets[k], offsets[k + 1]):
            if _is_free(steps, holder, i):
                score, free = score + steps[i].gain, free + 1
                link, run = steps[i - 1].hit if run >= _OVERLAP else link, 0
            else:
                score, run = score + min(steps[i].gain, 0.0), run + (steps[i].side != 0)
                link = steps[i + 1 - run].hit if run == _OVERLAP and free and link < 0 else link
        arrives = origins[k] >= 0 and 2 * free > offsets[k + 1] - offsets[k]
        if score > _LEAST_ARRIVAL if arrives else score > least and free >= FEWEST_HITS:
            sources[m] = origins[k] if arrives else -1
            for i in range(offsets[k], offsets[k + 1]):
                holder[steps[i].hit] = i if _is_free(steps, holder, i) else holder[steps[i].hit]
            kept[m], scores[k], continues[m], m = k, score, link, m + 1
    chosen, starts, best, length = np.empty_like(steps), np.full(m + 1, 0), np.zeros(m), 0
    order = np.concatenate((np.flatnonzero(sources[:m] >= 0), np.flatnonzero(sources[:m] < 0)))
    for track in range(m):
        k = kept[order[track]]
        for i in range(offsets[k], offsets[k + 1]):
            if holder[steps[i].hit] == i:
                chosen[length], length = steps[i], length + 1
        starts[track + 1], best[track] = length, scores[k]
    return WireTracks(starts, chosen[:length], best, continues[order], sources[order], reached)


@inline
def _is_free(steps: Array, holder: Array, i: int) -> bool:
    """A hit that fits takes the place of one that a better track has as an outlier."""
    rival = holder[steps[i].hit]
    return rival == _FREE or (steps[i].side != 0 and steps[rival].side == 0)
