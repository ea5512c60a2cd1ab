"""A reduced detector's hits, sorted for search, and what the finder assumes of its tracks."""

import math
from typing import NamedTuple

import numpy as np

from hitweave.detectors.reduced import LINEAR, UNIFORM, Reduced
from hitweave.errors import InputError
from hitweave.events.collection import Array, Collection, offsets_of
from hitweave.fitting.spiral import hit_variances, origin_variances
from hitweave.jit.kernel import inner

MOST_HITS = 50_000  # in an event; a search window holds a fixed fraction of a layer's hits
FREE = -1

SHELL_HIT = np.dtype(
    [
        ("key", "f8"),  # what a layer is sorted by: t or, in two dimensions, cos(theta)
        ("t", "f8"),
        ("theta", "f8"),
        ("is_disc", "i4"),
        ("owner", "i4"),  # a track of this event
        ("group", "i8"),  # as another finder has it
    ]
)
SHELL = np.dtype(
    [
        *[(name, "i8") for name in ("is_disc", "is_circle")],
        *[(name, "f8") for name in ("place", "extent", "var_t", "var_theta", "area", "hole")],
        # Of the event at hand:
        *[(name, "i8") for name in ("start", "stop")],
        ("reach", "f8"),  # the extent, or more if hits lie beyond it
        ("odds", "f8"),  # efficiency / (2 pi * the density of free hits)
    ]
)
_MOST_EFFICIENT = 0.98  # a hit may always be in a tail, or with another track


class Prior(NamedTuple):
    """What is known of a track before its hits."""

    is_line: bool
    is_uniform: bool
    least_turn: float  # in a unit of |z|, or of r in two dimensions
    most_turn: float
    var_r: float  # of the origin
    var_theta: float
    var_z: float
    efficiency: float


class ShellIndex(NamedTuple):
    rows: Array  # of the hits, for each point
    points: Array  # by event, then shell, then key
    offsets: Array  # by event and shell
    shells: Array  # the farthest from the origin first
    prior: Prior


def index_of(hits: Collection, spots: Array, groups: Array, reduced: Reduced) -> ShellIndex:
    if (most := hits.counts.max(initial=0)) > MOST_HITS:
        raise InputError(
            f"An event has {most:,} hits, and a reduced detector's limit is {MOST_HITS:,}."
        )
    efficiency = min(reduced.efficiency, _MOST_EFFICIENT)
    shells = _shells(reduced, efficiency)
    inward = np.argsort(-np.abs(shells["place"]), kind="stable")
    cell = hits.group * len(shells) + np.argsort(inward)[hits["layer"]]
    key = spots["t"] if reduced.dimension == 3 else np.cos(spots["theta"])
    rows, points = sorted_within(cell, key), np.empty(len(hits), SHELL_HIT)
    points["key"], points["group"], points["owner"] = key[rows], groups[rows], FREE
    for name in ("t", "theta", "is_disc"):
        points[name] = spots[name][rows]
    offsets = offsets_of(np.bincount(cell, minlength=len(hits.counts) * len(shells)))
    kinds = reduced.track_type == LINEAR, reduced.track_type == UNIFORM
    turns = 1 / reduced.pitch[1], 1 / reduced.pitch[0]
    prior = Prior(*kinds, *turns, *origin_variances(reduced), efficiency)
    return ShellIndex(rows, points, offsets, shells[inward], prior)


def sorted_within(group: Array, values: Array) -> Array:
    """Rows by group, then by value in single precision. One key sorts far faster than two."""
    bits = values.astype(np.float32).view(np.int32).astype(np.int64)
    return np.argsort((group << 32) + np.where(bits < 0, -(bits & 0x7FFFFFFF), bits), kind="stable")


def _shells(reduced: Reduced, efficiency: float) -> Array:
    var_r, var_theta, var_z = hit_variances(reduced)
    is_circle, shells = reduced.dimension == 2, []
    for _, _, is_disc, place, extent in reduced.shells:
        # A circle has no t. With this width, t drops out of every likelihood.
        width = math.sqrt(math.tau * var_z) if is_circle else extent * (1 if is_disc else 2)
        errors = (var_r if is_disc else var_z, var_theta)
        costs = (math.tau * width, -math.log(1 - efficiency))
        shells.append((is_disc, is_circle, place, extent, *errors, *costs, 0, 0, 0.0, 0.0))
    return np.array(shells, SHELL)


@inner
def open_event(shells: Array, points: Array, offsets: Array, event: int) -> None:
    for k in range(len(shells)):
        shell = shells[k]
        shell.start, shell.stop = offsets[event * len(shells) + k : event * len(shells) + k + 2]
        shell.reach = shell.extent
        if shell.stop > shell.start:
            shell.reach = max(shell.extent, -points[shell.start].t, points[shell.stop - 1].t)


@inner
def set_densities(shells: Array, points: Array, efficiency: float, fraction: float) -> None:
    """A hit counts for a track by how unlikely it is as one of `fraction` of the free hits."""
    for k in range(len(shells)):
        shell, rivals = shells[k], 0.5
        for i in range(shell.start, shell.stop):
            rivals += fraction * (points[i].owner == FREE)
        shell.odds = efficiency * shell.area / (math.tau * rivals)
