"""One event of a detector with calorimeters, from the generator's particles to cells and truth."""

from functools import lru_cache

import numpy as np
from numpy.random import Generator

from hitweave.detectors.detector import Detector
from hitweave.errors import InputError
from hitweave.events.collection import Array, Collection
from hitweave.events.events import Events
from hitweave.events.flow import RAW_TRUTH
from hitweave.events.records import joined
from hitweave.simulation.batches import collection_of, events_of, stream_of
from hitweave.simulation.flow.blocks import blocks_of
from hitweave.simulation.flow.cascade import calorimeter_spots
from hitweave.simulation.flow.conditions import Conditions, varied_conditions
from hitweave.simulation.flow.generators import (
    MOST_PILEUP,
    Generate,
    collisions_named,
    move_to_laboratory,
    with_pileup,
)
from hitweave.simulation.flow.helices import HELIX, TRACK_LINK, helices_from
from hitweave.simulation.flow.imperfections import (
    Imperfections,
    beam_background,
    noise_spots,
    read_out,
    varied_imperfections,
)
from hitweave.simulation.flow.readout import (
    CELL,
    CELL_LINK,
    HIT_DEPOSIT,
    cells_from,
    hit_deposits,
    readout_names,
)
from hitweave.simulation.flow.tracker import cross_tracker, tracker_of
from hitweave.simulation.hadrons import TRACED
from hitweave.simulation.layers import POINT_HIT, Noise, as_read, layer_hits
from hitweave.simulation.modules import with_modules
from hitweave.simulation.processes import FLOW_PROCESSES
from hitweave.simulation.response import varied_layers

_TABLES = {
    "hits": POINT_HIT,
    "deposits": HIT_DEPOSIT,
    "particles": TRACED,
    "cells": CELL,
    "cell_links": CELL_LINK,
    "helices": HELIX,
    "track_links": TRACK_LINK,
}
_FOLLOWING = 0.2  # the share of noise that lies where the particles' hits do
_PILED_UP, _USUAL_PILEUP = 0.25, (0.5, 4.0)  # when varied: the share of events, and their mean


class FlowSimulator:
    """What is worked out once for a detector."""

    def __init__(self, detector: Detector) -> None:
        calorimeter = detector.calorimeter
        if calorimeter is None:
            raise InputError(f"The detector '{detector.name}' has no calorimeters.")
        self.detector, self.calorimeter = detector, calorimeter
        ecal = calorimeter.ecal
        self.world = tracker_of(detector, ecal.radius[0], ecal.endcap_z[0])
        decays = detector.description.source.decays_in_flight
        self.processes = FLOW_PROCESSES._replace(decays=decays)
        self.blocks = blocks_of(calorimeter)
        self.names = readout_names(detector.layers, ecal.radius[0])
        layers = detector.layers  # the calorimeter throws most stray hits back at the largest
        middle = np.where(layers["radius"] > 0, layers["radius"], layers["t_high"] / 2)
        self.areas = middle * (layers["t_high"] - layers["t_low"])
        self.areas /= self.areas.sum()
        self.tilts = np.tan([layer.tilt for layer in detector.description.layers])

    def generated(
        self, rng: Generator, generate: Generate, pileup: float | None, vary: bool
    ) -> Array:
        rows, source = generate(rng, self.calorimeter), self.detector.description.source
        if pileup is None and vary and rng.random() < _PILED_UP:
            pileup = rng.uniform(*_USUAL_PILEUP)
        rows = with_pileup(rng, rows, pileup or 0.0)
        vertex = rng.normal(source.centre, source.spread)
        move_to_laboratory(rows, self.calorimeter.crossing_angle, vertex)
        return rows

    def event(self, rng: Generator, given: Array, level: float, vary: bool) -> dict[str, Array]:
        detector, world, conditions = self.detector, self.world, Conditions()
        faults, n_given = Imperfections(), len(given)
        if vary:
            faults = varied_imperfections(rng)
            given = joined([given, beam_background(rng, faults.beam_background)])
            world = world._replace(layers=varied_layers(rng, world.layers))
            conditions, level = varied_conditions(rng), rng.uniform(0.3, 2.0)
        layers, field, noise = world.layers, world.field[2], detector.description.source.noise
        particles, steps, arrivals = cross_tracker(rng, given, world, self.processes)
        particles["primary"][n_given:] = False  # so that the beam's background gives no target
        noise_model = Noise(level * noise / (1 - noise), self.areas, _FOLLOWING)
        hits = layer_hits(rng, steps, layers, self.tilts, noise_model)
        hits = as_read(with_modules(rng, hits, steps, layers, detector.modules), layers)
        hits = hits[hits["layer"] >= 0]  # a grazing track may pass the edge of a deep layer
        deposits = hit_deposits(rng, hits, particles, layers, self.names)
        flight = np.lexsort((hits["true_time"], hits["particle_id"]))
        signal = hits.take(flight[hits["particle_id"][flight] > 0])
        helices = helices_from(rng, signal, particles, layers, field, conditions)
        spots = calorimeter_spots(rng, arrivals, self.blocks, field, conditions)
        # Cells are read out on the scale that the detector's calibration corrects.
        conditions = conditions._replace(
            ecal_scale=conditions.ecal_scale / detector.calibration.ecal_scale,
            hcal_scale=conditions.hcal_scale / detector.calibration.hcal_scale,
        )
        if n_noisy := rng.poisson(faults.noise):
            spots = joined([spots, noise_spots(rng, self.blocks, n_noisy, conditions.threshold)])
        cells = cells_from(spots, np.argsort(spots["key"]), self.blocks, conditions)
        if any(faults):
            cells = read_out(rng, *cells, faults, self.calorimeter)
        return dict(zip(_TABLES, (hits, deposits, particles, *cells, *helices), strict=True))


_simulator = lru_cache(maxsize=4)(FlowSimulator)


def simulate_flow(
    detector: Detector,
    generator: str,
    numbers: range,
    seed: int,
    background: float,
    pileup: float | None,
    vary: bool,
) -> Events:
    if not 0 <= (pileup or 0) <= MOST_PILEUP:
        raise InputError(f"With calorimeters, pile-up must be from 0 to {MOST_PILEUP:g}.")
    generate, simulator, made = collisions_named(generator), _simulator(detector), []
    for number in numbers:
        rng = stream_of(seed, number)
        given = simulator.generated(rng, generate, pileup, vary)
        made.append(simulator.event(rng, given, background, vary))
    return flow_events(generator, numbers, made)


def flow_events(source: str, numbers: range, made: list[dict[str, Array]]) -> Events:
    flow = {name: collection_of([m[name] for m in made], kind) for name, kind in _TABLES.items()}
    hits, particles = flow.pop("hits"), flow.pop("particles")
    events = events_of(
        source, numbers, hits.with_columns(**flow.pop("deposits").columns), particles
    )
    return events.with_flow(**flow, **_truth(events.hits, particles))


def _truth(hits: Collection, particles: Collection) -> dict[str, Collection]:
    generated = particles.with_columns(
        generator_status=particles["primary"].astype(np.int64), simulator_status=particles["status"]
    )
    lineage = particles.with_columns(child=particles.place).only(list(RAW_TRUTH["lineage"]))
    links = Collection(
        hits.offsets, {"hit_id": hits["hit_id"], "particle": hits["particle_id"] - 1}
    )
    return {
        "generated": generated.only(list(RAW_TRUTH["generated"])),
        "lineage": lineage.take(np.flatnonzero(lineage["parent"] >= 0)),
        "hit_links": links.take(np.flatnonzero(links["particle"] >= 0)),
    }
