"""The simulated particles, and their links to hits, cells and tracks."""

import numpy as np

from hitweave.events.collection import Array, Collection
from hitweave.events.flow import RAW_TRUTH
from hitweave.events.indexing import first_of_each, pick, rows_at
from hitweave.events.schema import PARENTS, PARTICLES
from hitweave.formats.edm4hep.deposits import TRACKERS, Deposits, is_left_out
from hitweave.formats.edm4hep.objects import MOMENTA
from hitweave.formats.edm4hep.podio import Entries, PodioFile
from hitweave.formats.edm4hep.tracks import track_places
from hitweave.formats.joining import joined

SIMULATED, CELL_LINKS, TRACK_LINKS = "MCParticles", "CalohitMCTruthLink", "SiTracksMCTruthLink"

_OVERLAY, _MADE_IN_SIMULATION = 1 << 23, 1 << 30  # bits of a particle's simulatorStatus
_BY_SECONDARY = 1 << 30  # of a simulated hit's quality: it was left by a child that was not saved


def read_generated(entries: Entries) -> Collection:
    rows = entries.read(
        SIMULATED,
        pdg="PDG",
        generator_status="generatorStatus",
        simulator_status="simulatorStatus",
        charge="charge",
        mass="mass",
        **MOMENTA,
    )
    return rows.with_columns(ispu=(rows["simulator_status"] & _OVERLAY != 0).astype(np.float64))


def read_lineage(entries: Entries, generated: Collection) -> Collection:
    """From the lists of daughters. Files converted from LCIO in 2021 filled only the parents."""
    for relation, ends in (("daughters", ("parent", "child")), ("parents", ("child", "parent"))):
        pointers = entries.indices(SIMULATED, relation, SIMULATED)
        used = entries.spans(SIMULATED, relation, pointers)
        index = pointers["index"][used["row"]]
        entries.rows_in(generated, used.group, index, SIMULATED)
        pairs = dict(zip(ends, (generated.place[used["owner"]], index), strict=True))
        if len(used) or f"{SIMULATED}#0" not in entries.file:
            break
    return Collection(used.offsets, pairs).take(np.flatnonzero(index >= 0))


def read_cell_links(entries: Entries, generated: Collection, cells: Deposits) -> Collection:
    pointers = entries.pointers(CELL_LINKS, "from")
    for name, _ in entries.by_target(pointers):
        if not is_left_out(name):
            raise entries.misdirected(CELL_LINKS, name, "the calorimeters' usual collections")
    links = _links(entries, CELL_LINKS, pointers, generated)
    links = links.with_columns(cell_id=cells.pointed_at(entries, pointers))
    return links.take(np.flatnonzero(links["cell_id"] >= 0))


def track_links_of(file: PodioFile, tracks: str) -> str | None:
    return next((name for name in (f"{tracks}MCTruthLink", TRACK_LINKS) if name in file), None)


def read_track_links(entries: Entries, name: str, generated: Collection, tracks: str) -> Collection:
    pointers = track_places(entries, name, "from", tracks)
    return _links(entries, name, pointers, generated).with_columns(track_id=pointers["index"])


def _links(entries: Entries, name: str, sources: Collection, generated: Collection) -> Collection:
    links, particles = entries.read(name, weight="weight"), entries.indices(name, "to", SIMULATED)
    torn = (links.counts != particles.counts) | (links.counts != sources.counts)
    entries.refuse(np.arange(len(entries)), torn, f"{name} is torn")
    entries.rows_in(generated, particles.group, particles["index"], name)
    return links.with_columns(particle=particles["index"])


def read_hit_links(entries: Entries, generated: Collection, hits: Deposits) -> Collection:
    """With `direct`: whether the particle itself left the hit."""
    parts = [Collection.empty(len(entries), RAW_TRUTH["hit_links"] | {"direct": np.bool_})]
    for part in (name for name, rows in hits.parts.items() if len(rows)):
        links, simulated = TRACKERS[part]
        if links not in entries.file or simulated not in entries.file:
            continue
        measured = entries.indices(links, "from", part)
        sources = entries.indices(links, "to", simulated)
        particles = entries.indices(simulated, "particle", SIMULATED)
        entries.rows_in(generated, particles.group, particles["index"], simulated)
        rows = entries.rows_in(particles, sources.group, sources["index"], links)
        direct = entries.read(simulated, bits="quality")["bits"] & _BY_SECONDARY == 0
        columns = {
            "hit_id": hits.places(entries, part, measured.group, measured["index"]),
            "particle": pick(particles["index"], rows, -1),
            "direct": np.append(direct, False)[rows],
        }
        real = np.flatnonzero((columns["hit_id"] >= 0) & (columns["particle"] >= 0))
        parts.append(Collection(measured.offsets, columns).take(real))
    return joined(parts)


def tracking_truth(
    entries: Entries,
    generated: Collection,
    lineage: Collection,
    links: Collection,
    hits: Collection,
) -> tuple[Collection, Collection]:
    """The hits with their `particle_id`, which counts the event's MCParticles from 1, and those."""
    links = links.take(np.flatnonzero(links["direct"]))
    particle_id = np.zeros(len(hits), np.int64)
    particle_id[hits.offsets[links.group] + links["hit_id"]] = links["particle"] + 1
    particles = generated.with_columns(
        **entries.read(SIMULATED, **{f"v{axis}": f"vertex.{axis}" for axis in "xyz"}).columns,
        particle_id=generated.place + 1,
        primary=generated["simulator_status"] & _MADE_IN_SIMULATION == 0,
        **_parents(generated, lineage),
    )
    seen = np.unique(generated.offsets[links.group] + links["particle"])
    particles = particles.only([*PARTICLES, *PARENTS]).take(seen)
    return hits.with_columns(particle_id=particle_id), particles


def _parents(generated: Collection, lineage: Collection) -> dict[str, Array]:
    """Of several parents, the one that comes first in the record."""
    child = rows_at(generated, lineage.group, lineage["child"])
    place = pick(lineage["parent"], first_of_each(child, len(generated), lineage["parent"]), -1)
    row = rows_at(generated, generated.group, place)
    return {"parent_id": place + 1, "parent_pdg": pick(generated["pdg"], row, 0)}
