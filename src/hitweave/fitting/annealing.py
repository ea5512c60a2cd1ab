"""Deterministic annealing: weigh each hit, and each side of a wire, by how well it fits."""

import math

import numpy as np

from hitweave.events.collection import Array
from hitweave.fitting.kalman import Vector, run_filter, run_smoother
from hitweave.kernel import Record, inline, inner

# What is known of the hit at one site. Values are relative to the reference trajectory.
READING = np.dtype(
    [
        ("centre", "f8", 2),  # the wire itself, or the point on a sensor
        ("variance", "f8", 2),
        ("radius", "f8"),  # of the drift circle; 0 on a sensor
        ("speed", "f8"),  # the radius's derivative by time
        ("time", "f8"),
        ("left", "f8"),  # the weights of the two sides; a sensor uses the first
        ("right", "f8"),
        ("field", "f8"),
        ("leg", "f8"),  # the transverse path to the next hit in flight
        ("arrival", "f8", 7),  # the helix of that hit, carried back to this one
    ]
)

TEMPERATURES, MOST_ROUNDS = (4.0, 1.0, 1.0), 12
# A hit keeps half its weight at the chi-square of probability 0.001, for one and for two rows.
_CUTS = (10.83, 13.82)
_STILL = 0.15  # a change of weight that is not worth another round
_SURE = 2 * math.log(_STILL / (1 - _STILL))
_LIGHTEST = 1e-8  # an outlier stays in the filter, to get its unbiased residual


@inline
def _offer(site: Record, reading: Record) -> None:
    """Turn the weighted sides into one measurement."""
    total = reading.left + reading.right
    balance = (reading.left - reading.right) / total if total > 0 else 0.0
    for k in range(site.n_rows):
        site.measured[k] = reading.centre[k] + balance * reading.radius
        # A wire that could be passed on either side says less than one with a known side.
        spread = (1 - balance**2) * reading.radius**2
        blur = (
            spread * (1 + spread / reading.variance[k])
            if spread < reading.variance[k]
            else 2 * spread
        )
        site.variance[k] = (reading.variance[k] + blur) / max(total, _LIGHTEST)


@inline
def _misfit(site: Record, reading: Record) -> tuple[float, float]:
    """The unbiased chi-square of passing on the left and on the right."""
    left = right = 0.0
    for k in range(site.n_rows):
        precision = 1 / (reading.variance[k] + site.expected_variance[k])
        miss = site.expected[k] - reading.centre[k]
        if reading.radius < 0:  # a hit before its time fits neither side as a circle would
            left = right = (abs(miss) - reading.radius) ** 2 * precision
        else:
            left += (miss - reading.radius) ** 2 * precision
            right += (miss + reading.radius) ** 2 * precision
    return left, right if site.n_rows == 1 else np.inf


@inner
def fit_weighted(sites: Array, readings: Array, prior: Vector, scratch: Array) -> float:
    """Filter and smooth with the present weights. Gives the chi-square."""
    for i in range(len(sites)):
        _offer(sites[i], readings[i])
    chi2 = run_filter(sites, prior)
    run_smoother(sites, scratch)
    return chi2


@inner
def reweigh(sites: Array, readings: Array, temperature: float) -> bool:
    """Renew the weights, and say whether they could be taken at this temperature.

    A gross outlier drags the fit from every good hit. While one has weight, the temperature is
    raised so that only the worst hits lose theirs.
    """
    used = temperature
    for i in range(len(sites)):
        if readings[i].left + readings[i].right > 0.5:
            worst = min(_misfit(sites[i], readings[i]))
            used = max(used, worst / (2.5 * _CUTS[sites[i].n_rows - 1]))
    for i in range(len(sites)):
        left, right = _misfit(sites[i], readings[i])
        left, right = math.exp(-0.5 * left / used), math.exp(-0.5 * right / used)
        total = left + right + math.exp(-0.5 * _CUTS[sites[i].n_rows - 1])
        readings[i].left, readings[i].right = left / total, right / total
    return used == temperature


@inner
def settled(sites: Array, readings: Array) -> bool:
    """Whether the last temperature would leave every point's weight nearly as it is."""
    for i in range(len(sites)):
        excess, weight = _misfit(sites[i], readings[i])[0] - _CUTS[1], readings[i].left
        if weight == 1 and excess < _SURE:
            continue
        if not abs(1 / (1 + math.exp(0.5 * excess)) - weight) < _STILL:
            return False
    return True


@inner
def lateness(sites: Array, readings: Array, so_far: float, doubt: float) -> float:
    """The track's time offset, which is expected to be 0 within `doubt`."""
    gradient, information = time_residual(sites, readings)
    return so_far + (doubt**2 * gradient - so_far) / (doubt**2 * information + 1)


@inner
def time_residual(sites: Array, readings: Array) -> tuple[float, float]:
    """How much later the hits would have the track, times the information; and that information.

    A late track makes all its drift circles too large.
    """
    gradient = information = 0.0
    for i in range(len(sites)):
        site, reading = sites[i], readings[i]
        total = reading.left + reading.right
        passed = (reading.left - reading.right) * (site.expected[0] - reading.centre[0])
        precision = reading.speed / (reading.variance[0] + site.expected_variance[0])
        gradient += precision * (total * reading.radius - passed)
        information += precision * total * reading.speed
    return gradient, information
