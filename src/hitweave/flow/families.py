"""Which generated particles may become targets, and whose descendants count as theirs."""

from dataclasses import dataclass

import numpy as np

from hitweave.events.collection import Array, Collection
from hitweave.flow.contributions import Contributions

STABLE = 1  # the generator's status of a particle that it hands to the simulation
TRACK_WEIGHT = 0.2  # the fraction of a track's hits that makes a particle visible
NOTHING = 0.01  # GeV: a smaller remainder is recoil and rounding
_NEUTRINOS = (12, 14, 16)
_GENERATIONS = 8


@dataclass(frozen=True)
class Lineage:
    """Pairs of rows in a whole batch's `generated`."""

    parent: Array
    child: Array

    def heads(self, is_head: Array) -> Array:
        """Each particle's nearest marked ancestor, itself included, or -1."""
        head = np.where(is_head, np.arange(len(is_head)), -1)
        while (new := (head[self.child] < 0) & (head[self.parent] >= 0)).any():
            head[self.child[new]] = head[self.parent[new]]
        return head

    def above(self, marked: Array, generations: int | None = None) -> Array:
        """Whether a particle is an ancestor of a marked one."""
        found = np.zeros(len(marked), bool)
        for _ in range(generations or len(marked)):
            new = (marked | found)[self.child] & ~found[self.parent]
            if not new.any():
                break
            found[self.parent[new]] = True
        return found

    def below(self, marked: Array) -> Array:
        return Lineage(self.child, self.parent).above(marked)


def stable_particles(generated: Collection) -> Array:
    neutrino = np.isin(np.abs(generated["pdg"]), _NEUTRINOS)
    return np.asarray((generated["generator_status"] == STABLE) & ~neutrino)


def surrogates(stable: Array, lineage: Lineage, has_hits: Array) -> Array:
    """Those that met the detector before they could decay as the generator had planned."""
    seen = has_hits | lineage.above(has_hits)
    found = seen & ~stable & lineage.above(stable, _GENERATIONS) & ~lineage.above(stable & seen)
    return np.asarray(found & ~lineage.above(found))


def tracked_descendants(
    root: Array, lineage: Lineage, tracks: Contributions, energy: Array
) -> Array:
    """The descendants whose track would otherwise stand for their `root` ancestor.

    That is one with a greater weight than any that the ancestor made itself.
    """
    best = tracks.where(tracks.leaders()[tracks.element] == tracks.particle).largest()
    found = (root >= 0) & (best >= TRACK_WEIGHT) & (best > tracks.largest()[root])
    # A proton that is knocked out of a nucleus brings a mass that the ancestor never had.
    purse = energy[root] + NOTHING
    found &= energy <= purse
    rows = np.flatnonzero(found & ~lineage.below(found))
    rows = rows[np.lexsort([-energy[rows], root[rows]])]
    before = np.cumsum(energy[rows]) - energy[rows]
    spent = before - before[np.searchsorted(root[rows], root[rows])] + energy[rows]
    return rows[spent <= purse[rows]]


def without_descendants(vectors: Array, descendants: Array, ancestors: Array) -> Array:
    """Four-momenta with the descendants' taken off their ancestors'."""
    vectors = vectors.copy()
    np.subtract.at(vectors, ancestors, vectors[descendants])
    # A nucleus takes up momentum at no cost in energy, which can leave the rest spacelike.
    size, energy = np.linalg.norm(vectors[ancestors, :3], axis=1), vectors[ancestors, 3]
    scale = np.divide(energy, size, out=np.ones(len(size)), where=size > np.maximum(energy, 0))
    vectors[ancestors, :3] *= scale[:, None]
    return vectors
