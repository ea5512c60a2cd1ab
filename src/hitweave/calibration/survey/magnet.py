"""The field's strength and extent, which set the scale of all momenta.

Tracks show only how far they bend. That gives momenta if the planes stand inside the field. If a
magnet stands between them, it takes true momenta or the field integral.
"""

import logging
from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy.optimize import minimize_scalar

from hitweave.calibration.linear_fit import (
    LinearModel,
    PaddedTracks,
    ReferenceHelix,
    centre_and_width,
    residuals_at,
)
from hitweave.calibration.survey.source import find_source
from hitweave.calibration.survey.true_tracks import FEWEST_TRACKS, main_axis
from hitweave.detectors.layers import in_frame, is_stack
from hitweave.errors import InputError
from hitweave.events.collection import Array
from hitweave.physics.angles import unit
from hitweave.physics.field import HIGHEST_FIELD
from hitweave.physics.units import BENDING

_log = logging.getLogger("hitweave")
_AGREEING = 0.005  # a given field that is this near the one from true momenta is kept
_CONFLICT = 0.05  # between a given field integral and true momenta; also the latter's largest error
_ENERGY_LOSS = 0.005  # GeV: how far a true momentum may be from that among the layers
_FLAT = 0.95  # of the greatest strength: the field at three planes in a row that stand inside it
_EDGE = 0.01  # of a magnet's length, over which its field rises
_WORSE = 0.1  # the rise of the mean chi2 at which another field fits worse


def along_beam(model: LinearModel) -> LinearModel | None:
    """The model of a stack of planes, in coordinates in which they face z. None for others."""
    if not is_stack(model.layers):
        return None
    if (model.layers["normal"][:, 2] >= 0.5).all():
        return model
    beam = main_axis(model.layers["normal"])
    across = unit(np.cross(np.eye(3)[2], beam)) if abs(beam[2]) < 0.9 else np.eye(3)[0]
    frame = np.array([across, np.cross(beam, across), beam])
    tracks = replace(model.tracks, points=model.tracks.points @ frame.T)
    return LinearModel.of(tracks, in_frame(model.layers, frame), frame @ model.axis, model.tesla)


def scaled_field(
    model: LinearModel, variances: Array, known: PaddedTracks, truth: Array, integral: float | None
) -> tuple[LinearModel, bool]:
    """The model with the field that gives true momenta, and whether that can be known.

    `truth` has the momentum and charge of each `known` track. `integral` is in T m.
    """
    stack = along_beam(model)
    if integral is not None and stack is None:
        raise InputError("--field-integral is for a stack of planes, which this detector is not.")

    def true_strength(shaped: LinearModel) -> float | None:
        tracks = replace(shaped, tracks=known, reference=ReferenceHelix.of(known, model.axis, True))
        return _true_strength(tracks, variances, truth) if len(known) >= FEWEST_TRACKS else None

    def strength(shaped: LinearModel) -> float | None:
        if integral is None:
            return true_strength(shaped)
        length = _effective_length(along_beam(shaped) or shaped)
        return float(np.copysign(1e3 * integral / length, model.tesla))

    inside = stack is None or _stands_inside(stack, variances)
    if (tesla := strength(model)) is None:
        if stack is not None and inside and model.profile.size:
            model = replace(model, profile=model.profile / [[1], [_at_planes(model).max()]])
        return model, inside
    if not inside and stack is model:
        model = _shortened(model, variances, strength)
        tesla = strength(model) or tesla
    if integral is not None and (true := true_strength(model)):
        if abs(abs(true / tesla) - 1) > _CONFLICT:
            raise InputError(
                f"The true momenta give a field integral of {abs(true / tesla) * integral:.3g} T m,"
                f" but --field-integral is {integral:g}."
            )
        tesla = float(np.copysign(tesla, true))
    if abs(tesla) > HIGHEST_FIELD:
        raise InputError(
            f"The tracks would need a field of {abs(tesla):.3g} T: true momenta must be in GeV,"
            " and a field integral in T m."
        )
    if abs(tesla / model.tesla - 1) < _AGREEING:
        return model, True
    _log.warning(
        "The field is taken as %.4g T, not %g T, to agree with the %s.",
        tesla,
        model.tesla,
        "true momenta" if integral is None else "field integral",
    )
    return replace(model, tesla=tesla), True


def _true_strength(model: LinearModel, variances: Array, truth: Array) -> float | None:
    """The field in which the tracks have their true momenta, if they show it well enough."""
    momentum, charge = truth.T
    per_tesla = BENDING / (momentum * model.reference.cos_dip[:, 0])
    rough = np.median(model.rough_curvature[:, 0] / per_tesla)
    fit = model.solve_with(variances, rough * per_tesla[:, None])
    variance = (fit.likely_curvature**2 - fit.curvature**2)[:, 0] / per_tesla**2
    variance += (rough * _ENERGY_LOSS / momentum) ** 2
    # Seen against the field, a positive charge turns clockwise.
    if_positive = -fit.curvature[:, 0] / per_tesla
    for tesla in (if_positive / charge, np.copysign(if_positive, model.tesla)):
        mean, width = centre_and_width(tesla)  # NaN if charges are not known
        if not width < 0.6 * abs(mean):
            continue
        for _ in range(5):
            weight = 1 / (variance + (tesla - mean) ** 2 / 6)  # outliers count for little
            mean = np.average(tesla, weights=weight)
        error = np.linalg.norm(weight * (tesla - mean)) / weight.sum()
        if error < _CONFLICT * abs(mean):
            return float(mean) if abs(mean - model.tesla) > 4 * error else model.tesla
    return None


def _planes(model: LinearModel) -> Array:
    return np.unique(model.layers["centre"][:, 2].round(1))


def _shape(model: LinearModel) -> tuple[Array, Array]:
    """Evenly spaced z from the first plane to the last, and the field's scale there."""
    planes = _planes(model)
    z = np.linspace(planes[0], planes[-1], 20_000)
    return z, np.interp(z, *model.profile) if model.profile.size else np.ones(len(z))


def _effective_length(model: LinearModel) -> float:
    z, scale = _shape(model)
    return float(np.trapezoid(scale, z))


def _at_planes(model: LinearModel) -> Array:
    """The mean scale about each inner plane, weighted as its sagitta is: all that tracks show."""
    (z, scale), planes = _shape(model), _planes(model)
    weights = np.array([np.interp(z, planes, peak) for peak in np.eye(len(planes))[1:-1]])
    return weights @ scale / weights.sum(axis=1).clip(1e-9)


def _stands_inside(model: LinearModel, variances: Array) -> bool:
    """Whether the tracks show that planes stand where the field has its greatest strength."""
    planes, uniform = _planes(model), not model.profile.size
    if uniform and abs(model.axis[2]) > 0.7:  # a solenoid
        return True
    if len(planes) < 4:
        return False
    if uniform and _reaches_source(model, variances):
        return True
    scale = _at_planes(model)
    if np.convolve(scale > _FLAT * scale.max(), np.ones(3)).max() < 3:
        return False
    return _fits_worse(_magnet(model, variances, np.diff(planes).max() / 3), model, variances)


def _reaches_source(model: LinearModel, variances: Array) -> bool:
    """Whether tracks that bend all the way back meet in a point, which is then one more plane."""
    centre = np.array(find_source(model, variances).centre)
    flight = np.linalg.norm(model.tracks.points[:, 0] - centre, axis=1)
    sagitta = model.solve_with(variances).curvature[:, 0] * flight**2 / 2
    return bool(np.median(abs(residuals_at(model, variances, centre)[0][0] / sagitta)) < 0.3)


def _magnet(model: LinearModel, variances: Array, length: float) -> LinearModel:
    """With a magnet of this length, where it fits best."""
    first, last = _planes(model)[[0, -1]]
    ends = length / 2 * np.array([-1 - _EDGE, -1 + _EDGE, 1 - _EDGE, 1 + _EDGE])

    def placed(centre: float) -> LinearModel:
        return replace(model, profile=np.array([centre + ends, (0, 1, 1, 0)]).round(4))

    def loss(centre: float) -> float:
        return float(placed(centre).solve_with(variances, model.rough_curvature).loss().sum())

    grid = np.linspace(first + length / 2, last - length / 2, 12)
    best = int(np.argmin([loss(centre) for centre in grid]))
    around = grid[np.clip([best - 1, best + 1], 0, len(grid) - 1)]
    return placed(minimize_scalar(loss, bounds=around, options={"xatol": 1e-5 * length}).x)


def _fits_worse(other: LinearModel, model: LinearModel, variances: Array) -> bool:
    losses = [m.solve_with(variances, model.rough_curvature).loss() for m in (other, model)]
    return bool(np.mean(losses[0] - losses[1]) > _WORSE)


def _shortened(
    model: LinearModel, variances: Array, strength: Callable[[LinearModel], float | None]
) -> LinearModel:
    """With one magnet of the given strength, as long as the integral needs, if that fits."""
    short, planes = model, _planes(model)
    for _ in range(2):
        length = _effective_length(short) * abs((strength(short) or model.tesla) / model.tesla)
        if length > 0.9 * np.ptp(planes) or len(planes) < 4:
            return model
        short = _magnet(model, variances, length)
    return model if _fits_worse(short, model, variances) else short
