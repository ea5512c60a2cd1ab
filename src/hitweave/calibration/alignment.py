"""Align layers by one least-squares fit of all tracks, whose own parameters are eliminated.

Tracks cannot show a move that turns them all into other possible tracks: a common shift, shear or
turn, a twist along a parallel beam and, in a field, a common curvature. Such weak modes are left
out, so the result is the least move that fits, as measured in units of a usual one.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from hitweave.calibration.linear_fit import (
    LinearModel,
    centre_and_width,
    dot,
    normal_matrix,
    passing,
)
from hitweave.detectors.alignment import moved
from hitweave.detectors.description import Source, plane_axes
from hitweave.detectors.layers import BARREL, PLANE
from hitweave.events.collection import Array
from hitweave.physics.angles import unit

_TYPICAL_MOVE = np.array([0.2, 0.2, 0.005])  # shifts along u and v, and the turn
_RIM = 1.0  # mm: how far a usual turn moves the rim of a large barrel or disc
_WEAK = 0.25  # a mode whose error is more than this fraction of the usual move
_SIGNIFICANT = 4.0  # standard deviations: a detector has up to some hundred constants
MOST_CONSTANTS = 0.5  # if a greater fraction must move, no layer can be taken to be in place
_NARROW, _PLAUSIBLE = 1.0, 15.0  # a source's size in mm; a move in usual units


class AlignmentStep(NamedTuple):
    moves: Array  # in all, not since the last step
    significance: float  # of the moves since the start, in standard deviations of their chi-square
    weak: Array  # a column for each weak mode, in units of `usual_moves`


class _Equations(NamedTuple):
    """The normal equations for a change of the constants, in usual units."""

    matrix: Array
    right: Array
    scale: float  # the tracks' usual chi2/ndf, if that is over 1
    scatter: Array  # for each constant, the same from the tracks that measure it
    free: Array  # whether it is measured at all


def usual_moves(layers: Array) -> Array:
    """A large ring that turned as far as a small plane may would lose its tracks, and run away."""
    rim = np.where(layers["kind"] == BARREL, layers["radius"], layers["t_high"])
    usual = np.tile(_TYPICAL_MOVE, (len(layers), 1))
    round_ = layers["kind"] != PLANE
    usual[round_, 2] = np.minimum(_TYPICAL_MOVE[2], _RIM / rim[round_])
    return usual


def model_after(model: LinearModel, moves: Array) -> LinearModel:
    points = moved(model.tracks.points, model.tracks.layer, model.layers, moves)
    tracks = replace(model.tracks, points=points)
    return LinearModel.of(tracks, model.layers, model.axis, model.tesla, model.profile)


def align(
    measured: LinearModel, variances: Array, moves: Array, start: Array | None = None
) -> AlignmentStep:
    """One Gauss-Newton step from `moves`. The weak modes are put as in `start`, or else stay."""
    start, usual = moves if start is None else start, usual_moves(measured.layers)
    matrix, right, scale, _, free = _normal_equations(measured, variances, moves, start)
    strength, some = np.linalg.eigh(matrix[free][:, free])
    modes, strong = np.eye(moves.size)[:, free] @ some, strength > _WEAK**-2
    strength, modes, weak = strength[strong], modes[:, strong], modes[:, ~strong]
    amounts = right @ modes / strength
    excess = (amounts**2 @ strength / scale - len(strength)) / np.sqrt(2 * len(strength) + 1)
    return AlignmentStep(start + (modes @ amounts).reshape(-1, 3) * usual, float(excess), weak)


def align_few(
    measured: LinearModel, variances: Array, moves: Array, start: Array
) -> tuple[Array, float]:
    """The same step, in which only those constants leave `start` that must, by stepwise selection.

    Also their number, as a fraction of the modes that tracks constrain.
    """
    matrix, right, scale, scatter, _ = _normal_equations(measured, variances, moves, start)
    matrix, right = matrix / scale, right / scale
    constrained = max((np.linalg.eigvalsh(matrix) > _WEAK**-2).sum(), 1)
    chosen = significant_constants(matrix, right, scatter / scale, np.zeros(moves.size, bool))
    change = np.zeros(moves.size)
    change[chosen] = np.linalg.solve(matrix[chosen][:, chosen], right[chosen])
    return start + change.reshape(-1, 3) * usual_moves(measured.layers), chosen.sum() / constrained


def significant_constants(matrix: Array, right: Array, scatter: Array, forced: Array) -> Array:
    """By stepwise selection in normal equations. `scatter` divides the chi2 that each one saves."""
    chosen = forced.copy()
    for _ in range(3 * len(right)):
        covariance = np.linalg.inv(matrix[chosen][:, chosen])
        amounts, links = covariance @ right[chosen], matrix[:, chosen]
        # For each constant, the chi2 that it saves if all the other chosen ones are free too.
        information = matrix.diagonal() - dot(links @ covariance, links)
        saved = (right - links @ amounts) ** 2 / information.clip(1) * (information > 1)
        saved[chosen] = amounts**2 / covariance.diagonal()
        saved = np.where(forced, np.inf, saved / scatter)
        worst, best = np.where(chosen, saved, np.inf).argmin(), np.where(chosen, 0, saved).argmax()
        if chosen[worst] and saved[worst] < _SIGNIFICANT**2:
            chosen[worst] = False
        elif not chosen[best] and saved[best] > _SIGNIFICANT**2:
            chosen[best] = True
        else:
            break
    return chosen


def _normal_equations(
    measured: LinearModel, variances: Array, moves: Array, start: Array
) -> _Equations:
    """For the change from `start`, linearised at `moves`."""
    model, usual = model_after(measured, moves), usual_moves(measured.layers)
    tracks, across = model.tracks, model.reference.across
    solution, own = model.solve_with(variances), model.layers[tracks.layer]
    # The hits' own errors must not enter the derivatives, or weak modes would seem measured.
    on_track = tracks.points - (solution.residual[..., None] * across).sum(axis=0)
    lever = on_track - moved(own["centre"], tracks.layer, model.layers, moves)
    motions = np.stack([own["u"], own["v"], np.cross(own["normal"], lever)], -2)
    free = _measured_constants(measured, on_track)
    slopes = dot(across[..., None, :], motions) * (usual * free)[tracks.layer]
    slopes *= tracks.real[..., None]
    columns = np.broadcast_to(3 * tracks.layer[..., None] + np.arange(3), slopes.shape)
    # Before they are aligned all tracks fit badly, so outliers are judged against the others.
    scale = max(1.0, float(np.median(solution.chi2 / solution.ndf)))
    weight = solution.weight(scale)[:, None]
    matrix = normal_matrix(slopes, columns, solution.precision * weight[..., None], moves.size)
    of_tracks = np.zeros((len(tracks), *moves.shape))  # their parts of the gradient
    weights = (slopes * (solution.weighted_residual * weight)[..., None]).sum(axis=0)
    np.add.at(of_tracks, (np.arange(len(tracks))[:, None], tracks.layer), weights)
    right = matrix @ ((moves - start) / usual).ravel() - of_tracks.sum(axis=0).ravel()
    # The track model is worse in some places, as where a solenoid's field falls off.
    scatter = (of_tracks**2).sum(axis=0).ravel() / matrix.diagonal().clip(1e-12)
    return _Equations(matrix, right, scale, scatter.clip(scale), free.ravel())


def _measured_constants(model: LinearModel, on_track: Array) -> Array:
    """For each layer, whether its hits can show a shift along u and v, and a turn.

    The hits of a strip sensor lie at the strips' middle wherever the track passes. Their mean
    residual along the strips says only where the beam is, and turning them mends nothing.
    """
    tracks, free = model.tracks, np.ones((len(model.layers), 3), bool)
    for k in np.flatnonzero(model.layers["kind"] == PLANE):
        if (own := tracks.real & (tracks.layer == k)).any():
            axes = np.column_stack([model.layers[k]["u"], model.layers[k]["v"]])
            hit, track = (points[own] @ axes for points in (tracks.points, on_track))
            free[k, :2] = hit.std(axis=0) >= 0.5 * track.std(axis=0)
            free[k, 2] = free[k, :2].all()
    return free


def _beam_errors(model: LinearModel, variances: Array, source: Source) -> Array:
    """Each track's two angles to the stated beam, and its two distances from the source."""
    assert source.direction is not None
    beam, centre = unit(np.array(source.direction)), np.array(source.centre)
    sideways = np.column_stack(plane_axes(source.direction)[:2])
    place, heading = passing(model, variances, centre, beam)
    return np.c_[heading @ sideways, (place - centre) @ sideways]


def misses_source(measured: LinearModel, variances: Array, moves: Array, source: Source) -> bool:
    """Whether the beam is off its stated direction or narrow source by more than its own width."""
    if source.direction is None:
        return False
    return is_off_source(_beam_errors(model_after(measured, moves), variances, source), source)


def is_off_source(errors: Array, source: Source) -> bool:
    """`errors` has each track's two angles to the stated beam and two distances from its source."""
    middle, width = centre_and_width(errors)
    return bool((abs(middle) > width)[: 4 if _is_narrow(source, width) else 2].any())


def _is_narrow(source: Source, width: Array) -> bool:
    return any(source.spread) and width[2:].max() < _NARROW


def towards_source(
    measured: LinearModel, variances: Array, step: AlignmentStep, source: Source
) -> Array:
    """Spend the weak modes on giving the beam its stated direction and, if narrow, its place.

    A finder's windows were learned for that beam. No track fits any better or worse for this.
    What would take planes far out of place is left undone: the beam has then truly moved.
    """
    if source.direction is None:
        return step.moves
    usual = usual_moves(measured.layers)

    def errors(amounts: Array) -> Array:
        model = model_after(measured, step.moves + (step.weak @ amounts).reshape(-1, 3) * usual)
        return _beam_errors(model, variances, source)

    best = restoring_amounts(errors, step.weak.shape[1], source)
    return step.moves + (step.weak @ best).reshape(-1, 3) * usual


def restoring_amounts(errors: Callable[[Array], Array], n_modes: int, source: Source) -> Array:
    """Of each weak mode, in usual units, that make the `errors` of `is_off_source` least."""
    trials, best = np.eye(n_modes), np.zeros(n_modes)
    now = errors(best)
    slopes = np.moveaxis(np.array([errors(trial) - now for trial in trials]), 0, -1)
    middle, width = centre_and_width(now)
    weight = (abs(now - middle) <= 3 * width) / (width + 1e-7) ** 2
    for used in (2, 4) if _is_narrow(source, width) else (2,):
        weighted = slopes[:, :used] * weight[:, :used, None]
        matrix = np.tensordot(weighted, slopes[:, :used], ((0, 1), (0, 1))) + trials
        amounts = -np.linalg.solve(matrix, np.tensordot(now[:, :used], weighted))
        best = amounts if np.linalg.norm(amounts) < _PLAUSIBLE else best
    return best
