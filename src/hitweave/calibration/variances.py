"""Each layer's resolution and material, by maximum likelihood."""

import numpy as np
from scipy.sparse import bsr_array, csr_array

from hitweave.calibration.linear_fit import LinearModel, Solution
from hitweave.events.collection import Array
from hitweave.physics.matrices import vecmat

_LEAST = np.log([1e-6, 1e-6, 1e-7])  # 1 um, so that unsmeared hits have errors too
_MOST = np.log([1e4, 1e4, 3.0])
_ALIKE = 0.7  # the usual difference between layers, in the logarithm of a variance
_TAILS = np.array([1, 1, 30])  # of those differences: strips and pixels differ a hundredfold
_ROUNDS = 25


def first_guess(model: LinearModel, n_layers: int) -> Array:
    """Errors and material that each explain about half of the scatter."""
    plain = model.plain()
    scatter = np.median(1e-6 * plain.chi2 / plain.ndf) + 1e-6
    kinks = model.kink_variance(plain.likely_curvature) * (model.levers[1, :, -1] / 4) ** 2
    guess = np.log([scatter / 2, scatter / 2, scatter / (np.median(kinks.sum(axis=1)) + 1e-12)])
    return np.tile(np.exp(guess.clip(_LEAST, _MOST)), (n_layers, 1))


def fit_variances(model: LinearModel, start: Array, rounds: int = _ROUNDS) -> Array:
    """Rows of the variances along u and v and the effective material, by Fisher's scoring.

    Layers keep the common value unless their tracks say otherwise. Where tracks give only an
    upper limit, as for resolution under much scattering, the result lies near that limit.
    """
    logs, n = np.log(start), len(start)
    curvature = model.rough_curvature
    for round_ in range(rounds):
        solution = model.solve_with(np.exp(logs), curvature)
        score, information = _score(model, solution, np.exp(logs), curvature)
        curvature = solution.likely_curvature
        apart = logs - np.median(logs, axis=0)
        stiffness = (_TAILS + 1) / (_TAILS * _ALIKE**2 + apart**2) * (1e3 if round_ < 3 else 1)
        for k, own in enumerate(stiffness.T):
            tie = np.diag(own) - np.outer(own, own) / own.sum()
            information[k::3, k::3] += tie + 0.3 / n**2
            score[k::3] += 0.5 / n - tie @ logs[:, k]
        # With three planes in a field, nothing else tells one of the two resolutions.
        sign = np.tile([1, -1, 0], n) / n
        unlike = sign @ logs.ravel()
        information += np.outer(sign, sign) * 2 / (1 + unlike**2)
        score -= sign * unlike * 2 / (1 + unlike**2)
        held = ((logs <= _LEAST).ravel() & (score < 0)) | ((logs >= _MOST).ravel() & (score > 0))
        step = np.linalg.solve(information + np.diag(0.05 + 1e9 * held), score).reshape(n, 3)
        before, logs = logs, (logs + step.clip(-1.5, 1.5)).clip(_LEAST, _MOST)
        if round_ >= 3 and abs(logs - before).max() < 0.05:
            break
    return np.exp(logs)


def effective_material(thickness: Array) -> Array:
    """With Highland's logarithm, which the Kalman fit applies to radiation lengths."""
    return thickness * (1 + 0.038 * np.log(thickness.clip(1e-5))) ** 2


def radiation_lengths(effective: Array) -> Array:
    thickness = effective
    for _ in range(4):
        thickness = thickness * effective / effective_material(thickness)
    return thickness


def _score(
    model: LinearModel, solution: Solution, variances: Array, curvature: Array
) -> tuple[Array, Array]:
    """The gradient and the information, for the logarithms of the variances."""
    layer, real = model.tracks.layer, model.tracks.real
    own, slots = variances[layer] * real[..., None], layer.shape[1]
    # Each hit's error and each kink is one independent cause of offsets.
    causes = np.concatenate([np.broadcast_to(np.eye(slots), model.levers.shape), model.levers], -1)
    overlap = (causes.swapaxes(-1, -2) @ solution.precision @ causes).reshape(-1, *[2 * slots] * 2)
    seen = (vecmat(solution.weighted_residual, causes) ** 2 * solution.weight()[:, None]).ravel()
    weights = np.zeros((2, len(layer), 2, slots, 3))
    weights[:, :, 0, :, :2] = model.projections**2 * own[..., :2]
    weights[:, :, 1, :, 2] = model.kink_variance(curvature) * own[..., 2]
    columns = np.broadcast_to(3 * layer[:, None, :, None] + np.arange(3), weights.shape)
    spread = csr_array(
        (weights.ravel(), columns.ravel(), np.arange(0, weights.size + 1, 3)),
        shape=(len(seen), variances.size),
    )
    spread.eliminate_zeros()
    blocks = bsr_array((overlap**2, np.arange(len(overlap)), np.arange(len(overlap) + 1)))
    score = spread.T @ (seen - np.einsum("tii->ti", overlap).ravel()) / 2
    return score, (spread.T @ (blocks.tocsr() @ spread)).toarray() / 2
