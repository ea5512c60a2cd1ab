"""Where to draw one event's hits and fitted tracks."""

import math

import numpy as np

from hitweave.detectors.detector import Detector
from hitweave.detectors.geometry import WIRE
from hitweave.evaluation.residuals import MIN_FIT_WEIGHT
from hitweave.events.collection import Array, Collection
from hitweave.events.events import Events
from hitweave.events.schema import CDC, FITTED
from hitweave.kernel import inner
from hitweave.physics.helix import Helix, advance, arc_to_point, curvature, from_momentum

_CURVE_POINTS = 1000


def place(event: Events, detector: Detector) -> tuple[Array, dict[int, Array]]:
    """Each hit's x, y and z, and each fitted track's curve by its `track_id`.

    A wire hit lies on its wire at its track's z. Without a fit it is drawn at the middle of its
    wire, and its z is NaN.
    """
    hits, tracks, steps = event.hits, event.tracks, event.track_hits
    on_wire, field = hits["subdetector"] == CDC, float(detector.field[2])
    layers = detector.wire_layers[hits["layer"][on_wire]]
    lines = np.zeros(len(hits), WIRE)  # a point is a line along z
    lines["x"], lines["y"] = hits["x"], hits["y"]
    lines[on_wire] = detector.wires[layers["first_wire"] + hits["wire"][on_wire]]

    z, curves = np.full(len(hits), np.nan), {}
    if tracks is not None and steps is not None:
        rows = _rows_of(steps, hits)
        for track in np.flatnonzero(tracks["status"] == FITTED).tolist():
            span = slice(*steps.offsets[track : track + 2])
            own, kept = rows[span], steps["weight"][span] >= MIN_FIT_WEIGHT
            first, last = _state(tracks, track, ""), _state(tracks, track, "last_")
            curve, z[own] = _follow(first, last, lines[own], kept, field)
            curves[int(tracks["track_id"][track])] = curve

    ends = layers["z_backward"], layers["z_forward"]
    z[on_wire], z[~on_wire] = np.clip(z[on_wire], *ends), hits["z"][~on_wire]
    middle = np.zeros(len(hits))
    middle[on_wire] = np.mean(ends, axis=0)
    along = np.where(np.isnan(z), middle, z)
    x, y = (lines[axis] + lines[f"slope_{axis}"] * along for axis in "xy")
    return np.stack([x, y, z], axis=1), curves


def place_points(event: Events) -> tuple[Array, dict[int, Array]]:
    """Each space point's x, y and z, and by `track_id` the line through each track's points."""
    hits, tracks, steps = event.hits, event.tracks, event.track_hits
    points = np.stack([hits[axis] for axis in "xyz"], axis=1)
    if tracks is None or steps is None:
        return points, {}
    lines = np.split(points[_rows_of(steps, hits)], steps.offsets[1:])[:-1]
    return points, dict(zip(tracks["track_id"].tolist(), lines, strict=True))


def _rows_of(steps: Collection, hits: Collection) -> Array:
    by_id = np.argsort(hits["hit_id"])
    return by_id[np.searchsorted(hits["hit_id"], steps["hit_id"], sorter=by_id)]


def _state(tracks: Collection, row: int, prefix: str) -> Helix:
    names = (*(prefix + name for name in ("x", "y", "z", "px", "py", "pz")), "charge")
    return from_momentum(*(float(tracks[name][row]) for name in names))


def _follow(
    first: Helix, last: Helix, lines: Array, kept: Array, field: float
) -> tuple[Array, Array]:
    """A track's curve, and its z at each of its hits."""
    arcs, curve = np.zeros(kept.sum()), np.zeros((_CURVE_POINTS, 3))
    length = _walk(first, last, lines[kept], field, arcs)
    _trace(first, last, length, field, curve)
    # A hit that the fit rejected may be out of order, so it goes where the curve is nearest.
    x, y, z = curve.T[:, :, None]
    miss = np.hypot(lines["x"] + lines["slope_x"] * z - x, lines["y"] + lines["slope_y"] * z - y)
    hit_z = curve[miss.argmin(axis=0), 2]
    hit_z[kept] = np.interp(arcs, np.linspace(0, length, len(curve)), curve[:, 2])
    return curve, hit_z


@inner
def _walk(first: Helix, last: Helix, lines: Array, field: float, arcs: Array) -> float:
    """Find the transverse path to each hit in turn, and so count turns; return the path's end."""
    turn = 2 * math.pi / abs(curvature(first, field))
    here, path = first, 0.0
    for i in range(len(lines)):
        line = lines[i]
        for _ in range(2):  # the second pass meets a stereo wire at the right z
            x, y = line.x + line.slope_x * here.z, line.y + line.slope_y * here.z
            arc = arc_to_point(here, x, y, field)
            if arc < -turn / 4:  # hits are in order of flight, so it went the long way round
                arc += turn
            here, path = advance(here, arc, field), path + arc
        arcs[i] = path
    return path + arc_to_point(here, last.x, last.y, field)


@inner
def _trace(first: Helix, last: Helix, length: float, field: float, curve: Array) -> None:
    """Fade from the helix at the first hit to that at the last, since matter parts the two."""
    # Both must turn through the same angle, or a curler that slows down would fall out of step.
    back = length * first.q_over_pt / last.q_over_pt
    back -= arc_to_point(advance(last, -back, field), first.x, first.y, field)
    for i in range(len(curve)):
        share = i / (len(curve) - 1)
        ahead = advance(first, share * length, field)
        behind = advance(last, (share - 1) * back, field)
        curve[i, 0] = ahead.x + share * (behind.x - ahead.x)
        curve[i, 1] = ahead.y + share * (behind.y - ahead.y)
        curve[i, 2] = ahead.z + share * (behind.z - ahead.z)
