"""From a wire's drift time to a distance."""

import numpy as np

from hitweave.events.collection import Array
from hitweave.jit.kernel import inline

DRIFT = np.dtype([("distance", "f8"), ("resolution", "f8"), ("speed", "f8")])
DRIFT_STEP = 2.0  # ns between the columns of a drift table, which starts at 0


@inline
def drift_distance(table: Array, relation: int, time: float) -> tuple[float, float, float]:
    """Distance, resolution and drift speed. A time before zero gives a negative distance."""
    index = min(max(int(time * (1 / DRIFT_STEP)), 0), table.shape[1] - 1)
    node = table[relation, index]
    return node.distance + node.speed * (time - index * DRIFT_STEP), node.resolution, node.speed
