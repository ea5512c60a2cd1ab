"""Measurement selection and the Kalman update, for one branch at one hit.

The branch may take a wire on either side or as an outlier, take a point, or pass the hit by.
"""

import math
from typing import NamedTuple, TypeAlias

from hitweave.events.collection import Array
from hitweave.finding.weave.hit_led.branches import (
    Context,
    add_branch,
    add_hit,
    cost_of_holes,
    has_room,
    move_branch,
    propagate_branch,
)
from hitweave.finding.weave.hit_led.settings import CkfSettings
from hitweave.fitting.kalman import update
from hitweave.fitting.measurements import arc_to_hit, drift_circle, drift_time, plane_row, wire_row
from hitweave.fitting.paths import helix_of, keep_helix
from hitweave.jit.kernel import Record, inline, inner
from hitweave.physics.helix import Helix, advance, shifted
from hitweave.physics.units import BENDING
from hitweave.propagation.matrices import ZERO, Vector, added, dot, scaled, times, transported
from hitweave.propagation.medium import Medium
from hitweave.propagation.parameters import DIP, PHI, Q, U, Z

# The rough gate allows a hit its cell, and a generous angle of multiple scattering that goes as
# 1/(p beta), before it asks for a chi2.
_GATE_CELLS, _GATE_SLACK, _GATE_CHI2 = 0.8, 0.5, 20  # cell widths, mm
_GATE_SCATTERING, _GATE_MASS = 0.012, 0.14  # rad GeV, GeV
# How far a hit may lie behind the last one. Wires of one layer come in no sure order.
_WIRE_BEHIND, _POINT_BEHIND = 15.0, 3.0  # mm
_FREE_START, _START_COST = 20.0, 0.05  # mm, and per mm beyond: of the arc before the first hit
_ARC_PER_CELL, _MIN_CELL = 1.35, 10.0  # cell widths, as tracks cross at an angle; mm
_SHARED_RELIEF = 3  # what a free hit takes off the count of shared hits in a row
_WIRE_END_SIGMA = 10.0  # mm
# A wire that fits this well, from a prediction this precise, leaves no branch without it.
_CLEAR_CHI2, _CLEAR_VARIANCE_RATIO = 5.0, 3
# An outlier is a likely signal hit in a cell that a precise track surely crosses.
_OUTLIER_SIGMA, _OUTLIER_CELLS, _OUTLIER_END_CHI2 = 2.0, 0.62, 4.0  # mm, cell widths
_OUTLIER_LOG_SIGNAL, _SHARED_OUTLIER = -1.0, 0.3  # the latter is a part of `outlier_gain`
_POINT_TAILS, _POINT_EXTRA_CHI2 = 2, 6.0  # merged clusters have tails: a factor on the sigmas
# While z is this uncertain, a stereo wire may lie too far away for a linear update.
_UNKNOWN_Z = 50.0  # mm
_JUMP_SIGMA, _JUMP_DISTANCE, _JUMP_CHI2 = 4.0, 6.0, 16  # mm, mm: the least, least and most
_JUMP_SAGITTA, _JUMP_ANGLE = 5e-4, 2e-4  # 1/mm, rad/mm: the errors that a jump leaves
_SLIDING_SIGMA = 5.0  # mm across the track, above which it can slide along stereo wires

_Miss: TypeAlias = tuple[float, Vector]  # how far a track passes from a hit, and the derivatives


class _Offer(NamedTuple):
    member: int
    weight: float  # of its gain: below 1 if the hit is taken already
    hole_cost: float  # of the way to it


@inline
def offer_hit(
    parent: Record, member: int, sense: float, ckf: Context, children: Array, n: int
) -> int:
    """Add what becomes of a branch at a hit to the `n` children. Gives their new number."""
    entry, medium, settings, work = ckf.pool[member], ckf.medium, ckf.settings, ckf.work
    hit = ckf.hits[entry.hit]
    arc = arc_to_hit(helix_of(parent.helix), hit, medium.field)
    bare = advance(helix_of(parent.helix), arc, medium.field)
    miss = wire_row(bare, hit, medium.field) if hit.on_wire else plane_row(bare, hit, hit.u)
    if hit.element == parent.element or not _passes_gate(parent, hit, arc, miss, medium.field):
        cost = _hole_cost(parent, hit, arc * hit.on_wire, settings)
    else:
        work.predicted[0] = parent
        branch = work.predicted[0]
        move_branch(branch, bare, arc, sense, medium, work)
        if hit.on_wire and not work.gas[0].per_arc:
            miss = wire_row(helix_of(branch.helix), hit, medium.field)
        prior = ZERO
        if hit.on_wire and _needs_jump(branch, miss):
            prior = _relinearise(branch, hit, miss, sense, medium, work.transport)
            miss = wire_row(helix_of(branch.helix), hit, medium.field)
        cost = _hole_cost(branch, hit, 0.0, settings)
        weight = settings.shared_weight if entry.owner >= 0 else 1.0
        weight *= entry.taken_in != work.current_pass[0].id  # a curler returns to its own hits
        branch.shared = branch.shared + 1 if weight < 1 else max(branch.shared - _SHARED_RELIEF, 0)
        offer = _Offer(member, weight, cost)
        if hit.on_wire and branch.gap > -_WIRE_BEHIND:
            n, clear = _update_on_wire(branch, prior, miss, offer, ckf, children, n)
            if clear:
                return n
        elif branch.gap > -_POINT_BEHIND:
            n = _update_on_plane(branch, hit, offer, ckf, children, n)
    parent.rank = min(parent.rank, parent.score - cost)
    return add_branch(children, n, parent, settings)


@inline
def _passes_gate(branch: Record, hit: Record, arc: float, miss: _Miss, field: float) -> bool:
    """A rough test on the bare helix, which spares most unrelated hits the full propagation."""
    distance, row = miss
    back = (row[U], row[Z], row[U] * arc, row[Z] * arc, -0.5 * BENDING * field * row[U] * arc * arc)
    per_pt = abs(helix_of(branch.helix).q_over_pt)
    angle = _GATE_SCATTERING * per_pt * (1 + _GATE_MASS * per_pt)
    scatter = angle * abs(arc) * (abs(row[U]) + abs(row[Z]))
    excess = abs(distance) - _GATE_CELLS * hit.cell - _GATE_SLACK - scatter
    return excess < 0 or excess**2 < _GATE_CHI2 * dot(times(branch.covariance, back), back)


@inline
def _hole_cost(branch: Record, hit: Record, ahead: float, settings: CkfSettings) -> float:
    """The cost of the cells and layers that a branch crosses without a hit."""
    if branch.depth < 0:
        return max(branch.gap + ahead - _FREE_START, 0.0) * _START_COST
    in_gas = branch.gas_gap + ahead * (branch.gap - branch.gas_gap < 1)
    cells = in_gas / (_ARC_PER_CELL * max(hit.cell, _MIN_CELL))
    return cost_of_holes(max(abs(hit.depth - branch.depth), cells) - 1, settings)


@inline
def _update_on_wire(
    branch: Record, prior: Vector, miss: _Miss, offer: _Offer, ckf: Context, children: Array, n: int
) -> tuple[int, bool]:
    """Also says whether the wire is so clearly the track's that no branch need pass it by."""
    (member, weight, cost), medium, settings = offer, ckf.medium, ckf.settings
    helix, log_signal = helix_of(branch.helix), ckf.pool[member].log_signal
    hit, (distance, row) = ckf.hits[ckf.pool[member].hit], miss
    distance += dot(row, prior)
    track_variance = dot(times(branch.covariance, row), row)
    time = drift_time(hit, helix.z, branch.time, medium)
    radius, variance, speed = drift_circle(hit, time, medium)
    variance += settings.extra_sigma**2 + speed**2 * branch.time_variance
    end_chi2 = max(hit.z_low - helix.z, helix.z - hit.z_high, 0.0) ** 2
    end_chi2 /= branch.covariance[Z, Z] + _WIRE_END_SIGMA**2
    early_chi2, radius = min(radius, 0.0) ** 2 / variance, max(radius, 0.0)
    one_sided = radius * radius < variance  # the sides cannot be told apart
    if one_sided:
        variance, radius = variance + radius * radius, 0.0
    precision = 1 / (track_variance + variance)
    density = (1 + one_sided) * math.sqrt(precision / (2 * math.pi))
    peak, clear = log_signal + math.log(density / settings.wire_density), False
    for k in range(2 - one_sided):
        side = 0 if one_sided else 1 - 2 * k
        residual = side * radius - distance
        chi2 = residual * residual * precision + end_chi2 + early_chi2
        full_gain = peak - 0.5 * chi2
        gain = min(full_gain, full_gain * weight) - cost
        if chi2 < settings.max_chi2 and has_room(children, n, branch.score + gain, settings):
            ckf.work.updated[0] = branch
            child = ckf.work.updated[0]
            change = added(prior, update(child.covariance, row, variance)[0], residual)
            _keep_sliding(child.covariance, helix, change, hit, medium.field)
            # The time of flight has a small filter of its own.
            time_gain = branch.time_variance * speed * precision
            child.time += time_gain * side * residual
            child.time_variance *= 1 - time_gain * speed * abs(side)
            add_hit(child, change, member, side, True, gain, ckf).gain = full_gain - cost
            n = add_branch(children, n, child, settings)
            precise = track_variance < _CLEAR_VARIANCE_RATIO * variance
            clear |= chi2 < _CLEAR_CHI2 and precise and full_gain >= 0
    crossed = track_variance < _OUTLIER_SIGMA**2 and abs(distance) < _OUTLIER_CELLS * hit.cell
    crossed = crossed and end_chi2 < _OUTLIER_END_CHI2
    if not clear and crossed and log_signal > _OUTLIER_LOG_SIGNAL and branch.node >= 0:
        gain = settings.outlier_gain
        gain = gain + log_signal if weight == 1 else _SHARED_OUTLIER * gain
        add_hit(branch, ZERO, member, 0, False, gain - cost, ckf)
        return add_branch(children, n, branch, settings), True
    return n, clear


@inline
def _update_on_plane(
    branch: Record, hit: Record, offer: _Offer, ckf: Context, children: Array, n: int
) -> int:
    (member, weight, cost), settings = offer, ckf.settings
    helix, change, chi2, density = helix_of(branch.helix), ZERO, 0.0, 1 / (2 * math.pi)
    for k in range(2):
        residual, row = plane_row(helix, hit, hit.v if k else hit.u)
        residual -= dot(row, change)
        sigma = _POINT_TAILS * (hit.sigma_v if k else hit.sigma_u)
        kalman_gain, precision = update(branch.covariance, row, sigma**2)
        change = added(change, kalman_gain, residual)
        chi2, density = chi2 + residual**2 * precision, density * math.sqrt(precision)
    if not chi2 < settings.max_chi2 + _POINT_EXTRA_CHI2:
        return n
    gain = ckf.pool[member].log_signal + math.log(density / settings.point_density) - 0.5 * chi2
    step = add_hit(branch, change, member, 0, True, min(gain, gain * weight) - cost, ckf)
    step.gain = gain - cost
    return add_branch(children, n, branch, settings)


@inline
def _needs_jump(branch: Record, miss: _Miss) -> bool:
    """Whether a wire may be the track's, but lies too far away for a linear update."""
    distance, row = miss
    if branch.covariance[Z, Z] <= _UNKNOWN_Z**2 or abs(distance) < _JUMP_DISTANCE:
        return False
    variance = dot(times(branch.covariance, row), row)
    return variance >= _JUMP_SIGMA**2 and distance**2 <= _JUMP_CHI2 * variance


@inner
def _relinearise(
    branch: Record, hit: Record, miss: _Miss, sense: float, medium: Medium, transport: Array
) -> Vector:
    """Move a branch onto a distant wire, where the filter is linear. Gives the way back."""
    helix, (distance, row) = helix_of(branch.helix), miss
    direction = times(branch.covariance, row)
    jump = scaled(direction, -distance / dot(direction, row))
    helix = shifted(helix, *jump)
    keep_helix(branch.helix, helix)
    propagate_branch(branch, arc_to_hit(helix, hit, medium.field), sense, medium, transport)
    # The hits so far fix a curved family of tracks, and the jump was made along its tangent.
    branch.covariance[U, U] += (_JUMP_SAGITTA * jump[U] ** 2) ** 2
    branch.covariance[PHI, PHI] += (_JUMP_ANGLE * jump[U]) ** 2
    return scaled(transported(transport[0].transport, jump), -1.0)


@inner
def _keep_sliding(
    covariance: Array, helix: Helix, change: Vector, hit: Record, field: float
) -> None:
    """A track seen by one stereo superlayer may slide along its wires, whichever way it heads.

    Unless the covariance follows each change of heading, the filter takes it to measure z.
    """
    if covariance[U, U] < _SLIDING_SIGMA**2:
        return
    along = hit.u[0] * helix.cos_phi + hit.u[1] * helix.sin_phi
    shear, twist = -change[PHI] * along, change[Q] * BENDING * field * along
    for _ in range(2):  # from the left, and after transposing, from the right
        for j in range(5):
            covariance[U, j] += shear * covariance[Z, j]
            covariance[PHI, j] += shear * covariance[DIP, j] + twist * covariance[Z, j]
        for i in range(5):
            for j in range(i):
                covariance[i, j], covariance[j, i] = covariance[j, i], covariance[i, j]
