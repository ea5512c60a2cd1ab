"""What each particle gave to each hit, track or cluster: a sparse table of weights."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from hitweave.events.collection import Array
from hitweave.events.indexing import pick
from hitweave.jit.kernel import inner


@dataclass(frozen=True)
class Contributions:
    """Particles and elements are rows of a whole batch. Pairs are unique, and sorted."""

    particle: Array
    element: Array
    weight: Array
    shape: tuple[int, int]

    @classmethod
    def summed(cls, particle: Array, element: Array, weight: Array, shape: tuple[int, int]) -> Self:
        """Add up repeated pairs, and leave out those with a -1 or no weight."""
        real, width = (particle >= 0) & (element >= 0) & (weight > 0), max(shape[1], 1)
        keys, pair = np.unique((particle * width + element)[real], return_inverse=True)
        sums = np.bincount(pair, weight[real], len(keys)).astype(np.float64)
        return cls(keys // width, keys % width, sums, shape)

    def where(self, kept: Array) -> Self:
        return type(self)(self.particle[kept], self.element[kept], self.weight[kept], self.shape)

    def credited_to(self, heir: Array) -> Self:
        """With each particle's weights given to its heir."""
        return self.summed(heir[self.particle], self.element, self.weight, self.shape)

    def gathered(self, group: Array, n_groups: int) -> Self:
        """With each element's weights given to its group, as a cell's to its cluster."""
        shape = (self.shape[0], n_groups)
        return self.summed(self.particle, group[self.element], self.weight, shape)

    def totals(self) -> Array:
        return np.bincount(self.particle, self.weight, self.shape[0]).astype(np.float64)

    def largest(self) -> Array:
        """Each particle's greatest weight."""
        return _largest(self.particle, self.weight, self.shape[0])

    def leaders(self) -> Array:
        """Each element's greatest contributor, or -1."""
        return _heaviest(self.element, self.particle, self.weight, self.shape[1])

    def favourites(self) -> Array:
        """The element that each particle gave most to, or -1."""
        return _heaviest(self.particle, self.element, self.weight, self.shape[0])

    def claim(self, order: Array, owner: Array) -> None:
        """In `order`, each particle becomes the `owner` of its heaviest element that has none."""
        starts = np.searchsorted(self.particle, np.arange(self.shape[0] + 1))
        _claim(order, starts, self.element, self.weight, owner)


def _largest(key: Array, weight: Array, n: int) -> Array:
    largest = np.zeros(n)
    np.maximum.at(largest, key, weight)
    return largest


def _heaviest(key: Array, value: Array, weight: Array, n: int) -> Array:
    """Of equals the first wins."""
    best = np.flatnonzero(weight == _largest(key, weight, n)[key])
    first = np.full(n, len(key))
    np.minimum.at(first, key[best], best)
    return pick(value, first, -1)


@inner
def _claim(order: Array, starts: Array, element: Array, weight: Array, owner: Array) -> None:
    for particle in order:
        best = -1
        for k in range(starts[particle], starts[particle + 1]):
            if owner[element[k]] < 0 and (best < 0 or weight[k] > weight[best]):
                best = k
        if best >= 0:
            owner[element[best]] = particle
