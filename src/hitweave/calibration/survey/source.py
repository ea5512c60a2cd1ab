"""Where the tracks come from."""

import numpy as np
from scipy.optimize import minimize

from hitweave.calibration.linear_fit import LinearModel, centre_and_width, passing, residuals_at
from hitweave.calibration.survey.true_tracks import main_axis, meeting_point
from hitweave.detectors.description import Source
from hitweave.events.collection import Array
from hitweave.physics.angles import unit

_TAILS = 4.0  # degrees of Student's t: some tracks come from decays


def find_source(model: LinearModel, variances: Array) -> Source:
    """The point that tracks lead back to or, for a parallel beam, one before the first plane."""
    points = model.tracks.points
    start, heading = points[:, 0], unit(points[:, -1] - points[:, 0])
    axis = main_axis(heading)
    axis *= np.sign(np.median(heading @ axis)) or 1
    if np.mean(heading @ axis > 0.5) < 0.95:
        guess = meeting_point(start, model.reference.tangent[:, 0])
        centre, spread = _focus(model, variances, guess)
        return Source(centre=centre.round(4).tolist(), spread=spread.round(4).tolist())

    first, length = np.quantile(start @ axis, 0.01), np.median((points[:, -1] - start) @ axis)
    near = np.median(start, axis=0)
    near += (first - 0.1 * length - near @ axis) * axis
    centre, spread = _likeliest(model, variances, near, axis)
    if centre_and_width(heading)[1].max() > 1e-6:
        focus, size = _focus(model, variances, near)
        narrower = np.linalg.norm(np.cross(size, axis)) < 0.7 * np.linalg.norm(spread)
        if focus @ axis < first and (narrower or focus @ axis > first - 0.2 * length):
            centre, spread = focus, size
    direction, widths = centre_and_width(passing(model, variances, centre, axis)[1])
    return Source(
        centre=centre.round(4).tolist(),
        spread=spread.round(4).tolist(),
        direction=unit(direction).round(7).tolist(),
        divergence=round(float(np.linalg.norm(widths)) / 2**0.5, 7),
    )


def _focus(model: LinearModel, variances: Array, centre: Array) -> tuple[Array, Array]:
    for _ in range(3):
        centre, spread = _likeliest(model, variances, centre)
    return centre, spread


def _likeliest(
    model: LinearModel, variances: Array, centre: Array, beam: Array | None = None
) -> tuple[Array, Array]:
    """The centre and spread. Along a `beam` the centre stays, and there is no spread."""
    distance, variance, across = map(np.concatenate, residuals_at(model, variances, centre))
    free = np.eye(3) if beam is None else np.eye(3) - np.outer(beam, beam)
    wide = np.diag(free) > 0.1
    design, weights = across @ free, across**2 * wide

    def cost(logs: Array, residual: Array) -> tuple[float, Array]:
        total = variance + weights @ np.exp(logs)
        chi2 = residual**2 / total / _TAILS
        slope = (1 - (_TAILS + 1) * chi2 / (1 + chi2)) / total @ weights * np.exp(logs)
        # A spread too small to see ends near its upper limit.
        return np.sum(np.log(total) + (_TAILS + 1) * np.log1p(chi2)) - logs @ wide, slope - wide

    logs, weight = np.full(3, np.log(np.median(distance**2) + 1e-6)), np.ones(len(distance))
    for _ in range(6):
        move = np.linalg.lstsq(design.T * weight @ design, design.T * weight @ distance, 1e-10)[0]
        residual = distance - design @ move
        logs = minimize(cost, logs.clip(-6), (residual,), jac=True, bounds=[(-14, 16)] * 3).x
        weight = 1 / (_TAILS * (variance + weights @ np.exp(logs)) + residual**2)
    # Fitted to a normal distribution, this t has 0.83 of its width.
    return centre - free @ move, wide * np.exp(logs / 2) / 0.83
