"""Lay a path through a group of hits that has strips or wires, which are lines and not points.

Where the lines cross their neighbours gives rough points, and three of those give a seed. From the
seed a Kalman filter takes the nearest compatible hit ahead, again and again, so it follows a curler
through its turns. It weighs the two sides of each wire, and leaves the last word to the DAF.
"""

import math
from typing import NamedTuple

import numpy as np

from hitweave.events.collection import Array
from hitweave.finding.points import apart, from_source, through_three
from hitweave.finding.weave.hit_led.road import sorted_order
from hitweave.fitting.kalman import TRACK_STATE, update
from hitweave.fitting.measurements import (
    arc_to_hit,
    line_direction,
    nearest_on_hit,
    plane_row,
    wire_row,
)
from hitweave.fitting.paths import STEP, helix_of, is_sane, keep_helix, reverse
from hitweave.jit.kernel import Record, inline, inner, kernel
from hitweave.physics.helix import (
    Helix,
    advance,
    arc_to_point,
    curvature,
    momentum,
    shifted,
    turned_round,
)
from hitweave.propagation.matrices import ZERO, Vector, added, dot, predict, set_diagonal, times
from hitweave.propagation.medium import Medium
from hitweave.propagation.propagator import local_field, propagate

# Each trial's seed: where it starts among the hits, by their distance from the source; how many of
# its neighbours it spans; and whether it takes points alone.
_ALL = 1 << 30
_TRIALS = (
    *((0.0, 4, 1), (0.0, 40, 0), (0.0, _ALL, 0), (0.0, _ALL, 1), (0.0, 6, 0)),
    *((1.0, 20, 0), (0.5, 20, 0), (0.0, 16, 0), (0.25, 20, 0), (0.75, 20, 0)),
)
_ENOUGH = 0.85  # of the highest score that a group could get: no other seed need be tried
_FIRST_TURN_BONUS = 3.0  # on the score of a path that has the hit nearest the source
_MOST_HITS_TRIED, _FEWEST_TRIALS = 2000, 3  # over all trials, which bounds the time for a curler
_LEAST_PART = 1 / 3  # of a group, on a path that does not start at the innermost sensor
_SLOWING = 0.05  # a relative change of momentum that shows the direction of flight
_SETTLING_HITS = 40  # after which a seed's state is good enough to look for the track's start
_FEW_HITS = 2
_CURLER_SIZES = 2.0  # of its group: a track with a larger radius does not come back
_SEED_SIGMAS = (10.0, 100.0, 0.1, 0.3, 0.5)  # mm, mm, rad; the last two grow with their values
_REUSE = 4.0  # on the covariance, as a pass takes the hits of the pass before it again

# Someone has vouched for these hits, so the gates are wide, and allow for undescribed material.
_SLACK, _SLACK_PER_MM = 1.0, 0.02  # mm of residual that cost nothing, and more by the path
_ROUGH_SLACK, _ROUGH_SLACK_PER_MM = 5.0, 0.3  # the same, before propagating
_GATE_SIGMAS, _FULL_WEIGHT_CHI2, _WORST_CHI2 = 5.0, 4.0, 16.0
_SENSOR_KINK, _WIRE_KINK = 2e-3, 3e-4  # GeV rad
_KINK_LOSS = 5.0  # the relative sigma of q/pT, per GeV rad of those
_WIRE_SIGMA = 0.2  # mm, added to a wire's error so that no side is chosen too soon
_SURE_SIDE = 0.9  # the difference of the weights of the two sides
_BEHIND = 10.0  # mm: neighbouring hits may be taken in the wrong order
_NEAR = 60.0  # mm, within which the next hit is sought first
_MOST_TURNS, _LEAST_PITCH = 3, 30.0  # between two hits, if they are so many mm apart along z


class _Work(NamedTuple):
    covariance: Array
    predicted: Array
    transports: Array  # two track states, for the propagator's matrices
    free: Array  # by hit
    arcs: Array  # by hit: the transverse path to it, or infinity if it is no candidate
    innermost: int  # the row of the hit nearest the source
    size: float  # the distance from the source to the farthest hit


@kernel
def lay_lines(hits: Array, medium: Medium, path: Array) -> int:
    """Fill `path` with those of one group's hits that lie along a track, and give their number."""
    n, places = len(hits), _rough_points(hits)
    arcs, farthest = np.empty(n), 0.0
    for i in range(n):
        arcs[i] = from_source(places[i], medium.source) if hits[i].n_rows else np.inf
        farthest = max(farthest, from_source(places[i], medium.source))
    outward, free = sorted_order(arcs), np.zeros(n, np.bool_)
    covariances, size = np.zeros((2, 5, 5)), math.sqrt(farthest)
    work = _Work(
        covariances[0], covariances[1], np.zeros(2, TRACK_STATE), free, arcs, outward[0], size
    )
    trial, best, length = np.zeros(n, STEP), 0.0, 0
    n_trials = max(_MOST_HITS_TRIED // n, _FEWEST_TRIALS)
    for start, span, only_points in _TRIALS:
        seed = _seed(hits, places, outward, start, span, 1 + only_points, medium)
        if not is_sane(seed):
            continue
        reached, score = _follow_both_ways(hits, seed, medium, work, trial)
        worth = score * (1.0 if work.free[outward[0]] else _FIRST_TURN_BONUS)
        if worth > best:
            best, length = worth, reached
            for i in range(reached):
                work.arcs[i] = trial[i].arc
            for i, k in enumerate(sorted_order(work.arcs[:reached])):
                path[i] = trial[k]
        n_trials -= 1
        if worth >= _ENOUGH * _FIRST_TURN_BONUS * n or n_trials == 0:
            break
    # The wires of a curler's many turns can be joined by chance into tracks that never were.
    has_start = False
    for i in range(length):
        has_start |= path[i].hit == outward[0] and not hits[outward[0]].on_wire
    if length == 0 or not (has_start or length >= _LEAST_PART * n):
        return 0
    if _flies_back(path[0], path[length - 1], medium):
        reverse(path[:length], trial)
    return length


@inner
def _flies_back(first: Record, last: Record, medium: Medium) -> bool:
    """A curler slows down. Any other track is taken to start at its end nearer the source."""
    start, end = helix_of(first.helix), helix_of(last.helix)
    turn = abs(curvature(start, medium.field) * (last.arc - first.arc))
    gain = math.log(momentum(end) / momentum(start))
    if turn > 2 * math.pi and abs(gain) > _SLOWING:
        return gain > 0
    return from_source(last.helix, medium.source) < from_source(first.helix, medium.source)


@kernel
def _rough_points(hits: Array) -> Array:
    """On each line, the weighted mean of the places where the other hits come closest to it."""
    places = np.empty((len(hits), 3))
    for i in range(len(hits)):
        hit, along = hits[i], 0.0
        if hit.n_rows == 1:
            total = 3 / hit.z_high**2  # that of anywhere on the line
            for j in range(len(hits)):
                place, weight = _crossing(hit, hits[j]) if j != i else (0.0, 0.0)
                along, total = along + weight * place, total + weight
            along /= total
        for k in range(3):
            places[i, k] = hit.origin[k] + along * line_direction(hit)[k]
    return places


@inline
def _crossing(hit: Record, other: Record) -> tuple[float, float]:
    """Where along a line another hit is nearest, and the inverse variance of that place."""
    a, b, origin = line_direction(hit), line_direction(other), hit.origin
    dx, dy, dz = (
        other.origin[0] - origin[0],
        other.origin[1] - origin[1],
        other.origin[2] - origin[2],
    )
    cosine = a[0] * b[0] + a[1] * b[1] + a[2] * b[2] if other.n_rows == 1 else 0.0
    sine2 = 1 - cosine**2
    if sine2 < 1e-8 or other.n_rows == 0:
        return 0.0, 0.0
    along = a[0] * dx + a[1] * dy + a[2] * dz - cosine * (b[0] * dx + b[1] * dy + b[2] * dz)
    along = min(max(along / sine2, hit.z_low), hit.z_high)
    gap = _distance(
        other, origin[0] + along * a[0], origin[1] + along * a[1], origin[2] + along * a[2]
    )
    return along, sine2 / (gap + hit.radius + other.radius + _SLACK) ** 2


@inline
def _distance(hit: Record, x: float, y: float, z: float) -> float:
    own_x, own_y, own_z = nearest_on_hit(hit, x, y, z)
    return math.sqrt((own_x - x) ** 2 + (own_y - y) ** 2 + (own_z - z) ** 2)


@kernel
def _seed(
    hits: Array, places: Array, outward: Array, start: float, span: int, n_rows: int, medium: Medium
) -> Helix:
    """Through a hit, the farthest of its neighbours, and the one best placed between them.

    Only hits of `n_rows` or more count. With fewer than three of them the seed is NaN.
    """
    rows, n = np.empty_like(outward), 0
    for i in outward:
        rows[n] = i
        n += hits[i].n_rows >= n_rows
    if n < 3:
        return Helix(np.nan, np.nan, np.nan, np.nan, np.nan, np.nan, np.nan)
    first, distances = places[rows[int(start * (n - 1))]], np.empty(n)
    for i in range(n):
        distances[i] = apart(first, places[rows[i]])
    near = sorted_order(distances)[:span]
    last, middle, widest = places[rows[near[-1]]], first, 0.0
    for i in near:
        room = min(distances[i], apart(last, places[rows[i]]))
        if room > widest:
            middle, widest = places[rows[i]], room
    seed = through_three(first, middle, last, medium.field, medium.source)
    if medium.field:
        return seed
    assumed = math.hypot(1, seed.tan_lambda) / medium.assumed_momentum
    return shifted(seed, 0.0, 0.0, 0.0, 0.0, assumed)


@inner
def _follow_both_ways(
    hits: Array, seed: Helix, medium: Medium, work: _Work, path: Array
) -> tuple[int, float]:
    """Go some way ahead, back to the track's start, and then to its end. Gives that last pass."""
    u, z, phi, dip, q = _SEED_SIGMAS
    dip, q = dip * (1 + abs(seed.tan_lambda)), q * (1 + abs(seed.q_over_pt))
    set_diagonal(work.covariance, (u * u, z * z, phi * phi, dip * dip, q * q))
    helix, n, score = seed, 0, 0.0
    for sense, most in ((1.0, _SETTLING_HITS), (-1.0, _ALL), (1.0, _ALL)):
        helix, n, score = _follow(hits, helix, sense, most, medium, work, path)
        helix = turned_round(helix)
        for i in range(5):
            for j in range(5):  # turning round changes the sign of u, tan(lambda) and q/pT
                flipped = (0 < i < 3) != (0 < j < 3)
                work.covariance[i, j] *= -_REUSE if flipped else _REUSE
    return n, score


@inner
def _follow(
    hits: Array, helix: Helix, sense: float, most: int, medium: Medium, work: _Work, path: Array
) -> tuple[Helix, int, float]:
    """Take up to `most` hits. Gives the last state, their number, and a score of up to 1 a hit."""
    for i in range(len(hits)):
        work.free[i] = hits[i].n_rows > 0
    n, score, so_far, reach = 0, 0.0, 0.0, _NEAR
    _list_candidates(hits, helix, reach, medium, work)
    while n < most:
        row = _nearest(work.arcs)
        if row < 0:
            if reach > _NEAR:
                break
            reach = np.inf
            _list_candidates(hits, helix, reach, medium, work)
            continue
        # A curler that has come in to its innermost sensor has begun there, unless it leaves by
        # another. The wires that lie beyond are those of its later turns.
        curls = abs(curvature(helix, medium.field)) * work.size * _CURLER_SIZES > 1
        arrived = n > _FEW_HITS and path[n - 1].hit == work.innermost
        if curls and arrived and hits[row].on_wire and not hits[work.innermost].on_wire:
            break
        there, arc, chi2, side = _take(helix, hits[row], work.arcs[row], sense, medium, work)
        work.arcs[row] = np.inf
        if math.isfinite(chi2):
            helix, so_far, reach, step = there, so_far + arc, _NEAR, path[n]
            step.hit, step.trusted, step.reached, step.arc, step.side = (
                row,
                True,
                True,
                so_far,
                side,
            )
            keep_helix(step.helix, helix)
            work.free[row], n = False, n + 1
            score += 1 - min(chi2 / _WORST_CHI2, 1.0)
            _list_candidates(hits, helix, reach, medium, work)
    return helix, n, score


@inline
def _nearest(arcs: Array) -> int:
    row, least = -1, np.inf
    for i in range(len(arcs)):
        if arcs[i] < least:
            row, least = i, arcs[i]
    return row


@inner
def _list_candidates(hits: Array, helix: Helix, reach: float, medium: Medium, work: _Work) -> None:
    """Fill in the path to each free hit within `reach` that lies roughly ahead."""
    field, errors = local_field(helix, medium), work.covariance
    secant = math.hypot(1, helix.tan_lambda)
    for i in range(len(hits)):
        hit, work.arcs[i] = hits[i], np.inf
        if not work.free[i] or _distance(hit, helix.x, helix.y, helix.z) > reach:
            continue
        arc, miss = _ahead(helix, hit, field)
        sigma = math.sqrt(errors[0, 0] + errors[1, 1] + arc**2 * (errors[2, 2] + errors[3, 3]))
        allowed = _ROUGH_SLACK + _ROUGH_SLACK_PER_MM * abs(arc) * secant + _GATE_SIGMAS * sigma
        if arc * secant < reach and miss < hit.radius + allowed:
            work.arcs[i] = arc


@inner
def _ahead(helix: Helix, hit: Record, field: float) -> tuple[float, float]:
    """The transverse path to a hit, or infinity if it lies behind; and how far the helix misses."""
    turn = 2 * math.pi / max(abs(curvature(helix, field)), 1e-12)
    arc, miss = _approach(helix, hit, 0.0, field)
    best, least = arc if arc > -min(_BEHIND, turn / 8) else np.inf, miss
    if miss < hit.radius + _ROUGH_SLACK or not field:
        return best, miss
    # On a later turn it must fit clearly better, as a circle comes back to the hits that it passed.
    pitch, there = turn * helix.tan_lambda, advance(helix, arc, field)
    climb = nearest_on_hit(hit, there.x, there.y, there.z)[2] - there.z
    turns = round(climb / pitch) if abs(pitch) > _LEAST_PITCH else 0
    turns = min(max(turns, int(best == np.inf)), _MOST_TURNS)
    if turns:
        arc, miss = _approach(helix, hit, arc + turns * turn, field)
        if miss + _ROUGH_SLACK < least and arc > 0:
            return arc, miss
    return best, least


@inner
def _approach(helix: Helix, hit: Record, arc: float, field: float) -> tuple[float, float]:
    """The path to a hit, within half a turn of `arc`, and the distance that is left."""
    for _ in range(2):
        there = advance(helix, arc, field)
        x, y, _ = nearest_on_hit(hit, there.x, there.y, there.z)
        arc += arc_to_point(there, x, y, field)
    arc += arc_to_hit(advance(helix, arc, field), hit, field)
    there = advance(helix, arc, field)
    return arc, _distance(hit, there.x, there.y, there.z)


@inner
def _take(
    helix: Helix, hit: Record, arc: float, sense: float, medium: Medium, work: _Work
) -> tuple[Helix, float, float, int]:
    """Propagate to a hit and update. Gives the state, the path, the chi2 or infinity, a side."""
    step_matrices, covariance = work.transports[0], work.predicted
    kink = _WIRE_KINK if hit.on_wire else _SENSOR_KINK
    secant2 = 1 + helix.tan_lambda**2
    scattering = secant2 * (kink / momentum(helix)) ** 2
    for i in range(5):
        for j in range(5):
            covariance[i, j] = work.covariance[i, j]
    covariance[2, 2] += scattering
    covariance[3, 3] += scattering * secant2
    covariance[4, 4] += (_KINK_LOSS * kink * helix.q_over_pt) ** 2
    helix = propagate(helix, arc, sense, medium, step_matrices, work.transports[1])[0]
    predict(covariance, step_matrices.transport, step_matrices.noise, covariance)
    field = local_field(helix, medium)
    slide = arc_to_hit(helix, hit, field)
    helix, arc = advance(helix, slide, field), arc + slide

    slack = _SLACK + _SLACK_PER_MM * abs(arc) * math.sqrt(secant2)
    change, chi2, balance = ZERO, 0.0, 0.0
    for k in range(1 if hit.on_wire else 2):
        residual, row, variance = _row(helix, hit, k, field)
        residual -= dot(row, change)
        spread = dot(times(covariance, row), row) + variance
        miss = abs(abs(residual) - hit.radius)
        if not miss < slack + _GATE_SIGMAS * math.sqrt(spread):
            return helix, arc, np.inf, 0
        chi2 = max(chi2, miss**2 / spread)
        excess = max(miss**2 / _FULL_WEIGHT_CHI2 - spread, 0.0)
        # The mean and the variance of a wire's two sides, as the prediction weighs them.
        balance = math.tanh(-residual * hit.radius / (spread + excess))
        variance += excess + 2 * (1 - balance**2) * hit.radius**2
        gain = update(covariance, row, variance)[0]
        change = added(change, gain, residual + balance * hit.radius)
    helix = shifted(helix, *change)
    if not is_sane(helix):
        return helix, arc, np.inf, 0
    for i in range(5):
        for j in range(5):
            work.covariance[i, j] = covariance[i, j]
    return helix, arc, chi2, int(balance > _SURE_SIDE) - int(balance < -_SURE_SIDE)


@inline
def _row(helix: Helix, hit: Record, k: int, field: float) -> tuple[float, Vector, float]:
    """A residual, its derivatives and its variance. A strip's second row is its length."""
    if hit.on_wire:
        distance, row = wire_row(helix, hit, field)
        return -distance, row, hit.sigma_u**2 + _WIRE_SIGMA**2
    residual, row = plane_row(helix, hit, hit.v if k else hit.u)
    return residual, row, (hit.sigma_v if k else hit.sigma_u) ** 2
