"""Paths for the fit, laid along the helices that the network predicts."""

import numpy as np

from hitweave.events.collection import Array, Collection, offsets_of
from hitweave.finding.finder import Found
from hitweave.finding.groups import paths_of_groups
from hitweave.finding.published.bat.helices import near_helix, pass_hits
from hitweave.fitting.paths import STEP
from hitweave.propagation.medium import Medium

_LEAST_NEAR = 0.9  # of a group's hits


def seeded_paths(
    tracks: Collection, members: Collection, hits: Collection, measurements: Array, medium: Medium
) -> tuple[Found, Array]:
    """Also gives which tracks are seeded. One that its helix does not describe is traced."""
    group = members.group
    passed = pass_hits(
        tracks["helix"][group], tracks["length"][group] / 2, members["place"], medium.field
    )
    near = near_helix(passed)  # it starts with its weight, and a wire with its side
    seeded = np.bincount(group, near, len(tracks)) >= _LEAST_NEAR * members.counts
    steps = np.zeros(len(members), STEP)
    steps["hit"], steps["helix"], steps["arc"] = members["row"], passed["helix"], passed["arc"]
    steps["side"] = np.sign(passed["left"]) * near * members["place"]["on_wire"]
    steps["trusted"], steps["reached"] = near, True
    steps = steps[np.lexsort((passed["arc"], group))]

    labels = np.full(len(hits), -1)
    labels[members["row"]] = np.where(seeded, -1, tracks.place)[group]
    steps[~seeded[group]] = paths_of_groups(labels, hits, measurements, medium).steps
    return Found(tracks.offsets, tracks.place, offsets_of(members.counts), steps), seeded
