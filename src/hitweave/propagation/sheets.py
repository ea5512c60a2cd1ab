"""Thin sheets of material, passive or measuring, and an index of those that a step may cross."""

import numpy as np

from hitweave.detectors.detector import Detector
from hitweave.detectors.extent import plane_boxes
from hitweave.detectors.layers import BARREL, DISC
from hitweave.events.collection import Array
from hitweave.jit.kernel import Record, inline
from hitweave.physics.material import CYLINDER, SURFACE, Z_PLANE, crossing, path_factor
from hitweave.physics.vectors import Vector, dot, moved, radius, vector

RECTANGLE = 2  # a kind beside those of SURFACE
SHEET = np.dtype(
    [
        *[(name, "f8", 3) for name in ("centre", "u", "v", "normal")],  # of a rectangle
        *[(name, "f8") for name in ("s_high", "t_high")],  # its half sizes along u and v
        *SURFACE.descr,  # last, or Numba would take a sheet for a subtype of it, with a warning
    ]
)

# An index has a record for every GROUP sheets, each of which is one bit of its masks. For each
# bin of r and of z, they tell which sheets begin in or below it, and which end in or above it.
GROUP, _BINS = 62, 256
INDEX = np.dtype(
    [
        ("first_layer", "i8"),  # the bit that layer 0 has, or would have
        *[(name, "f8", 2) for name in ("low", "per_mm")],
        *[(name, "i8", (2, _BINS)) for name in ("begun", "not_ended")],
    ]
)
_PRIME = 67  # powers of two up to 2**65 all leave different remainders
_BIT_OF_REMAINDER = np.zeros(_PRIME, np.int8)
_BIT_OF_REMAINDER[[pow(2, bit, _PRIME) for bit in range(GROUP)]] = range(GROUP)
GRAZING = 0.05  # the least cosine of incidence that counts


def sheets_of(detector: Detector) -> Array:
    """Its passive surfaces, and then its layers."""
    layers, n_passive = detector.layers, len(detector.surfaces)
    sheets = np.zeros(n_passive + len(layers), SHEET)
    sheets[list(SURFACE.names or ())][:n_passive] = detector.surfaces
    own, barrel = sheets[n_passive:], layers["kind"] == BARREL
    own["kind"] = np.select([barrel, layers["kind"] == DISC], [CYLINDER, Z_PLANE], RECTANGLE)
    own["position"] = np.where(barrel, layers["radius"], layers["centre"][:, 2])
    own["low"], own["high"] = layers["t_low"], layers["t_high"]
    shape = ("centre", "u", "v", "normal", "s_high", "t_high")
    for name in ("radiation_lengths", "electrons", "excitation", *shape):
        own[name] = layers[name]
    return sheets


def index_of(sheets: Array, n_passive: int) -> Array:
    index = np.zeros(-(-len(sheets) // GROUP), INDEX)
    for number, group in enumerate(index):
        own, group["first_layer"] = sheets[number * GROUP :][:GROUP], n_passive - number * GROUP
        bits = (own["radiation_lengths"] + own["electrons"] > 0) * (1 << np.arange(len(own)))
        for axis, ends in enumerate(_ranges(own)):
            finite = ends[np.isfinite(ends)]
            low, per_mm = finite.min(), (_BINS - 3) / max(np.ptp(finite), 1.0)
            group["low"][axis], group["per_mm"][axis] = low - 1.5 / per_mm, per_mm
            first, last = np.floor((ends - group["low"][axis]) * per_mm).clip(0, _BINS - 1)
            bins = np.arange(_BINS)[:, None]
            group["begun"][axis] = (first <= bins) @ bits
            group["not_ended"][axis] = (last >= bins) @ bits
    return index


def _ranges(sheets: Array) -> tuple[Array, Array]:
    """The least and the greatest radius of each sheet, and likewise its z."""
    position, extent = sheets["position"], np.array([sheets["low"], sheets["high"]])
    flared = position + sheets["slope"] * (extent[1] - extent[0]).clip(max=1e9)
    low, high = plane_boxes(sheets)
    nearest, farthest = np.clip(0, low, high), np.maximum(-low, high)
    kinds = [sheets["kind"] == CYLINDER, sheets["kind"] == Z_PLANE]
    radii = np.array([np.hypot(*nearest.T[:2]), np.hypot(*farthest.T[:2])])
    return (
        np.select(kinds, [np.sort([position, flared], axis=0), extent], radii),
        np.select(kinds, [extent, np.array([position, position])], np.array([low, high])[..., 2]),
    )


@inline
def candidates(
    group: Record, start: Vector, end: Vector, margin: float, skipped: tuple[int, int]
) -> int:
    """The bits of the sheets, but for two layers, that may come within `margin` of a chord."""
    r_start, r_end = radius(start), radius(end)
    nearest, fraction = min(r_start, r_end), closest_to_axis(start, end)
    if fraction > 0:
        nearest = radius(moved(start, moved(end, start, -1.0), fraction))
    in_r = _overlapping(group, 0, nearest - margin, max(r_start, r_end) + margin)
    z_low, z_high = min(start[2], end[2]), max(start[2], end[2])
    in_z = _overlapping(group, 1, z_low - margin, z_high + margin)
    return in_r & in_z & ~(_bit_of(group, skipped[0]) | _bit_of(group, skipped[1]))


@inline
def _bit_of(group: Record, layer: int) -> int:
    bit: int = group.first_layer + layer
    return 1 << bit if (layer >= 0) & (bit >= 0) & (bit < GROUP) else 0


@inline
def _overlapping(group: Record, axis: int, low: float, high: float) -> int:
    mask: int = group.begun[axis, _bin(group, axis, high)]
    return mask & int(group.not_ended[axis, _bin(group, axis, low)])


@inline
def _bin(group: Record, axis: int, value: float) -> int:
    place = (value - group.low[axis]) * group.per_mm[axis]
    return int(min(place, _BINS - 1.0)) if place > 0 else 0


@inline
def lowest_bit(mask: int) -> int:
    return int(_BIT_OF_REMAINDER[(mask & -mask) % _PRIME])


@inline
def closest_to_axis(start: Vector, end: Vector) -> float:
    """The fraction of a chord at which it passes the z axis, or 0 if one of its ends is nearest."""
    dx, dy = end[0] - start[0], end[1] - start[1]
    before, after = start[0] * dx + start[1] * dy, end[0] * dx + end[1] * dy
    if before < 0 and after > 0:
        return before / (before - after)
    return 0.0


@inline
def chord_through(sheet: Record, start: Vector, end: Vector, path: float) -> tuple[float, float]:
    """The fraction of a step at which it crosses a sheet, or -1; and the path over thickness."""
    if sheet.kind != RECTANGLE:
        r_start, r_end = radius(start), radius(end)
        fraction = crossing(sheet, r_start, start[2], r_end, end[2])
        if fraction < 0:
            return -1.0, 0.0
        return fraction, path_factor(sheet, (r_end - r_start) / path, (end[2] - start[2]) / path)
    offset, chord = moved(start, vector(sheet.centre), -1.0), moved(end, start, -1.0)
    before, rise = dot(offset, vector(sheet.normal)), dot(chord, vector(sheet.normal))
    if (before < 0) == (before + rise < 0):
        return -1.0, 0.0
    point = moved(offset, chord, -before / rise)
    u, v = dot(point, vector(sheet.u)), dot(point, vector(sheet.v))
    if abs(u) > sheet.s_high or abs(v) > sheet.t_high:
        return -1.0, 0.0
    return -before / rise, 1 / max(abs(rise) / path, GRAZING)
