"""From labelled points to a detector's description."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from hitweave.calibration.alignment import align, model_after
from hitweave.calibration.linear_fit import NO_PROFILE, LinearModel, PaddedTracks, ReferenceHelix
from hitweave.calibration.survey.bending import field_axis, field_profile, quiet_axis
from hitweave.calibration.survey.magnet import along_beam, scaled_field
from hitweave.calibration.survey.shapes import in_order, layer_of, noise_beyond, rates, records
from hitweave.calibration.survey.sheets import Z_AXIS, Sheet, find_sheets
from hitweave.calibration.survey.solenoid import with_profile
from hitweave.calibration.survey.solenoid_model import SolenoidModel
from hitweave.calibration.survey.source import find_source
from hitweave.calibration.survey.true_tracks import (
    FEWEST_TRACKS,
    TrueTracks,
    meeting_point,
    true_tracks_of,
)
from hitweave.calibration.variances import first_guess, fit_variances, radiation_lengths
from hitweave.detectors.alignment import alignment_of, moved
from hitweave.detectors.calibration import Calibration
from hitweave.detectors.description import Description, FieldProfile, Layer
from hitweave.detectors.layers import BARREL, PLANE, is_stack
from hitweave.errors import InputError
from hitweave.events.collection import Array
from hitweave.events.events import Events

_MOST_TRACKS, _EACH_LAYER = 1200, 60  # in the likelihood
_PLAIN, _FURTHEST, _MOST_TURN = 8.0, 1.5, 0.3  # misalignment: standard deviations, mm, radians
_MANY_LAYERS, _COARSE, _THICK = 20, 5.0, 0.3  # a count; mm; radiation lengths
_VERY_MANY_LAYERS, _VERY_COARSE = 60, 15.0
_LONGEST_TURN = 1.5  # radians; softer tracks lose too much energy


class Survey(NamedTuple):
    description: Description
    calibration: Calibration  # its alignment is empty unless planes are plainly out of place


def survey(events: Events, field: float | None, name: str, integral: float | None = None) -> Survey:
    """`field` is in tesla. None stands for 0, if the tracks are straight.

    `integral` is the field's from the first plane to the last, in T m.
    """
    if integral is not None and not (field and 0 < integral < math.inf):
        raise InputError("--field-integral is a positive number of T m, and needs --field too.")
    if field is not None and not math.isfinite(field):
        raise InputError(f"The field is in tesla, and cannot be {field}.")
    true_tracks, loose = true_tracks_of(events)
    sheets = in_order(find_sheets(true_tracks), true_tracks)
    layer = np.full(len(true_tracks.track), -1)
    for k, sheet in enumerate(sheets):
        layer[sheet.rows] = k
    layers = records([layer_of(sheet, true_tracks.points) for sheet in sheets])
    steady = np.where(_steady(true_tracks, sheets[0].polar)[true_tracks.track], layer, -1)
    tracks = true_tracks.padded(steady)
    sample = _sample(tracks, len(layers))
    tracks, momenta = tracks.take(sample), true_tracks.padded_truth(steady)[sample, 0]
    axis, tesla = _field(tracks, layers, field)

    ref = ReferenceHelix.of(tracks, axis, tesla != 0)
    if tesla and axis[2] == 1 and _are_discs(sheets, tracks.points[:, 0], ref.tangent[:, 0]):
        sheets = [replace(sheet, polar=True) for sheet in sheets]
        layers = records([layer_of(sheet, true_tracks.points) for sheet in sheets])
    described = [
        layer_of(sheet, true_tracks.points, more)
        for sheet, more in zip(sheets, noise_beyond(layers, loose), strict=True)
    ]

    turn = abs(ref.curvature[:, 0]) * np.ptp(ref.arc, axis=1)
    stiff = turn <= max(_LONGEST_TURN, np.median(turn))
    tracks, momenta = tracks.take(stiff), momenta[stiff]
    model, moves = _in_place(LinearModel.of(tracks, records(described), axis, tesla))
    variances = fit_variances(model, first_guess(model, len(layers)))
    if tesla and axis[2] == 1 and not is_stack(model.layers):
        model, variances = with_profile(model, variances, momenta)
    elif tesla and (profile := _profile(model, variances)).size:
        model, moves = _in_place(LinearModel.of(tracks, model.layers, axis, tesla, profile))
        variances = fit_variances(model, first_guess(model, len(layers)))
    scale_known = True
    if tesla:
        known, truth = true_tracks.with_momentum(steady)
        known = replace(known, points=moved(known.points, known.layer, model.layers, moves))
        scaled, scale_known = scaled_field(model, variances, known, truth, integral)
        if scaled is not model:
            model, variances = scaled, fit_variances(scaled, first_guess(scaled, len(layers)))
    z, scale = model.profile.tolist()
    centre = model.centre.tolist() if isinstance(model, SolenoidModel) else (0.0, 0.0)
    description = Description(
        name=name,
        field=(model.tesla * axis + 0.0).round(6).tolist(),
        field_profile=FieldProfile(z=z, scale=scale, axis=centre, integral_known=scale_known),
        layers=_with_response(described, variances, *rates(true_tracks, steady, layers)),
        source=find_source(model, variances),
    )
    _require_sense(description)
    alignment = alignment_of(moves) if moves.any() else ()
    return Survey(description, Calibration(name="nominal", alignment=alignment))


def _require_sense(description: Description) -> None:
    """Many thick layers with errors of centimetres fit any hits, and describe no detector."""
    layers = records(list(description.layers))
    coarser = float(np.median(np.maximum(layers["sigma_u"], layers["sigma_v"])))
    are_pieces = (layers["kind"] == PLANE).mean() > 0.5
    is_vague = coarser > _COARSE and (are_pieces or np.median(layers["radiation_lengths"]) > _THICK)
    # A fit to such layers may or may not blame their material, as rounding decides.
    is_vague |= coarser > _VERY_COARSE and len(layers) > _VERY_MANY_LAYERS
    if is_vague and len(layers) > _MANY_LAYERS and not is_stack(layers):
        raise InputError(
            f"The survey makes no sense: it takes {len(layers)} layers with resolutions of about"
            f" {coarser:.0f} mm. If some hits are strips or wires, give them a `kind` and axes, and"
            " reconstruct them without training."
        )


def _steady(true_tracks: TrueTracks, polar: bool) -> Array:
    """The tracks that neither zigzag nor curl back, whose hits are surely in order."""
    points, before, (first, last) = true_tracks.points, true_tracks.neighbours[0], true_tracks.ends
    path = np.bincount(true_tracks.track, np.linalg.norm(points - points[before], axis=1))
    steady = path < 1.2 * np.linalg.norm(points[last] - points[first], axis=1)
    if steady.mean() < 0.15:
        raise InputError(
            "The labels do not mark tracks: most particles' hits lie on no line or arc."
        )
    radius = np.hypot(*points.T[:2])
    outward = np.bincount(true_tracks.track, radius < 0.97 * radius[before]) == 0
    return steady & outward if polar and outward.mean() > 0.2 else steady


def _sample(tracks: PaddedTracks, n_layers: int) -> Array:
    """The tracks are in random order: the first, and more for layers that few cross."""
    if len(tracks) < FEWEST_TRACKS:
        raise InputError(
            f"There are too few tracks to work out the detector: {len(tracks)} cross three"
            f" surfaces, and it takes {FEWEST_TRACKS}."
        )
    crosses = np.zeros((len(tracks), n_layers), bool)
    crosses[np.arange(len(tracks))[:, None], tracks.layer] = True
    needed = (crosses & (crosses.cumsum(axis=0) <= _EACH_LAYER)).any(axis=1)
    return needed | (np.cumsum(~needed) <= _MOST_TRACKS - needed.sum())


def _field(tracks: PaddedTracks, layers: Array, field: float | None) -> tuple[Array, float]:
    # Planes that are a little out of place must not pass for a field.
    straight, moves = _in_place(LinearModel.of(tracks, layers, quiet_axis(tracks), 0.0))
    trusted = field == 0 or abs(moves).max() < _FURTHEST
    axis, bends = field_axis(straight.tracks if trusted else tracks, layers)
    if bends and not field:
        raise InputError(
            "The tracks bend, so give the strength of the field in tesla with --field"
            + ("." if field is None else ", which cannot be 0.")
        )
    if (layers["kind"] == BARREL).any():
        if bends and axis[2] < 0.99:
            raise InputError("The tracks bend about another axis than the barrels' own, z.")
        return Z_AXIS, field or 0.0
    return (axis, field) if field else (quiet_axis(tracks), 0.0)


def _in_place(measured: LinearModel) -> tuple[LinearModel, Array]:
    """The model with its planes aligned, if they plainly need it, and their moves."""
    still = np.zeros((len(measured.layers), 3))
    if (measured.layers["kind"] == BARREL).any():
        return measured, still
    model, moves = measured, still
    for _ in range(3):
        variances = fit_variances(model, first_guess(model, len(moves)), rounds=3)
        moves, significance, _ = align(measured, variances, moves, still)
        if significance < _PLAIN or abs(moves[:, 2]).max() > _MOST_TURN:
            return measured, still
        model = model_after(measured, moves)
    return model, moves


def _profile(model: LinearModel, variances: Array) -> Array:
    """The field's shape along z, if a uniform one fits plainly worse."""
    layers, stack = model.layers, along_beam(model)
    if stack is None or len(layers) < 4:
        return NO_PROFILE
    shaped = stack
    for _ in range(2):
        shaped = replace(stack, profile=field_profile(shaped, variances))
        variances = fit_variances(shaped, first_guess(shaped, len(layers)), rounds=8)
    fit = shaped.solve_with(variances)
    if np.median(stack.solve_with(variances, fit.likely_curvature).chi2 - fit.chi2) <= 0.3:
        return NO_PROFILE
    if stack is not model:
        raise InputError(
            "The field changes along the beam, which must then run along z: swap the coordinates."
        )
    return shaped.profile


def _are_discs(sheets: list[Sheet], start: Array, heading: Array) -> bool:
    """Whether planes face z, and tracks spread from a place on that axis."""
    facing = all(not s.polar and s.normal is not None and s.normal[2] == 1 for s in sheets)
    source, radius = meeting_point(start, heading), np.median(np.hypot(*start.T[:2]))
    residual = np.median(np.linalg.norm(np.cross(start - source, heading), axis=1))
    return facing and np.hypot(*source[:2]) < 0.05 * radius and residual < 0.5 * radius


def _with_response(
    layers: list[Layer], variances: Array, efficiency: Array, overlap: Array
) -> tuple[Layer, ...]:
    def short(value: float) -> float:
        return float(f"{value:.3g}")

    material = radiation_lengths(variances[:, 2])
    return tuple(
        layer.model_copy(
            update={
                "resolution": tuple(map(short, np.sqrt(variances[k, :2]))),
                "radiation_lengths": short(material[k]),
                "efficiency": round(float(efficiency[k]), 3),
                "overlap": round(float(overlap[k]), 3),
            }
        )
        for k, layer in enumerate(layers)
    )
