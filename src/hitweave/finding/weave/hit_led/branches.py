"""The CKF's branches: the few likeliest versions of a track so far, each with its track state."""

import math
from typing import NamedTuple

import numpy as np

from hitweave.events.collection import Array
from hitweave.finding.sorting import FALLING, make_room
from hitweave.finding.weave.hit_led.road import ROAD
from hitweave.finding.weave.hit_led.settings import BRANCH_LIMIT, CkfSettings
from hitweave.fitting.kalman import TRACK_STATE
from hitweave.fitting.paths import STEP, helix_of, keep_helix
from hitweave.jit.kernel import Record, inline, inner, kernel
from hitweave.physics.helix import Helix, shifted
from hitweave.physics.units import LIGHT_SPEED
from hitweave.propagation.helical import helix_jacobian
from hitweave.propagation.material import may_cross
from hitweave.propagation.matrices import Vector, predict, row_of, set_row
from hitweave.propagation.medium import Medium
from hitweave.propagation.parameters import DIP, Q, Z, position_of
from hitweave.propagation.propagator import NO_LAYERS, propagate
from hitweave.propagation.timing import time_per_arc

BRANCH = np.dtype(
    [
        ("helix", "f8", 7),
        ("covariance", "f8", (5, 5)),
        *[(name, "f8") for name in ("arc", "time", "time_variance")],
        ("score", "f8"),  # at the last hit
        ("rank", "f8"),  # the score less what the holes since then will cost
        ("gas_gap", "f8"),  # the arc since the last hit: in gas, and in all
        ("gap", "f8"),
        *[(name, "i8") for name in ("node", "depth", "element")],  # the last hit's, or -1
        ("shared", "i8"),  # hits of other candidates in a row
        ("recent", "i8"),  # the last three choices, packed
    ]
)
_PASS = np.dtype([("id", "i8"), ("n_nodes", "i8")])
# What a stretch of plain gas does to the best branch. Every step within it gets a share of that.
_GAS = np.dtype(
    [
        ("per_arc", "f8"),  # 1/mm: the inverse of its length, or 0 if it is not plain gas
        ("slowing", "f8"),  # the relative rise of q/pT
        ("stretching", "f8"),  # and that of its error
        ("noise", "f8", (5, 5)),
    ]
)
_CLEARANCE = 30.0  # mm: hits lie behind a stretch too, and its ends are not its outermost points
MAX_NODES, _ROAD_SIZE, _CHOICE_BITS = 16384, 96, 12
_KNOWN_DIP = 0.02  # the sigma of tan(lambda) below which a track is measured in three dimensions
_CLONE_CHI2 = 4  # of each parameter, between two branches that are the same track
# The mass is a guess, so the time of flight grows less sure, the more so for a slow track.
_TIME_NOISE, _TIME_NOISE_OFFSET = 25.0, 0.8 / LIGHT_SPEED  # mm, ns/mm


class Workspace(NamedTuple):
    """Memory for the CKF, which allocates none. A single record is an array of one."""

    branches: Array
    children: Array  # what becomes of the branches at the next hit
    predicted: Array  # one branch, propagated to a hit
    updated: Array  # and that branch with the hit
    nodes: Array  # the steps of all branches, which form a tree
    parents: Array  # by node
    road: Array
    transport: Array  # for the propagator, whose first record holds the last Jacobian and noise
    gas: Array  # one record, of the present stretch
    current_pass: Array


class Context(NamedTuple):
    """All that the CKF works with in one event."""

    pool: Array
    hits: Array
    medium: Medium
    settings: CkfSettings
    work: Workspace


@kernel
def make_workspace() -> Workspace:
    return Workspace(
        branches=np.zeros(BRANCH_LIMIT, BRANCH),
        children=np.zeros(BRANCH_LIMIT, BRANCH),
        predicted=np.zeros(1, BRANCH),
        updated=np.zeros(1, BRANCH),
        nodes=np.empty(MAX_NODES, STEP),
        parents=np.empty(MAX_NODES, np.int64),
        road=np.zeros(_ROAD_SIZE, ROAD),
        transport=np.zeros(2, TRACK_STATE),
        gas=np.zeros(1, _GAS),
        current_pass=np.zeros(1, _PASS),
    )


@inner
def propagate_branch(
    branch: Record, arc: float, sense: float, medium: Medium, transport: Array
) -> None:
    """The Kalman prediction. `sense` is 1 along the particle's flight, and -1 against it."""
    helix, step = helix_of(branch.helix), transport[0]
    end, in_gas = propagate(helix, arc, sense, medium, step, transport[1])
    _predict_branch(branch, end, arc, in_gas, sense, medium.mass, step)


@inline
def look_ahead(best: Record, length: float, sense: float, medium: Medium, work: Workspace) -> None:
    """Put `best` at the end of a stretch into `work.predicted`, and note the gas on its way."""
    work.predicted[0] = best
    ahead, step, gas = work.predicted[0], work.transport[0], work.gas[0]
    propagate_branch(ahead, length, sense, medium, work.transport)
    start, end = helix_of(best.helix), helix_of(ahead.helix)
    plain = ahead.gas_gap - best.gas_gap > length - 1 and _is_clear(start, end, medium)
    gas.per_arc = 1 / length if plain else 0.0
    gas.slowing = end.q_over_pt / start.q_over_pt - 1 if start.q_over_pt else 0.0
    gas.stretching = step.transport[Q, Q] - 1
    for i in range(5):
        set_row(gas.noise, i, row_of(step.noise, i))


@inline
def _is_clear(start: Helix, end: Helix, medium: Medium) -> bool:
    """Whether the field is uniform, and no wall or sensor is near."""
    if medium.runge_kutta or len(medium.profile):
        return False
    here, there = position_of(start, medium.frame), position_of(end, medium.frame)
    return not may_cross(here, there, _CLEARANCE, NO_LAYERS, medium)


@inline
def move_branch(
    branch: Record, bare: Helix, arc: float, sense: float, medium: Medium, work: Workspace
) -> None:
    """`propagate_branch` within a stretch, where a bare helix would end at `bare`.

    Most of a propagation's time goes into the material, which in plain gas hardly changes.
    """
    gas, step = work.gas[0], work.transport[0]
    if not gas.per_arc:
        propagate_branch(branch, arc, sense, medium, work.transport)
        return
    share = arc * gas.per_arc
    helix_jacobian(helix_of(branch.helix), arc, medium.field, step.transport)
    step.transport[Q, Q] += share * gas.stretching
    lever = (share, share, 1.0, 1.0, 1.0)  # a kink moves a track by more, the further it goes on
    for i in range(5):
        for j in range(i + 1):
            step.noise[i, j] = gas.noise[i, j] * (abs(share) * lever[i] * lever[j])
    x, y, z, cos_phi, sin_phi, dip, q = bare
    end = Helix(x, y, z, cos_phi, sin_phi, dip, q * (1 + share * gas.slowing))
    _predict_branch(branch, end, arc, abs(arc), sense, medium.mass, step)


@inline
def _predict_branch(
    branch: Record, end: Helix, arc: float, in_gas: float, sense: float, mass: float, step: Record
) -> None:
    pace = time_per_arc(helix_of(branch.helix), mass)
    predict(branch.covariance, step.transport, step.noise, branch.covariance)
    keep_helix(branch.helix, end)
    branch.time += sense * arc * pace
    branch.time_variance += abs(arc) * _TIME_NOISE * pace * (pace - _TIME_NOISE_OFFSET)
    branch.arc += arc
    branch.gap += arc
    branch.gas_gap += math.copysign(in_gas, arc)


@inline
def cost_of_holes(holes: float, settings: CkfSettings) -> float:
    first, others = min(holes, 1.0), max(holes - 1, 0.0)
    return max(first * settings.first_hole_cost + others * settings.next_hole_cost, 0.0)


@inline
def add_hit(
    branch: Record, change: Vector, member: int, side: int, trusted: bool, gain: float, ckf: Context
) -> Record:
    """Put a hit on a branch, whose state moves by `change`, and give the new step."""
    helix, hit = shifted(helix_of(branch.helix), *change), ckf.hits[ckf.pool[member].hit]
    keep_helix(branch.helix, helix)
    work = ckf.work
    node = work.current_pass[0].n_nodes
    work.current_pass[0].n_nodes += 1
    step, work.parents[node] = work.nodes[node], branch.node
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
def _min_rank(best: Record, settings: CkfSettings) -> float:
    in_2d = best.covariance[DIP, DIP] > _KNOWN_DIP**2
    return best.rank - (settings.max_lag if in_2d else settings.max_lag_3d)


@inline
def has_room(branches: Array, n: int, rank: float, settings: CkfSettings) -> bool:
    if n == 0:
        return True
    close = rank > _min_rank(branches[0], settings)
    return close and (n < settings.max_branches or rank > branches[n - 1].rank)


@inline
def _are_clones(a: Record, b: Record) -> bool:
    """They made the same last choices, and agree on what so few hits cannot tell."""
    one, other, covariance = helix_of(a.helix), helix_of(b.helix), a.covariance
    return (
        a.recent == b.recent
        and (one.z - other.z) ** 2 < _CLONE_CHI2 * covariance[Z, Z]
        and (one.tan_lambda - other.tan_lambda) ** 2 < _CLONE_CHI2 * covariance[DIP, DIP]
        and (one.q_over_pt - other.q_over_pt) ** 2 <= _CLONE_CHI2 * covariance[Q, Q]
    )


@inline
def add_branch(branches: Array, n: int, new: Record, settings: CkfSettings) -> int:
    """Put a branch among `n`, sorted by rank, unless it has a better clone. Gives their number."""
    if not has_room(branches, n, new.rank, settings):
        return n
    place = min(n, settings.max_branches - 1)
    for b in range(n):
        if _are_clones(branches[b], new):
            if branches[b].rank >= new.rank:
                return n
            place = b
            break
    n = max(n, place + 1)
    branches[make_room(branches, branches["rank"], place, new.rank, FALLING)] = new
    while branches[n - 1].rank < _min_rank(branches[0], settings):
        n -= 1
    return n
