"""Turn unordered groups of hits, the true ones or another finder's, into paths for the fit."""

import numpy as np

from hitweave.events.collection import Array, Collection, offsets_of
from hitweave.finding.finder import Found
from hitweave.finding.lines import lay_lines
from hitweave.finding.points import apart, lay_points
from hitweave.finding.weave.hit_led.candidates import find_candidates, leads
from hitweave.finding.weave.hit_led.settings import CkfSettings
from hitweave.fitting.paths import STEP
from hitweave.jit.kernel import kernel
from hitweave.propagation.medium import Medium

# Someone has vouched for these hits: few are unrelated, and a gap is no reason to stop.
_SETTINGS = CkfSettings(
    wire_density=0.01, point_density=1e-4, first_hole_cost=0.5, next_hole_cost=0.2, max_drop=20.0,
    min_pass_score=-5.0, min_score=0.0, min_seed=0.3, shared_weight=1.0,
)  # fmt: skip
_LINKS_A_HIT = 8
_LARGEST_GROUP = 10_000  # with strips or wires: ordering takes time as the square of their number
_UNTRIED = -1  # as the length of a path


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

    steps, lengths = np.zeros(len(own), STEP), np.full(len(starts), _UNTRIED)
    group = np.repeat(np.arange(len(starts)), np.diff(offsets))
    # The wires of a described chamber have layers and drift times, which its own follower uses.
    in_chamber = own["superlayer"] >= 0
    if in_chamber.any():
        _take_leaders(*_trace_wires(own, offsets, group, medium), offsets, steps, lengths)
    for k in np.unique(group[(own["n_rows"] == 1) & ~in_chamber]):
        members = slice(offsets[k], offsets[k + 1])
        too_long = len(steps[members]) > _LARGEST_GROUP
        lengths[k] = 0 if too_long else lay_lines(own[members], medium, steps[members])
    _complete(own, offsets, medium, steps, lengths)
    steps["hit"] = rows[steps["hit"]]
    by_event = offsets_of(np.bincount(event[starts], minlength=len(hits.counts)))
    return Found(by_event, labels[rows[starts]].astype(np.int64), offsets, steps)


def _trace_wires(hits: Array, offsets: Array, group: Array, medium: Medium) -> tuple[Array, Array]:
    with_wires = np.zeros(len(offsets) - 1, bool)
    with_wires[group[hits["on_wire"]]] = True
    log_signal = np.where(with_wires[group], 0.0, -np.inf)
    first, second, score = _link_neighbours(hits, offsets)
    links = (first, second, score, np.searchsorted(group[first], np.arange(len(offsets))))
    return find_candidates(hits, offsets, log_signal, *links, medium, _SETTINGS)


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
                cells = apart(hits[a].origin, hits[b].origin) / hits[a].cell
                if cells < 2.9:
                    first[n], second[n], score[n] = a, b, 1 - 0.2 * cells
                    score[n] -= 0.1 * (hits[a].depth == hits[b].depth)
                    n += 1
    return first[:n], second[:n], score[:n]


@kernel
def _take_leaders(
    candidates: Array, traced: Array, offsets: Array, steps: Array, lengths: Array
) -> None:
    """Of the pieces that were traced in each group, the one that leads."""
    candidate = 0
    for group in range(len(lengths)):
        best = leader = candidate
        while candidate < len(candidates) and candidates[candidate].event == group:
            if leads(candidates[candidate], candidates[leader], candidates[best], traced):
                leader = candidate
            candidate += 1
        if candidate > best:
            low, lengths[group] = offsets[group], candidates[leader].stop - candidates[leader].start
            for i in range(lengths[group]):
                steps[low + i] = traced[candidates[leader].start + i]
                steps[low + i].hit -= low


@kernel
def _complete(hits: Array, offsets: Array, medium: Medium, steps: Array, lengths: Array) -> None:
    """Lay a path through the points of each untried group; then add its other hits.

    A step comes in with its hit's row within the group, and goes out with the row of `hits`.
    """
    placed = np.zeros(len(hits), np.bool_)
    for group in range(len(lengths)):
        low, high = offsets[group], offsets[group + 1]
        n = lengths[group]
        if n == _UNTRIED:
            n = lay_points(hits[low:high], medium, steps[low:high])
        for i in range(low, low + n):
            steps[i].hit += low
            placed[steps[i].hit] = True
        for row in range(low, high):
            if not placed[row]:
                steps[low + n].hit, steps[low + n].reached = row, False
                n += 1
