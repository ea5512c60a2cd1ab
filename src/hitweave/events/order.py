"""One order of hits that depends on their measured values alone."""

import numpy as np

from hitweave.events.collection import Array, Collection
from hitweave.events.schema import CDC, MEASUREMENTS, OWN_COLUMNS, POINT, POINT_MEASUREMENTS


def measured_order(hits: Collection) -> Array:
    """Rows by event, then sub-detector, layer, and wire or sensor, then the other measurements.

    Rounding makes every later stage depend slightly on the order of hits, enough to flip a cut.
    """
    if (hits["subdetector"] == POINT).all():
        return _order_of_points(hits)
    on_wire = hits["subdetector"] == CDC
    element = np.where(on_wire, hits["wire"], hits["ladder"] * 64 + hits["sensor"])
    key = ((hits.group * 8 + hits["subdetector"]) * 1024 + hits["layer"]) * 2**20 + element
    order = np.argsort(key, kind="stable")
    # Sorting on every column is slow, so only hits that are still tied pay for the next ones.
    tied = key[order][1:] == key[order][:-1]
    for names in (("x", "z"), [k for k in ("x", "z", *MEASUREMENTS, "hit_id") if k in hits]):
        if not tied.any():
            break
        places = _tied_places(tied)
        rows = order[places]
        order[places] = rows[np.lexsort([*(hits[k][rows] for k in reversed(names)), key[rows]])]
        tied &= ~(np.diff(hits["x"][order]) > 0) & ~(np.diff(hits["z"][order]) > 0)
    return order


def _order_of_points(hits: Collection) -> Array:
    """By event, layer and x. One float holds all three, and its rounding can only make ties."""
    x, layer = hits["x"], hits["layer"].astype(np.int64)
    key = hits.group * (layer.max(initial=0) + 2) + layer + x / (4 * np.abs(x).max(initial=1))
    order = np.argsort(key)
    places = _tied_places(np.diff(key[order]) == 0)
    rows = order[places]
    names = [k for k in (*POINT_MEASUREMENTS, *OWN_COLUMNS, "hit_id") if k in hits]
    order[places] = rows[np.lexsort([*(hits[k][rows] for k in reversed(names)), key[rows]])]
    return order


def _tied_places(tied: Array) -> Array:
    """The rows that are tied with the one before or after them."""
    return np.flatnonzero(np.append(False, tied) | np.append(tied, False))
