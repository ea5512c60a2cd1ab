"""One order of hits that depends on their measured values alone."""

import numpy as np

from hitweave.events.collection import Array, Collection
from hitweave.events.schema import CDC, MEASUREMENTS


def measured_order(hits: Collection) -> Array:
    """Rows by event, then sub-detector, layer, and wire or sensor, then the other measurements.

    Rounding makes every later stage depend slightly on the order of hits, enough to flip a cut.
    """
    on_wire = hits["subdetector"] == CDC
    element = np.where(on_wire, hits["wire"], hits["ladder"] * 64 + hits["sensor"])
    key = ((hits.group * 8 + hits["subdetector"]) * 1024 + hits["layer"]) * 2**20 + element
    order = np.argsort(key, kind="stable")
    # Sorting on every column is slow, so only hits that are still tied pay for the next ones.
    tied = key[order][1:] == key[order][:-1]
    for names in (("x", "z"), [name for name in (*MEASUREMENTS, "hit_id") if name in hits]):
        places = np.flatnonzero(np.r_[False, tied] | np.r_[tied, False])
        rows = order[places]
        order[places] = rows[np.lexsort([*(hits[k][rows] for k in reversed(names)), key[rows]])]
        tied &= ~(np.diff(hits["x"][order]) > 0) & ~(np.diff(hits["z"][order]) > 0)
    return order
