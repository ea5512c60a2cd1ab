"""From hits with no labels to the description and the alignment of a stack of planes."""

import logging
from dataclasses import replace
from typing import Any

import numpy as np

from hitweave.calibration.beam import adjust
from hitweave.calibration.beam.adjust import Fit
from hitweave.calibration.beam.correlation import measured_direction
from hitweave.calibration.beam.planes import find_planes, surround_a_beam_pipe
from hitweave.calibration.beam.sample import (
    Sample,
    described,
    rounded,
    stack,
    variances_of,
    with_layers,
)
from hitweave.calibration.survey.survey import survey
from hitweave.detectors.alignment import aligned, constants_of
from hitweave.detectors.description import Description, FieldProfile, Source
from hitweave.detectors.detector import Detector, build_detector
from hitweave.errors import InputError
from hitweave.events.collection import Array
from hitweave.events.events import Events
from hitweave.events.hit_kinds import is_line, is_wire
from hitweave.events.order import measured_order
from hitweave.finding.stack.geometry import stack_of
from hitweave.formats.points import layers_of
from hitweave.physics.angles import unit

NAME = "learned"
_FIRST_SIGMA = 0.002  # mm
_FIRST_MATERIAL = {False: 1e-4, True: 5e-3}  # radiation lengths: for 1 GeV, and in a field
_THROUGH = 0.2  # the least fraction of the tracks that go from one end of the stack to the other
_WIDE, _MOST_HITS = 0.05, 0.5  # radians; of the hits, that must be on the tracks of so wide a beam
_PLAINLY_BENT = 6.0  # a sagitta over the planes' own scatter
_UNEVEN = 3.0  # the residuals in the bending plane over those across it
_AS_MUCH = 0.5  # the curvature across the bending plane over that in it
_FEW_SHOWERS = 0.9  # of the hits, that are in other events
_CHANCE_HITS, _FEWEST_ON_TRACKS, _OVER_CHANCE = 4000, 100, 1.3
_log = logging.getLogger("hitweave")


def survey_beam(events: Events, detector: Detector) -> Detector | None:
    """None unless the hits lie on planes that a beam crosses. `detector` gives the field.

    Planes whose hits hold no tracks at all are refused.
    """
    hits = events.hits
    if is_wire(hits).any() or not (found := find_planes(hits)):
        return None
    layers, axis = found
    tesla = float(detector.nominal_field[2])
    if surround_a_beam_pipe(hits, axis, only_if_round=bool(tesla)):
        return None
    source = Source(centre=(layers[0].centre - axis).tolist(), direction=axis.tolist())
    description = Description(name=NAME, field=(0, 0, 0), layers=tuple(layers), source=source)
    calibration = detector.calibration.model_copy(update={"name": NAME, "alignment": ()})
    rough = replace(build_detector(description), calibration=calibration)
    events = replace(events, hits=hits.with_columns(layer=layers_of(hits, rough)))
    sample = Sample.of(events, rough.layers)
    if len(sample) < 3 * adjust.FEWEST_TRACKS or stack_of(rough) is None:
        return None
    rough = adjust.with_all_entries(_with_first_errors(rough, sample, bool(tesla)), sample)
    fields = [tesla * np.eye(3)[k] for k in ((2, 1, 0) if tesla else (2,))]
    trials = [described(rough, field=tuple(field.tolist())) for field in fields]
    fit = _fitted(sample, trials := [trial for trial in trials if stack_of(trial)])
    if fit is None and 0 < len(calm := sample.without_showers()) < _FEW_SHOWERS * len(sample):
        sample, fit = calm, _fitted(calm, trials)
    if fit and tesla and (field := _field_of_sagitta(fit, tesla)) is not None:
        fit = _fitted(sample, [described(rough, field=tuple(field.tolist()))])
    if fit is None:
        _refuse_chance(sample, detector)
        if not tesla and len(sample) > _CHANCE_HITS:
            _log.warning(
                "No beam crosses all the planes, so they are not aligned. If one should, check"
                " whether a plane is mirrored or turned."
            )
        return None
    if _spirals(fit, tesla):
        return None
    for k in np.flatnonzero(adjust.lost_elements(fit)):
        _log.warning("Few hits of plane %d (counted from 0) are on tracks.", fit.entries[k].layer)
    learned = rounded(fit.detector)
    return replace(build_detector(learned.description), calibration=learned.calibration)


def _refuse_chance(sample: Sample, detector: Detector) -> None:
    """The finder of any detector comes next, and unrelated hits of a narrow beam pass its cuts."""
    from hitweave.finding.weave.general.finder import GeneralWeave

    def hits_on_tracks(some: Sample) -> int:
        hits = some.events.hits.with_columns(layer=np.full(len(some), -1, np.int32))
        events = replace(some.events, hits=hits.take(measured_order(hits)))
        return len(GeneralWeave(detector).find(events, detector).steps)

    part = sample.first(_CHANCE_HITS)
    if _FEWEST_ON_TRACKS < hits_on_tracks(part) < _OVER_CHANCE * hits_on_tracks(part.mixed()):
        raise InputError(
            "The hits lie on planes, but line up no better than those of different events do. The"
            " planes may be out of step, or mirrored or turned against each other."
        )


def _with_first_errors(detector: Detector, sample: Sample, has_field: bool) -> Detector:
    """Small ones, but for strips that are given as points."""
    layers, hits = detector.layers, sample.stack_hits(detector)
    errors, planes = sample.least_errors.clip(_FIRST_SIGMA), stack(detector).planes
    for p, plane in enumerate(planes):
        own = hits[(hits["plane"] == p) & (hits["n_rows"] == 2)]
        if (side := measured_direction(own)) is not None:
            along = int(abs((complex(*plane["u"][:2]) / side).real) > 0.7)
            errors[plane["layer"], along] = plane["half_size"][along] / np.sqrt(3)
    material = np.full(len(layers), _FIRST_MATERIAL[has_field])
    return with_layers(detector, resolution=errors, radiation_lengths=material)


def _fitted(sample: Sample, detectors: list[Detector]) -> Fit | None:
    start = constants_of(detectors[0].calibration.alignment)
    free, fit = np.ones(len(start), bool), adjust.first_fit(sample, detectors, may_turn_round=True)
    if fit is None or not _crosses_the_stack(fit, _THROUGH / 2):
        return None
    fit = adjust.converged(fit, sample, start, free, may_turn_round=True)
    if fit is None or not (_crosses_the_stack(fit, _THROUGH) and adjust.is_more_than_chance(fit)):
        return None
    on_tracks = fit.tracks.n_found * fit.tracks.real.sum(axis=1).mean() / len(fit.sample)
    if fit.detector.description.source.divergence > _WIDE and on_tracks < _MOST_HITS:
        return None
    if len(stack(fit.detector).bend) and (magnet := _magnet(fit)):
        shaped = fit._replace(detector=described(fit.detector, **magnet))
        fit = adjust.converged(shaped, sample, start, free, may_turn_round=False) or shaped
    for rounds in (4, 10):
        fit = adjust.with_fitted_errors(adjust.in_six_constants(fit, start, free)[0], False, rounds)
    return fit if stack_of(fit.detector) else None


def _spirals(fit: Fit, tesla: float) -> bool:
    """A wide beam along a solenoid passes for one in a dipole, but bends as much either way."""
    if not len(stack(fit.detector).bend) or stack_of(described(fit.detector, field=(0, 0, tesla))):
        return False
    bent, across = np.median(abs(fit.model().curvatures(variances_of(fit.detector))), axis=1)
    return bool(across > _AS_MUCH * bent)


def _magnet(fit: Fit) -> dict[str, Any]:
    """The field's keys, if the tracks show that it is not uniform. They serve as labels."""
    hits, (rows, real, _, _) = aligned(fit.sample.events.hits, fit.detector), fit.tracks
    labels = np.zeros(len(hits), np.int64)
    labels[rows[real]] = np.nonzero(real)[0] + 1
    points = hits.with_columns(particle_id=labels).take(
        np.flatnonzero((labels > 0) & ~is_line(hits))
    )
    events = replace(fit.sample.events, hits=points.only([*"xyz", "particle_id"]))
    try:
        found = survey(events, float(fit.detector.nominal_field.sum()), NAME).description
    except InputError:  # tracks of strips, or a beam that does not run along z
        return {"field_profile": FieldProfile(integral_known=_bends_evenly(fit))}
    if (
        found.field_profile == FieldProfile()
        or not unit(np.array(found.field)) @ unit(fit.detector.field) > 0.99
    ):
        return {}
    return {"field": found.field, "field_profile": found.field_profile}


def _bends_evenly(fit: Fit) -> bool:
    """A wrong shape of the field shows as far greater errors in the bending plane."""
    model = fit.model()
    solution = model.solve(variances_of(fit.detector))[0]
    bent, straight = (solution.residual[abs(model.rows[..., k]) > 0.9] for k in range(2))
    return not (len(bent) and len(straight)) or np.median(abs(bent)) < _UNEVEN * np.median(
        abs(straight)
    )


def _crosses_the_stack(fit: Fit, fraction: float) -> bool:
    """Tracks from collisions among the planes reach only one end of them."""
    layer = fit.sample.events.hits["layer"]
    order = stack(fit.detector).planes["layer"]
    counts = np.bincount(layer, minlength=len(order))[order]
    order = order[counts > 0.2 * np.median(counts)]
    ends = (order[: min(2, len(order) // 2)], order[-min(2, len(order) // 2) :])
    first, last = (np.isin(layer[fit.tracks.rows], end).any(axis=1) for end in ends)
    return bool((first & last).sum() > fraction * len(fit.tracks.rows))


def _field_of_sagitta(fit: Fit, tesla: float) -> Array | None:
    """A beam of one momentum passes for straight if the planes are moved onto a parabola."""
    own, layers = stack(fit.detector), fit.detector.layers
    if len(own.bend) or len(layers) < 4:
        return None
    moves = constants_of(fit.entries)[: len(layers)]
    steps = moves[:, :1] * layers["u"] + moves[:, 1:2] * layers["v"]
    w = layers["centre"] @ own.frame[2]
    line, parabola = (np.vander((w - w.mean()) / np.ptp(w), n) for n in (2, 3))
    off_line, off_parabola = (steps - d @ np.linalg.lstsq(d, steps)[0] for d in (line, parabola))
    sagitta = np.linalg.norm(off_line - off_parabola, axis=0)
    scatter = np.linalg.norm(off_parabola) / np.sqrt(2 * len(layers) - 6)
    if sagitta.max() < _PLAINLY_BENT * max(scatter, layers["sigma_u"].min()):
        return None
    return tesla * np.eye(3)[abs(np.cross(own.frame[2], np.eye(3)[sagitta.argmax()])).argmax()]
