"""Planes under test: their hits stay out of every track, which gets its intercept there."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from hitweave.detectors.alignment import aligned
from hitweave.detectors.detector import Detector
from hitweave.events.collection import Array, Collection, offsets_of
from hitweave.events.events import Events
from hitweave.events.indexing import first_of_each, pairs_with, pick
from hitweave.finding.finder import Found
from hitweave.fitting.helix_fit import fit_paths
from hitweave.fitting.measurements import measurements_of
from hitweave.fitting.medium import field_frame
from hitweave.fitting.tracks import to_detector
from hitweave.propagation.medium import Medium

INTERCEPTS = "intercepts"
_VAGUE = 10.0  # mm: the error of a stand-in hit, which tells a fit nothing
_WINDOW = 5.0  # standard deviations, and one pitch more, within which a hit belongs to an intercept


def tested_layers(detector: Detector) -> list[int]:
    return [k for k, layer in enumerate(detector.description.layers) if layer.under_test]


def without_tested_hits(
    reconstruct: Callable[[Events, Array | None], Events],
    events: Events,
    groups: Array | None,
    detector: Detector,
) -> Events:
    """Reconstruct from the other hits, and then give each intercept its nearest hit."""
    if not (layers := tested_layers(detector)):
        return reconstruct(events, groups)
    hits, is_tested = events.hits, np.isin(events.hits["layer"], layers)
    others, tested = np.flatnonzero(~is_tested), hits.take(np.flatnonzero(is_tested))
    done = reconstruct(
        replace(events, hits=hits.take(others)), None if groups is None else groups[others]
    )
    track_id = np.full(len(hits), -1)
    track_id[others] = done.hits["track_id"]
    intercepts = _with_nearest(done.flow[INTERCEPTS], replace(events, hits=tested), detector)
    return replace(done, hits=hits.with_columns(track_id=track_id)).with_flow(intercepts=intercepts)


def intercepts_of(
    found: Found, measurements: Array, detector: Detector, medium: Medium
) -> Collection:
    """For each track and each plane under test, from a fit with one more hit there.

    That hit's unbiased residual and error tell where the others put the track, and how well.
    """
    layers, n_tracks = tested_layers(detector), len(found.track_id)
    parts = [_on_plane(found, measurements, k, detector, medium) for k in layers]
    columns = {
        "track_id": np.repeat(found.track_id, len(layers)),
        "layer": np.tile(layers, n_tracks),
    }
    columns |= {name: np.column_stack([part[name] for part in parts]).ravel() for name in parts[0]}
    return Collection(found.offsets * len(layers), columns)


def _on_plane(
    found: Found, measurements: Array, layer: int, detector: Detector, medium: Medium
) -> dict[str, Array]:
    centre, u, v = _sensor_frame(layer, detector) @ medium.frame.T
    normal, steps = np.cross(u, v), found.steps
    track, n_tracks = Collection(found.step_offsets, {}).group, len(found.track_id)
    point, heading = steps["helix"][:, :3], steps["helix"][:, 3:6]
    with np.errstate(divide="ignore", invalid="ignore"):
        ahead = np.vecdot(centre - point, normal) / np.vecdot(heading, normal)
    ahead = np.where(steps["reached"] & np.isfinite(ahead), ahead, np.nan)
    nearest = first_of_each(track, n_tracks, abs(ahead))
    stand_ins = np.zeros(n_tracks, measurements.dtype)
    stand_ins["origin"] = point[nearest] + ahead[nearest, None] * heading[nearest]
    stand_ins["u"], stand_ins["v"], stand_ins["n_rows"], stand_ins["superlayer"] = u, v, 2, -1
    stand_ins["sigma_u"] = stand_ins["sigma_v"] = _VAGUE
    stand_ins["element"] = stand_ins["depth"] = stand_ins["layer"] = layer

    more = steps[nearest]
    more["hit"], more["trusted"] = len(measurements) + np.arange(n_tracks), True
    places = found.step_offsets[:-1] + np.bincount(track[ahead > 0], minlength=n_tracks)
    longer, offsets = np.insert(steps, places, more), offsets_of(np.diff(found.step_offsets) + 1)
    fitted = fit_paths(longer, offsets, np.concatenate([measurements, stand_ins]), medium)[1]
    fitted = fitted[longer["hit"] >= len(measurements)]
    at = stand_ins["origin"] - fitted["residual"][:, None] * u - fitted["residual_v"][:, None] * v
    return {
        **dict(zip("xyz", to_detector(at, medium.frame), strict=True)),
        "u": np.vecdot(at - centre, u),
        "v": np.vecdot(at - centre, v),
        "sigma_u": np.sqrt((fitted["residual_error"] ** 2 - _VAGUE**2).clip(0)),
        "sigma_v": np.sqrt((fitted["residual_v_error"] ** 2 - _VAGUE**2).clip(0)),
    }


def _sensor_frame(layer: int, detector: Detector) -> Array:
    """Rows of its centre, u and v, where the alignment puts them."""
    record, names = detector.layers[layer], {"": "centre", "u": "u", "v": "v"}
    columns = {
        p + k: record[name][i : i + 1] for p, name in names.items() for i, k in enumerate("xyz")
    }
    moved = aligned(Collection(np.arange(2), columns | {"layer": np.array([layer])}), detector)
    return np.array([[moved[prefix + k][0] for k in "xyz"] for prefix in names])


def _with_nearest(intercepts: Collection, tested: Events, detector: Detector) -> Collection:
    """Residuals are the hit less the intercept, along the hit's own axes."""
    measured, frame = measurements_of(tested, detector), field_frame(detector)
    own, row = pairs_with(tested.hits, intercepts.group)
    same = intercepts["layer"][own] == measured["layer"][row]
    own, row = own[same], row[same]
    hit, layer = measured[row], detector.layers[measured["layer"][row]]
    at = to_detector(np.column_stack([intercepts[axis][own] for axis in "xyz"]), frame.T).T
    residuals, distance = {}, np.zeros(len(own))
    for axis in "uv":
        residuals[axis] = np.vecdot(hit["origin"] - at, hit[axis])
        error = np.hypot(hit[f"sigma_{axis}"], intercepts[f"sigma_{axis}"][own])
        distance = np.hypot(distance, residuals[axis] / (_WINDOW * error + layer[f"pitch_{axis}"]))
    residuals["v"][hit["n_rows"] == 1] = np.nan
    best = first_of_each(own, len(intercepts), distance)
    best[~(pick(distance, best, np.inf) < 1)] = -1
    return intercepts.with_columns(
        hit_id=pick(tested.hits["hit_id"][row], best, -1),
        **{f"residual_{axis}": pick(values, best, np.nan) for axis, values in residuals.items()},
    )
