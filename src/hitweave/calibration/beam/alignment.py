"""Place planes or modules in all six degrees of freedom, by one global least-squares fit.

A plane that faces the beam shows its tilt only in second order, as a change of scale. The tracks'
chi2 is therefore expanded in the nine numbers of a linear map of each plane, in which it is
quadratic, and that expansion is minimised over the six constants. A weak prior about the starting
constants decides the modes that tracks cannot see.
"""

from typing import NamedTuple

import numpy as np

from hitweave.calibration.alignment import MOST_CONSTANTS, normal_matrix, significant_constants
from hitweave.calibration.beam.model import StackModel
from hitweave.calibration.linear_fit import dot
from hitweave.detectors.alignment import HEIGHT, SHIFT_U, SHIFT_V, TILT_U, TILT_V, TURN, rotations
from hitweave.events.collection import Array

_USUAL = np.array([0.5, 0.5, 0.01, 1.0, 0.03, 0.03])  # mm and radians, in the constants' order
IN_PLANE = np.isin(np.arange(6), (SHIFT_U, SHIFT_V, TURN))
_WEAK = 0.25  # a mode whose error is more than this fraction of the usual move
_MOST_ANGLE = 0.5  # radians
_STEPS, _SETTLED = 40, 1e-3  # of the minimisation; the gain in chi2 that ends it


class Expansion(NamedTuple):
    """chi2 changes by 2 gradient @ d + d @ matrix @ d, as the maps change by d from `maps`."""

    maps: Array
    gradient: Array
    matrix: Array
    measured: Array  # for each element, the constants that its hits can show


def expansion(
    model: StackModel, variances: Array, element: Array, layers: Array, constants: Array
) -> Expansion:
    """`element` is that of each of the model's hits, and `layers` has each element's layer."""
    frame, maps = model.stack.frame, _maps(constants)
    axes = np.stack([layers[name] @ frame.T for name in ("u", "v", "normal")], 1)[element]
    centre = (layers["centre"] @ frame.T)[element]

    def on_sensor(points: Array) -> Array:
        local = np.einsum("thij,thj->thi", axes, points - centre) - maps[element, :, 0]
        return np.einsum("thi,thik->thk", local, maps[element, :, 1:])

    # The hits' own errors must not enter the derivatives, or weak modes would seem measured.
    place = on_sensor(model.at_hits[0])
    rows = model.rows.reshape(len(model), -1, 2, 3) @ axes.mT
    levers = np.concatenate([np.ones_like(place[..., :1]), place], -1)
    slopes = (rows[..., None] * levers[:, :, None, None]).reshape(len(model), -1, 9)
    columns = 9 * np.repeat(element, 2, axis=1)[..., None] + np.arange(9)
    solution = model.solve(variances)[0]
    scale = max(1.0, float(np.median(solution.chi2 / solution.ndf)))
    weight = solution.weight(scale)[:, None] / scale
    matrix = normal_matrix(slopes, columns, solution.precision * weight[..., None], maps.size)
    parts = slopes * (solution.weighted_residual * weight)[..., None]
    gradient = np.bincount(columns.ravel(), parts.ravel(), maps.size)
    points = model.real & (model.hits["n_rows"] == 2)
    shown = _measured(
        element[points], on_sensor(model.hits["origin"])[points], place[points], len(maps)
    )
    return Expansion(maps, gradient, matrix, shown)


def _measured(element: Array, hit: Array, track: Array, n_elements: int) -> Array:
    """Strips that are given as points lie at their middles, so they move only across themselves."""
    shown = np.ones((n_elements, 6), bool)
    for k in np.flatnonzero(np.bincount(element) > 1):
        follows = hit[element == k].std(axis=0) >= 0.5 * track[element == k].std(axis=0)
        shown[k], shown[k, :2] = follows.all(), follows
    return shown


def _maps(constants: Array) -> Array:
    """For each element, the matrix from (1, u, v) to a hit's place, in the layer's own axes."""
    shift = constants[:, [SHIFT_U, SHIFT_V, HEIGHT], None]
    return np.concatenate([shift, rotations(constants)[:, :, :2]], -1)


def minimise(chi2: Expansion, constants: Array, start: Array, free: Array) -> Array:
    """Newton's method from `constants`. Those that are not `free` stay."""
    free = free & chi2.measured
    for _ in range(_STEPS):
        matrix, gradient = _equations(chi2, constants, start)
        on, step = free.ravel(), np.zeros(constants.size)
        step[on] = -np.linalg.solve(matrix[on][:, on], gradient[on])
        before, change = _value(chi2, constants, start), step.reshape(-1, 6) * _USUAL
        for _ in range(12):
            trial, change = constants + change, change / 2
            angles = abs(trial[:, [TURN, TILT_U, TILT_V]]).max()
            if (gain := before - _value(chi2, trial, start)) > 0 and angles < _MOST_ANGLE:
                break
        else:
            break
        constants = trial
        if gain < _SETTLED:
            break
    return constants


def in_all_constants(chi2: Expansion, constants: Array, start: Array, free: Array) -> Array:
    """The minimum with tilts, which a search from no tilt would never find."""
    tilts = free & chi2.measured & np.isin(np.arange(6), (TILT_U, TILT_V))
    kicked = np.where(tilts & (abs(constants) < 0.1 * _USUAL), _USUAL, constants)
    constants = minimise(chi2, kicked, start, free)
    for k in np.flatnonzero(tilts.any(axis=1)):  # only a spread of angles tells the sign
        other = constants.copy()
        other[k, tilts[k]] *= -1
        if _value(chi2, other, start) < _value(chi2, constants, start):
            constants = other
    return minimise(chi2, constants, start, free)


def only_necessary(
    chi2: Expansion, constants: Array, start: Array, free: Array
) -> tuple[Array, bool]:
    """Only significant constants leave `start`, and whether these are few.

    If most shifts and turns are, no plane can be taken to be in place, and they all move.
    """
    fixed, free = ~free, free & chi2.measured
    on, flat = free.ravel(), (free & IN_PLANE)[free]
    matrix = _equations(chi2, constants, start)[0][on][:, on]
    right = matrix @ ((constants - start) / _USUAL)[free]
    # In second order, a tilt saves a quarter of the chi2 that its linear term promises.
    scatter = np.broadcast_to(np.where(np.arange(6) >= TILT_U, 4.0, 1.0), free.shape)[free]
    chosen = significant_constants(matrix, right, scatter, np.zeros_like(flat))
    constrained = (np.linalg.eigvalsh(matrix[flat][:, flat]) > _WEAK**-2).sum()
    if not (few := bool((chosen & flat).sum() <= MOST_CONSTANTS * constrained)):
        chosen = significant_constants(matrix, right, scatter, flat)
    moved = np.zeros_like(free)
    moved[free] = chosen
    constants = minimise(chi2, np.where(moved | fixed, constants, start), start, moved)
    # A few chance tracks would otherwise decide the weak modes, such as the twist about a beam.
    weak = weak_modes(chi2, constants, moved)
    amounts = np.tensordot(weak / _USUAL, (constants - start) / _USUAL, 2)
    return constants - np.tensordot(amounts, weak, 1), few


def weak_modes(chi2: Expansion, constants: Array, free: Array) -> Array:
    """Usual changes of the `free` shifts and turns that tracks hardly see, along the first axis."""
    on = (free & chi2.measured & IN_PLANE).ravel()
    information, modes = np.linalg.eigh(_equations(chi2, constants, constants)[0][on][:, on])
    weak = np.eye(constants.size)[:, on] @ modes[:, information < _WEAK**-2]
    return weak.T.reshape(-1, *constants.shape) * _USUAL


def _value(chi2: Expansion, constants: Array, start: Array) -> float:
    change = (_maps(constants) - chi2.maps).ravel()
    prior = (((constants - start) / _USUAL) ** 2).sum()
    return float(change @ (2 * chi2.gradient + chi2.matrix @ change) + prior)


def _equations(chi2: Expansion, constants: Array, start: Array) -> tuple[Array, Array]:
    """Half the second and the first derivatives of `_value`, for constants in usual units."""
    n, maps, nudges = len(constants), _maps(constants), 1e-3 * np.diag(_USUAL)
    up, down = (np.stack([_maps(constants + s * d) for d in nudges], -1) for s in (1, -1))
    slopes = ((up - down) / 2e-3).reshape(n, 9, 6)
    bends = ((up + down - 2 * maps[..., None]) / 1e-6).reshape(n, 9, 6)
    force = (chi2.gradient + chi2.matrix @ (maps - chi2.maps).ravel()).reshape(n, 1, 9)
    half = np.einsum("rbj,bjk->rbk", chi2.matrix.reshape(9 * n, n, 9), slopes)
    matrix = (slopes.mT @ half.reshape(n, 9, 6 * n)).reshape(6 * n, 6 * n)
    matrix += np.diag(1 + (dot(force, bends.mT).clip(0) * ~IN_PLANE).ravel())
    return matrix, (dot(force, slopes.mT) + (constants - start) / _USUAL).ravel()
