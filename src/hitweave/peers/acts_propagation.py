"""ACTS's Runge-Kutta propagation through a field map, from the origin to a cylinder."""

import time
from pathlib import Path

import acts
import numpy as np

from hitweave.events.collection import Array

_HALF_LENGTH = 1e5  # mm


def to_cylinder(field_map: Path, momenta: Array, radius: float) -> tuple[Array, Array, float]:
    """Positive muons' bound parameters and covariances there, and the CPU seconds of propagating.

    The parameters are r phi, z, phi, theta and q/p. Each starts with a variance of 1.
    """
    stepper = acts.EigenStepper(acts.MagneticFieldMapXyz(str(field_map)))
    propagator = acts.EigenVoidPropagator(stepper, acts.VoidNavigator())
    contexts = acts.GeometryContext.dangerouslyDefaultConstruct(), acts.MagneticFieldContext()
    options = acts.PropagatorPlainOptions(*contexts)
    bounds = acts.CylinderBounds(radius, _HALF_LENGTH)
    cylinder = acts.Surface.createCylinder(acts.Transform3(acts.Vector3(0, 0, 0)), bounds)
    starts = [
        acts.BoundTrackParameters.createCurvilinear(
            acts.Vector4(0, 0, 0, 0),
            acts.Vector3(*momentum / size),
            1 / size,
            acts.BoundMatrix.Identity(),
            acts.ParticleHypothesis.muon,
        )
        for momentum, size in zip(momenta, np.linalg.norm(momenta, axis=1), strict=True)
    ]
    began = time.process_time()
    ends = [propagator.propagateToSurface(start, cylinder, options) for start in starts]
    seconds = time.process_time() - began
    parameters = [[values[i] for i in range(5)] for values in (end.parameters for end in ends)]
    matrices = (end.covariance for end in ends)
    covariances = [[[matrix[i, j] for j in range(5)] for i in range(5)] for matrix in matrices]
    return np.array(parameters), np.array(covariances), seconds
