"""Describe a path to the filter: the propagation to each hit, and what the hit says.

The path runs from the last hit to the first. Each stage is a loop of its own, so that the
processor can work on several hits at once.
"""

import math

from hitweave.events.collection import Array
from hitweave.fitting.measurements import (
    arc_to_hit,
    drift_circle,
    drift_time,
    incidence,
    is_timed,
    plane_row,
    wire_row,
)
from hitweave.fitting.paths import helix_of, keep_helix
from hitweave.jit.kernel import Record, inline, inner
from hitweave.physics.helix import Helix, advance, offset_from, shifted
from hitweave.propagation.material import cross_layer
from hitweave.propagation.matrices import set_row, store
from hitweave.propagation.medium import Medium
from hitweave.propagation.propagator import extend_to_point, local_field, propagate_between
from hitweave.propagation.timing import arrival_time, time_per_arc

_OVERLAP_DEPTHS, _OVERLAP_GAP = (
    4.0,
    1.0,
)  # half depths and mm, within which two hits are one crossing


@inner
def linearise(
    path: Array,
    hits: Array,
    medium: Medium,
    bent: bool,
    t0: float,
    states: Array,
    measurements: Array,
    spare: Array,
) -> None:
    """The state at a hit is the one in which the track arrives, before the hit's material."""
    first, timed = len(path) - 1, False
    for i in range(len(path)):
        timed |= is_timed(hits[path[i].hit])
    time = t0 + arrival_time(helix_of(path[first].helix), medium) if timed else t0
    for i in range(len(path)):
        measurements[i].field = _slide_to_hit(path[i], hits[path[i].hit], bent, medium)

    slip = 0.0
    for i in range(first, 0, -1):
        step, later, measurement = path[i], path[i - 1], measurements[i]
        later.arc += slip
        start, arc = helix_of(later.helix), step.arc - later.arc
        layers = hits[later.hit].layer, hits[step.hit].layer
        end = propagate_between(start, arc, 1.0, layers, medium, states[i], spare[0])[0]
        measurement.arc_to_next = -arc
        if len(medium.profile) or medium.runge_kutta:  # the arcs may be those of a uniform field
            x, y = step.helix[0], step.helix[1]
            end, rest = extend_to_point(end, x, y, measurement.field, medium, states[i], spare[0])
            later.arc, slip = later.arc - rest, slip - rest
        keep_helix(measurement.arrival, end)

    for i in range(1, len(path)):
        hit, later_hit = hits[path[i].hit], hits[path[i - 1].hit]
        if hit.layer >= 0:
            _undo_layer(helix_of(path[i].helix), hit, later_hit, medium, states[i], measurements[i])
        elif hit.radiation_lengths:
            _undo_own_material(
                helix_of(path[i].helix), hit, medium, states[i], measurements[i].arrival
            )

    for i in range(first, -1, -1):
        helix, hit, measurement = helix_of(path[i].helix), hits[path[i].hit], measurements[i]
        if i < first and timed:
            time += measurements[i + 1].arc_to_next * time_per_arc(
                helix, medium.mass / medium.charge
            )
        if i > 0:
            u, z, phi, dip, q = offset_from(helix, helix_of(measurement.arrival), measurement.field)
            store(states[i].mismatch, (u, z, phi, dip, q))
        if hit.on_wire:
            _measure_wire(helix, hit, time, medium, states[i], measurement)
        else:
            _measure_sensor(helix, hit, states[i], measurement)


@inner
def delay_arrival(
    path: Array, hits: Array, medium: Medium, delay: float, measurements: Array
) -> None:
    """After `linearise`: the drift circles of a track that comes `delay` ns later on that path."""
    for i in range(len(path)):
        hit, measurement = hits[path[i].hit], measurements[i]
        if is_timed(hit):
            measurement.time -= delay
            circle = drift_circle(hit, measurement.time, medium)
            measurement.radius, measurement.variance[0], measurement.speed = circle


@inline
def _slide_to_hit(step: Record, hit: Record, bent: bool, medium: Medium) -> float:
    """Move a step along its track to the hit's wire or plane. Gives the field there."""
    helix = helix_of(step.helix)
    field = local_field(helix, medium)
    slide = arc_to_hit(helix, hit, field)
    helix = advance(helix, slide, field)
    if not bent or medium.holds_momentum:
        assumed = medium.charge * math.hypot(1, helix.tan_lambda) / medium.assumed_momentum
        assumed = math.copysign(assumed, helix.q_over_pt) if bent else assumed
        helix = shifted(helix, 0.0, 0.0, 0.0, 0.0, assumed - helix.q_over_pt)
    keep_helix(step.helix, helix)
    step.arc += slide
    return field


@inline
def _undo_layer(
    helix: Helix, hit: Record, later_hit: Record, medium: Medium, state: Record, measurement: Record
) -> None:
    end, layer = helix_of(measurement.arrival), medium.layers[hit.layer]
    cosine = incidence(helix, hit)
    height = abs(measurement.arc_to_next) * math.sqrt(1 + end.tan_lambda**2) * cosine
    # Two hits where modules overlap share their layer's material.
    if hit.layer != later_hit.layer or height > _OVERLAP_DEPTHS * layer.half_depth + _OVERLAP_GAP:
        keep_helix(measurement.arrival, cross_layer(end, layer, cosine, -1.0, medium, state))


@inner
def _undo_own_material(
    helix: Helix, hit: Record, medium: Medium, state: Record, arrival: Array
) -> None:
    cosine = 1.0 if hit.on_wire else incidence(helix, hit)
    keep_helix(arrival, cross_layer(helix_of(arrival), hit, cosine, -1.0, medium, state))


@inline
def _measure_wire(
    helix: Helix, hit: Record, arrival: float, medium: Medium, state: Record, measurement: Record
) -> None:
    distance, row = wire_row(helix, hit, measurement.field)
    set_row(state.rows, 0, row)
    measurement.centre[0], measurement.time = -distance, math.nan
    circle = hit.radius, hit.sigma_u**2, 0.0
    if is_timed(hit):
        measurement.time = drift_time(hit, helix.z, arrival, medium)
        circle = drift_circle(hit, measurement.time, medium)
    measurement.radius, measurement.variance[0], measurement.speed = circle


@inline
def _measure_sensor(helix: Helix, hit: Record, state: Record, measurement: Record) -> None:
    for k in range(hit.n_rows):
        measurement.centre[k], row = plane_row(helix, hit, hit.v if k else hit.u)
        measurement.variance[k] = (hit.sigma_v if k else hit.sigma_u) ** 2
        set_row(state.rows, k, row)
    measurement.radius, measurement.speed, measurement.time = 0.0, 0.0, math.nan
