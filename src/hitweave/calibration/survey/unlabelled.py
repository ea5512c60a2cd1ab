"""Learn a detector from its hits alone: find the sure tracks, and make them likeliest."""

from contextlib import suppress
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np

from hitweave.calibration.survey.luminous_region import luminous_region
from hitweave.calibration.survey.survey import survey
from hitweave.calibration.survey.tuning import redescribed, tuned, unknowns, with_measurements
from hitweave.detectors.description import Layer, Region
from hitweave.detectors.detector import Detector
from hitweave.errors import InputError
from hitweave.events.events import Events
from hitweave.events.hit_kinds import bare_points, is_wire
from hitweave.events.sample import first_events
from hitweave.finding.finder import Found
from hitweave.finding.weave.general.finder import GeneralWeave

NAME = "surveyed"
_SAMPLE_HITS, _TUNING_HITS, _GUESSING_HITS = 60_000, 20_000, 4000
_AXIS_HITS = 600  # that decide the field's axis
_CLEARLY_BETTER, _BY_CHANCE = 1.2, 150.0  # a ratio of total scores, and what a few tracks may add
_SURE = 12.0  # the score of a track to learn from
_FEWEST_TRACKS, _MOST_TUNING_TRACKS = 5, 600
_FIRST_ROUNDS, _ENOUGH = slice(2), 0.08  # which serve if they put this share of the hits on tracks
_NARROW = 1.0  # mm, and show a source that lies well within their windows
# A point's errors at first, in mm and per mm from the axis: outer sensors are coarser.
_FIRST_ERRORS, _FIRST_ERRORS_PER_RADIUS = np.array([0.04, 0.04]), np.array([1e-4, 2.5e-3])
_FIRST_RADII = (0.0, 50.0, 100.0, 200.0, 400.0, 800.0, 1e5)
_FAR = 1e5  # mm
_BARRELS = (Region(radius=(0.0, _FAR), z=(-_FAR, _FAR), shape="barrel"),)
# Where the usual guess makes too few tracks sure: for thin sensors, a gas, and three layers, which
# never give a high score. Each has a least score, and a least share of the hits on tracks.
_OTHER_GUESSES: tuple[tuple[dict[str, Any], float, float], ...] = (
    ({"sensor_radiation_lengths": 2e-3}, _SURE, 0.0),
    ({"sensor_radiation_lengths": 4e-4, "point_resolution": 1.0}, _SURE, 0.0),
    ({"sensor_radiation_lengths": 0.01, "point_resolution": 0.04, "regions": _BARRELS}, 4.0, 0.3),
)
_MOST_MATERIAL, _COARSER = 3.0, 3.0  # times the median layer's; times the resolution along v
_THICKEST = 0.05  # a disc's half depth over its width, beyond which it is several unlike ones
_MARGIN, _RELATIVE_MARGIN = 0.5, 0.2  # mm, and per mm of a layer's extent, that its region adds


def survey_tracks(events: Events, detector: Detector) -> Detector | None:
    """None if the hits hold too few sure tracks. `detector` gives the field."""
    (events,) = first_events([events], _SAMPLE_HITS)
    are_bare = len(bare_points(events.hits)) == len(events.hits)
    detector = _with_field_axis(events, detector)
    has_rings = are_bare and not detector.field[:2].any()
    rough = with_measurements(detector, regions=_first_regions()) if has_rings else detector
    tracks, sure = _sure_tracks(events, rough, _SURE), _SURE
    if len(tracks.track_id) < _FEWEST_TRACKS:
        if (other := _other_guess(events, detector)) is None:
            return None
        detector, sure = other
        tracks = _sure_tracks(events, detector, sure)
    detector = _learned(detector, events, tracks, are_bare)
    if are_bare and not detector.description.measurements.regions:
        # With errors that suit them, more tracks are sure, and more of each.
        detector = _learned(detector, events, _sure_tracks(events, detector, sure), are_bare)
    return detector


def _with_field_axis(events: Events, detector: Detector) -> Detector:
    """Turn the field to x or y, if that gives clearly better tracks in the first events."""
    (events,), tesla = first_events([events], _AXIS_HITS), detector.description.field[2]
    if not tesla or detector.calibration.chamber or len(events.hits) > _TUNING_HITS:
        return detector
    trials = [redescribed(detector, field=tuple((tesla * np.eye(3)[k]).tolist())) for k in range(2)]
    scores = [
        sum(own.scores.sum() for own in GeneralWeave(one, least_score=_SURE).tracks(events, one))
        for one in (*trials, detector)
    ]
    best = int(np.argmax(scores[:2]))
    return trials[best] if scores[best] > _CLEARLY_BETTER * scores[2] + _BY_CHANCE else detector


def _other_guess(events: Events, detector: Detector) -> tuple[Detector, float] | None:
    """The first that puts enough hits of the first events on tracks, and their least score."""
    (events,), unknown = first_events([events], _GUESSING_HITS), {*unknowns(events), "regions"}
    for settings, sure, share in _OTHER_GUESSES:
        trial = with_measurements(detector, **{k: settings[k] for k in unknown & set(settings)})
        tracks = GeneralWeave(trial, least_score=sure).find(events, trial)
        if len(tracks.track_id) >= _FEWEST_TRACKS and len(tracks.steps) > share * len(events.hits):
            return trial, sure
    return None


def _learned(detector: Detector, events: Events, tracks: Found, are_bare: bool) -> Detector:
    if len(tracks.track_id) < _FEWEST_TRACKS:
        return detector
    detector = redescribed(detector, name=NAME, source=luminous_region(tracks, detector))
    if are_bare:
        with suppress(InputError):  # the points lie on no simple surfaces, or tracks are few
            return _with_surfaces(detector, events, tracks)
    (events,) = first_events([events], _TUNING_HITS)
    events = events.slice(0, int(np.searchsorted(tracks.offsets, _MOST_TUNING_TRACKS)))
    if detector.calibration.chamber:  # its wires have been learned, and would only cost time
        events = replace(events, hits=events.hits.take(np.flatnonzero(~is_wire(events.hits))))
        tracks = _sure_tracks(events, detector, _SURE)
    return tuned(detector, events, tracks)


def _first_regions() -> tuple[Region, ...]:
    return tuple(
        Region(
            radius=(inner, outer),
            z=(-_FAR, _FAR),
            resolution=(_FIRST_ERRORS + _FIRST_ERRORS_PER_RADIUS * 1.4 * inner).round(3).tolist(),
        )
        for inner, outer in pairwise(_FIRST_RADII)
    )


def _sure_tracks(events: Events, detector: Detector, sure: float) -> Found:
    tracks = GeneralWeave(detector, _FIRST_ROUNDS, sure).find(events, detector)
    is_enough = len(tracks.steps) > _ENOUGH * len(events.hits)
    if not (is_enough and luminous_region(tracks, detector).spread[0] < _NARROW):
        return GeneralWeave(detector, least_score=sure).find(events, detector)
    return tracks


def _with_surfaces(detector: Detector, events: Events, tracks: Found) -> Detector:
    """Take the tracks as labels. A surface becomes a region, so that no hit is left out."""
    labels = tracks.labels(len(events.hits)) + 1
    labelled = replace(events, hits=events.hits.with_columns(particle_id=labels))
    found = survey(labelled, float(detector.nominal_field[2]), NAME).description
    if any(found.field[:2]) or not found.field_profile.integral_known:
        raise InputError("The field is not a solenoid's.")
    material = float(np.median([layer.radiation_lengths for layer in found.layers]))
    layers = [_plausible(layer, material) for layer in found.layers]
    # The first region that holds a hit counts, and a barrel's may reach into the discs.
    regions = [region for layer in layers if (region := _region_of(layer))]
    regions.sort(key=lambda region: region.shape != "disc")
    return with_measurements(
        redescribed(detector, field_profile=found.field_profile),
        regions=(*regions, *_first_regions()),  # for surfaces that the sure tracks missed
        point_resolution=float(np.median([max(layer.resolution) for layer in found.layers])),
        sensor_radiation_lengths=material,
    )


def _plausible(layer: Layer, usual_material: float) -> Layer:
    """A surface of unlike sensors fits no one resolution, and the fit then blames its material."""
    if layer.radiation_lengths <= _MOST_MATERIAL * usual_material:
        return layer
    resolution = (layer.resolution[0], round(_COARSER * layer.resolution[1], 5))
    material = round(_MOST_MATERIAL * usual_material, 6)
    return layer.model_copy(update={"resolution": resolution, "radiation_lengths": material})


def _region_of(layer: Layer) -> Region | None:
    """None for other surfaces than barrels and discs, whose points get their neighbours' plane."""

    def around(middle: float) -> tuple[float, float]:
        return round(middle - layer.depth - _MARGIN, 2), round(middle + layer.depth + _MARGIN, 2)

    def widened(low: float, high: float, least: float) -> tuple[float, float]:
        margin = _RELATIVE_MARGIN * (high - low)
        return round(max(low - margin, least), 1), round(high + margin, 1)

    response: dict[str, Any] = layer.model_dump(include={"resolution", "radiation_lengths"})
    match layer.radius, layer.z, layer.centre:
        case float(radius), (low, high), None:
            return Region(
                radius=around(radius), z=widened(low, high, -_FAR), shape="barrel", **response
            )
        case (low, high), float(z), None if layer.depth < _THICKEST * (high - low):
            return Region(radius=widened(low, high, 0.0), z=around(z), shape="disc", **response)
        case None, None, (_, _, z) if abs(layer.normal[2]) == 1:
            response["resolution"] = (max(layer.resolution),) * 2  # its axes are x and y
            return Region(radius=(0.0, _FAR), z=around(z), shape="disc", **response)
    return None
