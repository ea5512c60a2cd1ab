"""Curves from starting states, and how long they should be."""

import numpy as np

from hitweave.detectors.detector import Detector
from hitweave.events.collection import Array, Collection, offsets_of
from hitweave.fitting.medium import field_frame, medium_of
from hitweave.fitting.tracks import helices_of_states
from hitweave.physics.units import BENDING, PION_MASS
from hitweave.propagation.extrapolation import for_extrapolation
from hitweave.propagation.medium import Medium
from hitweave.propagation.targets import Point, target_records
from hitweave.reporting.event.curves import lengths_to, points_at

_STEP, _MOST_POINTS = 0.06, 2000  # radians between the points of a curve; points in one
_CROWD = 2000  # curves; more get fewer points each


def states(position: Array, momentum: Array, charge: Array, detector: Detector) -> Array:
    """The fields of a `Helix` in the field's frame, a row each."""
    return helices_of_states(position, momentum, charge, field_frame(detector))


def vacuum_of(detector: Detector) -> Medium:
    """The field alone. What the material did to a track shows in its hits and its last state."""
    medium = for_extrapolation(medium_of(detector, PION_MASS))
    return medium._replace(surfaces=medium.surfaces[:0], gas=medium.gas[:0])


def helix_field(detector: Detector) -> float:
    """The uniform field in which a helix counts a track's turns."""
    return vacuum_of(detector).field if detector.field_has_axis else 0.0


def secants(starts: Array) -> Array:
    """Length over arc."""
    return np.asarray(np.hypot(1, starts[:, 5]))


def flights(starts: Array, arcs: Array, detector: Detector) -> Collection:
    """A curve for each state that has a finite transverse path to fly."""
    lengths = arcs * secants(starts)
    curves = samples(starts, lengths, np.zeros(0, int), np.zeros(0), detector)
    return curves.with_columns(
        point=traced(starts, lengths, curves, detector) @ field_frame(detector)
    )


def samples(
    starts: Array, lengths: Array, owner: Array, places: Array, detector: Detector
) -> Collection:
    """The `fraction` of its length at which each curve gets a point: evenly, and at the `places`.

    Those are lengths along the curves of their `owner`. The column `place` names them, or is -1.
    """
    entry = np.flatnonzero(np.isfinite(starts.sum(axis=1) + lengths))
    turn = BENDING * vacuum_of(detector).field * starts[:, 6] * lengths / secants(starts)
    even = empty_curves(entry, turn[entry])
    given = np.flatnonzero(np.isin(owner, entry) & np.isfinite(places))
    with np.errstate(divide="ignore", invalid="ignore"):
        fraction = np.where(lengths[owner] > 0, places / lengths[owner], 0.0)[given].clip(0, 1)
    columns = {
        "entry": np.r_[even["entry"], owner[given]],
        "fraction": np.r_[fractions_along(even), fraction],
        "place": np.r_[np.full(len(even), -1), given],
    }
    order = np.lexsort((columns["fraction"], columns["entry"]))
    offsets = offsets_of(np.bincount(columns["entry"], minlength=len(starts))[entry])
    return Collection(offsets, {name: values[order] for name, values in columns.items()})


def traced(starts: Array, lengths: Array, curves: Collection, detector: Detector) -> Array:
    """The points of `samples`, in the field's frame."""
    entry, along = (
        curves["entry"][curves.offsets[:-1]],
        lengths[curves["entry"]] * curves["fraction"],
    )
    return points_at(starts[entry], along, curves.offsets, vacuum_of(detector))


def through_hits(points: Array, curves: Collection, hits: Array) -> Array:
    """Move curves onto the hits of their places, and by amounts in between from one to the next.

    That stands for the multiple scattering, of which a track's two end states say nothing.
    """
    pinned = curves["place"] >= 0
    misses = np.zeros_like(points)
    misses[pinned] = hits[curves["place"][pinned]] - points[pinned]
    # Curve k spans 2k to 2k + 1 of one scale, so that one interpolation serves them all.
    scale, known = 2 * curves.group + curves["fraction"], pinned.copy()
    ends = np.r_[curves.offsets[:-1], curves.offsets[1:] - 1]
    known[ends] = ~np.isin(scale[ends], scale[pinned]) | pinned[ends]
    if not pinned.any():
        return points
    between = np.column_stack([np.interp(scale, scale[known], k) for k in misses[known].T])
    return np.asarray(points + np.where(known[:, None], misses, between))


def empty_curves(entry: Array, turn: Array) -> Collection:
    least, step = (48, _STEP) if len(entry) < _CROWD else (10, 3 * _STEP)
    counts = np.minimum(least + np.abs(turn) / step, _MOST_POINTS).astype(np.int64)
    return Collection(offsets_of(counts), {"entry": np.repeat(entry, counts)})


def fractions_along(curves: Collection) -> Array:
    """How far along its curve each of evenly spaced points is, from 0 to 1."""
    return curves.place / (curves.counts - 1)[curves.group]


def by_z_if_steep(arcs: Array, starts: Array, z: Array) -> Array:
    """Along the field, z counts the turns better than a circle that an uneven field bends."""
    with np.errstate(divide="ignore", invalid="ignore"):
        by_z = (z - starts[:, 2]) / starts[:, 5]
    return np.where((np.abs(starts[:, 5]) > 1) & np.isfinite(by_z), by_z, arcs)


def lengths_near(starts: Array, arcs: Array, points: Array, detector: Detector) -> Array:
    """The length from each state to its closest approach to a point, about `arcs` away."""
    lengths, points = arcs * secants(starts), points @ field_frame(detector)
    rows = np.flatnonzero(np.isfinite(starts.sum(axis=1) + lengths + points.sum(axis=1)))
    targets = target_records(Point(points[rows]), len(rows))
    lengths[rows] = lengths_to(starts[rows], lengths[rows], targets, vacuum_of(detector))
    return np.asarray(lengths)
