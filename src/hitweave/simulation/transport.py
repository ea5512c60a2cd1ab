"""Carry particles through a detector's field and material, as a list of helical steps."""

import math
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from hitweave.detectors.detector import Detector, map_arrays
from hitweave.events.collection import Array
from hitweave.events.records import with_room
from hitweave.kernel import Record, inline, inner, kernel
from hitweave.physics.field import field_at, strength_between
from hitweave.physics.material import (
    crossing,
    energy_loss,
    highland_factor,
    inside,
    landau_width,
    path_factor,
    scattering_variance,
)
from hitweave.physics.units import BENDING
from hitweave.simulation.interactions import (
    DELTA_CUT,
    break_nucleus,
    convert,
    decay,
    knock_on,
    largest_transfer,
    momentum_of,
    spall_nucleus,
)
from hitweave.simulation.layers import end_at_layer, facing, point_on
from hitweave.simulation.records import STEP, ZERO, along, time_after
from hitweave.simulation.species import ELECTRON, PHOTON, PION, properties
from hitweave.simulation.vectors import Vector, deflected, moved, norm, radius, scaled

_LONGEST_STEP, _SHORTEST_STEP, _SAGITTA = 20.0, 3.0, 0.2  # mm
_STEPS_IN_A_FEATURE = 4  # of a field map
_MOST_STEPS = 3000  # a particle with no pz would circle for ever
_MOST_CHILDREN = 32
_OWN_ID = 0.02  # GeV: the hits of a softer secondary count as background
_GAS_THICKNESS = 0.0036  # radiation lengths, for Highland's logarithm
_INTERACTION_LENGTH = 28.0  # g/cm2 times Z/A, for hadrons of a few hundred MeV in light matter
_SPALLATION_LENGTH = 14.0  # likewise, for the hadrons of a detector with layers
_SOFTEST = 0.04  # GeV: among layers, a slower particle only spirals
_ELASTIC_LENGTH, _ELASTIC_KICK = 50.0, 0.08  # likewise; GeV in each projection


class World(NamedTuple):
    """The field, and the tube outside which a receding particle is lost."""

    field: Vector
    radius: float
    z_low: float
    z_high: float
    profile: Array
    grid: Array
    field_values: Array
    layers: Array
    longest_step: float = _LONGEST_STEP
    softest: float = 0.0
    longest_turn: float = math.inf
    decays: bool = True
    sagitta: float = _SAGITTA


def world_of(detector: Detector) -> World:
    """The tube holds every wire and sensor, with a margin in which a curler can turn back."""
    bx, by, bz = map(float, detector.field)
    matter = (detector.field_profile, *map_arrays(detector), detector.layers)
    if len(detector.layers):
        source, ends = detector.description.source, (0.0, 1.0)
        corners = [(s, t, 0.0) for s in ends for t in ends]
        points = np.array([point_on(k, *corner) for k in detector.layers for corner in corners])
        r, z = np.hypot(points[:, 0], points[:, 1]), points[:, 2]
        longest = max(2 * _LONGEST_STEP, 1e-3 * np.abs(points - source.centre).max())
        softest = min(_SOFTEST, 0.5 * min(source.momentum or (1.0,)))
        return World((bx, by, bz), 1.07 * r.max(), z.min() - 1, z.max() + 1, *matter)._replace(
            longest_step=float(longest),
            softest=softest,
            longest_turn=2 * math.pi * source.turns,
            decays=source.decays_in_flight,
        )
    layers, sensors = detector.wire_layers, detector.sensors
    x, y, z = sensors["centre"].T
    reach = 0.5 * np.hypot(sensors["length"], sensors["width"])
    r = np.concatenate([layers["radius"] + layers["cell_height"], np.hypot(x, y) + reach])
    z = np.concatenate([layers["z_backward"], layers["z_forward"], z - reach, z + reach])
    return World((bx, by, bz), 1.07 * r.max(initial=0), z.min(initial=0), z.max(initial=0), *matter)


@kernel
def transport(
    rng: Generator, given: Array, world: World, surfaces: Array, gas: Array, hard: bool
) -> tuple[Array, Array]:
    """The given particles followed by their secondaries, and the steps of all charged ones.

    Among layers, only steps that end on one are kept.
    Without `hard` processes there is only Gaussian scattering and the mean energy loss.
    """
    n = len(given)
    particles, steps = with_room(given, n, _MOST_CHILDREN), np.empty(2 * _MOST_STEPS, STEP)
    last_id = 0
    for i in range(n):
        last_id = max(last_id, particles[i].particle_id)
    i = n_steps = ZERO
    while i < n:
        particles, steps = (
            with_room(particles, n, _MOST_CHILDREN),
            with_room(steps, n_steps, _MOST_STEPS),
        )
        first_child = n
        n, n_steps = _follow(
            rng, particles[i], particles, n, steps, n_steps, world, surfaces, gas, hard
        )
        for child in particles[first_child:n]:
            child.primary, child.particle_id = False, 0
            if norm((child.px, child.py, child.pz)) > _OWN_ID:
                last_id += 1
                child.particle_id = last_id
        i += 1
    return particles[:n], steps[:n_steps]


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
    hard: bool,
) -> tuple[int, int]:
    """Follow one particle to its end; return the next free rows of `born` and `steps`."""
    pdg, mass, time = particle.pdg, particle.mass, particle.time
    position = (particle.vx, particle.vy, particle.vz)
    momentum = norm((particle.px, particle.py, particle.pz))
    direction = scaled((particle.px, particle.py, particle.pz), 1 / momentum)
    life = math.inf  # mm of c tau
    if hard and world.decays:
        life = properties(pdg)[2] * rng.standard_exponential()
    last_delta = n + _MOST_CHILDREN - 5  # five rows stay free for the particle's own end
    chord_start, turn, among_layers = position, 0.0, len(world.layers) > 0
    for _ in range(_MOST_STEPS):
        if (
            momentum <= world.softest
            or turn > world.longest_turn
            or _lost(world, position, direction)
        ):
            break
        step = steps[n_steps]
        begin_step(step, particle, position, direction, momentum, time, world)
        sheet, chord_start = end_at_surface(step, chord_start, surfaces)
        if among_layers:
            sheet, chord_start = end_among_layers(step, particle, sheet, chord_start, world)
            turn += norm((step.wx, step.wy, step.wz)) * step.length
        n_steps += particle.charge != 0 and (step.layer >= 0 or not among_layers)
        position, direction = along(step, step.length)
        time = time_after(step, step.length)

        lengths, electrons, excitation, layer = matter_in(
            step, position, direction, sheet, world.layers, surfaces, gas
        )
        if pdg == PHOTON:
            if hard and rng.random() < 7 / 9 * lengths:
                return convert(rng, born, n, position, scaled(direction, momentum), time), n_steps
            continue
        life -= step.length * mass / momentum
        if life < 0:
            return decay(rng, born, n, pdg, position, scaled(direction, momentum), time), n_steps
        if lengths == 0 and electrons == 0:
            continue
        free_path = _SPALLATION_LENGTH if among_layers else _INTERACTION_LENGTH
        if hard and abs(pdg) >= PION and rng.random() * free_path < electrons:
            incoming = scaled(direction, momentum)
            if among_layers:
                return spall_nucleus(rng, born, n, position, incoming, time), n_steps
            return break_nucleus(rng, born, n, position, incoming, time), n_steps

        kinetic = math.sqrt(momentum**2 + mass**2) - mass
        kinetic -= energy_loss(momentum, mass, electrons, excitation, DELTA_CUT)
        if hard:
            largest = largest_transfer(momentum, mass)
            chance = landau_width(momentum, mass, electrons) * (1 / DELTA_CUT - 1 / largest)
            if rng.random() < chance and n < last_delta:
                kinetic -= knock_on(rng, born[n], position, direction, time, largest)
                n += 1
            if abs(pdg) == ELECTRON and max(sheet, step.layer) >= 0 and lengths > 0:
                # Bethe and Heitler's loss
                kinetic *= math.exp(-rng.standard_gamma(lengths / math.log(2)))
        variance = scattering_variance(momentum, mass, lengths)
        angle = math.sqrt(variance * highland_factor(momentum, mass, layer))
        if hard and abs(pdg) >= PION and rng.random() * _ELASTIC_LENGTH < electrons:
            angle = _ELASTIC_KICK / momentum
        direction = deflected(rng, direction, angle)
        momentum = momentum_of(kinetic, mass)
    return n, n_steps


@inline
def _lost(world: World, position: Vector, direction: Vector) -> bool:
    (x, y, z), (dx, dy, dz) = position, direction
    if radius(position) > world.radius and x * dx + y * dy > 0:
        return True
    return (z > world.z_high and dz >= 0) or (z < world.z_low and dz <= 0)


@inline
def begin_step(
    step: Record,
    particle: Record,
    position: Vector,
    direction: Vector,
    momentum: float,
    time: float,
    world: World,
) -> None:
    """Start a step that is short enough to stay close to its chord."""
    step.particle_id, step.mass = particle.particle_id, particle.mass
    step.momentum, step.time = momentum, time
    step.x, step.y, step.z = position
    step.dx, step.dy, step.dz = direction
    axis = scaled(world.field, -BENDING * particle.charge / momentum)
    step.wx, step.wy, step.wz = axis
    chord = math.sqrt(8 * world.sagitta / norm(axis))
    step.length = min(max(chord, _SHORTEST_STEP), world.longest_step)
    if len(world.grid):
        resolved = world.grid[0].feature_size / _STEPS_IN_A_FEATURE
        step.length = min(step.length, max(resolved, _SHORTEST_STEP))
    step.layer = -1
    _follow_field(step, particle.charge, world)


@inline
def _follow_field(step: Record, charge: float, world: World) -> None:
    """Bend a step by the mean field along it. A solenoid's has a radial part."""
    if len(world.grid):
        middle = moved((step.x, step.y, step.z), (step.dx, step.dy, step.dz), 0.5 * step.length)
        field = field_at(middle, world.field, world.profile, world.grid, world.field_values)[0]
        step.wx, step.wy, step.wz = scaled(field, -BENDING * charge / step.momentum)
    elif len(world.profile):
        scale, change = strength_between(world.profile, step.z, step.z + step.length * step.dz)
        x = step.x + 0.5 * step.length * step.dx - world.profile[0].x
        y = step.y + 0.5 * step.length * step.dy - world.profile[0].y
        radial = 0.0 if radius(world.field) else -0.5 * change * world.field[2]
        field = moved(scaled(world.field, scale), (x, y, 0.0), radial)
        step.wx, step.wy, step.wz = scaled(field, -BENDING * charge / step.momentum)


@inline
def end_among_layers(
    step: Record, particle: Record, sheet: int, chord_start: Vector, world: World
) -> tuple[int, Vector]:
    """Cut a step at a layer, if that comes before the surface which ends it."""
    length = step.length
    if sheet >= 0:
        _follow_field(step, particle.charge, world)
    step.layer = end_at_layer(step, world.layers)
    if step.length == length:
        return sheet, chord_start
    if len(world.profile) or len(world.grid):  # the shorter step has another mean field
        _follow_field(step, particle.charge, world)
        step.length = min(1.01 * step.length + 0.01, length)
        step.layer = end_at_layer(step, world.layers)
    return -1, along(step, step.length)[0]


@inner
def end_at_surface(step: Record, start: Vector, surfaces: Array) -> tuple[int, Vector]:
    """Cut a step at the first surface; return its row or -1, and where the next chord starts.

    The cut step may end a little short of the surface. The next chord starts just beyond it
    all the same, so that no surface counts twice.
    """
    end = along(step, step.length)[0]
    r_from, r_to = radius(start), radius(end)
    first, nearest = -1, 2.0
    for i in range(len(surfaces)):
        fraction = crossing(surfaces[i], r_from, start[2], r_to, end[2])
        if 0 <= fraction < nearest:
            first, nearest = i, fraction
    if first < 0:
        return first, end
    step.length *= nearest
    beyond = nearest + 1e-6
    return first, (r_from + beyond * (r_to - r_from), 0.0, start[2] + beyond * (end[2] - start[2]))


@inline
def matter_in(
    step: Record,
    position: Vector,
    direction: Vector,
    sheet: int,
    layers: Array,
    surfaces: Array,
    gas: Array,
) -> tuple[float, float, float, float]:
    """Radiation lengths, electrons and excitation energy in a step, and its layer's thickness."""
    passive = _passive(step, position, direction, sheet, surfaces, gas)
    if step.layer < 0:
        return passive
    own = layers[step.layer]
    factor = 1 / max(abs(facing(own, position, direction)), 0.05)
    lengths = passive[0] + factor * own.radiation_lengths
    return lengths, passive[1] + factor * own.electrons, own.excitation, lengths


@inline
def _passive(
    step: Record, position: Vector, direction: Vector, sheet: int, surfaces: Array, gas: Array
) -> tuple[float, float, float, float]:
    r = radius(position)
    if sheet >= 0:
        surface = surfaces[sheet]
        radial = (position[0] * direction[0] + position[1] * direction[1]) / max(r, 1e-9)
        factor = path_factor(surface, radial, direction[2])
        lengths = surface.radiation_lengths * factor
        return lengths, surface.electrons * factor, surface.excitation, lengths
    if len(gas) > 0 and inside(gas[0], r, position[2]):
        lengths, electrons = gas[0].radiation_lengths * step.length, gas[0].electrons * step.length
        return lengths, electrons, gas[0].excitation, _GAS_THICKNESS
    return 0.0, 0.0, 1.0, 0.0
