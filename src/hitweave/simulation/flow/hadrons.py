"""Particles with their ancestry, and the collisions of hadrons with nuclei."""

import math

import numpy as np
from numpy.random import Generator

from hitweave.events.collection import Array
from hitweave.events.schema import PARTICLES
from hitweave.kernel import Record, inline, kernel
from hitweave.physics.units import PROTON_MASS
from hitweave.simulation.interactions import momentum_of
from hitweave.simulation.species import (
    K_LONG,
    KAON,
    NEUTRAL_PION,
    NEUTRON,
    PHOTON,
    PION,
    PROTON,
    create,
    properties,
    two_body_decay,
)
from hitweave.simulation.vectors import Vector, deflected, isotropic, moved, norm, scaled

# `parent` is a row, or -1 for the generator's. `status` holds EDM4hep's simulator bits.
TRACED = np.dtype(
    [
        *PARTICLES.items(),
        *[(name, "f8") for name in ("mass", "time", "ispu")],
        *[(name, "i8") for name in ("parent", "status")],
    ],
    align=True,
)
MOST_PRODUCTS = 64  # of one collision
_MOST_MESONS, _MOST_NUCLEONS = 20, 16
_KICK = 0.36  # GeV across the projectile, in each projection
_NUCLEON_ENERGY = 0.14  # GeV: the mean of those that are knocked out
_KNOCKED_OUT = 0.55  # their share of what the nucleus gets


@inline
def is_hadron(pdg: int) -> bool:
    return abs(pdg) > 100


@inline
def available_energy(pdg: int, mass: float, momentum: float) -> float:
    """What a collision can spend: a baryon survives it, and an antibaryon takes one with it."""
    energy = math.sqrt(momentum**2 + mass**2)
    return energy if abs(pdg) < 1000 else energy - math.copysign(min(mass, PROTON_MASS), pdg)


@kernel
def add_photons(
    rng: Generator, born: Array, n: int, at: Vector, momentum: Vector, time: float
) -> int:
    """The decay of a neutral pion."""
    first = two_body_decay(rng, momentum, properties(NEUTRAL_PION)[0], 0.0, 0.0)
    create(born[n], PHOTON, at, first, time)
    create(born[n + 1], PHOTON, at, moved(momentum, first, -1.0), time)
    return n + 2


@inline
def _meson(rng: Generator) -> int:
    draw = rng.random()
    if draw < 0.39:
        return NEUTRAL_PION if draw < 0.36 else K_LONG
    return (PION if draw < 0.97 else KAON) * (1 if rng.random() < 0.5 else -1)


@kernel
def collide(
    rng: Generator,
    born: Array,
    n: int,
    hadron: Record,
    at: Vector,
    momentum: Vector,
    time: float,
    heaviness: float,
    width: float,
) -> tuple[int, float]:
    """Share a hadron's energy between mesons, nucleons and the excitation of the nucleus.

    Return the next free row of `born`, and the excitation. `heaviness` is 1 for iron or tungsten.
    """
    size = norm(momentum)
    axis, energy = scaled(momentum, 1 / size), available_energy(hadron.pdg, hadron.mass, size)
    nuclear = min(energy, heaviness * 0.62 * energy**0.55 * rng.standard_gamma(3.0) / 3)
    left = energy - nuclear
    count = min(1 + rng.poisson(1.7 * math.log(1 + left)), _MOST_MESONS)
    for k in range(count):
        # An even split of what is left, but for the first, which keeps more.
        others = (count - k - 1) * (0.45 if k == 0 else 1.0)
        share = left * (1 - rng.random() ** (1 / others) if others else 1.0)
        left -= share
        pdg = _meson(rng)
        if k == 0 and hadron.pdg > 1000:
            pdg = PROTON if rng.random() < 0.5 else NEUTRON
        mass = properties(pdg)[0]
        kinetic = share if pdg > 1000 else share - mass
        if kinetic < 0.01:
            nuclear += share
            continue
        size = momentum_of(kinetic, mass)
        way = deflected(rng, axis, _KICK * width / size)
        if pdg == NEUTRAL_PION:
            n = add_photons(rng, born, n, at, scaled(way, size), time)
        else:
            create(born[n], pdg, at, scaled(way, size), time)
            n += 1
    left = _KNOCKED_OUT * nuclear
    for _ in range(_MOST_NUCLEONS):
        kinetic = min(left, 0.02 + _NUCLEON_ENERGY * rng.standard_exponential())
        if kinetic < 0.02:
            break
        left, nuclear = left - kinetic, nuclear - kinetic
        pdg = PROTON if rng.random() < 0.42 else NEUTRON
        way = moved(isotropic(rng), axis, 0.4 + 3 * kinetic)
        size = momentum_of(kinetic, properties(pdg)[0])
        create(born[n], pdg, at, scaled(way, size / norm(way)), time)
        n += 1
    return n, nuclear
