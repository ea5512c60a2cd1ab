"""Events as read from a file, with the columns that hitweave does not know."""

from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import pyarrow as pa

from hitweave.events.events import Events


@dataclass(frozen=True)
class StoredEvents(Events):
    """`unknown` has a table for "events" or a collection, row for row as they were read."""

    unknown: Mapping[str, pa.Table] = field(default_factory=dict)

    def slice(self, start: int, stop: int) -> Self:
        stop, unknown = min(stop, len(self)), {}
        for name, table in self.unknown.items():
            rows = None if name == "events" else self.flow.get(name, getattr(self, name, None))
            first, last = (start, stop) if rows is None else rows.offsets[[start, stop]]
            unknown[name] = table.slice(first, last - first)
        return replace(super().slice(start, stop), unknown=unknown)

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        """With the unknown columns that all the parts have."""
        unknown = {}
        for name, first in parts[0].unknown.items():
            tables = [part.unknown.get(name, pa.table({})) for part in parts]
            if all({*table.column_names} == {*first.column_names} for table in tables):
                unknown[name] = pa.concat_tables(t.select(first.column_names) for t in tables)
        return replace(super().concatenate(parts), unknown=unknown)


def unknown_columns(table: pa.Table, known: Container[str]) -> pa.Table:
    return table.select([name for name in table.column_names if name not in known])
