"""What the networks know of each hit: its own measurements and those of the hits around it.

No feature depends on the azimuth, so one event teaches the whole circle.
"""

import math
from typing import NamedTuple

import numpy as np

from hitweave.detectors.detector import Detector
from hitweave.events.collection import Array
from hitweave.events.events import Events
from hitweave.events.schema import CDC, SVD
from hitweave.kernel import Record, inline, kernel
from hitweave.physics.drift import DRIFT_TIMES
from hitweave.physics.units import LIGHT_SPEED

# A hit as the graph sees it. `level` counts strip layers, then wire layers, outwards; a pixel has
# -1. `element` is the wire or the sensor. `charge` is a logarithm; `tot` is negative if unknown.
NODE = np.dtype(
    [
        *[(name, "i4") for name in ("level", "layer", "element", "cluster_u", "cluster_v")],
        *[(name, "f4") for name in ("phi", "radius", "x", "y", "z", "time", "charge", "drift")],
        *[(name, "f4") for name in ("tot", "time_uv", "charge_uv", "snr", "twist", "cell")],
        ("on_wire", "i4"),
    ]
)

# A wire's neighbours in its superlayer: the layer step, and the cells from the nearest wire.
_REACH = {0: (-2, -1, 1, 2), -1: (-1, 0, 1, 2), 1: (-1, 0, 1, 2), -2: (-1, 0, 1), 2: (-1, 0, 1)}
SLOTS = np.array([(step, cell) for step, cells in _REACH.items() for cell in cells])
N_SLOTS = len(SLOTS)
# Cross-talk fires wires some cells away at the time of a large pulse, so hits are counted further.
_COUNTED = np.array([1, 3, 6, 3, 1])  # cells, by layer step + 2
_SLOT_AT = np.full((5, 13), -1)
_SLOT_AT[SLOTS[:, 0] + 2, SLOTS[:, 1] + 6] = np.arange(N_SLOTS)

_OWN = (
    *("time", "early", "drift", "charge", "low_charge", "has_tot", "tot", "radius", "aspect"),
    *("stereo", "room_inside", "room_outside", "event_wires"),
    *("near", "near_in_time", "near_in_time_charge"),
)
_N_OWN = len(_OWN)
WIRE_FEATURES = (
    *_OWN,
    *[f"{name}[{s},{c}]" for s, c in SLOTS for name in ("hit", "time_step", "drift", "charge")],
)
STRIP_FEATURES = (
    *("time", "off_time", "charge", "snr", "time_uv", "charge_uv", "mismatch"),
    *("radius", "polar", "path", "event_points", "sensor_points"),
    *[f"{side}_{name}" for side in "uv" for name in ("rivals", "rival_mismatch", "rival_lead")],
)
_N_WIRE, _N_STRIP = len(WIRE_FEATURES), len(STRIP_FEATURES)


class HitInputs(NamedTuple):
    """The filter's inputs. Its outputs have the wires first, then the strip points."""

    wires: Array
    strips: Array
    rows: Array  # the hit behind each output
    slots: Array  # by hit: the hit in each of `SLOTS`, or -1


def make_nodes(events: Events, detector: Detector) -> Array:
    hits = events.hits
    nodes = np.zeros(len(hits), NODE)
    nodes["level"], nodes["layer"] = -1, hits["layer"]
    t0 = np.repeat(events.t0, hits.counts)
    strip_layers = np.unique(detector.sensors["layer"][detector.sensors["subdetector"] == SVD])

    rows = np.flatnonzero(hits["subdetector"] == CDC)
    layers, layer, wire = detector.wire_layers, hits["layer"][rows], hits["wire"][rows]
    # Flight and wire delay are those of a fast track from the origin at right angles to the beam.
    delay = layers["radius"] / LIGHT_SPEED - layers["z_backward"] / detector.readout.wire_speed
    time = detector.wire_time(hits["tdc"][rows], t0[rows]) - delay[layer]
    sample = np.clip(time / DRIFT_TIMES[1] + 0.5, 0, len(DRIFT_TIMES) - 1).astype(int)
    relation = detector.calibration.relation_of(np.arange(len(layers)))[layer]
    middle = layers["phi_offset"] + layers["twist"] / 2
    phi = (middle[layer] + wire * (2 * np.pi / layers["n_wires"])[layer]).astype(np.float32)
    radius = layers["radius"][layer]
    on_wires = {
        "on_wire": 1,
        "level": len(strip_layers) + layer,
        "element": wire,
        "phi": phi,
        "radius": radius,
        "x": radius * np.cos(phi),
        "y": radius * np.sin(phi),
        "twist": layers["twist"][layer],
        "cell": layers["cell_width"][layer],
        "time": np.clip(time, -200, 800),
        "drift": detector.calibration.drift_table()["distance"][relation, sample],
        "charge": np.log(np.clip(hits["adc"][rows], 1, 10_000) / 55),
        "tot": np.minimum(hits["tot"][rows], 20),
    }
    for name, values in on_wires.items():
        nodes[name][rows] = values

    rows = np.flatnonzero(hits["subdetector"] == SVD)
    x, y, time_u, time_v = (hits[name][rows] for name in ("x", "y", "time_u", "time_v"))
    u, v = (np.log(np.clip(hits[f"charge_{side}"][rows], 1, 4000) / 40) for side in "uv")
    on_strips = {
        "level": np.searchsorted(strip_layers, hits["layer"][rows]),
        "element": hits["ladder"][rows] * 64 + hits["sensor"][rows],
        "cluster_u": hits["cluster_u"][rows],
        "cluster_v": hits["cluster_v"][rows],
        "phi": np.arctan2(y, x),
        "x": x,
        "y": y,
        "radius": np.maximum(np.sqrt(x * x + y * y), 1),
        "z": hits["z"][rows],
        "time": np.clip((time_u + time_v) / 2 - t0[rows], -100, 100),
        "time_uv": np.clip(time_u - time_v, -30, 30),
        "charge": (u + v) / 2,
        "charge_uv": u - v,
        "snr": np.log(np.clip(np.minimum(hits["snr_u"][rows], hits["snr_v"][rows]), 1, 1000) / 30),
    }
    for name, values in on_strips.items():
        nodes[name][rows] = values
    return nodes


def hit_inputs(nodes: Array, offsets: Array, layers: Array) -> HitInputs:
    return HitInputs(*_hit_inputs(nodes, offsets, layers))


@kernel
def _hit_inputs(nodes: Array, offsets: Array, layers: Array) -> tuple[Array, Array, Array, Array]:
    n_wires = n_strips = 0
    for node in nodes:
        n_wires += node.on_wire
        n_strips += node.level >= 0 and not node.on_wire
    wires = np.zeros((n_wires, _N_WIRE), np.float32)
    strips = np.zeros((n_strips, _N_STRIP), np.float32)
    rows = np.empty(n_wires + n_strips, np.int64)
    slots = np.full((len(nodes), N_SLOTS), -1, np.int32)
    size = 0
    for layer in layers:
        size += layer.n_wires
    grid = np.full(size, -1, np.int32)  # of two hits on a wire it holds the last, the earlier one

    wire, strip = 0, n_wires
    for event in range(len(offsets) - 1):
        first_wire, first_strip = wire, strip
        for row in range(offsets[event], offsets[event + 1]):
            node = nodes[row]
            if node.on_wire:
                grid[layers[node.layer].first_wire + node.element] = row
                rows[wire] = row
                wire += 1
            elif node.level >= 0:
                rows[strip] = row
                strip += 1
        crowd = math.log((wire - first_wire + 100) / 800)
        for k in range(first_wire, wire):
            _describe_wire(nodes[rows[k]], layers, crowd, wires[k])
            _look_around(nodes, rows[k], layers, grid, wires[k], slots[rows[k]])
        for k in range(first_wire, wire):
            grid[layers[nodes[rows[k]].layer].first_wire + nodes[rows[k]].element] = -1

        crowd = math.log((strip - first_strip + 30) / 300)
        start = first_strip
        for stop in range(first_strip + 1, strip + 1):
            if stop == strip or not same_element(nodes[rows[start]], nodes[rows[stop]]):
                for k in range(start, stop):
                    _describe_point(nodes, rows[k], rows[start:stop], crowd, strips[k - n_wires])
                start = stop
    return wires, strips, rows, slots


@inline
def same_element(a: Record, b: Record) -> bool:
    return a.level == b.level and a.element == b.element


@inline
def squash(value: float) -> float:
    """Keep the detail near zero, and stay within (-1, 1)."""
    return value / (1 + abs(value))


@inline
def _describe_wire(node: Record, layers: Array, crowd: float, out: Array) -> None:
    layer = layers[node.layer]
    outside = 0
    for other in range(node.layer + 1, min(node.layer + 3, len(layers))):
        outside += layers[other].superlayer == layer.superlayer
    out[0] = node.time / 150 - 1
    out[1] = min(max(-node.time / 15, 0.0), 2.0)
    out[2] = 4 * node.drift / node.cell - 1
    out[3] = node.charge / 1.5
    out[4] = squash(2 * node.charge)
    out[5] = node.tot >= 0
    out[6] = (node.tot - 5) / 3 if node.tot >= 0 else 0.0
    out[7] = node.radius / 300 - 2
    out[8] = 4 * (layer.cell_width / layer.cell_height - 0.8)
    out[9] = np.sign(layer.twist)
    out[10] = 2 - min(layer.layer_in_superlayer, 2)
    out[11] = 2 - outside
    out[12] = crowd


@inline
def _nearest_wire(node: Record, own: Record, other: Record) -> int:
    """The wire of a layer in the same superlayer that is level with this one, or just before it."""
    turns = (node.phi - own.twist / 2 - other.phi_offset) * (1 / (2 * math.pi))
    return int(turns * other.n_wires + 8.25) - 8  # a floor, for a wire just before the first too


@inline
def _hit_at(grid: Array, layer: Record, wire: int) -> int:
    if wire < 0 or wire >= layer.n_wires:
        wire %= layer.n_wires
    return grid[layer.first_wire + wire]


@inline
def _look_around(
    nodes: Array, row: int, layers: Array, grid: Array, out: Array, slots: Array
) -> None:
    node = nodes[row]
    own = layers[node.layer]
    near, in_time, loudest = 0, 0, -4.0
    for step in range(-2, 3):
        index = node.layer + step
        if index < 0 or index >= len(layers) or layers[index].superlayer != own.superlayer:
            continue
        centre = _nearest_wire(node, own, layers[index])
        reach = _COUNTED[step + 2]
        for cell in range(-reach, reach + 1):
            hit = _hit_at(grid, layers[index], centre + cell)
            if hit < 0 or hit == row:
                continue
            other = nodes[hit]
            near += 1
            delay = other.time - node.time
            in_time += abs(delay) < 12
            loudest = max(loudest, other.charge if abs(delay) < 12 else -4.0)
            slot = _SLOT_AT[step + 2, cell + 6]
            if slot >= 0:
                slots[slot] = hit
                column = _N_OWN + 4 * slot
                out[column] = 1
                out[column + 1] = 2 * delay / (60 + abs(delay))
                out[column + 2] = 4 * other.drift / other.cell - 1
                out[column + 3] = other.charge * (1 / 1.5)
    out[13] = math.sqrt(near) - 2
    out[14] = math.sqrt(in_time)
    out[15] = (loudest + 4) / 4


@inline
def _mismatch(point: Record) -> float:
    """How far the two sides of a point disagree. Those of a ghost come from two particles."""
    return math.sqrt(280 * point.charge_uv**2 + 0.04 * point.time_uv**2)


@inline
def _describe_point(nodes: Array, row: int, sensor: Array, crowd: float, out: Array) -> None:
    node = nodes[row]
    slope = node.z / node.radius
    mismatch = _mismatch(node)
    out[0] = node.time / 30
    out[1] = 2 * squash(node.time / 8)
    out[2] = node.charge
    out[3] = node.snr
    out[4] = abs(node.time_uv) / 5
    out[5] = 2 * squash(node.charge_uv / 0.15)
    out[6] = math.log(1 + mismatch) - 1
    out[7] = node.radius / 35 - 2.5
    out[8] = math.atan(slope)
    out[9] = node.charge - math.log(1 + slope * slope) / 2  # per length, if from the origin
    out[10] = crowd
    out[11] = math.log(len(sensor)) - 1
    for side in range(2):
        rivals, best = 0, 50.0
        for hit in sensor:
            other = nodes[hit]
            shared = (
                other.cluster_v == node.cluster_v if side else other.cluster_u == node.cluster_u
            )
            if shared and hit != row:
                rivals += 1
                best = min(best, _mismatch(other))
        out[12 + 3 * side] = math.sqrt(rivals)
        out[13 + 3 * side] = math.log(1 + best) - 2
        out[14 + 3 * side] = squash((mismatch - best) / 2)
