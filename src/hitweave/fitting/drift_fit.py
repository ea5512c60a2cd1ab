"""Estimate the time offset, drift relations and resolutions from unbiased track distances."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import block_diag
from scipy.optimize import minimize

from hitweave.detectors.calibration import Calibration, DriftRelation
from hitweave.events.collection import Array
from hitweave.kernel import kernel
from hitweave.physics.drift import drift_distance

_OUTLIERS = 0.004  # per mm: hits whose time belongs to something else
# How far the constants are expected to lie from where they start. It matters only for few hits.
_OFFSET_DOUBT, _DISTANCE_DOUBT, _RESOLUTION_DOUBT = 30.0, 0.5, 0.5  # ns, mm, relative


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
    """Maximise the likelihood of the distances, given the times.

    The nodes keep their times, and the first its distance, which is what defines the offset.
    """
    sizes = [len(relation.time) for relation in start.drift]
    cuts = np.cumsum(sizes)[:-1]
    distance = np.concatenate([relation.distance for relation in start.drift])
    resolution = np.concatenate([relation.resolution for relation in start.drift])
    smooth = block_diag(*map(_smooth_prior, sizes))
    anchored = block_diag(*(root - root[0] for root in map(_smooth_prior, sizes)))
    samples = [
        Crossings(*(column[crossings.relation == i] for column in crossings))
        for i in range(len(sizes))
    ]

    def constants(x: Array) -> tuple[float, list[Array], list[Array]]:
        shift, stretch = np.split(x[1:], 2)
        return (
            start.time_offset + _OFFSET_DOUBT * x[0],
            np.split(distance + _DISTANCE_DOUBT * anchored @ shift, cuts),
            np.split(resolution * np.exp(_RESOLUTION_DOUBT * smooth @ stretch), cuts),
        )

    def cost(x: Array) -> tuple[float, Array]:
        offset, distances, resolutions = constants(x)
        parts = [
            _likelihood(sample, offset, np.array(relation.time), nodes, sigmas)
            for sample, relation, nodes, sigmas in zip(
                samples, start.drift, distances, resolutions, strict=True
            )
        ]
        total, by_offset, by_distance, by_resolution = zip(*parts, strict=True)
        gradient = np.concatenate(
            [
                [_OFFSET_DOUBT * sum(by_offset)],
                _DISTANCE_DOUBT * np.concatenate(by_distance) @ anchored,
                _RESOLUTION_DOUBT
                * np.concatenate(by_resolution)
                * np.concatenate(resolutions)
                @ smooth,
            ]
        )
        return float(0.5 * x @ x - sum(total)), x - gradient

    best = minimize(cost, np.zeros(1 + 2 * len(distance)), jac=True, method="L-BFGS-B").x
    offset, distances, resolutions = constants(best)
    drift = tuple(
        DriftRelation(
            first_layer=relation.first_layer,
            time=relation.time,
            distance=_rising(nodes).round(3).tolist(),
            resolution=sigmas.round(3).clip(0.001).tolist(),
        )
        for relation, nodes, sigmas in zip(start.drift, distances, resolutions, strict=True)
    )
    return start.model_copy(update={"time_offset": round(float(offset), 2), "drift": drift})


def _smooth_prior(size: int) -> Array:
    """Maps independent unit errors to those of nodes, which mostly move with their neighbours."""
    apart = np.subtract.outer(np.arange(size), np.arange(size))
    return np.linalg.cholesky(np.exp(-0.5 * (apart / 2.5) ** 2) + 0.01 * np.eye(size))


def _rising(values: Array) -> Array:
    ramp = 0.01 * np.arange(len(values))
    return np.maximum.accumulate(values - ramp) + ramp


def _likelihood(
    sample: Crossings, offset: float, times: Array, distances: Array, resolutions: Array
) -> tuple[float, float, Array, Array]:
    """The log-likelihood, and its derivatives by the offset and by the nodes' two values."""
    time = np.minimum(sample.time - offset, times[-1])
    node = np.clip(np.searchsorted(times, time) - 1, 0, len(times) - 2)
    width = np.diff(times)[node]
    along = (time - times[node]) / width
    radius = distances[node] + along * np.diff(distances)[node]
    sigma = resolutions[node] + along.clip(0) * np.diff(resolutions)[node]
    variance = sigma**2 + sample.variance

    # The track may have passed on either side, which matters close to the wire.
    miss = np.stack([sample.distance - radius, -sample.distance - radius])
    density = np.exp(-0.5 * miss**2 / variance) / np.sqrt(2 * np.pi * variance)
    total = density.sum(axis=0) + _OUTLIERS
    by_radius = (density * miss).sum(axis=0) / (variance * total)
    by_sigma = (density * (miss**2 / variance - 1)).sum(axis=0) * sigma / (variance * total)
    by_along = by_radius * np.diff(distances)[node] + by_sigma * np.diff(resolutions)[node] * (
        along > 0
    )

    def at_nodes(derivative: Array, along: Array) -> Array:
        lower = np.bincount(node, derivative * (1 - along), len(times))
        return lower + np.bincount(node + 1, derivative * along, len(times))

    by_offset = -(by_along / width)[time < times[-1]].sum()
    return (
        np.log(total).sum(),
        by_offset,
        at_nodes(by_radius, along),
        at_nodes(by_sigma, along.clip(0)),
    )
