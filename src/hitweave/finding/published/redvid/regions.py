"""An encoder on a large event, in overlapping regions, which bound the memory that it needs."""

from collections.abc import Callable, Mapping

import numpy as np

from hitweave.events.collection import Array
from hitweave.physics.angles import wrapped

CORE_HITS = 8192  # of a region

Inputs = Mapping[str, Array]


def in_regions(run: Callable[[Inputs], list[Array]], inputs: Inputs) -> list[Array]:
    """`run` gives arrays with a row for each hit.

    A region's core is a sector in the azimuth of the hits' likeliest tracks, and the region adds
    all their neighbours. Each hit gets its outputs from the region whose core it is in.
    """
    n = len(inputs["hits"])
    if n <= CORE_HITS:
        return run(inputs)
    order = np.argsort(wrapped(inputs["estimates"][:, 0, 1]), kind="stable")
    parts = []
    for core in np.array_split(order, -(-n // CORE_HITS)):
        rows = np.unique(inputs["neighbours"][core])
        place = np.full(n, -1)
        place[rows] = np.arange(len(rows))
        own = {name: values[rows] for name, values in inputs.items()}
        neighbours = place[own["neighbours"]]
        own["pairs"][neighbours < 0, 0] = 1  # a neighbour outside the region becomes padding
        own["neighbours"] = np.where(neighbours < 0, neighbours[:, :1], neighbours)
        parts.append([values[place[core]] for values in run(own)])
    back = np.argsort(order)
    return [np.concatenate(values)[back] for values in zip(*parts, strict=True)]
