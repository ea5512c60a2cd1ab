"""Start a path where it leaves the silicon, if it has no silicon on its way in.

Followed backwards, a track from near the beam comes out on the other side, where it can gather the
wires of another particle or of its own later turns. One that really came in would have left hits.
"""

from dataclasses import replace

import numpy as np

from hitweave.events.collection import Array, Collection
from hitweave.finding.finder import Found


def from_outgoing_silicon(found: Found, measurements: Array) -> Found:
    """The wires before such a start stay on their track, as hits that the path did not reach."""
    steps, paths = found.steps, Collection(found.step_offsets, {})
    on_wire = measurements["superlayer"][steps["hit"]] >= 0  # of a chamber round the beam
    if on_wire.all() or not on_wire.any():
        return found
    track, place, n_tracks = paths.group, paths.place, len(paths.counts)
    on_sensor = np.flatnonzero(steps["reached"] & steps["trusted"] & ~on_wire)
    starts = on_sensor[np.unique(track[on_sensor], return_index=True)[1]]
    starts = starts[place[starts] > 0]
    x, y, _, c, s = steps["helix"][[starts - 1, starts], :5].transpose(2, 0, 1)
    radius, outward = np.hypot(x, y), x * c + y * s > 0
    starts = starts[outward[1] & ~outward[0] & (radius[1] < radius[0])]
    if not len(starts):
        return found
    n_before = np.zeros(n_tracks, np.int64)
    n_before[track[starts]] = place[starts]
    left_out = place < n_before[track]
    order = np.lexsort((left_out, track))
    steps = steps.take(order)
    steps["reached"] &= ~left_out[order]
    return replace(found, steps=steps)
