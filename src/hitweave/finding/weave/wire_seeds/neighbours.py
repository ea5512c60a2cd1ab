"""Each wire's nearest parallel wires that have fired, and from them the density of chance hits."""

import math
from typing import NamedTuple

import numpy as np

from hitweave.events.collection import Array
from hitweave.finding.sorting import RISING, make_room
from hitweave.finding.weave.wire_seeds.grid import Grid, diagonal, grid_of, list_near
from hitweave.jit.kernel import Record, inline, inner, kernel
from hitweave.physics.vectors import Vector, dot, moved, vector

NEIGHBOURS = 6
_PARALLEL = 0.7  # how far two such wires may diverge over half their length, over their distance
_WIDEST_ANGLE = 0.07  # radians, beyond which no wires are
_SAME_WIRE = 0.2  # cells
_FIRST_REACH, _LAST_REACH = 3.0, 100.0  # cells


class Feet(NamedTuple):
    """The wires' points nearest the origin, which lie as far apart as parallel wires do."""

    points: Array  # as wires of no length
    grid: Grid


@inline
def offset_to(wire: Record, point: Vector) -> Vector:
    """From a point to the nearest place on a wire."""
    offset = moved(vector(wire.origin), point, -1.0)
    return moved(offset, vector(wire.u), -dot(offset, vector(wire.u)))


@inline
def is_parallel(wire: Record, other: Record, distance2: float) -> bool:
    """Whether two wires, this far apart, stay neighbours all along their length."""
    sine2 = 1 - dot(vector(wire.u), vector(other.u)) ** 2
    return sine2 * wire.half_length**2 < _PARALLEL**2 * distance2 and sine2 < _WIDEST_ANGLE**2


@kernel
def feet_of(wires: Array, cell: float) -> Feet:
    points = wires.copy()
    for foot in points:
        foot.origin[0], foot.origin[1], foot.origin[2] = offset_to(foot, (0.0, 0.0, 0.0))
        foot.half_length = 0.0
    return Feet(points, grid_of(points, cell))


@inline
def _list_around(feet: Feet, row: int, reach: float, near: Array) -> int:
    centre = vector(feet.points[row].origin)
    return list_near(feet.points, feet.grid, centre, (reach, reach, reach), near)


@inner
def guess_chances(wires: Array, feet: Feet, cell: float, near: Array) -> None:
    """Set each wire's `chance` roughly and quickly, as if half of those around it were parallel."""
    reach = _FIRST_REACH * cell
    area = (2 * reach + 1 / feet.grid.density[0]) ** 2
    for i in range(len(wires)):
        count = _list_around(feet, i, reach, near)
        wires[i].chance = math.log(0.5 * count / area) - wires[i].odds


@kernel
def link_neighbours(wires: Array, feet: Feet, cell: float, near: Array) -> Array:
    """Those of each free wire, padded with -1. Their distances set its `chance`."""
    neighbours, distances = np.full((len(wires), NEIGHBOURS), -1, np.int32), np.zeros(NEIGHBOURS)
    farthest = min(diagonal(feet.grid), _LAST_REACH * cell)
    for i in range(len(wires)):
        wire, reach = wires[i], _FIRST_REACH * cell
        if wire.owner >= 0:
            continue
        while True:
            around = near[: _list_around(feet, i, reach, near)]
            n = _nearest(wires, wire, reach, cell, around, neighbours[i], distances)
            if n == NEIGHBOURS or reach >= farthest:
                break
            reach *= 2.2
        area = math.pi * (distances[n - 1] if n == NEIGHBOURS else reach * reach)
        wire.chance = math.log(max(n - 1, 1) / area) - wire.odds
    return neighbours


@inner
def _nearest(
    wires: Array,
    wire: Record,
    reach: float,
    cell: float,
    near: Array,
    rows: Array,
    distances: Array,
) -> int:
    n, middle = 0, vector(wire.origin)
    for j in range(len(near)):
        other = wires[near[j]]
        offset = offset_to(other, middle)
        distance2 = dot(offset, offset)
        if (_SAME_WIRE * cell) ** 2 < distance2 < reach**2 and is_parallel(wire, other, distance2):
            place = make_room(rows, distances, n, distance2, RISING)
            if place < NEIGHBOURS:
                rows[place], distances[place] = near[j], distance2
            n = min(n + 1, NEIGHBOURS)
    return n
