"""Choose the tracks from among the candidates."""

import numpy as np

from hitweave.events.collection import Array, offsets_of
from hitweave.finding.weave.general.candidates import Candidates
from hitweave.fitting.paths import STEP
from hitweave.jit.kernel import kernel

LEAST_SCORE = 5.0


def joined(parts: list[Candidates]) -> Candidates:
    return Candidates(
        offsets_of(np.concatenate([np.zeros(0, np.int64), *(np.diff(p.offsets) for p in parts)])),
        np.concatenate([np.zeros(0, STEP), *(part.steps for part in parts)]),
        np.concatenate([np.zeros(0), *(part.scores for part in parts)]),
    )


def select(pool: Candidates, n_hits: int) -> Candidates:
    return _select(np.argsort(-pool.scores, kind="stable"), pool, n_hits)


@kernel
def _select(order: Array, pool: Candidates, n_hits: int) -> Candidates:
    offsets, scores, steps = np.zeros(len(order) + 1, np.int64), np.zeros(len(order)), np.empty_like(pool.steps)
    taken, n = np.zeros(n_hits, np.bool_), 0
    for k in order:
        path, score, free = pool.steps[pool.offsets[k] : pool.offsets[k + 1]], pool.scores[k], 0
        for step in path:
            score -= taken[step.hit] * (step.gain + 1)
            free += not taken[step.hit]
        if score < LEAST_SCORE or free < max(3, 0.55 * len(path)):
            continue
        m = offsets[n]
        for i in range(len(path)):
            if not taken[path[i].hit]:
                taken[path[i].hit], steps[m], m = True, path[i], m + 1
        scores[n], n = score, n + 1
        offsets[n] = m
    return Candidates(offsets[: n + 1], steps[: offsets[n]], scores[:n])
