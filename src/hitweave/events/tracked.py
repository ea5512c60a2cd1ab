"""Particles as the tracker saw them."""

from collections.abc import Mapping

import numpy as np

from hitweave.events.collection import Array, Collection
from hitweave.events.flow import CANDIDATES, CONVERSION_ELECTRONS
from hitweave.events.indexing import marked, rows_at


def as_tracked(
    flow: Mapping[str, Collection], name: str = "candidates"
) -> tuple[Collection, Array]:
    """The particles with each converted photon as its two electrons, which the targets list.

    Also gives the row of the particle that each is or belongs to.
    """
    found, electrons = flow[name], flow.get(CONVERSION_ELECTRONS)
    if electrons is None or name != "candidates":
        return found, np.arange(len(found))
    photon = rows_at(found, electrons.group, electrons["candidate"])
    converted = marked(photon, len(found))
    rows = np.sort(np.append(np.flatnonzero(~converted), photon))
    split, order = found.take(rows), np.argsort(photon, kind="stable")
    for column in CANDIDATES:
        split[column][converted[rows]] = electrons[column][order]
    return split, rows
