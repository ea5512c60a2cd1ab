"""A calorimeter as plain tables: `NAME-cells`, with its truth in `NAME-links` and the particles."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pyarrow as pa

from hitweave.errors import InputError
from hitweave.events.collection import Array, Collection
from hitweave.events.flow import CELLS, ECAL, HCAL, OTHER
from hitweave.events.indexing import pick
from hitweave.formats.flow_columns import READ_AS
from hitweave.formats.lookup import Lookup, lookup
from hitweave.formats.points import coordinate
from hitweave.formats.rows import Rows, find_rows
from hitweave.formats.stored import StoredEvents, unknown_columns
from hitweave.formats.table import Table

UNKNOWN = -1  # as for any value that a format of particle flow does not store
_PARTS = {"ecal": ECAL, "hcal": HCAL, "muon": OTHER, "other": OTHER}
_CELLS = {k: CELLS[k] for k in ("cell_id", "subdetector", *"xyz", "energy", "time")}
_CELLS["readout_layer"] = CELLS["readout_layer"]
_LINKS = {"cell_id": np.int64, "particle_id": np.int64, "share": np.float64}
_READ = ("event_id", "layer", *_CELLS)
_STOPPED = 1 << 24  # a simulator's status, for a table that gives none: the particle was simulated


@dataclass(frozen=True)
class CellTables:
    cells: Lookup
    links: Lookup | None
    paths: dict[str, Path]

    def added_to(self, events: StoredEvents, hit_rows: Rows) -> StoredEvents:
        """With `cells` and, if there are links, the raw truth that targets are made from."""
        cells = self.cells.fetch(events.event_id)
        unknown = {**events.unknown, "cells": self.cells.fetch_others(events.event_id)}
        absent = {k: np.full(len(cells), UNKNOWN) for k in CELLS if k not in cells}
        cells = cells.with_columns(**absent).only(list(CELLS))
        if unknown["cells"].num_columns:
            cells = cells.with_columns(**{READ_AS: np.arange(len(cells))})
        hits, flow = events.hits, {"cells": cells}
        if "energy" in hit_rows:
            hits = hits.with_columns(energy=hit_rows.numbers("energy", np.float64))
            unknown["hits"] = unknown_columns(unknown["hits"], ["energy"])
        if self.links is not None and (particles := events.particles) is not None:
            others = unknown["particles"]
            record = Rows(self.paths["particles"], others, events.event_id, particles.offsets)
            flow["generated"] = _generated(particles, record)
            flow["lineage"] = _lineage(particles)
            flow["hit_links"] = _hit_links(hits, hit_rows, particles)
            flow["cell_links"] = self._cell_links(self.links, events.event_id, particles)
        return replace(events, hits=hits, flow=flow, unknown=unknown)

    def _cell_links(self, table: Lookup, event_id: Array, particles: Collection) -> Collection:
        links = table.fetch(event_id)
        place = _places(links.group, links["particle_id"], particles)
        for row in np.flatnonzero((place < 0) & (links["particle_id"] > 0))[:1]:
            raise InputError(
                f"{self.paths['links']}, event {event_id[links.group[row]]}: column 'particle_id'"
                f" has {links['particle_id'][row]}, which {self.paths['particles'].name} lacks."
            )
        return links.only(["cell_id"]).with_columns(particle=place, weight=links["share"])


@contextmanager
def cell_tables(cells: Table, links: Table | None, particles: Table | None) -> Iterator[CellTables]:
    cells.require("event_id", "cell_id", "subdetector", *"xyz", "energy")
    with ExitStack() as stack:
        found = CellTables(stack.enter_context(lookup(cells, _cells, _CELLS, _unread)), None, {})
        if links is not None:
            if particles is None:
                raise InputError(f"{links.path} needs its table of particles beside it.")
            links.require("event_id", *_LINKS)
            particles.require("pdg", "mass")
            paths = {"links": links.path, "particles": particles.path}
            found = CellTables(
                found.cells, stack.enter_context(lookup(links, _links, _LINKS)), paths
            )
        yield found


def _unread(rows: Rows) -> pa.Table:
    return unknown_columns(rows.table, _READ)


def _cells(rows: Rows) -> Collection:
    def optional(name: str, dtype: type) -> Array:
        return rows.numbers(name, dtype) if name in rows else np.full(len(rows), UNKNOWN, dtype)

    columns = {
        "cell_id": rows.ids("cell_id"),
        "subdetector": rows.choices("subdetector", _PARTS),
        **{axis: coordinate(rows, axis) for axis in "xyz"},
        "energy": rows.numbers("energy", np.float64),
        "time": optional("time", np.float64),
        "readout_layer": optional("layer", np.int64),
    }
    return Collection(rows.offsets, columns)


def _links(rows: Rows) -> Collection:
    links = Collection(rows.offsets, {k: rows.numbers(k, dtype) for k, dtype in _LINKS.items()})
    rows.refuse(links["share"] < 0, "share", "has {}, which is negative")
    return links


def _places(group: Array, particle_id: Array, particles: Collection) -> Array:
    """Where each id stands among its event's particles, or -1."""
    row = find_rows(group, particle_id, particles.group, particles["particle_id"])
    return pick(particles.place, np.where(particle_id > 0, row, -1), -1)


def _generated(particles: Collection, record: Rows) -> Collection:
    """`record` has the particles' other columns, row for row."""

    def given(name: str, default: Array) -> Array:
        return record.numbers(name, default.dtype) if name in record else default

    n = len(particles)
    return particles.only(["pdg", "px", "py", "pz"]).with_columns(
        charge=particles["charge"].astype(np.float64),
        mass=given("mass", np.zeros(n)),
        generator_status=given("generator_status", particles["primary"].astype(np.int64)),
        simulator_status=given("simulator_status", np.full(n, _STOPPED)),
        ispu=record.flags("ispu").astype(np.float64) if "ispu" in record else np.zeros(n),
    )


def _lineage(particles: Collection) -> Collection:
    parent_id = particles.columns.get("parent_id", np.zeros(len(particles), np.int64))
    pairs = {"parent": _places(particles.group, parent_id, particles), "child": particles.place}
    return Collection(particles.offsets, pairs).take(np.flatnonzero(pairs["parent"] >= 0))


def _hit_links(hits: Collection, rows: Rows, particles: Collection) -> Collection:
    """A hit of a secondary that the simulation did not keep counts for its `ancestor_id`."""
    if len(hits):
        rows.require("particle_id")
    owner = hits.columns.get("particle_id", np.zeros(0, np.int64))
    if "ancestor_id" in rows:
        ancestor = rows.numbers("ancestor_id", np.int64, rows.parse("ancestor_id")[1])
        owner = np.where(owner > 0, owner, ancestor)
    links = hits.only(["hit_id"]).with_columns(particle=_places(hits.group, owner, particles))
    return links.take(np.flatnonzero(links["particle"] >= 0))
