"""Three-vectors as tuples, which Numba keeps in registers."""

import math
from typing import TypeAlias

from hitweave.events.collection import Array
from hitweave.jit.kernel import inline

Vector: TypeAlias = tuple[float, float, float]
NULL = (0.0, 0.0, 0.0)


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
