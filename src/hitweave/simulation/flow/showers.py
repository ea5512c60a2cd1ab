"""Energy in the calorimeters' sensors, as spots: those of tracks, showers and excited nuclei.

Each function writes from row `n` of `spots` on, and returns the next free row.
"""

import math

import numpy as np
from numpy.random import Generator

from hitweave.events.collection import Array
from hitweave.jit.kernel import Record, inline, kernel
from hitweave.physics.units import LIGHT_SPEED
from hitweave.physics.vectors import Vector, cross, moved, norm, scaled
from hitweave.simulation.flow.blocks import NOWHERE, Place, cell_key, locate
from hitweave.simulation.flow.conditions import Conditions
from hitweave.simulation.species import PHOTON
from hitweave.simulation.vectors import isotropic, tilted

# `delay` is the time after that of light from the origin.
SPOT = np.dtype([("key", "i8"), ("particle", "i8"), ("energy", "f8"), ("delay", "f8")])

_WINDOW = (-1.0, 10.0)  # ns of delay that the readout accepts
_CRITICAL, _FALL = 0.033, 0.55  # the maximum is at ln(E / critical); the tail's slope; in X0
_CORE, _CORE_GROWTH, _TAIL, _TAIL_SHARE = 0.05, 0.085, 0.62, 0.26  # radii in Moliere's
_PARTIAL = 0.27  # the share of a shower's electrons that stop within a sensor
_MEDIAN, _SPREAD = 1.2, 1.0  # of the log-normal part of a spot, in mips
_MEAN_SPOT = (0.9 + _MEDIAN * math.exp(_SPREAD**2 / 2)) * (1 - _PARTIAL / 2)
_HALO, _STAR = 0.7, 0.26  # the shares of a nucleus's excitation that are seen far off and at it
_STAR_CHANCE = 0.22
_NEAR, _FAR, _FAR_SHARE, _LATE = 35.0, 170.0, 0.7, 7.0  # mm, mm, and the far ones' delay in ns
_SMALLEST_SPOT = 0.008  # GeV


@inline
def add_spot(
    spots: Array, n: int, block: Record, place: Place, at: Vector, energy: float, time: float
) -> int:
    delay = time - norm(at) / LIGHT_SPEED
    if n == len(spots) or not _WINDOW[0] < delay < _WINDOW[1]:
        return n
    spots[n].key, spots[n].energy, spots[n].delay = cell_key(block, place, at), energy, delay
    return n + 1


@inline
def landau(rng: Generator) -> float:
    """The loss in a thin sensor over its most likely value: a narrow peak with a long tail."""
    return 0.9 + 0.08 * rng.standard_normal() + 0.22 * math.exp(1.2 * rng.standard_normal())


@inline
def _spot_size(rng: Generator) -> float:
    """In mips: a shower's electrons cross the sensor at any angle."""
    size = 0.9 + _MEDIAN * math.exp(_SPREAD * rng.standard_normal())
    draw = rng.random()
    return size * draw / _PARTIAL if draw < _PARTIAL else size


@kernel
def em_shower(
    rng: Generator, spots: Array, n: int, particle: Record, blocks: Array, conditions: Conditions
) -> int:
    """A gamma distribution in depth, which fluctuates, and a core with a tail across it."""
    at, time = (particle.vx, particle.vy, particle.vz), particle.time
    energy = norm((particle.px, particle.py, particle.pz))
    axis = scaled((particle.px, particle.py, particle.pz), 1 / energy)
    left = tilted(axis, 0.0, 1.0, 0.0)
    up, depth, peak = cross(axis, left), 0.0, math.log(energy / _CRITICAL)
    if particle.pdg == PHOTON:  # it flies on, and then gives two electrons of half its energy
        depth, peak = -9 / 7 * rng.standard_exponential(), peak - 0.6
    peak = max(peak * conditions.em_depth + 0.6 * rng.standard_normal(), 0.3)
    fall = _FALL * math.exp(0.15 * rng.standard_normal()) * (1 + 0.02 / energy) ** 0.5
    power = fall * peak
    density = energy * fall * (1 + 0.01 * rng.standard_normal()) / math.gamma(power + 1)
    place, spread, due = NOWHERE, 0.0, rng.standard_exponential()
    while depth < 1.5 * peak + 9 / fall:
        place, free = locate(blocks, at, place)
        if place[0] < 0:
            if free > 700:
                break
            length = free + 1.0
            spread += 0.2 * length * (depth > 0)  # nothing holds a shower together in a gap
        else:
            block = blocks[place[0]]
            slab = 0.7 if depth >= 0 else min(0.7, 1e-9 - depth)
            length = slab * block.radiation_length
            if depth >= 0:
                middle, unit = fall * (depth + 0.5 * slab), block.mip * conditions.graininess
                here = density * slab * math.exp(power * math.log(middle) - middle)
                due -= here * block.em / (unit * _MEAN_SPOT)
                moliere = block.moliere * conditions.em_width
                core = moliere * (_CORE + _CORE_GROWTH * depth / max(peak, 2.0)) + spread
                while due < 0:  # Poisson's process
                    due += rng.standard_exponential()
                    size = core + (moliere * _TAIL if rng.random() < _TAIL_SHARE else 0.0)
                    size /= math.sqrt(2 * rng.standard_exponential() + 0.01)  # Student's t
                    ahead, u, v = (
                        length * rng.random(),
                        rng.standard_normal(),
                        rng.standard_normal(),
                    )
                    spot = moved(moved(moved(at, axis, ahead), left, size * u), up, size * v)
                    there = locate(blocks, spot, place)[0]
                    if there[0] >= 0 and blocks[there[0]].mip == block.mip:
                        when = time + (ahead + size * (abs(u) + abs(v))) / LIGHT_SPEED
                        signal = unit * _spot_size(rng)
                        n = add_spot(spots, n, blocks[there[0]], there, spot, signal, when)
            depth += slab
        at, time = moved(at, axis, length), time + length / LIGHT_SPEED
    return n


@kernel
def evaporate(
    rng: Generator,
    spots: Array,
    n: int,
    excitation: float,
    at: Vector,
    time: float,
    place: Place,
    blocks: Array,
    conditions: Conditions,
) -> int:
    """A heavy fragment may reach the nearest sensor. Photons land nearby, neutrons far and late."""
    block = blocks[place[0]]
    if rng.random() < _STAR_CHANCE:
        signal = _STAR / _STAR_CHANCE * min(excitation, 0.8) * block.em * rng.standard_exponential()
        n = add_spot(spots, n, block, place, at, signal, time)
    seen = _HALO * conditions.halo * excitation * rng.standard_exponential()
    for _ in range(rng.poisson(seen / _SMALLEST_SPOT)):
        far = rng.random() < _FAR_SHARE
        path = (_FAR if far else _NEAR) * conditions.hadron_width * rng.standard_gamma(1.3)
        spot = moved(at, isotropic(rng), path)
        there = locate(blocks, spot, place)[0]
        if there[0] < 0:
            continue
        block = blocks[there[0]]
        unit = block.neutron_spot
        if rng.random() * unit * _MEAN_SPOT < _SMALLEST_SPOT * block.neutrons:
            when = time + path / LIGHT_SPEED + far * _LATE * rng.standard_exponential()
            n = add_spot(spots, n, block, there, spot, unit * _spot_size(rng), when)
    return n
