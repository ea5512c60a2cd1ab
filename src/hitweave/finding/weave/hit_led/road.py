"""Find the hits that lie near the next stretch of a track."""

import math

import numpy as np

from hitweave.events.collection import Array
from hitweave.kernel import Record, inline, inner, kernel
from hitweave.physics.helix import Helix, advance, arc_to_point, curvature

# The hits of one event that a track may take, by rising radius.
POOL = np.dtype(
    [
        ("hit", "i8"),
        ("radius", "f8"),
        *[(name, "f8") for name in ("x", "y", "x_per_z", "y_per_z")],  # a wire's, at z = 0
        ("belief", "f8"),  # the log of the probability that a particle made the hit
        ("owner", "i8"),  # the candidate that has taken it, or -1
        ("offered_on", "i8"),  # the last walk that met it, and how far along
        ("offered_at", "f8"),
        ("taken_on", "i8"),  # the last walk that took it
        ("tried", "i8"),  # whether it has been part of a seed
    ]
)
ROAD = np.dtype([("member", "i8"), ("arc", "f8")])

_BEHIND = 25.0  # mm: the state moves as hits come in, so look back a little for any not yet met


@kernel
def make_pool(hits: Array, belief: Array) -> Array:
    """Pool the hits that have any belief in them."""
    rows, radius, n = np.empty(len(hits), np.int64), np.empty(len(hits)), 0
    for row in range(len(hits)):
        if belief[row] > -np.inf:
            rows[n], radius[n] = row, math.hypot(hits[row].origin[0], hits[row].origin[1])
            n += 1
    order, pool = sorted_order(radius[:n]), np.zeros(n, POOL)
    for i in range(n):
        member, row = pool[i], rows[order[i]]
        member.hit, member.radius, member.belief = row, radius[order[i]], belief[row]
        hit = hits[row]
        member.x, member.y = hit.origin[0], hit.origin[1]
        member.x_per_z, member.y_per_z = (hit.u[0], hit.u[1]) if hit.on_wire else (0.0, 0.0)
        member.owner = member.offered_on = member.taken_on = -1
    return pool


@kernel
def sorted_order(values: Array) -> Array:
    """A stable argsort, in one place so that it is compiled once."""
    return np.argsort(values, kind="mergesort")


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
def _seen_from(helix: Helix, bend: float, x: float, y: float) -> tuple[float, float]:
    """How far a point lies ahead of a track, and to the left of its circle."""
    dx, dy = x - helix.x, y - helix.y
    left = dy * helix.cos_phi - dx * helix.sin_phi
    return dx * helix.cos_phi + dy * helix.sin_phi, left - 0.5 * bend * (dx * dx + dy * dy)


@inner
def lay_road(
    helix: Helix,
    length: float,
    widths: tuple[float, float],
    field: float,
    walk: int,
    so_far: float,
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
    half = 0.5 * length + _BEHIND
    span = half * min(outward + half * (abs(bend) + 1 / max(radius, 1.0)), 1.0) + across + 20.0
    half_turn = math.pi / max(abs(bend), 1e-6)
    n = 0
    for i in range(_first_beyond(pool, radius - span), len(pool)):
        member = pool[i]
        if not member.radius < radius + span:
            break
        ahead, aside = _seen_from(middle, bend, *_position(member, middle.z))
        if (abs(ahead) > 2 * half) | (abs(aside) > across + 0.08 * along_z + 40.0):
            continue
        if member.offered_on == walk and so_far - member.offered_at < half_turn:
            continue
        hit, z = hits[member.hit], middle.z + ahead * middle.tan_lambda
        x, y = _position(member, z)
        aside = _seen_from(middle, bend, x, y)[1]
        arc = 0.5 * length + arc_to_point(middle, x, y, field)
        if hit.on_wire:
            stereo = math.sqrt(hit.u[0] ** 2 + hit.u[1] ** 2)
            near = abs(aside) < 0.75 * hit.cell + across + stereo * along_z
            near = near and hit.z_low - along_z - 30 < z < hit.z_high + along_z + 30
        else:
            slack = 1.0 + (1.0 + across) * abs(middle.tan_lambda)
            near = abs(aside) < across + 1.0 and abs(z - hit.origin[2]) < along_z + slack
        if near and -_BEHIND < arc <= length and so_far + arc > -6.0:
            if n == len(road):  # the farthest makes room, and may be met on the next stretch
                if arc >= road[n - 1].arc:
                    continue
                n -= 1
                pool[road[n].member].offered_on = -1
            member.offered_on, member.offered_at = walk, so_far + arc
            place = n
            while place > 0 and road[place - 1].arc > arc:
                road[place] = road[place - 1]
                place -= 1
            road[place].member, road[place].arc = i, arc
            n += 1
    return n
