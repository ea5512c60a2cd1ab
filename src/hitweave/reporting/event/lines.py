"""Where along a strip or a wire of a measurement table its hit is drawn."""

import numpy as np

from hitweave.events.collection import Array, Collection
from hitweave.events.indexing import first_of_each, pairs_with

_STEEP = 0.7  # the least cosine to the field of a wire whose hit is placed by its track's z


def as_drawn(measurements: Array) -> Array:
    """A wire along the field becomes like a described chamber's, and any other like a strip."""
    spots = measurements.copy()
    own = spots["on_wire"] & (spots["superlayer"] < 0)
    steep = own & (np.abs(spots["u"][:, 2]) > _STEEP)
    spots["on_wire"][own & ~steep] = False
    wires = spots[steep]
    cosine, middle = wires["u"][:, 2].copy(), wires["origin"][:, 2].copy()
    wires["u"] /= cosine[:, None]
    wires["origin"] -= wires["u"] * middle[:, None]
    for end in ("z_low", "z_high"):
        wires[end] = middle + wires[end] * np.abs(cosine)
    spots[steep] = wires
    return spots


def is_strip(spots: Array) -> Array:
    return ~spots["on_wire"] & (spots["n_rows"] == 1)


def crossed(spots: Array, owner: Array, curves: Collection, frame: Array) -> Array:
    """Each strip whose `owner` has a curve becomes the point on it that is nearest to the curve."""
    entry, along = curves["entry"][curves.offsets[:-1]], curves["point"] @ frame.T
    rows = np.flatnonzero(is_strip(spots) & np.isin(owner, entry))
    hit, end = pairs_with(curves, np.searchsorted(entry, owner[rows]))
    hit, end = hit[curves.place[end] > 0], end[curves.place[end] > 0]
    origin, axis, half = (spots[name][rows][hit] for name in ("origin", "v", "z_high"))
    start, step = along[end - 1] - origin, along[end] - along[end - 1]
    across = step - np.vecdot(step, axis)[:, None] * axis
    share = -np.vecdot(start, across) / np.vecdot(across, across).clip(1e-12)
    # A curve's ends were set by the middles of strips, so it may have to reach a little further.
    spare = half / np.linalg.norm(step, axis=1).clip(1e-6)
    is_first, is_last = curves.place[end] == 1, np.isin(end + 1, curves.offsets)
    nearest = start + share.clip(-spare * is_first, 1 + spare * is_last)[:, None] * step
    place = np.vecdot(nearest, axis).clip(-half, half)[:, None] * axis
    best = first_of_each(hit, len(rows), np.linalg.norm(nearest - place, axis=1))
    known = np.isfinite(place[best]).all(axis=1)
    spots = spots.copy()
    spots["origin"][rows[known]] += place[best[known]]
    spots["n_rows"][rows[known]] = 2
    return spots
