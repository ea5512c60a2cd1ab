"""A filter at a layer: how well each point there fits it, and taking one in."""

import math
from typing import NamedTuple

import numpy as np

from hitweave.detectors.layers import BARREL, PLANE, axes_at, height_and_t, s_of
from hitweave.events.collection import Array
from hitweave.finding.weave.layer_led.index import Index, next_bin, run_of, s_bins, s_gap, t_bin
from hitweave.fitting.kalman import ZERO, Vector, added, dot, update
from hitweave.kernel import Record, inline
from hitweave.physics.helix import Helix

MOST_NEAR = 12  # points kept for one crossing
NEAR = np.dtype([("point", "i8"), ("gain", "f8"), ("chi2", "f8")])
# Residuals follow Student's law: hard scatters, slow protons and merged clusters make long tails.
_TAIL, _WIDEST, _GATE = 8.0, 5.5, 60.0
_WORST_SHAPE = 3.0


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
    per_height = 1 / math.copysign(max(abs(facing), 0.05), facing)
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
        min(math.sqrt(1 + dip * dip) * abs(per_height), 12.0),
    )


@inline
def _offset(at: Crossing, point: Record, shift: Vector) -> tuple[float, float, float]:
    """A point's u and v less the track's, and the transverse path to its height."""
    helix, normal = at.helix, at.normal
    dx, dy, dz = point.x - helix.x, point.y - helix.y, point.z - helix.z
    rest = dx * normal[0] + dy * normal[1] + dz * normal[2]
    left = dy * helix.cos_phi - dx * helix.sin_phi - rest * (0.5 * at.bend * rest + shift[2])
    up = dz - helix.tan_lambda * (dx * helix.cos_phi + dy * helix.sin_phi) - rest * shift[3]
    left, up = left - shift[0], up - shift[1]
    return at.u_row[0] * left + at.u_row[1] * up, at.v_row[0] * left + at.v_row[1] * up, rest


@inline
def _blur(at: Crossing, scattering: float, rest: float) -> tuple[float, float]:
    """A point's variances. The layer's matter may lie anywhere between it and the middle."""
    spread = scattering * rest * rest * (1 + at.helix.tan_lambda**2)
    return (
        at.variance[0] + spread * (1 + at.slide[0] ** 2),
        at.variance[1] + spread * (1 + at.slide[1] ** 2),
    )


@inline
def _spread(at: Crossing, c: Array, rest: float) -> tuple[float, float, float]:
    """The covariance of the predicted u and v."""
    uu = c[0, 0] + rest * (2 * c[0, 2] + rest * c[2, 2])
    uz = c[0, 1] + rest * (c[0, 3] + c[1, 2] + rest * c[2, 3])
    zz = c[1, 1] + rest * (2 * c[1, 3] + rest * c[3, 3])
    (a, b), (d, e) = at.u_row, at.v_row
    first, second = a * uu + b * uz, a * uz + b * zz
    return first * a + second * b, first * d + second * e, d * (d * uu + 2 * e * uz) + e * e * zz


@inline
def weigh(
    at: Crossing, point: Record, layer: Record, shift: Vector, covariance: Array, scattering: float
) -> tuple[float, float]:
    """A point's chi-square, and the log of how much likelier the track makes it than chance."""
    du, dv, rest = _offset(at, point, shift)
    (uu, uv, vv), blur = _spread(at, covariance, rest), _blur(at, scattering, rest)
    uu, vv = uu + blur[0], vv + blur[1]
    determinant = uu * vv - uv * uv
    chi2 = (du * (du * vv - 2 * dv * uv) + dv * dv * uu) / determinant
    if not 0 <= chi2 < _GATE:
        return _GATE, -np.inf
    tail = (1 + chi2 * (1 / _TAIL)) ** int(_TAIL + 2)
    gain = -0.5 * math.log(4 * math.pi**2 * determinant * tail * np.float64(point.density) ** 2)
    return chi2, gain - misshape(at, point, layer)


@inline
def misshape(at: Crossing, point: Record, layer: Record) -> float:
    """What a cluster loses for being longer or shorter than the track's slope would make it."""
    if point.size_v <= 0 or layer.pitch_v <= 0:
        return 0.0
    cells = 1 + layer.thickness * abs(at.slide[1]) / layer.pitch_v
    beyond = max(abs(point.size_v - cells) - 1, 0.0) / (0.5 + 0.08 * cells)
    return min(0.5 * beyond * beyond, _WORST_SHAPE)


@inline
def take_in(
    at: Crossing, point: Record, chi2: float, shift: Vector, covariance: Array, scattering: float
) -> Vector:
    """Update the filter, whose state is the crossing's plus `shift`. Gives the new shift."""
    du, dv, rest = _offset(at, point, shift)
    blur = _blur(at, scattering, rest)
    if chi2 > 4:  # the track has probably scattered more than was thought
        for i in range(5):
            for j in range(5):
                covariance[i, j] *= (_TAIL + chi2) * (1 / (_TAIL + 4))
    (a, b), (d, e) = at.u_row, at.v_row
    change = added(ZERO, update(covariance, (a, b, a * rest, b * rest, 0.0), blur[0])[0], du)
    row = (d, e, d * rest, e * rest, 0.0)
    change = added(change, update(covariance, row, blur[1])[0], dv - dot(row, change))
    return added(shift, change, 1.0)


@inline
def look_round(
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
    uu, _, vv = _spread(at, covariance, 0.0)
    sigma_u, sigma_v = math.sqrt(uu + at.variance[0]), math.sqrt(vv + at.variance[1])
    slack_u, slack_v = layer.half_depth * abs(at.slide[0]), layer.half_depth * abs(at.slide[1])
    s, t = s_of(layer, helix.x, helix.y, helix.z), height_and_t(layer, helix.x, helix.y, helix.z)[1]
    s_reach, t_reach = _WIDEST * sigma_u + 1.2 * slack_u, _WIDEST * sigma_v + 1.2 * slack_v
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
                chi2, gain = weigh(at, point, layer, ZERO, covariance, scattering)
                if chi2 < _GATE:
                    n = _insert(near, n, i, gain, chi2)
    return n, 2 * sigma_v + slack_v + (layer.kind == PLANE) * (2 * sigma_u + slack_u)


@inline
def _insert(near: Array, n: int, point: int, gain: float, chi2: float) -> int:
    place = n
    while place > 0 and near[place - 1].gain < gain:
        if place < MOST_NEAR:
            near[place] = near[place - 1]
        place -= 1
    if place < MOST_NEAR:
        near[place].point, near[place].gain, near[place].chi2 = point, gain, chi2
    return min(n + 1, MOST_NEAR)
