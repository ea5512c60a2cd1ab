"""Drift chambers, straws and tubes, and the hits that they record."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from .hits import blank_hits, count_within, first_of_each
from .transport import Array, Paths, advance, dot, transverse, unit, vectors_of

EARLY_SHARE = 0.02  # of hits, in which a delta ray reaches the wire first
DEAD_WIRES = 0.01
DRIFT_SPEED = 0.04  # mm/ns, near the wire


class Wires(NamedTuple):
    centre: Array
    axis: Array
    half_length: Array
    cell_of: Callable[[Array], Array]  # the wire in whose cell each point lies, or -1
    radius: float  # of a tube, or half the size of a cell
    tubes: bool


class Drift(NamedTuple):
    resolution: float  # mm, in the middle of a cell; it is worse near the wire
    efficiency: float
    noise: float = 0.0  # hits for each hit of a particle
    occupancy: float = 0.0  # the share of wires that fire at random besides
    slowing: float = 1.0  # how much longer the drift from `radius` takes than at DRIFT_SPEED


def nearest(places: Array, values: Array) -> Array:
    return np.searchsorted((places[1:] + places[:-1]) / 2, values)


def cylinders(
    rng: Generator, waists: Array, stereo: Array, cell: float, z: tuple[float, float], tube: float
) -> Wires:
    """Nested layers of wires, each with the tangent of its `stereo` angle. `tube` may be 0."""
    counts = (2 * np.pi * waists / cell).astype(int)
    first, phase = np.cumsum(counts) - counts, rng.random(len(counts))
    layer = np.repeat(np.arange(len(counts)), counts)
    outward = np.exp(2j * np.pi * (count_within(layer) + phase[layer]) / counts[layer])
    slope = vectors_of(1j * outward * stereo[layer], 1.0)
    centre = vectors_of(waists[layer] * outward, 0.0) + slope * np.mean(z)

    def cell_of(points: Array) -> Array:
        xy, height = transverse(points), points[:, 2]
        rows = np.flatnonzero((z[0] < height) & (height < z[1]) & (abs(xy) > waists[0] - cell))
        xy, height, cells = xy[rows], height[rows], np.full(len(points), -1)
        radius, own = abs(xy), np.zeros(len(rows), int)
        for step in 2 ** np.arange(len(counts).bit_length())[::-1]:  # a binary search
            trial = np.minimum(own + step, len(counts) - 1)
            beyond = radius > np.hypot(waists[trial], stereo[trial] * height) - cell / 2
            own = np.where(beyond, trial, own)
        at_waist = waists[own] + 1j * stereo[own] * height
        number = np.round(np.angle(xy / at_waist) / (2 * np.pi) * counts[own] - phase[own])
        wire = first[own] + number.astype(int) % counts[own]
        cells[rows] = np.where(abs(radius - abs(at_waist)) < cell / 2, wire, -1)
        return cells

    half_length = np.linalg.norm(slope, axis=1) * (z[1] - z[0]) / 2
    return Wires(centre, unit(slope), half_length, cell_of, tube or cell / 2, tube > 0)


def wheels(planes: Array, radii: tuple[float, float], count: int, tube: float) -> Wires:
    """Planes of radial straws. Each is turned from the last by 3/8 of the straws' spacing."""
    plane, number = np.divmod(np.arange(len(planes) * count), count)
    outward = np.exp(2j * np.pi * (number + 3 / 8 * plane) / count)

    def cell_of(points: Array) -> Array:
        xy, own = transverse(points), nearest(planes, points[:, 2])
        number = np.round(np.angle(xy) / (2 * np.pi) * count - 3 / 8 * own).astype(int) % count
        near = abs(points[:, 2] - planes[own]) < 2 * tube
        return np.where(
            near & (radii[0] < abs(xy)) & (abs(xy) < radii[1]), own * count + number, -1
        )

    centre = vectors_of(np.mean(radii) * outward, planes[plane])
    half_length = np.full(len(plane), (radii[1] - radii[0]) / 2)
    return Wires(centre, vectors_of(outward, 0.0), half_length, cell_of, tube, True)


def tube_planes(planes: Array, angles: Array, pitch: float, count: int) -> Wires:
    """Square planes of tubes, each shifted from the last by half a tube. Angle 0 measures x."""
    plane, number = np.divmod(np.arange(len(planes) * count), count)
    across, first = np.exp(1j * angles), -count / 2 + np.arange(len(planes)) % 2 / 2

    def cell_of(points: Array) -> Array:
        own = nearest(planes, points[:, 2])
        number = np.round((transverse(points) / across[own]).real / pitch - first[own]).astype(int)
        near = abs(points[:, 2] - planes[own]) < pitch / 2
        return np.where(near & (number >= 0) & (number < count), own * count + number, -1)

    centre = vectors_of((first[plane] + number) * pitch * across[plane], planes[plane])
    axis, half_length = vectors_of(1j * across[plane], 0.0), np.full(len(plane), count * pitch / 2)
    return Wires(centre, axis, half_length, cell_of, 0.48 * pitch, True)


def passages(wires: Wires, paths: Paths, field: float) -> tuple[Array, Array, Array]:
    """Each wire whose cell a particle crosses, with its closest state and its distance."""
    # Only the closest approach to a tube matters, but a path may clip the corner of a cell.
    step = wires.radius * (1 if wires.tubes else 0.25)
    piece = np.repeat(np.arange(len(paths.length)), np.ceil(paths.length / step).astype(int))
    states = advance(paths.start[piece], count_within(piece) * step, field)
    wire = wires.cell_of(states["position"])
    states, wire = states[wire >= 0], wire[wire >= 0]

    def offset(vectors: Array) -> Array:
        return vectors - dot(vectors, wires.axis[wire])[:, None] * wires.axis[wire]

    miss = offset(states["position"] - wires.centre[wire])
    closest = first_of_each([states["particle"], wire], dot(miss, miss))
    states, wire = states[closest], wire[closest]
    for _ in range(3):
        miss, heading = offset(states["position"] - wires.centre[wire]), offset(states["direction"])
        path = -dot(miss, heading) / dot(heading, heading)
        states = advance(states, path.clip(-wires.radius, wires.radius), field)
    from_centre = states["position"] - wires.centre[wire]
    distance = np.linalg.norm(offset(from_centre), axis=1)
    inside = abs(dot(from_centre, wires.axis[wire])) < wires.half_length[wire]
    inside &= (distance < wires.radius) | (not wires.tubes)
    return wire[inside], states[inside], distance[inside]


def wire_hits(
    rng: Generator, wires: Wires, drift: Drift, paths: Paths, field: float, n_events: int
) -> Array:
    wire, states, distance = passages(wires, paths, field)
    seen = rng.random(len(wire)) < drift.efficiency
    wire, states, distance = wire[seen], states[seen], distance[seen]
    n, n_wires = len(wire), len(wires.centre)
    width = drift.resolution * (0.9 + 0.8 * np.exp(-5 * distance / wires.radius))
    distance = distance * np.where(rng.random(n) < EARLY_SHARE, rng.random(n), 1)
    distance = abs(rng.normal(distance, width))

    # Noise comes in runs of neighbouring wires, 1.4 long on average.
    n_runs = rng.poisson((drift.noise * n + drift.occupancy * n_wires * n_events) * 0.7)
    run = np.repeat(np.arange(n_runs), rng.geometric(0.7, n_runs))
    wire = np.append(wire, (rng.integers(n_wires, size=n_runs)[run] + count_within(run)) % n_wires)
    distance = np.append(
        distance, rng.uniform(0, wires.radius * (1 if wires.tubes else 1.15), len(run))
    )
    hits = blank_hits(
        "wire",
        np.append(states["event"], rng.integers(n_events, size=n_runs)[run]),
        np.append(states["particle"], np.zeros(len(run), int)),
    )
    hits["position"], hits["v"] = wires.centre[wire], wires.axis[wire]
    hits["half_length"], hits["sigma_u"] = wires.half_length[wire], drift.resolution
    hits["drift_distance"] = distance
    hits["drift_time"] = (
        distance / DRIFT_SPEED * (1 + drift.slowing * (distance / wires.radius) ** 2)
    )

    earliest = first_of_each([hits["event"], wire], distance)
    dead = rng.random(n_wires) < DEAD_WIRES
    return hits[earliest[~dead[wire[earliest]]]]
