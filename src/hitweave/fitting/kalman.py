"""The Kalman filter and smoother. They know five parameters, and nothing of what these mean.

Measurements enter one scalar row at a time, so no matrix is ever inverted. The smoother is the
modified Bryson-Frazier one, which gives every row's unbiased residual on the way.
"""

from typing import TypeAlias

import numpy as np

from hitweave.events.collection import Array
from hitweave.kernel import Record, inline, inner

Vector: TypeAlias = tuple[float, float, float, float, float]
ZERO = (0.0, 0.0, 0.0, 0.0, 0.0)

# One step of a trajectory. The last two parameters are constants of the motion, so their rows of
# the transport matrix are those of the identity and are not stored.
# It ends at the one or two measurement rows at its end, all relative to a reference trajectory.
SITE = np.dtype(
    [
        ("transport", "f8", (3, 5)),
        ("noise", "f8", (5, 5)),
        ("mismatch", "f8", 5),  # the previous reference, transported here, less this one
        ("n_rows", "i8"),
        ("rows", "f8", (2, 5)),
        ("measured", "f8", 2),
        ("variance", "f8", 2),
        # Written by the filter and the smoother:
        ("state", "f8", 5),
        ("covariance", "f8", (5, 5)),  # predicted; at the last site, filtered
        ("gain", "f8", (2, 5)),
        ("innovation", "f8", 2),
        ("precision", "f8", 2),
        ("expected", "f8", 2),  # each row's value according to all other rows
        ("expected_variance", "f8", 2),
    ]
)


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
def transported(transport: Array, v: Vector) -> Vector:
    first, second, third = row_of(transport, 0), row_of(transport, 1), row_of(transport, 2)
    return dot(first, v), dot(second, v), dot(third, v), v[3], v[4]


@inline
def _transported_back(transport: Array, v: Vector) -> Vector:
    """The transpose of the transport matrix times a vector."""
    total = added((0.0, 0.0, 0.0, v[3], v[4]), row_of(transport, 0), v[0])
    return added(added(total, row_of(transport, 1), v[1]), row_of(transport, 2), v[2])


@inline
def predict(before: Array, transport: Array, noise: Array, after: Array) -> None:
    """Carry a covariance along a leg. `after` may be `before`."""
    rows = row_of(transport, 0), row_of(transport, 1), row_of(transport, 2)
    half = (
        times(before, rows[0]),
        times(before, rows[1]),
        times(before, rows[2]),
        row_of(before, 3),
        row_of(before, 4),
    )
    for i in range(5):
        for j in range(i + 1):
            value = dot(half[i], rows[j]) if j < 3 else half[i][j]
            after[i, j] = after[j, i] = value + noise[i, j]


@inline
def update(covariance: Array, row: Vector, variance: float) -> tuple[Vector, float]:
    """Take in one row. Gives the gain, and the inverse variance of the predicted residual."""
    spread = times(covariance, row)
    precision = 1 / (dot(spread, row) + variance)
    gain = scaled(spread, precision)
    for i in range(5):
        set_row(covariance, i, added(row_of(covariance, i), gain, -spread[i]))
    return gain, precision


@inner
def run_filter(sites: Array, prior: Vector) -> float:
    """Filter from a start of zero with variances `prior`, and give the chi-square."""
    state, chi2 = ZERO, 0.0
    covariance = sites[len(sites) - 1].covariance
    set_diagonal(covariance, prior)
    for i in range(len(sites)):
        site = sites[i]
        if i > 0:
            state = added(transported(site.transport, state), vector(site.mismatch), 1.0)
            predict(covariance, site.transport, site.noise, covariance)
        store(site.state, state)
        for j in range(5):
            set_row(site.covariance, j, row_of(covariance, j))
        for k in range(site.n_rows):
            row = row_of(site.rows, k)
            gain, precision = update(covariance, row, site.variance[k])
            innovation = site.measured[k] - dot(row, state)
            state = added(state, gain, innovation)
            chi2 += innovation**2 * precision
            set_row(site.gain, k, gain)
            site.innovation[k], site.precision[k] = innovation, precision
    store(sites[len(sites) - 1].state, state)
    return chi2


@inner
def run_smoother(sites: Array, information: Array) -> None:
    """After `run_filter`: every site's best state and unbiased rows. `information` is scratch."""
    pull = ZERO
    set_diagonal(information, pull)
    for i in range(len(sites) - 1, -1, -1):
        site = sites[i]
        for k in range(site.n_rows - 1, -1, -1):
            pull = _smooth_row(site, k, pull, information)
        if i < len(sites) - 1:
            store(site.state, added(vector(site.state), times(site.covariance, pull), 1.0))
        if i > 0:
            pull = _transported_back(site.transport, pull)
            half = (
                _transported_back(site.transport, row_of(information, 0)),
                _transported_back(site.transport, row_of(information, 1)),
                _transported_back(site.transport, row_of(information, 2)),
                _transported_back(site.transport, row_of(information, 3)),
                _transported_back(site.transport, row_of(information, 4)),
            )
            for j in range(5):
                across = half[0][j], half[1][j], half[2][j], half[3][j], half[4][j]
                set_row(information, j, _transported_back(site.transport, across))


@inline
def _smooth_row(site: Record, k: int, pull: Vector, information: Array) -> Vector:
    row, gain = row_of(site.rows, k), row_of(site.gain, k)
    later = times(information, gain)
    precision = site.precision[k] + dot(gain, later)
    error = site.innovation[k] * site.precision[k] - dot(gain, pull)
    site.expected[k] = site.measured[k] - error / precision
    site.expected_variance[k] = max(1 / precision - site.variance[k], 0.0)
    for i in range(5):
        change = added(scaled(row, precision * row[i] - later[i]), later, -row[i])
        set_row(information, i, added(row_of(information, i), change, 1.0))
    return added(pull, row, error)
