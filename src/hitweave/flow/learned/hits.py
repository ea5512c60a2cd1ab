"""Every cell and tracker hit, with the track or patch that it is pooled into."""

import numpy as np

from hitweave.detectors.detector import Detector
from hitweave.detectors.requirements import calorimeter_of
from hitweave.events.collection import Array, Collection, offsets_of
from hitweave.events.events import Events
from hitweave.events.flow import OTHER
from hitweave.flow.clustering import calibrated_energy
from hitweave.flow.learned.graph import nearest
from hitweave.flow.learned.outlines import timed_events
from hitweave.flow.surfaces import depth_of
from hitweave.formats.rows import find_rows
from hitweave.physics.angles import unit

TRACKER = OTHER + 1  # the `part` of a tracker hit; a cell's is its `subdetector`
_SCHEMA = {
    **dict.fromkeys(("node", "row"), np.int32),
    **dict.fromkeys((*"xyz", "energy", "delay", "depth"), np.float32),
    "part": np.int8,
    "loose": np.bool_,
}


def no_hits(events: int) -> Collection:
    return Collection.empty(events, _SCHEMA)


def hits_of(events: Events, nodes: Collection, detector: Detector, inputs: str) -> Collection:
    """Each event's hits and cells, by their `node`, which counts within the event.

    Only the `inputs` "hits" have any. `row` counts within the event's `hits` or `cells`.
    A `loose` one is on no track and in no patch, and goes to the node that lies in its direction.
    """
    if inputs != "hits" or not len(nodes):
        return no_hits(len(events))
    flow, tracker, is_track = events.flow, events.hits, nodes["is_track"]
    cells, zeros = flow["cells"], np.zeros(len(tracker))
    columns = {
        "event": (tracker.group, cells.group),
        "node": (
            nodes_holding(tracker, "track_id", flow["helices"], nodes, is_track),
            nodes_holding(cells, "cluster_id", flow["clusters"], nodes, ~is_track),
        ),
        "row": (tracker.place, cells.place),
        **{axis: (tracker[axis], cells[axis]) for axis in "xyz"},
        "energy": (zeros, calibrated_energy(cells, detector).clip(min=0)),
        "delay": (
            zeros + np.nan,
            np.where(timed_events(cells)[cells.group], cells["time"], np.nan),
        ),
        "part": (zeros + TRACKER, cells["subdetector"]),
    }
    hits = {name: np.concatenate(parts) for name, parts in columns.items()}
    event, node = hits["event"], hits["node"]
    hits["depth"] = depth_of(hits["x"], hits["y"], hits["z"], calorimeter_of(detector).ecal)
    hits["loose"] = node < 0
    loose = np.flatnonzero(hits["loose"])
    node[loose] = _in_line(np.stack([hits[k][loose] for k in "xyz"], axis=1), event[loose], nodes)
    order = np.argsort(node)[np.count_nonzero(node < 0) :]  # an event may have no node at all
    hits["node"] = node - nodes.offsets[event]
    offsets = offsets_of(np.bincount(event[order], minlength=len(events)))
    return Collection(offsets, {k: hits[k][order].astype(kind) for k, kind in _SCHEMA.items()})


def nodes_holding(
    members: Collection, key: str, objects: Collection, nodes: Collection, own: Array
) -> Array:
    """For each hit or cell, the row of its node or -1. `own` marks the nodes of these `objects`."""
    rows = np.flatnonzero(own)
    ids = objects[key][nodes["row"][rows]]
    return np.append(rows, -1)[find_rows(members.group, members[key], nodes.group[rows], ids)]


def _in_line(points: Array, event: Array, nodes: Collection) -> Array:
    units, n = unit(np.concatenate([nodes["place"], points])), len(nodes)
    asking = n + np.arange(len(points))
    found = nearest(units, np.concatenate([nodes.group, event]), asking, np.arange(n), 1)[:, 0]
    return np.where(found < n, found, -1)
