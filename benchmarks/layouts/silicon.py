"""Layers of flat pixel and strip modules, and the hits that they record."""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from .hits import blank_hits, first_of_each
from .transport import Array, Paths, Shell, advance, dot, unit, vectors_of, with_tails

# A module is `half_u` wide at its middle. Its edges and strips meet at v = -1 / `fan`.
MODULE = np.dtype(
    [
        *[(name, "f8", 3) for name in ("centre", "u", "v")],
        *[(name, "f8") for name in ("half_u", "half_v", "fan")],
    ]
)
OVERLAP = 1.06  # a module's size over the spacing of modules
REACH = 60.0  # mm of path between a layer's shell and its modules, at most
DEAD_MODULES = 0.005
PAIR_GAP = 1.0  # mm between the two sensors of a stereo pair
# A cluster's centre is blurred and then falls on a pixel's middle or edge. Both are in pitches.
BLUR, GRID = 0.2, 0.5
ERROR = np.hypot(BLUR, GRID / np.sqrt(12))


class Layer(NamedTuple):
    shell: Shell
    modules: Array
    pitch: tuple[float, ...]  # along u and v for pixels, and along u alone for strips
    nominal: Array | None = None  # where the table takes the modules to be, if they are misaligned


def flat_modules(
    centre: Array, u: Array, v: Array, half_u: float, half_v: float, fan: float = 0.0
) -> Array:
    modules = np.zeros(len(centre), MODULE)
    for name, values in zip(MODULE.names, (centre, u, v, half_u, half_v, fan), strict=True):
        modules[name] = values
    return modules


def barrel(
    rng: Generator, radius: float, half_length: float, pitch: tuple[float, ...], material: float
) -> Layer:
    """Ladders that are either tilted or at two radii, with every other module raised."""
    width = np.clip(radius * rng.uniform(0.3, 0.45), 8, 90)
    n_phi = 2 * int(np.pi * radius / width + 1)
    n_z = int(half_length / rng.uniform(40, 60)) + 1
    ladder, row = np.divmod(np.arange(n_phi * n_z), n_z)
    tilt, stagger = (rng.uniform(0.1, 0.25), 0) if rng.random() < 0.5 else (0, 0.02 * width + 1.2)
    outward = np.exp(2j * np.pi * (ladder + rng.random()) / n_phi)
    lift = stagger * (-1.0) ** ladder + 0.4 * (-1.0) ** row
    centre = vectors_of((radius + lift) * outward, half_length * ((2 * row + 1) / n_z - 1))
    u = vectors_of(1j * outward * np.exp(1j * tilt), 0.0)
    half_u = OVERLAP * (radius + stagger) * np.tan(np.pi / n_phi) / np.cos(tilt)
    modules = flat_modules(centre, u, np.array([0, 0, 1]), half_u, 1.01 * half_length / n_z)
    return Layer(Shell(True, radius, (-half_length, half_length), material), modules, pitch)


def disc(
    rng: Generator, z: float, radii: tuple[float, float], pitch: tuple[float, ...], material: float
) -> Layer:
    """Rings of wedges, in which neighbours lie at different z."""
    n_rings = int((radii[1] - radii[0]) / 110) + 1
    half_v, stagger = (radii[1] - radii[0]) / n_rings / 2, rng.uniform(1, 2.5)
    rings = []
    for ring in range(n_rings):
        radius = radii[0] + (2 * ring + 1) * half_v
        n = 2 * max(int(np.pi * radius / 80), 6)
        outward = np.exp(2j * np.pi * (np.arange(n) + rng.random()) / n)
        lift = stagger * ((-1.0) ** np.arange(n) + 2 * (-1) ** ring * (n_rings > 1))
        axes = vectors_of(1j * outward, 0.0), vectors_of(outward, 0.0)
        sizes = OVERLAP * radius * np.tan(np.pi / n), 1.03 * half_v, 1 / radius
        rings.append(flat_modules(vectors_of(radius * outward, z + lift), *axes, *sizes))
    return Layer(Shell(False, z, radii, material), np.concatenate(rings), pitch)


def rectangles(
    z: float, xy: Array, halves: tuple[float, float], pitch: tuple[float, ...], material: float
) -> Layer:
    """Modules with their centres at x + iy, and their axes along x and y."""
    modules = flat_modules(vectors_of(xy, z), *np.eye(3)[:2], *halves)
    return Layer(Shell(False, z, radiation_lengths=material), modules, pitch)


def with_stereo(layer: Layer, angle: float) -> Layer:
    """Put behind each module a second one, turned in its plane."""
    front, back = layer.modules, layer.modules.copy()
    back["centre"] += PAIR_GAP * np.cross(front["u"], front["v"])
    back["u"] = np.cos(angle) * front["u"] + np.sin(angle) * front["v"]
    back["v"] = np.cos(angle) * front["v"] - np.sin(angle) * front["u"]
    return layer._replace(modules=np.concatenate([front, back]))


def local(modules: Array, position: Array) -> Array:
    """u and v on the module. On a wedge, u is scaled to the module's middle."""
    u, v = (dot(position - modules["centre"], modules[axis]) for axis in "uv")
    return np.stack([u / (1 + v * modules["fan"]), v], axis=1)


def half_sizes(modules: Array) -> Array:
    return np.stack([modules["half_u"], modules["half_v"]], axis=1)


def crossings(modules: Array, before: Array, after: Array, field: float) -> tuple[Array, Array]:
    """The modules that particles cross near a shell, and their states there."""
    position, centre = before["position"], modules["centre"]
    squares = dot(position, position)[:, None] + dot(centre, centre) - 2 * position @ centre.T
    row, module = np.nonzero(squares < (np.hypot(*half_sizes(modules).T) + REACH) ** 2)
    normal, centre = np.cross(modules["u"], modules["v"])[module], centre[module]

    def to_plane(states: Array) -> Array:
        return dot(centre - states["position"], normal) / dot(states["direction"], normal)

    path = to_plane(before[row]).clip(-REACH, REACH)
    start = np.where(path < 0, before[row], after[row])
    for _ in range(3):
        path = (path + to_plane(advance(start, path, field))).clip(-REACH, REACH)
    states, met = advance(start, path, field), modules[module]
    inside = (abs(local(met, states["position"])) < half_sizes(met)).all(axis=1)
    inside &= abs(to_plane(states)) < 1e-3
    # A track that grazes the shell meets it twice, and both times finds the same module.
    kept = np.flatnonzero(inside)
    when = np.round(states["time"][kept], 1)
    kept = kept[first_of_each([states["particle"][kept], module[kept], when], abs(path[kept]))]
    return module[kept], states[kept]


def silicon_hits(
    rng: Generator, layer: Layer, paths: Paths, field: float, n_events: int, noise: float
) -> Array:
    """Hits from the `paths` that end on this layer, with `noise` more for each of them."""
    module, states = crossings(layer.modules, paths.end, paths.after, field)
    seen = rng.random(len(module)) < rng.uniform(0.98, 0.998)
    module, states = module[seen], states[seen]
    uv = local(layer.modules[module], states["position"])

    n = rng.poisson(noise * len(module))
    module = np.append(module, rng.integers(len(layer.modules), size=n))
    modules = (layer.modules if layer.nominal is None else layer.nominal)[module]
    strips = len(layer.pitch) == 1
    uv = np.concatenate([uv, rng.uniform(-1, 1, (n, 2)) * half_sizes(modules[len(uv) :])])
    hits = blank_hits(
        "strip" if strips else "point",
        np.append(states["event"], rng.integers(n_events, size=n)),
        np.append(states["particle"], np.zeros(n, int)),
    )
    hits["time"] = np.append(states["time"], rng.uniform(-15, 35, n))

    pitch = np.array(layer.pitch)
    cells = uv[:, : len(pitch)] / pitch
    read = np.round((cells + BLUR * with_tails(rng, *cells.shape)) / GRID) * GRID * pitch
    hits["position"], hits["sigma_u"] = modules["centre"], ERROR * pitch[0]
    if strips:
        along = modules["v"] + read * modules["fan"][:, None] * modules["u"]
        hits["position"] += read * modules["u"]
        hits["v"] = unit(along)
        hits["u"] = np.cross(hits["v"], np.cross(modules["u"], modules["v"]))
        hits["half_length"] = modules["half_v"] * np.linalg.norm(along, axis=1)
    else:
        widening = 1 + uv[:, 1:] * modules["fan"][:, None]
        u = (read[:, :1] - uv[:, :1]) + uv[:, :1] * widening  # pixels keep their size on a wedge
        hits["position"] += u * modules["u"] + read[:, 1:] * modules["v"]
        hits["u"], hits["v"], hits["sigma_v"] = modules["u"], modules["v"], ERROR * pitch[1]

    # Particles in one cell leave one hit. A layer of a few modules is never built with a dead one.
    kept = first_of_each([hits["event"], module, *np.floor(cells).T], hits["time"])
    dead = (rng.random(len(layer.modules)) < DEAD_MODULES) & (len(layer.modules) > 50)
    return hits[kept[~dead[module[kept]]]]
