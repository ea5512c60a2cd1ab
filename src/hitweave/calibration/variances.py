"""Each layer's resolution and material, by maximum likelihood."""

from collections.abc import Callable

import numpy as np

from hitweave.calibration.linear_fit import LinearModel, Solution, normal_matrix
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
    curvature = model.rough_curvature

    def score_at(variances: Array) -> tuple[Array, Array]:
        nonlocal curvature
        solution = model.solve_with(variances, curvature)
        used, curvature = curvature, solution.likely_curvature
        return _score(model, solution, variances, used)

    return likeliest_variances(score_at, start, rounds, tied_rounds=3)


def likeliest_variances(
    score_at: Callable[[Array], tuple[Array, Array]],
    start: Array,
    rounds: int,
    tied_rounds: int = 0,
) -> Array:
    """The same for any model's `score_and_information`. At first, layers may be held together."""
    logs, n = np.log(start).clip(_LEAST, _MOST), len(start)
    for round_ in range(rounds):
        score, information = score_at(np.exp(logs))
        apart = logs - np.median(logs, axis=0)
        stiffness = (
            (_TAILS + 1) / (_TAILS * _ALIKE**2 + apart**2) * (1e3 if round_ < tied_rounds else 1)
        )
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
        if round_ >= tied_rounds and abs(logs - before).max() < 0.05:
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
    weights = np.zeros((2, len(layer), 2, slots, 3))
    weights[:, :, 0, :, :2] = model.projections**2 * own[..., :2]
    weights[:, :, 1, :, 2] = model.kink_variance(curvature) * own[..., 2]
    columns = np.broadcast_to(3 * layer[:, None, :, None] + np.arange(3), weights.shape)
    shape = (2, len(layer), 2 * slots, 3)
    return score_and_information(
        solution, causes, weights.reshape(shape), columns.reshape(shape), variances.size
    )


def score_and_information(
    solution: Solution, causes: Array, weights: Array, columns: Array, size: int
) -> tuple[Array, Array]:
    """Each column of `causes` is an independent cause of a track's offsets.

    Its variance is the sum of its `weights`, each of which is proportional to one fitted variance.
    """
    overlap = causes.mT @ solution.precision @ causes
    seen = vecmat(solution.weighted_residual, causes) ** 2 * solution.weight()[:, None]
    excess = (seen - np.einsum("...ii->...i", overlap))[..., None] * weights
    score = np.bincount(columns.ravel(), excess.ravel(), size) / 2
    return score, normal_matrix(weights, columns, overlap**2, size) / 2
