"""What the networks know of each hit: its own measurements and those of the hits around it.

No feature depends on the azimuth, so one event teaches the whole circle. The numbers in their
formulas only bring each near unit size, and a trained model depends on every one of them.
"""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from hitweave.detectors.detector import Detector
from hitweave.events.collection import Array
from hitweave.events.events import Events
from hitweave.events.schema import CDC, SVD
from hitweave.finding.network_io import as_matrix, feature_fields, feature_names
from hitweave.jit.kernel import Record, inline, kernel
from hitweave.physics.drift import DRIFT_STEP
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

_WHOLE = ["subdetector", "layer", "wire", "adc", "tot", "ladder", "sensor"]
_WHOLE += ["cluster_u", "cluster_v"]
_REAL = ("x", "y", "z", "time_u", "time_v", "charge_u", "charge_v", "snr_u", "snr_v")

# A wire's neighbours in its superlayer: the layer step, and the cells from the nearest wire.
_REACH = {0: (-2, -1, 1, 2), -1: (-1, 0, 1, 2), 1: (-1, 0, 1, 2), -2: (-1, 0, 1), 2: (-1, 0, 1)}
SLOTS = np.array([(step, cell) for step, cells in _REACH.items() for cell in cells])
N_SLOTS = len(SLOTS)
# Cross-talk fires wires some cells away at the time of a large pulse, so hits are counted further.
_COUNTED = np.array([1, 3, 6, 3, 1])  # cells, by layer step + 2
_SLOT_AT = np.full((5, 13), -1)
_SLOT_AT[SLOTS[:, 0] + 2, SLOTS[:, 1] + 6] = np.arange(N_SLOTS)
_NEIGHBOUR = np.dtype([("hit", "i4"), ("slot", "i4")])

_OWN = (
    *("time", "early", "drift", "charge", "low_charge", "has_tot", "tot", "radius", "aspect"),
    *("stereo", "room_inside", "room_outside", "event_wires"),
    *("near", "near_in_time", "near_in_time_charge"),
)
_OF_NEIGHBOUR = ("hit", "time_step", "drift", "charge")
_HIT, _TIME_STEP, _DRIFT, _CHARGE = range(len(_OF_NEIGHBOUR))
_WIRE = np.dtype([*feature_fields(*_OWN), ("neighbours", "f4", (N_SLOTS, len(_OF_NEIGHBOUR)))])
WIRE_FEATURES = (*_OWN, *[f"{name}[{s},{c}]" for s, c in SLOTS for name in _OF_NEIGHBOUR])
_STRIP = np.dtype(
    [
        *feature_fields("time", "off_time", "charge", "snr", "time_uv", "charge_uv", "mismatch"),
        *feature_fields("radius", "polar", "path", "event_points", "sensor_points"),
        *[(side, feature_fields("rivals", "rival_mismatch", "rival_lead")) for side in "uv"],
    ]
)
STRIP_FEATURES = feature_names(_STRIP)
_IN_TIME = 12  # ns: cross-talk comes at the time of its cause
_NO_RIVAL = 50.0**2  # the squared mismatch that stands for none
_NO_RIVAL_BITS = int(np.float64(_NO_RIVAL).view(np.int64))


class HitInputs(NamedTuple):
    """The filter's inputs. Its outputs have the wires first, then the strip points."""

    wires: Array
    strips: Array
    rows: Array  # the hit behind each output
    slots: Array  # by hit: the hit in each of `SLOTS`, or -1


class _Chamber(NamedTuple):
    layers: Array
    delay: Array  # by layer: the flight and wire delay of a fast track at right angles to the beam
    relation: Array  # by layer: its row of `drift`
    drift: Array
    strip_layers: Array


@lru_cache(maxsize=4)
def _chamber_of(detector: Detector) -> _Chamber:
    layers, calibration = detector.wire_layers, detector.calibration
    return _Chamber(
        layers,
        layers["radius"] / LIGHT_SPEED - layers["z_backward"] / detector.readout.wire_speed,
        calibration.relation_of(np.arange(len(layers))),
        calibration.drift_table(),
        np.unique(detector.sensors["layer"][detector.sensors["subdetector"] == SVD]),
    )


def make_nodes(events: Events, detector: Detector) -> Array:
    hits, t0 = events.hits, np.repeat(events.t0, events.hits.counts)
    whole = np.array([hits[name] for name in _WHOLE], np.int32)
    real = np.array([*(hits[name] for name in _REAL), detector.wire_time(hits["tdc"], t0), t0])
    return _nodes(whole, real, _chamber_of(detector))


@kernel
def _nodes(whole: Array, real: Array, chamber: _Chamber) -> Array:
    nodes = np.zeros(whole.shape[1], NODE)
    for i in range(len(nodes)):
        node = nodes[i]
        subdetector, node.layer, wire, adc, tot, ladder, sensor, u, v = whole[:, i]
        x, y, z, time_u, time_v, charge_u, charge_v, snr_u, snr_v, wire_time, t0 = real[:, i]
        node.level = -1
        if subdetector == CDC:
            _place_wire(node, wire, wire_time, chamber)
            node.charge, node.tot = math.log(_within(adc, 1, 10_000) / 55), min(tot, 20)
        elif subdetector == SVD:
            for layer in chamber.strip_layers:
                node.level += layer <= node.layer
            node.element, node.cluster_u, node.cluster_v = ladder * 64 + sensor, u, v
            node.x, node.y, node.z = x, y, z
            node.phi, node.radius = math.atan2(y, x), max(math.sqrt(x * x + y * y), 1.0)
            node.time = _within((time_u + time_v) / 2 - t0, -100, 100)
            node.time_uv = _within(time_u - time_v, -30, 30)
            log_u = math.log(_within(charge_u, 1, 4000) / 40)
            log_v = math.log(_within(charge_v, 1, 4000) / 40)
            node.charge, node.charge_uv = (log_u + log_v) / 2, log_u - log_v
            node.snr = math.log(_within(min(snr_u, snr_v), 1, 1000) / 30)
    return nodes


@inline
def _within(value: float, low: float, high: float) -> float:
    return min(max(value, low), high)


@inline
def _place_wire(node: Record, wire: int, time: float, chamber: _Chamber) -> None:
    layer = chamber.layers[node.layer]
    node.on_wire, node.level, node.element = 1, len(chamber.strip_layers) + node.layer, wire
    node.phi = layer.phi_offset + layer.twist / 2 + wire * (2 * math.pi / layer.n_wires)
    node.x, node.y = layer.radius * math.cos(node.phi), layer.radius * math.sin(node.phi)
    node.radius, node.twist, node.cell = layer.radius, layer.twist, layer.cell_width
    time -= chamber.delay[node.layer]
    sample = int(_within(time / DRIFT_STEP + 0.5, 0, chamber.drift.shape[1] - 1))
    node.time = _within(time, -200, 800)
    node.drift = chamber.drift[chamber.relation[node.layer], sample].distance


def hit_inputs(nodes: Array, offsets: Array, layers: Array) -> HitInputs:
    wires, strips, rows, slots = _hit_inputs(nodes, offsets, layers)
    return HitInputs(as_matrix(wires), as_matrix(strips), rows, slots)


@kernel
def _hit_inputs(nodes: Array, offsets: Array, layers: Array) -> tuple[Array, Array, Array, Array]:
    n_wires = n_strips = 0
    for node in nodes:
        n_wires += node.on_wire
        n_strips += node.level >= 0 and not node.on_wire
    wires, strips = np.zeros(n_wires, _WIRE), np.zeros(n_strips, _STRIP)
    rows = np.empty(n_wires + n_strips, np.int64)
    slots = np.full((len(nodes), N_SLOTS), -1, np.int32)
    size = 0
    for layer in layers:
        size += layer.n_wires
    grid = np.full(size, -1, np.int32)  # of two hits on a wire it holds the last, the earlier one
    listed = np.empty(_SLOT_AT.size, _NEIGHBOUR)
    clusters, mismatches = np.empty((2, n_strips), np.int32), np.empty(n_strips)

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
        occupancy = math.log((wire - first_wire + 100) / 800)
        for k in range(first_wire, wire):
            _describe_wire(nodes[rows[k]], layers, occupancy, wires[k])
            _describe_neighbours(nodes, rows[k], layers, grid, listed, wires[k], slots[rows[k]])
        for k in range(first_wire, wire):
            grid[layers[nodes[rows[k]].layer].first_wire + nodes[rows[k]].element] = -1

        occupancy = math.log((strip - first_strip + 30) / 300)
        start = first_strip
        for stop in range(first_strip + 1, strip + 1):
            if stop == strip or not same_element(nodes[rows[start]], nodes[rows[stop]]):
                sensor, out = rows[start:stop], strips[start - n_wires :]
                _describe_sensor(nodes, sensor, occupancy, clusters, mismatches, out)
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
def _describe_wire(node: Record, layers: Array, occupancy: float, out: Record) -> None:
    layer = layers[node.layer]
    outside = 0
    for other in range(node.layer + 1, min(node.layer + 3, len(layers))):
        outside += layers[other].superlayer == layer.superlayer
    out.time = node.time / 150 - 1
    out.early = min(max(-node.time / 15, 0.0), 2.0)
    out.drift = 4 * node.drift / node.cell - 1
    out.charge = node.charge / 1.5
    out.low_charge = squash(2 * node.charge)
    out.has_tot = node.tot >= 0
    out.tot = (node.tot - 5) / 3 if node.tot >= 0 else 0.0
    out.radius = node.radius / 300 - 2
    out.aspect = 4 * (layer.cell_width / layer.cell_height - 0.8)
    out.stereo = np.sign(layer.twist)
    out.room_inside = 2 - min(layer.layer_in_superlayer, 2)
    out.room_outside = 2 - outside
    out.event_wires = occupancy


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
def _describe_neighbours(
    nodes: Array, row: int, layers: Array, grid: Array, listed: Array, out: Record, slots: Array
) -> None:
    """`listed` is scratch."""
    node = nodes[row]
    own = layers[node.layer]
    near, in_time, loudest = 0, 0, -4.0
    # Whether a cell has a hit cannot be predicted, so the hits are listed without a branch.
    for step in range(-2, 3):
        index = node.layer + step
        if index < 0 or index >= len(layers) or layers[index].superlayer != own.superlayer:
            continue
        centre = _nearest_wire(node, own, layers[index])
        reach = _COUNTED[step + 2]
        for cell in range(-reach, reach + 1):
            hit = _hit_at(grid, layers[index], centre + cell)
            entry = listed[np.uint64(near)]
            entry.hit, entry.slot = hit, _SLOT_AT[step + 2, cell + 6]
            near += (hit >= 0) & (hit != row)
    for k in range(near):
        hit, slot = listed[k].hit, listed[k].slot
        other = nodes[hit]
        delay = other.time - node.time
        in_time += abs(delay) < _IN_TIME
        loudest = max(loudest, other.charge if abs(delay) < _IN_TIME else -4.0)
        if slot >= 0:
            slots[slot] = hit
            out.neighbours[slot, _HIT] = 1
            out.neighbours[slot, _TIME_STEP] = 2 * delay / (60 + abs(delay))
            out.neighbours[slot, _DRIFT] = 4 * other.drift / other.cell - 1
            out.neighbours[slot, _CHARGE] = other.charge * (1 / 1.5)
    out.near = math.sqrt(near) - 2
    out.near_in_time = math.sqrt(in_time)
    out.near_in_time_charge = (loudest + 4) / 4


@inline
def _mismatch2(point: Record) -> float:
    """How far the two sides of a point disagree, squared. A ghost's come from two particles."""
    return 280 * point.charge_uv**2 + 0.04 * point.time_uv**2


@inline
def _describe_sensor(
    nodes: Array, rows: Array, occupancy: float, clusters: Array, mismatches: Array, out: Array
) -> None:
    """Each point is compared with all the others, so those values go side by side into scratch."""
    for k in range(len(rows)):
        node = nodes[rows[k]]
        clusters[0, k], clusters[1, k] = node.cluster_u, node.cluster_v
        mismatches[k] = min(_NO_RIVAL, _mismatch2(node))
    for k in range(len(rows)):
        mismatch = _describe_point(nodes[rows[k]], len(rows), occupancy, out[k])
        for side in range(2):
            own = out[k].v if side else out[k].u
            _describe_rivals(k, clusters[side], mismatches[: len(rows)], mismatch, own)


@inline
def _describe_point(node: Record, n_on_sensor: int, occupancy: float, out: Record) -> float:
    """Gives its mismatch."""
    slope = node.z / node.radius
    mismatch = math.sqrt(_mismatch2(node))
    out.time = node.time / 30
    out.off_time = 2 * squash(node.time / 8)
    out.charge = node.charge
    out.snr = node.snr
    out.time_uv = abs(node.time_uv) / 5
    out.charge_uv = 2 * squash(node.charge_uv / 0.15)
    out.mismatch = math.log(1 + mismatch) - 1
    out.radius = node.radius / 35 - 2.5
    out.polar = math.atan(slope)
    out.path = node.charge - math.log(1 + slope * slope) / 2  # per length, if from the origin
    out.event_points = occupancy
    out.sensor_points = math.log(n_on_sensor) - 1
    return mismatch


@inline
def _describe_rivals(
    point: int, clusters: Array, mismatches: Array, mismatch: float, out: Record
) -> None:
    """The other points of a sensor that use the same cluster on one side."""
    # Positive floats are ordered as their bits are, and only an integer minimum is vectorised.
    bits, rivals, least = mismatches.view(np.int64), 0, _NO_RIVAL_BITS
    for k in range(len(bits)):
        rival = (clusters[k] == clusters[point]) & (k != point)
        other = bits[k]
        rivals, least = rivals + rival, min(least, other if rival else _NO_RIVAL_BITS)
    best = math.sqrt(np.int64(least).view(np.float64))
    out.rivals = math.sqrt(rivals)
    out.rival_mismatch = math.log(1 + best) - 2
    out.rival_lead = squash((mismatch - best) / 2)
