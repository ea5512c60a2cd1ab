"""Follow muons and hadrons through the calorimeters, with all that their collisions make."""

import math

import numpy as np
from numpy.random import Generator

from hitweave.events.collection import Array
from hitweave.events.flow import OTHER
from hitweave.events.records import with_room
from hitweave.jit.kernel import Record, inline, kernel
from hitweave.physics.material import energy_loss, landau_width, scattering_variance
from hitweave.physics.units import BENDING, LIGHT_SPEED, MUON_MASS
from hitweave.physics.vectors import Vector, dot, moved, norm, radius, scaled
from hitweave.simulation.flow.blocks import NOWHERE, Place, depth_in, inward, locate
from hitweave.simulation.flow.conditions import Conditions
from hitweave.simulation.flow.showers import SPOT, add_spot, em_shower, evaporate, landau
from hitweave.simulation.hadrons import (
    MOST_PRODUCTS,
    TRACED,
    available_energy,
    collide,
    is_hadron,
)
from hitweave.simulation.interactions import largest_transfer, momentum_of
from hitweave.simulation.records import ZERO
from hitweave.simulation.species import ELECTRON, MUON, PHOTON, create
from hitweave.simulation.vectors import deflected, isotropic

_MOST_STEPS, _MOST_DELTAS = 500, 64
_DELTA_CUT = 0.015  # GeV: a muon's harder collisions start showers of their own
_RADIATIVE = 80.0  # GeV: at this energy a muon's radiation doubles their number
_SLOW = 0.06  # GeV: a nucleon with less only excites the nucleus that it meets
_RETURN_FIELD = -0.45  # in the yoke's barrel, as a share of the solenoid's
_BEAM_HOLE = 0.75  # of the end cap's inner radius: the machine absorbs what arrives within it


@kernel
def calorimeter_spots(
    rng: Generator, arrivals: Array, blocks: Array, field: float, conditions: Conditions
) -> Array:
    """The spots of all particles, each of which owns those of its whole cascade."""
    spots, stack, n = np.empty(1 << 15, SPOT), np.empty(512, TRACED), ZERO
    for i in range(len(arrivals)):
        if radius((arrivals[i].vx, arrivals[i].vy, 0.0)) < _BEAM_HOLE * blocks[1].h_low:
            continue
        stack[0], first, done, waiting = arrivals[i], n, ZERO, ZERO + 1
        while done < waiting:
            stack = with_room(stack, waiting, MOST_PRODUCTS + _MOST_DELTAS)
            particle, done = stack[done], done + 1
            energy = norm((particle.px, particle.py, particle.pz))
            spots = with_room(spots, n, 3 * _MOST_STEPS + int(300 * energy))
            if particle.pdg == PHOTON or abs(particle.pdg) == ELECTRON:
                n = em_shower(rng, spots, n, particle, blocks, conditions)
            else:
                n, waiting = _walk(
                    rng, spots, n, particle, stack, waiting, blocks, field, conditions
                )
        for k in range(first, n):
            spots[k].particle = arrivals[i].particle_id - 1
    return spots[:n]


@inline
def _to_sensor(block: Record, place: Place, at: Vector, cosine: float) -> float:
    """The path to the next sensor."""
    depth = depth_in(block, place, at) - block.sensor
    target = math.floor(depth + 1e-3) + 1 if cosine > 0 else math.ceil(depth - 1e-3) - 1
    return (target - depth) * block.pitch / cosine if 0 <= target < block.layers else math.inf


@inline
def _field_at(blocks: Array, field: float, at: Vector) -> float:
    coil = blocks[len(blocks) - 1]
    if abs(at[2]) > coil.z_high:
        return 0.0
    return field if radius(at) < coil.h_high else _RETURN_FIELD * field


@kernel
def _walk(
    rng: Generator,
    spots: Array,
    n: int,
    particle: Record,
    stack: Array,
    waiting: int,
    blocks: Array,
    field: float,
    conditions: Conditions,
) -> tuple[int, int]:
    """Step from sensor to sensor until the particle collides, stops or leaves."""
    pdg, mass, time, charged = particle.pdg, particle.mass, particle.time, particle.charge != 0
    at = (particle.vx, particle.vy, particle.vz)
    momentum = norm((particle.px, particle.py, particle.pz))
    direction = scaled((particle.px, particle.py, particle.pz), 1 / momentum)
    ahead = math.inf  # interaction lengths
    if is_hadron(pdg):
        ahead = conditions.interaction_length * rng.standard_exponential()
    place, last_delta, least = NOWHERE, waiting + _MOST_DELTAS, 0.0
    for _ in range(_MOST_STEPS):
        row = place[0]
        place, free = locate(blocks, at, place)
        if free > 400:
            break
        length, sensor, cosine, block = min(free + 1.0, 100.0), math.inf, 1.0, blocks[place[0]]
        if place[0] >= 0:
            length = min(0.15, ahead + 1e-6) * block.interaction_length
            if charged:
                cosine = dot(direction, inward(block, place, at))
                sensor = _to_sensor(block, place, at, cosine)
                length = min(length, sensor, 3 * block.pitch)
        energy = math.sqrt(momentum**2 + mass**2)
        at, time = moved(at, direction, length), time + length * energy / momentum / LIGHT_SPEED
        if charged:
            turn = BENDING * particle.charge * _field_at(blocks, field, at) * length / momentum
            direction = moved(direction, (direction[1], -direction[0], 0.0), turn)
            direction = scaled(direction, 1 / norm(direction))
        if place[0] < 0:
            continue
        ahead -= length / block.interaction_length
        if charged:
            if place[0] != row:
                least = energy_loss(3.5 * MUON_MASS, MUON_MASS, 1.0, block.excitation, 1e-3)
            loss = energy_loss(momentum, mass, 1.0, block.excitation, _DELTA_CUT)
            kinetic = energy - mass - loss * block.electrons * length
            if length == sensor and kinetic > 0:
                # The density effect ends the relativistic rise in a thin sensor.
                ionisation = (loss / least) ** 0.85 if momentum < 3 * mass else 1.0
                signal = (
                    conditions.mip * ionisation * (block.plateau if momentum > 60 * mass else 1)
                )
                n = _cross_sensor(rng, spots, n, blocks, place, at, cosine, signal, time)
            if abs(pdg) == MUON and waiting < last_delta:
                rate = landau_width(momentum, mass, block.electrons * length) / _DELTA_CUT
                if rng.random() < rate * (1 + energy / _RADIATIVE):
                    given = _DELTA_CUT / (1 - rng.random())
                    if given < min(largest_transfer(momentum, mass), kinetic):
                        create(stack[waiting], ELECTRON, at, scaled(direction, given), time)
                        waiting, kinetic = waiting + 1, kinetic - given
            variance = scattering_variance(momentum, mass, length / block.radiation_length)
            direction = deflected(rng, direction, min(0.9 * math.sqrt(variance), 0.5))
            momentum = momentum_of(kinetic, mass)
        if ahead <= 0 or momentum == 0:
            # At rest, a negative hadron is captured, and any kaon decays.
            if momentum > 0 or (is_hadron(pdg) and (particle.charge < 0 or 0.4 < mass < 0.6)):
                incoming = scaled(direction, max(momentum, 1e-3))
                excitation = available_energy(pdg, mass, momentum)
                if excitation > _SLOW:
                    share, width = conditions.nuclear_share, conditions.hadron_width
                    waiting, excitation = collide(
                        rng, stack, waiting, particle, at, incoming, time, share, width
                    )
                place = locate(blocks, at, place)[0]
                if place[0] >= 0:
                    n = evaporate(rng, spots, n, excitation, at, time, place, blocks, conditions)
            break
    return n, waiting


@kernel
def _cross_sensor(
    rng: Generator,
    spots: Array,
    n: int,
    blocks: Array,
    place: Place,
    at: Vector,
    cosine: float,
    ionisation: float,
    time: float,
) -> int:
    """A track's signal. A delta ray, or the track's own slope, may fire a second cell."""
    block = blocks[place[0]]
    signal = block.mip * ionisation / max(abs(cosine), 0.2)
    if locate(blocks, at, place)[0] == place:
        n = add_spot(spots, n, block, place, at, signal * landau(rng), time)
    if rng.random() < (0.35 if block.subdetector == OTHER else 0.09):
        way = isotropic(rng)
        normal = inward(block, place, at)
        beside = moved(at, moved(way, normal, -dot(way, normal)), 1.5 * block.cell)
        if locate(blocks, beside, place)[0] == place:
            n = add_spot(spots, n, block, place, beside, signal * 1.6 * rng.random(), time)
    return n
