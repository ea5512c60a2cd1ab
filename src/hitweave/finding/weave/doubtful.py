"""Tracks that a trained search is likely to have got wrong, by how they lie to each other."""

import math

import numpy as np

from hitweave.events.collection import Array
from hitweave.finding.sorting import sorted_order
from hitweave.fitting.paths import helix_of
from hitweave.jit.kernel import inline, inner, kernel
from hitweave.physics.helix import Helix, curvature

FEW_TRACKS, _OPPOSITE = 6, -0.95  # of an event that may be cosmic; a cosine
_JET_CORE, _JET, _CROWD = 0.015, 0.1, 7  # distances in eta and phi; tracks within the first
_SAME_CIRCLE, _LOOPER_RADIUS = 0.12, 0.5  # in the circle's radius; in the outermost hit's
_SAME_DIP = 0.05  # radians
_MOST_LOOPERS = 300  # tracks of an event, beyond which two circles match by chance


@kernel
def are_doubtful(helices: Array, offsets: Array, field: float, outermost: float) -> Array:
    """`helices` are those of the tracks' first hits."""
    doubtful = np.zeros(len(helices), np.bool_)
    for k in range(len(offsets) - 1):
        own, marks = helices[offsets[k] : offsets[k + 1]], doubtful[offsets[k] : offsets[k + 1]]
        eta = np.empty(len(own))
        for i in range(len(own)):
            eta[i] = math.asinh(own[i, 5])
        if field:
            _mark_jets(own, eta, sorted_order(eta.copy()), marks)
        if len(own) <= FEW_TRACKS:
            _mark_halves(own, eta, marks)
        if field and len(own) <= _MOST_LOOPERS:
            _mark_loopers(own, field, outermost, marks)
    return doubtful


@inner
def _mark_jets(helices: Array, eta: Array, order: Array, marks: Array) -> None:
    low = 0
    for i in order:
        while eta[order[low]] < eta[i] - _JET_CORE:
            low += 1
        near = 0
        for j in order[low:]:
            if eta[j] > eta[i] + _JET_CORE:
                break
            near += _apart2(helices, eta, i, j) < _JET_CORE**2
        if near > _CROWD:  # its neighbours may have traded hits with it
            for j in range(len(helices)):
                marks[j] |= _apart2(helices, eta, i, j) < _JET**2


@inline
def _apart2(helices: Array, eta: Array, i: int, j: int) -> float:
    apart = (helices[i, 3] - helices[j, 3]) ** 2 + (helices[i, 4] - helices[j, 4]) ** 2
    return float(apart + (eta[i] - eta[j]) ** 2)


@inner
def _mark_halves(helices: Array, eta: Array, marks: Array) -> None:
    """Two tracks that are back to back may be one that goes right through."""
    for i in range(len(helices)):
        for j in range(i):
            cosine = helices[i, 3] * helices[j, 3] + helices[i, 4] * helices[j, 4]
            if cosine < _OPPOSITE and abs(eta[i] + eta[j]) < _SAME_DIP:
                marks[i] = marks[j] = True


@inner
def _mark_loopers(helices: Array, field: float, outermost: float, marks: Array) -> None:
    for i in range(len(helices)):
        x, y, radius = _circle(helix_of(helices[i]), field)
        for j in range(i if radius < _LOOPER_RADIUS * outermost else 0):
            other_x, other_y, other_radius = _circle(helix_of(helices[j]), field)
            apart2 = (x - other_x) ** 2 + (y - other_y) ** 2 + (radius - other_radius) ** 2
            dips = math.atan(abs(helices[i, 5])) - math.atan(abs(helices[j, 5]))
            if apart2 < (_SAME_CIRCLE * radius) ** 2 and abs(dips) < _SAME_DIP:
                marks[i] = marks[j] = True


@inline
def _circle(helix: Helix, field: float) -> tuple[float, float, float]:
    signed = 1 / (curvature(helix, field) + 1e-12)
    return helix.x - signed * helix.sin_phi, helix.y + signed * helix.cos_phi, abs(signed)
