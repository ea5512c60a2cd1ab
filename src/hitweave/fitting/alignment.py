"""Align layers by one least-squares fit of all tracks, whose own parameters are eliminated.

Tracks cannot show a move that turns them all into other possible tracks: a common shift, shear or
turn, a twist along a parallel beam and, in a field, a common curvature. Such weak modes are left
out, so the result is the least move that fits, as measured in units of `USUAL`.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.sparse import bsr_array, csr_array

from hitweave.detectors.alignment import moved
from hitweave.events.collection import Array
from hitweave.fitting.chains import Model, dot

USUAL = np.array([0.2, 0.2, 0.005])  # shifts along u and v, and the turn
_WEAK = 0.25  # a mode whose error is more than this share of the usual move


class Step(NamedTuple):
    moves: Array  # in all, not since the last step
    significance: float  # of the moves, in standard deviations of their chi-square


def model_after(model: Model, moves: Array) -> Model:
    points = moved(model.chains.points, model.chains.layer, model.layers, moves)
    chains = replace(model.chains, points=points)
    return Model.of(chains, model.layers, model.axis, model.tesla, model.profile)


def align(measured: Model, variances: Array, moves: Array, least: bool = True) -> Step:
    """One Gauss-Newton step from `moves`. Unless `least`, the weak modes stay as they are."""
    model = model_after(measured, moves)
    chains, across = model.chains, model.reference.across
    solution, own = model.solve_with(variances), model.layers[chains.layer]
    # The hits' own errors must not enter the derivatives, or weak modes would seem measured.
    on_track = chains.points - (solution.rest[..., None] * across).sum(axis=0)
    lever = on_track - moved(own["centre"], chains.layer, model.layers, moves)
    motions = np.stack([own["u"], own["v"], np.cross(own["normal"], lever)], -2)
    slopes = dot(across[..., None, :], motions) * USUAL * chains.real[..., None]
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
    strength, modes = strength[strength > _WEAK**-2], modes[:, strength > _WEAK**-2]
    gradient = design.T @ (solution.pull * weight).ravel()
    now = (moves / USUAL).ravel()
    amounts = now @ modes - gradient @ modes / strength
    excess = (amounts**2 @ strength / scale - len(strength)) / np.sqrt(2 * len(strength) + 1)
    kept = 0 if least else now - modes @ (now @ modes)
    return Step((kept + modes @ amounts).reshape(-1, 3) * USUAL, float(excess))


