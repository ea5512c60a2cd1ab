"""Seeding: grow short chains of hits from links, and estimate a track state from a chain."""

import math

import numpy as np

from hitweave.events.collection import Array
from hitweave.finding.sorting import FALLING, make_room, sorted_order
from hitweave.finding.weave.hit_led.settings import SeedSigmas
from hitweave.fitting.measurements import is_stereo, position_at
from hitweave.fitting.paths import keep_helix
from hitweave.fitting.triplet import through_points
from hitweave.jit.kernel import Record, inline, inner, kernel
from hitweave.physics.helix import Helix
from hitweave.propagation.matrices import Vector, added, row_of, set_diagonal, set_row

_NEIGHBOURS, MAX_SEED_WIRES, _MAX_SEED_POINTS = 5, 7, 3
# A pool member's best links, best first.
_LINKS = np.dtype([("n", "i8"), ("member", "i8", _NEIGHBOURS), ("score", "f8", _NEIGHBOURS)])
_ONWARD = 0.3  # the cotangent of the largest angle between a chain and its next link

# Seeds are tried by rising cost. A hit costs 1, and these are added or taken off.
_LINK_BONUS, _SIGNAL_BONUS = 2, 0.5  # times the links' probabilities; the log signal probability
_SHORT_COST, _SHORT = 3.0, 4  # of a chain of fewer hits, whose direction is poor
_RADIUS_COST = 0.001  # per mm, so that inner seeds go first among equals
_AXIAL_BONUS = 2.0  # an axial chain's place does not depend on the unknown z
_TRIPLET_BONUS, _TRIPLET_COST = 12.0, 2.5  # points know z, but soft triplets are often fake; GeV

# The prior of a seed of points. A pair has no curvature, so its direction depends on q/pT.
_POINT_VARIANCE, _POINT_DIP_VARIANCE = 0.1, 0.01  # mm2; of tan(lambda)
_TRIPLET_PHI, _PAIR_PHI = 0.05, 0.015  # rad, rad GeV
_TRIPLET_Q, _TRIPLET_Q_FRACTION = 1.0, 0.3  # 1/GeV
# The prior of a seed of wires, which knows the track to about a cell at either end.
_WIRE_U, _WIRE_ENDS, _MAX_WIRE_PHI = 5.0, 11.0, 0.6  # mm, mm, rad
_TYPICAL_DIP = 0.3  # tan(lambda)
_POINTING = 0.8  # of z / r: most tracks come from near the origin, so z and tan(lambda) go together
_OUTER_RADIUS = 600.0  # mm, within which the sigma of z shrinks with the radius


@kernel
def best_links(
    pool: Array, hits: Array, first_row: int, first: Array, second: Array, score: Array
) -> Array:
    """Keep the links within a superlayer, or among sensors: others say nothing of direction."""
    member_of = np.full(len(hits), -1)
    for i in range(len(pool)):
        member_of[pool[i].hit] = i
    links = np.zeros(len(pool), _LINKS)
    for k in range(len(score)):
        a, b = member_of[first[k] - first_row], member_of[second[k] - first_row]
        if a >= 0 and b >= 0 and hits[pool[a].hit].superlayer == hits[pool[b].hit].superlayer:
            _add_link(links[a], b, score[k])
            _add_link(links[b], a, score[k])
    return links


@inline
def _add_link(links: Record, member: int, score: float) -> None:
    place = make_room(links.member, links.score, links.n, score, FALLING)
    if place < _NEIGHBOURS:
        links.member[place], links.score[place] = member, score
        links.n = min(links.n + 1, _NEIGHBOURS)


@inner
def grow_seed(
    start: int, links: Array, pool: Array, hits: Array, min_link: float, chain: Array
) -> tuple[int, float]:
    """Add the best free link at either end that lengthens the chain. Gives size and total score."""
    chain[0], n, total = start, 1, 0.0
    longest = MAX_SEED_WIRES if hits[pool[start].hit].on_wire else _MAX_SEED_POINTS
    while n < longest:
        best, best_score, at_head = -1, min_link, False
        for head in range(2):
            end, other = (chain[0], chain[n - 1]) if head else (chain[n - 1], chain[0])
            here, back = hits[pool[end].hit].origin, hits[pool[other].hit].origin
            dx, dy = here[0] - back[0], here[1] - back[1]
            for k in range(links[end].n):
                member, score = links[end].member[k], links[end].score[k]
                if score <= best_score:
                    break
                there = hits[pool[member].hit].origin
                ex, ey = there[0] - here[0], there[1] - here[1]
                onward = dx * ex + dy * ey > _ONWARD * abs(dx * ey - dy * ex)
                if pool[member].owner < 0 and (n == 1 or onward):
                    best, best_score, at_head = member, score, head == 1
        if best < 0:
            break
        if at_head:
            for i in range(n, 0, -1):
                chain[i] = chain[i - 1]
        chain[0 if at_head else n] = best
        n, total = n + 1, total + best_score
    return n, total


@kernel
def seed_order(links: Array, pool: Array, hits: Array, field: float, min_link: float) -> Array:
    """Stiff triplets of points come first, as they know z; then long chains on axial wires."""
    chain, cost = np.empty(MAX_SEED_WIRES, np.int64), np.empty(len(pool))
    for i in range(len(pool)):
        member, hit = pool[i], hits[pool[i].hit]
        size, strength = grow_seed(i, links, pool, hits, min_link, chain)
        own = size - _LINK_BONUS * strength + _SHORT_COST * (size < _SHORT)
        cost[i] = own + _RADIUS_COST * member.radius - _SIGNAL_BONUS * member.log_signal
        if hit.on_wire:
            cost[i] -= _AXIAL_BONUS * (not is_stereo(hit))
        elif size == _MAX_SEED_POINTS:
            a, b, c = hits[pool[chain[0]].hit], hits[pool[chain[1]].hit], hits[pool[chain[2]].hit]
            per_pt = abs(through_points(a.origin, b.origin, c.origin, field).q_over_pt)
            cost[i] += _TRIPLET_COST * per_pt - _TRIPLET_BONUS
    return sorted_order(cost)


@inner
def estimate_state(
    chain: Array, pool: Array, hits: Array, field: float, sigmas: SeedSigmas, branch: Record
) -> float:
    """Set a branch to the middle of a chain, heading outwards. Gives the arc back to its start."""
    inner_end, outer_end = pool[chain[0]], pool[chain[len(chain) - 1]]
    if inner_end.radius > outer_end.radius:
        inner_end, outer_end = outer_end, inner_end
    first, last = hits[inner_end.hit], hits[outer_end.hit]
    middle, covariance = hits[pool[chain[len(chain) // 2]].hit], branch.covariance
    if not first.on_wire:
        centre = middle.origin if len(chain) > 2 else first.origin
        helix = through_points(first.origin, centre, last.origin, field)
        keep_helix(branch.helix, helix)
        phi, q_variance = _PAIR_PHI * sigmas.q_over_pt, sigmas.q_over_pt**2
        if len(chain) > 2:
            phi = _TRIPLET_PHI
            q_variance = _TRIPLET_Q**2 + (_TRIPLET_Q_FRACTION * helix.q_over_pt) ** 2
        prior = _POINT_VARIANCE, _POINT_VARIANCE, phi**2, _POINT_DIP_VARIANCE, q_variance
        set_diagonal(covariance, prior)
        return 0.0

    radius = 0.5 * (inner_end.radius + outer_end.radius)
    z = _TYPICAL_DIP * radius
    (x0, y0), (x1, y1) = position_at(first, z), position_at(last, z)
    length = max(math.hypot(x1 - x0, y1 - y0), 1.0)
    c, s = (x1 - x0) / length, (y1 - y0) / length
    keep_helix(branch.helix, Helix(0.5 * (x0 + x1), 0.5 * (y0 + y1), z, c, s, _TYPICAL_DIP, 0.0))
    phi = min(_WIRE_ENDS / length, _MAX_WIRE_PHI)
    set_diagonal(covariance, (_WIRE_U**2, 0.0, phi**2, 0.0, sigmas.q_over_pt**2))
    # On stereo wires, an error of z is an error across the track too.
    stereo, dip = middle.u[1] * c - middle.u[0] * s, _POINTING / radius
    sigma_z = sigmas.z * min(radius / _OUTER_RADIUS, 1.0)
    _widen(covariance, (stereo, 1.0, stereo * dip, dip, 0.0), sigma_z)
    _widen(covariance, (0.0, 0.0, stereo, 1.0, 0.0), sigmas.tan_lambda)
    return 0.5 * length


@inline
def _widen(covariance: Array, direction: Vector, sigma: float) -> None:
    for i in range(5):
        set_row(covariance, i, added(row_of(covariance, i), direction, direction[i] * sigma**2))
