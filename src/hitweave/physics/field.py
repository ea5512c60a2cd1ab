"""Fields that are not uniform: a profile of the strength along z, or a map on a grid."""

import math
from typing import TypeAlias

import numpy as np

from hitweave.events.collection import Array
from hitweave.jit.kernel import Record, inline, inner
from hitweave.physics.vectors import NULL, Vector, moved, scaled

# Evenly spaced nodes, or none for a uniform field. Beyond the ends the strength stays as it is.
# (x, y) is on a solenoid's axis.
PROFILE = np.dtype([(k, "f8") for k in ("x", "y", "z", "per_mm", "scale", "integral", "variation")])
_NODES = 1024
HIGHEST_FIELD = 50.0  # tesla
NO_FIELD = 1e-3  # of the nominal strength: too weak to measure a momentum

# One record for a map, or none. Its values are a table with a row for each node, the last axis
# running fastest. The axes are x, y and z or, in a cylindrical map, r, one node of azimuth, and z.
GRID = np.dtype(
    [
        ("cylindrical", "i8"),
        ("nodes", "i8", 3),
        ("low", "f8", 3),
        ("per_mm", "f8", 3),
        ("scale", "f8"),  # multiplies the values
        ("feature_size", "f8"),  # mm: the shortest distance over which the field changes entirely
    ]
)
# The field in tesla, and its derivatives by x, y and z.
FieldAndGradient: TypeAlias = tuple[Vector, Vector, Vector, Vector]


def profile_of(z: Array, scale: Array, axis: tuple[float, float] = (0.0, 0.0)) -> Array:
    """Straight lines between the given points."""
    profile = np.zeros(_NODES if len(z) else 0, PROFILE)
    if len(z):
        profile["x"], profile["y"] = axis
        profile["z"], step = np.linspace(z[0], z[-1], _NODES, retstep=True)
        profile["per_mm"], profile["scale"] = 1 / step, np.interp(profile["z"], z, scale)
        means = 0.5 * (profile["scale"][1:] + profile["scale"][:-1])
        profile["integral"][1:] = step * np.cumsum(means)
        profile["variation"][1:] = np.cumsum(np.abs(np.diff(profile["scale"])))
    return profile


@inline
def _at(profile: Array, z: float) -> tuple[float, float, float]:
    """The strength, its integral, and the sum of its rises and falls."""
    place = (z - profile[0].z) * profile[0].per_mm
    k = int(min(place, len(profile) - 1.0)) if place > 0 else 0
    node, slope = profile[k], 0.0
    if 0 < place < len(profile) - 1:
        slope = (profile[k + 1].scale - node.scale) * node.per_mm
    rest = z - node.z
    integral = node.integral + rest * (node.scale + 0.5 * slope * rest)
    return node.scale + slope * rest, integral, node.variation + abs(slope) * rest


@inline
def variation_between(profile: Array, z_from: float, z_to: float) -> float:
    """By how much the strength rises and falls on the way, as a share of the nominal one."""
    return abs(_at(profile, z_to)[2] - _at(profile, z_from)[2]) if len(profile) else 0.0


@inline
def strength_between(profile: Array, z_from: float, z_to: float) -> tuple[float, float]:
    """The mean strength on the way, as a share of the nominal one, and its mean change per mm.

    A solenoid's radial field is -r/2 times that change, since field lines have no ends.
    """
    if len(profile) == 0:
        return 1.0, 0.0
    if abs(z_to - z_from) < 0.01:
        z_to = z_from + 0.01
    before, after, per_mm = _at(profile, z_from), _at(profile, z_to), 1 / (z_to - z_from)
    return (after[1] - before[1]) * per_mm, (after[0] - before[0]) * per_mm


@inner
def field_at(
    point: Vector, nominal: Vector, profile: Array, grid: Array, values: Array
) -> FieldAndGradient:
    """In the detector's coordinates. A map outweighs a profile, and has no field outside it."""
    if len(grid):
        if grid[0].cylindrical:
            return _in_cylindrical_map(point, grid[0], values)
        return _interpolated(point, grid[0], values)
    if len(profile) == 0:
        return nominal, NULL, NULL, NULL
    x, y = point[0] - profile[0].x, point[1] - profile[0].y
    scale, slope = _at(profile, point[2])[0], strength_between(profile, point[2], point[2])[1]
    radial = 0.0 if nominal[0] or nominal[1] else -0.5 * slope * nominal[2]
    field = moved(scaled(nominal, scale), (x, y, 0.0), radial)
    return field, (radial, 0.0, 0.0), (0.0, radial, 0.0), scaled(nominal, slope)


@inline
def _in_cylindrical_map(point: Vector, grid: Record, values: Array) -> FieldAndGradient:
    r = math.sqrt(point[0] ** 2 + point[1] ** 2)
    (radial, _, axial), by_r, _, by_z = _interpolated((r, 0.0, point[2]), grid, values)
    c, s, per_r = (point[0] / r, point[1] / r, radial / r) if r > 1e-6 else (1.0, 0.0, by_r[0])
    outward, around = (by_r[0] * c, by_r[0] * s, by_r[2]), (-per_r * s, per_r * c, 0.0)
    return (
        (radial * c, radial * s, axial),
        moved(scaled(outward, c), around, -s),
        moved(scaled(outward, s), around, c),
        (by_z[0] * c, by_z[0] * s, by_z[2]),
    )


@inline
def _interpolated(point: Vector, grid: Record, values: Array) -> FieldAndGradient:
    """Linear along each axis, between the eight nodes of the point's cell."""
    (i, a), (j, b), (k, c) = _cell(point, grid, 0), _cell(point, grid, 1), _cell(point, grid, 2)
    if min(i, j, k) < 0:
        return NULL, NULL, NULL, NULL
    next_x, next_y = grid.nodes[1] * grid.nodes[2], grid.nodes[2] * (grid.nodes[1] > 1)
    row = i * next_x + j * next_y + k
    near, near_by_y, near_by_z = _on_face(values, row, next_y, b, c)
    far, far_by_y, far_by_z = _on_face(values, row + next_x, next_y, b, c)
    return (
        scaled(_between(near, far, a), grid.scale),
        scaled(moved(far, near, -1.0), grid.scale * grid.per_mm[0]),
        scaled(_between(near_by_y, far_by_y, a), grid.scale * grid.per_mm[1]),
        scaled(_between(near_by_z, far_by_z, a), grid.scale * grid.per_mm[2]),
    )


@inline
def _cell(point: Vector, grid: Record, axis: int) -> tuple[int, float]:
    """The node below a point, or -1 outside the grid; and the fraction of the way to the next."""
    place = (point[axis] - grid.low[axis]) * grid.per_mm[axis]
    if not 0 <= place <= grid.nodes[axis] - 1:
        return -1, 0.0
    node = max(min(int(place), grid.nodes[axis] - 2), 0)
    return node, place - node


@inline
def _on_face(
    values: Array, row: int, next_y: int, b: float, c: float
) -> tuple[Vector, Vector, Vector]:
    """The field on a cell's face of constant x, and its changes over the cell along y and z."""
    (near, near_by_z), (far, far_by_z) = _on_edge(values, row, c), _on_edge(values, row + next_y, c)
    return _between(near, far, b), moved(far, near, -1.0), _between(near_by_z, far_by_z, b)


@inline
def _on_edge(values: Array, row: int, c: float) -> tuple[Vector, Vector]:
    low = values[row, 0], values[row, 1], values[row, 2]
    change = moved((values[row + 1, 0], values[row + 1, 1], values[row + 1, 2]), low, -1.0)
    return moved(low, change, c), change


@inline
def _between(a: Vector, b: Vector, fraction: float) -> Vector:
    return moved(scaled(a, 1 - fraction), b, fraction)
