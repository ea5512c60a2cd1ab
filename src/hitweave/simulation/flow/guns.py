"""Jets, lone particles and soft events, without Pythia."""

import math

import numpy as np
from numpy.random import Generator

from hitweave.events.collection import Array
from hitweave.jit.kernel import kernel
from hitweave.physics.units import LIGHT_SPEED
from hitweave.physics.vectors import Vector, moved, norm, scaled
from hitweave.simulation.generators import add_v0, between, either_sign
from hitweave.simulation.hadrons import TRACED
from hitweave.simulation.interactions import add_photons
from hitweave.simulation.records import ZERO
from hitweave.simulation.species import (
    ELECTRON,
    K_LONG,
    K_SHORT,
    KAON,
    LAMBDA,
    MUON,
    NEUTRAL_PION,
    NEUTRINO,
    NEUTRON,
    PHOTON,
    PION,
    PROTON,
    create,
    properties,
    two_body_decay,
)
from hitweave.simulation.vectors import deflected, isotropic, on_cone

_TAU, _TAU_MASS, _TAU_FLIGHT = 15, 1.777, 0.087
# Each kind with its share, and a factor on its momentum. As in hadronic Z decays.
_IN_JETS = (
    (PION, 0.505, 1.0), (NEUTRAL_PION, 0.29, 1.0), (KAON, 0.066, 1.8), (K_LONG, 0.03, 1.8),
    (K_SHORT, 0.03, 1.8), (PROTON, 0.025, 1.9), (NEUTRON, 0.024, 1.9), (LAMBDA, 0.01, 2.0),
    (PHOTON, 0.02, 1.0),
)  # fmt: skip
_ALONE = (
    (MUON, 0.27, 1.0), (ELECTRON, 0.24, 1.0), (PHOTON, 0.13, 1.0), (_TAU, 0.12, 1.0),
    (K_LONG, 0.06, 0.6), (NEUTRON, 0.04, 0.6), (PION, 0.08, 0.8), (KAON, 0.02, 0.8),
    (NEUTRAL_PION, 0.04, 0.6),
)  # fmt: skip
_MOST_IN_JET, _ROOM = 60, 1024
_ORIGIN, _BEAM = (0.0, 0.0, 0.0), (0.0, 0.0, 1.0)


@kernel
def _kind(rng: Generator, table: tuple[tuple[int, float, float], ...]) -> tuple[int, float]:
    draw, row = rng.random(), 0
    while row < len(table) - 1 and draw >= table[row][1]:
        draw, row = draw - table[row][1], row + 1
    pdg = table[row][0]
    own_antiparticle = pdg in (PHOTON, NEUTRAL_PION, K_LONG, K_SHORT)
    return pdg if own_antiparticle else pdg * either_sign(rng), table[row][2]


@kernel
def _add(rng: Generator, rows: Array, n: int, pdg: int, at: Vector, momentum: Vector) -> int:
    """Add a particle, or what it decays to."""
    time, first = norm(at) / LIGHT_SPEED, n
    if pdg == NEUTRAL_PION:
        return add_photons(rng, rows, n, at, momentum, time)
    if pdg == K_SHORT or abs(pdg) == LAMBDA:
        n = add_v0(rng, rows, n, pdg, at, momentum)
        vertex, time = (rows[first].vx, rows[first].vy, rows[first].vz), rows[first].time
        if norm(vertex) < 1500:  # or else it lives to reach the calorimeter
            if pdg != K_SHORT or rng.random() < 0.69:
                return n
            half = two_body_decay(rng, momentum, properties(pdg)[0], 0.135, 0.135)
            n = add_photons(rng, rows, first, vertex, half, time)
            return add_photons(rng, rows, n, vertex, moved(momentum, half, -1.0), time)
        time = norm(at) / LIGHT_SPEED
    create(rows[first], pdg, at, momentum, time)
    return first + 1


@kernel
def _add_tau(rng: Generator, rows: Array, n: int, sign: int, axis: Vector, energy: float) -> int:
    """A neutrino and a lepton, or one or three charged pions with up to two neutral ones."""
    at = scaled(axis, _TAU_FLIGHT * energy / _TAU_MASS * rng.standard_exponential())
    draw = rng.random()
    charged, neutral = (3, between(rng, 0, 1)) if draw > 0.85 else (1, between(rng, 0, 2))
    shares = rng.standard_gamma(2.0, 1 + charged + (neutral if draw > 0.35 else 0))
    shares *= energy / shares.sum()
    for k in range(len(shares)):
        pdg = NEUTRINO if k == 0 else NEUTRAL_PION if k > charged else sign * PION * (-1) ** k
        if k == 1 and draw <= 0.35:
            pdg = sign * (MUON if draw < 0.175 else ELECTRON)
        n = _add(rng, rows, n, pdg, at, scaled(deflected(rng, axis, 0.2 / shares[k]), shares[k]))
    return n


@kernel
def _add_jet(rng: Generator, rows: Array, n: int, axis: Vector, energy: float) -> int:
    """Hadrons round up to three cores. In a third of jets, the first few are a heavy quark's."""
    count = min(2 + rng.poisson(1.9 * energy**0.53), _MOST_IN_JET)
    kinds = [_kind(rng, _IN_JETS) for _ in range(count)]
    shares = np.array([hardness * rng.lognormal(0.0, 1.15) for _, hardness in kinds])
    heavy = between(rng, 3, 7) if rng.random() < 0.35 else 0
    shares[:heavy] *= 3
    shares *= energy / shares.sum()
    flight = scaled(axis, 0.12 * energy * rng.standard_exponential())
    cores = [deflected(rng, axis, spread) for spread in (0.01, 0.08, 0.25)]
    for k in range(count):
        pdg, draw = kinds[k][0], rng.random()
        core = cores[0 if k < heavy or draw < 0.55 else 1 if draw < 0.8 or shares[k] > 3 else 2]
        if k < min(heavy, 2) and rng.random() < 0.2:
            pdg = (ELECTRON, MUON, NEUTRINO)[between(rng, 0, 2)] * either_sign(rng)
        momentum = scaled(deflected(rng, core, 0.3 / shares[k]), shares[k] + 0.03)
        n = _add(rng, rows, n, pdg, flight if k < heavy else _ORIGIN, momentum)
    return n


@kernel
def jets(rng: Generator, collision_energy: float) -> Array:
    """One to three pairs of jets, each roughly back to back, within the collider's energy."""
    rows, n = np.zeros(_ROOM, TRACED), ZERO
    pairs = between(rng, 1, 3)
    for _ in range(pairs):
        axis = isotropic(rng)
        energy = collision_energy / (2 * pairs) * (0.15 + 0.85 * rng.random())
        n = _add_jet(rng, rows, n, axis, energy)
        n = _add_jet(rng, rows, n, deflected(rng, scaled(axis, -1.0), 0.3 * (pairs - 1)), energy)
    return rows[:n]


@kernel
def singles(rng: Generator, count: int, beside: Array) -> Array:
    """Leptons, photons and hadrons of 1 to 150 GeV. Half lie close to one of `beside`, if any."""
    rows, n = np.zeros(8 * count, TRACED), ZERO
    for _ in range(count):
        pdg, hardness = _kind(rng, _ALONE)
        energy = 150 ** rng.random() if rng.random() < 0.7 else 1 + 149 * rng.random()
        energy, axis = max(hardness * energy, 1.0), isotropic(rng)
        if len(beside) and rng.random() < 0.5:
            other = beside[between(rng, 0, len(beside) - 1)]
            along = (other.px, other.py, other.pz)
            axis = deflected(rng, scaled(along, 1 / norm(along)), 0.01 * 20 ** rng.random())
        if abs(pdg) == _TAU:
            n = _add_tau(rng, rows, n, pdg // _TAU, axis, max(energy, 4.0))
        else:
            n = _add(rng, rows, n, pdg, _ORIGIN, scaled(axis, energy))
    return rows[:n]


@kernel
def soft_event(rng: Generator) -> Array:
    """Like two photons that give hadrons: a few of low pT, even in pseudorapidity."""
    rows, n = np.zeros(4 * _MOST_IN_JET, TRACED), ZERO
    for _ in range(min(2 + int(8 * rng.standard_exponential()), _MOST_IN_JET)):
        pdg, hardness = _kind(rng, _IN_JETS)
        eta, pt = 6 * rng.random() - 3, 0.2 * math.sqrt(hardness) * rng.standard_gamma(2.0)
        momentum = scaled(on_cone(rng, _BEAM, math.tanh(eta)), pt * math.cosh(eta))
        n = _add(rng, rows, n, pdg, _ORIGIN, momentum)
    return rows[:n]
