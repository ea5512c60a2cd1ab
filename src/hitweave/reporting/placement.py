"""Where to draw one event's hits and fitted tracks."""

import math

import numpy as np

from hitweave.detectors.detector import Detector
from hitweave.detectors.geometry import WIRE
from hitweave.events.collection import Array, Collection
from hitweave.events.events import Events
from hitweave.events.schema import CDC, FITTED
from hitweave.kernel import inner
from hitweave.physics.helix import Helix, advance, arc_to_point, curvature, from_momentum

_CURVE_POINTS = 400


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

    z, curves = np.where(on_wire, np.nan, hits["z"]), {}
    if tracks is not None and steps is not None:
        by_id = np.argsort(hits["hit_id"])
        rows = by_id[np.searchsorted(hits["hit_id"], steps["hit_id"], sorter=by_id)]
        for track in np.flatnonzero(tracks["status"] == FITTED).tolist():
            own = rows[steps.offsets[track] : steps.offsets[track + 1]]
            arcs, curve = np.zeros(len(own)), np.zeros((_CURVE_POINTS, 3))
            first, last = _state(tracks, track, ""), _state(tracks, track, "last_")
            length = _walk(first, last, lines[own], field, arcs)
            _trace(first, last, length, field, curve)
            curves[int(tracks["track_id"][track])] = curve
            track_z = np.interp(arcs, np.linspace(0, length, len(curve)), curve[:, 2])
            z[own] = np.where(on_wire[own], track_z, z[own])

    middle = np.zeros(len(hits))
    middle[on_wire] = (layers["z_backward"] + layers["z_forward"]) / 2
    along = np.where(np.isnan(z), middle, z)
    x, y = (lines[axis] + lines[f"slope_{axis}"] * along for axis in "xy")
    return np.stack([x, y, z], axis=1), curves


def _state(tracks: Collection, row: int, prefix: str) -> Helix:
    names = (*(prefix + name for name in ("x", "y", "z", "px", "py", "pz")), "charge")
    return from_momentum(*(float(tracks[name][row]) for name in names))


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
    for i in range(len(curve)):
        share = i / (len(curve) - 1)
        ahead = advance(first, share * length, field)
        behind = advance(last, (share - 1) * length, field)
        curve[i, 0] = ahead.x + share * (behind.x - ahead.x)
        curve[i, 1] = ahead.y + share * (behind.y - ahead.y)
        curve[i, 2] = ahead.z + share * (behind.z - ahead.z)
