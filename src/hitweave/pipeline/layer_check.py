"""Refuse hits whose layers are not where the description has them.

Noise between the layers and hits on a sensor that was left out of the description are no fault.
A layer is out of place if a dense sheet of hits lies beside it that it should have had,
or if one shift of all hits would put the stray ones on layers.
"""

import numpy as np

from hitweave.detectors.detector import Detector
from hitweave.detectors.layers import BARREL, DISC, PLANE, axes_at, height_and_t, nearest_layer
from hitweave.errors import InputError
from hitweave.events.collection import Array
from hitweave.events.events import Events
from hitweave.events.hit_kinds import bare_points
from hitweave.jit.kernel import kernel

_LEAST_STRAY = 0.03  # the fraction of hits on no layer that is worth a closer look
_LEAST_IN_SHEET = 20  # hits
_REACH = 100.0  # mm from a layer, in which its sheet is sought
_MARGIN = 1.0  # mm on each side of a layer's depth
_SIDE_BANDS = 3  # widths of a sheet on each side of it, which show the level of noise
_CONTRAST = 5.0  # of a sheet's density over that of its side bands
_EMPTY = 1 / 3  # a layer's hits over a usual layer's and its sheet's, if that lies apart
_SPILLED = 4.0  # its hits over its sheet's, if that is the part of it beyond its depth
_SAMPLE, _ITERATIONS = 2000, 6  # hits and rounds of the fit for a common shift
_GAIN = 3.0  # by which that shift must divide the number of stray hits


def check_layers(events: Events, detector: Detector) -> None:
    hits, layers = bare_points(events.hits), detector.layers
    if not len(layers) or detector.reduced:
        return
    stray = np.flatnonzero(hits["layer"] < 0)
    if len(stray) < max(_LEAST_IN_SHEET, _LEAST_STRAY * len(hits)):
        return
    points = np.array([hits[axis] for axis in "xyz"])
    where = f"{events.source}, from event {events.event_id[0]}"
    if shift := _common_shift(points[:, :: len(hits) // _SAMPLE + 1].copy(), layers):
        raise InputError(
            f"{where}: the hits lie {shift} from the layers of the detector '{detector.name}',"
            " so move them back, or describe the detector where it stands."
        )
    on_layer = np.bincount(hits["layer"] + 1, minlength=len(layers) + 1)[1:]
    sheets = _sheets(points.take(stray, axis=1), layers, on_layer)
    if sum(count for count, _, _ in sheets) >= _LEAST_STRAY * len(hits):
        _, k, height = max(sheets)
        raise InputError(
            f"{where}: the hits are not those of the detector '{detector.name}', as they miss"
            f" {len(sheets)} of its layers ({_place(layers[k], k)} by {abs(height):.1f} mm), so"
            " name their own with -d."
        )


def _sheets(stray: Array, layers: Array, on_layer: Array) -> list[tuple[int, int, float]]:
    """For each layer that is out of place: its sheet's hits, its number and the sheet's height."""
    nearest, heights, _ = _over_nearest(stray, layers)
    usual, sheets = on_layer.sum() / max(np.count_nonzero(on_layer), 1), []
    for k in np.flatnonzero(np.bincount(nearest + 1)[1:] >= _LEAST_IN_SHEET).tolist():
        own, width = np.sort(heights[nearest == k]), 2 * (layers["half_depth"][k] + _MARGIN)
        ends = np.searchsorted(own, own + width)
        first = int(np.argmax(ends - np.arange(len(own))))
        count, height = int(ends[first] - first), float(np.median(own[first : ends[first]]))
        around = np.count_nonzero(np.abs(own - height) < (_SIDE_BANDS + 0.5) * width) - count
        is_sheet = count >= max(_LEAST_IN_SHEET, _CONTRAST * around / _SIDE_BANDS)
        least = _SPILLED * count if abs(height) < width else _EMPTY * min(count, usual)
        if is_sheet and on_layer[k] <= least:
            sheets.append((count, k, height))
    return sheets


def _common_shift(points: Array, layers: Array) -> str | None:
    """In words, the shift that would put most of the stray points on layers, if there is one."""

    def n_stray(shift: Array) -> int:
        return int((nearest_layer(layers, *(points - shift[:, None])) < 0).sum())

    nearest, heights, normals = _over_nearest(points, layers)
    heights, normals = heights[nearest >= 0], normals[nearest >= 0]
    # Modules are staggered within a layer's depth, and the fit must not settle on one side.
    depths = 2 * layers["half_depth"][nearest[nearest >= 0]]
    shift: Array = np.zeros(3)
    for _ in range(_ITERATIONS):  # of a fit with Cauchy's weights, which noise does not pull
        residuals = heights - normals @ shift
        scale = max(np.median(np.abs(residuals)) if len(heights) else 0, _MARGIN)
        weights = 1 / np.hypot(1, residuals / (scale + 2 * depths))
        shift = np.linalg.lstsq(normals * weights[:, None], heights * weights, rcond=1e-2)[0]
    if n_stray(np.zeros(3)) <= max(_GAIN * n_stray(shift), _LEAST_IN_SHEET):
        return None
    parts = zip("xyz", shift, np.abs(shift) > np.abs(shift).max() / 4, strict=True)
    return " and ".join(f"about {mm:+.0f} mm along {axis}" for axis, mm, large in parts if large)


def _over_nearest(points: Array, layers: Array) -> tuple[Array, Array, Array]:
    """Each point's nearest layer within reach or -1, its height over it, and the normal there."""
    deep = layers.copy()
    deep["half_depth"] = _REACH
    nearest = nearest_layer(deep, *points)
    return nearest, *_heights(layers, nearest, *points)


@kernel
def _heights(layers: Array, nearest: Array, x: Array, y: Array, z: Array) -> tuple[Array, Array]:
    heights, normals = np.full(len(x), np.nan), np.full((len(x), 3), np.nan)
    for i in range(len(x)):
        if nearest[i] >= 0:
            layer = layers[nearest[i]]
            heights[i] = height_and_t(layer, x[i], y[i], z[i])[0]
            normals[i, 0], normals[i, 1], normals[i, 2] = axes_at(layer, x[i], y[i])[2]
    return heights, normals


def _place(layer: Array, number: int) -> str:
    return {
        BARREL: f"the barrel of radius {layer['radius']:g} mm",
        DISC: f"the disc at z = {layer['centre'][2]:g} mm",
        PLANE: f"plane {number} (counted from 0)",
    }[int(layer["kind"])]
