"""What the search knows of a chamber and of its hits. All of it can be learned from the hits."""

from typing import NamedTuple

import numpy as np

from hitweave.events.collection import Array
from hitweave.jit.kernel import Record, inline
from hitweave.physics.vectors import Vector, moved, vector

# A wire's hit in the field's frame. The first three names are those of a `MEASUREMENT`.
WIRE_HIT = np.dtype(
    [
        ("origin", "f8", 3),  # the wire's middle
        ("u", "f8", 3),  # the unit vector along it
        ("radius", "f8"),
        ("variance", "f8"),
        ("half_length", "f8"),
        ("layer", "f8"),  # mm: the same for the wires of one layer; NaN if layers are unknown
        ("odds", "f8"),  # the log likelihood ratio of its own signal: on a track, against on none
        # Written by the search:
        ("chance", "f8"),  # the log density of unrelated hits around it, per mm2, less `odds`
        ("query", "i4"),  # the last one that listed it
        ("owner", "i4"),  # the last candidate that it fitted, or -1
        ("visit", "i4"),  # the last pass that took it, and how far that pass had come
        ("depth", "f4"),
    ],
    align=True,
)
_SAME_LAYER = 0.1  # cells
GAP_STEPS = 4  # rows of `Chamber.gaps` for each cell


class Effort(NamedTuple):
    sure_score: float  # of a candidate whose hits seed no more
    sweeps: int  # over the wires, each of which tries every one's next best triplet
    lag: float  # by which a young branch may trail the best
    patience: int  # stretches without a better score, for a seed with no place along its wires


class Chamber(NamedTuple):
    """A gap is a track's path from one hit to the next, measured across the wires."""

    field: float  # along z
    cell: float  # mm: twice the longest usual drift distance
    stereo: float  # the sine of the usual angle between wires that are not parallel; or 0
    switches: float  # the share of a track's hits whose wire is not parallel to the one before
    radiation_lengths: float  # per mm of path
    outliers: float  # the share of a track's hits whose drift distance is wrong
    effort: Effort
    source: Vector
    source_length: float  # its sigma along z; infinite if few tracks come from it
    gaps: Array  # by gap: the log density per mm, and the log probability of a longer one


@inline
def gap_odds(chamber: Chamber, gap: float) -> tuple[float, float]:
    """The log density of this gap, and the log probability of a longer one."""
    row = int(min(max(gap * GAP_STEPS / chamber.cell, 0.0), len(chamber.gaps) - 1.0))
    return chamber.gaps[row, 0], chamber.gaps[row, 1]


@inline
def in_one_layer(wire: Record, other: Record, chamber: Chamber) -> bool:
    return abs(wire.layer - other.layer) < _SAME_LAYER * chamber.cell


@inline
def point_on(wire: Record, along: float) -> Vector:
    return moved(vector(wire.origin), vector(wire.u), along)
