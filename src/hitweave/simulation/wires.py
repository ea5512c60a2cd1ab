"""The drift chamber's readout: from deposits to one TDC, ADC and TOT for each wire."""

import math
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from hitweave.detectors.detector import Detector
from hitweave.events.collection import Array
from hitweave.events.schema import CDC
from hitweave.kernel import Record, inline, kernel
from hitweave.simulation.records import blank_hits, start_hit
from hitweave.simulation.response import Response

_GRID = 0.02  # mm between the columns of a drift table
_CHIP, _BOARD_LAYERS, _BOARD_WIRES = 8, 3, 16
_FULL_SCALE = 8000
_TYPICAL_ADC = 55.0
_SILENT, _CROSS_TALK = -1, -2


class Chamber(NamedTuple):
    """A detector's wires and calibration, as the kernel reads them."""

    layers: Array
    alive: Array  # by wire
    relation: Array  # by layer: its row in the next two tables
    drift_time: Array
    resolution: Array
    tdc_zero: float  # with the calibration's time offset
    tdc_ns: float
    wire_speed: float


def chamber_of(detector: Detector) -> Chamber:
    layers, calibration, readout = detector.wire_layers, detector.calibration, detector.readout
    alive = np.ones(len(detector.wires), bool)
    for layer, wire in calibration.dead_wires:
        if layer < len(layers) and wire < layers["n_wires"][layer]:
            alive[layers["first_wire"][layer] + wire] = False
    grid = np.arange(0, max(drift.distance[-1] for drift in calibration.drift) + 2 * _GRID, _GRID)
    return Chamber(
        layers,
        alive,
        calibration.relation_of(np.arange(len(layers))),
        np.array([np.interp(grid, drift.distance, drift.time) for drift in calibration.drift]),
        np.array([np.interp(grid, d.distance, d.resolution) for d in calibration.drift]),
        readout.tdc_zero - calibration.time_offset / readout.tdc_ns,
        readout.tdc_ns,
        readout.wire_speed,
    )


@kernel
def wire_hits(rng: Generator, deposits: Array, chamber: Chamber, response: Response) -> Array:
    """Hits in order of wire. The earliest deposit gives the time and the truth; charges add up."""
    layers, n_wires = chamber.layers, len(chamber.alive)
    source = np.full(n_wires, _SILENT, np.int32)
    time, charge = np.empty(n_wires), np.empty(n_wires)
    alive = _without_boards(rng, chamber, response.dead_boards)
    for i in range(len(deposits)):
        deposit = deposits[i]
        layer = layers[deposit.layer]
        wire = layer.first_wire + deposit.element
        arrival = deposit.time + (deposit.z - layer.z_backward) / chamber.wire_speed
        arrival += _drift_time(rng, deposit, chamber, response) + response.time_shift
        end = response.inner_window_end if layer.superlayer == 0 else response.window_end
        if not alive[wire] or not response.window_start <= arrival <= end:
            continue
        if source[wire] == _SILENT:
            time[wire], charge[wire] = math.inf, 0.0
        charge[wire] += _charge(rng, deposit, response)
        if arrival < time[wire]:
            source[wire], time[wire] = i, arrival

    n = 0
    for layer in layers:
        for chip in range(layer.first_wire, layer.first_wire + layer.n_wires, _CHIP):
            stop = min(chip + _CHIP, layer.first_wire + layer.n_wires)
            loudest = -1
            for wire in range(chip, stop):
                if source[wire] == _SILENT:
                    continue
                charge[wire] = _TYPICAL_ADC * (charge[wire] / _TYPICAL_ADC) ** response.adc_power
                if charge[wire] < response.adc_threshold or rng.random() > response.wire_efficiency:
                    source[wire] = _SILENT
                    continue
                n += 1
                if loudest < 0 or charge[wire] > charge[loudest]:
                    loudest = wire
            if loudest < 0:
                continue
            chance = _cross_talk_chance(charge[loudest]) * response.cross_talk
            for wire in range(chip, stop):
                if chance > 0 and source[wire] == _SILENT and alive[wire] and rng.random() < chance:
                    source[wire], time[wire] = (
                        _CROSS_TALK,
                        time[loudest] + 4 + 4 * rng.standard_normal(),
                    )
                    charge[wire] = 2 + (response.cross_talk_adc - 2) * rng.random()
                    n += 1

    hits, n = blank_hits(n), 0
    for index in range(len(layers)):
        for number in range(layers[index].n_wires):
            wire = layers[index].first_wire + number
            if source[wire] == _SILENT:
                continue
            hit = hits[n]
            n += 1
            if source[wire] >= 0:
                start_hit(hit, deposits[source[wire]])
            hit.subdetector, hit.layer, hit.wire = CDC, index, number
            hit.tdc = round(chamber.tdc_zero - time[wire] / chamber.tdc_ns)
            hit.adc = round(min(charge[wire], _FULL_SCALE))
            width = 1.86 * math.log(max(hit.adc, 1) / 4.55) + 1.07 * rng.standard_normal()
            hit.tot = max(round(width * response.tot_scale), 1)
    return hits


@kernel
def _without_boards(rng: Generator, chamber: Chamber, mean: float) -> Array:
    """Which wires are alive, after some more boards have failed."""
    layers, alive = chamber.layers, chamber.alive.copy()
    clock = rng.standard_exponential()
    while clock < mean and len(layers) > 0:
        clock += rng.standard_exponential()
        first, azimuth = int(rng.random() * len(layers)), rng.random()
        first -= layers[first].layer_in_superlayer % _BOARD_LAYERS
        for layer in layers[first : first + _BOARD_LAYERS]:
            start = int(azimuth * layer.n_wires) // _BOARD_WIRES * _BOARD_WIRES
            for wire in range(start, min(start + _BOARD_WIRES, layer.n_wires)):
                alive[layer.first_wire + wire] = False
    return alive


@inline
def _look_up(table: Array, row: int, distance: float) -> float:
    column = min(distance / _GRID, table.shape[1] - 1.001)
    low = int(column)
    return table[row, low] + (column - low) * (table[row, low + 1] - table[row, low])


@inline
def _drift_time(rng: Generator, deposit: Record, chamber: Chamber, response: Response) -> float:
    """Smear the distance, then turn it into a time."""
    row = chamber.relation[deposit.layer]
    distance = deposit.distance if response.gaussian_drift else deposit.distance_in_cell
    sigma = _look_up(chamber.resolution, row, distance) * response.resolution_scale
    distance += sigma * rng.standard_normal()
    time = _look_up(chamber.drift_time, row, abs(distance))
    if response.gaussian_drift and distance < 0:
        time = 2 * chamber.drift_time[row, 0] - time
    edge = min(2 * abs(distance) / chamber.layers[deposit.layer].cell_width, 1.0)
    return time * response.drift_scale * (1 + response.edge_slowing * edge**4)


@inline
def _charge(rng: Generator, deposit: Record, response: Response) -> float:
    """A log-normal core, and Landau's tail: the hardest collision, which falls as 1/T**2."""
    mean = response.gain * deposit.path * deposit.ionisation
    core = math.exp(response.adc_spread * rng.standard_normal())
    tail = 0.2 * response.adc_spread / (rng.random() + 1e-4)
    return mean * core * (0.85 + tail)


@inline
def _cross_talk_chance(adc: float) -> float:
    """For each other channel of the chip."""
    return 0.28 if adc > 600 else 0.0
