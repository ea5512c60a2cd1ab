"""The combinatorial Kalman filter (CKF) for layers: one pass through a seed and on, depth first.

At each layer a branch takes the best point. Close alternatives wait as other branches, and are
followed later unless the next layer confirms the choice.
"""

import math
from typing import NamedTuple

import numpy as np

from hitweave.events.collection import Array
from hitweave.finding.weave.layer_led.index import Index
from hitweave.finding.weave.layer_led.navigation import (
    NOWHERE,
    arc_to_layer,
    field_at,
    inset,
    next_layer,
    propagate_to_layer,
    scatter,
)
from hitweave.finding.weave.layer_led.update import (
    COMPATIBLE,
    MAX_COMPATIBLE,
    Crossing,
    compatible_hits,
    crossing_of,
    score_point,
    shape_cost,
    update_state,
)
from hitweave.fitting.bethe_heitler import kept_variance
from hitweave.fitting.kalman import TRACK_STATE
from hitweave.fitting.paths import helix_of, keep_helix
from hitweave.fitting.radiation import add_outer, kink_after
from hitweave.jit.kernel import Record, inline, inner, kernel
from hitweave.physics.helix import Helix, advance, arc_to_point, curvature, shifted
from hitweave.physics.material import scattering_variance
from hitweave.propagation.matrices import ZERO, Vector, set_diagonal
from hitweave.propagation.medium import Medium
from hitweave.propagation.parameters import DIP, PHI, Q, U, Z

MAX_STATES, _SPARE_STATES = 96, 12  # of one pass; kept free for the seed and for overlaps
_HIT_STATE = np.dtype(
    [
        *[(name, "i4") for name in ("point", "holes")],  # holes: since the state before
        *[(name, "f8") for name in ("gain", "chi2", "arc")],
        ("helix", "f8", 7),
    ]
)
_BRANCH = np.dtype(
    [
        ("helix", "f8", 7),
        ("covariance", "f8", (5, 5)),
        *[(name, "i8") for name in ("layer", "choice", "n_states", "n_layers")],
        ("empty_layers", "i8"),  # all that it crossed without a point
        ("holes", "i8"),  # those since the last point that it crossed well within their edges
        ("to_seed", "i8"),  # the seed's points that are still to come
        ("given", "i8"),  # whether `choice` is one of them
        *[(name, "f8") for name in ("arc", "score", "hole_cost")],
        ("rival", "f8"),  # the score of the second best branch
        # At the end of an inward pass: how well it points at the source.
        *[(name, "f8") for name in ("impact", "impact_variance", "z_chi2", "pointing")],
    ]
)
_BEST, _HOLE = -1, -2  # choices other than a point
_MAX_WAITING, _MAX_BRANCHES, _MAX_CHOICES, _MAX_OVERLAPS = 12, 6, 4, 3
_CLOSE = 4.0  # how much less than the best point an alternative may gain
_CONFIRMING_GAIN, _CONFIRMING_CHI2 = 2.5, 7  # a point this good settles all earlier choices
_POOR_CHI2 = 10  # beyond which a hole is always an alternative
_MODULE_GAP = 0.05  # of a layer's half depth: points closer in height are on one module
_END_COST = 4.0  # of a track's ending within the detector
_EDGE_HOLE_COST = 0.5  # where the track may have missed the layer
_MAX_HOLE_COST = 8.5  # of holes in a row: two on good layers, more on poor ones
_PHOTON_COST = 2.5  # of a hard photon from one layer
_HARD_OUTWARD, _HARD_INWARD = 1.5, 0.5  # the sigma of its change of q/pT, over q/pT
_SECONDARY_IMPACT = 0.2  # of its distance from the source: the typical impact of a secondary
_POINTING_NDF = 5  # of Student's law, for the impact and z of a prompt track


class Tracker(NamedTuple):
    """What the CKF knows of the detector, in the field's frame."""

    layers: Array
    neighbours: Array
    hole_cost: Array  # by layer
    overlap_odds: Array  # by layer: the log of the odds of a second point
    source: Array  # its centre
    source_variance: tuple[float, float]  # across and along the field
    medium: Medium
    radiates: bool = False  # whether tracks are taken for electrons


class Pass(NamedTuple):
    branch: Array  # one record
    states: Array  # one for each of its points


class Context(NamedTuple):
    """All that the CKF works with in one round. It allocates nothing."""

    tracker: Tracker
    binned: Index
    current: Pass
    waiting: Array  # branches, which share the first states of the current one
    compatible: Array
    transport: Array  # for the propagator


@kernel
def make_pass() -> Pass:
    return Pass(np.zeros(1, _BRANCH), np.zeros(MAX_STATES, _HIT_STATE))


@kernel
def make_context(tracker: Tracker, index: Index) -> Context:
    waiting, compatible = np.zeros(_MAX_WAITING, _BRANCH), np.zeros(MAX_COMPATIBLE, COMPATIBLE)
    return Context(tracker, index, make_pass(), waiting, compatible, np.zeros(2, TRACK_STATE))


@inner
def run_ckf(
    start: Helix,
    prior: Vector,
    seed: tuple[int, int, int],
    outward: bool,
    blind: bool,
    floor: float,
    ckf: Context,
    result: Pass,
) -> None:
    """Fill `result` with the best branch. One whose score falls to the `floor` goes no further.

    A `blind` seed lies outside the field, so it cannot tell how much its track scatters.
    """
    tracker, index = ckf.tracker, ckf.binned
    branch, best, medium = ckf.current.branch[0], result.branch[0], tracker.medium
    best.score, best.rival, best.n_states = -np.inf, -np.inf, 0
    set_diagonal(branch.covariance, prior)
    branch.n_states = branch.n_layers = branch.empty_layers = branch.holes = 0
    branch.arc = branch.score = branch.hole_cost = 0.0
    branch.layer, branch.choice = index.points[seed[0]].layer, seed[0]
    # The inward pass knows the momentum, so it chooses the seed's first point anew.
    branch.to_seed, branch.given = 3 if outward else 2, True
    helix, n_waiting, n_ended = start, 0, 0
    while True:
        helix, n_waiting = _cross_layer(helix, n_waiting, outward, blind, ckf)
        k, arc, branch.choice = -1, NOWHERE, _BEST
        # A seed may skip a layer. Only the inward pass knows enough to search it.
        searches = branch.hole_cost < _MAX_HOLE_COST and (branch.to_seed == 0 or not outward)
        searches &= branch.score - branch.hole_cost > floor
        if searches and branch.n_states < MAX_STATES - _SPARE_STATES:
            choices = tracker.neighbours[int(outward), branch.layer]
            k, arc = next_layer(helix, choices, tracker.layers, field_at(helix, medium))
        if branch.to_seed:
            point = seed[2] if outward and branch.to_seed == 1 else seed[1]
            seeded = index.points[point].layer
            further = arc if k == seeded else _arc_to_seed(helix, index.points[point], tracker)
            if not arc < further or k == index.points[seed[2]].layer:
                k, arc, branch.choice, branch.given = seeded, further, point, True
        if branch.score > -np.inf and k >= 0 and branch.empty_layers < MAX_STATES:
            layer = tracker.layers[k]
            helix, arc = propagate_to_layer(
                helix, arc, layer, medium, branch.covariance, ckf.transport
            )
            branch.layer, branch.arc = k, branch.arc + arc
            continue

        _end_branch(branch, helix, outward, tracker)
        if branch.score > best.score:
            branch.rival = best.score
            keep_helix(branch.helix, helix)
            result.branch[0] = branch
            for i in range(branch.n_states):
                result.states[i] = ckf.current.states[i]
        else:
            best.rival = max(best.rival, branch.score)
        n_ended += 1
        if n_waiting == 0 or n_ended == _MAX_BRANCHES:
            return
        n_waiting -= 1
        ckf.current.branch[0] = ckf.waiting[n_waiting]
        helix = helix_of(branch.helix)


@inline
def _arc_to_seed(helix: Helix, point: Record, tracker: Tracker) -> float:
    field = field_at(helix, tracker.medium)
    arc = arc_to_layer(helix, tracker.layers[point.layer], field)
    return arc if arc < NOWHERE else arc_to_point(helix, point.x, point.y, field)


@inline
def _cross_layer(
    helix: Helix, n_waiting: int, outward: bool, blind: bool, ckf: Context
) -> tuple[Helix, int]:
    """Make the branch's choice at its layer, set close ones aside, and pass the material."""
    tracker, index = ckf.tracker, ckf.binned
    branch, near, medium = ckf.current.branch[0], ckf.compatible, tracker.medium
    layer, covariance, in_seed = tracker.layers[branch.layer], branch.covariance, branch.given != 0
    branch.to_seed, branch.given = branch.to_seed - in_seed, False
    at = crossing_of(helix, layer, curvature(helix, field_at(helix, medium)))
    q2 = helix.q_over_pt**2 + blind * covariance[Q, Q] + 1e-8
    p = math.sqrt((1 + helix.tan_lambda**2) / q2) if medium.field else medium.assumed_momentum
    scattering = scattering_variance(p, medium.mass, layer.radiation_lengths * at.secant)
    scattering *= medium.scattering

    # A seed's points are given. Its overlaps wait for the inward pass, which knows the direction.
    n, margin, choice = 0, 0.0, branch.choice
    if not in_seed or (layer.overlap > 0 and not outward):
        n, margin = compatible_hits(at, branch.layer, layer, index, covariance, scattering, near)
    if tracker.radiates and choice == _BEST and (n == 0 or near[0].chi2 > _POOR_CHI2):
        n = _after_photon(at, n, outward, scattering, ckf)
    hole = _EDGE_HOLE_COST
    if not in_seed and inset(layer, helix) > margin:
        hole = tracker.hole_cost[branch.layer]
    if choice == _BEST:
        choice = near[0].point if n and near[0].gain > -hole else _HOLE
        if choice >= 0:
            n_waiting = _set_aside(helix, hole, n, n_waiting, ckf)

    if choice == _HOLE:
        branch.hole_cost += hole
        branch.holes += hole > _EDGE_HOLE_COST
        branch.empty_layers += 1
    else:
        if in_seed and (branch.to_seed or not outward):
            chi2, gain = 0.0, -shape_cost(at, index.points[choice], layer) * outward
        elif n and choice == near[0].point:
            chi2, gain = near[0].chi2, near[0].gain
        else:
            chi2, gain = score_point(at, index.points[choice], layer, ZERO, covariance, scattering)
        branch.score -= branch.hole_cost
        branch.n_layers, branch.hole_cost = branch.n_layers + 1, 0.0
        shift = _add_point(at, choice, chi2, gain, ZERO, scattering, ckf)
        if layer.overlap > 0 and n > 1:
            odds = tracker.overlap_odds[branch.layer]
            shift = _add_overlaps(at, n, odds, shift, scattering, layer, ckf)
        helix = shifted(helix, *shift)
    if tracker.radiates:
        covariance[Q, Q] += kept_variance(layer.radiation_lengths * at.secant) * helix.q_over_pt**2
    loss = layer.electrons * at.secant
    return scatter(helix, scattering, loss if outward else -loss, medium, covariance), n_waiting


@inner
def _after_photon(at: Crossing, n: int, outward: bool, scattering: float, ckf: Context) -> int:
    """Search the layer as if a hard photon had left at the last point, and keep that if it pays.

    `n` points are compatible without one. Gives their number now.
    """
    branch, near, tracker = ckf.current.branch[0], ckf.compatible, ckf.tracker
    arc = branch.arc - ckf.current.states[branch.n_states - 1].arc
    kink = kink_after(arc, field_at(at.helix, tracker.medium))
    variance = (at.helix.q_over_pt * (_HARD_OUTWARD if outward else _HARD_INWARD)) ** 2
    to_beat = max(near[0].gain if n else 0.0, 0.0) + _PHOTON_COST
    for sign in (1.0, -1.0):  # the second round restores what the first changed
        add_outer(branch.covariance, kink, sign * variance)
        layer, covariance = tracker.layers[branch.layer], branch.covariance
        n = compatible_hits(at, branch.layer, layer, ckf.binned, covariance, scattering, near)[0]
        if sign > 0 and n and near[0].gain > to_beat:
            for i in range(n):
                near[i].gain -= _PHOTON_COST
            break
    return n


@inline
def _set_aside(helix: Helix, hole: float, n: int, n_waiting: int, ckf: Context) -> int:
    """Make a waiting branch of a hole, and of each of `n` compatible points, if that is close."""
    branch, near = ckf.current.branch[0], ckf.compatible
    best, n = near[0], min(n, _MAX_CHOICES)
    if best.gain > _CONFIRMING_GAIN and best.chi2 < _CONFIRMING_CHI2:
        n_waiting = 0
    least = max(best.gain - _CLOSE, -hole)
    for i in range(n, 0, -1):
        choice, gain = (_HOLE, -hole) if i == n else (near[i].point, near[i].gain)
        if choice == _HOLE and best.chi2 > _POOR_CHI2:
            gain = least
        if gain >= least and n_waiting < _MAX_WAITING:
            keep_helix(branch.helix, helix)
            ckf.waiting[n_waiting] = branch
            ckf.waiting[n_waiting].choice = choice
            n_waiting += 1
    return n_waiting


@inline
def _add_point(
    at: Crossing,
    point: int,
    chi2: float,
    gain: float,
    shift: Vector,
    scattering: float,
    ckf: Context,
) -> Vector:
    branch = ckf.current.branch[0]
    shift = update_state(at, ckf.binned.points[point], chi2, shift, branch.covariance, scattering)
    state = ckf.current.states[branch.n_states]
    state.point, state.gain, state.chi2, state.arc = point, gain, chi2, branch.arc
    state.holes = branch.holes
    keep_helix(state.helix, shifted(at.helix, *shift))
    branch.n_states, branch.score, branch.holes = branch.n_states + 1, branch.score + gain, 0
    return shift


@inline
def _add_overlaps(
    at: Crossing, n: int, odds: float, shift: Vector, scattering: float, layer: Record, ckf: Context
) -> Vector:
    """Take the points that other modules of the layer made of the same track."""
    branch, states, points = ckf.current.branch[0], ckf.current.states, ckf.binned.points
    first = branch.n_states - 1
    for _ in range(_MAX_OVERLAPS):
        best, best_gain, best_chi2 = -1, 0.0, 0.0
        for i in range(n):
            k = ckf.compatible[i].point
            point, apart = points[k], True
            for j in range(first, branch.n_states):
                gap = abs(point.height - points[states[j].point].height)
                apart &= k != states[j].point and gap >= _MODULE_GAP * layer.half_depth
            if apart:
                chi2, gain = score_point(at, point, layer, shift, branch.covariance, scattering)
                if gain + odds > best_gain:
                    best, best_gain, best_chi2 = k, gain + odds, chi2
        if best < 0:
            break
        shift = _add_point(at, best, best_chi2, best_gain, shift, scattering, ckf)
    return shift


@inline
def _end_branch(branch: Record, helix: Helix, outward: bool, tracker: Tracker) -> None:
    """Charge the last holes, unless the track likelier ends; and reward pointing at the source."""
    if outward:
        branch.score -= min(branch.hole_cost, _END_COST)
        return
    source, (across, along), c = tracker.source, tracker.source_variance, branch.covariance
    field = field_at(helix, tracker.medium)
    arc = arc_to_point(helix, source[0], source[1], field)
    at = advance(helix, arc, field)
    per_q = 0.5 * arc * arc * curvature(Helix(0.0, 0.0, 0.0, 1.0, 0.0, 0.0, 1.0), field)
    variance = c[U, U] + arc * (2 * c[U, PHI] + arc * c[PHI, PHI]) + across + 1e-6
    variance += per_q * (2 * c[U, Q] + 2 * arc * c[PHI, Q] + per_q * c[Q, Q])
    branch.impact = (source[1] - at.y) * at.cos_phi - (source[0] - at.x) * at.sin_phi
    branch.impact_variance = variance
    z_variance = c[Z, Z] + arc * (2 * c[Z, DIP] + arc * c[DIP, DIP]) + along + 1e-6
    branch.z_chi2 = (at.z - source[2]) ** 2 / z_variance
    wide = variance + (_SECONDARY_IMPACT * arc) ** 2
    chi2 = branch.impact**2 / variance + branch.z_chi2
    branch.pointing = 0.5 * math.log(wide / variance)
    branch.pointing -= (_POINTING_NDF + 1) / 2 * math.log(1 + chi2 / _POINTING_NDF)
    as_secondary = -_END_COST - math.log(1 + branch.impact**2 / wide)
    branch.score += max(branch.pointing - branch.hole_cost, as_secondary)
