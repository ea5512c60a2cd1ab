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
    # Sorting on every column is slow, so only hits that share a wire or sensor pay for it.
    repeats = key[order][1:] == key[order][:-1]
    tied = np.zeros(len(order), bool)
    tied[1:] |= repeats
    tied[:-1] |= repeats
    rows = order[tied]
    names = [name for name in (*MEASUREMENTS, "hit_id") if name in hits]
    order[tied] = rows[np.lexsort([*(hits[name][rows] for name in reversed(names)), key[rows]])]
    return order
