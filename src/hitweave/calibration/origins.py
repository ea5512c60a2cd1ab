"""Known tracks, followed back from their first hits to the source."""

from dataclasses import replace

import numpy as np

from hitweave.calibration.linear_fit import Chains, Model, Reference
from hitweave.events.collection import Array
from hitweave.physics.angles import unit


def misses(model: Model, variances: Array, point: Array) -> tuple[Array, Array, Array]:
    """How far a point is from each track in each view, the variance of that, and the views."""
    hits, n = model.chains, len(model.chains)
    chains = Chains(
        np.concatenate([np.broadcast_to(point, (n, 1, 3)), hits.points], axis=1),
        np.c_[hits.layer[:, 0], hits.layer],
        np.c_[np.ones(n, bool), hits.real],
    )
    reference = Reference.of(hits, model.axis, model.tesla != 0, chains.points)
    longer = replace(model, chains=chains, reference=reference)
    errors, kinks = longer.variances(variances, model.rough_curvature)
    errors[:, :, 0] = 1e-6
    solution = longer.solve(errors, kinks)
    variance = 1 / solution.precision[:, :, 0, 0].clip(1e-12)
    return solution.pull[:, :, 0] * variance, variance, reference.across[:, :, 0]


def passing(model: Model, variances: Array, point: Array, beam: Array) -> tuple[Array, Array]:
    """Where each track passes a point in a beam, and in which direction."""

    def nearest(to: Array) -> Array:
        miss, _, across = misses(model, variances, to)
        return to - (miss[..., None] * across).sum(axis=0)

    place = nearest(point)
    return place, unit(place - nearest(point - beam))


def centre_and_width(values: Array) -> tuple[Array, Array]:
    """Of each column, as for a normal distribution but blind to its tails."""
    low, middle, high = np.quantile(values, (0.16, 0.5, 0.84), axis=0)
    return middle, (high - low) / 2
