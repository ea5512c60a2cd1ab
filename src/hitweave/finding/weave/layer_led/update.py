"""Measurement selection and the Kalman update, for a track state on a layer."""

import math
from typing import NamedTuple

import numpy as np

from hitweave.detectors.layers import BARREL, PLANE, axes_at, height_and_t, s_of
from hitweave.events.collection import Array
from hitweave.finding.sorting import FALLING, make_room
from hitweave.finding.weave.layer_led.index import Index, next_bin, run_of, s_bins, s_gap, t_bin
from hitweave.fitting.kalman import update
from hitweave.jit.kernel import Record, inline
from hitweave.physics.helix import Helix
from hitweave.propagation.matrices import ZERO, Vector, added, dot
from hitweave.propagation.parameters import DIP, PHI, U, Z

MAX_COMPATIBLE = 12  # points kept for one crossing
COMPATIBLE = np.dtype([("point", "i8"), ("gain", "f8"), ("chi2", "f8")])
# Residuals follow Student's law: hard scatters, slow protons and merged clusters make long tails.
_NDF, _MAX_CHI2 = 8.0, 60.0
_TYPICAL_CHI2 = 4  # beyond which the track has probably scattered more than was thought
_WINDOW_SIGMAS, _WINDOW_DEPTHS, _EDGE_SIGMAS = 5.5, 1.2, 2  # depths: a layer's half depths
_MIN_FACING, _MAX_SECANT = 0.05, 12.0  # limits for a track that grazes a layer
_SIZE_SIGMA, _SIZE_FRACTION, _MAX_SHAPE_COST = 0.5, 0.08, 3.0  # cells; of the expected length


class Crossing(NamedTuple):
    """A track at the middle of a layer."""

    helix: Helix
    bend: float
    normal: tuple[float, float, float]  # scaled so that it turns a height into a transverse path
    u_row: tuple[float, float]  # how u on the layer changes with the track's u and z
    v_row: tuple[float, float]
    slide: tuple[float, float]  # how u and v change with the height
    variance: tuple[float, float]  # of a point's u and v
    secant: float  # of the angle to the normal


@inline
def crossing_of(helix: Helix, layer: Record, bend: float) -> Crossing:
    u, v, n = axes_at(layer, helix.x, helix.y)
    c, s, dip = helix.cos_phi, helix.sin_phi, helix.tan_lambda
    facing = n[0] * c + n[1] * s + n[2] * dip
    per_height = 1 / math.copysign(max(abs(facing), _MIN_FACING), facing)
    slide_u = (u[0] * c + u[1] * s + u[2] * dip) * per_height
    slide_v = (v[0] * c + v[1] * s + v[2] * dip) * per_height
    n_left = n[1] * c - n[0] * s
    return Crossing(
        helix,
        bend,
        (n[0] * per_height, n[1] * per_height, n[2] * per_height),
        (u[1] * c - u[0] * s - slide_u * n_left, u[2] - slide_u * n[2]),
        (v[1] * c - v[0] * s - slide_v * n_left, v[2] - slide_v * n[2]),
        (slide_u, slide_v),
        (layer.sigma_u**2, layer.sigma_v**2),
        min(math.sqrt(1 + dip * dip) * abs(per_height), _MAX_SECANT),
    )


@inline
def _residuals(at: Crossing, point: Record, shift: Vector) -> tuple[float, float, float]:
    """A point's residuals in u and v, and the arc to its height in the layer."""
    helix, normal = at.helix, at.normal
    dx, dy, dz = point.x - helix.x, point.y - helix.y, point.z - helix.z
    arc = dx * normal[0] + dy * normal[1] + dz * normal[2]
    left = dy * helix.cos_phi - dx * helix.sin_phi - arc * (0.5 * at.bend * arc + shift[PHI])
    up = dz - helix.tan_lambda * (dx * helix.cos_phi + dy * helix.sin_phi) - arc * shift[DIP]
    left, up = left - shift[U], up - shift[Z]
    return at.u_row[0] * left + at.u_row[1] * up, at.v_row[0] * left + at.v_row[1] * up, arc


@inline
def _point_variances(at: Crossing, scattering: float, arc: float) -> tuple[float, float]:
    """A point's variances. The layer's material may lie anywhere between it and the middle."""
    spread = scattering * arc * arc * (1 + at.helix.tan_lambda**2)
    return (
        at.variance[0] + spread * (1 + at.slide[0] ** 2),
        at.variance[1] + spread * (1 + at.slide[1] ** 2),
    )


@inline
def _predicted_covariance(at: Crossing, c: Array, arc: float) -> tuple[float, float, float]:
    """The covariance of the predicted u and v."""
    uu = c[U, U] + arc * (2 * c[U, PHI] + arc * c[PHI, PHI])
    uz = c[U, Z] + arc * (c[U, DIP] + c[Z, PHI] + arc * c[PHI, DIP])
    zz = c[Z, Z] + arc * (2 * c[Z, DIP] + arc * c[DIP, DIP])
    (a, b), (d, e) = at.u_row, at.v_row
    first, second = a * uu + b * uz, a * uz + b * zz
    return first * a + second * b, first * d + second * e, d * (d * uu + 2 * e * uz) + e * e * zz


@inline
def score_point(
    at: Crossing, point: Record, layer: Record, shift: Vector, covariance: Array, scattering: float
) -> tuple[float, float]:
    """A point's chi2, and the log of how much likelier the track makes it than chance."""
    du, dv, arc = _residuals(at, point, shift)
    uu, uv, vv = _predicted_covariance(at, covariance, arc)
    noise = _point_variances(at, scattering, arc)
    uu, vv = uu + noise[0], vv + noise[1]
    determinant = uu * vv - uv * uv
    chi2 = (du * (du * vv - 2 * dv * uv) + dv * dv * uu) / determinant
    if not 0 <= chi2 < _MAX_CHI2:
        return _MAX_CHI2, -np.inf
    tail = (1 + chi2 * (1 / _NDF)) ** int(_NDF + 2)
    gain = -0.5 * math.log(4 * math.pi**2 * determinant * tail * np.float64(point.density) ** 2)
    return chi2, gain - shape_cost(at, point, layer)


@inline
def shape_cost(at: Crossing, point: Record, layer: Record) -> float:
    """What a cluster loses for being longer or shorter than the track's slope would make it."""
    if point.size_v <= 0 or layer.pitch_v <= 0:
        return 0.0
    cells = 1 + layer.thickness * abs(at.slide[1]) / layer.pitch_v
    beyond = max(abs(point.size_v - cells) - 1, 0.0) / (_SIZE_SIGMA + _SIZE_FRACTION * cells)
    return min(0.5 * beyond * beyond, _MAX_SHAPE_COST)


@inline
def update_state(
    at: Crossing, point: Record, chi2: float, shift: Vector, covariance: Array, scattering: float
) -> Vector:
    """Update the filter, whose state is the crossing's plus `shift`. Gives the new shift."""
    du, dv, arc = _residuals(at, point, shift)
    noise = _point_variances(at, scattering, arc)
    if chi2 > _TYPICAL_CHI2:
        for i in range(5):
            for j in range(5):
                covariance[i, j] *= (_NDF + chi2) * (1 / (_NDF + _TYPICAL_CHI2))
    (a, b), (d, e) = at.u_row, at.v_row
    change = added(ZERO, update(covariance, (a, b, a * arc, b * arc, 0.0), noise[0])[0], du)
    row = (d, e, d * arc, e * arc, 0.0)
    change = added(change, update(covariance, row, noise[1])[0], dv - dot(row, change))
    return added(shift, change, 1.0)


@inline
def compatible_hits(
    at: Crossing,
    k: int,
    layer: Record,
    index: Index,
    covariance: Array,
    scattering: float,
    near: Array,
) -> tuple[int, float]:
    """Fill `near` with the points of layer `k` that fit, best first.

    Gives their number, and how far from the layer's edge the track must be to be surely on it.
    """
    grid, helix = index.grids[k], at.helix
    uu, _, vv = _predicted_covariance(at, covariance, 0.0)
    sigma_u, sigma_v = math.sqrt(uu + at.variance[0]), math.sqrt(vv + at.variance[1])
    slack_u, slack_v = layer.half_depth * abs(at.slide[0]), layer.half_depth * abs(at.slide[1])
    s, t = s_of(layer, helix.x, helix.y, helix.z), height_and_t(layer, helix.x, helix.y, helix.z)[1]
    s_reach = _WINDOW_SIGMAS * sigma_u + _WINDOW_DEPTHS * slack_u
    t_reach = _WINDOW_SIGMAS * sigma_v + _WINDOW_DEPTHS * slack_v
    if layer.kind != PLANE:
        s_reach /= layer.radius if layer.kind == BARREL else t
    s_bin, n_s = s_bins(grid, s - s_reach, s + s_reach)
    first, last, n = t_bin(grid, t - t_reach), t_bin(grid, t + t_reach), 0
    for _ in range(n_s):
        start, stop = run_of(grid, index.starts, s_bin, first, last)
        s_bin = next_bin(grid, s_bin)
        for i in range(start, stop):
            point = index.points[np.uint64(i)]
            if (abs(point.t - t) < t_reach) & (s_gap(grid, point.s, s) < s_reach):
                chi2, gain = score_point(at, point, layer, ZERO, covariance, scattering)
                if not chi2 < _MAX_CHI2:
                    continue
                place = make_room(near, near["gain"], n, gain, FALLING)
                if place < MAX_COMPATIBLE:
                    near[place].point, near[place].gain, near[place].chi2 = i, gain, chi2
                    n = min(n + 1, MAX_COMPATIBLE)
    margin = _EDGE_SIGMAS * sigma_v + slack_v
    return n, margin + (layer.kind == PLANE) * (_EDGE_SIGMAS * sigma_u + slack_u)
