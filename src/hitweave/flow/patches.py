"""The first step of clustering: cells climb to the peaks of their energy density.

Showers are long and narrow and mostly point away from the collision, so all distances are taken
after squeezing the calorimeter along its lines of sight. There a shower is about round.
"""

import numpy as np

from hitweave.detectors.calorimeter import Section
from hitweave.events.collection import Array
from hitweave.flow.surfaces import apothem
from hitweave.jit.kernel import inline, inner, kernel

SQUEEZE = 0.3
_AXIS_BITS, _FINE_BITS = 12, 8  # of a key: a voxel's number along an axis, and the place within it


def behind_face(points: Array, ecal: Section) -> Array:
    """How far points lie behind the ECAL's face, along their lines of sight."""
    x, y, z = points.T
    beyond = np.maximum(apothem(x, y, ecal.sides) / ecal.radius[0], np.abs(z) / ecal.endcap_z[0])
    return np.asarray(np.sqrt(x * x + y * y + z * z) * (1 - 1 / np.maximum(beyond, 0.5)))


@kernel
def squeezed(points: Array, depth: Array, part: Array, sizes: Array) -> tuple[Array, Array]:
    """The points in the squeezed space, and keys that sort them by voxel and then by place."""
    places, keys = np.empty_like(points), np.empty(len(points), np.int64)
    middle = 1 << (_AXIS_BITS + _FINE_BITS - 1)
    edge = middle - (2 << _FINE_BITS)
    for i in range(len(points)):
        radius = np.sqrt(points[i, 0] ** 2 + points[i, 1] ** 2 + points[i, 2] ** 2)
        scale = 1 - (1 - SQUEEZE) * depth[i] / max(radius, 1.0)
        voxel, within = np.int64(part[i]), 0
        for k in range(3):
            places[i, k] = points[i, k] * scale
            steps = places[i, k] / sizes[part[i]] * (1 << _FINE_BITS)
            step = int(min(max(steps, -edge), edge) + middle)
            voxel = voxel << _AXIS_BITS | step >> _FINE_BITS
            within = within << _FINE_BITS | step & ((1 << _FINE_BITS) - 1)
        keys[i] = voxel << 3 * _FINE_BITS | within
    return places, keys


@kernel
def climb(keys: Array, places: Array, energy: Array, sizes: Array, noise: Array) -> Array:
    """Each cell's peak, numbered from 0. Cells come in the order of their keys.

    A peak stands alone if it rises above the pass to a higher one by its section's `noise`, times
    the root of its density.
    """
    voxel_of, voxels, n = np.empty(len(keys), np.int64), np.empty(len(keys), np.int64), 0
    centres, content = np.zeros((len(keys), 3)), np.zeros(len(keys))
    for i in range(len(keys)):
        if n == 0 or voxels[n - 1] != keys[i] >> 3 * _FINE_BITS:
            voxels[n], n = keys[i] >> 3 * _FINE_BITS, n + 1
        voxel_of[i] = n - 1
        content[n - 1] += energy[i]
        for k in range(3):
            centres[n - 1, k] += energy[i] * places[i, k]
    part = voxels[:n] >> 3 * _AXIS_BITS
    for v in range(n):
        for k in range(3):
            centres[v, k] /= content[v] * sizes[part[v]]
    pairs = _neighbours(voxels[:n])
    density, nearness = content[:n].copy(), np.empty(len(pairs))
    for e, (a, b) in enumerate(pairs):
        nearness[e] = 1 / (1 + squared_distance(centres, a, centres, b)) ** 2
        density[a] += nearness[e] * content[b]
        density[b] += nearness[e] * content[a]

    peak, best = np.arange(n), np.zeros(n)
    for e, (a, b) in enumerate(pairs):
        low, high = (a, b) if density[a] < density[b] else (b, a)
        if nearness[e] * density[high] > best[low]:
            peak[low], best[low] = high, nearness[e] * density[high]
    for _ in range(2):  # a second round joins the peaks along a ridge
        _flatten(peak)
        _join_peaks(peak, peak.copy(), np.zeros(n), pairs, density, part, noise)
    _flatten(peak)
    number = np.cumsum(peak == np.arange(n)) - 1
    return number[peak[voxel_of]]


@kernel
def _neighbours(voxels: Array) -> Array:
    """Each pair of touching voxels, once. Sorted keys need no table: five cursors sweep them."""
    pairs, n = np.empty((13 * len(voxels), 2), np.int32), 0
    row, plane = 1 << _AXIS_BITS, 1 << 2 * _AXIS_BITS
    for shift in (0, row, plane - row, plane, plane + row):
        first = 0
        for a in range(len(voxels)):
            first = max(first, a + 1)
            while first < len(voxels) and voxels[first] < voxels[a] + shift - 1:
                first += 1
            b = first
            while b < len(voxels) and voxels[b] <= voxels[a] + shift + 1:
                pairs[n, 0], pairs[n, 1] = a, b
                n, b = n + 1, b + 1
    return pairs[:n]


@inner
def _join_peaks(
    joined: Array,
    peak: Array,
    saddle: Array,
    pairs: Array,
    density: Array,
    part: Array,
    noise: Array,
) -> None:
    for e in range(len(pairs)):
        a, b = pairs[e, 0], pairs[e, 1]
        low, high = peak[a], peak[b]
        if low == high:
            continue
        if (density[low], low) > (density[high], high):
            low, high = high, low
        level = min(density[a], density[b])
        if level > saddle[low] and density[low] - level < noise[part[low]] * np.sqrt(density[low]):
            joined[low], saddle[low] = high, level


@inner
def _flatten(parent: Array) -> None:
    for i in range(len(parent)):
        parent[i] = root_of(parent, i)


@inline
def root_of(parent: Array, i: int) -> int:
    while parent[i] != i:
        parent[i] = parent[parent[i]]
        i = parent[i]
    return i


@inline
def squared_distance(these: Array, i: int, those: Array, j: int) -> float:
    x, y, z = these[i, 0] - those[j, 0], these[i, 1] - those[j, 1], these[i, 2] - those[j, 2]
    return float(x * x + y * y + z * z)


@kernel
def nearest(points: Array, among: Array, reach: Array) -> Array:
    """For each point, the nearest of `among` within its reach, or -1. `among` is sorted by x."""
    found, along = np.full(len(points), -1), among[:, 0].copy()
    for i in range(len(points)):
        least, start = reach[i] ** 2, np.searchsorted(along, points[i, 0])
        for j, step in ((start, 1), (start - 1, -1)):
            while 0 <= j < len(among) and (along[j] - points[i, 0]) ** 2 < least:
                if squared_distance(points, i, among, j) < least:
                    found[i], least = j, squared_distance(points, i, among, j)
                j += step
    return found
