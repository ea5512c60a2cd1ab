"""Propagate a track state until it reaches a point, a line, a plane or a cylinder.

Distances here are paths in space, and are negative against the particle's flight.
"""

import math

import numpy as np

from hitweave.detectors.layers import axes_at
from hitweave.events.collection import Array
from hitweave.jit.kernel import Record, inline, inner, kernel
from hitweave.physics.helix import Helix
from hitweave.physics.vectors import NULL, Vector, cross, dot, moved, norm, scaled, vector
from hitweave.propagation.material import cross_layer
from hitweave.propagation.matrices import TRANSPORT, ZERO, append, predict, set_column, set_diagonal
from hitweave.propagation.medium import Medium
from hitweave.propagation.parameters import (
    FreeState,
    axes_of,
    bending,
    free_change,
    free_state,
    helix_in,
    local_change,
    to_frame,
)
from hitweave.propagation.propagator import NO_LAYERS, feels_field, skipped_layers, take_step
from hitweave.propagation.runge_kutta import field_in
from hitweave.propagation.targets import TO_CYLINDER, TO_LINE, TO_PLANE, TO_POINT

ARRIVAL = np.dtype(
    [
        ("helix", "f8", 7),
        *[(name, "f8") for name in ("u", "v", "path")],  # the path is NaN if it never arrived
        ("covariance", "f8", (5, 5)),  # of u, v and the helix's last three parameters
    ]
)
_LONGEST_PATH, _MOST_STEPS = 1e5, 5000  # mm
_LONGEST_STEP, _LARGEST_TURN = 250.0, 0.3  # mm, radians
_MOST_TURNS = 2  # of a track that has not met a cylinder
_LAST_SLIDE = 0.01  # mm: so short a way is straight, and the target's own material lies in it
_SHORT_BY = 0.003  # of a step to the target, so that it seldom passes it
_ONES = (1.0, 1.0, 1.0, 1.0, 1.0)


def for_extrapolation(medium: Medium) -> Medium:
    """A profile is integrated, for its full Jacobian, and a slow particle may stop."""
    integrated = medium.runge_kutta or len(medium.profile) > 0
    return medium._replace(runge_kutta=integrated, largest_loss=1.0)


@kernel
def extrapolate_states(
    helices: Array, covariances: Array, layers: Array, lines: Array, targets: Array, medium: Medium
) -> Array:
    """An `ARRIVAL` for each state, which has just come to one of the `layers`, or to none (-1).

    `lines` marks the states with no measured momentum, which cannot be followed into a field.
    """
    arrivals, scratch = np.zeros(len(helices), ARRIVAL), np.zeros(3, TRANSPORT)
    for i in range(len(helices)):
        x, y, z, c, s, dip, q = helices[i]
        start, arrival, total = Helix(x, y, z, c, s, dip, q), arrivals[i], scratch[0]
        end, arrival.path = propagate_to(start, targets[i], layers[i], medium, scratch)
        if lines[i] and feels_field(start, end, medium):
            arrival.path = np.nan
        _onto_target(end, targets[i], medium, arrival, scratch[1])
        append(total, scratch[1])
        predict(covariances[i], total.transport, total.noise, arrival.covariance)
    return arrivals


@inner
def propagate_to(
    helix: Helix, target: Record, layer: int, medium: Medium, scratch: Array
) -> tuple[Helix, float]:
    """Go the way in which the target comes nearer. Gives a state just short of it, and the path.

    The path is NaN if the track never gets there. The first of three `TRANSPORT`s in `scratch`
    gets the matrices. The track starts on `layer`, before its material, unless that is -1.
    """
    total, step = scratch[0], scratch[1]
    set_diagonal(total.transport, _ONES)
    set_diagonal(total.noise, ZERO)
    gap, rate, bow, bend = _approach(helix, target, medium)
    on_surface = target.kind in (TO_PLANE, TO_CYLINDER)
    sense = -math.copysign(1.0, gap * rate if on_surface else gap)
    if layer >= 0 and sense > 0 and abs(gap) > _LAST_SLIDE * abs(rate):
        helix = _leave_layer(helix, medium.layers[layer], medium, total)
    path, turned, longest = 0.0, 0.0, _LONGEST_STEP
    for _ in range(_MOST_STEPS):
        if abs(gap) <= _LAST_SLIDE * abs(rate):
            return helix, path
        ahead = (1 - _SHORT_BY) * _distance(gap, sense * rate, bow) - 0.5 * _LAST_SLIDE
        length = sense * min(ahead, longest, _LARGEST_TURN / bend)
        skipped = skipped_layers((layer, -1), turned, 0.0)
        after, length, trial = take_step(helix, length, skipped, medium, step, scratch[2])
        approach = _approach(after, target, medium)
        if approach[0] * gap < 0:  # it went too far, and may have met material beyond
            longest = (1 - _SHORT_BY) * abs(length * gap / (gap - approach[0]))
            continue
        append(total, step)
        path, turned = path + length, turned + bend * abs(length)
        helix, longest = after, min(trial, _LONGEST_STEP)
        gap, rate, bow, bend = approach
        circles = target.kind == TO_CYLINDER and turned > _MOST_TURNS * math.tau
        if circles or not (abs(path) < _LONGEST_PATH and math.isfinite(bend + helix.q_over_pt)):
            break
    return helix, np.nan


@inner
def advance_by(helix: Helix, length: float, medium: Medium, scratch: Array) -> Helix:
    """The state after this path. `scratch` holds two `TRANSPORT`s or more."""
    trial = math.inf
    for _ in range(_MOST_STEPS):
        if not abs(length) > 0:
            break
        wanted = math.copysign(min(trial, abs(length)), length)
        helix, done, trial = take_step(helix, wanted, NO_LAYERS, medium, scratch[0], scratch[1])
        length -= done
    return helix


@inline
def _leave_layer(helix: Helix, layer: Record, medium: Medium, total: Record) -> Helix:
    normal = axes_at(layer, helix.x, helix.y)[2]
    direction = to_frame(free_state(helix, medium.frame).direction, medium.frame)
    return cross_layer(helix, layer, abs(dot(normal, direction)), 1.0, medium, total)


@inline
def _gap(state: FreeState, target: Record) -> tuple[float, Vector, Vector]:
    """A function that is zero at the target, and its derivatives by position and direction."""
    offset, axis = moved(state.position, vector(target.point), -1.0), vector(target.axis)
    if target.kind == TO_PLANE:
        return dot(offset, axis), axis, NULL
    across = _across(offset, axis)
    if target.kind == TO_CYLINDER:
        gap = 0.5 * (dot(across, across) / target.radius - target.radius)
        return gap, scaled(across, 1 / target.radius), NULL
    return dot(across, state.direction), _across(state.direction, axis), across


@inline
def _across(v: Vector, axis: Vector) -> Vector:
    return moved(v, axis, -dot(v, axis))


@inner
def _approach(helix: Helix, target: Record, medium: Medium) -> tuple[float, float, float, float]:
    """The gap, its first two derivatives by the path, and the track's curvature in space."""
    state = free_state(helix, medium.frame)
    force = bending(state.direction, state.q_over_p, field_in(medium, state.position)[0])
    gap, by_position, by_direction = _gap(state, target)
    rate = dot(by_position, state.direction) + dot(by_direction, force)
    bow = dot(by_position, force)
    if target.kind == TO_CYLINDER:
        bow += (1 - dot(state.direction, vector(target.axis)) ** 2) / target.radius
    return gap, rate, bow, norm(force)


@inline
def _distance(gap: float, rate: float, bow: float) -> float:
    """The least positive root of gap + rate * s + bow * s**2 / 2, or infinity."""
    square = rate * rate - 2 * gap * bow
    if not square >= 0:
        return math.inf
    root = 2 * gap / (math.copysign(math.sqrt(square), gap) - rate)
    return root if root > 0 else math.inf


@inner
def _onto_target(
    helix: Helix, target: Record, medium: Medium, arrival: Record, step: Record
) -> None:
    """Fill in the state there. `step` gets the Jacobian to the target's own parameters."""
    position, direction, q_over_p = state = free_state(helix, medium.frame)
    field, axes = field_in(medium, position)[0], axes_of(helix, medium.frame)
    force, (gap, by_position, by_direction) = (
        bending(direction, q_over_p, field),
        _gap(state, target),
    )
    rate = dot(by_position, direction) + dot(by_direction, force)
    slide = -gap / rate
    state = FreeState(moved(position, direction, slide), moved(direction, force, slide), q_over_p)
    there = helix_in(state, medium.frame)
    for k in range(7):
        arrival.helix[k] = there[k]
    arrival.path += slide
    u, v = _place(state, axes_of(there, medium.frame).left, target, arrival)
    set_diagonal(step.noise, ZERO)
    for k in range(5):
        offset, turn, dq = free_change(axes, k)
        offset = moved(offset, turn, slide)
        farther = -(dot(by_position, offset) + dot(by_direction, turn)) / rate
        offset, turn = moved(offset, direction, farther), moved(turn, force, farther)
        _, _, phi, dip, q = local_change(axes, field, FreeState(NULL, turn, dq))
        set_column(step.transport, k, (dot(offset, u), dot(offset, v), phi, dip, q))


@inline
def _place(
    state: FreeState, left: Vector, target: Record, arrival: Record
) -> tuple[Vector, Vector]:
    """Fill in the coordinates u and v on a target, and give their directions."""
    offset, axis = moved(state.position, vector(target.point), -1.0), vector(target.axis)
    u, v = vector(target.u), vector(target.v)
    if target.kind == TO_POINT:
        u, v = left, cross(state.direction, left)
    elif target.kind != TO_PLANE:
        u = cross(axis, state.direction if target.kind == TO_LINE else offset)
        u, v = scaled(u, 1 / norm(u)), axis
    arrival.u, arrival.v = dot(offset, u), dot(offset, v)
    if target.kind == TO_CYLINDER:
        azimuth = math.atan2(dot(offset, vector(target.v)), dot(offset, vector(target.u)))
        arrival.u = target.radius * azimuth
    return u, v
