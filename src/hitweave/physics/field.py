"""A field whose strength changes along the detector's z axis: a short solenoid, or a magnet."""

import numpy as np

from hitweave.events.collection import Array
from hitweave.kernel import inline

# Evenly spaced nodes, or none for a uniform field. Beyond the ends the strength stays as it is.
# (x, y) is on a solenoid's axis.
PROFILE = np.dtype([(k, "f8") for k in ("x", "y", "z", "per_mm", "scale", "integral", "variation")])
_NODES = 1024
NO_FIELD = 1e-3  # of the nominal strength: too weak to measure a momentum


def profile_of(z: Array, scale: Array, axis: tuple[float, float] = (0.0, 0.0)) -> Array:
    """Straight lines between the given points."""
    profile = np.zeros(_NODES if len(z) else 0, PROFILE)
    if len(z):
        profile["x"], profile["y"] = axis
        profile["z"], step = np.linspace(z[0], z[-1], _NODES, retstep=True)
        profile["per_mm"], profile["scale"] = 1 / step, np.interp(profile["z"], z, scale)
        means = 0.5 * (profile["scale"][1:] + profile["scale"][:-1])
        profile["integral"][1:] = step * np.cumsum(means)
        profile["variation"][1:] = np.cumsum(np.abs(np.diff(profile["scale"])))
    return profile


@inline
def _at(profile: Array, z: float) -> tuple[float, float, float]:
    """The strength, its integral, and the sum of its rises and falls."""
    place = (z - profile[0].z) * profile[0].per_mm
    k = int(min(place, len(profile) - 1.0)) if place > 0 else 0
    node, slope = profile[k], 0.0
    if 0 < place < len(profile) - 1:
        slope = (profile[k + 1].scale - node.scale) * node.per_mm
    rest = z - node.z
    integral = node.integral + rest * (node.scale + 0.5 * slope * rest)
    return node.scale + slope * rest, integral, node.variation + abs(slope) * rest


@inline
def variation_between(profile: Array, z_from: float, z_to: float) -> float:
    """By how much the strength rises and falls on the way, as a share of the nominal one."""
    return abs(_at(profile, z_to)[2] - _at(profile, z_from)[2]) if len(profile) else 0.0


@inline
def strength_between(profile: Array, z_from: float, z_to: float) -> tuple[float, float]:
    """The mean strength on the way, as a share of the nominal one, and its mean change per mm.

    A solenoid's radial field is -r/2 times that change, since field lines have no ends.
    """
    if len(profile) == 0:
        return 1.0, 0.0
    if abs(z_to - z_from) < 0.01:
        z_to = z_from + 0.01
    before, after, per_mm = _at(profile, z_from), _at(profile, z_to), 1 / (z_to - z_from)
    return (after[1] - before[1]) * per_mm, (after[0] - before[0]) * per_mm
