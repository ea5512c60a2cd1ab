"""Beam background: soft electrons, transported once for a detector and overlaid on every event.

Photons from the beams knock electrons of a few MeV out of the material. These spiral along the
field, so they leave blobs on axial wires, arcs on stereo wires and rows of clusters on strips.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from hitweave.detectors.detector import Detector
from hitweave.events.collection import Array
from hitweave.events.records import joined, with_room
from hitweave.jit.kernel import kernel
from hitweave.physics.units import ELECTRON_MASS
from hitweave.simulation.cells import cell_deposits
from hitweave.simulation.processes import WIRE_PROCESSES
from hitweave.simulation.records import DEPOSIT, PARTICLE, ZERO
from hitweave.simulation.response import Response
from hitweave.simulation.sensors import sensor_deposits
from hitweave.simulation.species import ELECTRON
from hitweave.simulation.transport import transport, wire_world

# Three sources: MeV electrons in the chamber, softer ones there, and electrons in the silicon.
_POOL = 2048  # electrons from each
_RATES = np.array([56.0, 135.0, 5.8])  # in an event at level 1
_TIMES = np.array([[-200.0, 550.0], [-250.0, 600.0], [-60.0, 60.0]])  # ns


# So soft an electron is often stopped by a single wire, which a thicker gas stands in for.
_WIRE_STRIKES = 3.0


class Pool(NamedTuple):
    """Deposits by electron: those of number `i` are rows `offsets[i]:offsets[i + 1]`."""

    cells: Array
    cell_offsets: Array
    sensors: Array
    sensor_offsets: Array
    n_wires: Array
    symmetry: int  # the chamber looks the same after one turn in this many


def pool_of(detector: Detector) -> Pool:
    rng, layers = np.random.default_rng(0), detector.wire_layers
    electrons = joined(
        [
            _in_chamber(rng, layers, rng.lognormal(math.log(2.0e-3), 0.9, _POOL)),
            _in_chamber(rng, layers, rng.lognormal(math.log(0.3e-3), 0.7, _POOL)),
            _in_silicon(rng, detector.sensors, 0.003 + rng.lognormal(math.log(7e-3), 0.9, _POOL)),
        ]
    )
    electrons["particle_id"] = np.arange(len(electrons))
    gas = detector.gas.copy()
    gas["radiation_lengths"] *= _WIRE_STRIKES
    gas["electrons"] *= _WIRE_STRIKES
    world, processes = wire_world(detector)._replace(gas=gas), WIRE_PROCESSES._replace(hard=False)
    cells, sensors = [], []
    for batch in np.split(electrons, len(electrons) // 64):  # all their steps would take 200 MB
        _, steps = transport(rng, batch, world, processes)
        cells.append(cell_deposits(steps, layers, detector.wires).copy())
        sensors.append(_split(rng, sensor_deposits(steps, detector.sensors), detector.sensors))
    n_wires = layers["n_wires"].copy()
    return Pool(*_indexed(cells), *_indexed(sensors), n_wires, max(math.gcd(*n_wires), 1))


def _split(rng: Generator, deposits: Array, sensors: Array) -> Array:
    """A grazing electron often leaves a second, faint cluster a few strips along u."""
    grazing = deposits["path"] > 2 * sensors["thickness"][deposits["element"]]
    copies = 1 + (grazing & (rng.random(len(deposits)) < 0.5))
    deposits, faint = np.repeat(deposits, copies), np.cumsum(copies)[copies > 1] - 1
    shift = rng.uniform(0.2, 0.6, len(faint)) * sensors["u"][deposits["element"][faint]].T
    for axis, step in zip("xyz", shift, strict=True):
        deposits[axis][faint] += step
    deposits["path"][faint] *= rng.uniform(0.05, 0.3, len(faint))
    return deposits


def _indexed(parts: list[Array]) -> tuple[Array, Array]:
    deposits = joined(parts)
    offsets = np.searchsorted(deposits["particle_id"], np.arange(len(_RATES) * _POOL + 1))
    deposits["particle_id"] = 0
    return deposits, offsets


def _electrons(rng: Generator, vertices: Array, momentum: Array) -> Array:
    electrons = np.zeros(_POOL, PARTICLE)
    electrons["pdg"], electrons["charge"], electrons["mass"] = ELECTRON, -1, ELECTRON_MASS
    direction = rng.standard_normal((3, _POOL)) * [[1.0], [1.0], [0.6]]
    electrons["px"], electrons["py"], electrons["pz"] = (
        momentum * direction / np.linalg.norm(direction, axis=0)
    )
    electrons["vx"], electrons["vy"], electrons["vz"] = vertices
    return electrons


def _in_chamber(rng: Generator, layers: Array, momentum: Array) -> Array:
    if len(layers) == 0:
        return np.zeros(_POOL, PARTICLE)  # at rest, so they leave nothing
    weight = np.sqrt(layers["cell_height"])
    layer = rng.choice(layers, _POOL, p=weight / weight.sum())
    r = layer["radius"] + layer["cell_height"] * rng.uniform(-0.5, 0.5, _POOL)
    phi, z = rng.uniform(0, 2 * np.pi, _POOL), rng.uniform(layer["z_backward"], layer["z_forward"])
    return _electrons(rng, np.array([r * np.cos(phi), r * np.sin(phi), z]), momentum)


def _in_silicon(rng: Generator, sensors: Array, momentum: Array) -> Array:
    if len(sensors) == 0:
        return np.zeros(_POOL, PARTICLE)
    weight = 1 / np.maximum(np.hypot(*sensors["centre"].T[:2]), 55)
    sensor = rng.choice(sensors, _POOL, p=weight / weight.sum())
    u, v, w = rng.uniform(-0.5, 0.5, (3, _POOL))
    vertices = sensor["centre"].T + u * sensor["width"] * sensor["u"].T
    vertices += v * sensor["length"] * sensor["v"].T + 4 * w * sensor["normal"].T
    return _electrons(rng, vertices, momentum)


def overlay(rng: Generator, pool: Pool, level: float, response: Response) -> tuple[Array, Array]:
    """One event's background deposits in cells and in sensors."""
    soft = response.soft_background
    level *= rng.gamma(50, 0.02)  # the beams' state, which all sub-detectors share
    silicon = response.sensor_background * level**0.8  # three times as much at the high level
    counts = rng.poisson(_RATES * (level * (1 - soft), level * soft, silicon))
    return _draw(rng, pool, counts)


@kernel
def _draw(rng: Generator, pool: Pool, counts: Array) -> tuple[Array, Array]:
    cells, sensors = np.empty(1024, DEPOSIT), np.empty(256, DEPOSIT)
    n_cells = n_sensors = ZERO
    for source in range(len(counts)):
        for _ in range(counts[source]):
            i = source * _POOL + int(rng.random() * _POOL)
            time = _TIMES[source, 0] + rng.random() * (_TIMES[source, 1] - _TIMES[source, 0])
            crossed = pool.sensors[pool.sensor_offsets[i] : pool.sensor_offsets[i + 1]]
            sensors = with_room(sensors, n_sensors, len(crossed))
            for deposit in crossed:
                sensors[n_sensors] = deposit
                sensors[n_sensors].time += time
                n_sensors += 1
            # Turning multiplies the pool, but the silicon does not share the chamber's symmetry.
            turns = 0 if len(crossed) else int(rng.random() * pool.symmetry)
            passed = pool.cells[pool.cell_offsets[i] : pool.cell_offsets[i + 1]]
            cells = with_room(cells, n_cells, len(passed))
            for deposit in passed:
                n_wires = pool.n_wires[deposit.layer]
                cells[n_cells] = deposit
                cells[n_cells].time += time
                cells[n_cells].element = (
                    deposit.element + turns * n_wires // pool.symmetry
                ) % n_wires
                n_cells += 1
    return cells[:n_cells], sensors[:n_sensors]
