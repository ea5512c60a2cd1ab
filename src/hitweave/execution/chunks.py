"""Cut a run's inputs into chunks of about a second's work.

The cuts depend on the inputs alone, so every way of running gives the same file, and a run may
resume on other machines. Row groups, entries and a folder's events can be read apart. A flat table
cannot: its events may be scattered, its truth is another table, and gzip has no way in but the
top. So a worker reads one of several such tables whole, and the run itself reads a large one, once.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Any, Protocol, TypeAlias

import numpy as np
import pyarrow.parquet as pq

from hitweave.detectors.detector import Detector
from hitweave.events.events import Events
from hitweave.execution.identity import stamp
from hitweave.execution.inputs import Inputs, prepared
from hitweave.execution.journal import Stopped
from hitweave.execution.naming import Label
from hitweave.formats.dataset import parts_of
from hitweave.formats.flat import files_beside
from hitweave.formats.flow_source import FlowSource
from hitweave.formats.folder import Folder
from hitweave.formats.grouping import batches
from hitweave.formats.opening import Source, files_of, open_source
from hitweave.formats.read import read_events, read_table
from hitweave.formats.registry import EVENT_FILE, file_type, format_of
from hitweave.formats.rows import event_ids
from hitweave.formats.selection import Selection, selected
from hitweave.formats.stored import StoredEvents
from hitweave.formats.table import Table, parquet_table, reading

CHUNK_BYTES = 8 << 20  # without compression
_PACKING = 3  # about what compression gains
_LARGEST = 24  # chunks' worth in a piece that cannot be cut, beyond which workers would idle
_MANY_INPUTS = 16  # keep a cluster busy however large each is


class Piece(Protocol):
    """Some consecutive events."""

    def batches(self, detector: Detector) -> Iterable[Any]: ...

    def for_worker(self, detector: Detector) -> Sequence["Piece"]:
        """The same events, in a form that another machine can use."""


Chunk: TypeAlias = Sequence[Piece]


@dataclass(frozen=True)
class _Held:
    """A batch that has been read already."""

    batch: StoredEvents
    label: Label

    def batches(self, detector: Detector) -> Iterable[StoredEvents]:
        return [prepared(self.batch, self.label)]

    def for_worker(self, detector: Detector) -> Sequence[Piece]:
        return [self]


@dataclass(frozen=True)
class _Unread:
    source: Source
    label: Label
    events: Selection
    batch_hits: int
    only_here: bool  # the copy of a URL
    row_groups: range | None = None  # of an event file
    skipped: Sequence[int] = ()

    def read(self, detector: Detector) -> Iterator[StoredEvents]:
        if self.row_groups is None:
            return read_events(
                self.source,
                detector,
                events=self.events,
                batch_hits=self.batch_hits,
                skipped=self.skipped,
            )
        path = Path(str(self.source))
        table = parquet_table(path, _footer(path), self.row_groups)
        return read_table(table, detector, self.events, self.batch_hits)

    def batches(self, detector: Detector) -> Iterable[StoredEvents]:
        if not Path(str(self.source)).exists():
            raise Stopped(f"{self.source} cannot be seen from the machine that is to read it.")
        return (prepared(batch, self.label) for batch in self.read(detector))

    def for_worker(self, detector: Detector) -> Sequence[Piece]:
        if self.only_here:
            return [_Held(batch, self.label) for batch in self.read(detector)]
        if not isinstance(folder := self.source, Folder):
            return [replace(self, source=Path(str(self.source)).absolute())]
        events = {
            number: {part: file.absolute() for part, file in files.items()}
            for number, files in folder.events.items()
        }
        return [replace(self, source=Folder(folder.path.absolute(), events))]


_Cut: TypeAlias = tuple[Piece, int, int]  # with its bytes and its events


def chunks_of(inputs: Inputs, events: Selection, batch_hits: int) -> Iterator[Chunk]:
    """At least one. A number of `events` counts across the inputs; a range applies to each."""
    chunk, size, n_inputs = list[Piece](), 0, len(inputs.sources)
    for number, (source, label) in enumerate(inputs.labelled(), 1):
        only_here = isinstance(source, Path | Folder) and inputs.downloads.holds(Path(str(source)))
        whole = _Unread(
            source, label, events, batch_hits, only_here, None, [*inputs.skipped_in(source)]
        )
        counted = isinstance(events, int) and number < n_inputs
        for piece, own_size, n_events in _cut(whole, inputs.detector, n_inputs, counted):
            if chunk and size + own_size > CHUNK_BYTES:
                yield chunk
                chunk, size = [], 0
            chunk.append(piece)
            size += own_size
            if isinstance(events, int):
                events -= n_events
    yield chunk


def _cut(whole: _Unread, detector: Detector, n_inputs: int, counted: bool) -> Iterable[_Cut]:
    """With `counted`, the next input needs to know how many events this one gave."""
    source = whole.source
    if isinstance(source, Folder):
        if len({frozenset(files) for files in source.events.values()}) == 1:
            return _folder_events(whole, source)
    elif isinstance(source, str | Path):
        files = [*files_of(Path(source)), *files_beside(Path(source)).values()]
        size = _PACKING * sum(file.stat().st_size for file in files)
        if size <= CHUNK_BYTES and not counted:
            return [(whole, size, 0)]
        table, parts = open_source(source), file_type(Path(source)).parts
        if parts == "entries" and isinstance(table, FlowSource):
            return _entries(whole, table, size)
        if parts == "row groups" and isinstance(table, Table) and _has_small_row_groups(table):
            return _row_groups(whole, table, detector)
        several = n_inputs > 1 and size <= _LARGEST * CHUNK_BYTES
        if (several or n_inputs >= _MANY_INPUTS) and not counted and not whole.only_here:
            return [(whole, size, 0)]
    return ((_Held(b, whole.label), _bytes_of(b), len(b)) for b in whole.read(detector))


def _folder_events(whole: _Unread, folder: Folder) -> Iterator[_Cut]:
    ids = np.array(list(folder.events), np.int64)
    ids = ids[selected(ids, whole.events, 0)]
    sizes = np.array([sum(map(_text_bytes, folder.events[i].values())) for i in ids], np.int64)
    for own in batches(sizes, CHUNK_BYTES):
        part = replace(folder, events={i: folder.events[i] for i in ids[own].tolist()})
        yield replace(whole, source=part, events=None), int(sizes[own].sum()), len(part.events)


def _entries(whole: _Unread, source: FlowSource, size: int) -> Iterator[_Cut]:
    """Such a file's event ids are its entry numbers."""
    ids = replace(source, skipped=whole.skipped).wanted(whole.events)
    each = 1 + size // max(source.n_entries, 1)
    step = abs(whole.events.step) if isinstance(whole.events, range) else 1
    for own in batches(np.full(len(ids), each), CHUNK_BYTES):
        numbers = range(int(ids[own][0]), int(ids[own][-1]) + 1, step)
        yield replace(whole, events=numbers), each * len(ids[own]), len(ids[own])


def _has_small_row_groups(table: Table) -> bool:
    """Whether this Parquet is an event file. Another program may have saved it in one group."""
    if format_of(table) is not EVENT_FILE:
        return False
    if table.path.is_dir():  # of parts
        return True
    footer = _footer(table.path)
    return bool(footer.num_row_groups) and (
        footer.row_group(0).total_byte_size <= _LARGEST * CHUNK_BYTES
    )


def _footer(path: Path) -> pq.FileMetaData:
    return _read_footer(path, stamp(path))


@lru_cache(1)
def _read_footer(path: Path, state: tuple[Any, ...]) -> pq.FileMetaData:
    """Every chunk of a file needs all of its footer. The `state` tells if it has changed."""
    with reading(path):
        return pq.read_metadata(path)


def _row_groups(whole: _Unread, table: Table, detector: Detector) -> Iterator[_Cut]:
    # Reading no events still checks the ids of the whole file, which no chunk sees.
    list(read_table(table, detector, 0, whole.batch_hits))
    events = whole.events
    for path in parts_of(table.path) if table.path.is_dir() else [table.path]:
        footer = _footer(path)
        groups = [*map(footer.row_group, range(footer.num_row_groups))]
        sizes = np.array([group.total_byte_size for group in groups], np.int64)
        for own in batches(sizes, CHUNK_BYTES):
            numbers = range(own.start, own.stop)
            if isinstance(events, range):
                tables = parquet_table(path, footer, numbers).chunks(["event_id"])
                parts = (event_ids(path, rows, "event_id", 0) for rows in tables)
                ids = np.concatenate([np.zeros(0, np.int64), *parts])
            else:  # only their number matters
                ids = np.zeros(sum(group.num_rows for group in groups[own]), np.int64)
            if n_events := int(selected(ids, events, 0).sum()):
                piece = replace(whole, source=path, events=events, row_groups=numbers)
                yield piece, int(sizes[own].sum()) * n_events // len(ids), n_events
            if isinstance(events, int) and not (events := events - n_events):
                return


def _text_bytes(file: Path) -> int:
    return file.stat().st_size * (_PACKING if file.suffix == ".gz" else 1)


def _bytes_of(events: Events) -> int:
    collections = filter(
        None, (events.hits, events.particles, events.tracks, *events.flow.values())
    )
    return 64 * len(events) + sum(v.nbytes for rows in collections for v in rows.columns.values())
