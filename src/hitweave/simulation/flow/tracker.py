"""Carry particles through the tracker to the calorimeter, keeping all that they make on the way.

The steps and the matter are those of `simulation/transport.py`. Unlike there, the hard processes
conserve energy, since the calorimeter will add it up.
"""

import math

import numpy as np
from numpy.random import Generator

from hitweave.detectors.detector import Detector
from hitweave.events.collection import Array
from hitweave.events.records import with_room
from hitweave.kernel import Record, inline, kernel
from hitweave.physics.material import energy_loss, highland_factor, scattering_variance
from hitweave.simulation.flow.hadrons import MOST_PRODUCTS, TRACED, add_photons, collide, is_hadron
from hitweave.simulation.interactions import DELTA_CUT, convert, decay, momentum_of
from hitweave.simulation.layers import is_on
from hitweave.simulation.records import STEP, ZERO, along, time_after
from hitweave.simulation.species import ELECTRON, KAON, MUON, PHOTON, PION, create, properties
from hitweave.simulation.transport import (
    World,
    begin_step,
    end_among_layers,
    end_at_surface,
    matter_in,
    world_of,
)
from hitweave.simulation.vectors import Vector, deflected, moved, norm, radius, scaled

# Bits of EDM4hep's `simulatorStatus`.
OVERLAY, STOPPED, LEFT, IN_CALORIMETER, IN_TRACKER = (1 << bit for bit in range(23, 28))
PARENT_LIVES, SIMULATED = 1 << 28, 1 << 30

_MOST_STEPS, _MOST_PHOTONS = 600, 32
_SOFTEST, _LATEST = 0.01, 75.0  # GeV; ns
_SHORT = 2.0  # mm
_MARGIN = 3.0  # mm before the calorimeter, where its own transport takes over
_INTERACTION_LENGTH = 48.0  # g/cm2 times Z/A, in silicon and carbon
_LIGHT_NUCLEUS = 0.6
_ELASTIC_LENGTH, _ELASTIC_KICK = 150.0, 0.08  # likewise; GeV in each projection


def tracker_of(detector: Detector, inner_radius: float, half_length: float) -> World:
    """The tube inside the calorimeter. With no wires to pass, steps can be long."""
    return world_of(detector)._replace(
        radius=inner_radius,
        z_low=-half_length,
        z_high=half_length,
        longest_step=700.0,
        sagitta=4.0,
        longest_turn=10 * math.pi,
    )


@kernel
def cross_tracker(
    rng: Generator, given: Array, world: World, surfaces: Array, gas: Array
) -> tuple[Array, Array, Array]:
    """All particles, the steps that end on layers, and the particles as they reach the calorimeter.

    A particle's id is its row plus one.
    """
    particles, n = given.copy(), len(given)
    steps, arrivals = np.empty(4 * _MOST_STEPS, STEP), np.empty(2 * n, TRACED)
    i = n_steps = n_arrivals = ZERO
    while i < n:
        particles = with_room(particles, n, MOST_PRODUCTS + _MOST_PHOTONS)
        steps, arrivals = with_room(steps, n_steps, _MOST_STEPS), with_room(arrivals, n_arrivals, 1)
        particle, first = particles[i], n
        particle.particle_id, particle.primary = i + 1, i < len(given)
        if particle.primary:
            particle.parent, particle.status = -1, 0
        if abs(particle.pdg) in (12, 14, 16):
            end = LEFT
        else:
            arrivals[n_arrivals] = particle
            n, n_steps, end = _follow(
                rng, arrivals[n_arrivals], particles, n, steps, n_steps, world, surfaces, gas
            )
        if end & IN_CALORIMETER:
            n_arrivals += 1
            end = LEFT if abs(particle.pdg) == MUON else end
        particle.status |= end | (OVERLAY if particle.ispu else 0)
        for child in particles[first:n]:
            child.parent, child.ispu = i, particle.ispu
            child.status = SIMULATED | (PARENT_LIVES if abs(particle.pdg) == ELECTRON else 0)
        i += 1
    return particles[:n], steps[:n_steps], arrivals[:n_arrivals]


@inline
def _to_calorimeter(world: World, position: Vector, direction: Vector) -> float:
    """A path that cannot pass the calorimeter's face, or 0 on arrival."""
    across, ahead = world.radius - radius(position), world.z_high - abs(position[2])
    if min(across, ahead) < _MARGIN:
        return 0.0
    ahead = world.z_high - position[2] * math.copysign(1.0, direction[2])
    return min(across / radius(direction), ahead / abs(direction[2])) - 0.5 * _MARGIN


@inline
def _end_step(
    step: Record, particle: Record, start: Vector, world: World, surfaces: Array
) -> tuple[int, Vector]:
    """Cut a step at the first surface or layer. Halve it while its chord is a poor guide."""
    length = step.length
    while True:
        sheet, chord_start = end_at_surface(step, start, surfaces)
        sheet, chord_start = end_among_layers(step, particle, sheet, chord_start, world)
        end = along(step, step.length)[0]
        if step.layer < 0 or length < _SHORT or is_on(world.layers[step.layer], end):
            return sheet, chord_start
        step.length = length = 0.5 * length


@kernel
def _follow(
    rng: Generator,
    particle: Record,
    born: Array,
    n: int,
    steps: Array,
    n_steps: int,
    world: World,
    surfaces: Array,
    gas: Array,
) -> tuple[int, int, int]:
    """The next free rows of `born` and `steps`, and how the particle ends.

    One that reaches the calorimeter is overwritten with its state there.
    """
    pdg, mass, time = particle.pdg, particle.mass, particle.time
    at = chord_start = (particle.vx, particle.vy, particle.vz)
    momentum = norm((particle.px, particle.py, particle.pz))
    direction = scaled((particle.px, particle.py, particle.pz), 1 / momentum)
    decays = world.decays and abs(pdg) in (PION, KAON)
    life = properties(pdg)[2] * rng.standard_exponential() if decays else math.inf
    turn, last_photon = 0.0, n + _MOST_PHOTONS
    for _ in range(_MOST_STEPS):
        if momentum < _SOFTEST or turn > world.longest_turn or time > _LATEST:
            break
        room = _to_calorimeter(world, at, direction)
        if room == 0:
            particle.vx, particle.vy, particle.vz = at
            particle.px, particle.py, particle.pz = scaled(direction, momentum)
            particle.time = time
            return n, n_steps, IN_CALORIMETER | STOPPED
        step = steps[n_steps]
        begin_step(step, particle, at, direction, momentum, time, world)
        step.length = min(step.length, room, life * momentum / mass + 1e-3)
        sheet, chord_start = _end_step(step, particle, chord_start, world, surfaces)
        n_steps += particle.charge != 0 and step.layer >= 0
        turn += norm((step.wx, step.wy, step.wz)) * step.length
        (at, direction), time = along(step, step.length), time_after(step, step.length)
        life -= step.length * mass / momentum
        incoming = scaled(direction, momentum)
        if life < 0:
            return _decay(rng, born, n, pdg, at, incoming, time), n_steps, IN_TRACKER

        lengths, electrons, excitation, layer = matter_in(
            step, at, direction, sheet, world.layers, surfaces, gas
        )
        if pdg == PHOTON and rng.random() < 7 / 9 * lengths:
            return convert(rng, born, n, at, incoming, time), n_steps, IN_TRACKER | STOPPED
        if is_hadron(pdg) and rng.random() * _INTERACTION_LENGTH < electrons:
            n = collide(rng, born, n, particle, at, incoming, time, _LIGHT_NUCLEUS, 1.0)[0]
            break
        if particle.charge == 0 or lengths == 0:
            continue
        kinetic = math.sqrt(momentum**2 + mass**2) - mass
        kinetic -= energy_loss(momentum, mass, electrons, excitation, DELTA_CUT)
        if abs(pdg) == ELECTRON:
            radiated = kinetic * -math.expm1(-rng.standard_gamma(lengths / math.log(2)))
            kinetic -= radiated
            if radiated > _SOFTEST and n < last_photon:
                create(born[n], PHOTON, at, scaled(direction, radiated), time)
                n += 1
        variance = scattering_variance(momentum, mass, lengths)
        angle = math.sqrt(variance * highland_factor(momentum, mass, layer))
        if is_hadron(pdg) and rng.random() * _ELASTIC_LENGTH < electrons:
            angle = _ELASTIC_KICK / momentum
        direction = deflected(rng, direction, angle)
        momentum = momentum_of(kinetic, mass)
    return n, n_steps, IN_TRACKER | STOPPED


@kernel
def _decay(
    rng: Generator, born: Array, n: int, pdg: int, at: Vector, momentum: Vector, time: float
) -> int:
    """A kaon that gives a charged pion gives a neutral one too."""
    n, child = decay(rng, born, n, pdg, at, momentum, time), born[n]
    if abs(child.pdg) == MUON:
        return n
    return add_photons(
        rng, born, n, at, moved(momentum, (child.px, child.py, child.pz), -1.0), time
    )
