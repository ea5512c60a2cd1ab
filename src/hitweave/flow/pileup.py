"""Which particles count towards jets and missing momentum."""

import numpy as np

from hitweave.events.collection import Array, Collection
from hitweave.flow.jets import find_jets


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
