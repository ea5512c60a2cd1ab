"""Three-vectors as tuples, which Numba keeps in registers."""

import math
from typing import TypeAlias

from numpy.random import Generator

from hitweave.events.collection import Array
from hitweave.kernel import inline, kernel

Vector: TypeAlias = tuple[float, float, float]


@inline
def vector(values: Array) -> Vector:
    return values[0], values[1], values[2]


@inline
def dot(a: Vector, b: Vector) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@inline
def cross(a: Vector, b: Vector) -> Vector:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


@inline
def scaled(a: Vector, factor: float) -> Vector:
    return a[0] * factor, a[1] * factor, a[2] * factor


@inline
def moved(a: Vector, b: Vector, factor: float) -> Vector:
    """a + factor * b."""
    return a[0] + factor * b[0], a[1] + factor * b[1], a[2] + factor * b[2]


@inline
def norm(a: Vector) -> float:
    return math.sqrt(dot(a, a))


@inline
def radius(a: Vector) -> float:
    """The distance from the z axis."""
    return math.sqrt(a[0] ** 2 + a[1] ** 2)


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
