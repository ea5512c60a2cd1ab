"""The calorimeters as blocks of layered matter, and the cell that holds a point."""

import math
from typing import TypeAlias

import numpy as np

from hitweave.detectors.calorimeter import Calorimeter, Section
from hitweave.events.collection import Array
from hitweave.events.flow import ECAL, HCAL, OTHER
from hitweave.jit.kernel import Record, inline, inner
from hitweave.physics.vectors import Vector

# Lengths are in mm, averaged over absorber and sensor. `electrons` is Z/A times g/cm2 in each mm.
# `mip` is the most likely signal of a track that crosses a sensor squarely, in calibrated GeV.
# `sensor` is its place within a layer, and `em` the response to an electromagnetic shower.
# `plateau` is the factor on `mip` for a fast muon; the last two are the response to slow neutrons.
_MATTER = (
    "radiation_length", "interaction_length", "moliere", "electrons", "excitation", "sensor",
    "mip", "threshold", "em", "plateau", "neutrons", "neutron_spot",
)  # fmt: skip
_TUNGSTEN = (9.0, 185.0, 19.0, 0.345, 6.0e-7, 0.475, 5.6e-3, 1.88e-3, 0.99, 1.3, 0.7, 4e-3)
_STEEL = (23.0, 225.0, 24.0, 0.285, 2.8e-7, 0.792, 26e-3, 11.5e-3, 1.12, 1.05, 0.9, 13e-3)
_YOKE = (21.0, 210.0, 22.0, 0.3, 2.9e-7, 0.1, 5.2e-5, 3.8e-5, 3e-4, 1.0, 1e-4, 4e-5)
_COIL = (190.0, 850.0, 90.0, 0.06, 1.7e-7, 0.5, 1.0, math.inf, 0.0, 1.0, 0.0, 1.0)

# A block lies between two prisms round the z axis, on both sides of z = 0. `h` is the distance
# from the axis along the normal of the nearest side. A barrel's layers follow h, an end cap's |z|.
BLOCK = np.dtype(
    [
        *[(name, "i8") for name in ("barrel", "sides", "layers", "subdetector", "system", "type")],
        *[(name, "f8") for name in ("h_low", "h_high", "z_low", "z_high", "pitch", "cell")],
        *[(name, "f8") for name in ("half_side", *_MATTER)],
    ]
)
# A block's row or -1, its nearest side, and the cosine and sine of that side's normal.
Place: TypeAlias = tuple[int, int, float, float]
NOWHERE = (-1, 0, 1.0, 0.0)
_ROUND = 120  # sides that stand for a cylinder
_SERVICES = 40.0  # mm
_BITS, _CENTRE = 16, 1 << 15  # of each index in a cell's key


def blocks_of(calorimeter: Calorimeter) -> Array:
    """`system` and `type` are numbered as in the files of CLD and CLIC."""
    ecal, hcal, muon = calorimeter.ecal, calorimeter.hcal, calorimeter.muon
    rows = [
        *_pair(ecal, _TUNGSTEN, ECAL, (20, 29), 10),
        *_pair(hcal, _STEEL, HCAL, (10, 11), 21),
        *_pair(muon, _YOKE, OTHER, (13, 14), 32),
    ]
    # A ring of the HCAL's end cap surrounds the ECAL's, and the coil lies before the yoke.
    front, pitch = hcal.endcap_z[0], np.ptp(hcal.endcap_z) / hcal.layers
    layers = int((front - ecal.endcap_z[0] - _SERVICES) / pitch)
    if layers > 0:
        h, z = (ecal.endcap_radius[1] + 20, hcal.endcap_radius[1]), (front - layers * pitch, front)
        rows.append(_block(hcal, False, h, z, layers, _STEEL, (HCAL, 12, 4021)))
    gap = muon.radius[0] - hcal.radius[1]
    h = (hcal.radius[1] + 0.17 * gap, hcal.radius[1] + 0.77 * gap)
    rows.append(_block(muon, True, h, (0.0, muon.endcap_z[0]), 4, _COIL, (OTHER, 0, 0)))
    return np.array(rows, BLOCK)


def _pair(
    section: Section, matter: tuple[float, ...], part: int, systems: tuple[int, int], kind: int
) -> list[tuple[float, ...]]:
    barrel = (True, section.radius, (0.0, section.half_length), section.layers)
    endcap = (False, section.endcap_radius, section.endcap_z, section.layers)
    return [
        _block(section, *barrel, matter, (part, systems[0], 1000 + kind)),
        _block(section, *endcap, matter, (part, systems[1], 2000 + kind)),
    ]


def _block(
    section: Section,
    barrel: bool,
    h: tuple[float, float],
    z: tuple[float, float],
    layers: int,
    matter: tuple[float, ...],
    names: tuple[int, int, int],
) -> tuple[float, ...]:
    sides = section.sides if 3 <= section.sides < _ROUND else _ROUND
    shape = (*h, *z, np.ptp(h if barrel else z) / layers, section.cell, math.tan(math.pi / sides))
    return barrel, sides, layers, *names, *shape, *matter


@inline
def _outside(block: Record, h: float, z: float) -> float:
    """At most the distance to a block, and negative within it."""
    return max(
        block.h_low - h, h - block.h_high, block.z_low - abs(z) - 1e-9, abs(z) - block.z_high
    )


@inline
def _normal(block: Record, side: int) -> tuple[float, float]:
    angle = 2 * math.pi * side / block.sides
    return math.cos(angle), math.sin(angle)


@inner
def search(blocks: Array, at: Vector) -> tuple[Place, float]:
    """The place of a point and, outside all blocks, a distance that is free of them."""
    sides = side = 0
    c, s, free = 1.0, 0.0, math.inf
    for row in range(len(blocks)):
        block = blocks[row]
        if block.sides != sides:
            sides = block.sides
            side = math.floor(math.atan2(at[1], at[0]) * sides / (2 * math.pi) + 0.5) % sides
            c, s = _normal(block, side)
        free = min(free, _outside(block, at[0] * c + at[1] * s, at[2]))
        if free < 0:
            return (row, side, c, s), 0.0
    return (-1, side, c, s), free


@inline
def locate(blocks: Array, at: Vector, near: Place) -> tuple[Place, float]:
    """As `search`, but quick if the point lies in the same place as the last."""
    row, _, c, s = near
    if row >= 0:
        h = at[0] * c + at[1] * s
        beside = abs(at[1] * c - at[0] * s) > h * blocks[row].half_side
        if _outside(blocks[row], h, at[2]) < 0 and not beside:
            return near, 0.0
    return search(blocks, at)


@inline
def inward(block: Record, place: Place, at: Vector) -> Vector:
    """The normal of the layers, pointing away from the collision."""
    return (place[2], place[3], 0.0) if block.barrel else (0.0, 0.0, math.copysign(1.0, at[2]))


@inline
def depth_in(block: Record, place: Place, at: Vector) -> float:
    """In layers."""
    if block.barrel:
        return (at[0] * place[2] + at[1] * place[3] - block.h_low) / block.pitch
    return (abs(at[2]) - block.z_low) / block.pitch


@inline
def cell_key(block: Record, place: Place, at: Vector) -> int:
    row, side, c, s = place
    u, v = at[1] * c - at[0] * s, at[2]
    if not block.barrel:
        side, u, v = int(at[2] < 0), at[0], at[1]
    key = (row << 8 | side) << 12 | min(max(int(depth_in(block, place, at)), 0), block.layers - 1)
    key = key << _BITS | int(u / block.cell + _CENTRE + 0.5)
    return key << _BITS | int(v / block.cell + _CENTRE + 0.5)


@inline
def cell_of(blocks: Array, key: int) -> tuple[int, int, int, Vector]:
    """The block's row, end (0 in a barrel, 1 at positive z, else 2), layer and centre of a cell."""
    row, side, layer = key >> 52, key >> 44 & 255, key >> 2 * _BITS & 4095
    block = blocks[row]
    u = ((key >> _BITS & 0xFFFF) - _CENTRE) * block.cell
    v = ((key & 0xFFFF) - _CENTRE) * block.cell
    depth = (layer + block.sensor) * block.pitch
    if not block.barrel:
        return row, 1 + side, layer, (u, v, (1 - 2 * side) * (block.z_low + depth))
    (c, s), h = _normal(block, side), block.h_low + depth
    return row, 0, layer, (h * c - u * s, h * s + u * c, v)
