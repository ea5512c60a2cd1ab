"""What groups of cells look like, and what energy they stand for."""

import math

import numpy as np

from hitweave.events.collection import Array
from hitweave.events.flow import ECAL
from hitweave.flow.calorimeter_scales import Scales
from hitweave.jit.kernel import inner, kernel

# The sums over a group of cells. The squeezed `place` and the others are means, weighted by energy.
SHOWER = np.dtype(
    [
        *[(name, "f8") for name in ("n", "ecal", "hcal", "hadronic", "depth", "start", "width")],
        *[(name, "f8", 3) for name in ("centre", "place", "sigma", "axis")],
    ]
)
# Pandora's scales, from its clusters in CLD's full simulation.
PHOTON_SCALE, HADRON_SCALE = 1.017, 1.11
_DENSE_SHOWER = 25.0  # GeV
_LATEST_START, _DEEPEST, _WIDEST = 6.11, 12.44, 2.666  # radiation lengths, for a photon of 1 GeV


def hadronic_energy(energy: Array, part: Array) -> Array:
    """Software compensation: dense cells of the HCAL are from photons, and need less weight."""
    return energy * np.where(part == ECAL, HADRON_SCALE, 0.2 + 2.15 * np.exp(-energy / 0.2))


def hadron_resolution(energy: Array) -> Array:
    return np.asarray(np.sqrt(0.55**2 * energy + (0.03 * energy) ** 2))


def looks_electromagnetic(showers: Array, scales: Scales) -> Array:
    """Whether showers start early, are narrow, and are too dense for a passing particle."""
    energy, length = showers["ecal"], scales.radiation_length
    return np.asarray(
        (showers["hcal"] < 0.1 * energy)
        & (showers["start"] < _LATEST_START * length)
        & (showers["depth"] < (_DEEPEST + np.log(np.maximum(energy, 0.05))) * length)
        & (showers["width"] < _WIDEST * length)
        & (energy > scales.dense_cell * showers["n"])
    )


@kernel
def summarise(
    label: Array,
    n: int,
    points: Array,
    places: Array,
    depth: Array,
    energy: Array,
    hadronic: Array,
    part: Array,
) -> Array:
    """The `SHOWER` of each label below `n`. Cells labelled -1 are in none."""
    showers, moments = np.zeros(n, SHOWER), np.zeros((n, 3, 3))
    showers["start"][:] = np.inf
    for i in range(len(label)):
        if label[i] < 0:
            continue
        shower, weight = showers[label[i]], energy[i]
        shower.n += 1
        shower.ecal += weight * (part[i] == ECAL)
        shower.hcal += weight * (part[i] != ECAL)
        shower.hadronic += hadronic[i]
        shower.depth += weight * depth[i]
        shower.start = min(shower.start, depth[i])
        for j in range(3):
            shower.centre[j] += weight * points[i, j]
            shower.place[j] += weight * places[i, j]
            for k in range(3):
                moments[label[i], j, k] += weight * points[i, j] * points[i, k]
    for s in range(n):
        _finish(showers[s], moments[s])
    return showers


@inner
def _finish(shower: Array, spread: Array) -> None:
    total, centre = shower["ecal"] + shower["hcal"], shower["centre"]
    shower["depth"] /= total
    # The cells of an energetic shower are dense whatever made them, so it is compensated less.
    plain = 1 / (1 + (_DENSE_SHOWER / total) ** 2)
    shower["hadronic"] += plain * (HADRON_SCALE * total - shower["hadronic"])
    for j in range(3):
        centre[j] /= total
        shower["place"][j] /= total
    squared, across = centre[0] ** 2 + centre[1] ** 2 + centre[2] ** 2, 0.0
    for j in range(3):
        for k in range(3):
            spread[j, k] = spread[j, k] / total - centre[j] * centre[k]
            across += spread[j, k] * ((j == k) - centre[j] * centre[k] / squared)
        shower["sigma"][j] = math.sqrt(max(spread[j, j], 0.0))
    shower["width"] = math.sqrt(max(across, 0.0))
    # Powers of the spread turn the line of sight to the principal axis, pointing outward. The
    # small constant keeps that line for a single cell.
    x, y, z = centre[0], centre[1], centre[2]
    for _ in range(24):
        x, y, z = (
            spread[0, 0] * x + spread[0, 1] * y + spread[0, 2] * z + 0.01 * x,
            spread[1, 0] * x + spread[1, 1] * y + spread[1, 2] * z + 0.01 * y,
            spread[2, 0] * x + spread[2, 1] * y + spread[2, 2] * z + 0.01 * z,
        )
    size = math.sqrt(x * x + y * y + z * z)
    shower["axis"][0], shower["axis"][1], shower["axis"][2] = x / size, y / size, z / size
