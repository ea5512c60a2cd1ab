"""Simulate events: generate, transport, overlay background, read out."""

from collections.abc import Callable
from functools import cached_property, lru_cache

import numpy as np
from numpy.random import Generator

from hitweave.detectors.detector import Detector
from hitweave.errors import InputError
from hitweave.events.collection import Array, Collection
from hitweave.events.events import Events
from hitweave.events.records import joined
from hitweave.simulation.background import Pool, overlay, pool_of
from hitweave.simulation.batches import collection_of, events_of, pair_keys, stream_of
from hitweave.simulation.cells import cell_deposits
from hitweave.simulation.generators import generator_named
from hitweave.simulation.layers import POINT_HIT, Noise, as_read, layer_hits
from hitweave.simulation.lines import MEASURED_HIT, with_lines
from hitweave.simulation.records import HIT, PARTICLE
from hitweave.simulation.reduced import reduced_events
from hitweave.simulation.response import Response, varied_layers, varied_level, varied_response
from hitweave.simulation.sensors import sensor_deposits, sensor_hits
from hitweave.simulation.source import Emitter
from hitweave.simulation.species import TRANSPORTED, properties
from hitweave.simulation.transport import transport, world_of
from hitweave.simulation.wires import Chamber, chamber_of, wire_hits

HIGHEST_BACKGROUND = 50.0  # by then most wires fire, and ghosts grow as the square
_USUAL = Response()


def simulate_events(
    detector: Detector,
    generator: str | None = None,
    *,
    events: range,
    seed: int = 0,
    background: float = 1.0,
    pileup: float | None = None,
    vary: bool = False,
    response: Response = _USUAL,
) -> Events:
    """Events with their truth. Each depends on `seed` and its own number alone.

    `background` is 1 for Belle II's low level and 4 for its high one; among layers, it multiplies
    the noise. With `vary`, each event draws its own level and response instead, for training.
    `pileup` replaces that of the detector's source. `response` is that of wires and strips.
    """
    generator = generator or usual_generator(detector)
    _check_level(background)
    if detector.calorimeter:
        from hitweave.simulation.flow.event import simulate_flow  # its kernels take time to load

        _check_numbers(events, seed)
        return simulate_flow(detector, generator, events, seed, background, pileup, vary)
    if pileup is not None and (generator != "source" or detector.reduced):
        raise InputError("Pile-up needs a detector with layers, and the generator 'source'.")
    if detector.reduced:
        _check_numbers(events, seed)
        return reduced_events(detector.reduced, generator, events, seed, background, vary)
    generate = Emitter(detector, pileup) if generator == "source" else generator_named(generator)
    simulator = _simulator(detector)

    def make(rng: Generator, _: int) -> tuple[Array, Array]:
        if len(detector.layers):
            return simulator.point_event(rng, generate(rng), background, vary, True)
        conditions = (varied_level(rng), varied_response(rng)) if vary else (background, response)
        return simulator.event(rng, generate(rng), *conditions, True)

    return _batch(generator, events, seed, make, simulator.hit_type)


def usual_generator(detector: Detector) -> str:
    if detector.calorimeter:
        return "jets"
    return "source" if len(detector.layers) else "displaced"


def simulate_particles(
    detector: Detector,
    particles: Collection,
    *,
    seed: int = 0,
    background: float = 0.0,
    response: Response = _USUAL,
    hard_processes: bool = True,
) -> Events:
    """Events from given particles, one event for each group.

    The columns are `pdg, vx, vy, vz, px, py, pz`, and optionally `time`, `primary` and
    `particle_id` (else 1, 2, ... in each event). Without `hard_processes` no particle decays,
    radiates or makes a secondary: it only scatters and loses the mean energy, as a fit assumes.
    """
    if detector.reduced:
        raise InputError(f"The reduced detector '{detector.name}' transports no particles.")
    table, offsets, simulator = _records(particles), particles.offsets, _simulator(detector)

    def make(rng: Generator, event: int) -> tuple[Array, Array]:
        given = table[offsets[event] : offsets[event + 1]]
        if len(detector.layers):
            return simulator.point_event(rng, given, background, False, hard_processes)
        return simulator.event(rng, given, background, response, hard_processes)

    _check_level(background)
    return _batch("particles", range(len(offsets) - 1), seed, make, simulator.hit_type)


class _Simulator:
    """What is worked out once for a detector."""

    def __init__(self, detector: Detector) -> None:
        if not (detector.has_channels or len(detector.layers)):
            raise InputError(f"The detector '{detector.name}' has no layers or wires to simulate.")
        self.detector = detector
        self.world = world_of(detector)
        self.hit_type = POINT_HIT if len(detector.layers) else HIT
        if detector.description.has_lines:
            self.hit_type = MEASURED_HIT

    @cached_property
    def chamber(self) -> Chamber:
        return chamber_of(self.detector)

    @cached_property
    def pool(self) -> Pool:
        return pool_of(self.detector)

    def event(
        self, rng: Generator, given: Array, level: float, response: Response, hard: bool
    ) -> tuple[Array, Array]:
        """One event's hits, and all its particles."""
        detector = self.detector
        particles, steps = transport(rng, given, self.world, detector.surfaces, detector.gas, hard)
        cells = cell_deposits(steps, detector.wire_layers, detector.wires)
        silicon = sensor_deposits(steps, detector.sensors)
        if level > 0:
            more_cells, more_silicon = overlay(rng, self.pool, level, response)
            cells, silicon = joined([cells, more_cells]), joined([silicon, more_silicon])
        on_wires = wire_hits(rng, cells, self.chamber, response)
        return joined([on_wires, sensor_hits(rng, silicon, detector.sensors, response)]), particles

    def point_event(
        self, rng: Generator, given: Array, level: float, vary: bool, hard: bool
    ) -> tuple[Array, Array]:
        detector, world, description = self.detector, self.world, self.detector.description
        weights = np.array([layer.noise for layer in description.layers])
        following = 0.0 if weights.any() else 1.0
        if vary:
            world = world._replace(layers=varied_layers(rng, world.layers))
            level, following = rng.uniform(0.5, 1.4), max(following, rng.random())
        ratio = level * description.source.noise / (1 - description.source.noise)
        noise = Noise(ratio, weights / (weights.sum() or 1.0), following)
        tilts = np.tan([layer.tilt for layer in description.layers])
        particles, steps = transport(rng, given, world, detector.surfaces, detector.gas, hard)
        hits = layer_hits(rng, steps, world.layers, tilts, noise)
        if description.has_lines:
            hits = with_lines(rng, hits, detector)
        return as_read(hits, world.layers), particles


_simulator = lru_cache(maxsize=4)(_Simulator)


def _check_level(background: float) -> None:
    if not 0 <= background <= HIGHEST_BACKGROUND:
        raise InputError(f"The background level must be from 0 to {HIGHEST_BACKGROUND:g}.")


def _check_numbers(events: range, seed: int) -> None:
    if seed < 0 or (events and min(events[0], events[-1]) < 0):
        raise InputError("The seed and the event numbers cannot be negative.")


def _records(particles: Collection) -> Array:
    table = np.zeros(len(particles), PARTICLE)
    table["particle_id"] = particles.place + 1
    table["primary"] = True
    needed = ("pdg", "vx", "vy", "vz", "px", "py", "pz")
    for name in (*needed, *(k for k in ("time", "primary", "particle_id") if k in particles)):
        if name not in particles or not np.isfinite(particles[name]).all():
            raise InputError(f"Particles need a column '{name}' of finite numbers.")
        table[name] = particles[name]
    ids = table["particle_id"]
    if np.any(ids <= 0) or len(np.unique(pair_keys(particles.group, ids))) < len(ids):
        raise InputError("Each particle_id must be positive, and unique within its event.")
    for pdg in np.unique(table["pdg"]):
        if abs(pdg) not in TRANSPORTED:
            raise InputError(f"The simulator knows the PDG codes {TRANSPORTED}, and not {pdg}.")
        own = table["pdg"] == pdg
        table["mass"][own], table["charge"][own], _ = properties(pdg)
    return table


def _batch(
    source: str,
    events: range,
    seed: int,
    make: Callable[[Generator, int], tuple[Array, Array]],
    hit_type: np.dtype,
) -> Events:
    _check_numbers(events, seed)
    made = [make(stream_of(seed, event), event) for event in events]
    hits = collection_of([hits for hits, _ in made], hit_type)
    return events_of(source, events, hits, collection_of([rows for _, rows in made], PARTICLE))
