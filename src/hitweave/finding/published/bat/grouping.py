"""The two greedy groupings: hits into segments before the network, and into tracks after it."""

from typing import NamedTuple

import numpy as np

from hitweave.events.collection import Array, Collection
from hitweave.events.indexing import pick
from hitweave.jit.kernel import kernel

LONGEST = 12  # hits of a segment


@kernel
def join_links(first: Array, second: Array, starts: Array, others: Array, votes: Array) -> Array:
    """Join the segments of each pair of hits in turn, if all links between them vote for it.

    Hit `i` has links to `others[starts[i]:starts[i + 1]]`. Gives a hit of each hit's segment.
    """
    n = len(starts) - 1
    head, tail, size = np.arange(n), np.arange(n), np.ones(n, np.int64)
    after = np.full(n, -1)
    for link in range(len(first)):
        a, b = head[first[link]], head[second[link]]
        if a == b or size[a] + size[b] > LONGEST:
            continue
        hit, vote = b, 0.0
        while hit >= 0:
            for k in range(starts[hit], starts[hit + 1]):
                vote += votes[k] if head[others[k]] == a else 0.0
            hit = after[hit]
        if vote > 0:
            after[tail[a]], tail[a], size[a], hit = b, tail[b], size[a] + size[b], b
            while hit >= 0:
                head[hit] = a
                hit = after[hit]
    return head


@kernel
def nearest_seeds(
    points: Array, offsets: Array, ranked: Array, eligible: Array, isolation: float, reach: float
) -> Array:
    """Each hit's nearest seed within `reach`, or -1.

    In the order `ranked`, an eligible hit becomes a seed unless one lies within `isolation`.
    """
    seed_of, nearest = np.full(len(points), -1), np.full(len(points), np.inf)
    for event in range(len(offsets) - 1):
        for place in range(offsets[event], offsets[event + 1]):
            seed = ranked[place]
            if not eligible[seed] or nearest[seed] <= isolation**2:
                continue
            for hit in range(offsets[event], offsets[event + 1]):
                distance2 = 0.0
                for axis in range(points.shape[1]):
                    distance2 += (points[hit, axis] - points[seed, axis]) ** 2
                if distance2 < nearest[hit]:
                    nearest[hit] = distance2
                    seed_of[hit] = seed if distance2 < reach**2 else -1
    return seed_of


class Cuts(NamedTuple):
    """The defaults are those of the CAT Finder's paper."""

    beta: float = 0.3  # the least of a seed
    isolation: float = 0.3  # the least distance between seeds
    distance: float = 0.15  # the most from a hit to its seed
    least_hits: float = 8  # of a track, counted by their `weight`


def condense(hits: Collection, cuts: Cuts) -> Array:
    """The row of each hit's seed, or -1, from the columns `beta`, `cluster` and `weight`."""
    ranked = np.lexsort((-hits["beta"], hits.group))
    eligible = hits["beta"] >= cuts.beta
    radii = float(cuts.isolation), float(cuts.distance)
    seed = nearest_seeds(hits["cluster"], hits.offsets, ranked, eligible, *radii)
    size = np.bincount(seed + 1, hits["weight"])[seed + 1]
    return np.where(size >= cuts.least_hits, seed, -1)


def condense_rest(hits: Collection, seed: Array, cuts: Cuts) -> Array:
    """`seed`, where the hits that have none are condensed among themselves."""
    rest, seed = np.flatnonzero(seed < 0), seed.copy()
    own = hits.only(("beta", "cluster", "weight")).take(rest)
    seed[rest] = pick(rest, condense(own, cuts), -1)
    return seed
