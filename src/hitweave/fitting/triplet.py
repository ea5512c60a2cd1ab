"""A first guess of a track from space points."""

import math
from typing import TypeAlias

from hitweave.events.collection import Array
from hitweave.jit.kernel import inner
from hitweave.physics.helix import Helix, arc_terms
from hitweave.physics.units import BENDING

Point: TypeAlias = Array | tuple[float, float, float]


@inner
def through_points(first: Point, middle: Point, last: Point, field: float) -> Helix:
    """The helix at the first of three points; a line if there is no field or no third point."""
    ax, ay = middle[0] - first[0], middle[1] - first[1]
    bx, by = last[0] - middle[0], last[1] - middle[1]
    chord = max(math.hypot(ax + bx, ay + by), 1e-9)
    # The inscribed angle: the track turns twice as far as the polygon does.
    half_turn = math.atan2(ax * by - ay * bx, ax * bx + ay * by) if field else 0.0
    arc = chord / arc_terms(half_turn)[0]
    phi = math.atan2(ay + by, ax + bx) - half_turn
    q_over_pt = -2 * half_turn / (arc * BENDING * field) if field else 0.0
    dip = (last[2] - first[2]) / arc
    return Helix(first[0], first[1], first[2], math.cos(phi), math.sin(phi), dip, q_over_pt)
