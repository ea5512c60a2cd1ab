"""Candidate links between the hits that pass the filter, and the features of each link."""

import math
from typing import NamedTuple

import numpy as np

from hitweave.events.collection import Array
from hitweave.finding.network_io import as_matrix, feature_fields, feature_names
from hitweave.finding.sorting import RISING, make_room
from hitweave.finding.weave.hit_led.features import N_SLOTS, same_element, squash
from hitweave.jit.kernel import Record, inline, kernel
from hitweave.physics.angles import wrap

MAX_LINKS = 8  # of one hit in each direction, outwards and inwards

_LINK = np.dtype(
    [
        *feature_fields("same_layer", "skips_layer", "wires", "strips", "time_step", "charge_step"),
        *feature_fields("sin", "cos", "cells", "distance", "stereo_step", "stereo_cells"),
        *feature_fields("drift_sum", "drift_step", "bend", "chord", "dip", "z0", "z0_miss"),
        *[(end, feature_fields("kink", "d0")) for end in ("inner", "outer")],  # the best triplets
    ]
)
LINK_FEATURES = feature_names(_LINK)
_STRIP_WINDOW, _STRIP_TO_WIRE_WINDOW = 1.0, 0.3  # rad
_SAME_LAYER_WINDOW, _WIRE_WINDOW = 3.25, 4.25  # cells
_MAX_CHORD, _OVERLAP_CHORD = 150, 20  # mm: between strip points; between those of one layer
_MAX_DIP, _Z_SLACK = 4, 5  # tan(lambda), mm


class Graph(NamedTuple):
    """Indices count the kept hits. `slots` and `table` count from 1, and pad with 0."""

    slots: Array  # by hit: its neighbours on the wire grid
    first: Array  # by link: the inner hit, or in one wire layer the one at the lower azimuth
    second: Array
    links: Array  # by link: `LINK_FEATURES`
    table: Array  # by hit: the links that leave it, then those that reach it


def build_graph(nodes: Array, offsets: Array, slots: Array, kept: Array) -> Graph:
    """The graph of the rows `kept`, which rise and hold no pixel."""
    near, first, second, links, table = _build_graph(nodes, offsets, slots, kept)
    return Graph(near, first, second, as_matrix(links), table)


@kernel
def _build_graph(
    nodes: Array, offsets: Array, slots: Array, kept: Array
) -> tuple[Array, Array, Array, Array, Array]:
    n = len(kept)
    place = np.zeros(len(nodes) + 1, np.int32)  # the extra entry serves an empty slot's -1
    n_levels, phi, listed = 0, np.empty(n, np.float32), np.empty(n + 1, np.int64)
    for i in range(n):
        place[kept[i]], phi[i] = i + 1, nodes[kept[i]].phi
        n_levels = max(n_levels, nodes[kept[i]].level + 1)
    near = np.empty((n, N_SLOTS), np.int32)
    for i in range(n):
        for slot in range(N_SLOTS):
            near[i, slot] = place[slots[kept[i], slot]]

    # Each hit keeps its closest partners outwards, and then of those that chose it, the closest.
    partners = np.full((2 * n, MAX_LINKS), -1, np.int32)
    costs = np.full((2 * n, MAX_LINKS), np.inf, np.float32)
    stop = 0
    for event in range(len(offsets) - 1):
        start = stop
        span = np.zeros((n_levels + 2, 2), np.int64)
        while stop < n and kept[stop] < offsets[event + 1]:
            level = nodes[kept[stop]].level
            if span[level, 1] == 0:
                span[level, 0] = stop
            stop += 1
            span[level, 1] = stop
        for i in range(start, stop):
            a = nodes[kept[i]]
            for level in range(a.level, a.level + 3):
                if span[level, 1] == 0:
                    continue
                window = _window(a, nodes[kept[span[level, 0]]])
                for j in listed[: _within_window(phi, span[level], a.phi, window, listed)]:
                    b = nodes[kept[j]]
                    if b.level == level:
                        cost = _cost(a, b, i < j, costs[2 * i, -1])
                        if cost < costs[2 * i, -1]:
                            _add_partner(partners[2 * i], costs[2 * i], j, cost)
    for i in range(n):
        for k in range(MAX_LINKS):
            j = partners[2 * i, k]
            if j >= 0 and costs[2 * i, k] < costs[2 * j + 1, -1]:
                _add_partner(partners[2 * j + 1], costs[2 * j + 1], i, costs[2 * i, k])

    n_links = 0
    for j in range(n):
        for k in range(MAX_LINKS):
            n_links += partners[2 * j + 1, k] >= 0
    first, second = np.empty(n_links, np.int32), np.empty(n_links, np.int32)
    links = np.zeros(n_links, _LINK)
    table = np.zeros((n, 2 * MAX_LINKS), np.int32)
    leaving = np.zeros(n, np.int32)
    link = 0
    for j in range(n):
        for k in range(MAX_LINKS):
            i = partners[2 * j + 1, k]
            if i >= 0:
                first[link], second[link] = i, j
                table[i, leaving[i]] = table[j, MAX_LINKS + k] = link + 1
                _describe_link(nodes[kept[i]], nodes[kept[j]], links[link])
                leaving[i] += 1
                link += 1

    for link in range(n_links):
        a, b = nodes[kept[first[link]]], nodes[kept[second[link]]]
        if a.on_wire or b.on_wire:
            continue
        for k in range(leaving[second[link]]):
            other = table[second[link], k] - 1
            if not nodes[kept[second[other]]].on_wire:
                straight, aimed = _triplet(a, b, nodes[kept[second[other]]])
                _keep_best(links[other].inner, straight, aimed)
                _keep_best(links[link].outer, straight, aimed)
    return near, first, second, links, table


@inline
def _within_window(phi: Array, span: Array, centre: float, window: float, listed: Array) -> int:
    """List, without a branch, the hits of a span that are near in azimuth. Gives their number."""
    n = 0
    for j in range(span[0], span[1]):
        listed[np.uint64(n)] = j
        n += abs(wrap(phi[np.uint64(j)] - centre)) < window
    return n


@inline
def _add_partner(partners: Array, costs: Array, partner: int, cost: float) -> None:
    """Put a partner into a list sorted by cost, whose last entry falls off."""
    place = make_room(partners, costs, len(costs) - 1, float(np.float32(cost)), RISING)
    partners[place], costs[place] = partner, cost


@inline
def _turn(a: Record, b: Record) -> float:
    """The azimuth from one hit to another, within half a turn."""
    return wrap(b.phi - a.phi)


@inline
def _step(a: Record, b: Record) -> tuple[float, float]:
    """From one hit to another: outwards at the first, and along its azimuth."""
    dx, dy, scale = float(b.x - a.x), float(b.y - a.y), 1.0 / a.radius
    return (a.x * dx + a.y * dy) * scale, (a.x * dy - a.y * dx) * scale


@inline
def _length(x: float, y: float) -> float:
    """Never zero, and several times faster than `hypot`."""
    return max(math.sqrt(x * x + y * y), 0.1)


@inline
def _z_at_origin(a: Record, b: Record, along: float, chord: float) -> float:
    """Where a helix from the beam line through both points starts."""
    curvature = max(abs(2 * along / (b.radius * chord)), 1e-6)
    before = math.asin(min(a.radius * curvature / 2, 1.0))
    between = math.asin(min(chord * curvature / 2, 1.0))
    return a.z - (b.z - a.z) * before / between


@inline
def _window(a: Record, b: Record) -> float:
    """The largest step in azimuth from one hit to the layer of another."""
    if not a.on_wire:
        return _STRIP_TO_WIRE_WINDOW if b.on_wire else _STRIP_WINDOW
    # Between superlayers, the unknown z hides a shift of up to half the change in twist.
    cells = _SAME_LAYER_WINDOW if a.level == b.level else _WIRE_WINDOW
    return cells * a.cell / a.radius + abs(b.twist - a.twist) / 2


@inline
def _cost(a: Record, b: Record, in_order: bool, to_beat: float) -> float:
    """How far apart two hits are, roughly in cells.

    It is infinite if they are not to be linked, and may be if it is above the cost `to_beat`.
    """
    turn, step = _turn(a, b), b.level - a.level
    if a.on_wire:
        cells = abs(turn) * a.radius / a.cell
        if step == 0:
            return cells if turn > 0 or (turn == 0 and in_order) else np.inf
        beyond = max(cells - abs(b.twist - a.twist) / 2 * a.radius / a.cell, 0.0)
        return step + 0.6 * beyond + 0.1 * cells
    if b.on_wire:
        return 1 + step + 10 * abs(turn)
    outward, along = _step(a, b)
    chord = _length(outward, along)
    if chord > _MAX_CHORD or abs(b.z - a.z) > _MAX_DIP * chord + _Z_SLACK:
        return np.inf
    if step == 0:  # ladders overlap
        rises = b.radius > a.radius or (b.radius == a.radius and in_order)
        return 1.0 if rises and chord < _OVERLAP_CHORD and not same_element(a, b) else np.inf
    if step / 2 + 3 * abs(turn) + abs(b.time - a.time) / 10 > to_beat:
        return np.inf
    miss = abs(_z_at_origin(a, b, along, chord))
    return step / 2 + 3 * abs(turn) + 3 * squash(miss / 15) + abs(b.time - a.time) / 10


@inline
def _describe_link(a: Record, b: Record, out: Record) -> None:
    out.same_layer = a.level == b.level
    out.skips_layer = b.level - a.level == 2
    if a.on_wire:
        outward, along = b.radius - a.radius, _turn(a, b) * (a.radius + b.radius) / 2
    else:
        outward, along = _step(a, b)
    chord = _length(outward, along)
    out.sin = 2 * along / chord
    out.cos = 2 * outward / chord - 1
    if a.on_wire == b.on_wire:
        out.time_step = 2 * squash(abs(b.time - a.time) / (40 if a.on_wire else 8))
        out.charge_step = min(abs(b.charge - a.charge), 3.0)
    if a.on_wire:
        out.wires = 1
        out.cells = along / a.cell / 2
        out.distance = chord / a.cell / 2 - 1
        out.stereo_step = np.sign(b.twist) - np.sign(a.twist)
        out.stereo_cells = out.cells * out.stereo_step
        # The sines of the angles between the link and the tangents to both drift circles.
        out.drift_sum = 3 * min((a.drift + b.drift) / chord, 1.5) - 1
        out.drift_step = 3 * min(max((b.drift - a.drift) / chord, -1.0), 1.0)
        return
    out.bend = math.asinh(1000 * along / (b.radius * chord)) / 1.5
    out.chord = math.log(chord / 30)
    if not b.on_wire:
        z0 = _z_at_origin(a, b, along, chord)
        out.strips = 1
        out.dip = 2 * math.atan((b.z - a.z) / chord)
        out.z0 = math.asinh(z0 / 20) / 2
        out.z0_miss = math.log(abs(z0) + 0.2) / 2 - 1


@inline
def _triplet(a: Record, b: Record, c: Record) -> tuple[float, float]:
    """How well three points keep one dip on their circle, and how near it comes to the beam.

    Both rise from 0, for no agreement at all, by one for each factor of ten.
    """
    ax, ay = _step(b, a)
    cx, cy = _step(b, c)
    inner, outer = _length(ax, ay), _length(cx, cy)
    sides = inner * outer * _length(cx - ax, cy - ay)
    cross = ay * cx - ax * cy
    curvature = max(abs(2 * cross / sides), 1e-6)
    arc_in = 2 * math.asin(min(inner * curvature / 2, 1.0)) / curvature
    arc_out = 2 * math.asin(min(outer * curvature / 2, 1.0)) / curvature
    kink = abs(math.atan((c.z - b.z) / arc_out) - math.atan((b.z - a.z) / arc_in))
    # The origin's power with respect to the circle, over the diameter, is close to its distance.
    d0 = abs(b.radius * (cross * b.radius + outer**2 * ay - inner**2 * cy)) / sides
    return max(-math.log10(kink + 1e-3), 0.0), max(-math.log10(d0 / 100 + 1e-3), 0.0)


@inline
def _keep_best(out: Record, straight: float, aimed: float) -> None:
    if straight + aimed / 2 > out.kink + out.d0 / 2:
        out.kink, out.d0 = straight, aimed
