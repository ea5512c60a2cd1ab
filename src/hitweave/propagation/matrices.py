"""Vectors of five track parameters, and the 5 x 5 matrices that act on them."""

from typing import TypeAlias

import numpy as np

from hitweave.events.collection import Array
from hitweave.jit.kernel import Record, inline

Vector: TypeAlias = tuple[float, float, float, float, float]
ZERO = (0.0, 0.0, 0.0, 0.0, 0.0)
# What a propagation does to the parameters' errors: its Jacobian, and its process noise.
TRANSPORT = np.dtype([("transport", "f8", (5, 5)), ("noise", "f8", (5, 5))])


@inline
def vector(values: Array) -> Vector:
    return values[0], values[1], values[2], values[3], values[4]


@inline
def store(values: Array, source: Vector) -> None:
    values[0], values[1], values[2], values[3], values[4] = source


@inline
def dot(a: Vector, b: Vector) -> float:
    return (a[0] * b[0] + a[1] * b[1]) + (a[2] * b[2] + a[3] * b[3]) + a[4] * b[4]


@inline
def added(a: Vector, b: Vector, scale: float) -> Vector:
    """a + scale * b"""
    return (
        a[0] + scale * b[0],
        a[1] + scale * b[1],
        a[2] + scale * b[2],
        a[3] + scale * b[3],
        a[4] + scale * b[4],
    )


@inline
def scaled(a: Vector, scale: float) -> Vector:
    return a[0] * scale, a[1] * scale, a[2] * scale, a[3] * scale, a[4] * scale


@inline
def row_of(matrix: Array, i: int) -> Vector:
    return matrix[i, 0], matrix[i, 1], matrix[i, 2], matrix[i, 3], matrix[i, 4]


@inline
def set_row(matrix: Array, i: int, values: Vector) -> None:
    matrix[i, 0], matrix[i, 1], matrix[i, 2], matrix[i, 3], matrix[i, 4] = values


@inline
def set_diagonal(matrix: Array, values: Vector) -> None:
    for i in range(5):
        set_row(matrix, i, ZERO)
        matrix[i, i] = values[i]


@inline
def times(matrix: Array, v: Vector) -> Vector:
    """A symmetric matrix times a vector."""
    total = added(scaled(row_of(matrix, 0), v[0]), row_of(matrix, 1), v[1])
    total = added(added(total, row_of(matrix, 2), v[2]), row_of(matrix, 3), v[3])
    return added(total, row_of(matrix, 4), v[4])


@inline
def is_dense(jacobian: Array) -> bool:
    """Along a helix the last two parameters depend on themselves alone, which saves work."""
    fourth, fifth = row_of(jacobian, 3), row_of(jacobian, 4)
    return (
        (fourth[0] != 0) | (fourth[1] != 0) | (fourth[2] != 0) | (fourth[4] != 0)
        | (fifth[0] != 0) | (fifth[1] != 0) | (fifth[2] != 0) | (fifth[3] != 0)
    )  # fmt: skip


@inline
def transported(jacobian: Array, v: Vector) -> Vector:
    """A Jacobian times a vector."""
    return (
        dot(row_of(jacobian, 0), v),
        dot(row_of(jacobian, 1), v),
        dot(row_of(jacobian, 2), v),
        dot(row_of(jacobian, 3), v),
        dot(row_of(jacobian, 4), v),
    )


@inline
def transported_back(jacobian: Array, v: Vector, dense: bool) -> Vector:
    """The transpose of a Jacobian times a vector."""
    if dense:
        total = added(scaled(row_of(jacobian, 3), v[3]), row_of(jacobian, 4), v[4])
    else:
        total = (0.0, 0.0, 0.0, jacobian[3, 3] * v[3], jacobian[4, 4] * v[4])
    total = added(total, row_of(jacobian, 0), v[0])
    return added(added(total, row_of(jacobian, 1), v[1]), row_of(jacobian, 2), v[2])


@inline
def predict(before: Array, jacobian: Array, noise: Array, after: Array) -> None:
    """Propagate a covariance: J C J^T + Q. `after` may be `before`."""
    rows = (
        row_of(jacobian, 0),
        row_of(jacobian, 1),
        row_of(jacobian, 2),
        row_of(jacobian, 3),
        row_of(jacobian, 4),
    )
    if is_dense(jacobian):
        fourth, fifth = times(before, rows[3]), times(before, rows[4])
    else:
        fourth, fifth = scaled(row_of(before, 3), rows[3][3]), scaled(row_of(before, 4), rows[4][4])
    half = times(before, rows[0]), times(before, rows[1]), times(before, rows[2]), fourth, fifth
    for i in range(5):
        for j in range(i + 1):
            after[i, j] = after[j, i] = dot(half[i], rows[j]) + noise[i, j]


@inline
def append(total: Record, step: Record) -> None:
    """Extend one `TRANSPORT` by the next. In a vacuum there is no noise to carry."""
    if total.noise[2, 2] or total.noise[4, 4] or step.noise[2, 2] or step.noise[4, 4]:
        predict(total.noise, step.transport, step.noise, total.noise)
    jacobian = total.transport
    for j in range(5):
        column = jacobian[0, j], jacobian[1, j], jacobian[2, j], jacobian[3, j], jacobian[4, j]
        set_column(jacobian, j, transported(step.transport, column))


@inline
def set_column(matrix: Array, j: int, values: Vector) -> None:
    matrix[0, j], matrix[1, j], matrix[2, j], matrix[3, j], matrix[4, j] = values
