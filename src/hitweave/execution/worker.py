"""The unit of work: a chunk of the events in, and a part of the output out."""

import pickle
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import chain
from pathlib import Path
from secrets import token_hex
from threading import Lock
from typing import Any, NamedTuple, TypeAlias

import pyarrow as pa

from hitweave.detectors.detector import Detector
from hitweave.errors import InputError
from hitweave.events.collection import Array
from hitweave.execution.chunks import Chunk
from hitweave.execution.identity import described_detector, digest
from hitweave.execution.inputs import load_setup
from hitweave.execution.journal import Stopped, machine_fault
from hitweave.execution.result import Progress, Totals
from hitweave.execution.threads import ordered_map
from hitweave.formats.defaults import Setup
from hitweave.formats.write import same_columns, write_parquet

Step: TypeAlias = Callable[[Any], Any]
Make: TypeAlias = Callable[[Detector, ExitStack], Step]  # loads models and opens tables
PartInfo: TypeAlias = dict[str, Any]  # a part's `totals`, `columns` and `ids`, as plain data

_SPARSE = 0.3  # the fraction of the hits' values that are null
_LOADING = Lock()


def write_part(
    tables: Iterable[pa.Table], path: Path, metadata: Mapping[str, Any], progress: Progress | None
) -> PartInfo:
    """Write an event file if the name ends in .parquet, else an Arrow stream, which is quicker to
    write and to read back. Without events, nothing is written.
    """
    info: PartInfo = {"columns": None, "ids": []}
    totals = Totals(metadata)

    def recorded() -> Iterator[pa.Table]:
        for table in totals.counted(filter(len, tables), progress):
            info["ids"].append([table["source"][0].as_py(), table["event_id"].to_pylist()])
            yield table

    if (first := next(rest := recorded(), None)) is not None:
        info["columns"] = digest([(f.name, f.type, f.nullable) for f in first.schema])
        if path.suffix == ".parquet":
            write_parquet(path, chain([first], rest), metadata)
        else:
            options = pa.ipc.IpcWriteOptions(compression=_codec(first), use_threads=False)
            with pa.ipc.new_stream(str(path), first.schema, options=options) as stream:
                for table in same_columns(chain([first], rest)):
                    stream.write_table(table)
    return info | {"totals": totals.to_json()}


def _codec(table: pa.Table) -> str | None:
    """Columns of mostly nulls shrink several times. Dense numbers gain little, at much cost."""
    fields = table["hits"].chunk(0).values.flatten()
    n_nulls, n_values = sum(field.null_count for field in fields), sum(map(len, fields))
    return "lz4" if n_nulls > _SPARSE * n_values else None


def read_part(path: Path) -> Iterator[pa.Table]:
    """The tables of an Arrow stream. Mapping it saves a copy into fresh memory."""
    options = pa.ipc.IpcReadOptions(use_threads=False)
    with pa.memory_map(str(path)) as file:
        for batch in pa.ipc.open_stream(file, options=options):
            yield pa.Table.from_batches([batch])


class Summary(NamedTuple):
    content: Any
    batches: list[tuple[str, Array, Array]]  # the source, event ids and hit counts of each


def with_ids(step: Step) -> Step:
    return lambda batch: Summary(step(batch), [(batch.source, batch.event_id, batch.hits.counts)])


def summary_of(parts: Iterable[Summary], combine: Callable[[Iterable[Any]], Any]) -> Summary:
    batches = []

    def contents() -> Iterator[Any]:
        for part in parts:
            batches.extend(part.batches)
            yield part.content

    return Summary(combine(contents()), batches)


@dataclass(frozen=True)
class WorkerConfig:
    """All that a worker is told of a run: names and paths, and what they must lead to."""

    setup: Setup
    described: str
    make: bytes  # pickled, so that a run's configuration can be a key
    threads: int
    run: str = field(default_factory=token_hex)  # files may have changed since the last

    def tables(self, chunk: Chunk) -> list[pa.Table]:
        return list(self._tables(chunk))

    def part(
        self, chunk: Chunk, path: Path, metadata: Mapping[str, Any]
    ) -> tuple[PartInfo, list[Array]]:
        """Also the hit counts of each batch, for the progress bar."""
        if not path.parent.is_dir():
            raise Stopped(f"A worker cannot see {path.parents[2]}, where the output is to go.")
        counts: list[Array] = []
        try:
            return write_part(self._tables(chunk), path, metadata, counts.append), counts
        except InputError as error:
            raise machine_fault(error) or error from None  # the cause would not travel with it

    def summary(self, combine: Callable[[Iterable[Any]], Any], chunk: Chunk) -> Summary:
        return summary_of(self._results(chunk, with_ids(self._loaded()[1])), combine)

    def _tables(self, chunk: Chunk) -> Iterator[pa.Table]:
        return self._results(chunk, self._loaded()[1])

    def _results(self, chunk: Chunk, step: Step) -> Iterator[Any]:
        detector = self._loaded()[0]
        batches = chain.from_iterable(piece.batches(detector) for piece in chunk)
        with closing(ordered_map(step, batches, self.threads)) as tables:
            yield from tables

    def _loaded(self) -> tuple[Detector, Step, ExitStack]:
        try:
            with _LOADING:
                return _load(self)
        except InputError as error:  # such as a missing GPU, which spoils no other worker's parts
            raise Stopped(f"On a worker: {error}") from None


@lru_cache(4)
def _load(config: WorkerConfig) -> tuple[Detector, Step, ExitStack]:
    """Once for each process and run. What the stack holds is closed when the entry goes."""
    detector, stack = load_setup(config.setup), ExitStack()
    if described_detector(config.setup, detector) != config.described:
        raise InputError("hitweave or the detector is of another version than this run's.")
    return detector, pickle.loads(config.make)(detector, stack), stack
