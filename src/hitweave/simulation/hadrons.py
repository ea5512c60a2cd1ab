"""Particles with their ancestry, and the collisions of hadrons with nuclei."""

import math

import numpy as np
from numpy.random import Generator

from hitweave.events.collection import Array
from hitweave.events.schema import PARENTS, PARTICLES
from hitweave.jit.kernel import Record, inline, kernel
from hitweave.physics.units import PROTON_MASS
from hitweave.physics.vectors import Vector, moved, norm, scaled
from hitweave.simulation.interactions import add_photons, momentum_of
from hitweave.simulation.species import (
    K_LONG,
    KAON,
    NEUTRAL_PION,
    NEUTRON,
    PION,
    PROTON,
    create,
    properties,
)
from hitweave.simulation.vectors import deflected, isotropic

# `parent` is a row, or -1 for the generator's. `status` holds EDM4hep's simulator bits.
TRACED = np.dtype(
    [
        *(PARTICLES | PARENTS).items(),
        ("ispu", "f8"),  # before `mass`, or Numba would pass this as a PARTICLE, with a warning
        *[(name, "f8") for name in ("mass", "time")],
        *[(name, "i8") for name in ("parent", "status")],
    ],
    align=True,
)
BREAKUP, SPALLATION, CASCADE = range(3)  # the models of an inelastic collision
MOST_PRODUCTS = 64  # of one collision
_MOST_MESONS, _MOST_NUCLEONS = 20, 16
_KICK = 0.36  # GeV across the projectile, in each projection
_NUCLEON_ENERGY = 0.14  # GeV: the mean of those that are knocked out
_KNOCKED_OUT = 0.55  # their share of what the nucleus gets
_LIGHT_NUCLEUS = 0.6  # the `heaviness` of silicon and carbon
_FRAGMENTS, _LEADING = 1.1, 0.04  # the mean number, and the chance of a fast pion besides
_FRAGMENT_MOMENTUM = (math.log(0.27), 0.4)  # log-normal, in GeV


@inline
def is_hadron(pdg: int) -> bool:
    return abs(pdg) > 100


@inline
def available_energy(pdg: int, mass: float, momentum: float) -> float:
    """What a collision can spend: a baryon survives it, and an antibaryon takes one with it."""
    energy = math.sqrt(momentum**2 + mass**2)
    return energy if abs(pdg) < 1000 else energy - math.copysign(min(mass, PROTON_MASS), pdg)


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


@kernel
def _break_nucleus(
    rng: Generator, born: Array, n: int, at: Vector, momentum: Vector, time: float
) -> int:
    """A sketch of an inelastic collision: up to three slow protons and two pions."""
    total = norm(momentum)
    for _ in range(int(3.3 * rng.random())):
        recoil = min(0.15 + 0.2 * rng.standard_exponential(), 0.2 + total)
        create(born[n], PROTON, at, scaled(isotropic(rng), recoil), time)
        n += 1
    for _ in range(int(0.3 + 2.3 * rng.random())):
        onward = moved(scaled(momentum, 0.5 * rng.random()), isotropic(rng), min(0.5 * total, 0.25))
        create(born[n], PION if rng.random() < 0.5 else -PION, at, onward, time)
        n += 1
    return n


@kernel
def _spall_nucleus(
    rng: Generator, born: Array, n: int, at: Vector, momentum: Vector, time: float
) -> int:
    """The same at some GeV, as TrackML's events have it: slow fragments, in any direction."""
    total = norm(momentum)
    for _ in range(min(rng.poisson(_FRAGMENTS), 4)):
        draw, size = rng.random(), min(rng.lognormal(*_FRAGMENT_MOMENTUM), 0.2 + total)
        pdg = PROTON if draw < 0.44 else PION if draw < 0.72 else -PION
        create(born[n], pdg, at, scaled(isotropic(rng), size), time)
        n += 1
    if rng.random() < _LEADING:
        onward = moved(scaled(momentum, rng.random()), isotropic(rng), min(0.5 * total, 0.3))
        create(born[n], PION if rng.random() < 0.5 else -PION, at, onward, time)
        n += 1
    return n


@kernel
def inelastic(
    rng: Generator,
    model: int,
    born: Array,
    n: int,
    hadron: Record,
    at: Vector,
    momentum: Vector,
    time: float,
) -> int:
    """A collision in a tracker's material; return the next free row of `born`."""
    if model == BREAKUP:
        return _break_nucleus(rng, born, n, at, momentum, time)
    if model == SPALLATION:
        return _spall_nucleus(rng, born, n, at, momentum, time)
    return collide(rng, born, n, hadron, at, momentum, time, _LIGHT_NUCLEUS, 1.0)[0]
