"""Follow a track with a beam of Kalman filters, which settles left and right as it goes.

Every branch of the beam meets the same hits in the same order, and takes each on one side, on the
other, or not at all. A branch's score is the log of how much better a track explains its hits than
chance does, so the walk ends where the best score was reached.
"""

import math
from typing import NamedTuple

import numpy as np

from hitweave.events.collection import Array
from hitweave.finding.road import ROAD, lay_road
from hitweave.finding.rules import Rules
from hitweave.fitting.kalman import LEG, Vector, added, dot, predict, scaled, times, transported, update
from hitweave.fitting.measurements import arc_to_hit, drift_circle, drift_time, plane_row, wire_row
from hitweave.fitting.medium import Medium
from hitweave.fitting.paths import STEP, helix_of, keep_helix
from hitweave.fitting.transport import slowness, travel
from hitweave.kernel import Record, inline, inner, kernel
from hitweave.physics.helix import Helix, arc_to_point, curvature, shifted
from hitweave.physics.units import BENDING, LIGHT_SPEED

BRANCH = np.dtype(
    [
        ("helix", "f8", 7),
        ("covariance", "f8", (5, 5)),
        *[(name, "f8") for name in ("arc", "time", "time_variance")],
        ("score", "f8"),  # at the last hit
        ("rank", "f8"),  # the score less what the holes since then will cost
        ("gas_gap", "f8"),  # the path since the last hit: in gas, and in all
        ("gap", "f8"),
        ("node", "i8"),  # the last hit's, or -1
        ("depth", "i8"),
        ("element", "i8"),
        ("shared", "i8"),  # hits of other candidates in a row
        ("recent", "i8"),  # the last few choices, packed
    ]
)
NODE = np.dtype([("parent", "i8"), ("member", "i8")])

MOST_BRANCHES, MOST_STEPS = 32, 1024
_MOST_NODES, _MOST_STRETCHES = 16384, 250
_ZERO = (0.0, 0.0, 0.0, 0.0, 0.0)
_RECENT_BITS, _RECENT_MASK = 12, 2**36 - 1  # branches that agree on three hits are one


class Scratch(NamedTuple):
    branches: Array  # two beams, and two branches to work in
    nodes: Array
    steps: Array  # of the nodes
    road: Array
    legs: Array
    counters: Array  # nodes in use; walks so far


@kernel
def make_scratch() -> Scratch:
    return Scratch(
        np.zeros(2 * MOST_BRANCHES + 2, BRANCH),
        np.zeros(_MOST_NODES, NODE),
        np.zeros(_MOST_NODES, STEP),
        np.zeros(96, ROAD),
        np.zeros(2, LEG),
        np.zeros(2, np.int64),
    )


@inner
def follow(
    tip: Array,
    sense: float,
    pool: Array,
    hits: Array,
    medium: Medium,
    rules: Rules,
    scratch: Scratch,
    path: Array,
) -> int:
    """Walk from the branch `tip[0]`, and leave there the best branch at its last hit.

    Fills `path` with its steps, whose `hit` is a member of the pool, and gives their number.
    """
    beam, young = scratch.branches[:MOST_BRANCHES], scratch.branches[MOST_BRANCHES:-2]
    work = scratch.branches[-2:]
    scratch.counters[0] = 0
    scratch.counters[1] += 1
    walk = scratch.counters[1]
    start = tip[0]
    start.arc = start.score = start.rank = start.gap = start.gas_gap = 0.0
    start.node = start.depth = start.element = -1
    start.recent = start.shared = 0
    beam[0], n = tip[0], 1
    start.score = -np.inf

    for _ in range(_MOST_STRETCHES):
        lead = helix_of(beam[0].helix)
        length = min(80.0, 0.5 / max(abs(curvature(lead, medium.field)), 1e-6))
        goal = beam[0].arc + length
        work[0] = beam[0]
        move(work[0], length, sense, medium, scratch.legs)
        widths = _widths(beam[:n], work[0], medium.field)
        if length < 5.0 or not widths[0] < 400.0:
            break
        found = lay_road(
            lead, length, widths, medium.field, walk, beam[0].arc, pool, hits, scratch.road
        )
        if scratch.counters[0] + 3 * rules.branches * found > _MOST_NODES:
            break
        for k in range(found):
            n_young = 0
            for b in range(n):
                n_young = _meet(
                    beam[b : b + 1], scratch.road[k].member, sense, pool, hits, medium, rules,
                    scratch, young, n_young,
                )  # fmt: skip
            beam, young, n = young, beam, n_young
            for b in range(n):
                if beam[b].node >= 0 and beam[b].score > start.score:
                    tip[0] = beam[b]

        node = beam[0].node
        while node >= 0 and scratch.steps[node].arc > goal - 2 * length:
            pool[scratch.nodes[node].member].taken_on = walk
            node = scratch.nodes[node].parent
        n = _catch_up(beam, n, goal, start.score, sense, medium, rules, scratch.legs)
        if n == 0:
            break
    return _unwind(start.node, scratch, path)


@inner
def move(branch: Record, arc: float, sense: float, medium: Medium, legs: Array) -> None:
    helix, leg = helix_of(branch.helix), legs[0]
    end, in_gas = travel(helix, arc, sense, medium, leg.transport, leg.noise, legs[1:])
    predict(branch.covariance, leg.transport, leg.noise, branch.covariance)
    keep_helix(branch.helix, end)
    pace = slowness(helix, medium.mass)
    branch.time += sense * arc * pace
    # The mass is a guess, so the time of flight grows less sure: by a sixth over a metre.
    branch.time_variance += abs(arc) * 25.0 * pace * (pace - 0.8 / LIGHT_SPEED)
    branch.arc += arc
    branch.gap += arc
    branch.gas_gap += math.copysign(in_gas, arc)


@inner
def _widths(beam: Array, ahead: Record, field: float) -> tuple[float, float]:
    """How wide a road holds every branch's hits, given the best one at the end of the stretch."""
    across = 3.5 * math.sqrt(max(ahead.covariance[0, 0], beam[0].covariance[0, 0]))
    along_z = 3.0 * math.sqrt(max(ahead.covariance[1, 1], beam[0].covariance[1, 1]))
    apart = apart_z = 0.0
    for b in range(1, len(beam)):
        other = helix_of(beam[b].helix)
        dx, dy = ahead.helix[0] - other.x, ahead.helix[1] - other.y
        bend = curvature(other, field)
        aside = dy * other.cos_phi - dx * other.sin_phi - 0.5 * bend * (dx * dx + dy * dy)
        z = other.z + other.tan_lambda * arc_to_point(other, ahead.helix[0], ahead.helix[1], field)
        apart, apart_z = max(apart, abs(aside)), max(apart_z, abs(z - ahead.helix[2]))
    return across + min(apart, 25.0), along_z + min(apart_z, 300.0)


@inner
def _catch_up(
    beam: Array,
    n: int,
    goal: float,
    best: float,
    sense: float,
    medium: Medium,
    rules: Rules,
    legs: Array,
) -> int:
    """Bring the branches to the end of a stretch, and drop those that have lost the track."""
    kept = 0
    for b in range(n):
        branch = beam[b]
        move(branch, goal - branch.arc, sense, medium, legs)
        lost = branch.gas_gap > 18.0 * rules.most_holes or branch.gap > 450.0
        lost = lost or branch.shared > rules.most_shared
        if not lost and branch.score > best - 25.0:
            beam[kept] = beam[b]
            kept += 1
    return kept


@inline
def _hole_cost(branch: Record, hit: Record, rules: Rules) -> float:
    """The price of the cells and layers that a branch has crossed without a hit."""
    if branch.depth < 0:
        return max(branch.gap - 20.0, 0.0) * 0.05
    holes = max(abs(hit.depth - branch.depth), branch.gas_gap / (1.35 * max(hit.cell, 10.0))) - 1
    return max(min(holes, 1.0) * rules.first_hole + max(holes - 1, 0.0) * rules.next_hole, 0.0)


@inner
def _meet(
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
    """Add to `young` what may become of one branch at one hit."""
    work, child = scratch.branches[-2:-1], scratch.branches[-1:]
    entry, hit = pool[member], hits[pool[member].hit]
    work[0] = parent[0]
    branch = work[0]
    move(branch, arc_to_hit(helix_of(branch.helix), hit, medium.field), sense, medium, scratch.legs)
    prior = _relinearise(branch, hit, sense, medium, scratch.legs) if hit.on_wire else _ZERO
    helix, cost = helix_of(branch.helix), _hole_cost(branch, hit, rules)
    share = 0.0 if entry.taken_on == scratch.counters[1] else rules.shared if entry.owner >= 0 else 1.0
    base = branch.score - cost
    branch.shared = branch.shared + 1 if share < 1 else max(branch.shared - 3, 0)
    possible = hit.element != branch.element and branch.gap > -15.0
    settled = False

    if possible and hit.on_wire:
        distance, row = wire_row(helix, hit, medium.field)
        distance += dot(row, prior)
        spread = dot(times(branch.covariance, row), row)
        time = drift_time(hit, helix.z, branch.time, medium)
        radius, resolution, speed = drift_circle(hit, time, medium)
        variance = resolution**2 + rules.blur**2 + speed**2 * branch.time_variance
        off_end = max(hit.z_low - helix.z, helix.z - hit.z_high, 0.0) ** 2
        off_end /= branch.covariance[1, 1] + 100.0
        one_sided = radius * radius < variance  # the sides cannot be told apart
        if one_sided:
            variance, radius = variance + radius * radius, 0.0
        inverse = 1 / (spread + variance)
        peak = entry.belief + math.log(
            (1 + one_sided) * math.sqrt(inverse / (2 * math.pi)) / rules.wire_density
        )
        for k in range(2 - one_sided):
            side = 0 if one_sided else 1 - 2 * k
            residual = side * radius - distance
            chi2 = residual * residual * inverse + off_end
            worth = peak - 0.5 * chi2
            gain = _shared(worth, share)
            if chi2 < rules.gate and _has_room(young, n, base + gain, rules):
                child[0] = work[0]
                change = added(prior, update(child[0].covariance, row, variance)[0], residual)
                _keep_sliding(child[0].covariance, helix, change, hit, medium.field)
                lever = branch.time_variance * speed * inverse
                child[0].time += lever * side * residual
                child[0].time_variance *= 1 - lever * speed * abs(side)
                _take(child[0], change, member, hit, side, True, gain - cost, worth - cost, scratch)
                n = _admit(young, n, child, rules)
                settled |= chi2 < 5.0 and spread < 3 * variance and gain >= 0
        crossed = spread < 4.0 and abs(distance) < 0.62 * hit.cell and off_end < 4.0
        if not settled and crossed and entry.belief > -1.0 and branch.node >= 0:
            gain = rules.touch + entry.belief if share == 1 else 0.3 * rules.touch
            _take(branch, _ZERO, member, hit, 0, False, gain - cost, gain - cost, scratch)
            return _admit(young, n, work, rules)
    elif possible and branch.gap > -3.0:
        change, chi2, density = _update_on_plane(branch, helix, hit)
        worth = entry.belief + math.log(density / rules.point_density) - 0.5 * chi2
        gain = _shared(worth, share)
        if chi2 < rules.gate + 6.0 and _has_room(young, n, base + gain, rules):
            _take(branch, change, member, hit, 0, True, gain - cost, worth - cost, scratch)
            n = _admit(young, n, work, rules)

    if settled:
        return n
    parent[0].rank = min(parent[0].rank, base)
    return _admit(young, n, parent, rules)


@inner
def _relinearise(branch: Record, hit: Record, sense: float, medium: Medium, legs: Array) -> Vector:
    """Move a branch onto a distant wire, where the filter is linear. Gives the way back."""
    helix = helix_of(branch.helix)
    if branch.covariance[1, 1] < 50.0**2:
        return _ZERO
    distance, row = wire_row(helix, hit, medium.field)
    spread = times(branch.covariance, row)
    variance = dot(spread, row)
    if variance < 16.0 or abs(distance) < 6.0 or distance**2 > 16 * variance:
        return _ZERO
    jump = scaled(spread, -distance / variance)
    helix = shifted(helix, *jump)
    keep_helix(branch.helix, helix)
    move(branch, arc_to_hit(helix, hit, medium.field), sense, medium, legs)
    # The hits so far fix a curved family of tracks, and the jump was made along its tangent.
    branch.covariance[0, 0] += (5e-4 * jump[0] ** 2) ** 2
    branch.covariance[2, 2] += (2e-4 * jump[0]) ** 2
    return scaled(transported(legs[0].transport, jump), -1.0)


@inner
def _keep_sliding(covariance: Array, helix: Helix, change: Vector, hit: Record, field: float) -> None:
    """A track seen by one stereo superlayer may slide along its wires, whichever way it heads.

    Unless the covariance follows each change of heading, the filter takes that change for news of z.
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


@inline
def _shared(gain: float, share: float) -> float:
    return gain * share if gain > 0 else gain


@inner
def _update_on_plane(branch: Record, helix: Helix, hit: Record) -> tuple[Vector, float, float]:
    """Gives the change of state, the chi-square, and the peak of the residuals' density."""
    change, chi2, density = _ZERO, 0.0, 1 / (2 * math.pi)
    for k in range(2):
        residual, row = plane_row(helix, hit, hit.v if k else hit.u)
        residual -= dot(row, change)
        sigma = hit.sigma_v if k else hit.sigma_u
        gain, precision = update(branch.covariance, row, 4 * sigma**2)  # merged clusters have tails
        change = added(change, gain, residual)
        chi2, density = chi2 + residual**2 * precision, density * math.sqrt(precision)
    return change, chi2, density


@inner
def _take(
    branch: Record,
    change: Vector,
    member: int,
    hit: Record,
    side: int,
    trusted: bool,
    gain: float,
    worth: float,
    scratch: Scratch,
) -> None:
    helix = shifted(helix_of(branch.helix), *change)
    keep_helix(branch.helix, helix)
    index = scratch.counters[0]
    scratch.counters[0] += 1
    node, step = scratch.nodes[index], scratch.steps[index]
    node.parent, node.member = branch.node, member
    step.hit, step.side, step.trusted, step.reached = member, side, trusted, True
    step.arc, step.gain = branch.arc, worth
    keep_helix(step.helix, helix)
    branch.score += gain
    branch.rank, branch.gap, branch.gas_gap = branch.score, 0.0, 0.0
    branch.node, branch.depth, branch.element = index, hit.depth, hit.element
    choice = (4 * member + (side + 1 if trusted else 3)) % 2**_RECENT_BITS
    branch.recent = ((branch.recent << _RECENT_BITS) | choice) & _RECENT_MASK


@inline
def _has_room(beam: Array, n: int, rank: float, rules: Rules) -> bool:
    if n == 0:
        return True
    return rank > beam[0].rank - rules.margin and (n < rules.branches or rank > beam[n - 1].rank)


@inner
def _admit(beam: Array, n: int, new: Array, rules: Rules) -> int:
    """Put `new[0]` in a beam that is sorted by rank, unless it is a worse twin of one there."""
    branch = new[0]
    if not _has_room(beam, n, branch.rank, rules):
        return n
    place = min(n, rules.branches - 1)
    for b in range(n):
        other = beam[b]
        # Twins also agree on what the last hits cannot tell: where along the wires they are.
        if other.recent == branch.recent and _agree(other, branch):
            if other.rank >= branch.rank:
                return n
            place = b
            break
    n = max(n, place + 1)
    while place > 0 and beam[place - 1].rank < branch.rank:
        beam[place] = beam[place - 1]
        place -= 1
    beam[place] = new[0]
    while beam[n - 1].rank < beam[0].rank - rules.margin:
        n -= 1
    return n


@inline
def _agree(a: Record, b: Record) -> bool:
    return (
        (a.helix[2] - b.helix[2]) ** 2 < 4 * a.covariance[1, 1]
        and (a.helix[5] - b.helix[5]) ** 2 < 4 * a.covariance[3, 3]
        and (a.helix[6] - b.helix[6]) ** 2 <= 4 * a.covariance[4, 4]
    )


@inner
def _unwind(last: int, scratch: Scratch, path: Array) -> int:
    n, node = 0, last
    while node >= 0:
        n, node = n + 1, scratch.nodes[node].parent
    node = last
    for i in range(n - 1, -1, -1):
        if i < len(path):
            path[i] = scratch.steps[node]
        node = scratch.nodes[node].parent
    return min(n, len(path))
