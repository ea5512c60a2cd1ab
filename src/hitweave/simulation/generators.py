"""Generators: each draws the particles of one event."""

import math
from collections.abc import Callable

import numpy as np
from numpy.random import Generator

from hitweave.errors import InputError
from hitweave.events.collection import Array
from hitweave.jit.kernel import inline, inner, kernel
from hitweave.physics.units import LIGHT_SPEED
from hitweave.physics.vectors import Vector, moved, norm, scaled
from hitweave.simulation.pythia import bbbar
from hitweave.simulation.records import PARTICLE, ZERO
from hitweave.simulation.species import (
    ELECTRON,
    K_SHORT,
    KAON,
    LAMBDA,
    MUON,
    PHOTON,
    PION,
    PROTON,
    create,
    properties,
    two_body_decay,
)
from hitweave.simulation.vectors import isotropic, on_cone

_ORIGIN, _BEAM = (0.0, 0.0, 0.0), (0.0, 0.0, 1.0)
_BACKWARD, _FORWARD = math.cos(math.radians(150)), math.cos(math.radians(17))
_MOST = 64


def generator_named(name: str) -> Callable[[Generator], Array]:
    if name not in GENERATORS:
        raise InputError(f"The generator '{name}' is not one of: {', '.join(GENERATORS)}, source.")
    return GENERATORS[name]


@inline
def _uniform(rng: Generator, low: float, high: float) -> float:
    return low + (high - low) * rng.random()


@inline
def between(rng: Generator, low: int, high: int) -> int:
    """A whole number from `low` to `high`, both included."""
    return low + int((high - low + 1) * rng.random())


@inline
def either_sign(rng: Generator) -> int:
    return 1 if rng.random() < 0.5 else -1


@inner
def add_particle(
    particles: Array, n: int, pdg: int, vertex: Vector, momentum: Vector, time: float
) -> int:
    create(particles[n], pdg, vertex, momentum, time)
    particles[n].particle_id, particles[n].primary = n + 1, True
    return n + 1


@kernel
def _accepted(rng: Generator) -> Vector:
    """A direction from 17 to 150 degrees, which is the chamber's acceptance."""
    return on_cone(rng, _BEAM, _uniform(rng, _BACKWARD, _FORWARD))


@inner
def _any_momentum(rng: Generator) -> float:
    """From 0.05 to 6 GeV: half flat, and half flat in the logarithm, which gives curlers."""
    return _uniform(rng, 0.05, 6.0) if rng.random() < 0.5 else 0.05 * 120 ** rng.random()


@inner
def _species(rng: Generator) -> int:
    """A charged particle, in the proportions of B decays."""
    draw = rng.random()
    for pdg, share in ((KAON, 0.16), (ELECTRON, 0.06), (MUON, 0.045), (PROTON, 0.025)):
        draw -= share
        if draw < 0:
            return pdg * either_sign(rng)
    return PION * either_sign(rng)


@kernel
def prompt(rng: Generator) -> Array:
    """One to ten muons from the origin."""
    particles, n = np.empty(_MOST, PARTICLE), ZERO
    for _ in range(between(rng, 1, 10)):
        momentum = scaled(_accepted(rng), _any_momentum(rng))
        n = add_particle(particles, n, MUON * either_sign(rng), _ORIGIN, momentum, 0.0)
    return particles[:n]


@kernel
def displaced(rng: Generator) -> Array:
    """The BAT paper's one to five muon pairs, up to 1 m out and 90 degrees off the radial."""
    particles, n = np.empty(_MOST, PARTICLE), ZERO
    for _ in range(between(rng, 1, 5)):
        outward, distance = _accepted(rng), _uniform(rng, 0.0, 1000.0)
        for pdg in (-MUON, MUON):
            direction = on_cone(rng, outward, math.cos(_uniform(rng, 0.0, 0.5 * math.pi)))
            momentum = scaled(direction, _uniform(rng, 0.05, 6.0))
            n = add_particle(
                particles, n, pdg, scaled(outward, distance), momentum, distance / LIGHT_SPEED
            )
    return particles[:n]


@kernel
def _singles(rng: Generator) -> Array:
    """Lone particles of any kind that start anywhere, some of them heading inward."""
    particles, n = np.empty(_MOST, PARTICLE), ZERO
    for _ in range(between(rng, 1, 8)):
        outward, distance = _accepted(rng), _uniform(rng, 0.0, 1100.0)
        direction = on_cone(rng, outward, _uniform(rng, -0.4, 1.0))
        momentum, vertex = scaled(direction, _any_momentum(rng)), scaled(outward, distance)
        n = add_particle(particles, n, _species(rng), vertex, momentum, distance / LIGHT_SPEED)
    return particles[:n]


@kernel
def add_v0(
    rng: Generator, particles: Array, n: int, pdg: int, origin: Vector, momentum: Vector
) -> int:
    """Add the charged daughters of a K0S or a Lambda."""
    mass, _, c_tau = properties(pdg)
    proper = c_tau * rng.standard_exponential()
    vertex = moved(origin, momentum, proper / mass)
    time = proper * math.hypot(norm(momentum), mass) / mass / LIGHT_SPEED
    sign = 1 if pdg > 0 else -1
    first, second = sign * (PION if pdg == K_SHORT else PROTON), -sign * PION
    share = two_body_decay(rng, momentum, mass, properties(first)[0], properties(second)[0])
    n = add_particle(particles, n, first, vertex, share, time)
    n = add_particle(particles, n, second, vertex, moved(momentum, share, -1.0), time)
    for row in (n - 2, n - 1):
        particles[row].parent_id, particles[row].parent_pdg = -n, pdg
    return n


@kernel
def v0(rng: Generator) -> Array:
    """One to four K0S, Lambda or anti-Lambda of 0.2 to 4 GeV, decaying to charged particles."""
    particles, n = np.empty(_MOST, PARTICLE), ZERO
    for _ in range(between(rng, 1, 4)):
        pdg = K_SHORT if rng.random() < 0.5 else LAMBDA * either_sign(rng)
        n = add_v0(rng, particles, n, pdg, _ORIGIN, scaled(_accepted(rng), _uniform(rng, 0.2, 4.0)))
    return particles[:n]


@kernel
def _boosted(rng: Generator, mass: float, typical: float, spread: float) -> Vector:
    """A log-normal momentum in the frame of Belle II's collisions, seen from the laboratory."""
    x, y, z = scaled(isotropic(rng), min(typical * math.exp(spread * rng.standard_normal()), 2.6))
    return x, y, 1.04 * z + 0.284 * math.hypot(norm((x, y, z)), mass)


@kernel
def _b_like(rng: Generator) -> Array:
    """What a pair of B mesons looks like to a tracker, without Pythia."""
    particles, n = np.empty(_MOST, PARTICLE), ZERO
    for _ in range(between(rng, 3, 8) + between(rng, 3, 8) - 1):
        pdg = _species(rng)
        mass = properties(pdg)[0]
        momentum = _boosted(rng, mass, 0.37 if abs(pdg) == PION else 0.56, 0.75)
        n = add_particle(
            particles, n, pdg, scaled(isotropic(rng), 0.2 * rng.random()), momentum, 0.0
        )
    for _ in range(int(1.8 * rng.random())):
        n = add_v0(rng, particles, n, K_SHORT, _ORIGIN, _boosted(rng, 0.5, 0.6, 0.5))
    for _ in range(between(rng, 5, 15)):
        n = add_particle(particles, n, PHOTON, _ORIGIN, _boosted(rng, 0.0, 0.16, 0.95), 0.0)
    return particles[:n]


def mixture(rng: Generator) -> Array:
    """The training mixture, which needs no Pythia."""
    shares = (0.45, 0.80, 0.87, 0.94)  # cumulative
    choice = int(np.searchsorted(shares, rng.random()))
    return (displaced, _b_like, prompt, _singles, v0)[choice](rng)


GENERATORS: dict[str, Callable[[Generator], Array]] = {
    "prompt": prompt,
    "displaced": displaced,
    "v0": v0,
    "bbbar": bbbar,
    "mixture": mixture,
}
