"""A track's hits in order of flight, each with a rough state: where every fit starts."""

import math

import numpy as np

from hitweave.events.collection import Array
from hitweave.jit.kernel import inline, inner
from hitweave.physics.helix import Helix, turned_round

STEP = np.dtype(
    [
        ("hit", "i8"),  # a row of the batch's hits
        ("side", "i4"),  # +1 or -1 if it is known on which side of its wire the track passes
        ("trusted", "?"),  # an untrusted hit starts with no weight
        ("reached", "?"),  # a hit that the path never reached has no state, and is not fitted
        ("arc", "f8"),  # the transverse path so far, which counts the turns between two hits
        ("gain", "f8"),  # what the hit added to the finder's score
        ("helix", "f8", 7),
    ],
    align=True,
)


@inline
def helix_of(values: Array) -> Helix:
    return Helix(values[0], values[1], values[2], values[3], values[4], values[5], values[6])


@inline
def distance2(values: Array) -> float:
    """The squared distance from the origin of a point, or of a kept helix."""
    return values[0] ** 2 + values[1] ** 2 + values[2] ** 2


@inline
def keep_helix(values: Array, helix: Helix) -> None:
    values[0], values[1], values[2], values[3], values[4], values[5], values[6] = helix


@inner
def is_sane(helix: Helix) -> bool:
    """Finite, within 100 m, and above 1 MeV across the field."""
    size = abs(helix.x) + abs(helix.y) + abs(helix.z) + abs(helix.tan_lambda)
    return (
        size < 1e5 and abs(helix.q_over_pt) < 1e3 and math.isfinite(helix.cos_phi + helix.sin_phi)
    )


@inner
def reverse(path: Array, spare: Array) -> None:
    """The same path, flown the other way. `spare` is one scratch step."""
    for i in range(len(path) // 2):
        spare[0] = path[i]
        path[i] = path[len(path) - 1 - i]
        path[len(path) - 1 - i] = spare[0]
    for i in range(len(path)):
        step = path[i]
        step.arc, step.side = -step.arc, -step.side
        keep_helix(step.helix, turned_round(helix_of(step.helix)))
