"""Carry particles through the tracker to the calorimeter, and record their ancestry."""

import math

import numpy as np
from numpy.random import Generator

from hitweave.detectors.detector import Detector
from hitweave.events.collection import Array
from hitweave.events.records import with_room
from hitweave.jit.kernel import kernel
from hitweave.simulation.hadrons import MOST_PRODUCTS, TRACED
from hitweave.simulation.processes import Processes
from hitweave.simulation.records import STEP, ZERO
from hitweave.simulation.species import ELECTRON, MUON
from hitweave.simulation.transport import DECAYS, LEAVES, World, follow, layer_world

# Bits of EDM4hep's `simulatorStatus`.
OVERLAY, STOPPED, LEFT, IN_CALORIMETER, IN_TRACKER = (1 << bit for bit in range(23, 28))
PARENT_LIVES, SIMULATED = 1 << 28, 1 << 30


def tracker_of(detector: Detector, inner_radius: float, half_length: float) -> World:
    """The tube inside the calorimeter. With no wires to pass, steps can be long."""
    return layer_world(detector)._replace(
        radius=inner_radius,
        z_low=-half_length,
        z_high=half_length,
        in_calorimeter=True,
        longest_step=700.0,
        sagitta=4.0,
        trusted_chord=2.0,
        softest=0.01,
        longest_turn=10 * math.pi,
        latest=75.0,
        most_steps=600,
    )


@kernel
def cross_tracker(
    rng: Generator, given: Array, world: World, processes: Processes
) -> tuple[Array, Array, Array]:
    """All particles, the steps that end on layers, and the particles as they reach the calorimeter.

    A particle's id is its row plus one.
    """
    particles, n = given.copy(), len(given)
    steps, arrivals = np.empty(4 * world.most_steps, STEP), np.empty(2 * n, TRACED)
    i = n_steps = n_arrivals = ZERO
    while i < n:
        particles = with_room(particles, n, MOST_PRODUCTS + processes.most_emitted)
        steps = with_room(steps, n_steps, world.most_steps)
        arrivals = with_room(arrivals, n_arrivals, 1)
        particle, first = particles[i], n
        particle.particle_id, particle.primary = i + 1, i < len(given)
        if particle.primary:
            particle.parent, particle.status = -1, 0
        status = LEFT
        if abs(particle.pdg) not in (12, 14, 16):
            arrivals[n_arrivals] = particle
            n, n_steps, end = follow(
                rng, arrivals[n_arrivals], particles, n, steps, n_steps, world, processes
            )
            if end == LEAVES:
                n_arrivals += 1
                status = LEFT if abs(particle.pdg) == MUON else IN_CALORIMETER | STOPPED
            else:
                status = IN_TRACKER if end == DECAYS else IN_TRACKER | STOPPED
        particle.status |= status | (OVERLAY if particle.ispu else 0)
        for child in particles[first:n]:
            child.parent, child.ispu = i, particle.ispu
            child.parent_id, child.parent_pdg = particle.particle_id, particle.pdg
            child.status = SIMULATED | (PARENT_LIVES if abs(particle.pdg) == ELECTRON else 0)
        i += 1
    return particles[:n], steps[:n_steps], arrivals[:n_arrivals]
