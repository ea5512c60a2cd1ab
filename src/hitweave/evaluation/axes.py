"""The bins of pT, polar angle and transverse displacement."""

from dataclasses import dataclass
from math import inf

import numpy as np

from hitweave.events.collection import Array


@dataclass(frozen=True)
class Axis:
    """A bin includes its lower edge; the last includes both."""

    name: str
    label: str
    edges: tuple[float, ...]


AXES = (
    Axis(
        "displacement",
        "Transverse displacement (mm)",
        (0, 10, 40, 80, 160, 300, 400, 500, 600, 700, 800, 900, 1000, inf),
    ),
    Axis("pt", "pT (GeV)", (0, 0.05, 0.1, 0.2, 0.3, 0.5, 0.75, 1, 1.5, 2, 3, 4, 6, inf)),
    Axis(
        "polar_angle", "Polar angle (degrees)", (0, 17, 25, 35, 50, 70, 90, 110, 125, 140, 150, 180)
    ),
)

# Tallies keep all bins in one row of slots: the whole sample, each axis's bins, then the unknown.
OVERALL = 0
*FIRST_SLOT, _UNKNOWN = np.cumsum([1, *(len(axis.edges) - 1 for axis in AXES)]).tolist()
N_SLOTS = _UNKNOWN + 1


def slots_of(x: Array, y: Array, px: Array, py: Array, pz: Array) -> Array:
    """For each start point and momentum, a row of its slots: overall, and one on each axis."""
    pt = np.hypot(px, py)
    values = (np.hypot(x, y), pt, np.degrees(np.arctan2(pt, pz)))
    binned = [
        np.where(np.isnan(value), _UNKNOWN, first + np.digitize(value, axis.edges[1:-1]))
        for axis, first, value in zip(AXES, FIRST_SLOT, values, strict=True)
    ]
    return np.stack([np.full(len(pt), OVERALL), *binned], axis=1)
