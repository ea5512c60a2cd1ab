"""Simulate events: generate, transport, overlay background, read out."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property, lru_cache
from itertools import pairwise
from typing import NamedTuple, cast

import numpy as np
from numpy.random import Generator

from hitweave.detectors.detector import Detector
from hitweave.detectors.reduced import Reduced
from hitweave.detectors.requirements import require_layers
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
from hitweave.simulation.modules import with_modules
from hitweave.simulation.processes import LAYER_PROCESSES, WIRE_PROCESSES
from hitweave.simulation.records import HIT, PARTICLE
from hitweave.simulation.reduced import reduced_events
from hitweave.simulation.response import Response, varied_layers, varied_level, varied_response
from hitweave.simulation.sensors import sensor_deposits, sensor_hits
from hitweave.simulation.source import Emitter
from hitweave.simulation.species import TRANSPORTED, properties
from hitweave.simulation.transport import layer_world, transport, wire_world
from hitweave.simulation.wires import chamber_of, wire_hits

HIGHEST_BACKGROUND = 50.0  # by then most wires fire, and ghosts grow as the square
_USUAL = Response()
_Generate = Callable[[Generator], Array]  # gives the particles of one event
_NO_PILEUP = "Pile-up needs a detector with layers, and the generator 'source'."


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
    _check_options(background, events, seed)
    generator = generator or usual_generator(detector)
    options = _Options(background, response, pileup, vary)
    return _simulator(detector).events(generator, events, seed, options)


def usual_generator(detector: Detector) -> str:
    return _simulator_type(detector).usual_generator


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
    table, offsets = _records(particles), particles.offsets
    numbers, options = range(len(offsets) - 1), _Options(background, response, hard=hard_processes)
    _check_options(background, numbers, seed)
    given = (table[start:stop] for start, stop in pairwise(offsets))
    return _simulator(detector).batch("particles", numbers, seed, lambda _: next(given), options)


class _Options(NamedTuple):
    background: float
    response: Response
    pileup: float | None = None
    vary: bool = False
    hard: bool = True


class _Simulator(ABC):
    """What is worked out once for a detector."""

    usual_generator, hit_type = "source", HIT

    def __init__(self, detector: Detector) -> None:
        self.detector = detector

    def events(self, generator: str, numbers: range, seed: int, options: _Options) -> Events:
        if generator == "source":
            emitter = Emitter(self.detector, options.pileup)
            return self.batch(generator, numbers, seed, emitter, options)
        if options.pileup is not None:
            raise InputError(_NO_PILEUP)
        return self.batch(generator, numbers, seed, generator_named(generator), options)

    def batch(
        self, source: str, numbers: range, seed: int, generate: _Generate, options: _Options
    ) -> Events:
        made = [self.event(stream_of(seed, number), generate, options) for number in numbers]
        hits = collection_of([hits for hits, _ in made], self.hit_type)
        return events_of(source, numbers, hits, collection_of([rows for _, rows in made], PARTICLE))

    @abstractmethod
    def event(self, rng: Generator, generate: _Generate, options: _Options) -> tuple[Array, Array]:
        """One event's hits, and all its particles."""


class _WireSimulator(_Simulator):
    usual_generator = "displaced"

    def __init__(self, detector: Detector) -> None:
        self.detector, self.world = detector, wire_world(detector)
        self.chamber = chamber_of(detector)

    @cached_property
    def pool(self) -> Pool:
        return pool_of(self.detector)

    def event(self, rng: Generator, generate: _Generate, options: _Options) -> tuple[Array, Array]:
        detector, level, response = self.detector, options.background, options.response
        if options.vary:
            level, response = varied_level(rng), varied_response(rng)
        processes = WIRE_PROCESSES._replace(hard=options.hard)
        particles, steps = transport(rng, generate(rng), self.world, processes)
        cells = cell_deposits(steps, detector.wire_layers, detector.wires)
        silicon = sensor_deposits(steps, detector.sensors)
        if level > 0:
            more_cells, more_silicon = overlay(rng, self.pool, level, response)
            cells, silicon = joined([cells, more_cells]), joined([silicon, more_silicon])
        on_wires = wire_hits(rng, cells, self.chamber, response)
        return joined([on_wires, sensor_hits(rng, silicon, detector.sensors, response)]), particles


class _LayerSimulator(_Simulator):
    def __init__(self, detector: Detector) -> None:
        require_layers(detector, "Simulation with calorimeters, or without wires,")
        self.detector, self.world = detector, layer_world(detector)
        self.hit_type = MEASURED_HIT if detector.description.has_lines else POINT_HIT

    def event(self, rng: Generator, generate: _Generate, options: _Options) -> tuple[Array, Array]:
        world, description, level = self.world, self.detector.description, options.background
        given, source = generate(rng), description.source
        weights = np.array([layer.noise for layer in description.layers])
        following = 0.0 if weights.any() else 1.0
        if options.vary:
            world = world._replace(layers=varied_layers(rng, world.layers))
            level, following = rng.uniform(0.5, 1.4), max(following, rng.random())
        ratio = level * source.noise / (1 - source.noise)
        noise = Noise(ratio, weights / (weights.sum() or 1.0), following)
        tilts = np.tan([layer.tilt for layer in description.layers])
        processes = LAYER_PROCESSES._replace(hard=options.hard, decays=source.decays_in_flight)
        particles, steps = transport(rng, given, world, processes)
        hits = layer_hits(rng, steps, world.layers, tilts, noise)
        hits = with_modules(rng, hits, steps, world.layers, self.detector.modules)
        if description.has_lines:
            hits = with_lines(rng, hits, self.detector)
        return as_read(hits, world.layers), particles


class _CalorimeterSimulator(_LayerSimulator):
    """Given particles cross its tracker alone."""

    usual_generator = "jets"

    def events(self, generator: str, numbers: range, seed: int, options: _Options) -> Events:
        from hitweave.simulation.flow.event import simulate_flow  # its kernels take time to load

        level, pileup, vary = options.background, options.pileup, options.vary
        return simulate_flow(self.detector, generator, numbers, seed, level, pileup, vary)


class _ReducedSimulator(_Simulator):
    def events(self, generator: str, numbers: range, seed: int, options: _Options) -> Events:
        if options.pileup is not None:
            raise InputError(_NO_PILEUP)
        reduced = cast(Reduced, self.detector.reduced)
        return reduced_events(reduced, generator, numbers, seed, options.background, options.vary)

    def event(self, rng: Generator, generate: _Generate, options: _Options) -> tuple[Array, Array]:
        raise InputError(f"The reduced detector '{self.detector.name}' transports no particles.")


def _simulator_type(detector: Detector) -> type[_Simulator]:
    """The one choice between the kinds of detector."""
    if detector.reduced:  # it has layers too
        return _ReducedSimulator
    if detector.calorimeter:
        return _CalorimeterSimulator
    return _WireSimulator if detector.has_channels else _LayerSimulator


@lru_cache(maxsize=4)
def _simulator(detector: Detector) -> _Simulator:
    return _simulator_type(detector)(detector)


def _check_options(background: float, events: range, seed: int) -> None:
    if not 0 <= background <= HIGHEST_BACKGROUND:
        raise InputError(f"The background level must be from 0 to {HIGHEST_BACKGROUND:g}.")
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
