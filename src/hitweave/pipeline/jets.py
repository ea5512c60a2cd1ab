"""Jets of an event's candidates or, where there is no particle flow, of its tracks."""

import numpy as np

from hitweave.errors import InputError
from hitweave.events.collection import Array, Collection
from hitweave.events.events import Events
from hitweave.events.vectors import vectors_of
from hitweave.flow.jet_definition import JetDefinition
from hitweave.flow.jets import USUAL, cluster, is_pileup
from hitweave.flow.kinematics import cartesian, polar
from hitweave.formats.collections import list_name


def with_jets(events: Events, definition: JetDefinition = USUAL) -> Events:
    name = "candidates" if "candidates" in events.flow else "tracks"
    jets, constituents = jets_of(four_vectors(particles_of(events, name)), definition)
    stored = Collection(jets.offsets, polar(jets["vector"]))
    return events.with_flow(jets=stored, **{list_name("jets", "constituents"): constituents})


def particles_of(events: Events, name: str) -> Collection:
    rows = events.tracks if name == "tracks" else events.flow.get(name)
    if rows is None or not ("px" in rows or "pt" in rows):
        raise InputError(f"{events.source} has no {name} with momenta to make jets of.")
    return rows


def four_vectors(particles: Collection) -> Collection:
    """Each one's `vector`: a track's at its perigee, and NaN for pile-up.

    A particle with neither an energy nor a mass is massless.
    """
    prefix = "perigee_" if "perigee_px" in particles else ""
    if f"{prefix}px" in particles:
        momentum = vectors_of(particles, f"{prefix}p")
    else:
        momentum = cartesian({**particles.columns, "energy": particles["pt"]})[:, :3]
    energy = particles.columns.get("energy")
    if energy is None:
        energy = np.sqrt((momentum**2).sum(axis=1) + particles.columns.get("mass", 0.0) ** 2)
    vectors: Array = np.column_stack([momentum, np.where(is_pileup(particles), np.nan, energy)])
    return Collection(particles.offsets, {"vector": vectors})


def jets_of(particles: Collection, definition: JetDefinition) -> tuple[Collection, Collection]:
    """Each jet's `vector`; and the list of constituents, as rows within their event."""
    jets, jet = cluster(particles["vector"], particles.offsets, definition)
    members = np.flatnonzero(jet >= 0)
    members = members[np.argsort((jets.offsets[particles.group] + jet)[members], kind="stable")]
    listed = Collection(particles.offsets, {"row": jet, "value": particles.place})
    return jets, listed.take(members)
