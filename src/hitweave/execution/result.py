"""What `simulate` and `reconstruct` return, and the saving of their events."""

import logging
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq

from hitweave.errors import InputError
from hitweave.evaluation.run_quality import QualityTally, RunQuality
from hitweave.events.collection import Array
from hitweave.execution.labelling import Given, labels_of
from hitweave.extras import require_library
from hitweave.formats.arrow import no_events
from hitweave.formats.authorship import RECONSTRUCT, command_of, is_submission
from hitweave.formats.event_file import file_metadata
from hitweave.formats.flat_tables import flat_table, needed_for
from hitweave.formats.flow_columns import has_flow
from hitweave.formats.nested import has_fields
from hitweave.formats.root_file import root_table
from hitweave.formats.vectors import to_awkward
from hitweave.formats.write import is_root_output, same_columns, write_events

Progress: TypeAlias = Callable[[Array], None]  # hears the hit counts of each finished batch
# Sees a whole reconstruction's figures before its output appears: gives more metadata, or refuses.
Review: TypeAlias = Callable[[RunQuality], Mapping[str, Any]]


@dataclass(frozen=True)
class Result:
    """Events in the file or folder at `path` or, where no output was named, in memory."""

    path: Path | None
    n_events: int
    n_hits: int
    n_tracks: int
    metadata: Mapping[str, Any]
    table: pa.Table | None = field(default=None, repr=False)
    delimiter: str = field(default=",", repr=False)  # of a text file
    n_candidates: int | None = None  # None, unless there was particle flow
    n_jets: int | None = None
    inputs: Sequence[Given] = field(default=(), repr=False, compare=False)

    @property
    def quality(self) -> RunQuality | None:
        """None, unless the events were reconstructed."""
        return RunQuality(**self.metadata["quality"]) if "quality" in self.metadata else None

    def to_arrow(self, name: str | None = None) -> pa.Table:
        """All of the output, with a row for each event; or the flat table of this `name`.

        That is "tracks", "hits", "particles", "vertices", "jets", "events" or any other collection.
        """
        return self._stored() if name is None else flat_table(self._events(name), name)

    def to_pandas(self, name: str | None = None) -> Any:
        """What `to_arrow` gives, as a pandas frame."""
        require_library("pandas")
        return self.to_arrow(name).to_pandas()

    def to_polars(self, name: str | None = None) -> Any:
        """What `to_arrow` gives, as a Polars frame."""
        return require_library("polars").from_arrow(self.to_arrow(name))

    def labels(self, rows: Any = None) -> Any:
        """The `track_id` of each row of the input, in its order; -1 for a hit on no track.

        A frame gets a Series, with its index, and several inputs get a list. `rows` are any other
        table or file of these hits. Rows of events that the run left out get -1 too.
        """
        if rows is None and not self.inputs:
            raise InputError("Only `reconstruct` remembers its input, so name the rows to label.")
        events = self._events("hits")
        if rows is not None:
            own = (given for given in self.inputs if given.item is rows)
            return labels_of(events, next(own, Given(rows, is_input=False)))
        labels = [labels_of(events, given) for given in self.inputs]
        return labels if len(labels) > 1 else labels[0]

    def _events(self, name: str) -> pa.Table:
        """At least the columns that the flat table of this name needs."""
        if self.path is not None and is_submission(self.path):
            raise InputError(f"{self.path} holds only one table, which `to_arrow()` reads.")
        if self.path is None or self.path.suffix.lower() != ".parquet":
            return self._stored()
        return pq.read_table(self.path, columns=needed_for(name, pq.read_schema(self.path).names))

    def _stored(self) -> pa.Table:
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
        shown = {key: value for key, value in self.metadata.items() if key != "copies"}
        return {"output": self.path and str(self.path), **counts, **shown}


class Totals:
    """What is counted over the events of a run, or of one part of it."""

    def __init__(self, metadata: Mapping[str, Any], review: Review | None = None) -> None:
        self.metadata, self.review = dict(metadata), review
        self.counts, self.quality = Counter[str](), QualityTally()
        self._is_reconstruction = command_of(metadata) == RECONSTRUCT

    def counted(self, tables: Iterable[pa.Table], progress: Progress | None) -> Iterator[pa.Table]:
        for table in tables:
            yield table
            self.counts.update(_counts(table))
            if self._is_reconstruction and len(table):
                self.quality.add(table)
            if progress is not None:
                progress(_lengths(table, "hits"))

    def to_json(self) -> dict[str, Any]:
        return {"counts": dict(self.counts), "quality": self.quality.to_json()}

    def merge(self, other: Mapping[str, Any]) -> None:
        """Add other totals, as their `to_json` gives them."""
        self.counts.update(other["counts"])
        self.quality.merge(other["quality"])

    def finish(self) -> None:
        """Add the figures of the whole run to `metadata`."""
        if not self.counts["events"]:
            logging.getLogger("hitweave").warning("There are no events to write.")
        if self._is_reconstruction:
            quality = self.quality.figures()
            self.metadata["quality"] = asdict(quality)
            if self.review is not None:
                self.metadata |= self.review(quality)

    def finishing(self, tables: Iterable[pa.Table]) -> Iterator[pa.Table]:
        """At least one table. All must be counted by their end, when `metadata` is completed."""
        yield from tables
        self.finish()
        if not self.counts["events"]:
            yield no_events()

    def result(self, path: Path | None, table: pa.Table | None = None) -> Result:
        n = self.counts
        flow = n.get("candidates"), n.get("jets")
        return Result(path, n["events"], n["hits"], n["tracks"], self.metadata, table, ",", *flow)


def save(
    tables: Iterable[pa.Table],
    out: str | Path | None,
    metadata: Mapping[str, Any],
    *,
    progress: Progress | None = None,
    write: Callable[..., None] = write_events,
    review: Review | None = None,
) -> Result:
    totals = Totals(metadata, review)
    tables = totals.finishing(totals.counted(tables, progress))
    if out is None:
        table = pa.concat_tables(same_columns(tables))
        return totals.result(None, table.replace_schema_metadata(file_metadata(totals.metadata)))
    write(Path(out), tables, totals.metadata)
    return totals.result(Path(out))


def _counts(table: pa.Table) -> dict[str, int]:
    names = ["hits", "tracks", *(("candidates", "jets") if has_flow(table.schema) else ())]
    names += ["jets"] * has_fields(table.schema, "jets", ["constituents"])
    held = (name for name in names if name in table.schema.names)
    return {"events": len(table), **{name: int(_lengths(table, name).sum()) for name in held}}


def _lengths(table: pa.Table, name: str) -> Array:
    return np.asarray(pc.list_value_length(table[name]))
