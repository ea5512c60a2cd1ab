"""Kernels that trace tracks through the field, in the field's frame."""

import math
from typing import NamedTuple

import numpy as np

from hitweave.events.collection import Array
from hitweave.fitting.paths import helix_of
from hitweave.kernel import Record, inline, inner, kernel
from hitweave.physics.field import strength_between
from hitweave.physics.helix import Helix, advance, arc_to_point, curvature

_MOST_TURNS = 8  # that a particle is followed for, where nothing says on which turn a hit lies
_PER_TURN = 5.0  # mm: how much nearer a later turn must pass


class Field(NamedTuple):
    strength: float
    profile: Array
    along: Array  # the detector's z axis, which the profile follows


@inline
def _onto(helix: Helix, hit: Record, field: float) -> tuple[Helix, float]:
    """Fly to the next pass by a hit; also the transverse path, from -1/4 to 3/4 of a turn."""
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
def walk(starts: Array, hits: Array, offsets: Array, field: float, arcs: Array) -> None:
    """The transverse path to each of some tracks' hits, which are in order and so count turns."""
    for track in range(len(starts)):
        here, path = helix_of(starts[track]), 0.0
        for i in range(offsets[track], offsets[track + 1]):
            here, arc = _onto(here, hits[i], field)
            path += arc
            arcs[i] = path


@inner
def meet(starts: Array, hits: Array, z: Array, field: float, arcs: Array) -> None:
    """The transverse path from each start to its hit, on the likeliest turn. `z` may be NaN."""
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
def fly(starts: Array, lengths: Array, offsets: Array, field: Field) -> Array:
    """Points at even steps of transverse path, which may be negative."""
    points, (ax, ay, az) = np.empty((offsets[-1], 3)), field.along
    for track in range(len(starts)):
        here = helix_of(starts[track])
        step = lengths[track] / (offsets[track + 1] - offsets[track] - 1)
        for i in range(offsets[track], offsets[track + 1]):
            points[i, 0], points[i, 1], points[i, 2] = here.x, here.y, here.z
            z = here.x * ax + here.y * ay + here.z * az
            gain = step * (here.cos_phi * ax + here.sin_phi * ay + here.tan_lambda * az)
            scale = strength_between(field.profile, z, z + gain)[0]
            here = advance(here, step, field.strength * scale)
    return points


@inner
def path_back(first: Array, last: Array, lengths: Array, field: float, backs: Array) -> None:
    """From the last state to the first, through the same angle as the way out.

    Otherwise a curler that slows down would fall out of step.
    """
    for track in range(len(first)):
        start, end = helix_of(first[track]), helix_of(last[track])
        back = lengths[track] * (start.q_over_pt / end.q_over_pt if end.q_over_pt else 1.0)
        backs[track] = back - arc_to_point(advance(end, -back, field), start.x, start.y, field)
