"""A plain helix through each group of hits, and the path along a helix for the fit to start on.

The helix knows no material, and takes each drift distance as that of a fast track from the origin.
"""

import math

import numpy as np

from hitweave.events.collection import Array
from hitweave.fitting.kalman import update
from hitweave.fitting.paths import helix_of, keep_helix
from hitweave.fitting.triplet import through_points
from hitweave.jit.kernel import Record, inline, inner, kernel
from hitweave.physics.helix import (
    Helix,
    advance,
    arc_terms,
    arc_to_point,
    curvature,
    shifted,
    turned_round,
)
from hitweave.physics.units import BENDING
from hitweave.propagation.matrices import Vector, added, dot, scaled, set_diagonal

# A hit lies at `x + z * slope_x` and `y + z * slope_y`. A point has no slopes and no `drift`.
PLACE = np.dtype([(k, "f4") for k in ("x", "y", "z", "slope_x", "slope_y", "drift", "on_wire")])
FITTED = np.dtype(
    [
        ("first", "f8", 7),  # the helix at the end that is nearer the origin
        ("sigmas", "f8", 5),  # of its local parameters
        ("length", "f8"),  # across the field, to the other end
    ]
)
PASSED = np.dtype([("helix", "f8", 7), ("arc", "f8"), ("left", "f8"), ("miss", "f8")])

# mm. The errors shrink from round to round, so that each wire's side is chosen late.
_SIGMAS = (40.0, 15.0, 6.0, 4.0, 3.0, 2.2, 1.6, 1.2, 0.9, 0.7, 0.5, 0.4, 0.3, 0.3)
_SCATTER = 0.15  # mm GeV: what scattering and energy loss add to them
_NEAR = 1.5  # mm, from a stiff helix to a hit that is on it
_OUTLIER = 9.0  # the chi2 at which a hit has half its weight
_PRIOR = (100.0**2, 500.0**2, 1.0, 1.0, 4.0**2)  # variances about the first guess
_TYPICAL_DIP = 0.3  # tan(lambda)
_CIRCLE_SPAN = 150.0  # mm: over less, three wires say nothing of the curvature


@kernel
def fit_helices(places: Array, offsets: Array, field: float) -> Array:
    """A group's hits come in order of radius."""
    fits, covariance = np.zeros(len(offsets) - 1, FITTED), np.zeros((5, 5))
    for k in range(len(fits)):
        own, fit = places[offsets[k] : offsets[k + 1]], fits[k]
        helix, moved = _first_guess(own, field), (0.0, 0.0, 0.0, 0.0, 0.0)
        for sigma in _SIGMAS:
            step = _least_squares(helix, own, field, sigma, 0.0, scaled(moved, -1.0), covariance)
            helix, moved = shifted(helix, *step), added(moved, step, 1.0)
        low, high = np.inf, -np.inf
        for i in range(len(own)):
            arc = _approach(helix, own[i], field)[0]
            low, high = min(low, arc), max(high, arc)
        start, end = advance(helix, low, field), advance(helix, high, field)
        if end.x**2 + end.y**2 + end.z**2 < start.x**2 + start.y**2 + start.z**2:
            helix, low, high = turned_round(helix), -high, -low
        _least_squares(helix, own, field, _SIGMAS[-1], low, moved, covariance)
        keep_helix(fit.first, advance(helix, low, field))
        fit.length = high - low
        for p in range(5):
            fit.sigmas[p] = math.sqrt(max(covariance[p, p], 1e-12))
    return fits


@kernel
def pass_hits(helices: Array, middles: Array, places: Array, field: float) -> Array:
    """Where each row's helix passes its hit, within half a turn of the arc in `middles`."""
    passed = np.empty(len(places), PASSED)
    for i in range(len(places)):
        out, middle = passed[i], advance(helix_of(helices[i]), middles[i], field)
        arc, there, left = _approach(middle, places[i], field)
        keep_helix(out.helix, there)
        out.arc, out.left = middles[i] + arc, left
        along = 0.0 if places[i].on_wire else there.z - places[i].z
        out.miss = math.hypot(abs(left) - places[i].drift, along)
    return passed


def near_helix(passed: Array) -> Array:
    """Whether each hit of `pass_hits` lies on its helix, within what scattering explains."""
    return passed["miss"] < np.hypot(_NEAR, 2 * _SCATTER * passed["helix"][:, 6])


def advanced(helices: Array, arcs: Array, field: float) -> Array:
    """Rows of the fields of a `Helix`, each moved along itself."""
    x, y, z, cos, sin, dip, q = helices.T
    turn = -BENDING * field * q * arcs
    chord = (cos + 1j * sin) * np.exp(0.5j * turn) * arcs * np.sinc(turn / (2 * np.pi))
    way = (cos + 1j * sin) * np.exp(1j * turn)
    return np.stack([x + chord.real, y + chord.imag, z + arcs * dip, way.real, way.imag, dip, q], 1)


def arcs_to(helices: Array, x: Array | float, y: Array | float, field: float) -> Array:
    """The arc along each helix to its closest approach to a point, within half a turn."""
    places = np.zeros(len(helices), PLACE)
    places["x"], places["y"] = x, y
    return pass_hits(helices, np.zeros(len(helices)), places, field)["arc"]


@inline
def _point(hit: Record) -> tuple[float, float, float]:
    z = _TYPICAL_DIP * math.hypot(hit.x, hit.y) if hit.on_wire else 1.0 * hit.z
    return hit.x + z * hit.slope_x, hit.y + z * hit.slope_y, z


@inner
def _first_guess(hits: Array, field: float) -> Helix:
    """Half way along the helix through the innermost, the middle and the outermost hit."""
    first, middle, last = _point(hits[0]), _point(hits[len(hits) // 2]), _point(hits[len(hits) - 1])
    chord = math.hypot(last[0] - first[0], last[1] - first[1])
    if hits[0].on_wire and chord < _CIRCLE_SPAN:
        middle = first
    helix = through_points(first, middle, last, field)
    if chord < 1:  # one place, through which a track from the origin is the best guess
        helix = through_points((0.0, 0.0, 0.0), (0.0, 0.0, 0.0), first, field)
        chord = 2 * math.hypot(first[0], first[1])
    return advance(helix, chord / 2, field)


@inner
def _approach(helix: Helix, hit: Record, field: float) -> tuple[float, Helix, float]:
    """The arc to a hit, the helix there, and the distance by which it passes to the left."""
    arc = arc_to_point(helix, 1.0 * hit.x, 1.0 * hit.y, field)
    z = helix.z + arc * helix.tan_lambda
    x, y = hit.x + z * hit.slope_x, hit.y + z * hit.slope_y
    arc = arc_to_point(helix, x, y, field)
    there = advance(helix, arc, field)
    return arc, there, (there.y - y) * there.cos_phi - (there.x - x) * there.sin_phi


@inner
def _least_squares(
    helix: Helix,
    hits: Array,
    field: float,
    sigma: float,
    origin: float,
    step: Vector,
    covariance: Array,
) -> Vector:
    """One Gauss-Newton step in the local parameters at the arc `origin`, from a prior at `step`."""
    set_diagonal(covariance, _PRIOR)
    variance = sigma**2 + (_SCATTER * helix.q_over_pt) ** 2
    for i in range(len(hits)):
        hit = hits[i]
        arc, there, left = _approach(helix, hit, field)
        arc -= origin
        turn = curvature(helix, field) * arc
        sinc, versinc = arc_terms(turn)
        stereo = hit.slope_x * there.sin_phi - hit.slope_y * there.cos_phi
        bend = -BENDING * field * arc * arc * versinc
        row = (1 - turn * turn * versinc, stereo, arc * sinc, stereo * arc, bend)
        side = math.tanh(left * hit.drift / variance)  # its expectation
        along = 0.0 if hit.on_wire else hit.z - there.z
        own = variance + ((abs(left) - hit.drift) ** 2 + along**2) / _OUTLIER
        gain = update(covariance, row, own + hit.drift**2 * (1 - side * side))[0]
        step = added(step, gain, side * hit.drift - left - dot(row, step))
        if not hit.on_wire:
            row = (0.0, 1.0, 0.0, arc, 0.0)
            step = added(step, update(covariance, row, own)[0], along - dot(row, step))
    return step
