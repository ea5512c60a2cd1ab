"""Hits on described modules: one wherever a track crosses a module of the layer that it is at."""

import math
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.random import Generator

from hitweave.detectors.layers import nearest_layer
from hitweave.detectors.modules import Modules
from hitweave.events.collection import Array
from hitweave.events.records import joined
from hitweave.jit.kernel import Record, inner, kernel
from hitweave.physics.vectors import cross, dot, moved, scaled, vector
from hitweave.simulation.layers import POINT_HIT
from hitweave.simulation.records import along, time_after

_NEIGHBOURS = 32  # modules to try for a crossing, by the distance of their centres
_FARTHEST = 200.0  # mm along the track from the middle of the layer
_ON_PLANE = 1e-3  # mm


def with_modules(
    rng: Generator, hits: Array, steps: Array, layers: Array, modules: Modules | None
) -> Array:
    """These `layer_hits` with those of particles made anew, on each layer that has modules."""
    if modules is None:
        return hits
    layer_of = nearest_layer(layers, *modules.records["centre"].T.copy())
    steps = steps[np.isin(steps["layer"], layer_of)]
    ranks = np.arange(min(_NEIGHBOURS, len(layer_of))) + 1
    near = _tree(modules).query(_ends(steps), ranks)[1]
    near[layer_of[near] != steps["layer"][:, None]] = -1
    made = _signal(rng, steps, near, modules.records, layers["efficiency"].copy())
    kept = (hits["particle_id"] == 0) | ~np.isin(hits["layer"], layer_of)
    return joined([made, hits[kept]])


@lru_cache(maxsize=2)
def _tree(modules: Modules) -> Any:
    from scipy.spatial import KDTree  # a run without modules starts sooner without it

    return KDTree(modules.records["centre"])


@kernel
def _ends(steps: Array) -> Array:
    ends = np.empty((len(steps), 3))
    for i, step in enumerate(steps):
        ends[i, 0], ends[i, 1], ends[i, 2] = along(step, step.length)[0]
    return ends


@kernel
def _signal(rng: Generator, steps: Array, near: Array, modules: Array, efficiency: Array) -> Array:
    paths = np.full(near.shape, np.nan)
    for i, step in enumerate(steps):
        for k, row in enumerate(near[i]):
            if row >= 0:
                paths[i, k] = _crossing(step, modules[row])
    hits, n = np.zeros(np.isfinite(paths).sum(), POINT_HIT), 0
    for i, step in enumerate(steps):
        for k, row in enumerate(near[i]):
            if math.isfinite(paths[i, k]) and rng.random() < efficiency[step.layer]:
                _measure(rng, hits[n], step, paths[i, k], modules[row])
                n += 1
    return hits[:n]


@inner
def _crossing(step: Record, module: Record) -> float:
    """The path along the step to the module, or NaN if the track passes it by."""
    u, v, centre, path = vector(module.u), vector(module.v), vector(module.centre), step.length
    normal = cross(u, v)
    for _ in range(4):
        position, direction = along(step, path)
        offset = moved(position, centre, -1.0)
        path -= dot(offset, normal) / dot(direction, normal)
    share = 0.5 + 0.5 * dot(offset, v) / module.half_length
    half_width = module.low_half_width + share * (module.high_half_width - module.low_half_width)
    arrives = abs(dot(offset, normal)) < _ON_PLANE and abs(path - step.length) < _FARTHEST
    return path if arrives and 0 <= share <= 1 and abs(dot(offset, u)) <= half_width else np.nan


@inner
def _measure(rng: Generator, hit: Record, step: Record, path: float, module: Record) -> None:
    position, direction = along(step, path)
    hit.layer, hit.particle_id, hit.true_time = step.layer, step.particle_id, time_after(step, path)
    hit.true_x, hit.true_y, hit.true_z = position
    hit.true_px, hit.true_py, hit.true_pz = scaled(direction, step.momentum)
    u, v = vector(module.u), vector(module.v)
    position = moved(position, u, module.pitch_u / math.sqrt(12) * rng.standard_normal())
    position = moved(position, v, module.pitch_v / math.sqrt(12) * rng.standard_normal())
    hit.x, hit.y, hit.z = position
    inside = 2 * module.half_thickness / max(abs(dot(direction, cross(u, v))), 0.01)
    hit.size_u = 1 + int(rng.random() + inside * abs(dot(direction, u)) / module.pitch_u)
    hit.size_v = 1 + int(rng.random() + inside * abs(dot(direction, v)) / module.pitch_v)
