"""Find the drift cells that steps pass through, and how close they come to each wire."""

import math

import numpy as np

from hitweave.events.collection import Array
from hitweave.events.records import with_room
from hitweave.jit.kernel import Record, inline, inner, kernel
from hitweave.physics.vectors import Vector, dot, moved, norm, radius
from hitweave.simulation.records import DEPOSIT, ZERO, along, record_passage

_PIECE = 2.0  # mm across the wires: a step is shared between cells in pieces this long
_EXCITATION, _PLATEAU = 40e-9, 200.0  # of helium and ethane


@kernel
def cell_deposits(steps: Array, layers: Array, wires: Array) -> Array:
    """One deposit for each unbroken passage through a cell."""
    deposits, n = np.empty(len(steps) * 2, DEPOSIT), ZERO
    first = ZERO
    while first < len(steps) and len(layers) > 0:
        # The steps of one particle are consecutive.
        last, room = first, _pieces(steps[first])
        while last + 1 < len(steps) and _continues(steps[last], steps[last + 1]):
            last += 1
            room += _pieces(steps[last])
        deposits = with_room(deposits, n, room)
        n = _cross_cells(steps[first : last + 1], layers, wires, deposits, n)
        first = last + 1
    return deposits[:n]


@inline
def _continues(step: Record, following: Record) -> bool:
    return following.particle_id == step.particle_id and following.time >= step.time


@inline
def _pieces(step: Record) -> int:
    # Stereo wires lean by less than 0.1, so even a step along z changes cell at that rate.
    return 1 + int(step.length * (radius((step.dx, step.dy, step.dz)) + 0.1) / _PIECE)


@inner
def _cross_cells(steps: Array, layers: Array, wires: Array, deposits: Array, n: int) -> int:
    layer, cell = 0, (-1, -1)  # the search for a layer starts from the last one
    path = nearest = nearest_at = nearest_piece = 0.0
    nearest_step = 0
    for i in range(len(steps) + 1):
        pieces = _pieces(steps[i]) if i < len(steps) else 1  # an extra one closes the last cell
        for k in range(pieces):
            wire, piece, position = -1, 0.0, (0.0, 0.0, 0.0)
            if i < len(steps):
                piece = steps[i].length / pieces
                position = along(steps[i], (k + 0.5) * piece)[0]
                layer, wire = _cell_at(position, layer, max(cell[1], 0), layers, wires)
            if (layer, wire) != cell:
                if cell[1] >= 0:
                    deposit = deposits[n]
                    deposit.layer, deposit.element, deposit.path = cell[0], cell[1], path
                    line = wires[layers[cell[0]].first_wire + cell[1]]
                    _approach(deposit, steps[nearest_step], nearest_at, nearest_piece, line)
                    n += 1
                cell, path, nearest = (layer, wire), 0.0, math.inf
            if wire >= 0:
                path += piece
                offset = _across(position, wires[layers[layer].first_wire + wire])
                if dot(offset, offset) < nearest:
                    nearest, nearest_step = dot(offset, offset), i
                    nearest_at, nearest_piece = (k + 0.5) * piece, piece
    return n


@inline
def _layer_radius(layer: Record, wires: Array, z: float) -> float:
    """Stereo layers have a waist."""
    wire = wires[layer.first_wire]
    return radius((wire.x + wire.slope_x * z, wire.y + wire.slope_y * z, z))


@inline
def _cell_at(
    position: Vector, last_layer: int, last_wire: int, layers: Array, wires: Array
) -> tuple[int, int]:
    """The nearest layer, and the wire whose cell holds the position, or -1."""
    r, z, index = radius(position), position[2], last_layer
    height = r - _layer_radius(layers[index], wires, z)
    way = 1 if height > 0 else -1
    while 0 <= index + way < len(layers):
        other = r - _layer_radius(layers[index + way], wires, z)
        if abs(other) >= abs(height):
            break
        index, height = index + way, other
    layer = layers[index]
    outermost = not 0 <= index + (1 if height > 0 else -1) < len(layers)
    if abs(height) > layer.cell_height * (0.5 if outermost else 1.0):
        return index, -1
    if not layer.z_backward <= z <= layer.z_forward:
        return index, -1
    wire = min(last_wire, layer.n_wires - 1)  # usually so near that the arc tangent is a series
    line = wires[layer.first_wire + wire]
    x, y = line.x + line.slope_x * z, line.y + line.slope_y * z
    left, ahead = x * position[1] - y * position[0], x * position[0] + y * position[1]
    slope = left / ahead
    phi = slope - slope**3 / 3 if abs(left) < 0.1 * ahead else math.atan2(left, ahead)
    shift = math.floor(phi * layer.n_wires / (2 * math.pi) + 0.5)
    return index, (wire + shift) % layer.n_wires if shift else wire


@inline
def _perpendicular(a: Vector, wire: Record) -> Vector:
    axis = (wire.slope_x, wire.slope_y, 1.0)
    return moved(a, axis, -dot(a, axis) / dot(axis, axis))


@inline
def _across(position: Vector, wire: Record) -> Vector:
    """The shortest vector from a wire to a position."""
    return _perpendicular((position[0] - wire.x, position[1] - wire.y, position[2]), wire)


@inner
def _approach(deposit: Record, step: Record, start: float, piece: float, wire: Record) -> None:
    """Find the closest approach, from the middle of the cell's nearest piece."""
    reach = 0.5 / max(norm((step.wx, step.wy, step.wz)), 1e-3)  # a tight curl has many minima
    path = start
    for _ in range(3):
        position, direction = along(step, path)
        sideways = _perpendicular(direction, wire)
        path -= dot(_across(position, wire), sideways) / max(dot(sideways, sideways), 1e-4)
        path = min(max(path, start - reach), start + reach)
    in_cell = min(max(path, start - 0.5 * piece), start + 0.5 * piece)
    deposit.distance_in_cell = norm(_across(along(step, in_cell)[0], wire))
    deposit.distance = norm(_across(along(step, path)[0], wire))
    if deposit.distance > deposit.distance_in_cell:
        path, deposit.distance = in_cell, deposit.distance_in_cell
    record_passage(deposit, step, path, _EXCITATION, _PLATEAU)
