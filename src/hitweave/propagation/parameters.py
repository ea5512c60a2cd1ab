"""A track state's five parameters in some frame, and its position and direction in the detector."""

import math
from typing import NamedTuple

from hitweave.events.collection import Array
from hitweave.jit.kernel import inline
from hitweave.physics.helix import Helix
from hitweave.physics.units import BENDING
from hitweave.physics.vectors import NULL, Vector, cross, dot, moved, scaled
from hitweave.propagation.matrices import Vector as Parameters

# The rows of a track state's covariance: the offset to the left of the track, z, the azimuth,
# tan(lambda) and q/pT.
U, Z, PHI, DIP, Q = range(5)
_LEAST_SINE = 1e-12  # a track exactly along the axis has no azimuth


class FreeState(NamedTuple):
    """A state in the detector's coordinates, or a small change of one."""

    position: Vector
    direction: Vector
    q_over_p: float


class Axes(NamedTuple):
    """What the five parameters of a state refer to, in the detector's coordinates."""

    ahead: Vector  # across the frame's z axis
    left: Vector
    up: Vector  # that axis
    tan_lambda: float
    cos_lambda: float
    q_over_p: float


@inline
def to_detector(v: Vector, frame: Array) -> Vector:
    return moved(moved(scaled(_axis(frame, 0), v[0]), _axis(frame, 1), v[1]), _axis(frame, 2), v[2])


@inline
def to_frame(v: Vector, frame: Array) -> Vector:
    return dot(_axis(frame, 0), v), dot(_axis(frame, 1), v), dot(_axis(frame, 2), v)


@inline
def _axis(frame: Array, k: int) -> Vector:
    return frame[k, 0], frame[k, 1], frame[k, 2]


@inline
def position_of(helix: Helix, frame: Array) -> Vector:
    return to_detector((helix.x, helix.y, helix.z), frame)


@inline
def axes_of(helix: Helix, frame: Array) -> Axes:
    c, s, cosine = helix.cos_phi, helix.sin_phi, 1 / math.sqrt(1 + helix.tan_lambda**2)
    ahead, left = to_detector((c, s, 0.0), frame), to_detector((-s, c, 0.0), frame)
    return Axes(ahead, left, _axis(frame, 2), helix.tan_lambda, cosine, helix.q_over_pt * cosine)


@inline
def direction_of(axes: Axes) -> Vector:
    return scaled(moved(axes.ahead, axes.up, axes.tan_lambda), axes.cos_lambda)


@inline
def free_state(helix: Helix, frame: Array) -> FreeState:
    axes = axes_of(helix, frame)
    return FreeState(position_of(helix, frame), direction_of(axes), axes.q_over_p)


@inline
def helix_in(state: FreeState, frame: Array) -> Helix:
    (x, y, z), (dx, dy, dz) = to_frame(state.position, frame), to_frame(state.direction, frame)
    if dx == 0 and dy == 0:
        dx = _LEAST_SINE
    per_across = 1 / math.sqrt(dx * dx + dy * dy)
    dip = dz * per_across
    q_over_pt = state.q_over_p * math.sqrt(1 + dip * dip)
    return Helix(x, y, z, dx * per_across, dy * per_across, dip, q_over_pt)


@inline
def bending(direction: Vector, q_over_p: float, field: Vector) -> Vector:
    """The Lorentz force: the change of direction per mm of path."""
    return scaled(cross(direction, field), BENDING * q_over_p)


@inline
def free_change(axes: Axes, parameter: int) -> FreeState:
    """The derivative of a free state by one of the five parameters."""
    cosine, dip = axes.cos_lambda, axes.tan_lambda
    if parameter < 2:
        return FreeState(axes.up if parameter else axes.left, NULL, 0.0)
    if parameter == 2:
        return FreeState(NULL, scaled(axes.left, cosine), 0.0)
    if parameter == 3:
        rising = scaled(moved(axes.up, axes.ahead, -dip), cosine**3)
        return FreeState(NULL, rising, -axes.q_over_p * dip * cosine**2)
    return FreeState(NULL, NULL, cosine)


@inline
def local_change(axes: Axes, field: Vector, change: FreeState) -> Parameters:
    """The inverse of `free_change`. The changed track slides along itself to the state's plane."""
    secant, dip, direction = 1 / axes.cos_lambda, axes.tan_lambda, direction_of(axes)
    slide = -dot(change.position, axes.ahead) * secant
    offset = moved(change.position, direction, slide)
    turn = moved(change.direction, bending(direction, axes.q_over_p, field), slide)
    steeper = secant * (dot(turn, axes.up) - dip * dot(turn, axes.ahead))
    q_over_pt = secant * change.q_over_p + axes.q_over_p * dip * axes.cos_lambda * steeper
    phi = secant * dot(turn, axes.left)
    return dot(offset, axes.left), dot(offset, axes.up), phi, steeper, q_over_pt
