"""Steps along a helix: exact in a uniform field, and in its mean field where a profile holds."""

import math

from hitweave.events.collection import Array
from hitweave.jit.kernel import inline
from hitweave.physics.field import strength_between, variation_between
from hitweave.physics.helix import Helix, advance, arc_terms, curvature
from hitweave.physics.units import BENDING
from hitweave.physics.vectors import radius
from hitweave.propagation.matrices import set_row
from hitweave.propagation.medium import Medium
from hitweave.propagation.parameters import position_of


@inline
def helix_jacobian(helix: Helix, arc: float, field: float, jacobian: Array) -> None:
    bend, per_q = curvature(helix, field), -BENDING * field
    turn, dip = bend * arc, helix.tan_lambda
    sinc, versinc = arc_terms(turn)
    cos_turn, sin_turn = 1 - turn * turn * versinc, turn * sinc
    lag = turn * (1 / 6 - turn * turn * (1 / 120))  # (turn - sin turn) / turn**2
    set_row(jacobian, 0, (cos_turn, 0.0, arc * sinc, 0.0, arc * arc * versinc * per_q))
    along = -dip * arc
    set_row(
        jacobian, 1, (-dip * sin_turn, 1.0, along * turn * versinc, arc, along * arc * lag * per_q)
    )
    set_row(jacobian, 2, (-bend * sin_turn, 0.0, cos_turn, 0.0, arc * sinc * per_q))
    set_row(jacobian, 3, (0.0, 0.0, 0.0, 1.0, 0.0))
    set_row(jacobian, 4, (0.0, 0.0, 0.0, 0.0, 1.0))


@inline
def arc_to_radius(helix: Helix, reach: float, bend: float) -> float:
    """The transverse path to a cylinder round the z axis; infinite if the helix misses it.

    The condition is quadratic in w = 2 tan(turn / 2) / bend, which for a line is the path.
    """
    ahead = helix.x * helix.cos_phi + helix.y * helix.sin_phi
    left = helix.y * helix.cos_phi - helix.x * helix.sin_phi
    outside = helix.x**2 + helix.y**2 - reach**2
    root = ahead**2 - outside * (1 + bend * left + 0.25 * outside * bend**2)
    if root < 0:
        return math.inf
    w = -outside / (ahead - math.copysign(math.sqrt(root), outside))
    t2 = (0.5 * bend * w) ** 2
    if t2 < 0.02:
        return w * (1 + t2 * (-1 / 3 + t2 * (1 / 5 - t2 * (1 / 7))))
    return 2 * math.atan(0.5 * bend * w) / bend


@inline
def mean_field(helix: Helix, arc: float, medium: Medium) -> tuple[float, float]:
    """The uniform field that bends a track as a profile does over a step, and its change of dip.

    Apply half of that change with `steepened` before the step, and half after it. The two hold for
    a step that turns by less than about a radian. They give its final direction; its end point is
    right as far as the strength is even along it, so `propagate` shortens steps where it is not.
    """
    if len(medium.profile) == 0:
        return medium.field, 0.0
    z = position_of(helix, medium.frame)[2]
    scale, change = strength_between(medium.profile, z, z + arc * _climb(helix, medium.frame))
    half_way = advance(helix, 0.5 * arc, medium.field * scale)
    if medium.frame[2, 2] < 1:
        z_to = z + arc * _climb(half_way, medium.frame)
        return medium.field * strength_between(medium.profile, z, z_to)[0], 0.0
    # A solenoid's radial field, along the track and to its left.
    x, y, _, c, s, dip, _ = half_way
    x, y = x - medium.profile[0].x, y - medium.profile[0].y
    along, across = -0.5 * change * (x * c + y * s), -0.5 * change * (y * c - x * s)
    rise = -curvature(helix, medium.field) * arc * across * (1 + dip * dip)
    steeper = rise * (1 + 1.5 * rise * dip / (1 + dip * dip))  # pT changes on the way
    return medium.field * (scale - dip * along), steeper


@inline
def variation_over(helix: Helix, arc: float, turn: float, medium: Medium) -> float:
    """Of a profile's field along an arc, as a fraction of the nominal field."""
    point = position_of(helix, medium.frame)
    z = point[2]
    z_to = z + arc * _climb(helix, medium.frame)
    variation = variation_between(medium.profile, z, z_to)
    if medium.frame[2, 2] == 1:  # the track turns in a solenoid's radial field
        variation += radius(point) * turn * abs(strength_between(medium.profile, z, z_to)[1])
    return variation


@inline
def _climb(helix: Helix, frame: Array) -> float:
    """The change of the detector's z per mm of transverse path."""
    return (
        helix.cos_phi * frame[0, 2] + helix.sin_phi * frame[1, 2] + helix.tan_lambda * frame[2, 2]
    )
