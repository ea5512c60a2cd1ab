"""DBSCAN for the set voxels of a grid, whose neighbours need no search."""

import numpy as np

from hitweave.events.collection import Array
from hitweave.jit.kernel import inner, kernel


def dbscan(masks: Array, eps: float, min_samples: int) -> Array:
    """A cluster for each voxel of a row of 3D masks, or -1. The last axis is a circle."""
    reach = int(eps)
    steps = np.indices((2 * reach + 1,) * 3).reshape(3, -1).T - reach
    steps = np.ascontiguousarray(steps[(steps**2).sum(axis=1) <= eps**2])
    return _clusters(masks.ravel(), masks.shape[1:], steps, min_samples).reshape(masks.shape)


@kernel
def _clusters(mask: Array, shape: tuple[int, int, int], steps: Array, min_samples: int) -> Array:
    labels = np.full(len(mask), -1, np.int32)
    stack, near = np.empty(len(mask), np.int64), np.empty(len(steps), np.int64)
    cluster = 0
    for start in range(len(mask)):
        if not mask[start] or labels[start] >= 0:
            continue
        if _neighbours(mask, shape, steps, start, near) < min_samples:
            continue
        labels[start], stack[0], waiting = cluster, start, 1
        while waiting:
            waiting -= 1
            count = _neighbours(mask, shape, steps, stack[waiting], near)
            for k in range(count if count >= min_samples else 0):
                if labels[near[k]] < 0:
                    labels[near[k]], stack[waiting] = cluster, near[k]
                    waiting += 1
        cluster += 1
    return labels


@inner
def _neighbours(
    mask: Array, shape: tuple[int, int, int], steps: Array, voxel: int, near: Array
) -> int:
    """Write the set voxels within reach, itself among them, into `near`, and count them."""
    rest, k = divmod(voxel, shape[2])
    rest, j = divmod(rest, shape[1])
    grid, i = divmod(rest, shape[0])
    count = 0
    for s in range(len(steps)):
        a, b, c = i + steps[s, 0], j + steps[s, 1], (k + steps[s, 2]) % shape[2]
        if 0 <= a < shape[0] and 0 <= b < shape[1]:
            near[count] = ((grid * shape[0] + a) * shape[1] + b) * shape[2] + c
            count += mask[near[count]]
    return count
