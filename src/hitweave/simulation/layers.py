"""Layers of space points: where a step meets one, and the hits and noise that they give."""

import math
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from hitweave.detectors.layers import (
    BARREL,
    DISC,
    PLANE,
    axes_at,
    height_and_t,
    nearest_layer,
    s_of,
)
from hitweave.events.collection import Array
from hitweave.events.records import joined
from hitweave.events.schema import POINT, POINT_MEASUREMENTS, WIRE
from hitweave.jit.kernel import Record, inline, inner, kernel
from hitweave.physics.vectors import Vector, dot, moved, scaled, vector
from hitweave.simulation.records import TRUTH_COLUMNS, along, time_after

POINT_HIT = np.dtype(
    [*POINT_MEASUREMENTS.items(), ("particle_id", "i8"), *[(k, "f8") for k in TRUTH_COLUMNS]],
    align=True,
)
_PAST = 1e-4  # mm: a step ends just beyond a layer, so that the next one does not meet it again
_THIRD = 0.4  # the chance of a third hit after a second, as a share of `overlap`


class Noise(NamedTuple):
    ratio: float  # to the hits of particles
    weights: Array  # each layer's part of the noise that does not follow the signal
    following: float  # the part that does


@inline
def _height(layer: Record, position: Vector) -> float:
    return height_and_t(layer, position[0], position[1], position[2])[0]


@inline
def facing(layer: Record, position: Vector, direction: Vector) -> float:
    """The cosine to the layer's normal. A curved sheet is never grazed for long."""
    cosine = dot(axes_at(layer, position[0], position[1])[2], direction)
    return math.copysign(max(abs(cosine), 0.02), cosine)


@inline
def _within(layer: Record, position: Vector) -> bool:
    x, y, z = position
    if not layer.t_low <= height_and_t(layer, x, y, z)[1] <= layer.t_high:
        return False
    return layer.kind != PLANE or layer.s_low <= s_of(layer, x, y, z) <= layer.s_high


@inline
def is_on(layer: Record, position: Vector) -> bool:
    return abs(_height(layer, position)) < 0.1 and _within(layer, position)


@inner
def end_at_layer(step: Record, layers: Array) -> int:
    """Cut a step just beyond the middle of the first layer that it meets; give that row, or -1."""
    start, end = (step.x, step.y, step.z), along(step, step.length)[0]
    first, nearest, side = -1, 2.0, 1.0
    for row in range(len(layers)):
        before, after = _height(layers[row], start), _height(layers[row], end)
        if (before < 0) != (after < 0):
            fraction = before / (before - after)
            there = moved(start, moved(end, start, -1.0), fraction)
            if fraction < nearest and _within(layers[row], there):
                first, nearest, side = row, fraction, -1.0 if after < 0 else 1.0
    if first >= 0:
        layer = layers[first]
        path = min(_path_to(step, layer, nearest * step.length, side * _PAST), step.length)
        if path > 0 and side * _height(layer, along(step, path)[0]) > 0:
            step.length = path
    return first


@inner
def _path_to(step: Record, layer: Record, path: float, height: float) -> float:
    for _ in range(3):
        position, direction = along(step, path)
        path += (height - _height(layer, position)) / facing(layer, position, direction)
    return path


def layer_hits(rng: Generator, steps: Array, layers: Array, tilts: Array, noise: Noise) -> Array:
    """Hits from steps that end on layers, with noise. Each has the `layer` that it was made on."""
    signal = _signal(rng, steps, layers, tilts)
    busy = np.bincount(signal["layer"], minlength=len(layers))
    rates = noise.following * busy + (1 - noise.following) * len(signal) * noise.weights
    counts = rng.poisson(rates * noise.ratio)
    background = _noise(rng, layers, counts)
    background["layer"] = np.repeat(np.arange(len(layers)), counts)
    for name in TRUTH_COLUMNS:
        background[name] = np.nan
    return joined([signal, background])


@kernel
def _signal(rng: Generator, steps: Array, layers: Array, tilts: Array) -> Array:
    hits, n = np.empty(3 * len(steps), POINT_HIT), 0
    for step in steps:
        layer = layers[step.layer]
        if rng.random() >= layer.efficiency:
            continue
        count = 1
        if rng.random() < layer.overlap:
            count = 3 if rng.random() < _THIRD * layer.overlap else 2
        for k in range(count):  # modules that overlap lie at different depths
            height = layer.half_depth * (2 * (k + 0.1 + 0.8 * rng.random()) / count - 1)
            path = _path_to(step, layer, step.length, height)
            if not abs(_height(layer, along(step, path)[0]) - height) < 0.01:
                path = step.length  # the track turns round within the layer
            _measure(rng, hits[n], step, path, layer, tilts[step.layer])
            n += 1
    return hits[:n]


@inner
def _measure(
    rng: Generator, hit: Record, step: Record, path: float, layer: Record, tilt: float
) -> None:
    position, direction = along(step, path)
    hit.layer, hit.particle_id, hit.true_time = step.layer, step.particle_id, time_after(step, path)
    hit.true_x, hit.true_y, hit.true_z = position
    hit.true_px, hit.true_py, hit.true_pz = scaled(direction, step.momentum)
    u, v, normal = axes_at(layer, position[0], position[1])
    position = moved(position, u, layer.sigma_u * rng.standard_normal())
    hit.x, hit.y, hit.z = moved(position, v, layer.sigma_v * rng.standard_normal())
    across, through = dot(direction, u), dot(direction, normal)
    across, through = across - tilt * through, through + tilt * across
    through = max(abs(through), 0.01)
    _set_sizes(rng, hit, layer, across / through, dot(direction, v) / through)


@inner
def _set_sizes(rng: Generator, hit: Record, layer: Record, slope_u: float, slope_v: float) -> None:
    """The cells that a track touches between a sensor's two faces."""
    hit.size_u = hit.size_v = -1
    if layer.thickness > 0 and layer.pitch_u > 0:
        hit.size_u = 1 + int(rng.random() + abs(slope_u) * layer.thickness / layer.pitch_u)
    if layer.thickness > 0 and layer.pitch_v > 0:
        hit.size_v = 1 + int(rng.random() + abs(slope_v) * layer.thickness / layer.pitch_v)


@kernel
def _noise(rng: Generator, layers: Array, counts: Array) -> Array:
    """Even in area, with the clusters of tracks from any direction."""
    hits, n = np.zeros(counts.sum(), POINT_HIT), 0
    for row in range(len(layers)):
        layer = layers[row]
        for _ in range(counts[row]):
            hit = hits[n]
            n += 1
            height = layer.half_depth * (2 * rng.random() - 1)
            hit.x, hit.y, hit.z = point_on(layer, rng.random(), rng.random(), height)
            slope_u = 0.5 if layer.kind == BARREL else 0.27
            slope_v = 2.0 if layer.kind == BARREL else 0.4
            slope_u, slope_v = slope_u * rng.standard_normal(), slope_v * rng.standard_normal()
            _set_sizes(rng, hit, layer, slope_u, slope_v)
    return hits


@inner
def point_on(layer: Record, s_share: float, t_share: float, height: float) -> Vector:
    """The point with these shares of a layer's area below it in s and in t."""
    s = layer.s_low + s_share * (layer.s_high - layer.s_low)
    t = layer.t_low + t_share * (layer.t_high - layer.t_low)
    if layer.kind == BARREL:
        return (layer.radius + height) * math.cos(s), (layer.radius + height) * math.sin(s), t
    if layer.kind == DISC:
        radius = math.sqrt(layer.t_low**2 + t_share * (layer.t_high**2 - layer.t_low**2))
        s, t = radius * math.cos(s), radius * math.sin(s)
    point = moved(moved(vector(layer.centre), vector(layer.u), s), vector(layer.v), t)
    return moved(point, vector(layer.normal), height)


def as_read(hits: Array, layers: Array) -> Array:
    """With the layers that a reader would find, in an order that tells nothing of truth."""
    hits["subdetector"] = POINT
    x, y, z = (hits[axis].copy() for axis in "xyz")
    hits["layer"] = nearest_layer(layers, x, y, z)
    if "kind" in (hits.dtype.names or ()):
        hits["layer"][hits["kind"] == WIRE] = -1
    return hits.take(np.lexsort((x, hits["layer"])))
