"""From spots to calorimeter cells, and the energy and readout's names of tracker hits."""

import math

import numpy as np
from numpy.random import Generator

from hitweave.detectors.layers import BARREL, height_and_t
from hitweave.events.collection import Array
from hitweave.events.flow import CELLS, DEPOSIT, ECAL, HCAL, RAW_TRUTH
from hitweave.jit.kernel import kernel
from hitweave.physics.units import LIGHT_SPEED
from hitweave.physics.vectors import norm, scaled
from hitweave.simulation.flow.blocks import cell_of
from hitweave.simulation.flow.conditions import Conditions
from hitweave.simulation.flow.showers import landau
from hitweave.simulation.layers import facing

CELL = np.dtype(list(CELLS.items()), align=True)
CELL_LINK = np.dtype(list(RAW_TRUTH["cell_links"].items()))
HIT_DEPOSIT = np.dtype(list(DEPOSIT.items()))
_LATENCY = 0.1  # ns that CLD's cells add to the delay
_VERTEX, _INNER = 120.0, 0.42  # where these trackers end: in mm, and in radii of the calorimeter
_DOUBLE = 0.5  # with a greater `overlap`, a layer stands for two of the readout's
_SILICON = (0.0, 12e-6, 12e-6, 25e-6, 44e-6, 25e-6, 25e-6)  # GeV from a mip, by system


@kernel
def cells_from(
    spots: Array, order: Array, blocks: Array, conditions: Conditions
) -> tuple[Array, Array]:
    """The cells above threshold, and each particle's share. `order` sorts the spots by key."""
    cells, links = np.empty(len(spots), CELL), np.empty(len(spots), CELL_LINK)
    n = n_links = i = 0
    while i < len(order):
        key, first, energy, delay = spots[order[i]].key, n_links, 0.0, math.inf
        while i < len(order) and spots[order[i]].key == key:
            spot, k = spots[order[i]], first
            while k < n_links and links[k].particle != spot.particle:
                k += 1
            if k == n_links:
                links[k].cell_id, links[k].particle, links[k].weight = n, spot.particle, 0.0
                n_links += 1
            links[k].weight += spot.energy
            energy, delay, i = energy + spot.energy, min(delay, spot.delay), i + 1
        row, end, layer, centre = cell_of(blocks, key)
        block = blocks[row]
        if energy < block.threshold * conditions.threshold:
            n_links = first
            continue
        for k in range(first, n_links):
            links[k].weight /= energy
        if block.subdetector in (ECAL, HCAL):
            energy *= conditions.ecal_scale if block.subdetector == ECAL else conditions.hcal_scale
        cell = cells[n]
        cell.cell_id, cell.cluster_id, cell.subdetector = n, -1, block.subdetector
        cell.x, cell.y, cell.z = centre
        cell.energy, cell.time, cell.type = energy, delay + _LATENCY, block.type + 10000 * layer
        cell.system, cell.side, cell.readout_layer = block.system, end, layer
        n += 1
    return cells[:n], links[:n_links]


def readout_names(layers: Array, calorimeter_radius: float) -> Array:
    """Each layer's system, side and number, as in CLD's vertex, inner and outer trackers."""
    barrel, z = layers["kind"] == BARREL, layers["centre"][:, 2]
    reach = np.where(barrel, layers["radius"], layers["t_high"])
    system = 1 + 2 * np.searchsorted([_VERTEX, _INNER * calorimeter_radius], reach) + ~barrel
    side, place = np.where(barrel, 0, np.sign(z)), np.where(barrel, reach, np.abs(z))
    double = layers["overlap"] > _DOUBLE
    before = (system == system[:, None]) & (side == side[:, None]) & (place < place[:, None])
    return np.column_stack([system, side, before @ (1 + double)]).astype(np.int64)


@kernel
def hit_deposits(
    rng: Generator, hits: Array, particles: Array, layers: Array, names: Array
) -> Array:
    deposits = np.zeros(len(hits), HIT_DEPOSIT)
    for i in range(len(hits)):
        hit, deposit = hits[i], deposits[i]
        layer, at = layers[hit.layer], (hit.x, hit.y, hit.z)
        deposit.system, deposit.side, deposit.readout_layer = names[hit.layer]
        if layer.overlap > _DOUBLE:
            deposit.readout_layer += height_and_t(layer, hit.x, hit.y, hit.z)[0] > 0
        if hit.particle_id:
            momentum = (hit.true_px, hit.true_py, hit.true_pz)
            per_beta2 = 1 + (particles[hit.particle_id - 1].mass / norm(momentum)) ** 2
            cosine = abs(facing(layer, at, scaled(momentum, 1 / norm(momentum))))
            mips, deposit.time = min(per_beta2**0.85, 20.0) / max(cosine, 0.1), hit.true_time
        else:  # soft electrons, and what the calorimeter throws back
            mips = 1 + rng.standard_exponential()
            deposit.time = norm(at) / LIGHT_SPEED + 8 * rng.standard_exponential()
        deposit.energy = _SILICON[deposit.system] * mips * landau(rng)
    return deposits
