"""Cluster the particles or tracks of a result, or a user's own, into jets."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from hitweave.errors import InputError
from hitweave.events.collection import Collection, offsets_of
from hitweave.events.events import Events
from hitweave.execution.inputs import open_inputs
from hitweave.execution.result import Result
from hitweave.flow.jet_definition import JetDefinition
from hitweave.flow.kinematics import polar
from hitweave.formats.momenta import has_momenta, particle_table, read_momenta
from hitweave.formats.nested import as_lists, as_structs
from hitweave.formats.opening import open_table
from hitweave.formats.table import Table
from hitweave.formats.vectors import to_awkward
from hitweave.pipeline.analysis import with_missing_perigees
from hitweave.pipeline.jets import four_vectors, jets_of, particles_of

_CLUSTERED = ("candidates", "tracks", "reference", "targets")
_PARTS = ("px", "py", "pz", "energy")


@dataclass(frozen=True)
class Jets:
    """Each event's jets, by falling pT."""

    events: pa.Table  # what names each event
    jets: Collection  # their `vector`
    constituents: pa.Array

    def to_arrow(self) -> pa.Table:
        """A row for each jet."""
        vectors, keys = self.jets["vector"], self.events.take(self.jets.group)
        squared = vectors[:, 3] ** 2 - (vectors[:, :3] ** 2).sum(axis=1)
        columns = {name: keys[name] for name in keys.column_names} | self._parts() | polar(vectors)
        mass = np.sqrt(squared.clip(0))
        return pa.table(columns | {"mass": mass, "constituents": self.constituents})

    def to_awkward(self) -> Any:
        """A list of `vector` four-momenta for each event."""
        columns = self._parts() | {"constituents": self.constituents}
        return to_awkward(pa.table({"jets": as_structs(self.jets.offsets, columns)})).jets

    def _parts(self) -> dict[str, pa.Array]:
        return dict(zip(_PARTS, map(pa.array, self.jets["vector"].T), strict=True))


def jets(particles: Any, algorithm: str, *, of: str | None = None, **settings: float) -> Jets:
    """Jets of an `algorithm` such as "durham" or "anti-kt". `docs/jets.md` lists the `settings`.

    `particles` is a result or its file, whose candidates are clustered, or else its tracks, unless
    `of` names a collection. Or it is a table or an awkward array of your own, with px, py, pz or
    pt, eta, phi, and an energy or a mass.
    """
    definition = JetDefinition.parse(algorithm, **settings)
    if of not in (None, *_CLUSTERED):
        raise InputError(f"Jets are made of {', '.join(_CLUSTERED)}, and not of {of!r}.")
    own = _own_table(particles)
    if own is not None and of is not None:
        raise InputError(f"These are particles and not events, so they have no {of}.")
    batches = _of_events(particles, of) if own is None else [read_momenta(own)]
    if not (parts := [_clustered(*batch, definition) for batch in batches]):
        raise InputError("There is no event to make jets of.")
    return Jets(
        pa.concat_tables(part.events for part in parts),
        Collection.concatenate([part.jets for part in parts]),
        pa.concat_arrays([part.constituents for part in parts]),
    )


def _own_table(given: Any) -> Table | None:
    """None for events."""
    if isinstance(given, Result | Events | list | tuple | Iterator):
        return None
    if isinstance(given, str | Path) and not Path(given).is_file():
        return None
    table = open_table(given) if isinstance(given, str | Path) else particle_table(given)
    if has_momenta(table):
        return table
    if len(table.schema) and "source" not in table:
        raise InputError(f"{table.path}: particles need the columns px, py, pz or pt, eta, phi.")
    return None


def _of_events(inputs: Any, of: str | None) -> Iterator[tuple[pa.Table, Collection]]:
    opened = open_inputs(inputs, None, None)
    for batch in opened.batches(None):
        name = of or ("candidates" if "candidates" in batch.flow else "tracks")
        events = with_missing_perigees(batch, opened.detector) if name == "tracks" else batch
        rows = particles_of(events, name)
        keys = {"source": pa.repeat(batch.source, len(batch)), "event_id": batch.event_id}
        yield pa.table(keys), rows.with_columns(number=rows.place)


def _clustered(keys: pa.Table, particles: Collection, definition: JetDefinition) -> Jets:
    found, members = jets_of(four_vectors(particles), definition)
    numbers = particles["number"][particles.offsets[members.group] + members["value"]]
    sizes = np.bincount(found.offsets[members.group] + members["row"], minlength=len(found))
    return Jets(keys, found, as_lists(offsets_of(sizes), pa.array(numbers, pa.int64())))
