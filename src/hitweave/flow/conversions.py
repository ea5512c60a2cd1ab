"""A converted photon is one candidate, and its two electrons stand in a collection beside them."""

from collections.abc import Mapping

import numpy as np

from hitweave.events.collection import Collection
from hitweave.events.flow import CANDIDATES, CONVERSION_ELECTRONS
from hitweave.events.indexing import pick, rows_at
from hitweave.flow.kinematics import cartesian, on_mass_shell, polar
from hitweave.physics.decays import PHOTON


def with_converted_photons(flow: Mapping[str, Collection]) -> dict[str, Collection]:
    """The collections that change when each pair whose `parent_pdg` is 22 becomes its parent."""
    found = flow["candidates"]
    rows = np.flatnonzero(found["parent_pdg"] == PHOTON)
    sibling = rows_at(found, found.group, found["sibling"])
    host = np.arange(len(found))
    host[rows] = np.minimum(rows, sibling[rows])
    stays = host == np.arange(len(found))
    photons = rows[stays[rows]]

    electrons = found.only(list(CANDIDATES)).take(rows)
    electrons = on_mass_shell(electrons.with_columns(pdg=-11 * electrons["charge"].astype(int)))
    vectors = np.zeros((len(found), 4))
    np.add.at(vectors, host[rows], cartesian(electrons))
    own = polar(vectors[photons]) | {"pdg": PHOTON, "charge": 0, "track_id": -1}
    own |= {"parent_pdg": 0, "sibling": -1}
    columns = {name: values.copy() for name, values in found.columns.items()}
    for name, values in own.items():
        columns[name][photons] = values
    has_cluster = found["cluster_id"][photons] >= 0
    columns["cluster_id"][photons] = found["cluster_id"][
        np.where(has_cluster, photons, sibling[photons])
    ]
    merged = on_mass_shell(Collection(found.offsets, columns).take(np.flatnonzero(stays)))
    place = merged.place[(np.cumsum(stays) - 1)[host]]

    def renumbered(rows: Collection, column: str) -> Collection:
        return rows.with_columns(
            **{column: pick(place, rows_at(found, rows.group, rows[column]), -1)}
        )

    return {
        "candidates": renumbered(merged, "sibling"),
        CONVERSION_ELECTRONS: electrons.with_columns(candidate=place[rows]),
        **{
            k: renumbered(flow[k], "candidate")
            for k in ("clusters", "cells")
            if "candidate" in flow[k]
        },
    }
