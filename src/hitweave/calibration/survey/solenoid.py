"""How a solenoid's field changes along z, from the bending of tracks through barrels and discs.

The profile is a thin coil's, plus a smooth correction. The coil gives the fit a safe start, and
fills in where no track shows the field, as between the two sides of a detector of discs alone.
"""

from dataclasses import dataclass, replace
from itertools import product
from typing import NamedTuple, Self

import numpy as np
from scipy.optimize import minimize

from hitweave.calibration.linear_fit import LinearModel, dot
from hitweave.calibration.survey.solenoid_model import SolenoidModel
from hitweave.calibration.survey.source import find_source
from hitweave.calibration.survey.true_tracks import FEWEST_TRACKS, meeting_point
from hitweave.calibration.variances import fit_variances
from hitweave.events.collection import Array
from hitweave.physics.matrices import matvec, vecmat
from hitweave.physics.units import BENDING

_NODES, _ROUNDS = 41, 6
_CORRECTION, _SMOOTH = 0.1, 0.002  # its usual size, and its usual second difference between nodes
_AXIS_SIGMA = 300.0  # mm: how far off the beam a solenoid's axis may be
_TRUE_SIGMA, _ENERGY_LOSS = 0.005, 0.01  # of a true momentum among the layers: relative, and GeV
_TAILS = 5.0  # degrees of freedom of Student's t
_SIGNIFICANT = 100.0  # the fall of chi2 that a profile needs; noise gives about one for each node
_LEAST_FALL, _LEAST_RISE = 0.02, 0.1  # of the field along a track; energy loss looks like a rise
_FORWARD = 0.95  # the quantile of the tracks that must see that much


def with_profile(
    uniform: LinearModel, variances: Array, momenta: Array
) -> tuple[LinearModel, Array]:
    """The model with a profile whose peak is 1, and its variances, if the tracks plainly need one.

    `momenta` has each track's true momentum, or NaN.
    """
    z = uniform.tracks.points[..., 2]
    middle = meeting_point(uniform.tracks.points[:, 0], uniform.reference.tangent[:, 0])[2]
    nodes = np.linspace(min(z.min(), middle), max(z.max(), middle), _NODES)
    parts = uniform.tracks, uniform.reference, uniform.layers, uniform.axis, uniform.tesla
    flat = SolenoidModel(*parts, np.array([nodes, np.ones(_NODES)]), np.zeros(2))

    bending = _Bending.of(flat, flat.variances(variances, flat.rough_curvature))
    model = _fit(flat, bending, momenta, middle)
    gain = _total_loss(flat, bending, momenta) - _total_loss(model, bending, momenta)
    rise = np.diff(np.interp(z[:, [0, -1]], *model.profile))
    change = np.quantile(np.maximum(rise / _LEAST_RISE, -rise / _LEAST_FALL), _FORWARD)
    if not (gain > _SIGNIFICANT and change > 1):
        return uniform, variances
    for _ in range(3):  # the uniform field's misfit had passed for material
        variances = fit_variances(model, variances, rounds=5)
        model = _refit_from_source(model, variances, momenta, middle)
    model = replace(model, profile=model.profile.round(4), centre=model.centre.round(1))
    return model, fit_variances(model, variances)


def _refit_from_source(
    model: SolenoidModel, variances: Array, momenta: Array, middle: float
) -> SolenoidModel:
    """The source is one more hit: forward tracks may bend most before their first layer."""
    source = find_source(model, variances)
    longer = model.starting_at(np.array(source.centre))
    errors, kinks = longer.variances(variances, model.solve_with(variances).likely_curvature)
    errors[:, :, 0] = longer.reference.across[:, :, 0] ** 2 @ np.square(source.spread) + 1e-6
    fitted = _fit(longer, _Bending.of(longer, (errors, kinks)), momenta, middle)
    return replace(model, profile=fitted.profile, centre=fitted.centre)


class _Curvatures(NamedTuple):
    """What the hits of each track give in one field."""

    value: Array
    information: Array
    chi2: Array


@dataclass(frozen=True)
class _Bending:
    """The tracks in the bending plane, with their positions and directions free."""

    offset: Array
    precision: Array
    ndf: Array

    @classmethod
    def of(cls, model: LinearModel, errors: tuple[Array, Array]) -> Self:
        precision = replace(model, tesla=0.0).solve(*errors).precision[0]
        return cls(model.offset[0], precision, model.tracks.real.sum(axis=1) - 3)

    def fit(self, sagitta: Array) -> _Curvatures:
        weighted = matvec(self.precision, sagitta)
        information = dot(weighted, sagitta).clip(1e-9)
        curvature = dot(weighted, self.offset) / information
        residual = self.offset - curvature[:, None] * sagitta
        chi2 = dot(residual, matvec(self.precision, residual)).clip(0)
        return _Curvatures(curvature, information, chi2)


def _loss(chi2: Array, ndf: Array | int) -> float:
    """Like the sum of chi2, but an outlier counts for little."""
    return float(np.sum((_TAILS + ndf) * np.log1p(chi2 / _TAILS)))


def _coil(model: SolenoidModel, bending: _Bending, middle: float) -> Array:
    """At the nodes, the field of the thin coil around z = `middle` that fits best."""
    shapes, z = model.derivatives()[..., :_NODES], model.profile[0] - middle
    z = z / abs(z).max()

    def scale(logs: Array) -> Array:
        half_length, radius = np.exp(logs)
        ends = half_length + np.array([-z, z])
        field = (ends / np.hypot(ends, radius)).sum(axis=0)
        return field / field.max()

    def loss(logs: Array) -> float:
        return _loss(bending.fit(shapes @ scale(logs)).chi2, bending.ndf)

    start = min(map(np.array, product(np.linspace(-2.5, 1.5, 11), (-3, -2, -1, 0))), key=loss)
    options = {"xatol": 0.01, "fatol": 0.5}
    return scale(minimize(loss, start, (), "Nelder-Mead", bounds=[(-4, 3)] * 2, options=options).x)


def _true_curvatures(model: LinearModel, fitted: Array, momenta: Array) -> tuple[Array, Array]:
    """Those of the true momenta in a field of free strength, and their weights; 0 if unknown."""
    known = np.isfinite(momenta)
    if known.sum() < FEWEST_TRACKS:
        return np.zeros(len(known)), np.zeros(len(known))
    true = np.copysign(BENDING / (momenta * model.reference.cos_dip[:, 0]), fitted)
    true *= np.nanmedian(fitted / true)
    variance = true**2 * (_TRUE_SIGMA**2 + (_ENERGY_LOSS / momenta) ** 2)
    return np.where(known, true, 0.0), np.where(known, 1 / variance, 0.0)


def _pull2(fitted: _Curvatures, true: Array, weight: Array) -> Array:
    return (fitted.value - true) ** 2 * weight / (1 + weight / fitted.information)


def _penalty(correction: Array, usual: float) -> Array:
    """The inverse covariance of the correction and the centre. It allows a few sharp bends."""
    second = np.diff(np.eye(_NODES + 2)[:_NODES], 2, axis=0)
    sizes = np.repeat([_CORRECTION, _AXIS_SIGMA], [_NODES, 2])
    return np.diag(sizes**-2) + second.T / (usual**2 + (second @ correction) ** 2 / 3) @ second


def _total_loss(model: SolenoidModel, bending: _Bending, momenta: Array) -> float:
    fitted = bending.fit(model.sagitta)
    pull2 = _pull2(fitted, *_true_curvatures(model, fitted.value, momenta))
    return _loss(fitted.chi2, bending.ndf) + _loss(pull2, 1)


def _fit(start: SolenoidModel, bending: _Bending, momenta: Array, middle: float) -> SolenoidModel:
    """With the best profile and centre."""
    nodes, coil = start.profile[0], _coil(start, bending, middle)
    model = replace(start, profile=np.array([nodes, coil]))
    true, true_weight = _true_curvatures(model, bending.fit(model.sagitta).value, momenta)
    for round_ in range(_ROUNDS):
        normal, gradient = _normal_equations(model, bending, true, true_weight)
        correction = np.r_[model.profile[1] - coil, model.centre]
        penalty = _penalty(correction, _SMOOTH * max(1, 10 / 3**round_))
        correction += np.linalg.solve(normal + penalty, gradient - penalty @ correction)
        scale = (coil + correction[:_NODES]).clip(0)
        model = replace(model, profile=np.array([nodes, scale]), centre=correction[_NODES:])
    return replace(model, profile=model.profile / [[1], [scale.max()]])


def _normal_equations(
    model: SolenoidModel, bending: _Bending, true: Array, true_weight: Array
) -> tuple[Array, Array]:
    """Of a Gauss-Newton step in the nodes and the centre, with the curvatures eliminated."""
    fitted = bending.fit(model.sagitta)
    weight = (_TAILS + bending.ndf) / (_TAILS + fitted.chi2)
    prior = true_weight * (_TAILS + 1) / (_TAILS + _pull2(fitted, true, true_weight)) / weight
    information = fitted.information + prior
    curvature = fitted.value + (true - fitted.value) * prior / information

    design = model.derivatives() * curvature[:, None, None]
    weighted = bending.precision @ design * weight[:, None, None]
    shared = vecmat(model.sagitta, weighted)
    normal = np.tensordot(design, weighted, ((0, 1), (0, 1)))
    normal -= shared.T / (weight * information) @ shared
    return normal, np.tensordot(bending.offset - curvature[:, None] * model.sagitta, weighted)
