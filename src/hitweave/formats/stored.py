"""Events as read from a file, with the columns that hitweave does not know."""

from collections.abc import Container, Mapping
from dataclasses import dataclass, field

import pyarrow as pa

from hitweave.events.events import Events


@dataclass(frozen=True)
class StoredEvents(Events):
    """`unknown` has a table for "events" or a collection, row for row as they were read."""

    unknown: Mapping[str, pa.Table] = field(default_factory=dict)


def unknown_columns(table: pa.Table, known: Container[str]) -> pa.Table:
    return table.select([name for name in table.column_names if name not in known])
