"""Layers that measure space points: barrels, discs and planes, each of some depth.

A layer stands for all its modules. A hit keeps its own position, so modules may be staggered or
overlap anywhere within the depth.
"""

import math

import numpy as np

from hitweave.events.collection import Array
from hitweave.jit.kernel import Record, inline, kernel

BARREL, DISC, PLANE = range(3)

# A point of a layer has the coordinates (s, t), and a height over its middle:
# the azimuth and z on a barrel, the azimuth and the radius on a disc, and u and v on a plane.
LAYER = np.dtype(
    [
        ("kind", "i8"),
        ("radius", "f8"),  # of a barrel
        *[(name, "f8", 3) for name in ("centre", "u", "v", "normal")],  # of a disc or plane
        *[(name, "f8") for name in ("s_low", "s_high", "t_low", "t_high")],
        ("half_depth", "f8"),
        *[(name, "f8") for name in ("sigma_u", "sigma_v")],  # along s and t, in mm
        *[(name, "f8") for name in ("radiation_lengths", "electrons", "excitation")],
        *[(name, "f8") for name in ("efficiency", "overlap")],
        *[(name, "f8") for name in ("pitch_u", "pitch_v", "thickness")],  # 0 if not known
    ]
)
_SLACK, _EDGE = 1.0, 0.1  # mm in height; of the extent. Described sizes may come from few hits.


@inline
def height_and_t(layer: Record, x: float, y: float, z: float) -> tuple[float, float]:
    if layer.kind == BARREL:
        return math.sqrt(x * x + y * y) - layer.radius, z
    x, y, z = x - layer.centre[0], y - layer.centre[1], z - layer.centre[2]
    if layer.kind == DISC:
        return z, math.sqrt(x * x + y * y)
    normal, v = layer.normal, layer.v
    return x * normal[0] + y * normal[1] + z * normal[2], x * v[0] + y * v[1] + z * v[2]


@inline
def s_of(layer: Record, x: float, y: float, z: float) -> float:
    if layer.kind != PLANE:
        return math.atan2(y, x)
    u, centre = layer.u, layer.centre
    return (x - centre[0]) * u[0] + (y - centre[1]) * u[1] + (z - centre[2]) * u[2]


@inline
def axes_at(layer: Record, x: float, y: float) -> tuple[tuple[float, float, float], ...]:
    """The directions of s, of t and of the height at a point."""
    if layer.kind == PLANE:
        u, v, n = layer.u, layer.v, layer.normal
        return (u[0], u[1], u[2]), (v[0], v[1], v[2]), (n[0], n[1], n[2])
    radius = math.sqrt(x * x + y * y)
    c, s = (x / radius, y / radius) if radius > 0 else (1.0, 0.0)
    if layer.kind == BARREL:
        return (-s, c, 0.0), (0.0, 0.0, 1.0), (c, s, 0.0)
    return (-s, c, 0.0), (c, s, 0.0), (0.0, 0.0, 1.0)


@kernel
def nearest_layer(layers: Array, x: Array, y: Array, z: Array) -> Array:
    """The layer that each point lies on, or -1."""
    nearest = np.full(len(x), -1, np.int32)
    rough = np.empty((len(layers), 3))  # a compact table rules most layers out at a glance
    for k in range(len(layers)):
        rough[k, 0], rough[k, 1] = layers[k].kind, layers[k].radius + layers[k].centre[2]
        rough[k, 2] = _SLACK + 1.5 * layers[k].half_depth
    for i in range(len(x)):
        least, radius, along = np.inf, math.sqrt(x[i] ** 2 + y[i] ** 2), z[i]
        for k in range(len(layers)):
            kind, place, reach = rough[k, 0], rough[k, 1], rough[k, 2]
            if kind != PLANE and abs((radius if kind == BARREL else along) - place) > reach:
                continue
            layer = layers[k]
            height, t = height_and_t(layer, x[i], y[i], z[i])
            above = abs(height) - layer.half_depth
            if abs(height) > reach:
                continue
            beyond = max(layer.t_low - t, t - layer.t_high) / (layer.t_high - layer.t_low)
            if layer.kind == PLANE:
                s = s_of(layer, x[i], y[i], z[i])
                width = layer.s_high - layer.s_low
                beyond = max(beyond, (layer.s_low - s) / width, (s - layer.s_high) / width)
            miss = max(above, 0.0) + 1e-3 * abs(height) + max(beyond, 0.0) * 100
            if beyond < _EDGE and miss < least:
                nearest[i], least = k, miss
    return nearest


def is_stack(layers: Array) -> bool:
    """Whether these are planes that face roughly one way, as in a telescope or a spectrometer."""
    facing = np.abs(layers["normal"] @ layers["normal"][:1].T)
    return bool(len(layers) and (layers["kind"] == PLANE).all() and (facing > 0.5).all())


def in_frame(layers: Array, frame: Array) -> Array:
    """The same layers in other coordinates. Barrels and discs need a frame that keeps z."""
    turned = layers.copy()
    for name in ("centre", "u", "v", "normal"):
        turned[name] = layers[name] @ frame.T
    return turned
