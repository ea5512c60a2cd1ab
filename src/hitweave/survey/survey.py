"""From labelled points to a detector's description."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import tomli_w

from hitweave.detectors.calibration import Calibration
from hitweave.detectors.description import Description, FieldProfile, Layer
from hitweave.detectors.layers import BARREL
from hitweave.errors import InputError
from hitweave.events.collection import Array
from hitweave.events.events import Events
from hitweave.fitting.chains import Chains, Model
from hitweave.survey.bending import field_axis, field_profile, quiet_axis
from hitweave.survey.errors import first_guess, fit_variances, radiation_lengths
from hitweave.survey.shapes import in_order, layer_of, noise_beyond, rates, records
from hitweave.survey.sheets import Z_AXIS, Sheet, find_sheets
from hitweave.survey.source import find_source
from hitweave.survey.trails import FEWEST_TRACKS, Trails, trails_of

_MOST_TRACKS, _EACH_LAYER = 1200, 60  # in the likelihood
_LONGEST_TURN = 1.5  # radians; softer tracks lose too much energy


class Survey(NamedTuple):
    description: Description
    calibration: Calibration  # its alignment is empty unless planes are plainly out of place


def survey(events: Events, field: float | None, name: str) -> Survey:
    """`field` is in tesla. None stands for 0, if the tracks are straight."""
    if field is not None and not math.isfinite(field):
        raise InputError(f"The field is in tesla, and cannot be {field}.")
    trails, loose = trails_of(events)
    sheets = in_order(find_sheets(trails), trails)
    layer = np.full(len(trails.track), -1)
    for k, sheet in enumerate(sheets):
        layer[sheet.rows] = k
    layers = records([layer_of(sheet, trails.points) for sheet in sheets])
    chains = _sample(trails.chains(layer), len(layers))
    axis, tesla = _field(chains, layers, field)

    model = Model.of(chains, layers, axis, tesla)
    turn = abs(model.reference.curvature[:, 0]) * np.ptp(model.reference.arc, axis=1)
    chains = chains.take(turn <= max(_LONGEST_TURN, np.median(turn)))
    model = Model.of(chains, layers, axis, tesla)
    variances = fit_variances(model, first_guess(model, len(layers)))
    if tesla and not sheets[0].polar:
        model, variances = _with_profile(model, variances)
    source = find_source(model, variances)

    if tesla and _are_discs(sheets, trails, axis, np.array(source.centre)):
        sheets = [replace(sheet, polar=True) for sheet in sheets]
        layers = records([layer_of(sheet, trails.points) for sheet in sheets])
        model = replace(model, layers=layers)
        variances = fit_variances(model, variances)
    described = [
        layer_of(sheet, trails.points, more)
        for sheet, more in zip(sheets, noise_beyond(layers, loose), strict=True)
    ]
    z, scale = model.profile.tolist()
    description = Description(
        name=name,
        field=(tesla * axis + 0.0).round(6).tolist(),
        field_profile=FieldProfile(z=z, scale=scale),
        layers=_with_response(described, variances, *rates(trails, layer, layers)),
        source=source,
    )
    return Survey(description, Calibration(name="nominal"))


def to_toml(description: Description) -> str:
    return tomli_w.dumps(description.model_dump(exclude_defaults=True))


def _sample(chains: Chains, n_layers: int) -> Chains:
    """The tracks are in random order: the first, and more for layers that few cross."""
    if len(chains) < FEWEST_TRACKS:
        raise InputError(
            f"There are too few tracks to work out the detector: {len(chains)} cross three"
            f" surfaces, and it takes {FEWEST_TRACKS}."
        )
    crosses = np.zeros((len(chains), n_layers), bool)
    crosses[np.arange(len(chains))[:, None], chains.layer] = True
    needed = (crosses & (crosses.cumsum(axis=0) <= _EACH_LAYER)).any(axis=1)
    return chains.take(needed | (np.cumsum(~needed) <= _MOST_TRACKS - needed.sum()))


def _field(chains: Chains, layers: Array, field: float | None) -> tuple[Array, float]:
    axis, bends = field_axis(chains, layers)
    if bends and not field:
        raise InputError(
            "The tracks bend, so give the strength of the field in tesla with --field"
            + ("." if field is None else ", which cannot be 0.")
        )
    if (layers["kind"] == BARREL).any():
        if bends and axis[2] < 0.99:
            raise InputError("The tracks bend about another axis than the barrels' own, z.")
        return Z_AXIS, field or 0.0
    return (axis, field) if field else (quiet_axis(chains), 0.0)


def _with_profile(model: Model, variances: Array) -> tuple[Model, Array]:
    """The field's shape along z, if a uniform one fits plainly worse."""
    if (abs(model.layers["normal"][:, 2]) < 0.5).any() or len(model.layers) < 4:
        return model, variances
    shaped, errors = model, variances
    for _ in range(2):
        profile = field_profile(shaped, errors)
        shaped = replace(model, profile=profile)
        errors = fit_variances(shaped, first_guess(shaped, len(errors)))
    fit = shaped.solve_with(errors)
    worse = model.solve_with(errors, fit.likely_curvature).chi2 - fit.chi2
    return (shaped, errors) if np.median(worse) > 0.3 else (model, variances)


def _are_discs(sheets: list[Sheet], trails: Trails, axis: Array, source: Array) -> bool:
    """Planes across a solenoid's axis, with the source on it."""
    facing = all(not s.polar and s.normal is not None and s.normal[2] == 1 for s in sheets)
    inner = np.quantile(np.hypot(*trails.points.T[:2]), 0.02)
    return facing and axis[2] == 1 and np.hypot(*source[:2]) < 0.2 * inner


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
