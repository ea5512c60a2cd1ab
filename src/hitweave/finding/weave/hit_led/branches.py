"""A beam: the few most likely versions of a track so far, each a Kalman filter of its own."""

import math
from typing import NamedTuple

import numpy as np

from hitweave.events.collection import Array
from hitweave.finding.weave.hit_led.road import ROAD
from hitweave.finding.weave.hit_led.settings import Rules
from hitweave.fitting.kalman import SITE, Vector, predict
from hitweave.fitting.medium import Medium
from hitweave.fitting.paths import STEP, helix_of, keep_helix
from hitweave.kernel import Record, inline, inner, kernel
from hitweave.physics.helix import shifted
from hitweave.physics.units import LIGHT_SPEED
from hitweave.propagation.propagator import propagate as travel
from hitweave.propagation.timing import time_per_arc as slowness

BRANCH = np.dtype(
    [
        ("helix", "f8", 7),
        ("covariance", "f8", (5, 5)),
        *[(name, "f8") for name in ("arc", "time", "time_variance")],
        ("score", "f8"),  # at the last hit
        ("rank", "f8"),  # the score less what the holes since then will cost
        ("gas_gap", "f8"),  # the path since the last hit: in gas, and in all
        ("gap", "f8"),
        *[(name, "i8") for name in ("node", "depth", "element")],  # the last hit's, or -1
        ("shared", "i8"),  # hits of other candidates in a row
        ("recent", "i8"),  # the last three choices, packed
    ]
)
MOST_BRANCHES, MOST_NODES = 32, 16384
NODES_USED, WALK = range(2)
_CHOICE_BITS = 12


class Scratch(NamedTuple):
    branches: Array  # two beams, and two branches to work in
    steps: Array  # the nodes of the tree of choices
    parents: Array
    road: Array
    legs: Array
    counters: Array  # at NODES_USED and WALK


@kernel
def make_scratch() -> Scratch:
    return Scratch(
        np.zeros(2 * MOST_BRANCHES + 2, BRANCH),
        np.empty(MOST_NODES, STEP),
        np.empty(MOST_NODES, np.int64),
        np.zeros(96, ROAD),
        np.zeros(2, SITE),
        np.zeros(2, np.int64),
    )


@inner
def move(branch: Record, arc: float, sense: float, medium: Medium, legs: Array) -> None:
    """Carry a branch along. `legs[0]` keeps the transport matrix."""
    helix, leg = helix_of(branch.helix), legs[0]
    end, in_gas = travel(helix, arc, sense, medium, leg, legs[1])
    predict(branch.covariance, leg.transport, leg.noise, branch.covariance)
    keep_helix(branch.helix, end)
    pace = slowness(helix, medium.mass)
    branch.time += sense * arc * pace
    # The mass is a guess, so the time of flight grows less sure, the more so for a slow track.
    branch.time_variance += abs(arc) * 25.0 * pace * (pace - 0.8 / LIGHT_SPEED)
    branch.arc += arc
    branch.gap += arc
    branch.gas_gap += math.copysign(in_gas, arc)


@inline
def price_of_holes(holes: float, rules: Rules) -> float:
    return max(min(holes, 1.0) * rules.first_hole + max(holes - 1, 0.0) * rules.next_hole, 0.0)


@inline
def take(
    branch: Record,
    change: Vector,
    member: int,
    hit: Record,
    side: int,
    trusted: bool,
    gain: float,
    scratch: Scratch,
) -> Record:
    """Put a hit on a branch, and give its step."""
    helix = shifted(helix_of(branch.helix), *change)
    keep_helix(branch.helix, helix)
    node = scratch.counters[NODES_USED]
    scratch.counters[NODES_USED] += 1
    step, scratch.parents[node] = scratch.steps[node], branch.node
    step.hit, step.side, step.trusted, step.reached = member, side, trusted, True
    step.arc, step.gain = branch.arc, gain
    keep_helix(step.helix, helix)
    branch.score += gain
    branch.rank, branch.gap, branch.gas_gap = branch.score, 0.0, 0.0
    branch.node, branch.depth, branch.element = node, hit.depth, hit.element
    choice = (4 * member + (side + 1 if trusted else 3)) & (2**_CHOICE_BITS - 1)
    branch.recent = ((branch.recent << _CHOICE_BITS) | choice) & (2 ** (3 * _CHOICE_BITS) - 1)
    return step


@inline
def _cutoff(lead: Record, rules: Rules) -> float:
    return lead.rank - (rules.margin if lead.covariance[3, 3] > 0.02**2 else rules.sure_margin)


@inline
def has_room(beam: Array, n: int, rank: float, rules: Rules) -> bool:
    if n == 0:
        return True
    return rank > _cutoff(beam[0], rules) and (n < rules.branches or rank > beam[n - 1].rank)


@inline
def _twins(a: Record, b: Record) -> bool:
    """They made the same last choices, and agree on what so few hits cannot tell."""
    return (
        a.recent == b.recent
        and (a.helix[2] - b.helix[2]) ** 2 < 4 * a.covariance[1, 1]
        and (a.helix[5] - b.helix[5]) ** 2 < 4 * a.covariance[3, 3]
        and (a.helix[6] - b.helix[6]) ** 2 <= 4 * a.covariance[4, 4]
    )


@inline
def admit(beam: Array, n: int, new: Array, rules: Rules) -> int:
    """Put `new[0]` in a beam of `n`, sorted by rank, unless it has a better twin. Gives n."""
    branch = new[0]
    if not has_room(beam, n, branch.rank, rules):
        return n
    place = min(n, rules.branches - 1)
    for b in range(n):
        if _twins(beam[b], branch):
            if beam[b].rank >= branch.rank:
                return n
            place = b
            break
    n = max(n, place + 1)
    while place > 0 and beam[place - 1].rank < branch.rank:
        beam[place] = beam[place - 1]
        place -= 1
    beam[place] = new[0]
    while beam[n - 1].rank < _cutoff(beam[0], rules):
        n -= 1
    return n
