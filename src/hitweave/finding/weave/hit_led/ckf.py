"""Follow a track with a beam of Kalman filters, which settles left and right as it goes.

Every branch of the beam meets the same hits in the same order. A branch's score is the log of how
much better a track explains its hits than chance does, so a walk ends where its score was best.
"""

import math

import numpy as np

from hitweave.events.collection import Array
from hitweave.finding.weave.hit_led.branches import (
    MOST_BRANCHES,
    MOST_NODES,
    NODES_USED,
    WALK,
    Scratch,
    move,
    price_of_holes,
)
from hitweave.finding.weave.hit_led.road import lay_road
from hitweave.finding.weave.hit_led.settings import Rules
from hitweave.finding.weave.hit_led.update import meet
from hitweave.fitting.medium import Medium
from hitweave.fitting.paths import helix_of
from hitweave.kernel import Record, inner
from hitweave.physics.helix import arc_to_point, curvature

MOST_STEPS = 1024
_MOST_STRETCHES = 250
_SHORTEST_STRETCH, _LONGEST_STRETCH, _STRETCH_TURN = 5.0, 80.0, 0.5
_LONGEST_GAP, _TYPICAL_CELL = 450.0, 22.0  # mm: across the chamber's bore; of path in a cell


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
    scratch.counters[NODES_USED] = 0
    scratch.counters[WALK] += 1
    walk, best, road = scratch.counters[WALK], tip[0], scratch.road
    best.arc = best.score = best.rank = best.gap = best.gas_gap = 0.0
    best.node = best.depth = best.element = -1
    best.recent = best.shared = 0
    beam[0], n = tip[0], 1
    best.score = -np.inf

    for _ in range(_MOST_STRETCHES):
        lead, so_far = helix_of(beam[0].helix), beam[0].arc
        length = min(
            _LONGEST_STRETCH, _STRETCH_TURN / max(abs(curvature(lead, medium.field)), 1e-6)
        )
        young[0] = beam[0]
        move(young[0], length, sense, medium, scratch.legs)
        across, along_z = _widths(beam[:n], young[0], medium.field)
        if not (length > _SHORTEST_STRETCH and across < 2.5 * rules.widest_road):
            break
        widths = min(across, rules.widest_road), along_z
        found = lay_road(lead, length, widths, medium.field, walk, so_far, pool, hits, road)
        if scratch.counters[NODES_USED] + 3 * rules.branches * found > MOST_NODES:
            break
        for k in range(found):
            member, n_young = road[k].member, 0
            for b in range(n):
                n_young = meet(
                    beam[b:], member, sense, pool, hits, medium, rules, scratch, young, n_young
                )
            beam, young, n = young, beam, n_young
            for b in range(n):
                if beam[b].node >= 0 and beam[b].score > best.score:
                    tip[0] = beam[b]

        node = beam[0].node
        while node >= 0 and scratch.steps[node].arc > so_far - length:
            pool[scratch.steps[node].hit].taken_on = walk
            node = scratch.parents[node]
        n = _catch_up(
            beam[:n], so_far + length, max(best.score, 0.0), sense, medium, rules, scratch.legs
        )
        if n == 0:
            break
    return _unwind(best.node, scratch, path)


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
    beam: Array, goal: float, best: float, sense: float, medium: Medium, rules: Rules, legs: Array
) -> int:
    """Bring the branches to the end of a stretch, and drop those that have lost the track."""
    kept = 0
    for b in range(len(beam)):
        branch = beam[b]
        move(branch, goal - branch.arc, sense, medium, legs)
        hope = branch.score - price_of_holes(branch.gas_gap / _TYPICAL_CELL, rules)
        if (
            hope > best - rules.give_up
            and branch.gap < _LONGEST_GAP
            and branch.shared <= rules.most_shared
        ):
            beam[kept] = beam[b]
            kept += 1
    return kept


@inner
def _unwind(last: int, scratch: Scratch, path: Array) -> int:
    n, node = 0, last
    while node >= 0:
        n, node = n + 1, scratch.parents[node]
    node = last
    for i in range(n - 1, -1, -1):
        if i < len(path):
            path[i] = scratch.steps[node]
        node = scratch.parents[node]
    return min(n, len(path))
