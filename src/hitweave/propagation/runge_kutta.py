"""Fourth-order Runge-Kutta-Nystrom steps through any field, with the full Jacobian."""

import math

from hitweave.events.collection import Array
from hitweave.jit.kernel import inline, inner
from hitweave.physics.field import FieldAndGradient, field_at
from hitweave.physics.helix import Helix
from hitweave.physics.units import BENDING
from hitweave.physics.vectors import Vector, dot, moved, norm, scaled
from hitweave.propagation.matrices import set_column
from hitweave.propagation.medium import Medium
from hitweave.propagation.parameters import (
    FreeState,
    axes_of,
    bending,
    free_change,
    free_state,
    helix_in,
    local_change,
)

_LONGEST, _SHORTEST = 250.0, 0.5  # mm
_LARGEST_TURN = 0.15  # radians in a step
_SAFETY = 0.85  # of the step that would just meet the tolerance
_TOLERANCE = 0.002  # of the nominal field: its second difference over a step


@inline
def field_in(medium: Medium, point: Vector) -> FieldAndGradient:
    return field_at(point, medium.field_vector, medium.profile, medium.grid, medium.field_values)


@inline
def longest_step(medium: Medium) -> float:
    """One that cannot pass over a part of the field without sampling it."""
    return min(medium.grid[0].feature_size, _LONGEST) if len(medium.grid) else _LONGEST


@inner
def runge_kutta_step(
    helix: Helix, length: float, medium: Medium, jacobian: Array
) -> tuple[Helix, float, float]:
    """Go `length` mm of path, or less where the field needs it.

    Gives the end, the length, and the size of step to try next.
    """
    position, direction, q_over_p = free_state(helix, medium.frame)
    first, h = (
        field_in(medium, position),
        math.copysign(min(abs(length), longest_step(medium)), length),
    )
    k1 = bending(direction, q_over_p, first[0])
    per_mm = BENDING * abs(q_over_p)
    if per_mm * norm(first[0]) * abs(h) > _LARGEST_TURN:
        h = math.copysign(_LARGEST_TURN / (per_mm * norm(first[0])), h)
    while True:
        middle = field_in(medium, moved(moved(position, direction, 0.5 * h), k1, 0.125 * h * h))
        second = moved(direction, k1, 0.5 * h)
        k2 = bending(second, q_over_p, middle[0])
        third = moved(direction, k2, 0.5 * h)
        k3 = bending(third, q_over_p, middle[0])
        last = field_in(medium, moved(moved(position, direction, h), k3, 0.5 * h * h))
        uneven = moved(moved(first[0], last[0], 1.0), middle[0], -2.0)
        # The second difference grows as the square of the step.
        room = math.sqrt((_TOLERANCE * abs(medium.field) + 1e-12) / (norm(uneven) + 1e-24))
        too_long = room < 1
        too_long |= dot(last[0], last[0]) * (per_mm * h) ** 2 > (2 * _LARGEST_TURN) ** 2
        if not (too_long and abs(h) > _SHORTEST):
            break
        h *= max(_SAFETY * room, 0.5) if room < 1 else 0.5
    fourth = moved(direction, k3, h)
    k4 = bending(fourth, q_over_p, last[0])
    end = _summed(FreeState(position, direction, q_over_p), k1, k2, k3, k4, h)
    after = helix_in(end, medium.frame)

    # The derivatives of those same stages.
    axes, axes_after = axes_of(helix, medium.frame), axes_of(after, medium.frame)
    for parameter in range(5):
        change = free_change(axes, parameter)
        offset, turn, dq = change
        d1 = _varied(direction, q_over_p, first, offset, turn, dq)
        half_way = moved(moved(offset, turn, 0.5 * h), d1, 0.125 * h * h)
        d2 = _varied(second, q_over_p, middle, half_way, moved(turn, d1, 0.5 * h), dq)
        d3 = _varied(third, q_over_p, middle, half_way, moved(turn, d2, 0.5 * h), dq)
        at_end = moved(moved(offset, turn, h), d3, 0.5 * h * h)
        d4 = _varied(fourth, q_over_p, last, at_end, moved(turn, d3, h), dq)
        change = _summed(change, d1, d2, d3, d4, h)
        set_column(jacobian, parameter, local_change(axes_after, last[0], change))
    return after, h, max(abs(h) * min(_SAFETY * room, 2.0), _SHORTEST)


@inline
def _summed(
    start: FreeState, k1: Vector, k2: Vector, k3: Vector, k4: Vector, h: float
) -> FreeState:
    inner_stages = moved(k2, k3, 1.0)
    position = moved(start.position, start.direction, h)
    position = moved(position, moved(k1, inner_stages, 1.0), h * h * (1 / 6))
    direction = moved(start.direction, moved(moved(k1, k4, 1.0), inner_stages, 2.0), h * (1 / 6))
    return FreeState(position, direction, start.q_over_p)


@inline
def _varied(
    direction: Vector,
    q_over_p: float,
    local: FieldAndGradient,
    offset: Vector,
    turn: Vector,
    dq: float,
) -> Vector:
    """How the bending changes with the position, the direction and q/p."""
    field, by_x, by_y, by_z = local
    stronger = moved(moved(scaled(by_x, offset[0]), by_y, offset[1]), by_z, offset[2])
    felt = moved(scaled(turn, q_over_p), direction, dq)
    return moved(bending(felt, 1.0, field), bending(direction, q_over_p, stronger), 1.0)
