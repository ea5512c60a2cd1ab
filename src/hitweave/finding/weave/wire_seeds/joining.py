"""Join the pieces of one particle's way through a chamber, such as the turns of a looper.

The piece that leads is the one that is fitted. The hits of the others follow it, unreached.
"""

import math

import numpy as np

from hitweave.events.collection import Array
from hitweave.finding.points import from_source
from hitweave.finding.sorting import sorted_order
from hitweave.fitting.paths import helix_of
from hitweave.jit.kernel import inline, inner, kernel
from hitweave.physics.helix import Helix, advance, arc_to_point, circle
from hitweave.physics.vectors import Vector

_END = 4  # hits: a piece continues a track only if it leaves it this near an end
_FEWEST_WIRES = 5
_RADIUS_CHANGE, _CENTRE_SHIFT = 0.2, 0.35  # of the radius, from one turn to another
_DIP_CHANGE, _RELATIVE_DIP_CHANGE = 0.25, 0.3  # of tan(lambda)
_PROMPT = 10.0  # mm from the source
_LEADING_SHARE = 0.2  # of the best piece's score, which the leader must have


@kernel
def leaders_of(
    offsets: Array,
    steps: Array,
    scores: Array,
    continues: Array,
    hits: Array,
    source: Vector,
    field: float,
) -> Array:
    """For each track, the one that leads its group. `continues` is as in `WireTracks`."""
    n, size = len(scores), 0.0
    group, place, starts = np.full(n, 0), np.full(len(hits), -1), np.zeros(n)
    has_wires = np.zeros(n, np.bool_)
    for k in range(n):
        group[k], starts[k] = k, from_source(steps[offsets[k]].helix, source)
        for i in range(offsets[k], offsets[k + 1]):
            place[steps[i].hit] = i
            has_wires[k] |= hits[steps[i].hit].on_wire
            size = max(
                size, math.hypot(steps[i].helix[0] - source[0], steps[i].helix[1] - source[1])
            )
    order = sorted_order(starts)
    for rank in range(n):
        k = order[rank]
        path = steps[offsets[k] : offsets[k + 1]]
        if continues[k] >= 0:
            for other in range(n):
                ahead, behind = (
                    offsets[other + 1] - place[continues[k]],
                    place[continues[k]] - offsets[other],
                )
                if 0 < min(ahead, behind + 1) <= (_END if has_wires[k] else len(steps)):
                    _merge(group, k, other)
        if not _is_later_turn(path, hits, source, field, size):
            continue
        nearest, least = k, 1.0
        for other in order[:rank]:
            for end in (offsets[other], offsets[other + 1] - 1):
                mismatch = _mismatch(helix_of(steps[end].helix), helix_of(path[0].helix), field)
                if mismatch < least:
                    nearest, least = other, mismatch
        _merge(group, k, nearest)
    best, leaders = np.zeros(n), np.full(n, -1)
    for k in range(n):
        best[group[k]] = max(best[group[k]], scores[k] * has_wires[k])
    for k in order:
        leads = scores[k] >= _LEADING_SHARE * best[group[k]] or _is_prompt(
            steps[offsets[k]].helix, source, field
        )
        if leaders[group[k]] < 0 and leads and (has_wires[k] or not best[group[k]]):
            leaders[group[k]] = k
    for k in range(n):
        group[k] = leaders[group[k]]
    return group


@inline
def _merge(group: Array, first: int, second: int) -> None:
    old, new = group[first], group[second]
    for k in range(len(group)):
        group[k] = new if group[k] == old else group[k]


@inner
def _is_prompt(start: Array, source: Vector, field: float) -> bool:
    helix = helix_of(start)
    helix = advance(helix, arc_to_point(helix, source[0], source[1], field), field)
    across = math.hypot(helix.x - source[0], helix.y - source[1])
    return math.hypot(across, helix.z - source[2]) < _PROMPT


@inner
def _is_later_turn(path: Array, hits: Array, source: Vector, field: float, size: float) -> bool:
    """Whether it could be: it has wires, curls within the detector, and begins at no source."""
    n_wires = 0
    for step in path:
        n_wires += hits[step.hit].on_wire
    curls = circle(helix_of(path[0].helix), field)[2] < size
    return n_wires >= _FEWEST_WIRES and curls and not _is_prompt(path[0].helix, source, field)


@inline
def _mismatch(first: Helix, second: Helix, field: float) -> float:
    """Under 1 if two states may lie on one looper, whichever way each of them runs."""
    (x, y, radius), (other_x, other_y, other_radius) = circle(first, field), circle(second, field)
    climb = math.copysign(1, first.q_over_pt) * first.tan_lambda
    other_climb = math.copysign(1, second.q_over_pt) * second.tan_lambda
    return (
        (math.log(other_radius / radius) / _RADIUS_CHANGE) ** 2
        + ((x - other_x) ** 2 + (y - other_y) ** 2) / (_CENTRE_SHIFT * radius) ** 2
        + ((climb - other_climb) / (_DIP_CHANGE + _RELATIVE_DIP_CHANGE * abs(climb))) ** 2
    )
