"""The drift chamber's readout: from deposits to one TDC, ADC and TOT for each wire."""

import math
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from hitweave.detectors.detector import Detector
from hitweave.events.collection import Array
from hitweave.events.schema import CDC
from hitweave.jit.kernel import Record, inline, inner, kernel
from hitweave.simulation.records import blank_hits, start_hit
from hitweave.simulation.response import Response

_GRID = 0.02  # mm between the columns of a drift table
_CHIP, _BOARD_LAYERS, _BOARD_WIRES = 8, 3, 16
_FULL_SCALE = 8000
_TYPICAL_ADC = 55.0
_WINDOW_MARGIN = 50.0  # ns after the longest drift, for the flight and the run along the wire
_FREE_PATH = 1.1  # mm between collisions, so a clipped corner may leave no charge

# `deposit` is the row of the earliest one, or -1 for cross-talk.
_PULSE = np.dtype(
    [("deposit", "i8"), ("layer", "i8"), ("wire", "i8"), ("time", "f8"), ("adc", "f8")]
)


class Chamber(NamedTuple):
    """A detector's wires and calibration, as the kernel reads them."""

    layers: Array
    alive: Array  # by wire
    relation: Array  # by layer: its row in the next two tables
    drift_time: Array
    resolution: Array
    window_end: Array  # by layer, in ns
    tdc_zero: float  # with the calibration's time offset
    tdc_ns: float
    wire_speed: float


def chamber_of(detector: Detector) -> Chamber:
    layers, calibration, readout = detector.wire_layers, detector.calibration, detector.readout
    alive = np.ones(len(detector.wires), bool)
    for layer, wire in calibration.dead_wires:
        alive[layers["first_wire"][layer] + wire] = False
    grid = np.arange(0, max(drift.distance[-1] for drift in calibration.drift) + 2 * _GRID, _GRID)
    return Chamber(
        layers,
        alive,
        calibration.relation_of(np.arange(len(layers))),
        np.array([np.interp(grid, drift.distance, drift.time) for drift in calibration.drift]),
        np.array([np.interp(grid, d.distance, d.resolution) for d in calibration.drift]),
        _longest_drift_times(detector) + _WINDOW_MARGIN,
        readout.tdc_zero - calibration.time_offset / readout.tdc_ns,
        readout.tdc_ns,
        readout.wire_speed,
    )


def _longest_drift_times(detector: Detector) -> Array:
    """By layer. They follow the calibration, so a slower gas gets longer windows."""
    calibration, superlayer = detector.calibration, detector.wire_layers["superlayer"]
    distances = dict(zip(np.unique(superlayer), detector.readout.longest_drift, strict=False))
    relations = [calibration.drift[k] for k in calibration.relation_of(np.arange(len(superlayer)))]
    return np.array(
        [
            np.interp(distances.get(own, np.inf), relation.distance, relation.time)
            for own, relation in zip(superlayer, relations, strict=True)
        ]
    )


@kernel
def wire_hits(rng: Generator, deposits: Array, chamber: Chamber, response: Response) -> Array:
    """Hits in order of wire. The earliest pulse gives the time and the truth; charges add up."""
    alive = _without_boards(rng, chamber, response.dead_boards)
    pulses = np.empty(len(deposits) * _CHIP, _PULSE)
    slot = np.full(len(alive), -1, np.int32)  # each wire's row in `pulses`
    n = _collect(rng, deposits, chamber, response, pulses, slot)
    for pulse in pulses[:n]:
        pulse.adc = _TYPICAL_ADC * (pulse.adc / _TYPICAL_ADC) ** response.adc_power
        lost = pulse.adc < response.adc_threshold or rng.random() > response.wire_efficiency
        if lost:
            slot[chamber.layers[pulse.layer].first_wire + pulse.wire], pulse.adc = -1, 0.0
    n = _cross_talk(rng, chamber.layers, response, pulses, n, slot)

    hits, n = blank_hits(n), 0
    for wire in range(len(slot)):
        if slot[wire] < 0 or not alive[wire]:
            continue
        pulse, hit = pulses[slot[wire]], hits[n]
        n += 1
        if pulse.deposit >= 0:
            start_hit(hit, deposits[pulse.deposit])
        hit.subdetector, hit.layer, hit.wire = CDC, pulse.layer, pulse.wire
        hit.tdc = round(chamber.tdc_zero - pulse.time / chamber.tdc_ns)
        hit.adc = round(min(pulse.adc, _FULL_SCALE))
        width = 1.86 * math.log(max(hit.adc, 1) / 4.55) + 1.07 * rng.standard_normal()
        hit.tot = max(round(width * response.tot_scale), 1)
    return hits[:n]


@inner
def _collect(
    rng: Generator,
    deposits: Array,
    chamber: Chamber,
    response: Response,
    pulses: Array,
    slot: Array,
) -> int:
    """Make one pulse on each wire that has a deposit within its time window, and count them."""
    n = 0
    for i in range(len(deposits)):
        deposit = deposits[i]
        layer = chamber.layers[deposit.layer]
        time = deposit.time + (deposit.z - layer.z_backward) / chamber.wire_speed
        time += _drift_time(rng, deposit, chamber, response) + response.time_shift
        end = chamber.window_end[deposit.layer] * response.window_scale
        adc = _charge(rng, deposit, response)
        if adc == 0 or not response.window_start <= time <= end:
            continue
        n = _add_pulse(
            pulses, n, slot, layer.first_wire, (i, deposit.layer, deposit.element, time, adc)
        )
    return n


@inner
def _cross_talk(
    rng: Generator, layers: Array, response: Response, pulses: Array, n: int, slot: Array
) -> int:
    """Let large pulses fire other channels of their chip, a few ns later."""
    for pulse in pulses[:n]:
        if pulse.adc <= response.cross_talk_onset:
            continue
        layer, first = layers[pulse.layer], pulse.wire - pulse.wire % _CHIP
        for wire in range(first, min(first + _CHIP, layer.n_wires)):
            if wire != pulse.wire and rng.random() < response.cross_talk:
                time = pulse.time + 4 + 3 * rng.standard_normal()
                adc = 2 + (response.cross_talk_adc - 2) * rng.random()
                n = _add_pulse(
                    pulses, n, slot, layer.first_wire, (-1, pulse.layer, wire, time, adc)
                )
    return n


@inline
def _add_pulse(
    pulses: Array, n: int, slot: Array, first_wire: int, new: tuple[int, int, int, float, float]
) -> int:
    """Start a wire's pulse or add to it, and return the number of pulses."""
    deposit, layer, wire, time, adc = new
    if slot[first_wire + wire] < 0:
        pulse = pulses[n]
        pulse.layer, pulse.wire, pulse.time, pulse.adc = layer, wire, math.inf, 0.0
        slot[first_wire + wire], n = n, n + 1
    pulse = pulses[slot[first_wire + wire]]
    pulse.adc += adc
    if time < pulse.time:
        pulse.deposit, pulse.time = deposit, time
    return n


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
    path = deposit.path * deposit.ionisation
    if path < 10 * _FREE_PATH and rng.standard_exponential() * _FREE_PATH > path:
        return 0.0
    core = math.exp(response.adc_spread * rng.standard_normal())
    return response.gain * path * core * (0.87 + 0.035 / (rng.random() + 1e-4))
