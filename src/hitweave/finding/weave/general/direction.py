"""Which way each track was flown."""

import math

import numpy as np

from hitweave.events.collection import Array
from hitweave.finding.points import from_source
from hitweave.finding.weave.general.candidates import Candidates
from hitweave.finding.weave.general.source import Source
from hitweave.finding.weave.general.surroundings import EventHits
from hitweave.fitting.paths import STEP, helix_of, reverse
from hitweave.jit.kernel import inner, kernel
from hitweave.physics.helix import curvature
from hitweave.physics.units import LIGHT_SPEED
from hitweave.physics.vectors import moved, norm
from hitweave.propagation.medium import Medium
from hitweave.propagation.parameters import position_of

_CLEAR = 8.0  # the chi2 by which the times must prefer one way
_STEEP = 0.25  # the share of a through-going track's length by which it must fall


@kernel
def orient(tracks: Candidates, event: EventHits, source: Source, medium: Medium) -> None:
    """By the hits' times; else downwards if it goes right through; else away from the source."""
    spare = np.empty(1, STEP)
    for k in range(len(tracks.scores)):
        path = tracks.steps[tracks.offsets[k] : tracks.offsets[k + 1]]
        first, last = helix_of(path[0].helix), helix_of(path[-1].helix)
        start, end = (
            from_source(path[0].helix, medium.source),
            from_source(path[-1].helix, medium.source),
        )
        nearest = start
        for step in path:
            nearest = min(nearest, from_source(step.helix, medium.source))
        turn = abs(curvature(first, medium.field) * (path[-1].arc - path[0].arc))
        through = math.isinf(source.width) or 2 * nearest < min(start, end)
        chord = moved(position_of(last, medium.frame), position_of(first, medium.frame), -1.0)
        backwards = end < start and (
            turn < math.pi
            or abs(last.z - medium.source[2]) < abs(first.z - medium.source[2]) - source.length
        )
        if through and turn < math.pi and abs(chord[1]) > _STEEP * norm(chord):
            backwards = chord[1] > 0
        forwards_by = _chi2_backwards_less_forwards(path, event.surroundings)
        if forwards_by < 0 if abs(forwards_by) > _CLEAR else backwards:
            reverse(path, spare)


@inner
def _chi2_backwards_less_forwards(path: Array, surroundings: Array) -> float:
    weights = flights = times = products = 0.0
    secant = math.hypot(1, helix_of(path[0].helix).tan_lambda)
    for step in path:
        around, flight = surroundings[step.hit], step.arc * secant / LIGHT_SPEED
        if math.isfinite(around.time_variance):
            weight = 1 / around.time_variance
            weights, flights, times = (
                weights + weight,
                flights + weight * flight,
                times + weight * around.time,
            )
            products += weight * flight * around.time
    return 4 * (products - flights * times / weights) if weights else 0.0
