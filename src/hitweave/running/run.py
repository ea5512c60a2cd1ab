"""Take shares of events through a step and into an output, from where an earlier run stopped."""

import logging
import os
import pickle
from collections import Counter
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping
from contextlib import ExitStack, closing
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain, count, islice, takewhile
from pathlib import Path
from secrets import token_hex
from typing import Any

import pyarrow as pa

from hitweave.errors import InputError
from hitweave.formats.atomic import check_target
from hitweave.formats.table import parquet_table
from hitweave.formats.write import check_output, other_columns, write_events
from hitweave.running import identity
from hitweave.running.cluster import Scheduler, cluster_map
from hitweave.running.inputs import Inputs, Repeats
from hitweave.running.journal import Journal, open_journal
from hitweave.running.result import Progress, Result, save
from hitweave.running.shares import Share
from hitweave.running.threads import ordered_map
from hitweave.running.worker import Make, Note, Orders, write_part

_END = object()  # of a share


@dataclass
class Run:
    """`make` goes to the workers, so with a scheduler it holds only names and full paths."""

    inputs: Inputs
    make: Make
    metadata: Mapping[str, Any]
    scheduler: Scheduler = None
    threads: int = 1
    progress: Progress | None = None
    also_read: Iterable[Path] = ()
    depends_on: Any = None  # whatever changes the output, beyond the files and the metadata
    write: Callable[..., None] = write_events
    _counts: Counter[str] = field(default_factory=Counter, init=False)
    _columns: str | None = field(default=None, init=False)

    def __post_init__(self) -> None:
        self._repeats = Repeats(len(self.inputs.sources))

    def save(self, shares: Iterable[Share], out: str | Path | None) -> Result:
        with self.inputs.downloads.naming_urls(), ExitStack() as stack:
            if out is None:
                return save(
                    self._tables(shares, stack), None, self.metadata, progress=self.progress
                )
            out, files = Path(out), [*self.inputs.event_files, *self.also_read]
            check_output(out)
            check_target(out, [*self.inputs.files, *files])
            stamps = [*map(identity.stamp, files)]
            journal = stack.enter_context(open_journal(out))
            written = journal.scratch / f"out-{out.name}"
            is_short, shares = _has_one(shares)
            if is_short:
                tables = self._tables(shares, stack)
                result = save(
                    tables, written, self.metadata, progress=self.progress, write=self.write
                )
            else:
                self._resume(journal, files, out)
                parts = self._parts(islice(shares, journal.n_parts, None), journal, stack)
                result = self._joined(parts, journal, written)
            for file, before in zip(files, stamps, strict=True):
                if identity.stamp(file)[:-1] != before[:-1]:  # a new link or mode changes ctime too
                    raise InputError(f"{file} has changed during the run.")
            assert result.path is not None
            result.path.replace(out.resolve())
            return replace(result, path=out)

    def orders(self) -> Orders:
        setup = self.inputs.setup
        described = identity.described_detector(setup, self.inputs.detector)
        return Orders(setup, described, pickle.dumps(self.make), self.threads)

    def sent(self, shares: Iterable[Share]) -> Iterator[Share]:
        for share in shares:
            yield [own for piece in share for own in piece.for_worker(self.inputs.detector)]

    def _tables(self, shares: Iterable[Share], stack: ExitStack) -> Iterator[pa.Table]:
        """Those of all the shares, with no parts between."""
        if self.scheduler is None:
            tables = (table for table in self._here(shares, stack) if table is not _END)
        else:
            calls = map(partial(partial, self.orders().tables), self.sent(shares))
            done = stack.enter_context(closing(cluster_map(calls, self.scheduler)))
            tables = (table for share in done for table in share)
        for table in tables:
            if len(table) and self._repeats.needed:
                self._repeats.refuse(table["source"][0].as_py(), table["event_id"].to_numpy())
            yield table

    def _here(self, shares: Iterable[Share], stack: ExitStack) -> Iterator[Any]:
        """Each share's tables and then its end, in one stream, so that no thread waits between."""
        step = self.make(self.inputs.detector, stack)

        def batches() -> Generator[Any, None, None]:
            for share in shares:
                for piece in share:
                    yield from piece.batches(self.inputs.detector)
                yield _END

        items = stack.enter_context(closing(batches()))
        tables = ordered_map(lambda item: item if item is _END else step(item), items, self.threads)
        return stack.enter_context(closing(tables))

    def _resume(self, journal: Journal, files: list[Path], out: Path) -> None:
        inputs = self.inputs
        in_memory = any(isinstance(source, pa.Table) for source in inputs.sources)
        fingerprint = identity.digest(
            token_hex() if in_memory else [inputs.downloads.shown(str(s)) for s in inputs.sources],
            [(identity.content if inputs.downloads.holds(f) else identity.stamp)(f) for f in files],
            identity.described_detector(inputs.setup, inputs.detector),
            identity.installed_package(),
            self.metadata,
            self.depends_on,
        )
        for note in journal.resume(fingerprint):
            self._take(note)
        if journal.n_parts:
            done = f"{self._counts['n_events']:,}"
            logging.getLogger("hitweave").info("Resuming %s after %s events.", out, done)

    def _parts(self, shares: Iterable[Share], journal: Journal, stack: ExitStack) -> Iterator[Path]:
        """Add each share's part to the journal. Its file lasts until the next is asked for."""
        paths = partial(map, lambda number: journal.scratch / f"{number}.parquet")
        for note, path in zip(
            self._notes(shares, paths(count()), stack), paths(count()), strict=False
        ):
            self._take(note)
            journal.add(path if note["ids"] else None, note)
            if note["ids"]:
                yield path
                path.unlink()

    def _notes(
        self, shares: Iterable[Share], paths: Iterator[Path], stack: ExitStack
    ) -> Iterator[Note]:
        if self.scheduler is None:
            stream = self._here(shares, stack)
            for first in stream:
                tables = takewhile(lambda item: item is not _END, chain([first], stream))
                yield write_part(tables, next(paths), self.metadata, self.progress)
            return
        part = self.orders().part
        calls = (partial(part, share, next(paths), self.metadata) for share in self.sent(shares))
        for note, heard in stack.enter_context(closing(cluster_map(calls, self.scheduler))):
            if self.progress is not None:
                for hit_counts in heard:
                    self.progress(hit_counts)
            yield note

    def _take(self, note: Note) -> None:
        self._columns = self._columns or note["columns"]
        for source, event_id in note["ids"]:
            self._repeats.refuse(source, event_id)
            if note["columns"] != self._columns:
                raise other_columns(source)
        self._counts.update(note["counts"])

    def _joined(self, parts: Iterator[Path], journal: Journal, written: Path) -> Result:
        """An event file is the journal's own pages. Any other kind is written from them."""
        if written.suffix.lower() == ".parquet" and self.write is write_events:
            for _ in parts:
                pass
            if (pages := journal.sealed()) is not None:
                with pages.open("rb+") as file:
                    os.fsync(file.fileno())  # or a power cut could leave a name with no contents
                counts: dict[str, Any] = dict(self._counts)
                return Result(pages, metadata=self.metadata, **counts)
        stored = map(parquet_table, chain(filter(None, [journal.sealed()]), parts))
        tables = chain.from_iterable(table.chunks(table.schema.names) for table in stored)
        return save(tables, written, self.metadata, write=self.write)


def _has_one(shares: Iterable[Share]) -> tuple[bool, Iterator[Share]]:
    """Whether there is just one share, and all of them again."""
    ahead = list(islice(rest := iter(shares), 2))
    return len(ahead) == 1, chain((ahead.pop(0) for _ in range(len(ahead))), rest)
