"""Known tracks, followed back from their first hits to the source."""

from dataclasses import replace

import numpy as np

from hitweave.calibration.linear_fit import LinearModel, PaddedTracks, ReferenceHelix
from hitweave.events.collection import Array
from hitweave.physics.angles import unit


def residuals_at(model: LinearModel, variances: Array, point: Array) -> tuple[Array, Array, Array]:
    """How far a point is from each track in each view, the variance of that, and the views."""
    hits, n = model.tracks, len(model.tracks)
    tracks = PaddedTracks(
        np.concatenate([np.broadcast_to(point, (n, 1, 3)), hits.points], axis=1),
        np.c_[hits.layer[:, 0], hits.layer],
        np.c_[np.ones(n, bool), hits.real],
    )
    reference = ReferenceHelix.of(hits, model.axis, model.tesla != 0, tracks.points)
    longer = replace(model, tracks=tracks, reference=reference)
    errors, kinks = longer.variances(variances, model.rough_curvature)
    errors[:, :, 0] = 1e-6
    solution = longer.solve(errors, kinks)
    variance = 1 / solution.precision[:, :, 0, 0].clip(1e-12)
    return solution.weighted_residual[:, :, 0] * variance, variance, reference.across[:, :, 0]


def passing(model: LinearModel, variances: Array, point: Array, beam: Array) -> tuple[Array, Array]:
    """Where each track passes a point in a beam, and in which direction."""

    def nearest(to: Array) -> Array:
        residual, _, across = residuals_at(model, variances, to)
        return to - (residual[..., None] * across).sum(axis=0)

    place = nearest(point)
    return place, unit(place - nearest(point - beam))


def centre_and_width(values: Array) -> tuple[Array, Array]:
    """Of each column, as for a normal distribution but blind to its tails."""
    low, middle, high = np.quantile(values, (0.16, 0.5, 0.84), axis=0)
    return middle, (high - low) / 2
