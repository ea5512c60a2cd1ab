"""What `simulate` and `reconstruct` return, and the saving of their events."""

import logging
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
from hitweave.formats.write import described, is_submission, write_events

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

    def to_arrow(self) -> pa.Table:
        """All of the output. `.to_pandas()` and `awkward.from_arrow` take it from there."""
        if self.path is None:
            return self.table
        if is_submission(self.path):
            dialect = pyarrow.csv.ParseOptions(delimiter=self.delimiter)
            return pyarrow.csv.read_csv(self.path, parse_options=dialect)
        return pq.read_table(self.path)

    def to_dict(self) -> dict[str, Any]:
        counts = {"events": self.n_events, "hits": self.n_hits, "tracks": self.n_tracks}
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
    n_events = n_hits = n_tracks = 0

    def counted() -> Iterator[pa.Table]:
        nonlocal n_events, n_hits, n_tracks
        for table in tables:
            yield table
            hits = _lengths(table, "hits")
            n_events, n_hits = n_events + len(table), n_hits + int(hits.sum())
            if "tracks" in table.schema.names:
                n_tracks += int(_lengths(table, "tracks").sum())
            if progress is not None:
                progress(hits)
        if not n_events:
            logging.getLogger("hitweave").warning("There are no events to write.")
            yield no_events()

    if out is None:
        table = pa.concat_tables(described(counted(), metadata))
        return Result(None, n_events, n_hits, n_tracks, metadata, table)
    write(Path(out), counted(), metadata, inputs)
    return Result(Path(out), n_events, n_hits, n_tracks, metadata)


def _lengths(table: pa.Table, name: str) -> Array:
    return np.asarray(table[name].combine_chunks().value_lengths())
