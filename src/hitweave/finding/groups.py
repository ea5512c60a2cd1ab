"""Turn unordered groups of hits, the true ones or another finder's, into paths for the fit."""

import math

import numpy as np

from hitweave.events.collection import Array, Collection, offsets_of
from hitweave.finding.candidates import find_candidates
from hitweave.finding.finder import Found
from hitweave.finding.road import sorted_order
from hitweave.finding.rules import Rules
from hitweave.fitting.measurements import arc_to_hit
from hitweave.fitting.medium import Medium
from hitweave.fitting.paths import STEP, keep_helix
from hitweave.fitting.triplet import through_points
from hitweave.kernel import inline, kernel
from hitweave.physics.helix import Helix, advance, curvature

# Someone has vouched for these hits: few are unrelated, and a gap is no reason to stop.
_RULES = Rules(
    wire_density=0.01, point_density=1e-4, first_hole=0.5, next_hole=0.2, give_up=20.0,
    hopeless=-5.0, enough=0.0, weakest_chain=0.3, shared=1.0,
)  # fmt: skip
_LINKS_A_HIT = 8


def paths_of_groups(labels: Array, hits: Collection, measurements: Array, medium: Medium) -> Found:
    """Every label from 0 up becomes a track that keeps all its hits, reached by a path or not."""
    rows = np.flatnonzero(labels >= 0)
    event = hits.group[rows]
    order = np.lexsort((labels[rows], event))
    rows, event = rows[order], event[order]
    starts = np.flatnonzero(
        (np.diff(event, prepend=-1) != 0) | (np.diff(labels[rows], prepend=-1) != 0)
    )
    offsets, own = np.append(starts, len(rows)), measurements[rows]

    with_wires = np.zeros(len(starts), bool)
    group = np.repeat(np.arange(len(starts)), np.diff(offsets))
    with_wires[group[own["on_wire"]]] = True
    belief = np.where(with_wires[group], 0.0, -np.inf)
    first, second, score = _link_neighbours(own, offsets)
    links = (first, second, score, np.searchsorted(group[first], np.arange(len(offsets))))
    candidates, traced = find_candidates(own, offsets, belief, *links, medium, _RULES)

    steps = _lay_paths(own, offsets, candidates, traced, medium.field)
    steps["hit"] = rows[steps["hit"]]
    by_event = offsets_of(np.bincount(event[starts], minlength=len(hits.counts)))
    return Found(by_event, labels[rows[starts]].astype(np.int64), offsets, steps)


@inline
def _distance(a: Array, b: Array) -> float:
    return math.sqrt((a[0] - b[0]) ** 2 + (a[1] - b[1]) ** 2 + (a[2] - b[2]) ** 2)


@kernel
def _link_neighbours(hits: Array, offsets: Array) -> tuple[Array, Array, Array]:
    """Link nearby wires of a group. Its hits come in order of layer."""
    first = np.empty(_LINKS_A_HIT * len(hits), np.int32)
    second, score, n = np.empty_like(first), np.empty(len(first), np.float32), 0
    for group in range(len(offsets) - 1):
        for a in range(offsets[group], offsets[group + 1]):
            most = n + _LINKS_A_HIT
            for b in range(a + 1, offsets[group + 1]):
                if not hits[b].on_wire or hits[b].depth > hits[a].depth + 2 or n == most:
                    break
                cells = _distance(hits[a].origin, hits[b].origin) / hits[a].cell
                if cells < 2.9:
                    first[n], second[n], score[n] = a, b, 1 - 0.2 * cells
                    score[n] -= 0.1 * (hits[a].depth == hits[b].depth)
                    n += 1
    return first[:n], second[:n], score[:n]


@kernel
def _lay_paths(
    hits: Array, offsets: Array, candidates: Array, traced: Array, field: float
) -> Array:
    """Each group's best candidate or, with none, a path through its points; then its other hits."""
    steps, placed = np.zeros(len(hits), STEP), np.zeros(len(hits), np.bool_)
    candidate = 0
    for group in range(len(offsets) - 1):
        low, high = offsets[group], offsets[group + 1]
        while candidate < len(candidates) and candidates[candidate].event < group:
            candidate += 1
        if candidate < len(candidates) and candidates[candidate].event == group:
            n = candidates[candidate].stop - candidates[candidate].start
            for i in range(n):
                steps[low + i] = traced[candidates[candidate].start + i]
        else:
            n = _lay_points(hits, low, high, field, steps[low:high])
        for i in range(low, low + n):
            placed[steps[i].hit] = True
        for row in range(low, high):
            if not placed[row]:
                steps[low + n].hit = row
                n += 1
    return steps


@kernel
def _lay_points(hits: Array, low: int, high: int, field: float, path: Array) -> int:
    """Order space points by their distance from the end that lies nearer the origin."""
    while low < high and hits[low].on_wire:
        low += 1
    n = high - low
    if n < 2:
        return 0
    origin, distance = np.zeros(3), np.empty(n)
    end = start = hits[low].origin
    for _ in range(3):  # the farthest point from an end is the other end
        for i in range(n):
            distance[i] = _distance(hits[low + i].origin, end)
        start, end = end, hits[low + np.argmax(distance)].origin
    order = sorted_order(
        distance if _distance(start, origin) <= _distance(end, origin) else -distance
    )
    first, helix, arc = hits[low + order[0]].origin, Helix(0.0, 0.0, 0.0, 1.0, 0.0, 0.0, 0.0), 0.0
    # The longest triplet is the most precise, but it cannot count turns.
    for last in range(min(2, n - 1), n):
        middle, end = hits[low + order[last // 2]].origin, hits[low + order[last]].origin
        if last > 2 and _distance(first, end) * abs(curvature(helix, field)) > 2 * math.hypot(
            1, helix.tan_lambda
        ):
            break
        helix = through_points(first, middle, end, field)
    for i in range(n):
        step, hit = path[i], hits[low + order[i]]
        leg = arc_to_hit(helix, hit, field)
        turn = 2 * math.pi / max(abs(curvature(helix, field)), 1e-12)
        if abs(hit.origin[2] - helix.z) > 0.5 * turn * max(abs(helix.tan_lambda), 0.02):
            leg = (hit.origin[2] - helix.z) / helix.tan_lambda  # the pitch counts the turns
            leg += arc_to_hit(advance(helix, leg, field), hit, field)
        helix, arc = advance(helix, leg, field), arc + leg
        step.hit, step.trusted, step.reached, step.arc = low + order[i], True, True, arc
        keep_helix(step.helix, helix)
    return n
