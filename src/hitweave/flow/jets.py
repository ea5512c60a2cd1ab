"""Jets of the generalised kt algorithm for e+e- collisions, with p = -1.

FastJet calls it ee_genkt, and a test holds this to it. FastJet is under the GPL, so it cannot be
required.
"""

import math

import numpy as np

from hitweave.events.collection import Array, Collection, offsets_of
from hitweave.flow.kinematics import cartesian, polar
from hitweave.jit.kernel import inner, kernel

RADIUS, LOWEST_PT = 0.4, 5.0  # radians, GeV: as in MLPF's studies of CLD and CLIC


def find_jets(particles: Collection) -> tuple[Collection, Array]:
    """The jets by falling pt, and each particle's jet within its event, or -1."""
    vectors = cartesian(particles)
    root = _cluster(vectors, particles.offsets, 1 - math.cos(RADIUS))
    pt, group = np.hypot(vectors[:, 0], vectors[:, 1]), particles.group
    kept = np.flatnonzero((root == np.arange(len(root))) & (pt >= LOWEST_PT))
    kept = kept[np.lexsort([-pt[kept], group[kept]])]
    counts = np.bincount(group[kept], minlength=len(particles.offsets) - 1)
    jets = Collection(offsets_of(counts), polar(vectors[kept]))
    number = np.full(len(root), -1)
    number[kept] = jets.place
    return jets, number[root]


@kernel
def _cluster(vectors: Array, offsets: Array, reach: float) -> Array:
    """The row that ends up with each particle's jet. `vectors` become the sums."""
    n = len(vectors)
    root, nearest, active = np.arange(n), np.empty(n, np.int64), np.ones(n, np.bool_)
    axes, angle = np.empty((n, 3)), np.empty(n)
    for event in range(len(offsets) - 1):
        start, stop = offsets[event], offsets[event + 1]
        for i in range(start, stop):
            _aim(axes[i], vectors[i])
        for i in range(start, stop):
            nearest[i], angle[i] = _nearest(axes, active, i, start, stop, reach)
        for _ in range(stop - start):
            # The harder of the closest pair is always the one whose own distance is least.
            best, least = -1, np.inf
            for i in range(start, stop):
                if active[i] and (best < 0 or angle[i] < least * vectors[i, 3] ** 2):
                    best, least = i, angle[i] / vectors[i, 3] ** 2
            gone = nearest[best]  # itself, if it has no neighbour: it is a jet
            active[gone], root[gone] = False, best
            if gone != best:
                for k in range(4):
                    vectors[best, k] += vectors[gone, k]
                _aim(axes[best], vectors[best])
            for i in range(start, stop):
                if active[i] and (i == best or nearest[i] == best or nearest[i] == gone):
                    nearest[i], angle[i] = _nearest(axes, active, i, start, stop, reach)
                elif active[i] and active[best] and _apart(axes, i, best) < angle[i]:
                    nearest[i], angle[i] = best, _apart(axes, i, best)
    for i in range(n):
        while root[root[i]] != root[i]:
            root[i] = root[root[i]]
    return root


@inner
def _aim(axis: Array, vector: Array) -> None:
    size = math.sqrt(vector[0] ** 2 + vector[1] ** 2 + vector[2] ** 2)
    for k in range(3):
        axis[k] = vector[k] / size


@inner
def _apart(axes: Array, i: int, j: int) -> float:
    return 1 - axes[i, 0] * axes[j, 0] - axes[i, 1] * axes[j, 1] - axes[i, 2] * axes[j, 2]


@inner
def _nearest(
    axes: Array, active: Array, i: int, start: int, stop: int, reach: float
) -> tuple[int, float]:
    nearest, least = i, reach
    for j in range(start, stop):
        if active[j] and j != i and _apart(axes, i, j) < least:
            nearest, least = j, _apart(axes, i, j)
    return nearest, least


def is_pileup(particles: Collection) -> Array:
    """By a target's label or a candidate's probability. Without either, none is."""
    for name in ("ispu", "pileup"):
        if name in particles:
            return particles[name] > 0.5
    return np.zeros(len(particles), bool)


def without_pileup(particles: Collection) -> Collection:
    return particles.take(np.flatnonzero(~is_pileup(particles)))


def jets_without_pileup(particles: Collection) -> tuple[Collection, Array]:
    """As `find_jets`, with pile-up in no jet."""
    hard, jet = np.flatnonzero(~is_pileup(particles)), np.full(len(particles), -1)
    jets, jet[hard] = find_jets(particles.take(hard))
    return jets, jet
