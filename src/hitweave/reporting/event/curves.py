"""Kernels that find how far along a track its hits lie, and trace it with the propagator.

States and points are in the field's frame. An arc is a transverse path; a length lies in space.
"""

import math

import numpy as np

from hitweave.events.collection import Array
from hitweave.fitting.paths import helix_of
from hitweave.jit.kernel import Record, inline, inner, kernel
from hitweave.physics.helix import Helix, advance, arc_to_point, curvature
from hitweave.propagation.extrapolation import advance_by, propagate_to
from hitweave.propagation.matrices import TRANSPORT
from hitweave.propagation.medium import Medium

_MOST_TURNS = 8  # that a particle is followed for, where nothing says on which turn a hit lies
_PER_TURN = 5.0  # mm: how much nearer a later turn must pass


@inline
def _onto(helix: Helix, hit: Record, field: float) -> tuple[Helix, float]:
    """The helix at its next pass by a hit, and the arc, from -1/4 to 3/4 of a turn."""
    turn, path = math.tau / abs(curvature(helix, field)), 0.0
    for _ in range(2):  # the second pass meets a stereo wire at the right z
        x, y = _beside(hit, helix.z)
        arc = arc_to_point(helix, x, y, field)
        if arc < -turn / 4:  # it went the long way round
            arc += turn
        helix, path = advance(helix, arc, field), path + arc
    return helix, path


@inline
def _beside(hit: Record, z: float) -> tuple[float, float]:
    along = z if hit.on_wire else 0.0
    return hit.origin[0] + along * hit.u[0], hit.origin[1] + along * hit.u[1]


@inner
def arcs_in_order(starts: Array, hits: Array, offsets: Array, field: float, arcs: Array) -> None:
    """The arc to each of some tracks' hits, which are in order and so count turns."""
    for track in range(len(starts)):
        here, path = helix_of(starts[track]), 0.0
        for i in range(offsets[track], offsets[track + 1]):
            here, arc = _onto(here, hits[i], field)
            path += arc
            arcs[i] = path


@inner
def arcs_apart(starts: Array, hits: Array, z: Array, field: float, arcs: Array) -> None:
    """The arc from each start to its hit, on the likeliest turn. `z` may be NaN."""
    for i in range(len(starts)):
        here, hit, path, least = helix_of(starts[i]), hits[i], 0.0, np.inf
        turn = math.tau / abs(curvature(here, field))
        arcs[i] = np.nan
        for k in range(_MOST_TURNS if math.isfinite(turn) else 1):
            here, arc = _onto(here, hit, field)
            path += arc
            x, y = _beside(hit, here.z)
            beyond = max(hit.z_low - here.z, here.z - hit.z_high, 0.0)
            miss = math.hypot(x - here.x, y - here.y) + k * _PER_TURN
            miss += beyond if math.isnan(z[i]) else abs(z[i] - here.z)
            if miss < least:
                arcs[i], least = path, miss
            here, path = advance(here, turn, field), path + turn


@kernel
def lengths_to(starts: Array, guesses: Array, targets: Array, medium: Medium) -> Array:
    """The length from each start to its closest approach to a target, near a guess at it."""
    lengths, scratch = guesses.copy(), np.zeros(3, TRANSPORT)
    for i in range(len(starts)):
        # A track's hits follow each other, so one flight serves them all.
        if i == 0 or not np.array_equal(starts[i], starts[i - 1]):
            near, done = helix_of(starts[i]), 0.0
        near, done = advance_by(near, guesses[i] - done, medium, scratch), guesses[i]
        rest = propagate_to(near, targets[i], -1, medium, scratch)[1]
        if math.isfinite(rest):
            lengths[i] += rest
    return lengths


@kernel
def points_at(starts: Array, lengths: Array, offsets: Array, medium: Medium) -> Array:
    """The point after each length. `offsets` divides the lengths among the starts."""
    points, scratch = np.empty((len(lengths), 3)), np.zeros(3, TRANSPORT)
    for track in range(len(starts)):
        here, done = helix_of(starts[track]), 0.0
        for i in range(offsets[track], offsets[track + 1]):
            here, done = advance_by(here, lengths[i] - done, medium, scratch), lengths[i]
            points[i, 0], points[i, 1], points[i, 2] = here.x, here.y, here.z
    return points
