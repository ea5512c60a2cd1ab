"""The road: the hits that lie near the next stretch of a track, in the order of flight."""

import math

import numpy as np

from hitweave.events.collection import Array
from hitweave.finding.sorting import RISING, make_room, sorted_order
from hitweave.jit.kernel import Record, inline, inner, kernel
from hitweave.physics.helix import Helix, advance, arc_to_point, curvature

# The hits of one event that a track may take, by rising radius. A member is a row of the pool.
POOL = np.dtype(
    [
        ("hit", "i8"),
        ("radius", "f8"),
        *[(name, "f8") for name in ("x", "y", "x_per_z", "y_per_z")],  # a wire's, at z = 0
        ("log_signal", "f8"),  # the log of the probability that a particle made the hit
        ("owner", "i8"),  # the candidate that has taken it, or -1
        ("offered_in", "i8"),  # the last pass of the CKF whose road it was on
        ("offered_at", "f8"),  # and the arc there
        ("taken_in", "i8"),  # the last pass that took it
        ("seeded", "i8"),  # whether it has been part of a seed
    ]
)
ROAD = np.dtype([("member", "i8"), ("arc", "f8")])

_LOOK_BACK = 25.0  # mm: updates move the state, so a hit that was not offered may now lie behind it
_BEHIND_START = 6.0  # mm: a pass starts at a hit, which must be on its road
# The first, rough cuts place a wire at the wrong z, and allow for that and for its cell.
_RADIAL_SLACK, _SIDE_SLACK, _MAX_STEREO = 20.0, 40.0, 0.08  # mm, mm, rad
_WIRE_REACH = 0.75  # cell widths: a little more than the distance to a cell's corner
_END_SLACK, _POINT_SLACK = 30.0, 1.0  # mm: beyond a wire's ends; round a point


@kernel
def make_pool(hits: Array, log_signal: Array) -> Array:
    """Pool the hits whose signal probability is not zero."""
    rows, radius, n = np.empty(len(hits), np.int64), np.empty(len(hits)), 0
    for row in range(len(hits)):
        if log_signal[row] > -np.inf:
            rows[n], radius[n] = row, math.hypot(hits[row].origin[0], hits[row].origin[1])
            n += 1
    order, pool = sorted_order(radius[:n]), np.zeros(n, POOL)
    for i in range(n):
        member, row = pool[i], rows[order[i]]
        member.hit, member.radius, member.log_signal = row, radius[order[i]], log_signal[row]
        hit = hits[row]
        member.x, member.y = hit.origin[0], hit.origin[1]
        member.x_per_z, member.y_per_z = (hit.u[0], hit.u[1]) if hit.on_wire else (0.0, 0.0)
        member.owner = member.offered_in = member.taken_in = -1
    return pool


@inner
def _first_beyond(pool: Array, radius: float) -> int:
    low, high = 0, len(pool)
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if pool[middle].radius < radius else (low, middle)
    return low


@inline
def _position(member: Record, z: float) -> tuple[float, float]:
    return member.x + member.x_per_z * z, member.y + member.y_per_z * z


@inline
def seen_from(helix: Helix, bend: float, x: float, y: float) -> tuple[float, float]:
    """How far a point lies ahead of a track, and to the left of its circle."""
    dx, dy = x - helix.x, y - helix.y
    left = dy * helix.cos_phi - dx * helix.sin_phi
    return dx * helix.cos_phi + dy * helix.sin_phi, left - 0.5 * bend * (dx * dx + dy * dy)


@inner
def fill_road(
    helix: Helix,
    length: float,
    widths: tuple[float, float],
    field: float,
    pass_id: int,
    start_arc: float,
    pool: Array,
    hits: Array,
    road: Array,
) -> int:
    """Fill `road`, nearest first, with the hits within `widths` (across, along z) of a stretch."""
    across, along_z = widths
    bend = curvature(helix, field)
    middle = advance(helix, 0.5 * length, field)
    radius = math.hypot(middle.x, middle.y)
    outward = abs(middle.x * middle.cos_phi + middle.y * middle.sin_phi) / max(radius, 1.0)
    half = 0.5 * length + _LOOK_BACK
    steepest = min(outward + half * (abs(bend) + 1 / max(radius, 1.0)), 1.0)
    span = half * steepest + across + _RADIAL_SLACK
    half_turn = math.pi / max(abs(bend), 1e-6)
    n = 0
    for i in range(_first_beyond(pool, radius - span), len(pool)):
        member = pool[i]
        if not member.radius < radius + span:
            break
        ahead, aside = seen_from(middle, bend, *_position(member, middle.z))
        if (abs(ahead) > 2 * half) | (abs(aside) > across + _MAX_STEREO * along_z + _SIDE_SLACK):
            continue
        if member.offered_in == pass_id and start_arc - member.offered_at < half_turn:
            continue
        hit, z = hits[member.hit], middle.z + ahead * middle.tan_lambda
        x, y = _position(member, z)
        aside = seen_from(middle, bend, x, y)[1]
        arc = 0.5 * length + arc_to_point(middle, x, y, field)
        if hit.on_wire:
            stereo = math.sqrt(hit.u[0] ** 2 + hit.u[1] ** 2)
            near = abs(aside) < _WIRE_REACH * hit.cell + across + stereo * along_z
            near = near and hit.z_low - along_z - _END_SLACK < z < hit.z_high + along_z + _END_SLACK
        else:
            slack = _POINT_SLACK + (_POINT_SLACK + across) * abs(middle.tan_lambda)
            near = abs(aside) < across + _POINT_SLACK and abs(z - hit.origin[2]) < along_z + slack
        if near and -_LOOK_BACK < arc <= length and start_arc + arc > -_BEHIND_START:
            if n == len(road):  # the farthest makes room, and may be offered on the next stretch
                if arc >= road[n - 1].arc:
                    continue
                n -= 1
                pool[road[n].member].offered_in = -1
            member.offered_in, member.offered_at = pass_id, start_arc + arc
            place = make_room(road, road["arc"], n, arc, RISING)
            road[place].member, road[place].arc = i, arc
            n += 1
    return n
