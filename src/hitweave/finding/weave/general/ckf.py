"""A combinatorial Kalman filter that is led by the hits, through any mixture of them.

Each step goes along the helix to the next hits that show a sensor, or to the next wire that fits.
The branch that has come least far is always extended first, so rivals are compared fairly.
"""

import math
from typing import NamedTuple

import numpy as np

from hitweave.events.collection import Array
from hitweave.finding.sorting import FALLING, make_room
from hitweave.finding.weave.general.surroundings import EventHits
from hitweave.finding.weave.general.tree import along_chord
from hitweave.finding.weave.general.update import STATE, propagate_state, scatter, take, weigh
from hitweave.fitting.measurements import arc_to_hit, incidence, normal_of, plane_row, wire_row
from hitweave.fitting.paths import STEP, helix_of, is_sane
from hitweave.jit.kernel import Record, inline, inner, kernel
from hitweave.physics.helix import Helix, advance, curvature
from hitweave.physics.vectors import dot, moved, vector
from hitweave.propagation.matrices import TRANSPORT
from hitweave.propagation.medium import Medium
from hitweave.propagation.propagator import local_field

BRANCH = np.dtype(
    [
        ("score", "f8"),
        ("state", STATE),
        ("missed", "f8"),  # the cost of the holes since its last hit
        ("last", "i8"),  # its last hit's place in the trail
        ("clear", "f8"),  # the arc up to which sensors belong to the layer that it last crossed
        ("stride", "f8"),  # the arc of its last step
        ("spacing", "f8"),  # mm across the wires, between its hits on them
    ]
)
# The hits of all branches, each with the one before it.
TRAIL = np.dtype(
    [("parent", "i8"), ("step", STEP), ("score", "f8"), ("holes", "f8"), ("variances", "f8", 5)]
)
CROSSING = np.dtype(
    [
        ("hit", "i8"),
        *[(name, "f8") for name in ("arc", "depth", "gain", "sensor")],  # `sensor`: how surely
    ]
)
_CHOICE = np.dtype([("crossing", "i8"), ("gain", "f8")])
_MOST_BRANCHES, _MOST_CHOICES, _LONGEST_TRAIL, _MOST_NEAR = 6, 3, 20_000, 400
_BEHIND = 5.0  # by how much score a branch may trail the best that has come as far
_DROP = 7.0  # and its own best, before it ends
HOLE_COST, END_COST = 2.3, 3.0  # the latter is that of stopping short of further sensors
_LEAST_GAIN, _TAKEN_GAIN = -2.5, -0.7  # the latter for a hit that is firmly another track's
_SURE_WIRE = 2.5  # the gain of a wire that is taken with no second thought
_SIDE_MARGIN = 2.5
_ROAD = 4.0  # sigmas
_SAGITTA, _LONGEST_TURN = 1.5, 0.5  # mm and radians, of one chord
_WIDEST_ROAD, _LONGEST_GAP = 150.0, 4.5  # mm and radians of turning, at which a search gives up
_SAME_SENSOR = 0.15  # mm along the normal


class Workspace(NamedTuple):
    branches: Array
    trail: Array
    crossings: Array
    choices: Array
    near: Array
    states: Array  # two of scratch
    steps: Array  # one TRANSPORT of scratch
    seen: Array  # for each hit, the search along a helix that last met it
    used: Array  # for each hit, the call of `follow` that last took it, and at which arc
    counters: Array  # of those searches and calls, and of the trail's length


_SEARCHES, _CALLS, _TRAIL_LENGTH = range(3)


@kernel
def workspace(n_hits: int) -> Workspace:
    return Workspace(
        np.empty(_MOST_BRANCHES + 2 * _MOST_CHOICES + 3, BRANCH),
        np.empty(_LONGEST_TRAIL, TRAIL),
        np.empty(_MOST_NEAR, CROSSING),
        np.empty(_MOST_CHOICES, _CHOICE),
        np.empty(_MOST_NEAR, np.int32),
        np.zeros(2, STATE),
        np.zeros(1, TRANSPORT),
        np.zeros(n_hits, np.int64),
        np.zeros((n_hits, 2)),
        np.zeros(3, np.int64),
    )


@inner
def begin(work: Workspace, cell: float) -> Record:
    """Start a new search, and give its one branch, whose state is the caller's to set."""
    work.counters[_CALLS] += 1
    work.counters[_TRAIL_LENGTH] = 0
    branch = work.branches[0]
    branch.score = branch.missed = branch.clear = 0.0
    branch.last, branch.stride, branch.spacing = -1, 2 * cell, cell
    return branch


@inner
def add_hit(
    branch: Record, row: int, side: int, gain: float, event: EventHits, work: Workspace
) -> None:
    """Note a hit that the branch's state has just taken."""
    n, state = work.counters[_TRAIL_LENGTH], branch.state
    entry, step, hit = work.trail[n], work.trail[n].step, event.hits[row]
    if branch.last >= 0:
        before = work.trail[branch.last].step
        branch.stride = max(state.arc - before.arc, 0.5 * branch.stride)
        if hit.on_wire and event.hits[before.hit].on_wire:
            gap = across_wire(helix_of(state.helix), hit) * abs(state.arc - before.arc)
            branch.spacing += 0.15 * (
                min(max(gap, 0.5 * event.cell), 3 * branch.spacing) - branch.spacing
            )
    branch.score += gain
    entry.parent, entry.score, entry.holes = branch.last, branch.score, branch.missed
    step.hit, step.side, step.arc, step.gain = row, side, state.arc, gain
    step.trusted = step.reached = True
    for k in range(7):
        step.helix[k] = state.helix[k]
    for k in range(5):
        entry.variances[k] = state.covariance[k, k]
    branch.last, branch.missed = n, 0.0
    branch.clear = state.arc + _depth(helix_of(state.helix), hit, event.surroundings[row])
    work.used[row, 0], work.used[row, 1] = work.counters[_CALLS], state.arc
    work.counters[_TRAIL_LENGTH] = n + 1


@inner
def follow(
    event: EventHits, taken: Array, medium: Medium, sense: float, limit: float, work: Workspace
) -> tuple[int, float]:
    """Extend the first branch, which has a hit, up to an arc of `limit`.

    Gives the place in the trail of the best track's last hit, and the cost of its ending there.
    `sense` is -1 against the particle's flight.
    """
    branches, n = work.branches, 1
    best, best_score = branches[0].last, branches[0].score - END_COST
    leader = peak = branches[0].score
    while n and work.counters[_TRAIL_LENGTH] < _LONGEST_TRAIL - 2 * _MOST_CHOICES:
        first = 0
        for i in range(1, n):
            first = i if branches[i].state.arc < branches[first].state.arc else first
        branches[-1], branches[first], n = branches[first], branches[n - 1], n - 1
        branch, before = branches[-1], n
        n_crossings = _next_crossings(branch, event, taken, medium, limit, work)
        if n_crossings == 0 and branch.score > best_score:
            best, best_score = branch.last, branch.score
        if n_crossings:
            n = _branch_out(branch, n_crossings, n, event, medium, sense, work)
        for i in range(before, n):
            if work.trail[branches[i].last].score - END_COST > best_score:
                best, best_score = branches[i].last, work.trail[branches[i].last].score - END_COST
        leader = -np.inf
        for i in range(n):
            leader = max(leader, branches[i].score)
        peak = max(peak, leader)
        n = _prune(branches, n, before, max(leader - _BEHIND, peak - _DROP), work.trail)
    return best, work.trail[best].score - best_score


@inner
def _prune(branches: Array, n: int, first_new: int, least: float, trail: Array) -> int:
    """Drop the weak, and the worse of any two that have met again."""
    for i in range(first_new, n):
        for j in range(first_new):
            if _have_met(branches[i], branches[j], trail):
                branches[i if branches[i].score < branches[j].score else j].score = -np.inf
    while n:
        worst = 0
        for i in range(1, n):
            worst = i if branches[i].score < branches[worst].score else worst
        if n <= _MOST_BRANCHES and branches[worst].score >= least:
            break
        branches[worst], n = branches[n - 1], n - 1
    return n


@inline
def _have_met(a: Record, b: Record, trail: Array) -> bool:
    step_a, step_b = trail[a.last].step, trail[b.last].step
    if step_a.hit != step_b.hit or step_a.side != step_b.side or a.missed != b.missed:
        return False
    one, other, covariance = helix_of(a.state.helix), helix_of(b.state.helix), a.state.covariance
    chi2 = (one.cos_phi * other.sin_phi - one.sin_phi * other.cos_phi) ** 2 / covariance[2, 2]
    chi2 += (one.tan_lambda - other.tan_lambda) ** 2 / covariance[3, 3]
    chi2 += (one.q_over_pt - other.q_over_pt) ** 2 / (covariance[4, 4] + 1e-12)
    return abs(a.state.arc - b.state.arc) < 0.5 * a.stride and chi2 < 6


@inner
def _branch_out(
    branch: Record,
    n_crossings: int,
    n: int,
    event: EventHits,
    medium: Medium,
    sense: float,
    work: Workspace,
) -> int:
    """Add a branch for each of the best hits, and one that takes none. Gives the new number."""
    crossings, choices, step = work.crossings, work.choices, work.steps[0]
    n_choices, sensor, last, surest = 0, 0.0, 0, 0
    for i in range(n_crossings):
        sensor += crossings[i].sensor
        last = i if crossings[i].arc > crossings[last].arc else last
        surest = i if crossings[i].sensor > crossings[surest].sensor else surest
        if crossings[i].gain > _LEAST_GAIN:
            place = make_room(choices, choices["gain"], n_choices, crossings[i].gain, FALLING)
            if place < _MOST_CHOICES:
                choices[place].crossing, choices[place].gain = i, crossings[i].gain
                n_choices = min(n_choices + 1, _MOST_CHOICES)
    field, is_sure = local_field(helix_of(branch.state.helix), medium), False
    for k in range(n_choices):
        crossing = crossings[choices[k].crossing]
        if crossing.gain < choices[0].gain - _BEHIND:
            break
        hit, around = event.hits[crossing.hit], event.surroundings[crossing.hit]
        for other_side in range(1 + hit.on_wire):
            work.branches[n] = branch
            child, side, gain = work.branches[n], 0, crossing.gain
            propagate_state(branch.state, crossing.arc, medium, child.state, step)
            margin = 0.0
            if hit.on_wire:
                _, side, margin = weigh(child.state, hit, around.log_density, field)
                # Sides that are this close are one measurement.
                margin = margin if hit.radius > hit.sigma_u else np.inf
                side, gain = (-side, gain - margin) if other_side else (side, gain)
                is_sure |= (
                    gain > _SURE_WIRE and child.state.covariance[0, 0] < (0.05 * event.cell) ** 2
                )
                gap = _gap_cost(child, hit, event, work.trail)
                gain, child.missed = gain - math.log(child.spacing), child.missed + gap
                child.score -= gap
            take(child.state, hit, side, field)
            scatter(child.state, hit, sense, medium, step)
            if is_sane(helix_of(child.state.helix)):
                add_hit(child, crossing.hit, side, gain, event, work)
                n += 1
            if margin > _SIDE_MARGIN:
                break
    if is_sure:
        return n
    work.branches[n] = branch
    child = work.branches[n]
    propagate_state(branch.state, max(crossings[last].arc, 0.0) + 1e-3, medium, child.state, step)
    if sensor > 0:
        scatter(child.state, event.hits[crossings[surest].hit], sense, medium, step)
        child.clear = child.state.arc + 0.3 * crossings[surest].depth
    cost = HOLE_COST * min(sensor, 1.0) + 0.1  # never nothing, so that every search ends
    child.score, child.missed = child.score - cost, child.missed + cost
    return n + 1


@inline
def across_wire(helix: Helix, hit: Record) -> float:
    """The path across a wire for each mm of transverse path."""
    along = dot(vector(hit.u), (helix.cos_phi, helix.sin_phi, helix.tan_lambda))
    return math.sqrt(max(1 + helix.tan_lambda**2 - along**2, 1e-6))


@inline
def _gap_cost(branch: Record, hit: Record, event: EventHits, trail: Array) -> float:
    """Of the cells with no hit before this one. A long gap is likelier a space with no wires."""
    before = trail[branch.last].step
    if not event.hits[before.hit].on_wire:
        return 2.0
    gap = across_wire(helix_of(branch.state.helix), hit) * abs(branch.state.arc - before.arc)
    cells = gap / branch.spacing
    return cells if cells < 3 else 3 + 1.3 * math.log(cells / 3)


@inline
def _depth(helix: Helix, hit: Record, around: Record) -> float:
    """The transverse path through the layer of a hit."""
    if hit.on_wire:
        return 0.0
    return around.depth / (max(incidence(helix, hit), 0.2) * math.sqrt(1 + helix.tan_lambda**2))


@inner
def _next_crossings(
    branch: Record, event: EventHits, taken: Array, medium: Medium, limit: float, work: Workspace
) -> int:
    """Fill in the hits of the next layer on a branch's way, with arcs from its state."""
    state, crossings = branch.state, work.crossings
    helix, covariance = helix_of(state.helix), state.covariance
    field = local_field(helix, medium)
    bend, secant = abs(curvature(helix, field)) + 1e-9, math.sqrt(1 + helix.tan_lambda**2)
    per_q = 0.5 * bend / max(abs(helix.q_over_pt), 1e-9) if field else 0.0
    work.counters[_SEARCHES] += 1
    n, low, length = 0, 0.0, 1.6 * branch.stride + 1 / secant
    first, stop = np.inf, limit - state.arc
    start = (helix.x, helix.y, helix.z)
    while low < stop:
        across = math.sqrt(covariance[0, 0]) + math.sqrt(covariance[2, 2]) * low
        longest = math.sqrt(8 * max(_SAGITTA, across) / bend)
        high = min(low + min(length, longest, _LONGEST_TURN / bend), stop)
        across += (
            math.sqrt(covariance[2, 2]) * (high - low)
            + math.sqrt(covariance[4, 4]) * per_q * high**2
        )
        along = math.sqrt(covariance[1, 1]) + math.sqrt(covariance[3, 3]) * high
        if n == 0 and (_ROAD * across > _WIDEST_ROAD or bend * low > _LONGEST_GAP):
            break
        width = _ROAD * across + bend * (high - low) ** 2 / 8
        there = advance(helix, high, field)
        end, margin = (there.x, there.y, there.z), (width, width, _ROAD * along + 0.1)
        middle = 0.5 * (low + high)
        centre = advance(helix, middle, field)
        for i in range(along_chord(event.tree, start, end, margin, work.near)):
            row = work.near[i]
            if work.seen[row] == work.counters[_SEARCHES] or n == len(crossings):
                continue
            hit = event.hits[row]
            arc = middle + arc_to_hit(centre, hit, field)
            # Neighbouring wires are passed in either order.
            back = (0.3 * event.cell if hit.on_wire else _SAME_SENSOR) / secant
            back *= branch.missed == 0
            if not low - back - 0.1 * (high - low) * (low > 0) < arc < min(high + 1e-3, stop):
                continue
            work.seen[row] = work.counters[_SEARCHES]
            crossing = crossings[n]
            crossing.hit, crossing.arc = row, arc
            if _examine(crossing, branch, width, event, taken, medium, work):
                n += 1
                if arc < first:
                    first, stop = arc, min(arc + crossing.depth, limit - state.arc)
        if _has_left(there, event.tree.nodes[0], bend):
            break
        low, start, length = high, end, 2 * length
    kept = 0
    for i in range(n):
        if crossings[i].arc <= stop:
            crossings[kept], kept = crossings[i], kept + 1
    return kept


@inline
def _has_left(helix: Helix, bounds: Record, bend: float) -> bool:
    """Whether it is outside the box of all hits, and too stiff to come back."""
    if not bounds.low[2] - 10 < helix.z < bounds.high[2] + 10:
        return True
    outside = max(bounds.low[0] - helix.x, helix.x - bounds.high[0])
    outside = max(outside, bounds.low[1] - helix.y, helix.y - bounds.high[1])
    return outside > 10 and bend * (bounds.high[0] - bounds.low[0]) < 2


@inner
def _examine(
    crossing: Record,
    branch: Record,
    width: float,
    event: EventHits,
    taken: Array,
    medium: Medium,
    work: Workspace,
) -> bool:
    """Whether a hit fits the branch or shows a sensor on its way. Fills in the crossing."""
    row, state = crossing.hit, branch.state
    hit, around = event.hits[row], event.surroundings[row]
    helix = helix_of(state.helix)
    field = local_field(helix, medium)
    helix = advance(helix, crossing.arc, field)
    crossing.gain, crossing.sensor = -np.inf, 0.0
    if hit.on_wire:
        distance, per = wire_row(helix, hit, field)
        miss = abs(abs(distance) - hit.radius)
        width += (
            _ROAD
            * abs(per[1])
            * math.sqrt(state.covariance[1, 1] + state.covariance[3, 3] * crossing.arc**2)
        )
        crossing.depth = min(0.5 * width, event.cell) / across_wire(helix, hit)
    else:
        miss, along = abs(plane_row(helix, hit, hit.u)[0]), abs(plane_row(helix, hit, hit.v)[0])
        cosine = incidence(helix, hit)
        width = 2 * width / max(cosine, 0.1) if abs(hit.u[2]) < 0.2 else np.inf
        crossing.depth = _depth(helix, hit, around)
        if state.arc + crossing.arc > branch.clear and around.reach > 0:
            along = max(along - hit.z_high, 0.0) * (8 if hit.n_rows == 1 else 1)
            crossing.sensor = max(1 - (miss**2 + along**2) / around.reach**2, 0.0)
    if miss < width + 8 * hit.sigma_u and _is_new(crossing, branch, event, work):
        propagate_state(state, crossing.arc, medium, work.states[0], work.steps[0])
        crossing.gain = weigh(work.states[0], hit, around.log_density, field).gain
        if hit.on_wire and crossing.gain < math.log(branch.spacing) - 1:
            return False
        if taken[row]:
            crossing.gain = min(crossing.gain, _TAKEN_GAIN + hit.on_wire * math.log(branch.spacing))
    return crossing.gain > _LEAST_GAIN or crossing.sensor > 0


@inline
def _is_new(crossing: Record, branch: Record, event: EventHits, work: Workspace) -> bool:
    """Whether the branch has no hit on this wire or sensor yet."""
    row, arc = crossing.hit, branch.state.arc + crossing.arc
    if work.used[row, 0] == work.counters[_CALLS] and arc - work.used[row, 1] > 50 + 8 * event.cell:
        return False  # it was met a turn ago
    hit, entry = event.hits[row], branch.last
    for _ in range(4 if hit.on_wire else 2):
        if entry < 0:
            break
        step = work.trail[entry].step
        other = event.hits[step.hit]
        if step.hit == row:
            return False
        if not (hit.on_wire or other.on_wire):
            height = dot(moved(vector(hit.origin), vector(other.origin), -1.0), normal_of(other))
            crosses = hit.n_rows == 1 and abs(dot(vector(hit.u), vector(other.v))) > 0.01
            if abs(height) < _SAME_SENSOR and arc - step.arc < 5 and not crosses:
                return False
        entry = work.trail[entry].parent
    return True
