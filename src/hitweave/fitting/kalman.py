"""The Kalman filter and smoother. They know five parameters, and nothing of what these mean.

Measurements enter one scalar row at a time, so no matrix is ever inverted. The smoother is the
modified Bryson-Frazier one, which gives every row's unbiased residual on the way.
`docs/propagation.md` has the equations.
"""

import numpy as np

from hitweave.events.collection import Array
from hitweave.jit.kernel import Record, inline, inner
from hitweave.propagation.matrices import (
    TRANSPORT,
    ZERO,
    Vector,
    added,
    dot,
    is_dense,
    predict,
    row_of,
    scaled,
    set_diagonal,
    set_row,
    store,
    times,
    transported,
    transported_back,
    vector,
)

# A track state at a hit: the propagation that leads to it, and its one or two measurement rows.
# All is relative to a reference trajectory.
TRACK_STATE = np.dtype(
    [
        ("mismatch", "f8", 5),  # the previous reference, transported here, less this one
        *TRANSPORT.descr,  # not first, or Numba would pass this as a TRANSPORT, with a warning
        ("n_rows", "i8"),
        ("rows", "f8", (2, 5)),
        ("measured", "f8", 2),
        ("variance", "f8", 2),
        # Written by the filter and the smoother:
        ("state", "f8", 5),
        ("covariance", "f8", (5, 5)),  # predicted; at the last hit, filtered
        ("gain", "f8", (2, 5)),
        ("innovation", "f8", 2),
        ("precision", "f8", 2),
        ("expected", "f8", 2),  # each row's value according to all other rows
        ("expected_variance", "f8", 2),
    ]
)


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
def run_filter(states: Array, prior: Vector) -> float:
    """Filter from a start of zero with variances `prior`, and give the chi-square."""
    mean, chi2 = ZERO, 0.0
    covariance = states[len(states) - 1].covariance
    set_diagonal(covariance, prior)
    for i in range(len(states)):
        state = states[i]
        if i > 0:
            mean = added(transported(state.transport, mean), vector(state.mismatch), 1.0)
            predict(covariance, state.transport, state.noise, covariance)
        store(state.state, mean)
        for j in range(5):
            set_row(state.covariance, j, row_of(covariance, j))
        for k in range(state.n_rows):
            row = row_of(state.rows, k)
            gain, precision = update(covariance, row, state.variance[k])
            innovation = state.measured[k] - dot(row, mean)
            mean = added(mean, gain, innovation)
            chi2 += innovation**2 * precision
            set_row(state.gain, k, gain)
            state.innovation[k], state.precision[k] = innovation, precision
    store(states[len(states) - 1].state, mean)
    return chi2


@inner
def run_smoother(states: Array, information: Array) -> None:
    """After `run_filter`: every smoothed state and unbiased rows. `information` is scratch."""
    adjoint = ZERO
    set_diagonal(information, adjoint)
    for i in range(len(states) - 1, -1, -1):
        state = states[i]
        for k in range(state.n_rows - 1, -1, -1):
            adjoint = _smooth_row(state, k, adjoint, information)
        if i < len(states) - 1:
            store(state.state, added(vector(state.state), times(state.covariance, adjoint), 1.0))
        if i > 0:
            if is_dense(state.transport):
                adjoint = _step_back(state.transport, True, adjoint, information)
            else:
                adjoint = _step_back(state.transport, False, adjoint, information)


@inner
def smooth_start(states: Array, prior: Vector, covariance: Array, cross: Array) -> None:
    """After `run_filter`: the covariance of the first state, given all rows. `cross` is scratch.

    This is the fixed-point smoother. `run_smoother` would lose the digits of a loose prior.
    """
    set_diagonal(covariance, prior)
    set_diagonal(cross, prior)  # row j: of the first state's parameter j with the present state
    for i in range(len(states)):
        state = states[i]
        for j in range(5 if i > 0 else 0):
            set_row(cross, j, transported(state.transport, row_of(cross, j)))
        for k in range(state.n_rows):
            spread, gain = transported(cross, row_of(state.rows, k)), row_of(state.gain, k)
            for j in range(5):
                share = -spread[j] * state.precision[k]
                set_row(covariance, j, added(row_of(covariance, j), spread, share))
                set_row(cross, j, added(row_of(cross, j), gain, -spread[j]))


@inline
def _step_back(jacobian: Array, dense: bool, adjoint: Vector, information: Array) -> Vector:
    half = (
        transported_back(jacobian, row_of(information, 0), dense),
        transported_back(jacobian, row_of(information, 1), dense),
        transported_back(jacobian, row_of(information, 2), dense),
        transported_back(jacobian, row_of(information, 3), dense),
        transported_back(jacobian, row_of(information, 4), dense),
    )
    for j in range(5):
        across = half[0][j], half[1][j], half[2][j], half[3][j], half[4][j]
        set_row(information, j, transported_back(jacobian, across, dense))
    return transported_back(jacobian, adjoint, dense)


@inline
def _smooth_row(state: Record, k: int, adjoint: Vector, information: Array) -> Vector:
    row, gain = row_of(state.rows, k), row_of(state.gain, k)
    later = times(information, gain)
    precision = state.precision[k] + dot(gain, later)
    error = state.innovation[k] * state.precision[k] - dot(gain, adjoint)
    state.expected[k] = state.measured[k] - error / precision
    state.expected_variance[k] = max(1 / precision - state.variance[k], 0.0)
    for i in range(5):
        change = added(scaled(row, precision * row[i] - later[i]), later, -row[i])
        set_row(information, i, added(row_of(information, i), change, 1.0))
    return added(adjoint, row, error)
