"""The particles that the simulator knows, by their PDG codes, and two-body decays."""

import math

from numpy.random import Generator

from hitweave.jit.kernel import Record, inner, kernel
from hitweave.physics.units import ELECTRON_MASS, KAON_MASS, MUON_MASS, PION_MASS, PROTON_MASS
from hitweave.physics.vectors import Vector, dot, moved, scaled
from hitweave.simulation.vectors import isotropic

ELECTRON, MUON, PHOTON, PION, KAON, PROTON = 11, 13, 22, 211, 321, 2212
K_SHORT, LAMBDA = 310, 3122
NEUTRINO, NEUTRAL_PION, K_LONG, NEUTRON = 12, 111, 130, 2112
TRANSPORTED = (ELECTRON, MUON, PHOTON, PION, KAON, PROTON)

_CODES = (*TRANSPORTED, K_SHORT, LAMBDA, NEUTRINO, NEUTRAL_PION, K_LONG, NEUTRON)
_MASSES = (
    *(ELECTRON_MASS, MUON_MASS, 0.0, PION_MASS, KAON_MASS, PROTON_MASS),
    *(0.497611, 1.115683, 0.0, 0.134977, 0.497611, 0.939565),
)
_CHARGES = (-1.0, -1.0, 0.0, 1.0, 1.0, 1.0, *[0.0] * 6)
_C_TAU = (
    math.inf,
    math.inf,
    math.inf,
    7804.5,
    3711.0,
    math.inf,
    26.84,
    78.45,
    *[math.inf] * 4,
)  # mm


@inner
def properties(pdg: int) -> tuple[float, float, float]:
    """Mass, charge and c tau. A muon lives too long to count as unstable."""
    for i in range(len(_CODES)):
        if _CODES[i] == abs(pdg):
            return _MASSES[i], _CHARGES[i] if pdg > 0 else -_CHARGES[i], _C_TAU[i]
    return math.nan, math.nan, math.nan


@inner
def create(particle: Record, pdg: int, vertex: Vector, momentum: Vector, time: float) -> None:
    """Fill in all but a particle's id and whether it is a primary. It has no parent yet."""
    particle.pdg, particle.time = pdg, time
    particle.parent_id = particle.parent_pdg = 0
    particle.mass, particle.charge, _ = properties(pdg)
    particle.vx, particle.vy, particle.vz = vertex
    particle.px, particle.py, particle.pz = momentum


@kernel
def two_body_decay(rng: Generator, momentum: Vector, mass: float, m1: float, m2: float) -> Vector:
    """The first daughter's momentum in the laboratory; the second has the rest."""
    rest_energy = (mass**2 + m1**2 - m2**2) / (2 * mass)
    rest = scaled(isotropic(rng), math.sqrt(rest_energy**2 - m1**2))
    energy = math.sqrt(dot(momentum, momentum) + mass**2)
    return moved(rest, momentum, (dot(rest, momentum) / (energy + mass) + rest_energy) / mass)
