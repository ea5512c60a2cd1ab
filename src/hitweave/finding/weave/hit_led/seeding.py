"""Grow short chains of hits from links, and turn a chain into a first guess of a track."""

import math

import numpy as np

from hitweave.events.collection import Array
from hitweave.finding.weave.hit_led.road import sorted_order
from hitweave.finding.weave.hit_led.settings import Doubts
from hitweave.fitting.kalman import Vector, added, row_of, set_diagonal, set_row
from hitweave.fitting.measurements import is_stereo, position_at
from hitweave.fitting.paths import keep_helix
from hitweave.fitting.triplet import through_points
from hitweave.kernel import Record, inline, inner, kernel
from hitweave.physics.helix import Helix, circle

_NEIGHBOURS, LONGEST_CHAIN = 5, 7
# A pool member's best links, best first.
LINKS = np.dtype([("n", "i8"), ("member", "i8", _NEIGHBOURS), ("score", "f8", _NEIGHBOURS)])
_TYPICAL_DIP = 0.3


@kernel
def best_links(
    pool: Array, hits: Array, first_row: int, first: Array, second: Array, score: Array
) -> Array:
    """Keep the links within a superlayer, or among sensors: others say nothing of direction."""
    member_of = np.full(len(hits), -1)
    for i in range(len(pool)):
        member_of[pool[i].hit] = i
    links = np.zeros(len(pool), LINKS)
    for k in range(len(score)):
        a, b = member_of[first[k] - first_row], member_of[second[k] - first_row]
        if a >= 0 and b >= 0 and hits[pool[a].hit].superlayer == hits[pool[b].hit].superlayer:
            _insert(links[a], b, score[k])
            _insert(links[b], a, score[k])
    return links


@inline
def _insert(links: Record, member: int, score: float) -> None:
    place = links.n
    links.n = min(links.n + 1, _NEIGHBOURS)
    while place > 0 and links.score[place - 1] < score:
        if place < _NEIGHBOURS:
            links.member[place], links.score[place] = (
                links.member[place - 1],
                links.score[place - 1],
            )
        place -= 1
    if place < _NEIGHBOURS:
        links.member[place], links.score[place] = member, score


@inner
def grow_chain(
    start: int, links: Array, pool: Array, hits: Array, weakest: float, chain: Array
) -> tuple[int, float]:
    """Add the best free link at either end that lengthens the chain. Gives size and total score."""
    chain[0], n, total = start, 1, 0.0
    longest = LONGEST_CHAIN if hits[pool[start].hit].on_wire else 3
    while n < longest:
        best, best_score, at_head = -1, weakest, False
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
                onward = dx * ex + dy * ey
                if pool[member].owner < 0 and (n == 1 or onward > 0.3 * abs(dx * ey - dy * ex)):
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
def seed_order(links: Array, pool: Array, hits: Array, field: float, weakest: float) -> Array:
    """Stiff triplets of points come first, as they know z; then long chains on axial wires."""
    chain, delay = np.empty(LONGEST_CHAIN, np.int64), np.empty(len(pool))
    for i in range(len(pool)):
        hit = hits[pool[i].hit]
        size, strength = grow_chain(i, links, pool, hits, weakest, chain)
        delay[i] = (
            size - 2 * strength + 3.0 * (size < 4) + 0.001 * pool[i].radius - 0.5 * pool[i].belief
        )
        if hit.on_wire:
            delay[i] += 2.0 * is_stereo(hit) - 2.0
        elif size == 3:
            a, b, c = hits[pool[chain[0]].hit], hits[pool[chain[1]].hit], hits[pool[chain[2]].hit]
            delay[i] += (
                2.5 * abs(through_points(a.origin, b.origin, c.origin, field).q_over_pt) - 12.0
            )
    return sorted_order(delay)


@inner
def on_circle(first: Record, last: Record, helix: Helix, field: float, ring: float) -> bool:
    """Whether a chain with these ends runs along a helix's circle, or a little inside it."""
    x, y, radius = circle(helix, field)
    (x0, y0), (x1, y1) = position_at(first, helix.z), position_at(last, helix.z)
    off0, off1 = math.hypot(x0 - x, y0 - y) - radius, math.hypot(x1 - x, y1 - y) - radius
    parallel = abs(off0 - off1) < 0.4 * math.hypot(x1 - x0, y1 - y0) + 10.0
    return parallel and -3 * ring < off0 + off1 < ring


@inner
def guess_track(
    chain: Array, pool: Array, hits: Array, field: float, doubts: Doubts, branch: Record
) -> float:
    """Set a branch to the middle of a chain, heading outwards. Gives the way back to its start."""
    inner_end, outer_end = pool[chain[0]], pool[chain[len(chain) - 1]]
    if inner_end.radius > outer_end.radius:
        inner_end, outer_end = outer_end, inner_end
    first, last = hits[inner_end.hit], hits[outer_end.hit]
    middle = hits[pool[chain[len(chain) // 2]].hit]
    if not first.on_wire:
        centre = middle.origin if len(chain) > 2 else first.origin
        helix = through_points(first.origin, centre, last.origin, field)
        keep_helix(branch.helix, helix)
        q_variance = 1.0 + (0.3 * helix.q_over_pt) ** 2 if len(chain) > 2 else doubts.q_over_pt**2
        turn = 0.05 if len(chain) > 2 else 0.015 * doubts.q_over_pt
        set_diagonal(branch.covariance, (0.1, 0.1, turn**2, 0.01, q_variance))
        return 0.0

    radius = 0.5 * (inner_end.radius + outer_end.radius)
    z = _TYPICAL_DIP * radius
    (x0, y0), (x1, y1) = position_at(first, z), position_at(last, z)
    length = max(math.hypot(x1 - x0, y1 - y0), 1.0)
    c, s = (x1 - x0) / length, (y1 - y0) / length
    keep_helix(branch.helix, Helix(0.5 * (x0 + x1), 0.5 * (y0 + y1), z, c, s, _TYPICAL_DIP, 0.0))
    set_diagonal(
        branch.covariance, (25.0, 0.0, (min(11.0 / length, 0.6)) ** 2, 0.0, doubts.q_over_pt**2)
    )
    # On stereo wires, an error of z is an error across the track too.
    stereo = middle.u[1] * c - middle.u[0] * s
    dip = 0.8 / radius
    _widen(
        branch.covariance,
        (stereo, 1.0, stereo * dip, dip, 0.0),
        doubts.z * min(radius / 600.0, 1.0),
    )
    _widen(branch.covariance, (0.0, 0.0, stereo, 1.0, 0.0), doubts.dip)
    return 0.5 * length


@inline
def _widen(covariance: Array, direction: Vector, sigma: float) -> None:
    for i in range(5):
        set_row(covariance, i, added(row_of(covariance, i), direction, direction[i] * sigma**2))
