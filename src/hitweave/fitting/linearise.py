"""Describe a path to the filter: the propagation to each hit, and what the hit says.

The path runs from the last hit to the first. Each stage is a loop of its own, so that the
processor can work on several hits at once.
"""

import math

from hitweave.events.collection import Array
from hitweave.fitting.kalman import set_row, store
from hitweave.fitting.measurements import (
    arc_to_hit,
    drift_circle,
    drift_time,
    incidence,
    plane_row,
    wire_row,
)
from hitweave.fitting.medium import Medium
from hitweave.fitting.paths import helix_of, keep_helix
from hitweave.kernel import Record, inline, inner
from hitweave.physics.helix import Helix, advance, offset_from, shifted
from hitweave.propagation.material import cross_layer
from hitweave.propagation.propagator import extend_to_point, local_field, propagate_between
from hitweave.propagation.timing import arrival_time, time_per_arc


@inner
def linearise(
    path: Array,
    hits: Array,
    medium: Medium,
    bent: bool,
    late: float,
    sites: Array,
    readings: Array,
    spare: Array,
) -> None:
    """The state at a space point is the one in which the track arrives, before its layer."""
    first, time = len(path) - 1, late
    if not len(medium.layers):
        time += arrival_time(helix_of(path[first].helix), medium)
    for i in range(len(path)):
        readings[i].field = _slide_to_hit(path[i], hits[path[i].hit], bent, medium)

    slip = 0.0
    for i in range(first, 0, -1):
        step, later, reading = path[i], path[i - 1], readings[i]
        later.arc += slip
        start, arc = helix_of(later.helix), step.arc - later.arc
        layers = hits[later.hit].element, hits[step.hit].element
        end = propagate_between(start, arc, 1.0, layers, medium, sites[i], spare[0])[0]
        reading.leg = -arc
        if len(medium.profile) or medium.runge_kutta:  # the arcs may be those of a uniform field
            x, y = step.helix[0], step.helix[1]
            end, rest = extend_to_point(end, x, y, reading.field, medium, sites[i], spare[0])
            later.arc, slip = later.arc - rest, slip - rest
        keep_helix(reading.arrival, end)

    for i in range(1, len(path) if len(medium.layers) else 0):
        hit, later_hit = hits[path[i].hit], hits[path[i - 1].hit]
        _undo_layer(helix_of(path[i].helix), hit, later_hit, medium, sites[i], readings[i])

    for i in range(first, -1, -1):
        helix, hit, reading = helix_of(path[i].helix), hits[path[i].hit], readings[i]
        if i < first and not len(medium.layers):
            time += readings[i + 1].leg * time_per_arc(helix, medium.mass / medium.charge)
        if i > 0:
            u, z, phi, dip, q = offset_from(helix, helix_of(reading.arrival), reading.field)
            store(sites[i].mismatch, (u, z, phi, dip, q))
        if hit.on_wire:
            _read_wire(helix, hit, time, medium, sites[i], reading)
        else:
            _read_point(helix, hit, sites[i], reading)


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
    helix: Helix, hit: Record, later_hit: Record, medium: Medium, site: Record, reading: Record
) -> None:
    end, layer = helix_of(reading.arrival), medium.layers[hit.element]
    cosine = incidence(helix, hit)
    height = abs(reading.leg) * math.sqrt(1 + end.tan_lambda**2) * cosine
    # Two hits where modules overlap share their layer's material.
    if hit.element != later_hit.element or height > 4 * layer.half_depth + 1:
        keep_helix(reading.arrival, cross_layer(end, layer, cosine, -1.0, medium, site))


@inline
def _read_wire(
    helix: Helix, hit: Record, arrival: float, medium: Medium, site: Record, reading: Record
) -> None:
    distance, row = wire_row(helix, hit, reading.field)
    set_row(site.rows, 0, row)
    reading.time = drift_time(hit, helix.z, arrival, medium)
    reading.radius, reading.variance[0], reading.speed = drift_circle(hit, reading.time, medium)
    reading.centre[0] = -distance


@inline
def _read_point(helix: Helix, hit: Record, site: Record, reading: Record) -> None:
    for k in range(2):
        reading.centre[k], row = plane_row(helix, hit, hit.v if k else hit.u)
        reading.variance[k] = (hit.sigma_v if k else hit.sigma_u) ** 2
        set_row(site.rows, k, row)
    reading.radius, reading.speed, reading.time = 0.0, 0.0, math.nan
