"""Where the tracks come from."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy.optimize import minimize

from hitweave.detectors.description import Source
from hitweave.events.collection import Array
from hitweave.fitting.chains import Chains, Model, Reference, unit
from hitweave.survey.trails import main_axis, meeting_point

_TAILS = 4.0  # degrees of Student's t: some tracks come from decays
_Misses = Callable[[Array], tuple[Array, Array, Array]]


def find_source(model: Model, variances: Array) -> Source:
    """The point that tracks lead back to or, for a parallel beam, one before the first plane."""
    points = model.chains.points
    start, heading = points[:, 0], unit(points[:, -1] - points[:, 0])
    curvature = model.solve_with(variances).likely_curvature

    def misses(centre: Array) -> tuple[Array, Array, Array]:
        return _misses(model, variances, curvature, centre)

    axis = main_axis(heading)
    axis *= np.sign(np.median(heading @ axis)) or 1
    if np.mean(heading @ axis > 0.5) < 0.95:
        return _settings(*_focus(misses, meeting_point(start, model.reference.tangent[:, 0])))

    first, length = np.quantile(start @ axis, 0.01), np.median((points[:, -1] - start) @ axis)
    near = np.median(start, axis=0)
    near += (first - 0.1 * length - near @ axis) * axis
    beam = _likeliest(*misses(near), near, axis)
    if np.median(np.linalg.norm(heading - np.median(heading, axis=0), axis=1)) > 1e-6:
        centre, spread = _focus(misses, near)
        narrower = np.linalg.norm(np.cross(spread, axis)) < 0.7 * np.linalg.norm(beam[1])
        if centre @ axis < first and (narrower or centre @ axis > first - 0.2 * length):
            return _settings(centre, spread)
    return _settings(*beam)


def _settings(centre: Array, spread: Array) -> Source:
    return Source(centre=centre.round(4).tolist(), spread=spread.round(4).tolist())


def _focus(misses: _Misses, centre: Array) -> tuple[Array, Array]:
    for _ in range(3):
        centre, spread = _likeliest(*misses(centre), centre)
    return centre, spread


def _misses(
    model: Model, variances: Array, curvature: Array, centre: Array
) -> tuple[Array, Array, Array]:
    """How far a point is from each track, in two directions, with the variance of that."""
    hits, n = model.chains, len(model.chains)
    chains = Chains(
        np.concatenate([np.broadcast_to(centre, (n, 1, 3)), hits.points], axis=1),
        np.c_[hits.layer[:, 0], hits.layer],
        np.c_[np.ones(n, bool), hits.real],
    )
    reference = Reference.of(hits, model.axis, model.tesla != 0, chains.points)
    longer = replace(model, chains=chains, reference=reference)
    errors, kinks = longer.variances(variances, curvature)
    errors[:, :, 0] = 1e-6
    solution = longer.solve(errors, kinks)
    variance = 1 / solution.precision[:, :, 0, 0].clip(1e-12).ravel()
    miss = solution.pull[:, :, 0].ravel() * variance
    return miss, variance, reference.across[:, :, 0].reshape(-1, 3)


def _likeliest(
    miss: Array, variance: Array, across: Array, centre: Array, beam: Array | None = None
) -> tuple[Array, Array]:
    """The centre and spread. Along a `beam` the centre stays, and there is no spread."""
    free = np.eye(3) if beam is None else np.eye(3) - np.outer(beam, beam)
    wide = np.diag(free) > 0.1
    design, shares = across @ free, across**2 * wide

    def cost(logs: Array, rest: Array) -> tuple[float, Array]:
        total = variance + shares @ np.exp(logs)
        pull = rest**2 / total / _TAILS
        slope = (1 - (_TAILS + 1) * pull / (1 + pull)) / total @ shares * np.exp(logs)
        # A spread too small to see ends near its upper limit.
        return np.sum(np.log(total) + (_TAILS + 1) * np.log1p(pull)) - logs @ wide, slope - wide

    logs, weight = np.full(3, np.log(np.median(miss**2) + 1e-6)), np.ones(len(miss))
    for _ in range(6):
        move = np.linalg.lstsq(design.T * weight @ design, design.T * weight @ miss, 1e-10)[0]
        rest = miss - design @ move
        logs = minimize(cost, logs.clip(-6), (rest,), jac=True, bounds=[(-14, 16)] * 3).x
        weight = 1 / (_TAILS * (variance + shares @ np.exp(logs)) + rest**2)
    # Fitted to a normal distribution, this t has 0.83 of its width.
    return centre - free @ move, wide * np.exp(logs / 2) / 0.83
