"""Start a path where it leaves the silicon, if it has no silicon on its way in.

Followed backwards, a track from near the beam comes out on the other side, where it can gather the
wires of another particle or of its own later turns. One that really came in would have left hits.
"""

from dataclasses import replace

import numpy as np

from hitweave.events.collection import Array, Collection
from hitweave.events.indexing import first_of_each
from hitweave.finding.finder import Found


def from_outgoing_silicon(found: Found, measurements: Array) -> Found:
    """The wires before such a start stay on their track, as hits that the path did not reach."""
    steps, paths = found.steps, Collection(found.step_offsets, {})
    on_wire = measurements["superlayer"][steps["hit"]] >= 0  # of a chamber round the beam
    if on_wire.all() or not on_wire.any():
        return found
    track, place, n_tracks = paths.group, paths.place, len(paths.counts)
    x, y, _, c, s = steps["helix"].T[:5]
    radius, outward = np.hypot(x, y), x * c + y * s > 0
    on_sensor = steps["reached"] & steps["trusted"] & ~on_wire
    starts = first_of_each(track, n_tracks, ~on_sensor)
    starts = starts[(starts >= 0) & on_sensor[starts] & (place[starts] > 0)]
    starts = starts[outward[starts] & ~outward[starts - 1] & (radius[starts] < radius[starts - 1])]
    n_before = np.zeros(n_tracks, np.int64)
    n_before[track[starts]] = place[starts]
    left_out = place < n_before[track]
    steps = steps.copy()
    steps["reached"] &= ~left_out
    return replace(found, steps=steps[np.lexsort((left_out, track))])
