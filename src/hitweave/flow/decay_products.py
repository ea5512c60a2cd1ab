"""The candidates that a photon, K0S or Lambda turned into, as their common vertex shows them."""

import numpy as np

from hitweave.events.collection import Array, Collection
from hitweave.flow.kinematics import polar
from hitweave.formats.rows import find_rows
from hitweave.physics.decays import DECAYS


def with_parents(candidates: Collection, decays: Collection, tracks: Collection) -> Collection:
    """Add `parent_pdg` and `sibling`. Each daughter takes its direction from the vertex fit.

    `decays` is what `find_decays` gives for these `tracks`.
    """
    ids = tracks["track_id"][decays["tracks"]].ravel()
    rows = find_rows(decays.group.repeat(2), ids, candidates.group, candidates["track_id"])
    rows = rows.reshape(-1, 2)
    peak = np.select([decays["pdg"] == k.pdg for k in DECAYS], [k.peak for k in DECAYS])
    usable = np.flatnonzero((np.abs(decays["excess"]) < peak) & (rows >= 0).all(axis=1))
    chosen = _without_shared(usable[np.argsort(decays["cost"][usable], kind="stable")], rows)
    daughters, momenta = rows[chosen].ravel(), decays["momenta"][chosen].reshape(-1, 3)
    at_vertex = polar(np.pad(momenta, ((0, 0), (0, 1))))

    columns = {name: candidates[name].copy() for name in ("pt", "eta", "phi")}
    columns["pt"][daughters] *= np.cosh(columns["eta"][daughters]) / np.cosh(at_vertex["eta"])
    columns["eta"][daughters], columns["phi"][daughters] = at_vertex["eta"], at_vertex["phi"]
    parent, sibling = np.zeros(len(candidates), np.int64), np.full(len(candidates), -1)
    parent[daughters] = decays["pdg"][chosen].repeat(2)
    sibling[daughters] = candidates.place[rows[chosen, ::-1].ravel()]
    return candidates.with_columns(**columns, parent_pdg=parent, sibling=sibling)


def _without_shared(order: Array, daughters: Array) -> Array:
    """The decays in `order` whose daughters no earlier one has taken. An event has about one."""
    taken: set[int] = set()
    chosen = []
    for decay, pair in zip(order.tolist(), daughters[order].tolist(), strict=True):
        if taken.isdisjoint(pair):
            taken.update(pair)
            chosen.append(decay)
    return np.array(chosen, np.int64)
