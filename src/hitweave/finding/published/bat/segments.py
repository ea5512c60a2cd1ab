"""Segments: short runs of linked hits in one superlayer, or in the strips, and their shapes."""

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from hitweave.events.collection import Array, offsets_of
from hitweave.events.indexing import pick
from hitweave.finding.published.bat.grouping import LONGEST, join_links
from hitweave.finding.weave.hit_led.links import Links
from hitweave.physics.angles import unit

LINKED = 6  # other segments whose links a segment lists
CODE = 16  # dimensions of the cluster space
_JOINS = 0.7  # the score at which a link's vote changes sign
# mm^4: the squared ratio of a hit's error to a usual bend, which damps the bend of a short run.
_WIRE_DAMPING, _STRIP_DAMPING = 2.5e7, 1e5


def log_odds(probability: Array | float) -> Array:
    probability = np.clip(probability, 1e-3, 1 - 1e-3)
    return np.log(probability / (1 - probability))


def segments_of(links: Links, superlayer: Array) -> Array:
    """Each hit's segment. Their numbers rise with the events."""
    inside = superlayer[links.first] == superlayer[links.second]
    first, second, score = (values[inside] for values in links[1:])
    votes = log_odds(score) - log_odds(_JOINS)
    best = np.argsort(-score, kind="stable")[: np.count_nonzero(votes > 0)]
    ends, others = np.concatenate([first, second]), np.concatenate([second, first])
    order = np.argsort(ends, kind="stable")
    starts = offsets_of(np.bincount(ends, minlength=len(superlayer)))
    head = join_links(first[best], second[best], starts, others[order], np.tile(votes, 2)[order])
    return np.unique(head, return_inverse=True)[1]


def pieces_of(links: Links, cut: float) -> Array:
    """Each hit's connected component, over the links above `cut`."""
    strong, n = links.score > cut, len(links.signal)
    graph = coo_array((links.score[strong], (links.first[strong], links.second[strong])), (n, n))
    return connected_components(graph, directed=False)[1]


def table_of(group: Array, n_groups: int, width: int) -> Array:
    """The first `width` rows of each group, padded with -1."""
    order = np.argsort(group, kind="stable")
    place = np.arange(len(group)) - offsets_of(np.bincount(group))[group[order]]
    table = np.full((n_groups, width), -1)
    table[group[order][place < width], place[place < width]] = order[place < width]
    return table


def members_of(segment: Array) -> Array:
    return table_of(segment, segment.max(initial=-1) + 1, LONGEST)


def linked_segments(links: Links, segment: Array, n: int) -> tuple[Array, Array]:
    """The segments with which each has its best links, padded with -1, and their summed scores."""
    a, b = segment[links.first], segment[links.second]
    pairs, pair = np.unique(np.concatenate([a * n + b, b * n + a]), return_inverse=True)
    strength = np.bincount(pair, np.tile(links.score * (a != b), 2))
    order = np.argsort(-strength, kind="stable")
    own, other = np.divmod(pairs[order], max(n, 1))
    table = table_of(own, n, LINKED)
    return pick(other, table, -1), pick(strength[order], table, 0).astype(np.float32)


def shapes_of(nodes: Array, members: Array) -> dict[str, Array]:
    """Each segment's centre, outward direction (`tx`, `ty`), extent and bend, in mm."""
    real = members >= 0
    size = real.sum(axis=1)

    def mean(values: Array) -> Array:
        return (values * real).sum(axis=1) / size

    def centred(values: Array) -> Array:
        return (values - mean(values)[:, None]) * real

    x, y, z = (nodes[axis][members].astype(float) for axis in "xyz")
    cx, cy, dx, dy = mean(x), mean(y), centred(x), centred(y)
    axis = np.arctan2(2 * mean(dx * dy), mean(dx * dx - dy * dy)) / 2
    axis = np.where(mean(dx * dx + dy * dy) > 1e-6, axis, np.arctan2(cy, cx))
    outward = np.copysign(1, cx * np.cos(axis) + cy * np.sin(axis))
    tx, ty = outward * np.cos(axis), outward * np.sin(axis)
    along, across = dx * tx[:, None] + dy * ty[:, None], dy * tx[:, None] - dx * ty[:, None]
    square = centred(along**2)
    damping = np.where(nodes["on_wire"][members[:, 0]], _WIRE_DAMPING, _STRIP_DAMPING)
    return {
        **{"x": cx, "y": cy, "z": mean(z), "tx": tx, "ty": ty, "size": size},
        **{"back": along.min(axis=1), "front": along.max(axis=1)},
        "width": np.sqrt(mean(across**2)),
        "bend": mean(square * across) / (mean(square**2) + damping / size),
        "dip": mean(along * z) / (mean(along**2) + 1),
    }


def place_code(x: Array, y: Array, z: Array) -> Array:
    """Unit vectors of plane waves: those of places some millimetres apart are nearly orthogonal."""
    k = np.arange(CODE)
    heading, number = k * np.pi * (3 - np.sqrt(5)), 0.3 + 0.05 * k
    phase = np.outer(x + z, np.cos(heading)) + np.outer(y + z, np.sin(heading))
    waves = np.sin(number * phase + k)
    return unit(waves).astype(np.float32)
