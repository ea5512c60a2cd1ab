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
_SPECTRUM_BINS, _FIRST_NODES = 60, 10
_CORNER = 1.25  # times half a cell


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
        fit_relation(Crossings(*(column[crossings.relation == i] for column in crossings)), old)
        for i, old in enumerate(start.drift)
    )
    return start.model_copy(update={"time_offset": round(offset, 2), "drift": drift})


def even_illumination(times: Array, reach: float, resolution: float) -> DriftRelation:
    """A first relation, from the time spectrum: tracks pass at all distances equally often."""
    low, high = np.quantile(times, [0.001, 0.999])
    counts, edges = np.histogram(times, _SPECTRUM_BINS, (low, high + 1e-3))
    # Noise is flat in time, and shows by itself before the spectrum rises.
    rise = int(np.argmax(counts > 0.6 * np.quantile(counts, 0.95)))
    signal = counts - (np.median(counts[: rise - 1]) if rise > 3 else 0.0)
    signal[: max(rise - 2, 0)] = 0
    total = np.maximum.accumulate(np.cumsum([0.0, *signal])) + np.linspace(0, 1e-3, len(edges))
    # The last node is for the corners of the cells, which few tracks cross.
    shares = np.append(np.linspace(0.005, 0.95, _FIRST_NODES - 1), 0.999)
    nodes = np.interp(shares * total[-1], total, edges)
    shares[-1] = _CORNER
    return DriftRelation(
        first_layer=0,
        time=(nodes + 0.02 * np.arange(_FIRST_NODES)).round(2).tolist(),
        distance=(shares * reach).round(4).tolist(),
        resolution=(resolution,) * _FIRST_NODES,
    )


def _time_offset(crossings: Crossings, start: Calibration) -> float:
    """How late the hits near the wire are. Nearer still, the resolution blurs the two sides."""
    expected = np.choose(
        crossings.relation,
        [np.interp(crossings.distance, old.distance, old.time) for old in start.drift],
    )
    low, high = np.quantile(crossings.distance, [0.06, 0.16])
    near = (low <= crossings.distance) & (crossings.distance <= high)
    return float(np.median((crossings.time - expected)[near]))


def fit_relation(sample: Crossings, start: DriftRelation, pinned: bool = True) -> DriftRelation:
    """Nodes keep their times. The first also keeps its distance, if it is `pinned`."""
    times = np.array(start.time)
    distance, resolution = _fit_nodes(
        sample, times, np.array(start.distance), np.array(start.resolution), _DISTANCE_SIGMA, pinned
    )
    ramp = 0.01 * np.arange(len(times))  # distance must rise
    return DriftRelation(
        first_layer=start.first_layer,
        time=start.time,
        distance=(np.maximum.accumulate((distance - ramp).clip(0)) + ramp).round(3).tolist(),
        resolution=resolution.tolist(),
    )


def fit_resolution(sample: Crossings, distances: Array, start: Array) -> Array:
    """The resolution at these distances, for hits whose `time` is their measured distance."""
    # The distances go on beyond the last node, and the resolution stays.
    nodes = np.append(distances, max(sample.time.max(), distances[-1]) + 1)
    return _fit_nodes(sample, nodes, nodes, np.append(start, start[-1]), 0.0, True)[1][:-1]


def _fit_nodes(
    sample: Crossings, times: Array, distance: Array, resolution: Array, sigma: float, pinned: bool
) -> tuple[Array, Array]:
    """Maximise the likelihood of the track distances. A node's distance may move by `sigma`."""
    # Errors of neighbouring nodes go together, which keeps the curves smooth with few hits.
    apart = np.subtract.outer(np.arange(len(times)), np.arange(len(times)))
    root = np.linalg.cholesky(np.exp(-0.5 * (apart / 2.5) ** 2) + 0.01 * np.eye(len(times)))
    shift, stretch = sigma * (root - pinned * root[0]), _RESOLUTION_SIGMA * root
    # Each hit's weight in each node; before the first, the distance goes on falling.
    weights = np.stack([np.interp(sample.time, times, unit) for unit in np.eye(len(times))], 1)
    before = np.minimum(sample.time - times[0], 0) / (times[1] - times[0])
    extended = weights + np.outer(before, np.eye(len(times))[1] - np.eye(len(times))[0])

    def nodes(x: Array) -> tuple[Array, Array]:
        first, second = np.split(x, 2)
        return distance + shift @ first, resolution * np.exp(stretch @ second)

    def cost(x: Array) -> tuple[float, Array]:
        radii, sigmas = nodes(x)
        total, by_radius, by_sigma = _likelihood(sample, extended @ radii, weights @ sigmas)
        gradient = [by_radius @ extended @ shift, (by_sigma @ weights * sigmas) @ stretch]
        return float(0.5 * x @ x - total), x - np.concatenate(gradient)

    best = minimize(cost, np.zeros(2 * len(times)), jac=True, method="L-BFGS-B")
    radii, sigmas = nodes(best.x)
    return radii, sigmas.round(3).clip(0.001)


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
