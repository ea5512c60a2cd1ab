"""Angles, taken the short way round, and directions."""

import math
from typing import Any

import numpy as np

from hitweave.events.collection import Array
from hitweave.jit.kernel import inline


def wrapped(angles: Any) -> Any:
    """An array or a tensor of the same angles, within half a turn of zero."""
    return (angles + math.pi) % math.tau - math.pi


@inline
def wrap(angle: float) -> float:
    """The same for kernels, where a remainder is slow."""
    return angle - math.tau * np.rint(angle * (1 / math.tau))


def unit(vectors: Array) -> Array:
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True).clip(1e-12)
