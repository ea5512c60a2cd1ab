"""Curves from starting states, and how long they should be."""

import numpy as np

from hitweave.detectors.detector import Detector
from hitweave.events.collection import Array, Collection, offsets_of
from hitweave.fitting.medium import field_frame
from hitweave.physics.units import BENDING
from hitweave.reporting.event.curves import Field, fly

_STEP, _MOST_POINTS = 0.06, 2000  # radians between the points of a curve; points in one
_CROWD = 2000  # curves; more get fewer points each


def states(position: Array, momentum: Array, charge: Array, detector: Detector) -> Array:
    """The fields of a `Helix` in the field's frame, a row each."""
    frame = field_frame(detector)
    momentum = momentum @ frame.T
    with np.errstate(divide="ignore", invalid="ignore"):
        rest = np.column_stack([momentum, charge]) / np.hypot(*momentum.T[:2])[:, None]
    return np.column_stack([position @ frame.T, rest])


def flights(starts: Array, lengths: Array, detector: Detector) -> Collection:
    """A curve for each state that has a finite transverse path to fly."""
    entry = np.flatnonzero(np.isfinite(starts.sum(axis=1) + lengths))
    field = field_of(detector)
    turn = BENDING * field.strength * starts[entry, 6] * lengths[entry]
    curves = empty_curves(entry, turn)
    points = fly(starts[entry], lengths[entry], curves.offsets, field)
    return curves.with_columns(point=points @ field_frame(detector))


def field_of(detector: Detector) -> Field:
    frame = field_frame(detector)
    return Field(float(detector.field @ frame[2]), detector.field_profile, frame[:, 2].copy())


def empty_curves(entry: Array, turn: Array) -> Collection:
    least, step = (48, _STEP) if len(entry) < _CROWD else (10, 3 * _STEP)
    counts = np.minimum(least + np.abs(turn) / step, _MOST_POINTS).astype(np.int64)
    return Collection(offsets_of(counts), {"entry": np.repeat(entry, counts)})


def shares_along(curves: Collection) -> Array:
    """How far along its curve each point is, from 0 to 1."""
    return curves.place / (curves.counts - 1)[curves.group]


def by_z_if_steep(arcs: Array, starts: Array, z: Array) -> Array:
    """Along the field, z tells the path better than a circle that the field's profile bends."""
    with np.errstate(divide="ignore", invalid="ignore"):
        by_z = (z - starts[:, 2]) / starts[:, 5]
    return np.where((np.abs(starts[:, 5]) > 1) & np.isfinite(by_z), by_z, arcs)


def refined(starts: Array, lengths: Array, ends: Array, field: Field) -> Array:
    """Lengths along a circle, corrected so that flights in a profile stop beside their ends."""
    n = 16
    points = fly(starts, lengths, n * np.arange(len(starts) + 1), field)
    end, step = points[n - 1 :: n], points[n - 1 :: n] - points[n - 2 :: n]
    with np.errstate(divide="ignore", invalid="ignore"):
        more = ((ends - end) * step).sum(axis=1) / (step**2).sum(axis=1) / (n - 1)
    return lengths * (1 + np.where(np.abs(more) < 0.5, more, 0))
