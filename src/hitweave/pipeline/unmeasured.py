"""A track whose hits are all on parallel wires has no place or direction along them."""

from dataclasses import replace

import numpy as np

from hitweave.events.collection import Array
from hitweave.events.events import Events
from hitweave.events.schema import WIRE

_PARALLEL = 1e-3  # radians between two such wires
_ALONG = 0.1  # the component of a wire from which a coordinate depends on the place along it
_PREFIXES = ("", "last_")


def without_unmeasured(events: Events) -> Events:
    """Make NaN of such coordinates. A direction becomes that of the track's projection.

    Until here they hold the fit's guesses, whose errors are as large as the detector.
    """
    hits, tracks = events.hits, events.tracks
    if tracks is None or not len(tracks) or "kind" not in hits or "vx" not in hits:
        return events
    rows = np.flatnonzero(hits["track_id"] >= 0)
    if not (on_wire := hits["kind"][rows] == WIRE).any():
        return events
    ids = np.unique(tracks["track_id"])
    keys = tracks.group * len(ids) + np.searchsorted(ids, tracks["track_id"])
    own = hits.group[rows] * len(ids) + np.searchsorted(ids, hits["track_id"][rows])
    order = np.argsort(keys)
    track = order[np.searchsorted(keys, own, sorter=order)]

    axes, usual = np.stack([hits["v" + k][rows] for k in "xyz"], 1), np.zeros((len(tracks), 3))
    usual[track] = axes = axes / np.linalg.norm(axes, axis=1, keepdims=True).astype(float)
    crosses = ~on_wire | (np.linalg.norm(np.cross(axes, usual[track]), axis=1) > _PARALLEL)
    usual[track[crosses]] = 0
    if not (lost := np.abs(usual) > _ALONG).any():
        return events

    columns: dict[str, Array] = {}
    is_parallel = np.any(lost, axis=1)
    for name in (prefix + part for prefix in _PREFIXES for part in ("", "p", "direction_")):
        if name + "x" in tracks:
            values = np.stack([tracks[name + k] for k in "xyz"], 1)
            if name.endswith("direction_"):
                across = values - np.vecdot(values, usual)[:, None] * usual
                across /= np.linalg.norm(across, axis=1, keepdims=True)
                values = np.where(is_parallel.reshape(-1, 1), across, values).astype(values.dtype)
            values[lost] = np.nan
            columns |= {name + k: values[:, i].copy() for i, k in enumerate("xyz")}
    if "z0" in tracks:
        for name in ("z0", "tan_lambda", *(f"perigee_p{k}" for k in "xyz")):
            unknown = lost[:, "xyz".index(name[-1])] if "_p" in name else is_parallel
            columns[name] = np.where(unknown, np.nan, tracks[name])
    return replace(events, tracks=tracks.with_columns(**columns))
