"""Where a track can be extrapolated to. Lengths are in mm, in the detector's coordinates."""

from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from hitweave.detectors.description import plane_axes
from hitweave.errors import InputError
from hitweave.events.collection import Array

TO_POINT, TO_LINE, TO_PLANE, TO_CYLINDER = range(4)
# `axis` is a unit vector along a line or a cylinder, or a plane's normal; a point's is zero.
TARGET = np.dtype(
    [("kind", "i8"), ("radius", "f8"), *[(name, "f8", 3) for name in ("point", "axis", "u", "v")]]
)


@dataclass(frozen=True)
class Point:
    """The closest approach to a point. `position` is x, y and z, or such a row for each track."""

    position: ArrayLike = (0.0, 0.0, 0.0)


@dataclass(frozen=True)
class Line:
    """The closest approach to a line: by default the z axis, which gives the perigee."""

    point: ArrayLike = (0.0, 0.0, 0.0)
    direction: ArrayLike = (0.0, 0.0, 1.0)


@dataclass(frozen=True)
class Plane:
    """The crossing of an endless plane. Its axes u and v are those of a layer with this normal."""

    point: ArrayLike
    normal: ArrayLike = (0.0, 0.0, 1.0)


@dataclass(frozen=True)
class Cylinder:
    """The crossing of an endless cylinder: by default one round the z axis."""

    radius: float
    point: ArrayLike = (0.0, 0.0, 0.0)
    direction: ArrayLike = (0.0, 0.0, 1.0)


Target: TypeAlias = Point | Line | Plane | Cylinder


def target_records(target: Target, n_tracks: int) -> Array:
    """A `TARGET` for each track."""
    records = np.zeros(n_tracks, TARGET)
    match target:
        case Point(position):
            records["kind"], records["point"] = TO_POINT, _points(position, n_tracks)
            return records
        case Line(point, direction):
            records["kind"] = TO_LINE
        case Plane(point, direction):
            records["kind"] = TO_PLANE
        case Cylinder(radius, point, direction):
            if not 0 < radius < np.inf:
                raise InputError(f"A cylinder needs a positive radius, and not {radius}.")
            records["kind"], records["radius"] = TO_CYLINDER, radius
        case _:
            raise InputError(f"A target is a Point, a Line, a Plane or a Cylinder, not {target!r}.")
    axis = _points(direction, None)
    if not axis.any():
        raise InputError("A target's direction or normal cannot be zero.")
    records["point"] = _points(point, n_tracks)
    records["u"], records["v"], records["axis"] = plane_axes(tuple(axis))
    return records


def _points(given: ArrayLike, n_tracks: int | None) -> Array:
    rows = "" if n_tracks is None else f", or a row of three for each of the {n_tracks} tracks"
    wrong = InputError(f"A target's point or direction needs three finite numbers{rows}.")
    try:
        points = np.asarray(given, float)
    except (TypeError, ValueError):
        raise wrong from None
    if points.shape not in ((3,), (n_tracks, 3)) or not np.isfinite(points).all():
        raise wrong
    return points
