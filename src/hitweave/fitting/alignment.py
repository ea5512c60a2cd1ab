"""Align layers by one least-squares fit of all tracks, whose own parameters are eliminated.

Tracks cannot show a move that turns them all into other possible tracks: a common shift, shear or
turn, a twist along a parallel beam and, in a field, a common curvature. Such weak modes are left
out, so the result is the least move that fits, as measured in units of a usual one.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.sparse import bsr_array, csr_array

from hitweave.detectors.alignment import moved
from hitweave.detectors.description import Source, plane_axes
from hitweave.detectors.layers import BARREL, PLANE
from hitweave.events.collection import Array
from hitweave.fitting.chains import Model, dot
from hitweave.fitting.origins import centre_and_width, passing
from hitweave.physics.angles import unit

USUAL = np.array([0.2, 0.2, 0.005])  # shifts along u and v, and the turn
_RIM = 1.0  # mm: how far a usual turn moves the rim of a large barrel or disc
_WEAK = 0.25  # a mode whose error is more than this share of the usual move
_NARROW, _PLAUSIBLE = 1.0, 15.0  # a source's size in mm; a move in usual units


class Step(NamedTuple):
    moves: Array  # in all, not since the last step
    significance: float  # of the moves, in standard deviations of their chi-square
    weak: Array  # a column for each weak mode, in units of `usual_moves`


def usual_moves(layers: Array) -> Array:
    """A large ring that turned as far as a small plane may would lose its tracks, and run away."""
    rim = np.where(layers["kind"] == BARREL, layers["radius"], layers["t_high"])
    usual = np.tile(USUAL, (len(layers), 1))
    round_ = layers["kind"] != PLANE
    usual[round_, 2] = np.minimum(USUAL[2], _RIM / rim[round_])
    return usual


def model_after(model: Model, moves: Array) -> Model:
    points = moved(model.chains.points, model.chains.layer, model.layers, moves)
    chains = replace(model.chains, points=points)
    return Model.of(chains, model.layers, model.axis, model.tesla, model.profile)


def align(measured: Model, variances: Array, moves: Array, least: bool = True) -> Step:
    """One Gauss-Newton step from `moves`. Unless `least`, the weak modes stay as they are."""
    model, usual = model_after(measured, moves), usual_moves(measured.layers)
    chains, across = model.chains, model.reference.across
    solution, own = model.solve_with(variances), model.layers[chains.layer]
    # The hits' own errors must not enter the derivatives, or weak modes would seem measured.
    on_track = chains.points - (solution.rest[..., None] * across).sum(axis=0)
    lever = on_track - moved(own["centre"], chains.layer, model.layers, moves)
    motions = np.stack([own["u"], own["v"], np.cross(own["normal"], lever)], -2)
    slopes = dot(across[..., None, :], motions) * usual[chains.layer] * chains.real[..., None]
    columns = np.broadcast_to(3 * chains.layer[..., None] + np.arange(3), slopes.shape)
    design = csr_array(
        (slopes.ravel(), columns.ravel(), np.arange(0, slopes.size + 1, 3)),
        shape=(slopes.size // 3, moves.size),
    )
    # Before they are aligned all tracks fit badly, so outliers are judged against the others.
    scale = max(1.0, float(np.median(solution.chi2 / solution.ndf)))
    weight = replace(solution, chi2=solution.chi2 / scale).weight()[:, None]
    blocks = (solution.precision * weight[..., None]).reshape(-1, *solution.precision.shape[2:])
    precision = bsr_array((blocks, np.arange(len(blocks)), np.arange(len(blocks) + 1))).tocsr()
    strength, modes = np.linalg.eigh((design.T @ (precision @ design)).toarray())
    strong = strength > _WEAK**-2
    strength, modes, weak = strength[strong], modes[:, strong], modes[:, ~strong]
    gradient = design.T @ (solution.pull * weight).ravel()
    now = (moves / usual).ravel()
    amounts = now @ modes - gradient @ modes / strength
    excess = (amounts**2 @ strength / scale - len(strength)) / np.sqrt(2 * len(strength) + 1)
    kept = 0 if least else weak @ (now @ weak)
    return Step((kept + modes @ amounts).reshape(-1, 3) * usual, float(excess), weak)


def towards_source(measured: Model, variances: Array, step: Step, source: Source) -> Array:
    """Spend the weak modes on giving the beam its stated direction and, if narrow, its place.

    A finder's windows were learned for that beam. No track fits any better or worse for this.
    What would take planes far out of place is left undone: the beam has then truly moved.
    """
    if source.direction is None:
        return step.moves
    beam, centre = unit(np.array(source.direction)), np.array(source.centre)
    usual = usual_moves(measured.layers)
    sideways = np.column_stack(plane_axes(source.direction)[:2])

    def errors(amounts: Array) -> Array:
        model = model_after(measured, step.moves + (step.weak @ amounts).reshape(-1, 3) * usual)
        place, heading = passing(model, variances, centre, beam)
        return np.c_[heading @ sideways, (place - centre) @ sideways]

    trials, best = np.eye(step.weak.shape[1]), np.zeros(step.weak.shape[1])
    now = errors(best)
    slopes = np.moveaxis(np.array([errors(trial) - now for trial in trials]), 0, -1)
    middle, width = centre_and_width(now)
    weight = (abs(now - middle) <= 3 * width) / (width + 1e-7) ** 2
    narrow = any(source.spread) and width[2:].max() < _NARROW
    for used in (2, 4) if narrow else (2,):
        weighted = slopes[:, :used] * weight[:, :used, None]
        matrix = np.tensordot(weighted, slopes[:, :used], ((0, 1), (0, 1))) + trials
        amounts = -np.linalg.solve(matrix, np.tensordot(now[:, :used], weighted))
        best = amounts if np.linalg.norm(amounts) < _PLAUSIBLE else best
    return step.moves + (step.weak @ best).reshape(-1, 3) * usual
