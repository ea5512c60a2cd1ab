"""The table of the hits that tracks share with particles. Every matching rule starts from it."""

from typing import NamedTuple

import numpy as np

from hitweave.evaluation.distinct import distinct
from hitweave.events.collection import Array


class SharedHits(NamedTuple):
    """One entry for each track and particle with hits in common, by track and then by particle."""

    track: Array
    particle: Array
    weight: Array  # of the common hits
    purity: Array  # that weight over the track's
    efficiency: Array  # that weight over the particle's

    @property
    def double_majority(self) -> Array:
        return (self.purity > 0.5) & (self.efficiency > 0.5)


def shared_hits(
    track: Array, particle: Array, particle_weight: Array, weight: Array | None = None
) -> SharedHits:
    """From the `track`, `particle` and `weight` (1 by default) of each hit on each track.

    Particles are indices into `particle_weight`, which also counts their hits on no track.
    """
    n_particles = max(len(particle_weight), 1)
    pairs, pair = distinct(track * n_particles + particle)
    track, particle = np.divmod(pairs, n_particles)
    shared = np.bincount(pair, weight, len(pairs))
    purity = shared / np.bincount(track, shared)[track]
    return SharedHits(track, particle, shared, purity, shared / particle_weight[particle])
