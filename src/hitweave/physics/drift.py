"""From a wire's drift time to a distance."""

import numpy as np

from hitweave.events.collection import Array
from hitweave.kernel import inline

DRIFT = np.dtype([("distance", "f8"), ("resolution", "f8"), ("speed", "f8")])
_STEP = 2.0  # ns
DRIFT_TIMES = np.arange(0.0, 1024.0, _STEP)


@inline
def drift_distance(table: Array, relation: int, time: float) -> tuple[float, float, float]:
    """Distance, resolution and drift speed. A time before zero gives a negative distance."""
    index = min(max(int(time * (1 / _STEP)), 0), table.shape[1] - 1)
    node = table[relation, index]
    return node.distance + node.speed * (time - index * _STEP), node.resolution, node.speed
