"""Align a stack of planes that has a description. Planes under test follow the others."""

import numpy as np

from hitweave.calibration.alignment import is_off_source, restoring_amounts
from hitweave.calibration.beam import adjust
from hitweave.calibration.beam.adjust import Fit
from hitweave.calibration.beam.alignment import weak_modes
from hitweave.calibration.beam.sample import (
    Sample,
    described,
    rounded,
    variances_of,
    with_alignment,
    with_layers,
)
from hitweave.detectors.alignment import constants_of, with_constants
from hitweave.detectors.calibration import Alignment
from hitweave.detectors.detector import Detector
from hitweave.errors import InputError
from hitweave.events.collection import Array
from hitweave.events.events import Events
from hitweave.finding.stack.finder import suits

TOO_FEW_TRACKS = (
    "Alignment finds too few tracks: the layers may be far out of place, or their hits from"
    " different events, or the field or the resolutions wrong."
)


def no_track_through(layer: int) -> InputError:
    return InputError(
        f"Alignment finds hardly any track through layer {layer} (counted from 0): it may be far"
        " out of place, turned or mirrored, or its hits from other events."
    )


def aligned_stack(events: Events, detector: Detector) -> tuple[Alignment, ...]:
    """The detector's own alignment, if no constant has to change."""
    fit, start = _fitted(events, detector)
    unchanged = with_constants(fit.entries, start) == fit.entries
    return detector.calibration.alignment if unchanged else fit.entries


def surveyed_stack(events: Events, detector: Detector) -> Detector:
    """With fitted alignment, resolutions, material, efficiencies and beam. The rest stays."""
    if not suits(detector) or {*detector.description.files} - {detector.description.calibration}:
        raise InputError(
            "A survey can start only from a description of planes in a beam, which names no"
            " tables. Leave the description out, or use `hitweave calibrate`."
        )
    fit = adjust.with_fitted_errors(_fitted(events, detector)[0], False, rounds=10)
    found, given = rounded(fit.detector), detector.description.layers
    used = np.bincount(fit.sample.events.hits["layer"][fit.tracks.rows[fit.tracks.real]])
    layers = list(given)
    for k in np.flatnonzero(used >= adjust.FEWEST_TRACKS):
        layers[k] = found.description.layers[k]
    return described(found, layers=tuple(layers))


def _fitted(events: Events, detector: Detector) -> tuple[Fit, Array]:
    """Also the constants that it started from."""
    whole = Sample.of(events, detector.layers)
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
    fit = _towards_source(*adjust.in_six_constants(fit, start, ~is_tested), given, ~is_tested)
    if tested.any():
        fit = _with_tested(fit, whole, given, is_tested)
    return fit, start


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


def _towards_source(fit: Fit, few: bool, given: Detector, free: Array) -> Fit:
    """Spend the weak modes on giving the beam its stated direction and, if narrow, its place.

    A trained model's windows were learned for that beam. No track fits any better or worse for
    this. If only few planes had to move, it is done only for a beam that is off by its own width.
    """
    source, constants = given.description.source, constants_of(fit.entries)
    still = np.array_equal(constants, constants_of(given.calibration.alignment))
    if source.direction is None or still:
        return fit
    stated = fit._replace(detector=described(fit.detector, source=source))
    weak = weak_modes(fit.expansion(), constants, free[:, None])

    def errors(amounts: Array) -> Array:
        model = stated.moved_to(constants + np.tensordot(amounts, weak, 1)).model()
        centre = model.stack.frame @ source.centre
        point, heading, _ = model.state_at(np.full((len(model), 1), centre[2]))
        return np.c_[heading[:, 0, :2], point[:, 0, :2] - centre[:2]]

    if few and not is_off_source(errors(np.zeros(len(weak))), source):
        return fit
    amounts = restoring_amounts(errors, len(weak), source)
    return fit.moved_to(constants + np.tensordot(amounts, weak, 1))


def gains(events: Events, detector: Detector, new: tuple[Alignment, ...]) -> Array:
    """How much better each track fits. Either alignment finds tracks, so neither is favoured."""
    sample, both = Sample.of(events, detector.layers), (detector, with_alignment(detector, new))
    found = [np.zeros(0)]
    for tracks in (sample.tracks(one) for one in both if len(sample)):
        if tracks.n_found:
            old, now = (sample.model(one, tracks).solve(variances_of(one))[0] for one in both)
            found.append(old.loss() - now.loss())
    return np.concatenate(found)
