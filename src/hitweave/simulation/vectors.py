"""Directions that are turned, or drawn at random."""

import math

from numpy.random import Generator

from hitweave.jit.kernel import inline, kernel
from hitweave.physics.vectors import Vector, cross, moved, norm, scaled


@inline
def tilted(axis: Vector, ahead: float, left: float, up: float) -> Vector:
    """The unit vector with these components along a unit axis and across it."""
    across = cross((0.0, 0.0, 1.0) if abs(axis[2]) < 0.9 else (1.0, 0.0, 0.0), axis)
    across = scaled(across, 1 / norm(across))
    result = moved(moved(scaled(axis, ahead), across, left), cross(axis, across), up)
    return scaled(result, 1 / norm(result))


@inline
def deflected(rng: Generator, axis: Vector, angle: float) -> Vector:
    """A unit vector that is off a unit axis by a Gaussian `angle` in each projection."""
    return tilted(axis, 1.0, angle * rng.standard_normal(), angle * rng.standard_normal())


@kernel
def on_cone(rng: Generator, axis: Vector, cosine: float) -> Vector:
    """A random unit vector at a given angle to a unit axis."""
    sine, phi = math.sqrt(max(1 - cosine**2, 0.0)), 2 * math.pi * rng.random()
    return tilted(axis, cosine, sine * math.cos(phi), sine * math.sin(phi))


@kernel
def isotropic(rng: Generator) -> Vector:
    return on_cone(rng, (0.0, 0.0, 1.0), 2 * rng.random() - 1)
