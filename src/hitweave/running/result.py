"""What `simulate` and `reconstruct` return, and the saving of their events."""

import logging
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq

from hitweave.events.collection import Array
from hitweave.formats.arrow import no_events
from hitweave.formats.flow_columns import has_flow
from hitweave.formats.root_file import root_table
from hitweave.formats.vectors import to_awkward
from hitweave.formats.write import described, is_root_output, is_submission, write_events

Progress: TypeAlias = Callable[[Array], None]  # hears the hit counts of each finished batch


@dataclass(frozen=True)
class Result:
    """Events in the file at `path` or, where no output was named, in memory."""

    path: Path | None
    n_events: int
    n_hits: int
    n_tracks: int
    metadata: Mapping[str, Any]
    table: pa.Table | None = field(default=None, repr=False)
    delimiter: str = field(default=",", repr=False)  # of a text file
    n_candidates: int | None = None  # None, unless there was particle flow
    n_jets: int | None = None

    def to_arrow(self) -> pa.Table:
        """All of the output. `.to_pandas()` takes it from there."""
        if self.path is None:
            return self.table
        if is_submission(self.path):
            dialect = pyarrow.csv.ParseOptions(delimiter=self.delimiter)
            return pyarrow.csv.read_csv(self.path, parse_options=dialect)
        if is_root_output(self.path):
            stored = root_table(self.path)
            chunks = stored.chunks(stored.schema.names)
            return pa.concat_tables([stored.schema.empty_table(), *chunks])
        return pq.read_table(self.path)

    def to_awkward(self) -> Any:
        """All of the output, with tracks, particles, candidates and jets as `vector` momenta.

        A track's `x, y, z` become its `position`, since `vector` takes x to mean px.
        """
        return to_awkward(self.to_arrow())

    def to_dict(self) -> dict[str, Any]:
        counts = {"events": self.n_events, "hits": self.n_hits, "tracks": self.n_tracks}
        flow = {"candidates": self.n_candidates, "jets": self.n_jets}
        counts |= {name: n for name, n in flow.items() if n is not None}
        return {"output": self.path and str(self.path), **counts, **self.metadata}


def save(
    tables: Iterable[pa.Table],
    out: str | Path | None,
    metadata: Mapping[str, Any],
    *,
    inputs: Iterable[Path] = (),
    progress: Progress | None = None,
    write: Callable[..., None] = write_events,
) -> Result:
    counts: Counter[str] = Counter()

    def counted() -> Iterator[pa.Table]:
        for table in tables:
            yield table
            counts.update(_counts(table))
            if progress is not None:
                progress(_lengths(table, "hits"))
        if not counts["events"]:
            logging.getLogger("hitweave").warning("There are no events to write.")
            yield no_events()

    path, table = None if out is None else Path(out), None
    if path is None:
        table = pa.concat_tables(described(counted(), metadata))
    else:
        write(path, counted(), metadata, inputs)
    flow = {"n_candidates": counts.get("candidates"), "n_jets": counts.get("jets")}
    return Result(
        path, counts["events"], counts["hits"], counts["tracks"], metadata, table, ",", **flow
    )


def _counts(table: pa.Table) -> dict[str, int]:
    names = ("hits", "tracks", *(("candidates", "jets") if has_flow(table.schema) else ()))
    held = (name for name in names if name in table.schema.names)
    return {"events": len(table), **{name: int(_lengths(table, name).sum()) for name in held}}


def _lengths(table: pa.Table, name: str) -> Array:
    return np.asarray(table[name].combine_chunks().value_lengths())
