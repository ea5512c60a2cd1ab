"""Go along a branch's helix to the next hits that show a sensor, or to the next wire that fits."""

import math

import numpy as np

from hitweave.events.collection import Array
from hitweave.finding.weave.general.branches import (
    Workspace,
    across_wire,
    arc_through_layer,
    log_chance,
)
from hitweave.finding.weave.general.surroundings import EventHits
from hitweave.finding.weave.general.tree import along_chord
from hitweave.finding.weave.general.update import Particle, face, propagate_state, time_gain, weigh
from hitweave.fitting.measurements import arc_to_hit, normal_of, plane_row, wire_row
from hitweave.fitting.paths import helix_of
from hitweave.jit.kernel import Record, inline, inner
from hitweave.physics.helix import Helix, advance, curvature
from hitweave.physics.vectors import dot, moved, vector

LEAST_GAIN = -2.5
_TAKEN_GAIN, _TAKEN_COST = -1.5, 3.0  # at most, and at least, for a hit of another, firm track
_ROAD = 3.5  # sigmas
_SAGITTA, _LONGEST_TURN = 1.5, 0.5  # mm and radians, of one chord
_WIDEST_ROAD, _LONGEST_GAP = 200.0, 5.5  # mm and radians of turning, at which a search gives up
_SAME_SENSOR = 0.15  # mm along the normal
_ROW_GAP, _ROW_GAIN = 3.0, 2.5  # mm between rows at least; since leaving one out makes a hole
_OUTSIDE = 10.0  # mm beyond the box of all hits


@inline
def next_crossings(
    branch: Record,
    event: EventHits,
    taken: Array,
    particle: Particle,
    limit: float,
    work: Workspace,
) -> int:
    """Fill in the hits of the next layer before the arc `limit`, and count them."""
    state, crossings, scratch, field = branch.state, work.crossings, work.scratch[0], particle.field
    helix, covariance = helix_of(state.helix), state.covariance
    bend, secant = abs(curvature(helix, field)) + 1e-9, math.sqrt(1 + helix.tan_lambda**2)
    sigma_u, sigma_z = math.sqrt(covariance[0, 0]), math.sqrt(covariance[1, 1])
    sigma_phi, sigma_dip = math.sqrt(covariance[2, 2]), math.sqrt(covariance[3, 3])
    sigma_bend = math.sqrt(covariance[4, 4]) * bend / max(abs(helix.q_over_pt), 1e-9)
    scratch.searches += 1
    n, low, length, stop = 0, 0.0, 1.25 * branch.stride + 1 / secant, limit - state.arc
    first, start = np.inf, (helix.x, helix.y, helix.z)
    while low < stop:
        longest = math.sqrt(8 * max(_SAGITTA, sigma_u + sigma_phi * low) / bend)
        high = min(low + min(length, longest, _LONGEST_TURN / bend), stop)
        across = sigma_u + (sigma_phi + 0.5 * sigma_bend * min(high, 2 / bend)) * high
        if n == 0 and (_ROAD * across > _WIDEST_ROAD or bend * low > _LONGEST_GAP):
            break
        width = _ROAD * across + bend * (high - low) ** 2 / 8
        there, middle = advance(helix, high, field), 0.5 * (low + high)
        end, centre = (there.x, there.y, there.z), advance(helix, middle, field)
        margin = (width, width, _ROAD * (sigma_z + sigma_dip * high) + 0.1)
        near = work.near[: along_chord(event.tree, start, end, margin, work.near)]
        scratch.effort += len(near) + 1
        for row in near:
            if work.marks[row].met == scratch.searches or n == len(crossings):
                continue
            hit = event.hits[row]
            face(hit, event.surroundings[row], centre)
            arc = middle + arc_to_hit(centre, hit, field)
            # Neighbouring wires are passed in either order.
            back = (0.3 * event.cell if hit.on_wire else _SAME_SENSOR) / secant
            back = 0.1 * (high - low) if low else back * (branch.missed == 0)
            if not low - back < arc < min(high + 1e-3, stop):
                continue
            work.marks[row].met, crossing = scratch.searches, crossings[n]
            crossing.hit, crossing.arc = row, arc
            if _examine(crossing, branch, margin, event, taken, particle, work):
                n += 1
                if arc < first:
                    first, stop = arc, min(arc + crossing.depth, limit - state.arc)
        if _has_left(there, event.tree.nodes[0], bend):
            break
        low, start, length = high, end, 1.6 * length
    kept = 0
    end_of_row = _end_of_row(crossings[:n], stop, _ROW_GAP / secant, event)
    for i in range(n):
        if crossings[i].arc <= min(stop, end_of_row):
            crossings[i].gain += _ROW_GAIN * (end_of_row < stop)
            crossings[kept], kept = crossings[i], kept + 1
    return kept


@inner
def _end_of_row(crossings: Array, stop: float, gap: float, event: EventHits) -> float:
    """Points that fit at three depths of one layer are the rows of a TPC, each to be taken in turn.

    Gives the arc between the first two, or infinity if there are no such rows.
    """
    first = second = last = -np.inf
    for _ in range(3):
        first, second, beyond, last = second, last, last + gap, np.inf
        for crossing in crossings:
            if crossing.gain > 0 and beyond < crossing.arc <= stop:
                last = min(last, crossing.arc) if event.hits[crossing.hit].n_rows == 2 else last
    return 0.5 * (first + second) if last < np.inf else np.inf


@inline
def _has_left(helix: Helix, bounds: Record, bend: float) -> bool:
    """Whether it is outside the box of all hits, and too stiff to come back."""
    if not bounds.low[2] - _OUTSIDE < helix.z < bounds.high[2] + _OUTSIDE:
        return True
    outside = max(bounds.low[0] - helix.x, helix.x - bounds.high[0])
    outside = max(outside, bounds.low[1] - helix.y, helix.y - bounds.high[1])
    size = max(bounds.high[0] - bounds.low[0], bounds.high[1] - bounds.low[1])
    return outside > _OUTSIDE and outside * bend > 2 - 2 * (bend * size < 0.7)


@inline
def _examine(
    crossing: Record,
    branch: Record,
    margin: tuple[float, float, float],
    event: EventHits,
    taken: Array,
    particle: Particle,
    work: Workspace,
) -> bool:
    """Whether a hit fits the branch or shows a sensor on its way. Fills in the crossing."""
    row, state, scratch = crossing.hit, branch.state, work.scratch[0]
    hit, around = event.hits[row], event.surroundings[row]
    helix = advance(helix_of(state.helix), crossing.arc, particle.field)
    crossing.gain, crossing.sensor, outside = -np.inf, 0.0, 0.0
    if hit.on_wire:
        distance, row_u = wire_row(helix, hit, particle.field)
        miss = abs(abs(distance) - hit.radius)
        crossing.depth = min(0.5 * margin[0], event.cell) / across_wire(helix, hit)
    else:
        (miss, row_u), (along, row_v) = plane_row(helix, hit, hit.u), plane_row(helix, hit, hit.v)
        miss, along = abs(miss), max(abs(along) - hit.z_high, 0.0)
        outside = along - abs(row_v[0]) * margin[0] - abs(row_v[1]) * margin[2]
        outside -= 6 * hit.sigma_v if hit.n_rows == 2 else 0.03 * hit.z_high
        crossing.depth = arc_through_layer(helix, hit, around)
        if state.arc + crossing.arc > branch.clear and around.reach > 0:
            # A strip's ends are its sensor's.
            beside2 = miss**2 + along**2 * (64 if hit.n_rows == 1 else 1)
            crossing.sensor = max(1 - beside2 / around.reach**2, 0.0)
    road = abs(row_u[0]) * margin[0] + abs(row_u[1]) * margin[2] + 6 * hit.sigma_u
    if miss < road and outside <= 0 and _is_new(crossing, branch, event, work):
        propagate_state(state, crossing.arc, particle, scratch.state, scratch.step)
        chance = log_chance(row, scratch.state.arc, branch, event, work.trail)
        gain = weigh(scratch.state, hit, chance, particle.field).gain
        gain += time_gain(scratch.state, around, particle.mass)
        per_cell = math.log(branch.spacing) if hit.on_wire else 0.0
        if hit.on_wire and gain < per_cell - 1:
            return False
        crossing.gain = min(gain - _TAKEN_COST, _TAKEN_GAIN + per_cell) if taken[row] else gain
    return crossing.gain > LEAST_GAIN or crossing.sensor > 0


@inline
def _is_new(crossing: Record, branch: Record, event: EventHits, work: Workspace) -> bool:
    """Whether the branch has no hit on this wire or sensor yet."""
    row, arc, entry = crossing.hit, branch.state.arc + crossing.arc, branch.last
    hit, mark = event.hits[row], work.marks[row]
    if mark.taken == work.scratch[0].starts and arc - mark.arc > 50 + 8 * event.cell:
        return False  # it was met a turn ago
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
