"""REDVID's spiral: a straight line in (r, theta, z), fitted by the same filter as a helix."""

import math

import numpy as np

from hitweave.events.collection import Array
from hitweave.fitting.annealing import MOST_ROUNDS, READING, TEMPERATURES, fit_weighted, reweigh
from hitweave.fitting.kalman import SITE
from hitweave.kernel import kernel

_PRIOR = (1e4, 10.0, 1e2, 1e2, 0.0)  # the fifth parameter is idle


@kernel
def fit_spiral(r: Array, theta: Array, z: Array, variances: Array) -> tuple[Array, Array, Array]:
    """Fit hits in order of flight, given the variances of r and theta of each.

    Gives (r, theta, dr/dz, dtheta/dz) at the first hit, its covariance, and each hit's weight.
    Consecutive hits must be less than half a turn apart.
    """
    n = len(z)
    if n < 2:
        raise ValueError("A spiral needs two hits.")
    sites, readings, scratch = np.zeros(n, SITE), np.zeros(n, READING), np.zeros((5, 5))
    angle = theta[0]
    for i in range(n):
        site, reading = sites[n - 1 - i], readings[n - 1 - i]
        angle += (theta[i] - angle + math.pi) % (2 * math.pi) - math.pi
        site.n_rows, reading.left = 2, 1.0
        reading.centre[0], reading.centre[1] = r[i] - r[0], angle - theta[0]
        site.transport[2, 2] = 1.0
        for k in range(2):
            site.transport[k, k] = site.rows[k, k] = 1.0
            site.transport[k, k + 2] = z[i] - z[min(i + 1, n - 1)]
            reading.variance[k] = variances[i, k]
    stage = 0
    for round_ in range(MOST_ROUNDS):
        fit_weighted(sites, readings, _PRIOR, scratch)
        if stage == len(TEMPERATURES) or round_ == MOST_ROUNDS - 1:
            break
        stage += reweigh(sites, readings, TEMPERATURES[stage])
    first, weights = sites[n - 1], np.empty(n)
    first.state[0] += r[0]
    first.state[1] += theta[0]
    for i in range(n):
        weights[i] = readings[n - 1 - i].left
    return first.state[:4].copy(), first.covariance[:4, :4].copy(), weights
