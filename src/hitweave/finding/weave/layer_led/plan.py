"""What a model has learned of where tracks go: which layer follows which, and in what window."""

from typing import NamedTuple

import numpy as np

from hitweave.events.collection import Array

# Seen from a middle point on `layer` with t in [t_from, t_to), the point before or after it lies
# on `other`, where s - s_slope * (the middle's s) is within `s_reach` of `s_centre`; likewise t.
WINDOW = np.dtype(
    [
        *[(name, "<i4") for name in ("round", "layer", "other", "outward")],
        *[(name, "<f4") for name in ("t_from", "t_to")],
        *[(f"{axis}_{part}", "<f4") for axis in "st" for part in ("slope", "centre", "reach")],
        # The largest change of direction at the middle, across the field and in pseudorapidity.
        *[(name, "<f4") for name in ("turn", "tilt")],
    ]
)
ROUND = np.dtype(
    [
        ("pointing", "<i4"),  # whether seeds bend as tracks from the source do, or not at all
        ("tries", "<i4"),  # seeds for each middle point
        ("softest", "<f4"),  # a typical largest curvature, in 1/mm; 0 with no field
        ("least_ahead", "<f4"),  # the score of an outward pass that is worth an inward one
        ("least_score", "<f4"),  # and the whole score that is worth the ranker's time
        ("clean", "<f4"),  # the ranker's probabilities that a track needs
        ("match", "<f4"),
        ("quadruplets", "<i4"),  # whether a seed needs a fourth point before it is followed
    ]
)
LINK = np.dtype([("layer", "<i4"), ("next", "<i4")])


class Plan(NamedTuple):
    rounds: Array
    windows: Array  # in order of round and layer
    links: Array  # layers that tracks cross one after the other


def neighbours(links: Array, n_layers: int) -> Array:
    """[outward or not, layer] lists the layers that may come next, and ends with -1."""
    table = np.full((2, n_layers, n_layers + 1), -1, np.int32)
    for outward, (here, there) in enumerate((("next", "layer"), ("layer", "next"))):
        for layer in range(n_layers):
            others = np.unique(links[there][links[here] == layer])
            table[outward, layer, : len(others)] = others
    return table
