"""The rare, hard processes that make new particles.

Each writes its products into `born` from row `n` on, and returns the next free row.
"""

import math

from numpy.random import Generator

from hitweave.events.collection import Array
from hitweave.jit.kernel import Record, inline, kernel
from hitweave.physics.units import ELECTRON_MASS, PION_MASS
from hitweave.physics.vectors import Vector, moved, scaled
from hitweave.simulation.species import (
    ELECTRON,
    KAON,
    MUON,
    NEUTRAL_PION,
    PHOTON,
    PION,
    create,
    properties,
    two_body_decay,
)
from hitweave.simulation.vectors import on_cone

DELTA_CUT = 1e-3  # GeV: softer collisions are part of the continuous loss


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
    rng: Generator,
    born: Array,
    n: int,
    pdg: int,
    at: Vector,
    momentum: Vector,
    time: float,
    photons: bool,
) -> int:
    """A pion gives a muon. A kaon gives a muon or a pion; its three-body modes count as these.

    With `photons`, the neutral pion that comes with a charged one is kept too.
    """
    sign = 1 if pdg > 0 else -1
    daughter, unseen = -sign * MUON, 0.0
    if abs(pdg) == KAON and rng.random() < 0.3:
        daughter, unseen = sign * PION, PION_MASS
    kept = two_body_decay(rng, momentum, properties(pdg)[0], properties(daughter)[0], unseen)
    create(born[n], daughter, at, kept, time)
    if photons and unseen > 0:
        return add_photons(rng, born, n + 1, at, moved(momentum, kept, -1.0), time)
    return n + 1


@kernel
def convert(rng: Generator, born: Array, n: int, at: Vector, momentum: Vector, time: float) -> int:
    """A photon becomes an electron and a positron, which share its momentum."""
    share = 0.01 + 0.98 * rng.random()
    create(born[n], ELECTRON, at, scaled(momentum, share), time)
    create(born[n + 1], -ELECTRON, at, scaled(momentum, 1 - share), time)
    return n + 2


@kernel
def add_photons(
    rng: Generator, born: Array, n: int, at: Vector, momentum: Vector, time: float
) -> int:
    """The decay of a neutral pion."""
    first = two_body_decay(rng, momentum, properties(NEUTRAL_PION)[0], 0.0, 0.0)
    create(born[n], PHOTON, at, first, time)
    create(born[n + 1], PHOTON, at, moved(momentum, first, -1.0), time)
    for photon in born[n : n + 2]:
        photon.parent_id, photon.parent_pdg = -(n + 2), NEUTRAL_PION
    return n + 2
