"""One pass of the combinatorial Kalman filter (CKF), which settles left and right as it goes.

The track is followed in stretches. Every branch is offered the hits of a stretch's road in the same
order, and the track ends where the score was best.
"""

import math

import numpy as np

from hitweave.events.collection import Array
from hitweave.finding.weave.hit_led.branches import (
    MAX_NODES,
    Context,
    Workspace,
    cost_of_holes,
    look_ahead,
    move_branch,
)
from hitweave.finding.weave.hit_led.road import fill_road, seen_from
from hitweave.finding.weave.hit_led.update import offer_hit
from hitweave.fitting.paths import helix_of
from hitweave.jit.kernel import Record, inline, inner
from hitweave.physics.helix import advance, arc_to_point, curvature
from hitweave.propagation.parameters import U, Z

MAX_STEPS, _MAX_STRETCHES = 1024, 250
_MIN_STRETCH, _MAX_STRETCH, _STRETCH_TURN = 5.0, 80.0, 0.5  # mm, mm, rad
_MAX_GAP, _TYPICAL_CELL = 450.0, 22.0  # mm: across the chamber's bore; of arc in a cell
_ROAD_SIGMAS, _ROAD_SIGMAS_Z = 3.5, 3.0
_MAX_APART, _MAX_APART_Z = 25.0, 300.0  # mm: how much the lesser branches may widen the road
_LOST = 2.5  # times `max_road`: a track that needs so wide a road is not worth following
_CHILDREN = 3  # nodes that a branch may make at a hit: left, right and outlier


@inner
def run_ckf(tip: Array, sense: float, ckf: Context, path: Array) -> int:
    """Follow the branch `tip[0]`, and leave there the best branch at its last hit.

    Fills `path` with its steps, whose `hit` is a member of the pool, and gives their number.
    """
    pool, hits, medium, settings, work = ckf
    branches, children, road, current = (
        work.branches,
        work.children,
        work.road,
        work.current_pass[0],
    )
    current.id, current.n_nodes, best = current.id + 1, 0, tip[0]
    best.arc = best.score = best.rank = best.gap = best.gas_gap = 0.0
    best.node = best.depth = best.element = -1
    best.recent = best.shared = 0
    branches[0], n = best, 1
    best.score = -np.inf

    for _ in range(_MAX_STRETCHES):
        helix, arc = helix_of(branches[0].helix), branches[0].arc
        length = min(_MAX_STRETCH, _STRETCH_TURN / max(abs(curvature(helix, medium.field)), 1e-6))
        look_ahead(branches[0], length, sense, medium, work)
        across, along_z = _road_widths(branches[:n], work.predicted[0], medium.field)
        if not (length > _MIN_STRETCH and across < _LOST * settings.max_road):
            break
        widths = min(across, settings.max_road), along_z
        found = fill_road(helix, length, widths, medium.field, current.id, arc, pool, hits, road)
        if current.n_nodes + _CHILDREN * settings.max_branches * found > MAX_NODES:
            break
        for k in range(found):
            member, n_children = road[k].member, 0
            for b in range(n):
                n_children = offer_hit(branches[b], member, sense, ckf, children, n_children)
            branches, children, n = children, branches, n_children
            for b in range(n):
                if branches[b].node >= 0 and branches[b].score > best.score:
                    tip[0] = branches[b]

        node = branches[0].node
        while node >= 0 and work.nodes[node].arc > arc - length:
            pool[work.nodes[node].hit].taken_in = current.id
            node = work.parents[node]
        n = _end_stretch(branches[:n], arc + length, max(best.score, 0.0), sense, ckf)
        if n == 0:
            break
    return _backtrack(best.node, work, path)


@inner
def _road_widths(branches: Array, ahead: Record, field: float) -> tuple[float, float]:
    """How wide a road holds every branch's hits, given the best one at the end of the stretch."""
    across = _ROAD_SIGMAS * math.sqrt(max(ahead.covariance[U, U], branches[0].covariance[U, U]))
    along_z = _ROAD_SIGMAS_Z * math.sqrt(max(ahead.covariance[Z, Z], branches[0].covariance[Z, Z]))
    end, apart, apart_z = helix_of(ahead.helix), 0.0, 0.0
    for b in range(1, len(branches)):
        other = helix_of(branches[b].helix)
        aside = seen_from(other, curvature(other, field), end.x, end.y)[1]
        z = other.z + other.tan_lambda * arc_to_point(other, end.x, end.y, field)
        apart, apart_z = max(apart, abs(aside)), max(apart_z, abs(z - end.z))
    return across + min(apart, _MAX_APART), along_z + min(apart_z, _MAX_APART_Z)


@inline
def _end_stretch(branches: Array, arc: float, best: float, sense: float, ckf: Context) -> int:
    """Propagate the branches to `arc`, and keep those that have not lost the track."""
    settings, kept = ckf.settings, 0
    for b in range(len(branches)):
        branch = branches[b]
        rest = arc - branch.arc
        bare = advance(helix_of(branch.helix), rest, ckf.medium.field)
        move_branch(branch, bare, rest, sense, ckf.medium, ckf.work)
        score = branch.score - cost_of_holes(branch.gas_gap / _TYPICAL_CELL, settings)
        alive = score > best - settings.max_drop and branch.gap < _MAX_GAP
        if alive and branch.shared <= settings.max_shared:
            branches[kept] = branch
            kept += 1
    return kept


@inner
def _backtrack(last: int, work: Workspace, path: Array) -> int:
    n, node = 0, last
    while node >= 0:
        n, node = n + 1, work.parents[node]
    node = last
    for i in range(n - 1, -1, -1):
        if i < len(path):
            path[i] = work.nodes[node]
        node = work.parents[node]
    return min(n, len(path))
