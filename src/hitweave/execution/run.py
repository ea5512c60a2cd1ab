"""Take chunks of events through a step and into an output, from where an earlier run stopped."""

import logging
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
from hitweave.execution import identity
from hitweave.execution.chunks import Chunk
from hitweave.execution.inputs import Inputs, Repeats
from hitweave.execution.journal import Journal, open_journal
from hitweave.execution.result import Progress, Result, Review, Totals, save
from hitweave.execution.scheduler import Scheduler, cluster_map
from hitweave.execution.threads import ordered_map
from hitweave.execution.worker import Make, PartInfo, Step, WorkerConfig, read_part, write_part
from hitweave.formats.arrow import no_events
from hitweave.formats.atomic import check_target, replace_output
from hitweave.formats.authorship import command_of, is_submission
from hitweave.formats.dataset import check_folder, names_folder, write_dataset
from hitweave.formats.edm4hep.write import is_edm4hep_output
from hitweave.formats.opening import is_in_memory
from hitweave.formats.write import (
    check_output,
    is_root_output,
    other_columns,
    write_events,
    write_parquet,
)

_END = object()  # of a chunk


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
    review: Review | None = None
    _columns: str | None = field(default=None, init=False)

    def __post_init__(self) -> None:
        self._repeats = Repeats(len(self.inputs.sources))

    @property
    def _files(self) -> list[Path]:
        return [*self.inputs.event_files, *self.also_read]

    def save(self, chunks: Iterable[Chunk], out: str | Path | None) -> Result:
        """`out` is a file, or a folder of parts if it ends in a slash. None is the memory."""
        with self.inputs.downloads.naming_urls(), ExitStack() as stack:
            if out is None:
                return self._without_journal(chunks, None, stack)
            in_parts, out, command = names_folder(out), Path(out), command_of(self.metadata)
            files = self._files
            _check_output(out, in_parts, [*self.inputs.files, *files], command)
            if is_edm4hep_output(out):
                from hitweave.pipeline.edm4hep_export import export_for  # others start sooner

                self.write = partial(write_events, export=export_for(self.inputs.detector))
            stamps = [*map(identity.stamp, files)]
            journal = stack.enter_context(open_journal(out))
            totals = Totals(self.metadata, self.review)
            if in_parts:
                done = self._resumed(journal, totals, files, out, ".parquet")
                parts = [*done, *self._parts(chunks, journal, totals, ".parquet", stack)]
                totals.finish()
                _check_unchanged(files, stamps)
                if not parts:
                    parts = [journal.scratch / "empty.parquet"]
                    write_parquet(parts[0], [no_events()], self.metadata)
                write_dataset(out, parts, totals.metadata, command)
                return totals.result(out)
            written = journal.scratch / f"out-{out.name}"
            is_short, chunks = has_one(chunks)
            if is_short:
                result = self._without_journal(chunks, written, stack)
            else:
                done = self._resumed(journal, totals, files, out, ".arrow")
                streams = chain(done, self._parts(chunks, journal, totals, ".arrow", stack))
                tables = totals.finishing(chain.from_iterable(map(read_part, streams)))
                self.write(written, tables, totals.metadata)
                result = totals.result(written)
            _check_unchanged(files, stamps)
            replace_output(written, out, command)
            return replace(result, path=out)

    def worker_config(self) -> WorkerConfig:
        import cloudpickle  # it comes with Dask, and sends a finder that a notebook defines

        setup = self.inputs.setup
        described = identity.described_detector(setup, self.inputs.detector)
        return WorkerConfig(setup, described, cloudpickle.dumps(self.make), self.threads)

    def for_workers(self, chunks: Iterable[Chunk]) -> Iterator[Chunk]:
        for chunk in chunks:
            yield [own for piece in chunk for own in piece.for_worker(self.inputs.detector)]

    def _without_journal(
        self, chunks: Iterable[Chunk], out: Path | None, stack: ExitStack
    ) -> Result:
        tables = self._tables(chunks, stack)
        return save(
            tables, out, self.metadata, progress=self.progress, write=self.write, review=self.review
        )

    def _tables(self, chunks: Iterable[Chunk], stack: ExitStack) -> Iterator[pa.Table]:
        """Those of all the chunks, with no parts between."""
        if self.scheduler is None:
            tables = (table for table in self._local_tables(chunks, stack) if table is not _END)
        else:
            config = self.worker_config()
            calls = (partial(config.tables, chunk) for chunk in self.for_workers(chunks))
            done = stack.enter_context(closing(cluster_map(calls, self.scheduler)))
            tables = (table for chunk in done for table in chunk)
        for table in tables:
            if len(table) and self._repeats.needed:
                self._repeats.refuse(table["source"][0].as_py(), table["event_id"].to_numpy())
            yield table

    def _local_tables(self, chunks: Iterable[Chunk], stack: ExitStack) -> Iterator[Any]:
        return self._stream(chunks, self.make(self.inputs.detector, stack), stack)

    def _stream(self, chunks: Iterable[Chunk], step: Step, stack: ExitStack) -> Iterator[Any]:
        """Each chunk's results and then its end, in one stream, so that no thread waits between."""

        def batches() -> Generator[Any, None, None]:
            for chunk in chunks:
                for piece in chunk:
                    yield from piece.batches(self.inputs.detector)
                yield _END

        items = stack.enter_context(closing(batches()))
        tables = ordered_map(lambda item: item if item is _END else step(item), items, self.threads)
        return stack.enter_context(closing(tables))

    def _resumed(
        self, journal: Journal, totals: Totals, files: list[Path], out: Path, suffix: str
    ) -> list[Path]:
        """The parts that an earlier run has finished. Their `suffix` tells their format."""
        parts = []
        for part, info in journal.resume(self._fingerprint(files, suffix)):
            self._add_part(info, totals)
            parts += [part] if part else []
        self._say_resumed(journal, out, totals.counts["events"])
        return parts

    def _fingerprint(self, files: list[Path], suffix: str) -> str:
        inputs = self.inputs
        in_memory = any(map(is_in_memory, inputs.sources))
        return identity.digest(
            token_hex() if in_memory else [inputs.downloads.shown(str(s)) for s in inputs.sources],
            [(identity.content if inputs.downloads.holds(f) else identity.stamp)(f) for f in files],
            identity.described_detector(inputs.setup, inputs.detector),
            identity.installed_package(),
            self.metadata,
            self.depends_on,
            suffix,
        )

    @staticmethod
    def _say_resumed(journal: Journal, out: Path, n_events: int) -> None:
        if journal.n_parts:
            logging.getLogger("hitweave").info("Resuming %s after %s events.", out, f"{n_events:,}")

    def _parts(
        self,
        chunks: Iterable[Chunk],
        journal: Journal,
        totals: Totals,
        suffix: str,
        stack: ExitStack,
    ) -> Iterator[Path]:
        """Make the parts that the journal lacks, and add each to it."""
        paths = partial(map, lambda number: journal.scratch / f"{number}{suffix}")
        infos = self._infos(islice(chunks, journal.n_parts, None), paths(count()), stack)
        for info, path in zip(infos, paths(count()), strict=False):
            self._add_part(info, totals)
            if part := journal.add(path if info["ids"] else None, info):
                yield part

    def _infos(
        self, chunks: Iterable[Chunk], paths: Iterator[Path], stack: ExitStack
    ) -> Iterator[PartInfo]:
        if self.scheduler is None:
            for tables in by_chunk(self._local_tables(chunks, stack)):
                yield write_part(tables, next(paths), self.metadata, self.progress)
            return
        part = self.worker_config().part
        calls = (
            partial(part, chunk, next(paths), self.metadata) for chunk in self.for_workers(chunks)
        )
        for info, counts in stack.enter_context(closing(cluster_map(calls, self.scheduler))):
            if self.progress is not None:
                for hit_counts in counts:
                    self.progress(hit_counts)
            yield info

    def _add_part(self, info: PartInfo, totals: Totals) -> None:
        self._columns = self._columns or info["columns"]
        for source, event_id in info["ids"]:
            self._repeats.refuse(source, event_id)
            if info["columns"] != self._columns:
                raise other_columns(source)
        totals.merge(info["totals"])


def by_chunk(stream: Iterator[Any]) -> Iterator[Iterator[Any]]:
    """Each must be read to its end before the next is asked for."""
    for first in stream:
        yield takewhile(lambda item: item is not _END, chain([first], stream))


def _check_output(out: Path, in_parts: bool, inputs: list[Path], command: str) -> None:
    if not in_parts:
        check_output(out)
        check_target(out, inputs, command)
    elif is_submission(out) or is_root_output(out):
        raise InputError(f"{out}/ would hold Parquet files, so leave out the slash or the ending.")
    else:
        check_folder(out, inputs, command)


def _check_unchanged(files: list[Path], stamps: list[tuple[Any, ...]]) -> None:
    for file, before in zip(files, stamps, strict=True):
        if identity.stamp(file)[:-1] != before[:-1]:  # a new link or mode changes ctime too
            raise InputError(f"{file} has changed during the run.")


def has_one(chunks: Iterable[Chunk]) -> tuple[bool, Iterator[Chunk]]:
    """Whether there is just one chunk, and all of them again."""
    ahead = list(islice(rest := iter(chunks), 2))
    return len(ahead) == 1, chain((ahead.pop(0) for _ in range(len(ahead))), rest)
