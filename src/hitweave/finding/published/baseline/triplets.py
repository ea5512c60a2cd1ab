"""Two- and three-point filters, which seed tracks in the strips alone."""

import math

import numpy as np

from hitweave.events.collection import Array
from hitweave.fitting.triplet import through_points
from hitweave.jit.kernel import inline, inner, kernel
from hitweave.physics.helix import advance, arc_to_point
from hitweave.physics.units import PION_MASS

_MAX_D0, _MAX_Z0 = 25.0, 40.0  # mm
_MIN_OUTWARD = 0.45  # the cosine between a pair of points and the radius
_MAX_Q_OVER_PT = 35.0  # 1/GeV
_KINK = 0.002  # a sensor's scattering angle, times momentum and speed
_MAX_COST = 20.0  # the cost of a triplet
_SKIP_COST, _CURVATURE_COST = 2.0, 0.2  # of a skipped layer; times q/pT, as fakes are mostly soft
_Z_VARIANCE = 0.01  # mm2, of the middle point
_Z0_SLACK = 0.2  # of a point's z, since a pair's line leaves out the bending


@kernel
def link_triplets(hits: Array, offsets: Array, field: float) -> tuple[Array, Array, Array]:
    """The two links of each point's best triplet, with scores from 0.5 to 1.

    `hits` are strip points, by event and then by layer.
    """
    first, second = np.empty(2 * len(hits), np.int32), np.empty(2 * len(hits), np.int32)
    score, near, n = np.empty(2 * len(hits), np.float32), np.empty(len(hits), np.int64), 0
    for event in range(len(offsets) - 1):
        for b in range(offsets[event], offsets[event + 1]):
            n_inner = n_near = 0
            for k in range(offsets[event], offsets[event + 1]):
                step = hits[k].depth - hits[b].depth
                if 0 < abs(step) <= 2 and _is_pair(hits[min(k, b)].origin, hits[max(k, b)].origin):
                    near[n_near] = k
                    n_inner, n_near = n_inner + (step < 0), n_near + 1
            best = _MAX_COST
            for a in near[:n_inner]:
                for c in near[n_inner:n_near]:
                    cost = _cost(hits[a].origin, hits[b].origin, hits[c].origin, field)
                    cost += _SKIP_COST * (hits[c].depth - hits[a].depth - 2)
                    if cost < best:
                        best, first[n], second[n], first[n + 1], second[n + 1] = cost, a, b, b, c
            if best < _MAX_COST:
                score[n] = score[n + 1] = 1 - 0.49 * best / _MAX_COST
                n += 2
    return first[:n], second[:n], score[:n]


@inline
def _is_pair(inside: Array, outside: Array) -> bool:
    """Whether two points lead outward, from near the origin."""
    dx, dy = outside[0] - inside[0], outside[1] - inside[1]
    chord, radius = math.sqrt(dx * dx + dy * dy), math.sqrt(inside[0] ** 2 + inside[1] ** 2)
    miss = inside[2] * chord - radius * (outside[2] - inside[2])
    return (
        dx * inside[0] + dy * inside[1] > _MIN_OUTWARD * chord * radius
        and abs(miss) < (_MAX_Z0 + _Z0_SLACK * abs(inside[2])) * chord
    )


@inner
def _cost(a: Array, b: Array, c: Array, field: float) -> float:
    """The chi2 of the middle point along z, and a cost for a soft or displaced track."""
    helix = through_points(a, b, c, field)
    per_pt, slope2 = abs(helix.q_over_pt), 1 + helix.tan_lambda**2
    arc = arc_to_point(helix, b[0], b[1], field)
    kink = _KINK * per_pt * math.sqrt(slope2 + (PION_MASS * per_pt) ** 2)
    chi2 = (b[2] - a[2] - arc * helix.tan_lambda) ** 2 / (_Z_VARIANCE + (0.5 * arc * kink) ** 2)
    if not (chi2 < _MAX_COST and per_pt < _MAX_Q_OVER_PT):
        return np.inf
    perigee = advance(helix, arc_to_point(helix, 0.0, 0.0, field), field)
    miss = math.hypot(math.hypot(perigee.x, perigee.y) / _MAX_D0, perigee.z / _MAX_Z0)
    return chi2 + _CURVATURE_COST * per_pt + _MAX_COST * math.sqrt(miss)
