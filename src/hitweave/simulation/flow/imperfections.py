"""What a real calorimeter has and an ideal one lacks: cracks, dead and noisy cells, background."""

import math
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from hitweave.detectors.calorimeter import Calorimeter
from hitweave.events.collection import Array, Collection
from hitweave.events.flow import ECAL, HCAL, OTHER
from hitweave.jit.kernel import kernel
from hitweave.physics.units import ELECTRON_MASS
from hitweave.simulation.flow.blocks import cell_key, search
from hitweave.simulation.flow.showers import SPOT
from hitweave.simulation.hadrons import TRACED


class Imperfections(NamedTuple):
    crack: float = 0.0  # mm without sensors, between a barrel's modules
    dead: float = 0.0  # the share of the cells, in patches
    miscalibration: float = 0.0  # the relative spread of the cells' gains
    noise: float = 0.0  # the mean number of cells that pass their threshold by themselves
    beam_background: float = 0.0  # the mean number of its electrons, positrons and photons


_WORST = Imperfections(8.0, 0.05, 0.1, 200.0, 60.0)
_AFFECTED = 0.15  # the share of the varied events that have each
_MODULES = 5  # along a barrel
_PATCH, _PATCHES = 0.02, 65_537  # radians; a prime number of draws, which distant patches share
_NOISE_TAIL, _LATEST = 0.15, 10.0  # of a threshold, above it; ns
_BACKGROUND_PT, _BACKGROUND_ETA, _BACKGROUND_TIME = (0.01, 0.008), 3.2, 4.0  # least, mean; ns


def varied_imperfections(rng: Generator) -> Imperfections:
    affected = rng.random(len(_WORST)) < _AFFECTED
    return Imperfections(*(affected * rng.uniform(0, _WORST)).tolist())


def beam_background(rng: Generator, mean: float) -> Array:
    """Like incoherent pairs and their photons: very soft, and even in pseudorapidity."""
    rows = np.zeros(n := rng.poisson(mean), TRACED)
    pt, phi = _BACKGROUND_PT[0] + rng.exponential(_BACKGROUND_PT[1], n), rng.uniform(0, math.tau, n)
    rows["px"], rows["py"] = pt * np.cos(phi), pt * np.sin(phi)
    rows["pz"] = pt * np.sinh(rng.uniform(-_BACKGROUND_ETA, _BACKGROUND_ETA, n))
    rows["charge"] = charge = rng.integers(-1, 2, n)
    rows["pdg"], rows["mass"] = np.where(charge, -11 * charge, 22), ELECTRON_MASS * np.abs(charge)
    rows["time"] = rng.uniform(0, _BACKGROUND_TIME, n)
    return rows


@kernel
def noise_spots(rng: Generator, blocks: Array, n: int, threshold: float) -> Array:
    """In `n` random cells of the ECAL and the HCAL, each with no particle."""
    spots, k = np.zeros(n, SPOT), 0
    while k < n:
        block = blocks[int(rng.random() * len(blocks))]
        radius = block.h_low + rng.random() * (block.h_high - block.h_low)
        z, phi = block.z_low + rng.random() * (block.z_high - block.z_low), math.tau * rng.random()
        at = (radius * math.cos(phi), radius * math.sin(phi), math.copysign(z, rng.random() - 0.5))
        place = search(blocks, at)[0]
        if place[0] < 0 or blocks[place[0]].subdetector == OTHER:
            continue
        block, spot, k = blocks[place[0]], spots[k], k + 1
        spot.key, spot.particle, spot.delay = cell_key(block, place, at), -1, _LATEST * rng.random()
        spot.energy = threshold * block.threshold * (1 + _NOISE_TAIL * rng.standard_exponential())
    return spots


def read_out(
    rng: Generator, cells: Array, links: Array, faults: Imperfections, calorimeter: Calorimeter
) -> tuple[Array, Array]:
    """The cells that are neither dead nor in a crack, with their gains, and their links."""
    kept = ~is_dead(rng, cells, faults.dead) & ~in_crack(cells, calorimeter, faults.crack)
    links, cells = links[kept[links["cell_id"]] & (links["particle"] >= 0)], cells[kept]
    cells["energy"] *= np.exp(rng.normal(0, faults.miscalibration, len(cells)))
    return cells, links


def is_dead(rng: Generator, cells: Array | Collection, share: Array | float) -> Array:
    """Half of the time a patch is one layer deep, and otherwise it goes through its section."""
    x, y, z = (cells[axis] for axis in "xyz")
    ring, sector = (np.arctan2(*pair) // _PATCH for pair in ((np.hypot(x, y), z), (y, x)))
    depth = cells["subdetector"] + 3 * cells["readout_layer"] * rng.integers(2)
    patch = (ring + 163 * sector + 51_001 * depth).astype(np.int64) % _PATCHES
    return np.asarray(rng.random(_PATCHES)[patch] < share)


def in_crack(cells: Array, calorimeter: Calorimeter, width: float) -> Array:
    """Cracks lie where a barrel's sides meet, and between its modules along z."""
    found, radius = np.zeros(len(cells), bool), np.hypot(cells["x"], cells["y"])
    phi, z = np.arctan2(cells["y"], cells["x"]), np.abs(cells["z"])
    for part, section in ((ECAL, calorimeter.ecal), (HCAL, calorimeter.hcal)):
        apart = _from_edge(z, 2 * section.half_length / _MODULES)
        if section.sides:
            apart = np.minimum(apart, radius * _from_edge(phi, math.tau / section.sides))
        found |= (cells["subdetector"] == part) & (z < section.half_length) & (apart < width / 2)
    return found


def _from_edge(place: Array, pitch: float) -> Array:
    """One module is centred on 0."""
    return np.asarray(np.abs(place % pitch - pitch / 2))
