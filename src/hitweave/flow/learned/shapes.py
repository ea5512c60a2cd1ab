"""What the cells of a cluster say beyond its sums: where it starts, and how dense its core is."""

import math

import numpy as np

from hitweave.detectors.detector import Detector
from hitweave.detectors.requirements import calorimeter_of
from hitweave.events.collection import Array
from hitweave.events.events import Events
from hitweave.flow.clustering import calibrated_energy
from hitweave.flow.learned.outlines import cluster_outlines, cluster_times
from hitweave.flow.surfaces import depth_of
from hitweave.formats.rows import find_rows
from hitweave.jit.kernel import kernel

SHAPES = ("start", "end", "radius", "core", "halo", "front", "hottest", "slope")
_CORE, _HALO, _FRONT = 12.0, 40.0, 40.0  # mm: from the line through the centroid; from the face


def shower_shapes(events: Events, detector: Detector) -> dict[str, Array]:
    """For every cluster: each of `SHAPES`, its times and its outline."""
    cells, clusters = events.flow["cells"], events.flow["clusters"]
    cells = cells.with_columns(energy=calibrated_energy(cells, detector))
    owner = find_rows(cells.group, cells["cluster_id"], clusters.group, clusters["cluster_id"])
    places, centres = (np.stack([rows[k] for k in "xyz"], axis=1) for rows in (cells, clusters))
    depth = depth_of(cells["x"], cells["y"], cells["z"], calorimeter_of(detector).ecal)
    start, end, hottest, total, *sums = _sums(owner, places, cells["energy"], depth, centres)
    radius, core, halo, front, *moments = np.array(sums) / total.clip(min=1e-12)
    return {
        "outline": cluster_outlines(cells, owner, depth, centres),
        **cluster_times(cells, owner, clusters),
        "start": np.log(start.clip(0, 2000) / 30 + 0.1),
        "end": np.log(end.clip(0, 3000) / 150 + 0.1),
        "radius": 1.5 * np.log(radius / 20 + 0.1),
        "core": 3 * core - 1,
        "halo": 3 * halo - 1,
        "front": 3 * front - 1,
        "hottest": 0.7 * np.log(hottest / total.clip(min=1e-12) / 0.1 + 0.01),
        "slope": 2 * np.tanh(np.linalg.norm(moments[1:], axis=0) / (moments[0] + 25)),
    }


@kernel
def _sums(owner: Array, places: Array, energy: Array, depth: Array, centres: Array) -> Array:
    sums = np.zeros((12, len(centres)))
    sums[0] = np.inf
    for i in range(len(owner)):
        k, e = owner[i], max(energy[i], 0.0)
        if k < 0:
            continue
        x, y, z = centres[k, 0], centres[k, 1], centres[k, 2]
        dx, dy, dz = places[i, 0] - x, places[i, 1] - y, places[i, 2] - z
        distance = max(math.sqrt(x * x + y * y + z * z), 1.0)
        along = (dx * x + dy * y + dz * z) / distance
        dx, dy, dz = dx - along * x / distance, dy - along * y / distance, dz - along * z / distance
        across = math.sqrt(dx * dx + dy * dy + dz * dz)
        sums[0, k], sums[1, k] = min(sums[0, k], depth[i]), max(sums[1, k], depth[i])
        sums[2, k] = max(sums[2, k], e)
        terms = (1.0, across, 1.0 * (across < _CORE), 1.0 * (across > _HALO))
        more = (1.0 * (depth[i] < _FRONT), along * along, along * dx, along * dy, along * dz)
        for row, term in enumerate(terms + more):
            sums[3 + row, k] += e * term
    return sums
