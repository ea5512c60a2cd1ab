"""The rare, hard processes that make new particles.

Each writes its products into `born` from row `n` on, and returns the next free row.
"""

import math

from numpy.random import Generator

from hitweave.events.collection import Array
from hitweave.kernel import Record, inline, kernel
from hitweave.physics.units import ELECTRON_MASS, PION_MASS
from hitweave.simulation.species import (
    ELECTRON,
    KAON,
    MUON,
    PION,
    PROTON,
    create,
    properties,
    two_body_decay,
)
from hitweave.simulation.vectors import Vector, isotropic, moved, norm, on_cone, scaled

DELTA_CUT = 1e-3  # GeV: softer collisions are part of the continuous loss
_FRAGMENTS, _LEADING = 1.1, 0.04  # the mean number, and the chance of a fast pion besides
_FRAGMENT_MOMENTUM = (math.log(0.27), 0.4)  # log-normal, in GeV


@inline
def largest_transfer(momentum: float, mass: float) -> float:
    """The most kinetic energy that one collision gives to an electron."""
    energy = math.sqrt(momentum**2 + mass**2)
    if mass == ELECTRON_MASS:
        return 0.5 * (energy - mass)  # the faster of two electrons counts as the original
    return 2 * ELECTRON_MASS * momentum**2 / (mass**2 + 2 * ELECTRON_MASS * energy)


@inline
def momentum_of(kinetic: float, mass: float) -> float:
    return math.sqrt(kinetic * (kinetic + 2 * mass)) if kinetic > 0 else 0.0


@kernel
def knock_on(
    rng: Generator, born: Record, at: Vector, direction: Vector, time: float, largest: float
) -> float:
    """Make a delta ray from a 1/T**2 spectrum, and return its kinetic energy."""
    kinetic = 1 / (1 / DELTA_CUT - rng.random() * (1 / DELTA_CUT - 1 / largest))
    momentum = momentum_of(kinetic, ELECTRON_MASS)
    cosine = kinetic / momentum * momentum_of(largest, ELECTRON_MASS) / largest
    create(born, ELECTRON, at, scaled(on_cone(rng, direction, cosine), momentum), time)
    return kinetic


@kernel
def decay(
    rng: Generator, born: Array, n: int, pdg: int, at: Vector, momentum: Vector, time: float
) -> int:
    """A pion gives a muon. A kaon gives a muon or a pion; its three-body modes count as these."""
    sign = 1 if pdg > 0 else -1
    daughter, unseen = -sign * MUON, 0.0
    if abs(pdg) == KAON and rng.random() < 0.3:
        daughter, unseen = sign * PION, PION_MASS
    kept = two_body_decay(rng, momentum, properties(pdg)[0], properties(daughter)[0], unseen)
    create(born[n], daughter, at, kept, time)
    return n + 1


@kernel
def convert(rng: Generator, born: Array, n: int, at: Vector, momentum: Vector, time: float) -> int:
    """A photon becomes an electron and a positron, which share its momentum."""
    share = 0.01 + 0.98 * rng.random()
    create(born[n], ELECTRON, at, scaled(momentum, share), time)
    create(born[n + 1], -ELECTRON, at, scaled(momentum, 1 - share), time)
    return n + 2


@kernel
def break_nucleus(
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
def spall_nucleus(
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
