"""Fitted tracks at their closest approach to a line along the field: in a solenoid, the beam."""

from collections.abc import Sequence

import numpy as np

from hitweave.detectors.detector import Detector
from hitweave.errors import InputError
from hitweave.events.collection import Array, Collection
from hitweave.fitting.extrapolate import arrival_columns, arrivals_at, track_states
from hitweave.fitting.medium import field_frame
from hitweave.propagation.targets import TARGET, TO_LINE

PERIGEE = ("d0", "z0", "phi", "tan_lambda", "q_over_pt")
# What a track calls them, since its own momentum and covariance are those at its first hit.
_STORED_AS = {"phi": "phi0"} | {k: f"perigee_{k}" for k in ("px", "py", "pz", "covariance")}
PERIGEE_COLUMNS = tuple(({name: name for name in PERIGEE} | _STORED_AS).values())


def at_perigee(tracks: Collection, detector: Detector, point: Array | None = None) -> Collection:
    """`PERIGEE`, its `covariance` and the momentum there, about `point` or else the origin."""
    states, frame = track_states(tracks, detector), field_frame(detector)
    lines = lines_along(frame[2], np.zeros(3) if point is None else point, len(tracks))
    there = arrival_columns(arrivals_at(states, lines, detector), states, frame)
    impact = {"d0": there.pop("u"), "z0": there.pop("v")}
    return Collection(tracks.offsets, {"track_id": tracks["track_id"], **impact, **there})


def with_perigees(tracks: Collection, detector: Detector, point: Array) -> Collection:
    """The tracks with the event file's columns for their perigees about this point."""
    perigees = at_perigee(tracks, detector, point).columns
    return tracks.with_columns(
        **{_STORED_AS.get(name, name): column for name, column in perigees.items()},
        **{f"reference_{axis}": np.full(len(tracks), point[k]) for k, axis in enumerate("xyz")},
    )


def lines_along(axis: Array, points: Array, n_tracks: int) -> Array:
    """A `TARGET` for each track, through one point or through a row of x, y and z for each."""
    lines = np.zeros(n_tracks, TARGET)
    lines["kind"], lines["point"], lines["axis"] = TO_LINE, points, axis
    return lines


def reference_point(given: Sequence[float] | str | None, detector: Detector) -> Array:
    """A user's x, y and z, or "x,y,z". By default, the line runs through the described source.

    That point then lies level with the origin, so that `z0` is a plain coordinate.
    """
    if given is None:
        centre, axis = np.array(detector.description.source.centre), field_frame(detector)[2]
        return np.asarray(centre - (centre @ axis) * axis)
    try:
        point = np.array(given.split(",") if isinstance(given, str) else given, float)
    except (TypeError, ValueError):
        point = np.zeros(0)
    if point.shape != (3,) or not np.isfinite(point).all():
        raise InputError(f"--perigee takes a point as X,Y,Z in mm, and not {given!r}.")
    return point
