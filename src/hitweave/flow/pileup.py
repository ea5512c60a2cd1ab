"""Which particles count towards jets and missing momentum."""

import numpy as np

from hitweave.events.collection import Array, Collection


def is_pileup(particles: Collection) -> Array:
    """By a target's label or a candidate's probability. Without either, none is."""
    for name in ("ispu", "pileup"):
        if name in particles:
            return particles[name] > 0.5
    return np.zeros(len(particles), bool)


def without_pileup(particles: Collection) -> Collection:
    return particles.take(np.flatnonzero(~is_pileup(particles)))
