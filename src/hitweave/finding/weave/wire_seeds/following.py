"""Follow a track through wires with a beam of Kalman filters.

Each branch looks at the next stretch of its own path. It gives a child for each side of each hit
there that fits, and goes on itself as the branch that found none. The branch that has come least
far is always served first, so that scores are compared at like depths.
"""

import math
from typing import NamedTuple

import numpy as np

from hitweave.events.collection import Array
from hitweave.finding.weave.wire_seeds.chamber import Chamber, gap_odds
from hitweave.finding.weave.wire_seeds.filtering import (
    WIRE_STEP,
    WORST_CHI2,
    YOUNG,
    across,
    carry,
    fit_odds,
    is_from_source,
    outlier_odds,
    passing,
    place_odds,
    refilter,
)
from hitweave.finding.weave.wire_seeds.grid import Grid, diagonal, list_near
from hitweave.finding.weave.wire_seeds.stereo import PIERCING, PLACE
from hitweave.fitting.kalman import update
from hitweave.fitting.paths import helix_of, is_sane, keep_helix
from hitweave.jit.kernel import Record, inline, inner, kernel
from hitweave.physics.helix import Helix, advance, arc_to_point, curvature, shifted
from hitweave.propagation.matrices import TRANSPORT, dot, row_of, scaled, set_row, times

# A branch as it is after one hit. Its state lies `rest` before that hit.
NODE = np.dtype(
    [
        *[(name, "i4") for name in ("parent", "hit", "side", "n_hits", "n_shared", "stale")],
        *[(name, "f8") for name in ("score", "depth", "gap", "rest", "searched")],
        ("helix", "f8", 7),
        ("errors", "f8", (5, 5)),
    ]
)
_LIVE = np.dtype([("node", "i4"), ("key", "i4"), ("depth", "f4"), ("value", "f4")])
MOST_BRANCHES = 96
_NODES_A_WIRE, _FEWEST_NODES = 6, 4000
_LAG_WHEN_SURE = 4.5  # behind the best branch, after `YOUNG` hits
_PATIENCE_WHEN_SURE = 40  # stretches searched since the best score last rose
_COASTING = 4.0  # the most that a gap may cost a branch that is far behind the best score
_DROP, _FLOOR = 16.0, -5.0  # the most that a score may fall, and its lowest value
_STRETCH, _BEHIND, _WIDEST_ROAD, _CIRCUIT = 2.2, 0.3, 60.0, 12.0  # cells
_LONGEST_TURN = 0.4  # radians in one stretch
_CROSSED = 0.6  # cells: a track that passes a wire so near may have fired it
_SHARED_GAIN = 0.4  # the part of its gain that another candidate's hit still gives
_MOST_SHARED = 40  # such hits in a row, after which the branch is a clone
_MOST_CROSSING, _MOST_PLACES = 64, 4
_WIRES_A_STRETCH = 30  # that take as long to examine as the rest of a stretch
_HIDING = 4.0  # see `outlier_odds`: it carries a search through a jet, but adds to no final score
_RECENT = 5  # hits, among which a new one must not be


class Beam(NamedTuple):
    nodes: Array
    live: Array  # the branches that are still to be served
    counts: Array  # the nodes, the live branches, and the passes and stretches so far
    near: Array
    steps: Array  # of a young branch that is filtered afresh
    work: Array  # one TRANSPORT
    predicted: Array
    crossing: Array  # the rest serves the placing of a seed along its wires
    piercings: Array
    places: Array


@kernel
def beam_for(n_wires: int) -> Beam:
    return Beam(
        np.empty(_FEWEST_NODES + _NODES_A_WIRE * n_wires, NODE),
        np.zeros(MOST_BRANCHES, _LIVE),
        np.zeros(4, np.int32),
        np.zeros(n_wires + 1, np.int32),
        np.zeros(YOUNG, WIRE_STEP),
        np.zeros(1, TRANSPORT),
        np.zeros((5, 5)),
        np.zeros(_MOST_CROSSING, np.int32),
        np.zeros(_MOST_CROSSING, PIERCING),
        np.zeros(_MOST_PLACES, PLACE),
    )


@inner
def add_node(beam: Beam, parent: int, hit: int, side: int, gap: float, gain: float) -> Record:
    """A node that still lacks its state. It is kept only if `counts` is then raised."""
    node = beam.nodes[beam.counts[0]]
    node.parent, node.hit, node.side, node.gap, node.score = parent, hit, side, gap, gain
    node.n_hits, node.depth, node.n_shared, node.stale, node.rest, node.searched = 1, 0, 0, 0, 0, 0
    if parent >= 0:
        before = beam.nodes[parent]
        node.n_hits, node.depth = before.n_hits + 1, before.depth + gap
        node.score += before.score
    return node


@inner
def enlist(beam: Beam) -> None:
    """Make the newest node a live branch, in place of a worse one that has become the same."""
    index, n = beam.counts[0], beam.counts[1]
    node, live = beam.nodes[index], beam.live
    key, place, worst = 3 * node.hit + node.side, n, 0
    for i in range(n):
        if live[i].key == key and _alike(node, beam.nodes[live[i].node]):
            if beam.nodes[live[i].node].score >= node.score:
                return
            place = i
            break
        if live[i].value < live[worst].value:
            worst = i
    if place == MOST_BRANCHES:
        if live[worst].value >= node.score:
            return
        place = worst
    branch = live[place]
    branch.node, branch.key, branch.depth, branch.value = index, key, node.depth, node.score
    beam.counts[0], beam.counts[1] = index + 1, max(n, place + 1)


@inline
def _alike(node: Record, other: Record) -> bool:
    a, b, errors = helix_of(node.helix), helix_of(other.helix), node.errors
    climb = a.z + node.rest * a.tan_lambda - b.z - other.rest * b.tan_lambda
    turn = a.sin_phi * b.cos_phi - a.cos_phi * b.sin_phi
    sideways = (a.y - b.y) * a.cos_phi - (a.x - b.x) * a.sin_phi
    return node.n_hits > YOUNG or (
        climb**2 < errors[1, 1]
        and sideways**2 < 4 * errors[0, 0] + 1
        and turn**2 < 4 * errors[2, 2] + 1e-4
        and (a.tan_lambda - b.tan_lambda) ** 2 < errors[3, 3]
        and (a.q_over_pt - b.q_over_pt) ** 2 <= errors[4, 4]
    )


@inner
def follow(
    wires: Array,
    grid: Grid,
    chamber: Chamber,
    spread: float,
    most_hits: int,
    patience: int,
    beam: Beam,
) -> int:
    """Serve the live branches until none is left, and give the node with the best score.

    It ends when `patience` stretches have brought no better score. With a `spread`, which is that
    of a seed's place, young branches are linearised anew.
    """
    live, counts, best = beam.live, beam.counts, beam.live[0].node
    counts[2] += 1
    left = patience + 2 * counts[1]
    while counts[1] and left and counts[0] < len(beam.nodes) - 1:
        first, top = 0, -np.inf
        for i in range(counts[1]):
            top = max(top, live[i].value)
            if live[i].depth < live[first].depth:
                first = i
        index, value = live[first].node, live[first].value
        node = beam.nodes[index]
        counts[1] -= 1
        live[first] = live[counts[1]]
        lag = _LAG_WHEN_SURE if node.n_hits > YOUNG else chamber.effort.lag
        least = max(beam.nodes[best].score - _DROP, _FLOOR)
        if value < max(top - lag, least):
            continue
        if node.stale and spread:
            _linearise_anew(index, wires, spread, chamber, beam)
        if node.score > beam.nodes[best].score:
            best, left = (
                index,
                min(patience, _PATIENCE_WHEN_SURE) if node.n_hits > YOUNG else patience,
            )
            if node.n_hits >= most_hits:
                break
        if node.hit >= 0 and wires[node.hit].visit != counts[2]:
            wires[node.hit].visit, wires[node.hit].depth = counts[2], node.depth
        counts[3] += 1
        least, left = max(top - lag, least), left - 1
        if node.n_shared < _MOST_SHARED and _search(index, wires, grid, chamber, least, beam):
            value = node.score + gap_odds(chamber, node.searched * (node.hit >= 0))[1]
            if node.score < beam.nodes[best].score - lag:
                least = max(least, node.score - _COASTING)
            if value > least and counts[1] < MOST_BRANCHES:
                branch = live[counts[1]]
                branch.node, branch.key, branch.value = index, -2, value
                branch.depth, counts[1] = node.depth + node.searched, counts[1] + 1
    return best


@inner
def _search(
    index: int, wires: Array, grid: Grid, chamber: Chamber, least: float, beam: Beam
) -> bool:
    """Add a branch's children in its next stretch, and say whether it can go on beyond."""
    node, cell, errors = beam.nodes[index], chamber.cell, beam.predicted
    helix = helix_of(node.helix)
    if not is_sane(helix):
        return False
    pace, bend = across(helix, wires[max(node.hit, 0)]), abs(curvature(helix, chamber.field))
    start = node.searched if node.searched else -_BEHIND * cell
    length = min(max(_STRETCH * cell, 0.5 * start), _LONGEST_TURN * pace / max(bend, 1e-9))
    length = max(length, cell)
    middle, node.searched = start + 0.5 * length, start + length
    arc = node.rest + middle / pace
    helix = carry(helix, node.errors, arc, middle, chamber, beam.work[0], errors)
    half, wide, high = 0.5 * length / pace, 3 * math.sqrt(errors[0, 0]), 3 * math.sqrt(errors[1, 1])
    wide += 0.5 * bend * half * half
    c, s, margin = abs(helix.cos_phi), abs(helix.sin_phi), _CROSSED * cell
    reach = (
        half * c + wide * s + margin,
        half * s + wide * c + margin,
        half * abs(helix.tan_lambda) + high + margin,
    )
    n_near = list_near(wires, grid, (helix.x, helix.y, helix.z), reach, beam.near)
    beam.counts[3] += n_near // _WIRES_A_STRETCH
    for j in range(n_near):
        row, wire = beam.near[j], wires[beam.near[j]]
        rest, distance, slopes = passing(helix, wire, chamber.field)
        if not -half <= rest < half:
            continue
        variance, gap = dot(times(errors, slopes), slopes), middle + rest * pace
        crossed = abs(distance) < margin and variance < margin * margin
        miss = abs(distance) - wire.radius
        if not (crossed or miss * miss < WORST_CHI2 * (variance + wire.variance)):
            continue
        if variance > (_WIDEST_ROAD * cell) ** 2 or _is_taken(index, row, wire, cell, beam):
            continue
        base = place_odds(wire, wires[node.hit], gap, chamber)
        if node.hit < 0:  # an arrival, which may have a long way to the first wire
            base = -math.log(cell) - wire.chance
        # An outlier is tried only if neither side does better.
        needed = outlier_odds(wire, distance, _HIDING, chamber) if crossed else -np.inf
        for side in (1, -1, 0):
            residual, odds, extra = side * wire.radius - distance, needed, 0.0
            if side:
                if residual * residual > WORST_CHI2 * (variance + wire.variance):
                    continue
                if wire.radius**2 < 0.25 * wire.variance and side * distance < 0:
                    continue  # the two sides are the same
                odds, extra = fit_odds(residual, variance + wire.variance)
                crossed &= odds < needed
            elif not crossed:
                break
            gain = base + odds
            if wire.owner >= 0 and gain > 0:
                gain *= _SHARED_GAIN
            if node.score + gain < least or counts_full(beam):
                continue
            child = add_node(beam, index, row, side, gap, gain)
            child.rest, child.n_shared = rest, (node.n_shared + 1) * (wire.owner >= 0)
            for k in range(5):
                set_row(child.errors, k, row_of(errors, k))
            there = helix
            if side:
                change = scaled(update(child.errors, slopes, wire.variance + extra)[0], residual)
                there = shifted(helix, *change)
                moved = abs(change[2]) + 0.2 * abs(change[3]) + 0.01 * abs(change[1]) / cell
                child.stale = moved > 0.03 and 3 < child.n_hits <= YOUNG
            keep_helix(child.helix, there)
            if _on_wire(advance(there, rest, 0.0), wire, child.errors, cell):
                enlist(beam)
    # Two tracks that leave the source back to back lie on one helix.
    passes = start > 0 and abs(arc_to_point(helix, *chamber.source[:2], chamber.field)) < half
    if passes and is_from_source(helix, errors, chamber, beam.work[0], errors):
        return False
    return bend * arc < 2 * math.pi and node.searched < diagonal(grid)


@inline
def counts_full(beam: Beam) -> bool:
    return beam.counts[0] >= len(beam.nodes) - 1


@inline
def _on_wire(helix: Helix, wire: Record, errors: Array, cell: float) -> bool:
    """Whether the track may pass between the wire's ends."""
    origin, u = wire.origin, wire.u
    along = (helix.x - origin[0]) * u[0] + (helix.y - origin[1]) * u[1]
    beyond = abs(along + (helix.z - origin[2]) * u[2]) - wire.half_length - cell
    return beyond < 0 or beyond * beyond < 4 * (errors[0, 0] + errors[1, 1])


@inline
def _is_taken(index: int, row: int, wire: Record, cell: float, beam: Beam) -> bool:
    """Whether the branch has just had this hit, or comes round to it a second time."""
    if wire.visit != beam.counts[2] and beam.nodes[index].n_hits > _RECENT:
        return False
    if wire.visit == beam.counts[2] and beam.nodes[index].depth > wire.depth + _CIRCUIT * cell:
        return True
    for _ in range(_RECENT):
        if beam.nodes[index].hit == row:
            return True
        index = beam.nodes[index].parent
        if index < 0:
            break
    return False


@inner
def trace(index: int, beam: Beam, steps: Array) -> Helix:
    """Write a node's last hits, in order, into all of `steps`. Gives a state near the first."""
    for i in range(len(steps) - 1, -1, -1):
        node = beam.nodes[index]
        steps[i].hit, steps[i].side, steps[i].gap = node.hit, node.side, node.gap
        index = node.parent
    return helix_of(node.helix)


@inner
def trace_states(index: int, wires: Array, field: float, beam: Beam, steps: Array) -> None:
    """Like `trace`, with all that `refilter` would add, for a branch that began with an arrival."""
    trace(index, beam, steps)
    for i in range(len(steps) - 1, -1, -1):
        node, step = beam.nodes[index], steps[i]
        helix, index = advance(helix_of(node.helix), node.rest, field), node.parent
        keep_helix(step.helix, helix)
        step.arc = node.gap / across(helix, wires[node.hit])
        step.gain = node.score - beam.nodes[index].score
    for i in range(1, len(steps)):
        steps[i].arc += steps[i - 1].arc


@inner
def back_along(helix: Helix, steps: Array, wires: Array, field: float) -> Helix:
    """From a state near the last of these hits to one near the first."""
    for i in range(len(steps) - 1, 0, -1):
        helix = advance(helix, -steps[i].gap / across(helix, wires[steps[i].hit]), field)
    return helix


@inner
def _linearise_anew(index: int, wires: Array, spread: float, chamber: Chamber, beam: Beam) -> None:
    """A hit on a wire of another direction can move a young track far along its first wires."""
    node = beam.nodes[index]
    steps = beam.steps[: node.n_hits]
    trace(index, beam, steps)
    helix = advance(helix_of(node.helix), node.rest, chamber.field)
    helix = back_along(helix, steps, wires, chamber.field)
    helix = refilter(helix, steps, wires, spread, chamber, beam.work[0], node.errors)[0]
    keep_helix(node.helix, helix)
    node.rest, node.stale = passing(helix, wires[node.hit], chamber.field)[0], 0
