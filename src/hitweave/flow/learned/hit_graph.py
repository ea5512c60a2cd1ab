"""Each hit's features, its nearest hits, and the nodes whose particle it may belong to."""

import math
from typing import NamedTuple

import numpy as np

from hitweave.events.collection import Array, Collection, offsets_of
from hitweave.events.flow import ECAL, HCAL, OTHER
from hitweave.flow.learned.graph import NEIGHBOURS, TRACKS, from_line
from hitweave.flow.learned.hits import TRACKER
from hitweave.flow.patches import SQUEEZE
from hitweave.jit.kernel import inline, inner, kernel

NEAREST, CHOICES = 4, 4  # hits; nodes: its own, the nearest track and the two nearest patches
# Each of these enters as the logarithm of a floor plus its ratio to a usual value.
_LOGARITHMIC = {
    "energy": (0.02, 0.05),  # GeV
    "energy_around": (0.08, 0.05),
    "node_energy": (1.0, 0.01),
    "track_energy": (1.0, 0.01),
    "depth": (100.0, 0.05),  # mm
    "gap": (20.0, 0.1),
    "aside": (20.0, 0.1),
    "off_axis": (20.0, 0.1),
    "track_miss": (100.0, 0.03),
    "patch_miss": (100.0, 0.03),
}
_PLAIN = ("ecal", "hcal", "muon", "tracker", "loose", "timed", "delay", "lag", "hot", "neighbours")
HIT_FEATURES = (*_LOGARITHMIC, *_PLAIN, "ahead", "beyond", "eta_step", "phi_step")
CHOICE_FEATURES = ("miss", "close", "ahead", "own")
_USUAL, _FLOOR = np.array(list(_LOGARITHMIC.values()), np.float32).T
_N_FEATURES = len(HIT_FEATURES)

_REACH = np.array([30.0, 100.0, 100.0, 30.0])  # mm to a neighbour, for each `part`
_SWEEP = (0.6113, 0.4871, 0.6237)  # a direction that lies in no layer's plane
_WINDOW = 96  # hits to each side along it: the time stays linear, however dense a shower is
_FAR = 3000.0  # mm
_FEW_LOOSE = 4  # the pooled sum of fewer loose hits grows with their number


class HitGraph(NamedTuple):
    """The inputs of the network on single hits. Rows beyond the last node's hits are padding."""

    hits: Array
    hit_near: Array  # rows of `hits` from 1, and 0 for none
    shares: Array  # of each hit in its node: by energy, and by number
    spans: Array  # for each node, where its hits start and end
    asked: Array  # the hits that are to be given a particle
    choices: Array  # for each of those, rows of nodes. A missing one is its own again
    choice_edges: Array


def hit_graph_of(hits: Collection, nodes: Collection, near: Array) -> HitGraph:
    """`near` is that of the nodes' graph. There are two rows of padding, so none is empty."""
    node, n = nodes.offsets[hits.group] + hits["node"], len(hits)
    points = np.stack([hits[axis] for axis in "xyz"], axis=1)
    along = points @ np.array(_SWEEP)
    order = np.argsort(along + 100 * _FAR * node)
    offsets = offsets_of(np.bincount(node, minlength=len(nodes)))
    reach = _REACH[hits["part"][order]]
    neighbours, gaps = _nearest_hits(points[order], along[order], offsets, reach)
    hit_near, gap = np.zeros((n + 2, NEAREST), np.int64), np.empty(n, np.float32)
    hit_near[order], gap[order] = np.append(order + 1, 0)[neighbours], gaps

    state = np.column_stack([nodes[name] for name in ("place", "heading", "axis", "p", "delay")])
    measured = np.stack([hits[k] for k in ("energy", "delay", "depth", "part", "loose")] + [gap], 1)
    features, choices, edges = _described(points, measured, node, hit_near, state, near)
    scaled = features[:, : len(_USUAL)]
    scaled[:] = 0.8 * np.log(scaled / _USUAL + _FLOOR)
    edges[:, :, 0] = 0.8 * np.log(edges[:, :, 0] / 50 + 0.05)
    spans = np.stack([offsets[:-1], offsets[1:]], axis=1)
    return HitGraph(
        features, hit_near, _shares(hits, node), spans, np.arange(n + 2), choices, edges
    )


def _shares(hits: Collection, node: Array) -> Array:
    loose, weight = hits["loose"], hits["energy"] + 1e-6
    group, shares = 2 * node + loose, np.zeros((len(hits) + 2, 2), np.float32)
    by_number = 1 / (np.bincount(group)[group] + _FEW_LOOSE * loose)
    shares[:-2, 0] = np.where(loose, by_number, weight / np.bincount(group, weight)[group])
    shares[:-2, 1] = by_number
    return shares


@kernel
def _nearest_hits(points: Array, along: Array, offsets: Array, reach: Array) -> tuple[Array, Array]:
    """Within each node, whose points are sorted by `along`. Also gives the nearest's distance."""
    found, gaps = np.full((len(points), NEAREST), -1), np.empty(len(points), np.float32)
    least = np.empty(NEAREST)
    for node in range(len(offsets) - 1):
        for i in range(offsets[node], offsets[node + 1]):
            for k in range(NEAREST):
                least[k] = reach[i] ** 2
            x, y, z = points[i, 0], points[i, 1], points[i, 2]
            for step in range(-1, 2, 2):
                room = i - offsets[node] if step < 0 else offsets[node + 1] - 1 - i
                for j in range(i + step, i + step * (min(room, _WINDOW) + 1), step):
                    if (along[j] - along[i]) ** 2 > least[-1]:
                        break
                    d = (points[j, 0] - x) ** 2 + (points[j, 1] - y) ** 2 + (points[j, 2] - z) ** 2
                    if d < least[-1]:
                        k = NEAREST - 1
                        while k > 0 and d < least[k - 1]:
                            least[k], found[i, k], k = least[k - 1], found[i, k - 1], k - 1
                        least[k], found[i, k] = d, j
            gaps[i] = math.sqrt(least[0])
    return found, gaps


@kernel
def _described(
    points: Array, measured: Array, node: Array, hit_near: Array, state: Array, near: Array
) -> tuple[Array, Array, Array]:
    n = len(points)
    features = np.zeros((n + 2, _N_FEATURES), np.float32)
    choices, edges = np.zeros((n + 2, CHOICES), np.int64), np.zeros((n + 2, CHOICES, 4), np.float32)
    for i in range(n):
        out, own = features[i], state[node[i]]
        _choose(choices[i], edges[i], points[i], node[i], state, near[node[i]])
        energy, delay, part = measured[i, 0], measured[i, 1], measured[i, 3]
        for j in hit_near[i]:
            if j:
                out[1] += measured[j - 1, 0]
                out[19] += 1 / NEAREST
        out[0], out[2] = energy, own[9]
        out[3] = state[choices[i, 1], 9] * (choices[i, 1] != node[i])
        out[4], out[5] = abs(measured[i, 2]), measured[i, 5]
        out[8], out[9] = edges[i, 1, 0], edges[i, 2, 0]
        out[10], out[11], out[12] = part == ECAL, part == HCAL, part == OTHER
        out[13], out[14], out[18] = part == TRACKER, measured[i, 4], 3 * _soft(energy, 0.3)
        if not math.isnan(delay):
            out[15], out[16] = 1.0, 2 * _soft(max(delay, 0.0), 1.0)
            out[17] = 0.0 if math.isnan(own[10]) else 2 * _soft(delay - own[10], 0.5)
        _in_frame(out, points[i], own)
    return features, choices, edges


@inner
def _choose(
    choices: Array, edges: Array, point: Array, own: int, state: Array, near: Array
) -> None:
    for k in range(CHOICES):
        choices[k], edges[k, 0], edges[k, 3] = own, _FAR, 1.0
    edges[0, 0], edges[0, 2] = from_line(state[own], point)
    for slot in range(NEIGHBOURS):
        j, k = near[slot], 1
        miss, ahead = from_line(state[j], point)
        if slot >= TRACKS:
            miss, k = math.sqrt(miss * miss + (SQUEEZE * ahead) ** 2), 3
        if j == own or miss >= edges[k, 0]:
            continue
        if k == 3 and miss < edges[2, 0]:
            choices[3], k = choices[2], 2
            edges[3, 0], edges[3, 2], edges[3, 3] = edges[2, 0], edges[2, 2], edges[2, 3]
        choices[k], edges[k, 0], edges[k, 2], edges[k, 3] = j, miss, ahead, 0.0
    for k in range(CHOICES):
        edges[k, 1], edges[k, 2] = 2 - 2 * _soft(edges[k, 0], 15.0), 2 * _soft(edges[k, 2], 150.0)


@inner
def _in_frame(out: Array, point: Array, own: Array) -> None:
    """Where a hit lies about its node's place: along its heading, and across it."""
    x, y, z = point[0] - own[0], point[1] - own[1], point[2] - own[2]
    squared, ahead = x * x + y * y + z * z, x * own[3] + y * own[4] + z * own[5]
    out[6] = math.sqrt(max(squared - ahead**2, 0.0))
    out[7] = math.sqrt(max(squared - (x * own[6] + y * own[7] + z * own[8]) ** 2, 0.0))
    sine = math.sqrt(own[3] ** 2 + own[4] ** 2) + 1e-9
    out[20], out[21] = 2 * _soft(ahead, 30.0), 2 * _soft(ahead, 500.0)
    out[22] = 2 * _soft((z - ahead * own[5]) / sine, 30.0) * (1.0 if own[5] >= 0 else -1.0)
    out[23] = 2 * _soft((y * own[3] - x * own[4]) / sine, 30.0)


@inline
def _soft(value: float, scale: float) -> float:
    """Between -1 and 1, and cheaper than a tanh."""
    return value / (abs(value) + scale)
