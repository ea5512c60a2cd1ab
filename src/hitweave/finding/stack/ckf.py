"""A combinatorial Kalman filter along a stack of planes, for points and strips.

A state is the two coordinates across the beam, their slopes, and q/p. A candidate's score is the
logarithm of its odds against chance hits. Its residuals follow Student's t, with a scale that the
track's own hits update, so a soft track or a hard scatter widens its own search.
"""

import math

import numpy as np

from hitweave.events.collection import Array
from hitweave.finding.sorting import FALLING, make_room
from hitweave.finding.stack.geometry import Beam, bending_at
from hitweave.jit.kernel import Record, inline, inner, kernel
from hitweave.physics.material import scattering_variance
from hitweave.physics.units import PION_MASS

STACK_STEP = np.dtype(
    [("hit", "i8"), ("gain", "f8"), ("point", "f8", 3), ("slope", "f8", 2), ("q_over_p", "f8")]
)
_BRANCH = np.dtype(
    [
        ("state", "f8", 5),
        ("covariance", "f8", (5, 5)),
        *[(name, "f8") for name in ("w", "score", "chi2")],
        *[
            (name, "f8") for name in ("freedom", "scatter")
        ],  # of the t: scatter / freedom is its scale
        *[(name, "i8") for name in ("n_rows", "holes_in_a_row", "parent", "hit", "inside")],
    ]
)
_CHILD = np.dtype([("parent", "i8"), ("hit", "i8")])
# One plane's free hits in one event: their greatest variances, slack and height, and least density.
_OCCUPANCY = np.dtype(
    [
        ("n_free", "i8"),
        ("variance", "f8", 2),
        *[(name, "f8") for name in ("slack", "height", "least")],
    ]
)

_BRANCHES, _MARGIN, _HOPELESS = 48, 12.0, -15.0  # kept for a seed; below the best; in all
_FREEDOM, _MOST_FREEDOM = 4.0, 6.0  # the limit keeps the tails heavy on a long track
_BELOW_PEAK = 6.0  # of the gain: the least reach of a search
_SURE_CHI2 = 2.5  # per degree of freedom: the hits of such a candidate need not seed others
_CORE, _WIDTH = 2.5, math.sqrt(4 * math.pi)  # a Gaussian's reach and its effective width, in sigmas
# A seed is given up after so many trials of hits for each plane, and an event after so many such
# seeds in a row: its windows are too wide to tell tracks from chance.
_TRIALS, _MOST_GIVEN_UP = 400, 12
_MOST_HOLES = 3  # in a row, before the hits are enough for a fit
_MANY = 10  # hits on a plane, which show their own spread


@kernel
def follow_seeds(
    hits: Array,
    starts: Array,
    owner: Array,
    events: Array,
    planes: Array,
    bend: Array,
    beam: Beam,
    least_score: float,
    most_seeds: int,
    stride: int,
) -> tuple[Array, Array, Array]:
    """The best candidate from each free hit of these events: scores, offsets and steps.

    `starts` has the first hit of each event's each plane. An event is passed over if a plane has
    more than `most_seeds` free hits. The score that a candidate needs rises with their number.
    Only one hit in `stride` seeds.
    """
    n_planes, n_parameters = len(planes), 5 if len(bend) else 4
    branches = np.zeros((n_planes + 1, _BRANCHES), _BRANCH)
    children, keys = np.zeros(_BRANCHES, _CHILD), np.zeros(_BRANCHES)
    priors, occupancy = np.zeros(n_planes, _BRANCH), np.zeros(n_planes, _OCCUPANCY)
    _fill_priors(priors, planes, bend, beam)
    log_density, used = np.zeros(len(hits)), np.zeros(len(hits), np.bool_)
    scores, offsets = np.empty(len(hits)), np.zeros(len(hits) + 1, np.int64)
    steps, n = np.empty(len(hits) + n_planes, STACK_STEP), 0
    for event in events:
        own, busiest, rows_left = starts[event * n_planes : (event + 1) * n_planes + 1], 0, 0
        for p in range(n_planes):
            _count(hits, own[p], own[p + 1], owner, planes[p], priors[p], occupancy[p], log_density)
            busiest = max(busiest, occupancy[p].n_free)
            rows_left += 2 * (occupancy[p].n_free > 0)
        given_up = 0
        for first in range(n_planes if busiest <= most_seeds else 0):
            if rows_left <= n_parameters:
                break
            rows_left -= 2 * (occupancy[first].n_free > 0)
            for seed in range(own[first], own[first + 1], stride):
                if owner[seed] >= 0 or used[seed] or given_up >= _MOST_GIVEN_UP:
                    continue
                branches[first + 1, 0] = priors[first]
                _start(branches[first + 1, 0], hits[seed], seed, planes[first], bend, beam)
                count, trials = 1, _TRIALS * n_planes
                for p in range(first + 1, n_planes):
                    count, trials = _extend(
                        branches[p, :count], branches[p + 1], children, keys, hits, own[p],
                        own[p + 1], owner, log_density, occupancy[p], planes[p], bend, beam, trials,
                    )  # fmt: skip
                    if count == 0:
                        break
                best, given_up = 0, given_up + 1 if trials < 0 else 0
                while best < count and branches[n_planes, best].n_rows <= n_parameters:
                    best += 1
                if best == count:
                    continue
                last = branches[n_planes, best]
                score = last.score + _missed_before(hits[seed], last, planes[:first])
                if score < least_score + math.log(busiest):
                    continue
                if offsets[n] + n_planes > len(steps):
                    steps = np.concatenate((steps, steps))
                path = steps[offsets[n] :]
                length = _trace_back(branches[first + 1 :], best, hits, bend, path)
                if last.chi2 < _SURE_CHI2 * (last.n_rows - 2):
                    for i in range(length):
                        used[path[i].hit] = True
                scores[n], offsets[n + 1] = score, offsets[n] + length
                n += 1
    return scores[:n], offsets[: n + 1], steps[: offsets[n]]


@inner
def _fill_priors(priors: Array, planes: Array, bend: Array, beam: Beam) -> None:
    """The beam as it reaches each plane."""
    first, variance = priors[0], beam.divergence**2
    first.w, first.freedom, first.scatter = planes[0].centre[2], _FREEDOM, _FREEDOM
    length, c = first.w - beam.centre[2], first.covariance
    for k in range(2):
        first.state[k], c[k, k] = beam.centre[k], beam.spread[k] ** 2 + length**2 * variance
        c[k + 2, k + 2], c[k, k + 2], c[k + 2, k] = variance, length * variance, length * variance
    if len(bend):  # the source may lie in the field too
        c[4, 4] = beam.inverse_momentum**2
        c[2, 2] += c[4, 4] * (0.5 * bend[0].rate * min(length, 1000.0)) ** 2
    for p in range(1, len(planes)):
        priors[p] = priors[p - 1]
        _scatter(priors[p], planes[p - 1], bend, beam)
        _transport(priors[p], planes[p].centre[2], bend)


@inner
def _count(
    hits: Array,
    low: int,
    high: int,
    owner: Array,
    plane: Record,
    prior: Record,
    occupancy: Record,
    log_density: Array,
) -> None:
    """Fill in the density of unrelated hits at each free hit: in the beam's core, or beside it."""
    occupancy.n_free, occupancy.slack, occupancy.height, occupancy.least = 0, 0.0, 0.0, np.inf
    occupancy.variance[0] = occupancy.variance[1] = 0.0
    c, n_core, s, t, ss, tt = prior.covariance, 0, 0.0, 0.0, 0.0, 0.0
    for i in range(low, high):
        if owner[i] < 0:
            hit = hits[i]
            occupancy.n_free += 1
            occupancy.slack = max(occupancy.slack, hit.slack)
            for k in range(hit.n_rows):
                occupancy.variance[k] = max(occupancy.variance[k], hit.variance[k])
            occupancy.height = max(occupancy.height, abs(_height(plane, hit.origin)))
            n_core += _in_core(hit, prior)
            s, t = s + hit.place[0], t + hit.place[1]
            ss, tt = ss + hit.place[0] ** 2, tt + hit.place[1] ** 2
    n = occupancy.n_free
    if n == 0:
        return
    wide_u, wide_v = 2 * plane.half_size[0], 2 * plane.half_size[1]
    if n >= _MANY:
        wide_u = min(wide_u, _WIDTH * math.sqrt(abs(ss / n - (s / n) ** 2)))
        wide_v = min(wide_v, _WIDTH * math.sqrt(abs(tt / n - (t / n) ** 2)))
    u, v, facing = plane.u, plane.v, plane.normal[2] ** 2
    core_u = _WIDTH * math.sqrt((c[0, 0] * v[1] ** 2 + c[1, 1] * v[0] ** 2) / facing)
    core_v = _WIDTH * math.sqrt((c[0, 0] * u[1] ** 2 + c[1, 1] * u[0] ** 2) / facing)
    for i in range(low, high):
        if owner[i] < 0:
            hit, along_u, along_v, others = hits[i], wide_u, wide_v, n - n_core - 0.5
            if _in_core(hit, prior):
                along_u, along_v, others = min(wide_u, core_u), min(wide_v, core_v), n_core - 0.5
            if hit.n_rows == 1:
                along_u = math.hypot(along_u * _dot(hit.u, u), along_v * _dot(hit.u, v))
            area = max(along_u, _WIDTH * math.sqrt(hit.variance[0]))
            if hit.n_rows == 2:
                area *= max(along_v, _WIDTH * math.sqrt(hit.variance[1]))
            log_density[i] = math.log(others / area)
            occupancy.least = min(occupancy.least, log_density[i])


@inline
def _dot(a: Array, b: Array) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@inline
def _height(plane: Record, point: Array) -> float:
    return _dot(point, plane.normal) - _dot(plane.centre, plane.normal)


@inline
def _in_core(hit: Record, prior: Record) -> bool:
    a, b, c = hit.origin[0] - prior.state[0], hit.origin[1] - prior.state[1], prior.covariance
    if hit.n_rows == 1:
        miss, variance = a * hit.u[0] + b * hit.u[1], _variance(c, hit.u[0], hit.u[1])
        return miss**2 < _CORE**2 * variance
    return a**2 < _CORE**2 * c[0, 0] and b**2 < _CORE**2 * c[1, 1]


@inline
def _variance(c: Array, a: float, b: float) -> float:
    return a * a * c[0, 0] + 2 * a * b * c[0, 1] + b * b * c[1, 1]


@inline
def _bending_between(bend: Array, start: float, stop: float) -> tuple[float, float]:
    (turn_0, offset_0), (turn_1, offset_1) = bending_at(bend, start), bending_at(bend, stop)
    return turn_1 - turn_0, offset_1 - offset_0 - turn_0 * (stop - start)


@inner
def _transport(branch: Record, w: float, bend: Array) -> None:
    x, c, length = branch.state, branch.covariance, w - branch.w
    turn, offset = _bending_between(bend, branch.w, w)
    if len(bend):  # a steep track has a longer way through the field
        slope = x[2] + 0.4 * turn * x[4]
        steep = (1 + slope**2) * math.sqrt(1 + slope**2 + x[3] ** 2)
        turn, offset, drag = turn * steep, offset * steep, slope * x[3] * x[4] / (1 + slope**2)
        x[1] += length * x[3] + offset * drag
        x[3] += turn * drag
    else:
        x[1] += length * x[3]
    x[0] += length * x[2] + offset * x[4]
    x[2] += turn * x[4]
    for k in range(5):
        c[0, k] += length * c[2, k] + offset * c[4, k]
        c[1, k] += length * c[3, k]
        c[2, k] += turn * c[4, k]
    for k in range(5):
        c[k, 0] += length * c[k, 2] + offset * c[k, 4]
        c[k, 1] += length * c[k, 3]
        c[k, 2] += turn * c[k, 4]
    branch.w = w


@inline
def _facing(normal: Array, x: Array) -> float:
    facing = normal[0] * x[2] + normal[1] * x[3] + normal[2]
    return math.copysign(max(abs(facing), 0.05), facing)


@inner
def _to_plane(branch: Record, plane: Record, bend: Array) -> None:
    x, n = branch.state, plane.normal
    height = n[0] * x[0] + n[1] * x[1] + n[2] * branch.w - _dot(plane.centre, n)
    _transport(branch, branch.w - height / _facing(n, x), bend)


@inner
def _scatter(branch: Record, plane: Record, bend: Array, beam: Beam) -> None:
    x, c, inverse = branch.state, branch.covariance, beam.inverse_momentum
    if len(bend):
        inverse = min(math.sqrt(x[4] ** 2 + abs(c[4, 4])) + 1e-6, 20.0)
    secant2 = 1 + x[2] ** 2 + x[3] ** 2
    crossed = plane.material * math.sqrt(secant2) / abs(_facing(plane.normal, x))
    variance = scattering_variance(1 / inverse, PION_MASS, crossed) * secant2
    c[2, 2] += variance * (1 + x[2] ** 2)
    c[3, 3] += variance * (1 + x[3] ** 2)


@inline
def _row(branch: Record, hit: Record, axis: Array) -> tuple[float, float, float]:
    """A hit's residual along one of its axes, and the derivatives by the two coordinates."""
    x, n = branch.state, hit.normal
    slide = (axis[0] * x[2] + axis[1] * x[3] + axis[2]) / _facing(n, x)
    a, b, w = axis[0] - slide * n[0], axis[1] - slide * n[1], axis[2] - slide * n[2]
    at = hit.origin
    return a * (at[0] - x[0]) + b * (at[1] - x[1]) + w * (at[2] - branch.w), a, b


@inner
def _innovation(branch: Record, hit: Record) -> tuple[float, float]:
    """A hit's chi2, and the determinant of its residuals' covariance. NaN beyond a strip's end."""
    c = branch.covariance
    (r, a, b), (q, d, e) = _row(branch, hit, hit.u), _row(branch, hit, hit.v)
    uu, vv = _variance(c, a, b) + hit.variance[0], _variance(c, d, e) + hit.variance[1]
    if hit.n_rows == 1:  # its variance along v is a third of its half length squared
        beyond = abs(q) - math.sqrt(3 * hit.variance[1]) - 1.0
        return r * r / uu if beyond < 5 * math.sqrt(vv - hit.variance[1]) else math.nan, uu
    uv = a * d * c[0, 0] + (a * e + b * d) * c[0, 1] + b * e * c[1, 1]
    determinant = uu * vv - uv * uv
    return (r * r * vv - 2 * r * q * uv + q * q * uu) / determinant, determinant


@inner
def _log_t(branch: Record, n_rows: int, chi2: float, determinant: float) -> float:
    half, area = 0.5 * branch.freedom, math.pi * branch.scatter
    peak2 = (half / area) ** 2 if n_rows == 2 else (half - 0.25) / area
    tail = (half + 0.5 * n_rows) * math.log1p(chi2 / branch.scatter)
    return 0.5 * math.log(peak2 / determinant) - tail


@inner
def _update(branch: Record, hit: Record) -> float:
    """Kalman's step, one row after the other. Gives the chi2."""
    x, c, chi2 = branch.state, branch.covariance, 0.0
    for row in range(hit.n_rows):
        r, a, b = _row(branch, hit, hit.v if row else hit.u)
        weight = 1 / (_variance(c, a, b) + hit.variance[row])
        link = (
            a * c[0, 0] + b * c[0, 1],
            a * c[1, 0] + b * c[1, 1],
            a * c[2, 0] + b * c[2, 1],
            a * c[3, 0] + b * c[3, 1],
            a * c[4, 0] + b * c[4, 1],
        )
        for i in range(5):
            x[i] += link[i] * weight * r
            for k in range(5):
                c[i, k] -= link[i] * link[k] * weight
        chi2 += r * r * weight
    branch.n_rows += hit.n_rows
    return chi2


@inner
def _start(branch: Record, hit: Record, row: int, plane: Record, bend: Array, beam: Beam) -> None:
    if hit.n_rows == 2:
        _transport(branch, hit.origin[2], bend)
    _update(branch, hit)
    _scatter(branch, plane, bend, beam)
    branch.hit = row


@inline
def _on_plane(plane: Record, a: float, b: float, w: float) -> tuple[float, float]:
    u, v, centre = plane.u, plane.v, plane.centre
    a, b, w = a - centre[0], b - centre[1], w - centre[2]
    return a * u[0] + b * u[1] + w * u[2], a * v[0] + b * v[1] + w * v[2]


@inline
def _is_inside(plane: Record, s: float, t: float) -> bool:
    return abs(s) < plane.half_size[0] and abs(t) < plane.half_size[1]


@inner
def _extend(
    parents: Array,
    grown: Array,
    children: Array,
    keys: Array,
    hits: Array,
    low: int,
    high: int,
    owner: Array,
    log_density: Array,
    occupancy: Record,
    plane: Record,
    bend: Array,
    beam: Beam,
    trials: int,
) -> tuple[int, int]:
    """Take the branches through one plane. The best of theirs go to `grown`, best first.

    Gives their number, and what is left of the `trials`.
    """
    n, least = 0, _HOPELESS
    for k in range(len(parents)):
        parent = parents[k]
        if parent.holes_in_a_row >= _MOST_HOLES and parent.n_rows <= 4 + (len(bend) > 0):
            continue
        _to_plane(parent, plane, bend)
        x = parent.state
        s, t = _on_plane(plane, x[0], x[1], parent.w)
        parent.inside = _is_inside(plane, s, t)
        hole = parent.inside * plane.log_missed / (1 + parent.holes_in_a_row)
        first, last, reach_t = low, high if occupancy.n_free else low, np.inf
        if last - first > 4:
            widest = _widest_chi2(parent, hits[low], occupancy.least, hole)
            reach = _reach(parent, plane, plane.u, widest, occupancy.variance[0], occupancy.height)
            reach += occupancy.slack
            reach_t = _reach(
                parent, plane, plane.v, widest, occupancy.variance[1], occupancy.height
            )
            first = _first_beyond(hits, low, high, s - reach)
            last = _first_beyond(hits, first, high, s + reach)
        for i in range(first - 1, last):  # the first stands for no hit
            score = parent.score + hole
            if i >= first:
                if owner[i] >= 0 or (hits[i].n_rows == 2 and abs(hits[i].place[1] - t) > reach_t):
                    continue
                if (trials := trials - 1) < 0:
                    return 0, trials
                chi2, determinant = _innovation(parent, hits[i])
                if not chi2 < 1e6:
                    continue
                gain = _log_t(parent, hits[i].n_rows, chi2, determinant) - log_density[i]
                is_near = chi2 < 2 * _BELOW_PEAK * parent.scatter / parent.freedom
                score = parent.score + gain + plane.log_found if is_near or gain > hole else -np.inf
            if score > least:
                place = make_room(children, keys, n, score, FALLING)
                if place < _BRANCHES:
                    children[place].parent, children[place].hit = k, i if i >= first else -1
                    keys[place], n = score, min(n + 1, _BRANCHES)
                    least = max(least, keys[0] - _MARGIN)
    while n and keys[n - 1] <= least:
        n -= 1
    for k in range(n):
        grown[k] = parents[children[k].parent]
        child = grown[k]
        child.parent, child.hit, child.score = children[k].parent, children[k].hit, keys[k]
        if child.hit >= 0:
            chi2, rows = _update(child, hits[child.hit]), hits[child.hit].n_rows
            kept = min(_MOST_FREEDOM / (child.freedom + rows), 1.0)
            child.freedom, child.scatter = (
                (child.freedom + rows) * kept,
                (child.scatter + chi2) * kept,
            )
            child.chi2, child.holes_in_a_row = child.chi2 + chi2, 0
        else:
            child.holes_in_a_row += child.inside and plane.log_missed < 0
        if child.hit >= 0 or child.inside:
            _scatter(child, plane, bend, beam)
    return n, trials


@inner
def _reach(
    branch: Record, plane: Record, axis: Array, chi2: float, variance: float, height: float
) -> float:
    """How far along a plane's axis a hit may lie, if it is up to `height` above the plane."""
    x, n = branch.state, plane.normal
    slide = (axis[0] * x[2] + axis[1] * x[3] + axis[2]) / _facing(n, x)
    variance += _variance(branch.covariance, axis[0] - slide * n[0], axis[1] - slide * n[1])
    return math.sqrt(chi2 * variance) + height * (abs(slide) + 0.01)


@inner
def _widest_chi2(branch: Record, like: Record, log_density: float, hole: float) -> float:
    """That at which a hit `like` this one is no better than a hole."""
    room = _log_t(branch, like.n_rows, 0.0, _innovation(branch, like)[1]) - log_density - hole
    ratio = math.expm1(2 * room / (branch.freedom + like.n_rows))
    return branch.scatter * max(ratio, 2 * _BELOW_PEAK / branch.freedom)


@inline
def _first_beyond(hits: Array, low: int, high: int, place: float) -> int:
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if hits[middle].place[0] < place else (low, middle)
    return low


@inner
def _missed_before(seed: Record, last: Record, planes: Array) -> float:
    """The score of the holes before a track's first hit."""
    score, run, at, x = 0.0, 0, seed.origin, last.state
    for p in range(len(planes) - 1, -1, -1):
        back = -_height(planes[p], at) / _facing(planes[p].normal, x)
        s, t = _on_plane(planes[p], at[0] + back * x[2], at[1] + back * x[3], at[2] + back)
        if _is_inside(planes[p], s, t) and planes[p].log_missed < 0:
            run += 1
            score += planes[p].log_missed / run
    return score


@inner
def _trace_back(branches: Array, best: int, hits: Array, bend: Array, path: Array) -> int:
    """Write a branch's hits in order of flight, each with the last state carried back to it."""
    n, k, last = 0, best, branches[len(branches) - 1, best]
    for p in range(len(branches) - 1, -1, -1):
        n, k = n + (branches[p, k].hit >= 0), branches[p, k].parent
    i, k, x = n, best, last.state
    for p in range(len(branches) - 1, -1, -1):
        branch = branches[p, k]
        k = branch.parent
        if branch.hit >= 0:
            i -= 1
            step, hit = path[i], hits[branch.hit]
            _transport(last, hit.origin[2] if hit.n_rows == 2 else branch.w, bend)
            step.hit, step.gain, step.q_over_p = branch.hit, 0.0, x[4]
            step.point[2] = last.w
            for axis in range(2):
                step.point[axis] = hit.origin[axis] if hit.n_rows == 2 else x[axis]
                step.slope[axis] = x[axis + 2]
    return n
