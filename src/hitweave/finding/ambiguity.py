"""Greedy ambiguity resolution: a hit that several candidates share stays with the best of them."""

import math
from typing import NamedTuple

import numpy as np

from hitweave.events.collection import Array
from hitweave.jit.kernel import kernel


class Selection(NamedTuple):
    """What a candidate needs, after the better ones have taken their hits. By default, nothing."""

    max_shared: float = 1.0  # the fraction of its hits that it may lose
    min_hits: int = 0  # that must remain, if it loses any
    min_score: float = -math.inf  # the sum of their gains, and of its prior if there are any


class Resolved(NamedTuple):
    accepted: Array  # the candidates, best first
    n_hits: Array  # of each of those
    steps: Array  # theirs, one candidate after the other


@kernel
def resolve_ambiguities(
    order: Array,
    offsets: Array,
    steps: Array,
    owner: Array,
    selection: Selection,
    priors: Array | None = None,
) -> Resolved:
    """Accept candidates in this order, each with the hits that are still free.

    Candidate `k` has `steps[offsets[k]:offsets[k + 1]]`. `owner` is -1 for a free hit, and
    becomes the place in `accepted` of the candidate that takes it.
    """
    accepted, n_hits = np.empty(len(order), np.int64), np.zeros(len(order), np.int64)
    kept, n, n_kept = np.empty(len(steps), steps.dtype), 0, 0
    for k in order:
        path, free, score = steps[offsets[k] : offsets[k + 1]], 0, 0.0
        if priors is not None:
            score = priors[k]
        for i in range(len(path)):
            if owner[path[i].hit] < 0:
                free, score = free + 1, score + path[i].gain
        needed = max((1 - selection.max_shared) * len(path), selection.min_hits)
        if free < min(needed, len(path)) or score < selection.min_score:
            continue
        for i in range(len(path)):
            if owner[path[i].hit] < 0:
                owner[path[i].hit], kept[n_kept] = n, path[i]
                n_hits[n], n_kept = n_hits[n] + 1, n_kept + 1
        accepted[n] = k
        n += 1
    return Resolved(accepted[:n], n_hits[:n], kept[:n_kept])
