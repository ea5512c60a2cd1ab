"""Where on a linearised path an electron may radiate, and room for that in a Kalman filter."""

import math

import numpy as np

from hitweave.events.collection import Array
from hitweave.fitting.bethe_heitler import THINNEST, kept_variance
from hitweave.fitting.paths import helix_of
from hitweave.jit.kernel import inline, inner
from hitweave.physics.helix import Helix, curvature, momentum
from hitweave.physics.material import highland_factor, scattering_variance
from hitweave.physics.units import ELECTRON_MASS
from hitweave.propagation.matrices import Vector, added, row_of, set_row, store
from hitweave.propagation.medium import Medium
from hitweave.propagation.parameters import PHI, U

# What the Gaussian sum filter needs beside a `TRACK_STATE`, of the step that leads to it.
RADIATOR = np.dtype(
    [
        ("thickness", "f8"),  # radiation lengths; 0 if they are left to a later step
        ("kink", "f8", 5),  # how the state changes with a jump of q/pT in the material
        ("q_over_pt", "f8"),  # the reference's
        ("room", "f8"),  # the variance of that jump, which has been added to the state's noise
    ]
)
_WIDENING = 6.0  # on the variance, so that a hard photon does not make outliers of the later hits
# A hit's own material may have been learned from residuals, which radiation widens too.
_THICKEST_SENSOR = 0.04  # radiation lengths


def radiates(medium: Medium) -> bool:
    """Only a field shows what an electron has lost."""
    is_electron = math.isclose(medium.mass, ELECTRON_MASS, rel_tol=0.05)  # or rounded by a user
    return is_electron and medium.field != 0 and not medium.holds_momentum


@inner
def allow_radiation(
    path: Array, hits: Array, measurements: Array, medium: Medium, states: Array, radiators: Array
) -> None:
    """After `linearise`. The material and its mean place follow from the scattering found there."""
    carried = radiators[0].thickness = 0.0
    for i in range(1, len(path)):
        helix, noise, radiator = helix_of(path[i].helix), states[i].noise, radiators[i]
        outer = helix_of(path[i - 1].helix)  # the propagation had its momentum
        crossed = _thickness(noise[PHI, PHI] / (1 + helix.tan_lambda**2), momentum(outer), medium)
        hit = hits[path[i].hit]
        if hit.layer < 0 and hit.radiation_lengths > _THICKEST_SENSOR:
            crossed *= _THICKEST_SENSOR / hit.radiation_lengths
        carried += crossed
        radiator.thickness, radiator.q_over_pt = 0.0, helix.q_over_pt
        if carried >= THINNEST:
            kink = kink_after(noise[U, PHI] / noise[PHI, PHI], measurements[i].field)
            store(radiator.kink, kink)
            radiator.room = _WIDENING * kept_variance(carried) * outer.q_over_pt**2
            add_outer(noise, kink, radiator.room)
            radiator.thickness, carried = carried, 0.0


@inline
def kink_after(arc: float, field: float) -> Vector:
    """The change of a state by a unit jump of q/pT that happened this far before it."""
    turn = arc * curvature(Helix(0.0, 0.0, 0.0, 1.0, 0.0, 0.0, 1.0), field)
    return 0.5 * turn * arc, 0.0, turn, 0.0, 1.0


@inline
def add_outer(matrix: Array, v: Vector, scale: float) -> None:
    """Add `scale` times the outer product of a vector with itself."""
    for i in range(5):
        set_row(matrix, i, added(row_of(matrix, i), v, scale * v[i]))


@inline
def _thickness(angle_variance: float, p: float, medium: Medium) -> float:
    """Highland's formula, solved for the radiation lengths."""
    with_logarithm = angle_variance / scattering_variance(p, medium.mass, medium.scattering)
    return with_logarithm / highland_factor(p, medium.mass, with_logarithm)
