"""Each node's nearest tracks and clusters, and what geometry says of each such pair."""

import math
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from hitweave.events.collection import Array, Collection
from hitweave.events.indexing import pick
from hitweave.flow.kinematics import directions
from hitweave.flow.learned.nodes import NODE_FEATURES
from hitweave.jit.kernel import inline, inner, kernel
from hitweave.models.card import Features
from hitweave.physics.angles import unit, wrap

TRACKS, CLUSTERS = 5, 9  # neighbours of each kind
NEIGHBOURS = TRACKS + CLUSTERS
EDGE_FEATURES = (
    *("track", "angle", "opening", "miss", "close", "back_miss", "ahead", "ratio", "balance"),
    *("eta_step", "phi_step", "charges", "same_p"),
    *("gap", "touch", "front_gap", "off_axis", "back_off_axis", "lag"),
)
# A message counts in four sums: from tracks and from clusters, plain and weighted by energy.
SUMS = 4
# Energy over momentum, in effect: the other kind's energy within so many mm, over the node's own.
_RADII = (25.0, 80.0, 250.0)
_SURROUNDINGS = tuple(f"{kind}_{r:g}" for kind in ("tracks", "clusters") for r in _RADII)
FEATURES = Features(
    version=1, names={"nodes": (*NODE_FEATURES, *_SURROUNDINGS), "edges": EDGE_FEATURES}
)

SPARE_ENERGY = 2.0  # GeV: in `flow-set`, a cluster above it seeds a second slot
_INSIDE = 120.0  # mm: how far a track's shower lies behind its entry, for the search alone
_N_EDGE, _N_RADII = len(EDGE_FEATURES), len(_RADII)


class NodeGraph(NamedTuple):
    """The inputs of `flow`. A missing neighbour is the node itself, with no weight in any sum."""

    nodes: Array
    near: Array
    edges: Array
    weights: Array
    seeds: Array  # log p, eta, phi, and the sign by which a step in phi is mirrored


def graph_of(nodes: Collection) -> NodeGraph:
    place, heading, is_track = nodes["place"], nodes["heading"], nodes["is_track"]
    p, eta, phi, sign = (nodes[name] for name in ("p", "eta", "phi", "sign"))
    direction = directions(eta, phi)
    shower = unit(place + _INSIDE * is_track[:, None] * heading)
    # Copies of a track, and its daughters, share its direction but not always its end.
    tracks, clusters = np.flatnonzero(is_track), np.flatnonzero(~is_track)
    near, event = np.empty((len(nodes), NEIGHBOURS), np.int64), nodes.group
    near[tracks, :TRACKS] = _others(direction, event, tracks, TRACKS)
    near[clusters, :TRACKS] = nearest(shower, event, clusters, tracks, TRACKS)
    near[tracks, TRACKS:] = nearest(shower, event, tracks, clusters, CLUSTERS)
    near[clusters, TRACKS:] = _others(shower, event, clusters, CLUSTERS)
    kinematics = [place, heading, direction, shower, p, eta, phi, sign]
    state = np.column_stack([*kinematics, nodes["axis"], nodes["delay"]])
    edges, weights, around = _pairs(state, nodes["outline"], near)
    seeds = np.column_stack([np.log(p), eta, phi, np.where(is_track, sign, 1.0)])
    features = np.concatenate([nodes["features"], around], axis=1)
    return NodeGraph(features, near, edges, weights, seeds.astype(np.float32))


def with_features(graph: NodeGraph, features: Features) -> NodeGraph:
    """Only the columns that a model names, since one of an earlier release knows fewer."""
    if all(features.names[kind] == names for kind, names in FEATURES.names.items()):
        return graph
    nodes, edges = (
        [FEATURES.names[kind].index(name) for name in features.names[kind]]
        for kind in ("nodes", "edges")
    )
    return graph._replace(nodes=graph.nodes.take(nodes, 1), edges=graph.edges.take(edges, 2))


def slots_of(nodes: Collection) -> Array:
    """The node that seeds each slot of `flow-set`: all in turn, and the large clusters again."""
    spare = np.flatnonzero(~nodes["is_track"] & (nodes["p"] > SPARE_ENERGY))
    return np.concatenate([np.arange(len(nodes)), spare])


def nearest(units: Array, event: Array, asking: Array, among: Array, k: int) -> Array:
    """For each row of `asking`, the `k` nearest of `among` in its event, and then itself."""
    points = np.column_stack([units, 10.0 * event])
    tree = KDTree(points[among], balanced_tree=False, compact_nodes=False)
    found = tree.query(points[asking], range(1, k + 1), distance_upper_bound=3.0)[1]
    return np.where(found < len(among), pick(among, found, -1), asking[:, None])


def _others(units: Array, event: Array, among: Array, k: int) -> Array:
    """A node is its own nearest, unless it has an exact copy."""
    found = nearest(units, event, among, among, k + 1)
    own = (found == among[:, None]).argmax(axis=1)
    found[np.arange(len(found)), own] = found[:, 0]
    return found[:, 1:]


@kernel
def _pairs(state: Array, outlines: Array, near: Array) -> tuple[Array, Array, Array]:
    n = len(near)
    edges = np.zeros((n, NEIGHBOURS, _N_EDGE), np.float32)
    weights = np.zeros((n, NEIGHBOURS, SUMS), np.float32)
    around = np.zeros((n, 2 * _N_RADII), np.float32)
    for i in range(n):
        for slot in range(NEIGHBOURS):
            j, kind = near[i, slot], int(slot >= TRACKS)
            if j == i:
                continue
            miss, ratio = _describe(edges[i, slot], state[i], state[j]), state[j, 12] / state[i, 12]
            _describe_hits(edges[i, slot], state[i], state[j], outlines[i], outlines[j])
            weights[i, slot, kind] = 0.5
            weights[i, slot, 2 + kind] = ratio / (1 + 0.3 * ratio)
            for k in range(_N_RADII):
                around[i, kind * _N_RADII + k] += ratio / (1 + (miss / _RADII[k]) ** 4)
        for k in range(2 * _N_RADII):
            around[i, k] = 0.7 * math.log(min(around[i, k], 100.0) + 0.05)
    return edges, weights, around


@inner
def _describe(edge: Array, own: Array, other: Array) -> float:
    """Fill in the first `EDGE_FEATURES`. Returns the mm by which one's line misses the other."""
    # The line is the track's, if just one is a track.
    first, second = (other, own) if other[15] != 0 and own[15] == 0 else (own, other)
    miss, ahead = from_line(first, second)
    sign = first[15] if first[15] != 0 else 1.0
    turn = wrap(other[14] - own[14])
    ratio = math.log(other[12] / own[12])
    edge[0] = other[15] != 0
    edge[1] = 0.8 * math.log(_chord(own, other, 9) / 0.1 + 0.03)
    edge[2] = 0.6 * math.log(_chord(own, other, 6) / 0.1 + 0.01)
    edge[3] = 0.8 * math.log(miss / 150 + 0.02)
    edge[4] = 2 / (1 + (miss / 50) ** 2)
    edge[5] = 0.8 * math.log(from_line(second, first)[0] / 150 + 0.02)
    edge[6] = math.asinh(ahead / 150)
    edge[7] = 0.6 * min(max(ratio, -6.0), 6.0)
    edge[8] = math.asinh((other[12] - own[12]) / math.sqrt(max(own[12], other[12])))
    edge[9] = 0.6 * math.asinh(20 * (other[13] - own[13]) * (1.0 if own[13] >= 0 else -1.0))
    edge[10] = 0.6 * math.asinh(20 * turn * sign)
    edge[11] = own[15] * other[15]
    edge[12] = 2 / (1 + (ratio / 0.05) ** 2)
    return miss


@inner
def _describe_hits(edge: Array, own: Array, other: Array, ours: Array, theirs: Array) -> None:
    """Fill in those that need the nodes' outlines, axes and delays. What is not known stays 0."""
    gap = math.inf
    if own[15] != 0 and other[15] != 0:  # a kink joins an end to a start, and a decay two starts
        gap = min(_apart(ours[-1], theirs[0]), _apart(ours[0], theirs[-1]))
        front_gap = _apart(ours[0], theirs[0])
    elif own[15] != 0 or other[15] != 0:
        track, points = (own, theirs) if own[15] != 0 else (other, ours)
        front_gap = from_line(track, points[0])[0]
        for k in range(len(points)):
            gap = min(gap, from_line(track, points[k])[0])
    else:
        front_gap = min(_apart(ours[-1], theirs[0]), _apart(ours[0], theirs[-1]))
        for k in range(len(ours)):
            for m in range(len(theirs)):
                gap = min(gap, _apart(ours[k], theirs[m]))
    if not math.isnan(front_gap):
        edge[13] = 0.8 * math.log(gap / 100 + 0.02)
        edge[14] = 2 / (1 + (gap / 20) ** 2)
        edge[15] = 0.8 * math.log(front_gap / 150 + 0.02)
    edge[16] = _off_axis(own, other)
    edge[17] = _off_axis(other, own)
    lag = other[19] - own[19]
    if not math.isnan(lag):
        edge[18] = 0.7 * math.asinh(3 * lag)


@inline
def _apart(a: Array, b: Array) -> float:
    return _chord(a, b, 0)


@inner
def _off_axis(shower: Array, other: Array) -> float:
    """The logarithm of the sine between a node's axis and the way to the other's place."""
    x, y, z = other[0] - shower[0], other[1] - shower[1], other[2] - shower[2]
    along = x * shower[16] + y * shower[17] + z * shower[18]
    return 0.5 * math.log(max(1.001 - along**2 / (x * x + y * y + z * z + 1e-6), 1e-3)) + 0.5


@inline
def from_line(line: Array, point: Array) -> tuple[float, float]:
    """A place's distance from a node's line, and how far ahead on it."""
    x, y, z = point[0] - line[0], point[1] - line[1], point[2] - line[2]
    ahead = x * line[3] + y * line[4] + z * line[5]
    # A shower does not lie far behind its track's entry, nor beyond the calorimeter.
    reached = min(max(ahead, -300.0), 1500.0)
    return math.sqrt(max(x * x + y * y + z * z - reached * (2 * ahead - reached), 0.0)), ahead


@inline
def _chord(a: Array, b: Array, k: int) -> float:
    return math.sqrt((a[k] - b[k]) ** 2 + (a[k + 1] - b[k + 1]) ** 2 + (a[k + 2] - b[k + 2]) ** 2)
