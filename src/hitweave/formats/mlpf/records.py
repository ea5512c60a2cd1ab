"""A batch of events as MLPF holds them: matrices with a row for each element."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from hitweave.events.collection import Array, Collection
from hitweave.formats.bad_event import BadEvent
from hitweave.formats.joining import joined
from hitweave.formats.mlpf.layouts import KINDS


@dataclass(frozen=True)
class Records:
    """`fields` have the names of the Parquet files, such as `X_track` and `genjet`.

    Their columns are floats, named as in `layouts.py`. `genmet` has one, `pt`. Nothing is checked.
    """

    path: Path
    event_id: Array
    fields: Mapping[str, Collection]

    def __len__(self) -> int:
        return len(self.event_id)

    def __getitem__(self, name: str) -> Collection:
        return self.fields[name]

    def __contains__(self, name: str) -> bool:
        return name in self.fields

    def views(self, prefix: str) -> list[list[str]]:
        """For each representation that has them, the names of its `X`, `ytarget` or `ycand`."""
        names = ([f"{prefix}_{kind}" for kind in kinds] for kinds in (*KINDS.values(), ["element"]))
        return [view for view in names if all(name in self for name in view)]

    def particles(self, view: Sequence[str]) -> Collection:
        """The rows of a view of `ytarget` or `ycand` that hold a particle."""
        return joined([self[name].take(np.flatnonzero(self[name]["pdg"] != 0)) for name in view])

    def refuse(self, events: Array, problem: str) -> None:
        """`events` are places in this batch."""
        if len(events):
            raise BadEvent.of(self.path, self.event_id[events.min()], problem)


def named(offsets: Array, matrix: Array, names: Sequence[str]) -> Collection:
    columns = np.ascontiguousarray(matrix[:, : len(names)].T, np.float64)
    return Collection(offsets, dict(zip(names, columns, strict=True)))


def as_matrix(rows: Collection) -> Array:
    return np.stack(list(rows.columns.values()), axis=1, dtype=np.float64)


def non_finite(records: Records) -> Iterator[tuple[Array, str]]:
    """Each fault as its events and its words. So too for the functions below."""
    for field, rows in records.fields.items():
        for name, values in rows.columns.items():
            if not (finite := np.isfinite(values)).all():
                yield rows.group[~finite], f"{field} has a value of '{name}' that is not finite"


def misaligned(records: Records, prefix: str) -> Iterator[tuple[Array, str]]:
    for name in (name for view in records.views(prefix) for name in view):
        if (elements := name.replace(prefix, "X")) in records:
            differing = records[name].counts != records[elements].counts
            yield np.flatnonzero(differing), f"{name} and {elements} differ in length"


def repeated_numbers(particles: Collection) -> Iterator[tuple[Array, str]]:
    if "particle_number" in particles:
        order = np.lexsort([particles["particle_number"], particles.group])
        number, event = particles["particle_number"][order], particles.group[order]
        twice = (np.diff(number) == 0) & (np.diff(event) == 0) & (number[1:] != 0)
        if twice.any():
            yield event[1:][twice], f"particle number {number[1:][twice][0]:.0f} is repeated"
