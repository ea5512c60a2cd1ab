"""What may become of one branch at one hit: it takes the hit, on either side, or passes it by."""

import math

from hitweave.events.collection import Array
from hitweave.finding.weave.hit_led.branches import (
    WALK,
    Scratch,
    admit,
    has_room,
    move,
    price_of_holes,
    take,
)
from hitweave.finding.weave.hit_led.settings import Rules
from hitweave.fitting.kalman import ZERO, Vector, added, dot, scaled, times, transported, update
from hitweave.fitting.measurements import arc_to_hit, drift_circle, drift_time, plane_row, wire_row
from hitweave.fitting.medium import Medium
from hitweave.fitting.paths import helix_of, keep_helix
from hitweave.kernel import Record, inline, inner
from hitweave.physics.helix import Helix, advance, shifted
from hitweave.physics.units import BENDING


@inline
def meet(
    parent: Array,
    member: int,
    sense: float,
    pool: Array,
    hits: Array,
    medium: Medium,
    rules: Rules,
    scratch: Scratch,
    young: Array,
    n: int,
) -> int:
    """Add the offspring of `parent[0]` to the beam `young`, of size `n`. Gives its new size."""
    old, entry, hit = parent[0], pool[member], hits[pool[member].hit]
    arc = arc_to_hit(helix_of(old.helix), hit, medium.field)
    if hit.element == old.element or not _within_reach(old, hit, arc, medium.field):
        cost = _hole_cost(old, hit, arc * hit.on_wire, rules)
    else:
        work = scratch.branches[-2:]
        work[0] = parent[0]
        branch = work[0]
        move(branch, arc, sense, medium, scratch.legs)
        prior = ZERO
        if hit.on_wire and branch.covariance[1, 1] > 50.0**2:
            prior = _relinearise(branch, hit, sense, medium, scratch.legs)
        cost = _hole_cost(branch, hit, 0.0, rules)
        share = rules.shared if entry.owner >= 0 else 1.0
        share *= entry.taken_on != scratch.counters[WALK]  # a curler meets its own hits again
        branch.shared = branch.shared + 1 if share < 1 else max(branch.shared - 3, 0)
        offer = (entry.belief, share, cost)
        if hit.on_wire and branch.gap > -15.0:
            n, settled = _on_wire(work, prior, member, hit, offer, medium, rules, scratch, young, n)
            if settled:
                return n
        elif branch.gap > -3.0:
            n = _on_plane(work, member, hit, offer, rules, scratch, young, n)
    old.rank = min(old.rank, old.score - cost)
    return admit(young, n, parent, rules)


@inline
def _within_reach(branch: Record, hit: Record, arc: float, field: float) -> bool:
    """A generous test that spares most strangers the full transport."""
    helix = advance(helix_of(branch.helix), arc, field)
    miss, row = wire_row(helix, hit, field) if hit.on_wire else plane_row(helix, hit, hit.u)
    back = (row[0], row[1], row[0] * arc, row[1] * arc, -0.5 * BENDING * field * row[0] * arc * arc)
    softness = abs(helix.q_over_pt)
    scatter = 0.012 * softness * (1 + 0.14 * softness) * abs(arc) * (abs(row[0]) + abs(row[1]))
    excess = abs(miss) - 0.8 * hit.cell - 0.5 - scatter
    return excess < 0 or excess**2 < 20 * dot(times(branch.covariance, back), back)


@inline
def _hole_cost(branch: Record, hit: Record, ahead: float, rules: Rules) -> float:
    """The price of the cells and layers that a branch crosses without a hit."""
    if branch.depth < 0:
        return max(branch.gap + ahead - 20.0, 0.0) * 0.05
    cells = (branch.gas_gap + ahead * (branch.gap - branch.gas_gap < 1)) / (
        1.35 * max(hit.cell, 10.0)
    )
    return price_of_holes(max(abs(hit.depth - branch.depth), cells) - 1, rules)


@inline
def _on_wire(
    work: Array,
    prior: Vector,
    member: int,
    hit: Record,
    offer: tuple[float, float, float],
    medium: Medium,
    rules: Rules,
    scratch: Scratch,
    young: Array,
    n: int,
) -> tuple[int, bool]:
    """Also says whether the matter is settled, so that no branch need pass the wire by."""
    (belief, share, cost), branch, child = offer, work[0], work[1]
    helix = helix_of(branch.helix)
    distance, row = wire_row(helix, hit, medium.field)
    distance += dot(row, prior)
    spread = dot(times(branch.covariance, row), row)
    radius, variance, speed = drift_circle(
        hit, drift_time(hit, helix.z, branch.time, medium), medium
    )
    variance += rules.blur**2 + speed**2 * branch.time_variance
    off_end = max(hit.z_low - helix.z, helix.z - hit.z_high, 0.0) ** 2
    off_end /= branch.covariance[1, 1] + 100.0
    too_early, radius = min(radius, 0.0) ** 2 / variance, max(radius, 0.0)
    one_sided = radius * radius < variance  # the sides cannot be told apart
    if one_sided:
        variance, radius = variance + radius * radius, 0.0
    precision = 1 / (spread + variance)
    density = (1 + one_sided) * math.sqrt(precision / (2 * math.pi))
    peak, settled = belief + math.log(density / rules.wire_density), False
    for k in range(2 - one_sided):
        side = 0 if one_sided else 1 - 2 * k
        residual = side * radius - distance
        chi2 = residual * residual * precision + off_end + too_early
        worth = peak - 0.5 * chi2
        gain = min(worth, worth * share) - cost
        if chi2 < rules.gate and has_room(young, n, branch.score + gain, rules):
            work[1] = work[0]
            change = added(prior, update(child.covariance, row, variance)[0], residual)
            _keep_sliding(child.covariance, helix, change, hit, medium.field)
            # The time of flight has a small filter of its own.
            lever = branch.time_variance * speed * precision
            child.time += lever * side * residual
            child.time_variance *= 1 - lever * speed * abs(side)
            take(child, change, member, hit, side, True, gain, scratch).gain = worth - cost
            n = admit(young, n, work[1:], rules)
            settled |= chi2 < 5.0 and spread < 3 * variance and worth >= 0
    crossed = spread < 4.0 and abs(distance) < 0.62 * hit.cell and off_end < 4.0
    if not settled and crossed and belief > -1.0 and branch.node >= 0:
        gain = rules.touch + belief if share == 1 else 0.3 * rules.touch
        take(branch, ZERO, member, hit, 0, False, gain - cost, scratch)
        return admit(young, n, work, rules), True
    return n, settled


@inline
def _on_plane(
    work: Array,
    member: int,
    hit: Record,
    offer: tuple[float, float, float],
    rules: Rules,
    scratch: Scratch,
    young: Array,
    n: int,
) -> int:
    (belief, share, cost), branch = offer, work[0]
    helix, change, chi2, density = helix_of(branch.helix), ZERO, 0.0, 1 / (2 * math.pi)
    for k in range(2):
        residual, row = plane_row(helix, hit, hit.v if k else hit.u)
        residual -= dot(row, change)
        sigma = 2 * (hit.sigma_v if k else hit.sigma_u)  # merged clusters have tails
        gain, precision = update(branch.covariance, row, sigma**2)
        change = added(change, gain, residual)
        chi2, density = chi2 + residual**2 * precision, density * math.sqrt(precision)
    if not chi2 < rules.gate + 6.0:
        return n
    worth = belief + math.log(density / rules.point_density) - 0.5 * chi2
    step = take(branch, change, member, hit, 0, True, min(worth, worth * share) - cost, scratch)
    step.gain = worth - cost
    return admit(young, n, work, rules)


@inner
def _relinearise(branch: Record, hit: Record, sense: float, medium: Medium, legs: Array) -> Vector:
    """Move a branch onto a distant wire, where the filter is linear. Gives the way back."""
    helix = helix_of(branch.helix)
    distance, row = wire_row(helix, hit, medium.field)
    spread = times(branch.covariance, row)
    variance = dot(spread, row)
    if variance < 16.0 or abs(distance) < 6.0 or distance**2 > 16 * variance:
        return ZERO
    jump = scaled(spread, -distance / variance)
    helix = shifted(helix, *jump)
    keep_helix(branch.helix, helix)
    move(branch, arc_to_hit(helix, hit, medium.field), sense, medium, legs)
    # The hits so far fix a curved family of tracks, and the jump was made along its tangent.
    branch.covariance[0, 0] += (5e-4 * jump[0] ** 2) ** 2
    branch.covariance[2, 2] += (2e-4 * jump[0]) ** 2
    return scaled(transported(legs[0].transport, jump), -1.0)


@inner
def _keep_sliding(
    covariance: Array, helix: Helix, change: Vector, hit: Record, field: float
) -> None:
    """A track seen by one stereo superlayer may slide along its wires, whichever way it heads.

    Unless the covariance follows each change of heading, the filter takes it for news of z.
    """
    if covariance[0, 0] < 25.0:
        return
    along = hit.u[0] * helix.cos_phi + hit.u[1] * helix.sin_phi
    shear, twist = -change[2] * along, change[4] * BENDING * field * along
    for _ in range(2):  # from the left, and after transposing, from the right
        for j in range(5):
            covariance[0, j] += shear * covariance[1, j]
            covariance[2, j] += shear * covariance[3, j] + twist * covariance[1, j]
        for i in range(5):
            for j in range(i):
                covariance[i, j], covariance[j, i] = covariance[j, i], covariance[i, j]
