"""Say which target each node belongs to, and which node stands for each target."""

import numpy as np

from hitweave.events.collection import Array, Collection
from hitweave.events.events import Events
from hitweave.events.indexing import pick
from hitweave.flow.contributions import Contributions
from hitweave.flow.learned.hits import TRACKER, nodes_holding
from hitweave.formats.rows import find_rows
from hitweave.physics.angles import wrapped

_FARTHEST = 4.0  # in `mismatch`: a track that far from its target is some daughter's


def labelled(nodes: Collection, events: Events, inputs: str) -> Collection:
    """Add `target`, a row among the event's targets or -1, and `representative`."""
    targets, is_track = events.flow["targets"], nodes["is_track"]
    if inputs == "objects":
        number, chosen = np.zeros(len(nodes), np.int64), np.zeros(len(nodes), bool)
        for name, own in (("helices", is_track), ("clusters", ~is_track)):
            rows = nodes["row"][own]
            if len(rows):
                number[own] = events.flow[name]["particle_number"][rows]
                chosen[own] = events.flow[name]["representative"][rows]
        target = _target_rows(nodes.group, number, targets)
    else:
        target, chosen = _from_members(nodes, events)
    place = pick(targets.place, target, -1)
    return nodes.with_columns(target=place, representative=chosen & (target >= 0))


def labelled_hits(hits: Collection, events: Events) -> Collection:
    """Add `target`, as for nodes, from each hit's `particle_number`."""
    number, event, targets = np.zeros(len(hits), np.int64), hits.group, events.flow["targets"]
    in_tracker = hits["part"] == TRACKER
    for own, rows in ((in_tracker, events.hits), (~in_tracker, events.flow.get("cells"))):
        if rows is not None and own.any():
            number[own] = rows["particle_number"][rows.offsets[event[own]] + hits["row"][own]]
    target = pick(targets.place, _target_rows(event, number, targets), -1)
    return hits.with_columns(target=target.astype(np.int32))


def _from_members(nodes: Collection, events: Events) -> tuple[Array, Array]:
    """Our own tracks and clusters take their labels from their hits and cells.

    A target's representative is the track nearest to it in momentum, or else its heaviest free
    cluster. Harder targets choose first.
    """
    targets, is_track, flow = events.flow["targets"], nodes["is_track"], events.flow
    hits, cells = events.hits, flow["cells"]
    node, target, weight = (
        np.concatenate(parts)
        for parts in zip(
            _contributions(
                nodes, is_track, flow["helices"], "track_id", hits, np.ones(len(hits)), targets
            ),
            _contributions(
                nodes, ~is_track, flow["clusters"], "cluster_id", cells, cells["energy"], targets
            ),
            strict=True,
        )
    )
    heaviest, rising = np.full(len(nodes), -1), np.argsort(weight, kind="stable")
    heaviest[node[rising]] = target[rising]

    node, target, weight = node[target >= 0], target[target >= 0], weight[target >= 0]
    apart = mismatch(
        np.log(nodes["pt"][node]), nodes["eta"][node], nodes["phi"][node], targets, target
    )
    by_track = is_track[node]
    usable = np.where(
        by_track, (apart < _FARTHEST) & (heaviest[node] == target), weight > 0.1 * nodes["p"][node]
    )
    order = np.lexsort([np.where(by_track, apart, -weight), -targets["energy"][target], ~by_track])
    chosen, served = np.zeros(len(nodes), bool), np.zeros(len(targets), bool)
    for i in order[usable[order]]:
        if not (chosen[node[i]] or served[target[i]]):
            chosen[node[i]] = served[target[i]] = True
            heaviest[node[i]] = target[i]
    return heaviest, chosen


def _contributions(
    nodes: Collection,
    own: Array,
    objects: Collection,
    key: str,
    members: Collection,
    weight: Array,
    targets: Collection,
) -> tuple[Array, Array, Array]:
    """Each pair of a node and a target (-1: none) that share members, with their summed weight."""
    among = nodes_holding(members, key, objects, nodes, own)
    inside = among >= 0
    target = _target_rows(members.group[inside], members["particle_number"][inside], targets)
    shape = (len(nodes), len(targets) + 1)
    summed = Contributions.summed(among[inside], target + 1, weight[inside], shape)
    return summed.particle, summed.element - 1, summed.weight


def _target_rows(group: Array, number: Array, targets: Collection) -> Array:
    return find_rows(group, number, targets.group, targets["particle_number"])


def mismatch(log_pt: Array, eta: Array, phi: Array, targets: Collection, target: Array) -> Array:
    """The two terms of MLPF's matching: steps of 0.1 in angle, and factors of 2 in pt."""
    turn = wrapped(phi - targets["phi"][target])
    angle = np.hypot(eta - targets["eta"][target], turn)
    return angle / 0.1 + np.abs(log_pt - np.log(targets["pt"][target])) / np.log(2)
