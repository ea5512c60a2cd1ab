"""Align a stack of planes that has a description. Planes under test follow the others."""

import numpy as np

from hitweave.calibration.beam import adjust
from hitweave.calibration.beam.adjust import Fit
from hitweave.calibration.beam.sample import (
    Sample,
    described,
    variances_of,
    with_alignment,
    with_layers,
)
from hitweave.calibration.linear_fit import centre_and_width
from hitweave.detectors.alignment import HEIGHT, SHIFT_U, SHIFT_V, constants_of, with_constants
from hitweave.detectors.calibration import Alignment
from hitweave.detectors.detector import Detector
from hitweave.errors import InputError
from hitweave.events.collection import Array
from hitweave.events.events import Events

_NARROW, _PLAUSIBLE = 1.0, 3.0  # mm: a source's size; a move that only restores the beam
TOO_FEW_TRACKS = (
    "Alignment finds too few tracks: the layers may be far out of place, or their hits from"
    " different events, or the field or the resolutions wrong."
)


def no_track_through(layer: int) -> InputError:
    return InputError(
        f"Alignment finds hardly any track through layer {layer} (counted from 0): it may be far"
        " out of place, or its hits from other events."
    )


def aligned_stack(events: Events, detector: Detector) -> tuple[Alignment, ...]:
    """The detector's own alignment, if no constant has to change."""
    whole = Sample.of(events)
    if len(whole) < 3 * adjust.FEWEST_TRACKS:
        raise InputError(TOO_FEW_TRACKS)
    given = adjust.with_all_entries(detector, whole)
    entries = given.calibration.alignment
    tested = np.array([layer.under_test for layer in detector.description.layers])
    start, is_tested = constants_of(entries), tested[[entry.layer for entry in entries]]

    sample = whole.on_layers(~tested)
    fit = adjust.first_fit(sample, [given], may_turn_round=False)
    fit = fit and adjust.converged(fit, sample, start, ~is_tested, may_turn_round=False)
    if fit is None or not adjust.is_more_than_chance(fit):
        raise InputError(TOO_FEW_TRACKS)
    if (lost := adjust.lost_elements(fit)).any():
        raise no_track_through(entries[lost.argmax()].layer)
    fit = _towards_source(*adjust.in_six_constants(fit, start, ~is_tested), given)
    if tested.any():
        fit = _with_tested(fit, whole, given, is_tested)
    unchanged = with_constants(entries, start) == fit.entries
    return detector.calibration.alignment if unchanged else fit.entries


def _with_tested(fit: Fit, whole: Sample, given: Detector, free: Array) -> Fit:
    """Their hits join the tracks here, but move no other plane."""
    detector, start = (
        adjust.with_fitted_errors(fit, False, rounds=3).detector,
        constants_of(fit.entries),
    )
    tested = np.array([[layer.under_test] for layer in given.description.layers])
    fitted, own = (
        np.column_stack([d.layers["sigma_u"], d.layers["sigma_v"]]) for d in (detector, given)
    )
    detector = with_layers(detector, resolution=np.where(tested, own, fitted))
    part = whole.first(len(whole) * len(fit.sample.events) / len(whole.events))
    with_them = adjust.with_lost_elements(Fit(detector, part, part.tracks(detector)), free)
    found = adjust.converged(with_them, whole, start, free, may_turn_round=False) or with_them
    free = free & ~adjust.lost_elements(found)  # a sensor that does not work stays where it was
    found = found.moved_to(np.where(free[:, None], constants_of(found.entries), start))
    return adjust.in_six_constants(found, start, free)[0] if free.any() else fit


def _towards_source(fit: Fit, few: bool, given: Detector) -> Fit:
    """Shear the planes so that the beam has its stated direction and, if narrow, its place.

    A trained model's windows were learned for that beam. No track fits any better or worse for
    this. If only few planes had to move, it is done only for a beam that is off by its own width.
    """
    source, constants = given.description.source, constants_of(fit.entries)
    if source.direction is None or np.array_equal(
        constants, constants_of(given.calibration.alignment)
    ):
        return fit
    model = fit._replace(detector=described(fit.detector, source=source)).model()
    frame, layers = model.stack.frame, given.layers[[entry.layer for entry in fit.entries]]
    centre, w = frame @ source.centre, layers["centre"] @ frame[2]
    # A field may reach only as far as the planes do, so tracks go back as they enter the first.
    back = centre[2] - model.stack.planes["centre"][0, 2]
    slopes = model.parameters[:, 2:4]
    middle, width = centre_and_width(
        np.c_[slopes, model.parameters[:, :2] + back * slopes - centre[:2]]
    )
    is_narrow = any(source.spread) and width[2:].max() < _NARROW and not len(model.stack.bend)
    if len(model.stack.bend) or (few and (abs(middle) <= width)[: 4 if is_narrow else 2].all()):
        return fit
    steps = -np.outer(w - w.mean(), middle[:2])
    pointed = -middle[2:] - np.outer(w - centre[2], middle[:2])
    steps = pointed if is_narrow and abs(pointed).max() < _PLAUSIBLE else steps
    if abs(steps).max() < _PLAUSIBLE:  # otherwise the beam has truly moved
        for column, axis in ((SHIFT_U, "u"), (SHIFT_V, "v"), (HEIGHT, "normal")):
            constants[:, column] += np.vecdot(steps @ frame[:2], layers[axis])
    return fit.moved_to(constants)


def gains(events: Events, detector: Detector, new: tuple[Alignment, ...]) -> Array:
    """How much better each track fits. Either alignment finds tracks, so neither is favoured."""
    sample, both = Sample.of(events), (detector, with_alignment(detector, new))
    found = [np.zeros(0)]
    for tracks in (sample.tracks(one) for one in both if len(sample)):
        if tracks.n_found:
            old, now = (sample.model(one, tracks).solve(variances_of(one))[0] for one in both)
            found.append(old.loss() - now.loss())
    return np.concatenate(found)
