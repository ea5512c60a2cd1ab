"""Where tracks meet the calorimeter, and how deep a point lies in it."""

import math

import numpy as np

from hitweave.detectors.calorimeter import Section
from hitweave.detectors.detector import Detector
from hitweave.detectors.requirements import calorimeter_of
from hitweave.events.collection import Array, Collection
from hitweave.jit.kernel import inline, inner, kernel
from hitweave.physics.helix import Helix, advance, curvature
from hitweave.physics.units import BENDING

_ROUND = 360  # the sides of a barrel that has none


def entry_points(helices: Collection, detector: Detector) -> Array:
    """Rows of x, y, z, the unit direction and the path from the perigee, at the ECAL's face.

    The path is infinite for a track that leaves along the beam or circles for ever. Such a track
    is left in the end cap's plane, or at its perigee.
    """
    ecal = calorimeter_of(detector).ecal
    names = ("d0", "z0", "phi", "tan_lambda", "omega")
    perigees = np.stack([helices[name] for name in names], axis=1, dtype=np.float64)
    face = (ecal.radius[0], ecal.half_length, ecal.endcap_z[0], ecal.endcap_radius[0])
    sense = math.copysign(1.0, detector.field[2])
    return _enter(perigees, sense, ecal.sides or _ROUND, *face)


def depth_of(x: Array, y: Array, z: Array, section: Section) -> Array:
    """How many mm points lie behind the face of the section's end cap, or else of its barrel."""
    behind_endcap = np.abs(z) - section.endcap_z[0]
    behind_barrel = apothem(x, y, section.sides) - section.radius[0]
    return np.where(behind_endcap >= 0, behind_endcap, behind_barrel)


def apothem(x: Array, y: Array, sides: int) -> Array:
    """The distance from the axis of the barrel's side that goes through each point."""
    radius = np.sqrt(x * x + y * y)
    if not sides:
        return np.asarray(radius)
    turns = np.arctan2(y, x) * (sides / math.tau)
    return np.asarray(radius * np.cos((turns - np.rint(turns)) * (math.tau / sides)))


@inline
def helix_at_perigee(d0: float, z0: float, phi: float, dip: float, omega: float) -> Helix:
    """Its `q_over_pt` is for a field of one tesla."""
    c, s = math.cos(phi), math.sin(phi)
    return Helix(-d0 * s, d0 * c, z0, c, s, dip, omega / BENDING)


@inner
def _arc_to_side(helix: Helix, bend: float, facing: float, radius: float) -> float:
    """The transverse path to one side's plane: a quadratic in the tangent of half the turn."""
    c, s = math.cos(facing), math.sin(facing)
    ahead, left = c * helix.cos_phi + s * helix.sin_phi, s * helix.cos_phi - c * helix.sin_phi
    gap = radius - c * helix.x - s * helix.y
    square = ahead * ahead - gap * bend * (gap * bend - 2 * left)
    if not (square >= 0 and gap > 0):
        return np.inf
    across = ahead + math.sqrt(square)
    if bend == 0:
        return 2 * gap / across if across > 0 else np.inf
    return 2 * math.atan2(abs(bend) * gap, across) / abs(bend)


@kernel
def _enter(
    perigees: Array,
    sense: float,
    sides: int,
    radius: float,
    half_length: float,
    endcap_z: float,
    hole: float,
) -> Array:
    entries = np.empty((len(perigees), 7))
    for i, row in enumerate(perigees):
        helix = helix_at_perigee(row[0], row[1], row[2], row[3], row[4])
        dip, arc = helix.tan_lambda, np.inf
        for k in range(sides):
            arc = min(
                arc, _arc_to_side(helix, curvature(helix, sense), k * 2 * np.pi / sides, radius)
            )
        in_barrel = abs(helix.z + arc * dip) <= half_length
        if not in_barrel:
            arc = (math.copysign(endcap_z, dip) - helix.z) / dip
        arrives = 0 <= arc < np.inf
        end, secant = advance(helix, arc if arrives else 0.0, sense), math.sqrt(1 + dip * dip)
        arrives = arrives and (in_barrel or math.hypot(end.x, end.y) >= hole)
        entry = entries[i]
        entry[0], entry[1], entry[2] = end.x, end.y, end.z
        entry[3], entry[4], entry[5] = end.cos_phi / secant, end.sin_phi / secant, dip / secant
        entry[6] = arc * secant if arrives else np.inf
    return entries
