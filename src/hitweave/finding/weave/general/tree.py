"""A bounding volume hierarchy: which of many boxes lie along a chord of a track."""

from typing import NamedTuple

import numpy as np

from hitweave.events.collection import Array
from hitweave.jit.kernel import inline, inner, kernel
from hitweave.physics.vectors import Vector

BOX = np.dtype([("low", "f4", 3), ("high", "f4", 3), ("item", "i4")])
# Nodes are in depth-first order, so the first child is the next node, and a search needs no stack.
NODE = np.dtype(
    [
        ("low", "f4", 3),
        ("high", "f4", 3),
        ("first", "i4"),  # a leaf's boxes; `first` equals `stop` in any other node
        ("stop", "i4"),
        ("skip", "i4"),  # the first node that is not below this one
    ]
)
_LEAF = 6  # boxes at most
_CODE_BITS, _ROW_BITS = 13, 24  # of a Morton code along each axis, and of the row beside it


class Tree(NamedTuple):
    nodes: Array
    boxes: Array


def tree_of(boxes: Array) -> Tree:
    keys = _morton_keys(boxes)
    keys.sort()
    return _build(keys, boxes)


@kernel
def _morton_keys(boxes: Array) -> Array:
    keys, low, high = np.empty(len(boxes), np.int64), np.inf, -np.inf
    for box in boxes:
        for k in range(3):
            low, high = min(low, box.low[k]), max(high, box.high[k])
    scale = (2**_CODE_BITS - 1) / max(high - low, 1e-9)
    for i in range(len(boxes)):
        code = 0
        for k in range(3):
            code |= _spread(int((0.5 * (boxes[i].low[k] + boxes[i].high[k]) - low) * scale)) << k
        keys[i] = code << _ROW_BITS | i
    return keys


@inline
def _spread(bits: int) -> int:
    """Put two zeros after each of 16 bits."""
    bits = (bits | bits << 16) & 0xFF0000FF
    bits = (bits | bits << 8) & 0xF00F00F00F
    bits = (bits | bits << 4) & 0xC30C30C30C3
    return (bits | bits << 2) & 0x249249249249


@kernel
def _build(keys: Array, unsorted: Array) -> Tree:
    boxes, nodes = np.empty(len(keys), BOX), np.empty(2 * len(keys), NODE)
    for i in range(len(keys)):
        boxes[i] = unsorted[keys[i] & (2**_ROW_BITS - 1)]
    stops, depth, first, n = np.empty(64, np.int64), min(len(keys), 1), 0, 0
    stops[0] = len(keys)
    while depth:
        node, stop = nodes[n], stops[depth - 1]
        node.first = node.stop = first
        if stop - first <= _LEAF:
            node.stop, first, depth = stop, stop, depth - 1
        else:
            stops[depth], depth = _split(keys, first, stop), depth + 1
        n += 1
    for i in range(n - 1, -1, -1):
        node = nodes[i]
        is_leaf = node.first < node.stop
        right = i if is_leaf else nodes[i + 1].skip
        node.skip = i + 1 if is_leaf else nodes[right].skip
        for k in range(3):
            low, high = np.float32(np.inf), np.float32(-np.inf)
            for j in range(node.first, node.stop):
                low, high = min(low, boxes[j].low[k]), max(high, boxes[j].high[k])
            if not is_leaf:
                low = min(nodes[i + 1].low[k], nodes[right].low[k])
                high = max(nodes[i + 1].high[k], nodes[right].high[k])
            node.low[k], node.high[k] = low, high
    return Tree(nodes[:n], boxes)


@inline
def _split(keys: Array, first: int, stop: int) -> int:
    """Where the highest bit in which the keys differ changes."""
    differing, low, high = keys[first] ^ keys[stop - 1], first, stop - 1
    while high - low > 1:
        middle = (low + high) // 2
        changed = keys[middle] ^ keys[first]
        if changed > changed ^ differing:
            high = middle
        else:
            low = middle
    return high


@inner
def along_chord(tree: Tree, start: Vector, end: Vector, margin: Vector, found: Array) -> int:
    """Fill `found` with the items of the boxes within `margin` of a chord, and count them."""
    rates = _rate(end[0] - start[0]), _rate(end[1] - start[1]), _rate(end[2] - start[2])
    i = n = 0
    while i < len(tree.nodes):
        node = tree.nodes[i]
        if not _meets(node.low, node.high, start, rates, margin):
            i = node.skip
            continue
        for j in range(node.first, node.stop):
            box = tree.boxes[j]
            if n < len(found) and _meets(box.low, box.high, start, rates, margin):
                found[n], n = box.item, n + 1
        i += 1
    return n


@inline
def _rate(change: float) -> float:
    return 1 / change if abs(change) > 1e-9 else 1e9


@inline
def _meets(low: Array, high: Array, start: Vector, rates: Vector, margin: Vector) -> bool:
    enters, leaves = 0.0, 1.0
    for k in range(3):
        a = (low[k] - (start[k] + margin[k])) * rates[k]
        b = (high[k] - (start[k] - margin[k])) * rates[k]
        enters, leaves = max(enters, min(a, b)), min(leaves, max(a, b))
    return enters <= leaves
