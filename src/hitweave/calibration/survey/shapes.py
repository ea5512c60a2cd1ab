"""The size of each layer, and how often it gives no hit or two."""

from typing import Any

import numpy as np

from hitweave.calibration.linear_fit import dot
from hitweave.calibration.survey.sheets import Sheet, core_range
from hitweave.calibration.survey.true_tracks import TrueTracks
from hitweave.detectors.description import Layer, plane_axes
from hitweave.detectors.layers import BARREL, LAYER, PLANE
from hitweave.events.collection import Array

_PRIOR_CROSSINGS = 30.0  # crossings' worth of the whole detector's rates in each layer's


def records(layers: list[Layer]) -> Array:
    return np.array([layer.record() for layer in layers], LAYER)


def layer_of(sheet: Sheet, points: Array, more: Array | None = None) -> Layer:
    """The shape that holds a sheet's hits and `more`. Its errors are not known yet."""
    points = points[sheet.rows]
    height = sheet.height(points)
    low, high = core_range(height)
    points = points[(low <= height) & (height <= high)]
    points, middle = points if more is None else np.r_[points, more], (low + high) / 2
    shape: dict[str, Any]
    if sheet.polar:
        start, stop = _span(sheet.along(points))
        shape = {"radius": middle, "z": (start, stop)}
        if sheet.normal is not None:
            shape = {"radius": (max(start, 0.0), stop), "z": middle}
    else:
        assert sheet.normal is not None
        u, v, normal = plane_axes(tuple(sheet.normal))
        spans = np.array([_span(points @ u), _span(points @ v)])
        centre = spans.mean(axis=1) @ (u, v) + middle * normal
        shape = {"centre": centre, "size": np.diff(spans)[:, 0], "normal": normal}
    plain = {k: np.round(v, 8 if k == "normal" else 4).tolist() for k, v in shape.items()}
    return Layer(**plain, depth=round(high - low, 4), resolution=(1, 1), radiation_lengths=0)


def _span(values: Array) -> tuple[float, float]:
    """The last hit falls short of the edge by about one spacing."""
    margin = max(np.ptp(values) / len(values), 0.01)
    return values.min() - margin, values.max() + margin


def place_on(layer: Array, points: Array) -> tuple[Array, Array]:
    """Each point's height over a layer's middle, and how far it is beyond the edge."""
    local, radius = points - layer["centre"], np.hypot(*points.T[:2])
    height, t = local @ layer["normal"], radius
    if layer["kind"] == BARREL:
        height, t = radius - layer["radius"], points[:, 2]
    if layer["kind"] == PLANE:
        beyond = [abs(local @ layer[a]) - layer[b] for a, b in (("u", "s_high"), ("v", "t_high"))]
        return height, np.maximum(*beyond)
    return height, np.maximum(layer["t_low"] - t, t - layer["t_high"])


def noise_beyond(layers: Array, loose: Array) -> list[Array]:
    """For each layer, the noise hits that show it to be larger than the tracks do."""
    height, beyond = np.array([place_on(layer, loose) for layer in layers]).swapaxes(0, 1)
    bands = abs(height) / (1.2 * layers["half_depth"][:, None] + 0.01)
    nearest = np.where(bands < 1, beyond, np.inf).argmin(axis=0)
    free, found = ~((bands < 1) & (beyond <= 0)).any(axis=0), []
    for k in range(len(layers)):
        on = free & (bands[k] < 1) & (nearest == k)
        beside = free & (bands[k] >= 1) & (bands[k] < 3)  # noise that fills the volume is here too
        found.append(loose[on & (on.sum() > 3 + 2 * beside.sum())])
    return found


def rates(true_tracks: TrueTracks, layer: Array, layers: Array) -> tuple[Array, Array]:
    """Efficiency and overlap. A hole counts only between two hits, and so does a hit."""
    track, points, layer = (
        true_tracks.track[layer >= 0],
        true_tracks.points[layer >= 0],
        layer[layer >= 0],
    )
    same_track = np.diff(track) == 0
    again = np.r_[False, same_track & (np.diff(layer) == 0)]
    crossed, own = track[~again], layer[~again]
    between = own[1:-1][crossed[:-2] == crossed[2:]]
    start, end = points[:-1][same_track], points[1:][same_track]
    holes = np.zeros(len(layers))
    for k, record in enumerate(layers):
        a, b = place_on(record, start)[0], place_on(record, end)[0]
        over = (a * b < 0) & (layer[:-1][same_track] != k) & (layer[1:][same_track] != k)
        at = start[over] + (end - start)[over] * (a[over] / (a - b)[over])[:, None]
        holes[k] = (place_on(record, at)[1] < -0.01 * (record["t_high"] - record["t_low"])).sum()
    found, crossings, doubles = (
        np.bincount(which, minlength=len(layers)) for which in (between, own, layer[again])
    )
    efficiency = _pooled_rate(found, found + holes).clip(0.05, 0.995)
    return efficiency, _pooled_rate(doubles, crossings).clip(0, 1)


def _pooled_rate(passed: Array, tried: Array) -> Array:
    return (passed + _PRIOR_CROSSINGS * passed.sum() / max(tried.sum(), 1)) / (
        tried + _PRIOR_CROSSINGS
    )


def in_order(sheets: list[Sheet], true_tracks: TrueTracks) -> list[Sheet]:
    """Barrels from the inside out, then the others along their normal."""

    def place(sheet: Sheet) -> tuple[bool, float, float]:
        points = true_tracks.points[sheet.rows]
        height, reach = np.median(sheet.height(points)), np.median(dot(points, points))
        if sheet.polar:
            return sheet.normal is not None, round(height), reach
        return True, np.median(points @ axis), reach

    axis = max(sheets, key=lambda sheet: len(sheet.rows)).normal
    return sorted(sheets, key=place)
