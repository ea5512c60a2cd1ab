"""Estimate the time offset, drift relations and resolutions from unbiased track distances."""

from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize

from hitweave.detectors.calibration import Calibration, DriftRelation
from hitweave.events.collection import Array
from hitweave.jit.kernel import kernel
from hitweave.physics.drift import drift_distance

_OUTLIERS = 0.004  # per mm: hits whose time belongs to something else
# How far the constants are expected to lie from where they start. It matters only for few hits.
_DISTANCE_SIGMA, _RESOLUTION_SIGMA = 0.5, 0.5  # mm, relative


class Crossings(NamedTuple):
    """Tracks passing wires."""

    relation: Array
    time: Array  # the drift time, with the time offset left in
    distance: Array  # from a fit without the hit
    variance: Array  # of that distance


@kernel
def drift_circles(table: Array, relation: Array, time: Array) -> tuple[Array, Array]:
    """The radius and resolution that the fit gave each hit."""
    radius, resolution = np.empty(len(time)), np.empty(len(time))
    for i in range(len(time)):
        radius[i], resolution[i], _ = drift_distance(table, relation[i], time[i])
    return radius, resolution


def fit_drift(crossings: Crossings, start: Calibration) -> Calibration:
    offset = _time_offset(crossings, start)
    crossings = crossings._replace(time=crossings.time - offset)
    drift = tuple(
        _fit_relation(Crossings(*(column[crossings.relation == i] for column in crossings)), old)
        for i, old in enumerate(start.drift)
    )
    return start.model_copy(update={"time_offset": round(offset, 2), "drift": drift})


def _time_offset(crossings: Crossings, start: Calibration) -> float:
    """How late the hits near the wire are. Nearer still, the resolution blurs the two sides."""
    expected = np.choose(
        crossings.relation,
        [np.interp(crossings.distance, old.distance, old.time) for old in start.drift],
    )
    low, high = np.quantile(crossings.distance, [0.06, 0.16])
    near = (low <= crossings.distance) & (crossings.distance <= high)
    return float(np.median((crossings.time - expected)[near]))


def _fit_relation(sample: Crossings, start: DriftRelation) -> DriftRelation:
    """Maximise the likelihood of the distances. Nodes keep their times, the first its distance."""
    times = np.array(start.time)
    # Errors of neighbouring nodes go together, which keeps the curves smooth with few hits.
    apart = np.subtract.outer(np.arange(len(times)), np.arange(len(times)))
    root = np.linalg.cholesky(np.exp(-0.5 * (apart / 2.5) ** 2) + 0.01 * np.eye(len(times)))
    shift, stretch = _DISTANCE_SIGMA * (root - root[0]), _RESOLUTION_SIGMA * root
    # Each hit's weight in each node; before the first, the distance goes on falling.
    weights = np.stack([np.interp(sample.time, times, unit) for unit in np.eye(len(times))], 1)
    before = np.minimum(sample.time - times[0], 0) / (times[1] - times[0])
    extended = weights + np.outer(before, np.eye(len(times))[1] - np.eye(len(times))[0])

    def nodes(x: Array) -> tuple[Array, Array]:
        first, second = np.split(x, 2)
        return start.distance + shift @ first, start.resolution * np.exp(stretch @ second)

    def cost(x: Array) -> tuple[float, Array]:
        distance, resolution = nodes(x)
        total, by_radius, by_sigma = _likelihood(sample, extended @ distance, weights @ resolution)
        gradient = [by_radius @ extended @ shift, (by_sigma @ weights * resolution) @ stretch]
        return float(0.5 * x @ x - total), x - np.concatenate(gradient)

    best = minimize(cost, np.zeros(2 * len(times)), jac=True, method="L-BFGS-B")
    distance, resolution = nodes(best.x)
    ramp = 0.01 * np.arange(len(times))  # distance must rise
    return DriftRelation(
        first_layer=start.first_layer,
        time=start.time,
        distance=(np.maximum.accumulate(distance - ramp) + ramp).round(3).tolist(),
        resolution=resolution.round(3).clip(0.001).tolist(),
    )


def _likelihood(sample: Crossings, radius: Array, sigma: Array) -> tuple[float, Array, Array]:
    """The log-likelihood, and its derivatives by each hit's radius and resolution."""
    variance = sigma**2 + sample.variance
    # The track may have passed on either side, which matters close to the wire.
    residual = np.stack([sample.distance - radius, -sample.distance - radius])
    density = np.exp(-0.5 * residual**2 / variance) / np.sqrt(2 * np.pi * variance)
    total = density.sum(axis=0) + _OUTLIERS
    by_radius = (density * residual).sum(axis=0) / (variance * total)
    by_sigma = (density * (residual**2 / variance - 1)).sum(axis=0) * sigma / (variance * total)
    return np.log(total).sum(), by_radius, by_sigma
