"""Carry particles through a detector's field and material, as a list of helical steps."""

import math
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from hitweave.detectors.detector import Detector, map_arrays
from hitweave.events.collection import Array
from hitweave.events.records import with_room
from hitweave.jit.kernel import Record, inline, inner, kernel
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
from hitweave.physics.vectors import Vector, moved, norm, radius, scaled
from hitweave.simulation.hadrons import MOST_PRODUCTS, inelastic, is_hadron
from hitweave.simulation.interactions import (
    DELTA_CUT,
    convert,
    decay,
    knock_on,
    largest_transfer,
    momentum_of,
)
from hitweave.simulation.layers import end_at_layer, facing, is_on, point_on
from hitweave.simulation.processes import Processes
from hitweave.simulation.records import STEP, ZERO, along, time_after
from hitweave.simulation.species import ELECTRON, KAON, PHOTON, PION, create, properties
from hitweave.simulation.vectors import deflected

_LONGEST_STEP, _SHORTEST_STEP, _SAGITTA = 20.0, 3.0, 0.2  # mm
_STEPS_IN_A_FEATURE = 4  # of a field map
_OWN_ID = 0.02  # GeV: the hits of a softer secondary count as background
_GAS_THICKNESS = 0.0036  # radiation lengths, for Highland's logarithm
_SOFTEST = 0.04  # GeV: among layers, a slower particle only spirals
_ELASTIC_KICK = 0.08  # GeV in each projection
_MARGIN = 3.0  # mm before a calorimeter, where its own transport takes over

STOPS, DECAYS, LEAVES = range(3)  # how a particle ends


class World(NamedTuple):
    """A tracker's field and material, the tube that holds it, and the limits of the stepping."""

    radius: float
    z_low: float
    z_high: float
    field: Vector
    profile: Array
    grid: Array
    field_values: Array
    layers: Array
    surfaces: Array
    gas: Array
    in_calorimeter: bool = False  # the tube is its face; else only a receding particle leaves
    keeps_all_steps: bool = True  # else only those that end on layers
    longest_step: float = _LONGEST_STEP  # mm
    sagitta: float = _SAGITTA  # mm
    trusted_chord: float = math.inf  # mm: a longer step is halved if it misses its layer
    softest: float = 0.0  # GeV
    longest_turn: float = math.inf  # rad
    latest: float = math.inf  # ns
    most_steps: int = 3000  # a particle with no pz would circle for ever


def wire_world(detector: Detector) -> World:
    """The tube that holds every wire and sensor."""
    layers, sensors = detector.wire_layers, detector.sensors
    x, y, z = sensors["centre"].T
    reach = 0.5 * np.hypot(sensors["length"], sensors["width"])
    r = np.concatenate([layers["radius"] + layers["cell_height"], np.hypot(x, y) + reach])
    z = np.concatenate([layers["z_backward"], layers["z_forward"], z - reach, z + reach])
    return _world(detector, r.max(initial=0), z.min(initial=0), z.max(initial=0))


def layer_world(detector: Detector) -> World:
    """The tube that holds every layer, with the limits that the detector's source sets."""
    source, ends = detector.description.source, (0.0, 1.0)
    corners = [(s, t, 0.0) for s in ends for t in ends]
    points = np.array([point_on(k, *corner) for k in detector.layers for corner in corners])
    r, z = np.hypot(points[:, 0], points[:, 1]), points[:, 2]
    return _world(detector, r.max(), z.min() - 1, z.max() + 1)._replace(
        keeps_all_steps=False,
        longest_step=float(max(2 * _LONGEST_STEP, 1e-3 * np.abs(points - source.centre).max())),
        softest=min(_SOFTEST, 0.5 * min(source.momentum or (1.0,))),
        longest_turn=2 * math.pi * source.turns,
    )


def _world(detector: Detector, r: float, z_low: float, z_high: float) -> World:
    """The radius gets a margin, in which a curler can turn back."""
    bx, by, bz = map(float, detector.field)
    field = ((bx, by, bz), detector.field_profile, *map_arrays(detector))
    return World(1.07 * r, z_low, z_high, *field, detector.layers, detector.surfaces, detector.gas)


@kernel
def transport(
    rng: Generator, given: Array, world: World, processes: Processes
) -> tuple[Array, Array]:
    """The given particles followed by their secondaries, and the steps of the charged ones."""
    n, most_children = len(given), processes.most_emitted + MOST_PRODUCTS
    particles, steps = with_room(given, n, most_children), np.empty(2 * world.most_steps, STEP)
    last_id = 0
    for i in range(n):
        last_id = max(last_id, particles[i].particle_id)
    i = n_steps = ZERO
    while i < n:
        particles = with_room(particles, n, most_children)
        steps, first_child = with_room(steps, n_steps, world.most_steps), n
        n, n_steps, _ = follow(rng, particles[i], particles, n, steps, n_steps, world, processes)
        for child in particles[first_child:n]:
            child.primary, child.particle_id = False, 0
            child.parent_id, child.parent_pdg = particles[i].particle_id, particles[i].pdg
            if norm((child.px, child.py, child.pz)) > _OWN_ID:
                last_id += 1
                child.particle_id = last_id
        i += 1
    return particles[:n], steps[:n_steps]


@kernel
def follow(
    rng: Generator,
    particle: Record,
    born: Array,
    n: int,
    steps: Array,
    n_steps: int,
    world: World,
    processes: Processes,
) -> tuple[int, int, int]:
    """Follow one particle; return the next free rows of `born` and `steps`, and how it ends.

    One that reaches a calorimeter is overwritten with its state there.
    """
    pdg, mass, time, hard = particle.pdg, particle.mass, particle.time, processes.hard
    at = chord_start = (particle.vx, particle.vy, particle.vz)
    momentum = norm((particle.px, particle.py, particle.pz))
    direction = scaled((particle.px, particle.py, particle.pz), 1 / momentum)
    life, turn, last_emitted = math.inf, 0.0, n + processes.most_emitted
    if hard and processes.decays and (abs(pdg) in (PION, KAON) or processes.draws_stable_lifetimes):
        life = properties(pdg)[2] * rng.standard_exponential()  # mm of c tau
    for _ in range(world.most_steps):
        if momentum <= world.softest or turn > world.longest_turn or time > world.latest:
            break
        limit = math.inf
        if world.in_calorimeter:
            limit = _to_calorimeter(world, at, direction)
            if limit == 0:
                particle.vx, particle.vy, particle.vz = at
                particle.px, particle.py, particle.pz = scaled(direction, momentum)
                particle.time = time
                return n, n_steps, LEAVES
            limit = min(limit, life * momentum / mass + 1e-3)  # a long step must end at a decay
        elif _lost(world, at, direction):
            return n, n_steps, LEAVES
        step = steps[n_steps]
        _begin_step(step, particle, at, direction, momentum, time, world)
        step.length = min(step.length, limit)
        sheet, chord_start = _end_step(step, particle, chord_start, world)
        n_steps += particle.charge != 0 and (step.layer >= 0 or world.keeps_all_steps)
        turn += norm((step.wx, step.wy, step.wz)) * step.length
        (at, direction), time = along(step, step.length), time_after(step, step.length)
        life -= step.length * mass / momentum
        incoming = scaled(direction, momentum)
        if life < 0:
            return decay(rng, born, n, pdg, at, incoming, time, processes.photons), n_steps, DECAYS

        lengths, electrons, excitation, thickness = _matter_in(step, at, direction, sheet, world)
        if hard and pdg == PHOTON and rng.random() < 7 / 9 * lengths:
            return convert(rng, born, n, at, incoming, time), n_steps, STOPS
        in_matter = lengths != 0 or electrons != 0
        collides = hard and is_hadron(pdg) and (in_matter or processes.draws_in_vacuum)
        if collides and rng.random() * processes.inelastic_length < electrons:
            n = inelastic(rng, processes.nuclear_model, born, n, particle, at, incoming, time)
            break
        if particle.charge == 0 or not in_matter:
            continue

        kinetic = math.sqrt(momentum**2 + mass**2) - mass
        kinetic -= energy_loss(momentum, mass, electrons, excitation, DELTA_CUT)
        if hard and processes.delta_rays:
            largest = largest_transfer(momentum, mass)
            chance = landau_width(momentum, mass, electrons) * (1 / DELTA_CUT - 1 / largest)
            if rng.random() < chance and n < last_emitted:
                kinetic -= knock_on(rng, born[n], at, direction, time, largest)
                n += 1
        if hard and abs(pdg) == ELECTRON and lengths > 0:  # Bethe and Heitler's loss
            if processes.photons:
                radiated = kinetic * -math.expm1(-rng.standard_gamma(lengths / math.log(2)))
                kinetic -= radiated
                if radiated > world.softest and n < last_emitted:
                    create(born[n], PHOTON, at, scaled(direction, radiated), time)
                    n += 1
            elif max(sheet, step.layer) >= 0:  # a gas is too thin to matter
                kinetic *= math.exp(-rng.standard_gamma(lengths / math.log(2)))
        variance = scattering_variance(momentum, mass, lengths)
        angle = math.sqrt(variance * highland_factor(momentum, mass, thickness))
        if collides and rng.random() * processes.elastic_length < electrons:
            angle = _ELASTIC_KICK / momentum
        direction = deflected(rng, direction, angle)
        momentum = momentum_of(kinetic, mass)
    return n, n_steps, STOPS


@inline
def _lost(world: World, position: Vector, direction: Vector) -> bool:
    (x, y, z), (dx, dy, dz) = position, direction
    if radius(position) > world.radius and x * dx + y * dy > 0:
        return True
    return (z > world.z_high and dz >= 0) or (z < world.z_low and dz <= 0)


@inline
def _to_calorimeter(world: World, position: Vector, direction: Vector) -> float:
    """A path that cannot pass the calorimeter's face, or 0 on arrival."""
    across, ahead = world.radius - radius(position), world.z_high - abs(position[2])
    if min(across, ahead) < _MARGIN:
        return 0.0
    ahead = world.z_high - position[2] * math.copysign(1.0, direction[2])
    return min(across / radius(direction), ahead / abs(direction[2])) - 0.5 * _MARGIN


@inline
def _begin_step(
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
def _end_step(step: Record, particle: Record, start: Vector, world: World) -> tuple[int, Vector]:
    """Cut a step at the first surface or layer. Halve it while its chord is a poor guide."""
    length = step.length
    while True:
        sheet, chord_start = _end_at_surface(step, start, world.surfaces)
        if len(world.layers):
            sheet, chord_start = _end_among_layers(step, particle, sheet, chord_start, world)
        if (
            step.layer < 0
            or length < world.trusted_chord
            or is_on(world.layers[step.layer], along(step, step.length)[0])
        ):
            return sheet, chord_start
        step.length = length = 0.5 * length


@inline
def _end_among_layers(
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
def _end_at_surface(step: Record, start: Vector, surfaces: Array) -> tuple[int, Vector]:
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
def _matter_in(
    step: Record, position: Vector, direction: Vector, sheet: int, world: World
) -> tuple[float, float, float, float]:
    """Radiation lengths, electrons and excitation energy in a step, and its layer's thickness."""
    passive = _passive(step, position, direction, sheet, world.surfaces, world.gas)
    if step.layer < 0:
        return passive
    own = world.layers[step.layer]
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
