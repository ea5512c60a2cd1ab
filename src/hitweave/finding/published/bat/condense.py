"""From the cluster space to groups of hits."""

from typing import NamedTuple

import numpy as np

from hitweave.events.collection import Array, Collection
from hitweave.finding.published.bat.grouping import nearest_seeds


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
