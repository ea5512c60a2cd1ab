"""A combinatorial Kalman filter that is led by the hits, through any mixture of them.

The branch that has come least far is always extended first, so rivals are compared fairly.
"""

import math

import numpy as np

from hitweave.events.collection import Array
from hitweave.finding.sorting import FALLING, make_room
from hitweave.finding.weave.general.branches import (
    LONGEST_TRAIL,
    MOST_BRANCHES,
    MOST_CHOICES,
    Workspace,
    across_wire,
    add_hit,
)
from hitweave.finding.weave.general.navigation import LEAST_GAIN, next_crossings
from hitweave.finding.weave.general.surroundings import EventHits
from hitweave.finding.weave.general.update import (
    Particle,
    particle_at,
    propagate_state,
    scatter,
    take,
    take_time,
    weigh,
)
from hitweave.fitting.paths import helix_of, is_sane
from hitweave.jit.kernel import Record, inline, inner
from hitweave.physics.helix import curvature
from hitweave.propagation.medium import Medium

_BEHIND = 5.0  # by how much score a branch may trail the best that has come as far
_DROP = 8.0  # and the best so far, before it ends
_DROP_PER_GAIN = 0.4  # a seed that has not proved itself is given up sooner
HOLE_COST, END_COST = 3.0, 3.0  # the latter is that of stopping short of further sensors
_SURE_WIRE = 2.5  # the gain of a wire that is taken with no second thought
_SIDE_MARGIN = 2.5
_TURNING_COST = 0.7  # per radian between sensors, as few particles go round and round
_LOOK_ELSEWHERE = 1.5  # per e-fold of the distance to a point that lies on no known surface


@inner
def follow(
    event: EventHits,
    taken: Array,
    medium: Medium,
    sense: float,
    limit: float,
    drop: float,
    work: Workspace,
) -> tuple[int, float]:
    """Extend the first branch, which has a hit, up to an arc of `limit`.

    Gives the place in the trail of the best track's last hit, and the cost of its ending there.
    `sense` is -1 against the particle's flight. `drop` is how far the score may fall at first.
    """
    branches, n = work.branches, 1
    best, best_score = branches[0].last, branches[0].score - END_COST
    start = peak = branches[0].score
    while n and work.scratch[0].trail_length < LONGEST_TRAIL - 2 * MOST_CHOICES:
        first = 0
        for i in range(1, n):
            first = i if branches[i].state.arc < branches[first].state.arc else first
        branches[-1], branches[first], n = branches[first], branches[n - 1], n - 1
        branch, before = branches[-1], n
        particle = particle_at(branch.state, medium)
        n_crossings = next_crossings(branch, event, taken, particle, limit, work)
        if n_crossings == 0 and branch.score > best_score:
            best, best_score = branch.last, branch.score
        if n_crossings:
            n = _branch_out(branch, n_crossings, n, event, particle, medium, sense, work)
        for i in range(before, n):
            if work.trail[branches[i].last].score - END_COST > best_score:
                best, best_score = branches[i].last, work.trail[branches[i].last].score - END_COST
        leader = -np.inf
        for i in range(n):
            leader = max(leader, branches[i].score)
        peak = max(peak, leader)
        least = max(leader - _BEHIND, peak - min(drop + _DROP_PER_GAIN * (peak - start), _DROP))
        n = _prune(branches, n, before, least, work.trail)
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
        if n <= MOST_BRANCHES and branches[worst].score >= least:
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


@inline
def _branch_out(
    branch: Record,
    n_crossings: int,
    n: int,
    event: EventHits,
    particle: Particle,
    medium: Medium,
    sense: float,
    work: Workspace,
) -> int:
    """Add a branch for each of the best hits, and one that takes none. Gives the new number."""
    crossings, choices, step = work.crossings, work.choices, work.scratch[0].step
    n_choices, sensor, last, surest = 0, 0.0, 0, 0
    for i in range(n_crossings):
        sensor += crossings[i].sensor
        last = i if crossings[i].arc > crossings[last].arc else last
        surest = i if crossings[i].sensor > crossings[surest].sensor else surest
        if crossings[i].gain > LEAST_GAIN:
            place = make_room(choices, choices["gain"], n_choices, crossings[i].gain, FALLING)
            if place < MOST_CHOICES:
                choices[place].crossing, choices[place].gain = i, crossings[i].gain
                n_choices = min(n_choices + 1, MOST_CHOICES)
    field, is_sure = particle.field, False
    survival = _TURNING_COST * abs(curvature(helix_of(branch.state.helix), field))
    for k in range(n_choices):
        crossing = crossings[choices[k].crossing]
        if crossing.gain < choices[0].gain - _BEHIND:
            break
        hit, around = event.hits[crossing.hit], event.surroundings[crossing.hit]
        for other_side in range(1 + hit.on_wire):
            work.branches[n] = branch
            child, side, gain = work.branches[n], 0, crossing.gain
            propagate_state(branch.state, crossing.arc, particle, child.state, step)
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
            elif around.isotropic:  # such points may fill a volume, and so lie at any distance
                path = (child.state.arc - work.trail[child.last].step.arc) * math.hypot(
                    1, child.state.helix[5]
                )
                cost = _LOOK_ELSEWHERE * math.log1p(abs(path) / around.spacing)
                child.score, child.missed = child.score - cost, child.missed + cost
            if not hit.on_wire:
                cost = survival * (child.state.arc - work.trail[child.last].step.arc)
                child.score, child.missed = child.score - cost, child.missed + cost
            take(child.state, hit, side, field)
            take_time(child.state, around)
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
    propagate_state(branch.state, max(crossings[last].arc, 0.0) + 1e-3, particle, child.state, step)
    if sensor > 0:
        scatter(child.state, event.hits[crossings[surest].hit], sense, medium, step)
        child.clear = child.state.arc + 0.3 * crossings[surest].depth
    cost = HOLE_COST * min(sensor, 1.0) + 0.1  # never nothing, so that every search ends
    child.score, child.missed = child.score - cost, child.missed + cost
    return n + 1


@inline
def _gap_cost(branch: Record, hit: Record, event: EventHits, trail: Array) -> float:
    """Of the cells with no hit before this one. A long gap is likelier a space with no wires."""
    before = trail[branch.last].step
    if not event.hits[before.hit].on_wire:
        return 2.0
    gap = across_wire(helix_of(branch.state.helix), hit) * abs(branch.state.arc - before.arc)
    cells = gap / branch.spacing
    return cells if cells < 3 else 3 + 1.3 * math.log(cells / 3)
