"""The branches of a search, and the trail of hits that each leaves behind."""

import math
from typing import NamedTuple

import numpy as np

from hitweave.events.collection import Array
from hitweave.finding.weave.general.surroundings import EventHits
from hitweave.finding.weave.general.update import STATE
from hitweave.fitting.measurements import incidence
from hitweave.fitting.paths import STEP, helix_of
from hitweave.jit.kernel import Record, inline, inner, kernel
from hitweave.physics.helix import Helix
from hitweave.physics.vectors import dot, vector
from hitweave.propagation.matrices import TRANSPORT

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
        ("arc", "f8"),  # from the branch's state
        ("depth", "f8"),  # the arc through its layer
        ("gain", "f8"),
        ("sensor", "f8"),  # how surely the hit shows that the branch crosses a sensor
    ]
)
CHOICE = np.dtype([("crossing", "i8"), ("gain", "f8")])
# For each hit: the search along a helix that last met it, the seed that last took it, and where.
_MARKS = np.dtype([("met", "i4"), ("taken", "i4"), ("arc", "f8")])
_SCRATCH = np.dtype(
    [
        *[(name, "i8") for name in ("searches", "starts", "trail_length", "effort")],
        ("state", STATE),
        ("step", TRANSPORT),
    ]
)
MOST_BRANCHES, MOST_CHOICES, LONGEST_TRAIL, _MOST_NEAR = 5, 3, 20_000, 250

_RECENT = 3  # hits of a branch, which may be those of one layer
# Most chance hits are other particles'. This share has another just behind it, within this slope.
_FOLLOWED, _SLOPE_SIGMA = 0.6, 0.3


class Workspace(NamedTuple):
    branches: Array
    trail: Array
    crossings: Array
    choices: Array
    near: Array
    marks: Array
    scratch: Array  # one record


@kernel
def workspace(n_hits: int) -> Workspace:
    return Workspace(
        np.empty(MOST_BRANCHES + 2 * MOST_CHOICES + 3, BRANCH),
        np.empty(LONGEST_TRAIL, TRAIL),
        np.empty(_MOST_NEAR, CROSSING),
        np.empty(MOST_CHOICES, CHOICE),
        np.empty(_MOST_NEAR, np.int32),
        np.zeros(n_hits, _MARKS),
        np.zeros(1, _SCRATCH),
    )


@inline
def begin(work: Workspace, event: EventHits) -> Record:
    """Start a new search, and give its one branch, whose state is the caller's to set."""
    work.scratch[0].starts += 1
    work.scratch[0].trail_length = 0
    branch = work.branches[0]
    branch.score = branch.missed = branch.clear = 0.0
    branch.last, branch.stride, branch.spacing = -1, 2 * event.cell, event.wire_spacing
    return branch


@inline
def add_hit(
    branch: Record, row: int, side: int, gain: float, event: EventHits, work: Workspace
) -> None:
    """Note a hit that the branch's state has just taken."""
    n, state, helix = work.scratch[0].trail_length, branch.state, helix_of(branch.state.helix)
    entry, step, hit = work.trail[n], work.trail[n].step, event.hits[row]
    if branch.last >= 0:
        before = work.trail[branch.last].step
        branch.stride = max(state.arc - before.arc, 0.5 * branch.stride)
        if hit.on_wire and event.hits[before.hit].on_wire:
            gap = max(across_wire(helix, hit) * abs(state.arc - before.arc), 0.5 * event.cell)
            branch.spacing += 0.15 * (min(gap, 3 * branch.spacing) - branch.spacing)
    branch.score += gain
    entry.parent, entry.score, entry.holes = branch.last, branch.score, branch.missed
    step.hit, step.side, step.arc, step.gain = row, side, state.arc, gain
    step.trusted = step.reached = True
    for k in range(7):
        step.helix[k] = state.helix[k]
    for k in range(5):
        entry.variances[k] = state.covariance[k, k]
    branch.last, branch.missed = n, 0.0
    branch.clear = state.arc + arc_through_layer(helix, hit, event.surroundings[row])
    work.marks[row].taken, work.marks[row].arc = work.scratch[0].starts, state.arc
    work.scratch[0].trail_length = n + 1


@inner
def log_chance(row: int, arc: float, branch: Record, event: EventHits, trail: Array) -> float:
    """The density of chance hits here, which is higher just behind a hit of any other particle."""
    hit, entry, behind = event.hits[row], branch.last, 0.0
    log_density = event.surroundings[row].log_density
    for _ in range(0 if hit.on_wire else _RECENT):
        if entry < 0:
            break
        step = trail[entry].step
        other, entry = event.hits[step.hit], trail[entry].parent
        variance = (_SLOPE_SIGMA * (arc - step.arc)) ** 2 + hit.sigma_u**2 + other.sigma_u**2
        variance += (dot(vector(hit.u), vector(other.v)) * other.sigma_v) ** 2
        density = 1 / math.sqrt(2 * math.pi * variance)
        if hit.n_rows == 2:
            density /= math.sqrt(2 * math.pi * (variance + hit.sigma_v**2 + other.sigma_v**2))
        behind = max(behind, density)
    return math.log(math.exp(log_density) + _FOLLOWED * behind) if behind else log_density


@inline
def across_wire(helix: Helix, hit: Record) -> float:
    """The path across a wire for each mm of transverse path."""
    along = dot(vector(hit.u), (helix.cos_phi, helix.sin_phi, helix.tan_lambda))
    return math.sqrt(max(1 + helix.tan_lambda**2 - along**2, 1e-6))


@inline
def arc_through_layer(helix: Helix, hit: Record, around: Record) -> float:
    if hit.on_wire:
        return 0.0
    return around.depth / (max(incidence(helix, hit), 0.2) * math.sqrt(1 + helix.tan_lambda**2))
