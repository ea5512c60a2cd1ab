"""A charged particle in a uniform field, in coordinates whose z axis is the field.

Its five local parameters, in the order of every covariance, are:

0. `u`: offset to the left of the track, across the field (mm)
1. `z`: offset along the field (mm)
2. `phi`: azimuth of the momentum
3. `tan_lambda`: pz / pT
4. `q_over_pt` (1/GeV)

Drift distances are almost linear in these even when z is unknown to half a metre, as it is for a
track that has met only axial wires. In a frame perpendicular to the track they are not.
"""

import math
from typing import NamedTuple

from hitweave.jit.kernel import inline, inner
from hitweave.physics.units import BENDING

HIGHEST_PT = 1e6  # GeV: what a track with no curvature is given


class Helix(NamedTuple):
    """A point of a track and its direction there."""

    x: float
    y: float
    z: float
    cos_phi: float
    sin_phi: float
    tan_lambda: float
    q_over_pt: float


@inline
def curvature(helix: Helix, field: float) -> float:
    """The change of azimuth per mm of transverse path. Positive charges turn clockwise."""
    return -BENDING * field * helix.q_over_pt


@inline
def momentum(helix: Helix) -> float:
    return math.sqrt(1 + helix.tan_lambda**2) / max(abs(helix.q_over_pt), 1 / HIGHEST_PT)


@inline
def circle(helix: Helix, field: float) -> tuple[float, float, float]:
    """The centre and radius across the field. A line gets a radius of 100 m."""
    bend = curvature(helix, field)
    radius = math.copysign(1 / max(abs(bend), 1e-5), bend)
    return helix.x - radius * helix.sin_phi, helix.y + radius * helix.cos_phi, abs(radius)


@inline
def arc_terms(turn: float) -> tuple[float, float]:
    """sin(turn) / turn and (1 - cos(turn)) / turn**2, exact down to a straight line."""
    t2 = turn * turn
    if t2 < 0.04:
        return (
            1 + t2 * (-1 / 6 + t2 * (1 / 120 + t2 * (-1 / 5040 + t2 * (1 / 362880)))),
            0.5 + t2 * (-1 / 24 + t2 * (1 / 720 + t2 * (-1 / 40320 + t2 * (1 / 3628800)))),
        )
    return math.sin(turn) / turn, (1 - math.cos(turn)) / t2


@inline
def advance(helix: Helix, arc: float, field: float) -> Helix:
    """Move by `arc` mm of transverse path, which may be negative."""
    turn = curvature(helix, field) * arc
    sinc, versinc = arc_terms(turn)
    ahead, left = arc * sinc, arc * turn * versinc
    cos_turn, sin_turn = 1 - turn * turn * versinc, turn * sinc
    c, s = helix.cos_phi, helix.sin_phi
    return Helix(
        helix.x + ahead * c - left * s,
        helix.y + ahead * s + left * c,
        helix.z + arc * helix.tan_lambda,
        c * cos_turn - s * sin_turn,
        s * cos_turn + c * sin_turn,
        helix.tan_lambda,
        helix.q_over_pt,
    )


@inline
def arc_to_point(helix: Helix, x: float, y: float, field: float) -> float:
    """The transverse path, within half a turn either way, to the closest approach to (x, y)."""
    dx, dy = x - helix.x, y - helix.y
    ahead = dx * helix.cos_phi + dy * helix.sin_phi
    left = dy * helix.cos_phi - dx * helix.sin_phi
    bend = curvature(helix, field)
    across = 1 - bend * left
    if abs(bend * ahead) < 0.1 * across:
        t2 = (bend * ahead / across) ** 2
        return ahead / across * (1 + t2 * (-1 / 3 + t2 * (1 / 5 - t2 * (1 / 7))))
    return math.atan2(bend * ahead, across) / bend


@inner
def from_momentum(
    x: float, y: float, z: float, px: float, py: float, pz: float, charge: float
) -> Helix:
    pt = math.hypot(px, py)
    return Helix(x, y, z, px / pt, py / pt, pz / pt, charge / pt)


@inline
def turned_round(helix: Helix) -> Helix:
    """The same curve, travelled the other way."""
    x, y, z, cos_phi, sin_phi, tan_lambda, q_over_pt = helix
    return Helix(x, y, z, -cos_phi, -sin_phi, -tan_lambda, -q_over_pt)


@inline
def shifted(helix: Helix, u: float, z: float, phi: float, tan_lambda: float, q: float) -> Helix:
    """Add a change of the five local parameters."""
    sinc, versinc = arc_terms(phi)
    cos_turn, sin_turn = 1 - phi * phi * versinc, phi * sinc
    c, s = helix.cos_phi, helix.sin_phi
    return Helix(
        helix.x - u * s,
        helix.y + u * c,
        helix.z + z,
        c * cos_turn - s * sin_turn,
        s * cos_turn + c * sin_turn,
        helix.tan_lambda + tan_lambda,
        helix.q_over_pt + q,
    )


@inline
def steepened(helix: Helix, change: float) -> Helix:
    """Change tan(lambda) as a field does, which keeps the momentum."""
    if change == 0:
        return helix
    x, y, z, cos_phi, sin_phi, dip, q_over_pt = helix
    q_over_pt *= math.sqrt((1 + (dip + change) ** 2) / (1 + dip * dip))
    return Helix(x, y, z, cos_phi, sin_phi, dip + change, q_over_pt)


@inner
def offset_from(reference: Helix, other: Helix, field: float) -> tuple[float, ...]:
    """The five local parameters of a nearby helix: the inverse of `shifted`."""
    c, s = reference.cos_phi, reference.sin_phi
    other = advance(other, arc_to_point(other, reference.x, reference.y, field), field)
    return (
        (other.y - reference.y) * c - (other.x - reference.x) * s,
        other.z - reference.z,
        math.atan2(other.sin_phi * c - other.cos_phi * s, other.cos_phi * c + other.sin_phi * s),
        other.tan_lambda - reference.tan_lambda,
        other.q_over_pt - reference.q_over_pt,
    )
