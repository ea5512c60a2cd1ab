"""The deterministic annealing filter (DAF): weigh each hit, and each side of a wire, by its fit."""

import math

import numpy as np

from hitweave.events.collection import Array
from hitweave.fitting.kalman import run_filter, run_smoother
from hitweave.jit.kernel import Record, inline, inner
from hitweave.propagation.matrices import Vector

# What is known of the hit at one track state. Values are relative to the reference trajectory.
DAF_MEASUREMENT = np.dtype(
    [
        ("centre", "f8", 2),  # the wire itself, or the place on a sensor
        ("variance", "f8", 2),
        ("radius", "f8"),  # of the drift circle; 0 on a sensor
        ("speed", "f8"),  # the radius's derivative by time; 0 if it does not depend on `t0`
        ("time", "f8"),
        ("left", "f8"),  # the weights of the two sides; a sensor uses the first
        ("right", "f8"),
        ("two_sided", "i8"),  # 1 for a wire
        ("field", "f8"),
        ("arc_to_next", "f8"),  # the transverse path to the next hit in flight
        ("arrival", "f8", 7),  # the helix of that hit, propagated back to this one
    ]
)

TEMPERATURES, MOST_ROUNDS = (4.0, 1.0, 1.0), 12
# A hit keeps half its weight at the chi2 of probability 0.001, for one and for two rows.
OUTLIER_CHI2 = (10.83, 13.82)
_GROSS = 2.5  # times that cut: the chi2, over the temperature, of a gross outlier
_STILL = 0.15  # a change of weight that is not worth another round
_SURE = 2 * math.log(_STILL / (1 - _STILL))
_LIGHTEST = 1e-8  # an outlier stays in the filter, to get its unbiased residual


@inline
def _offer(state: Record, measurement: Record) -> None:
    """Turn the weighted sides into one measurement."""
    total = measurement.left + measurement.right
    balance = (measurement.left - measurement.right) / total if total > 0 else 0.0
    for k in range(state.n_rows):
        state.measured[k] = measurement.centre[k] + balance * measurement.radius
        # A wire that could be passed on either side says less than one with a known side.
        variance, spread = measurement.variance[k], (1 - balance**2) * measurement.radius**2
        extra = spread * (1 + spread / variance) if spread < variance else 2 * spread
        state.variance[k] = (variance + extra) / max(total, _LIGHTEST)


@inline
def _chi2(state: Record, measurement: Record) -> tuple[float, float]:
    """The unbiased chi2 of passing on the left and on the right."""
    left = right = 0.0
    for k in range(state.n_rows):
        precision = 1 / (measurement.variance[k] + state.expected_variance[k])
        passed = state.expected[k] - measurement.centre[k]
        if measurement.radius < 0:  # a hit before its time fits neither side as a circle would
            left = right = (abs(passed) - measurement.radius) ** 2 * precision
        else:
            left += (passed - measurement.radius) ** 2 * precision
            right += (passed + measurement.radius) ** 2 * precision
    return left, right if measurement.two_sided else np.inf


@inline
def _weights(state: Record, measurement: Record, temperature: float) -> tuple[float, float]:
    left, right = _chi2(state, measurement)
    left, right = math.exp(-0.5 * left / temperature), math.exp(-0.5 * right / temperature)
    total = left + right + math.exp(-0.5 * OUTLIER_CHI2[state.n_rows - 1])
    return left / total, right / total


@inner
def fit_weighted(states: Array, measurements: Array, prior: Vector, scratch: Array) -> float:
    """Filter and smooth with the present weights. Gives the chi2."""
    for i in range(len(states)):
        _offer(states[i], measurements[i])
    chi2 = run_filter(states, prior)
    run_smoother(states, scratch)
    return chi2


@inner
def reweigh(states: Array, measurements: Array, temperature: float) -> bool:
    """Renew the weights, and say whether they could be taken at this temperature.

    A gross outlier drags the fit from every good hit. While one has weight, the temperature is
    raised so that only the worst hits lose theirs.
    """
    used = temperature
    for i in range(len(states)):
        if measurements[i].left + measurements[i].right > 0.5:
            chi2 = min(_chi2(states[i], measurements[i]))
            used = max(used, chi2 / (_GROSS * OUTLIER_CHI2[states[i].n_rows - 1]))
    for i in range(len(states)):
        measurements[i].left, measurements[i].right = _weights(states[i], measurements[i], used)
    return used == temperature


@inner
def settled(states: Array, measurements: Array) -> bool:
    """Whether the last temperature would leave every weight nearly as it is."""
    for i in range(len(states)):
        state, measurement = states[i], measurements[i]
        excess = _chi2(state, measurement)[0] - OUTLIER_CHI2[state.n_rows - 1]
        if measurement.left == 1 and excess < _SURE and not measurement.two_sided:
            continue
        left, right = _weights(state, measurement, 1.0)
        if not (abs(left - measurement.left) < _STILL and abs(right - measurement.right) < _STILL):
            return False
    return True


@inner
def fit_t0(states: Array, measurements: Array, t0: float, sigma: float) -> float:
    """Improve the track's time `t0` after the event's, which is expected to be 0 within `sigma`."""
    gradient, information = time_residual(states, measurements)
    return t0 + (sigma**2 * gradient - t0) / (sigma**2 * information + 1)


@inner
def time_residual(states: Array, measurements: Array) -> tuple[float, float]:
    """How much later the hits would have the track, times the information; and that information.

    A late track makes all its drift circles too large.
    """
    gradient = information = 0.0
    for i in range(len(states)):
        state, measurement = states[i], measurements[i]
        total = measurement.left + measurement.right
        passed = state.expected[0] - measurement.centre[0]
        passed *= measurement.left - measurement.right
        precision = measurement.speed / (measurement.variance[0] + state.expected_variance[0])
        gradient += precision * (total * measurement.radius - passed)
        information += precision * total * measurement.speed
    return gradient, information
