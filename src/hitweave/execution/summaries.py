"""Sum up each chunk of events, for an output that is not an event file, and resume as those do."""

import pickle
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

from isal import igzip

from hitweave.execution.chunks import Chunk, chunks_of
from hitweave.execution.journal import Journal, open_journal
from hitweave.execution.run import Run, by_chunk, has_one
from hitweave.execution.scheduler import cluster_map
from hitweave.execution.worker import Summary, summary_of, with_ids
from hitweave.formats.selection import Selection

# What stored summaries are built of, besides their own classes. None of it can run other code.
_PLAIN = {
    ("array", "array"),
    ("array", "_array_reconstructor"),
    ("collections", "defaultdict"),
    ("functools", "partial"),
    ("numpy", "dtype"),
    ("numpy", "ndarray"),
    ("numpy._core.multiarray", "_reconstruct"),
    ("numpy._core.multiarray", "scalar"),
    ("numpy._core.numeric", "_frombuffer"),
}


@dataclass
class SummaryRun(Run):
    """`combine` joins the step's results for one chunk. They are made of these `classes`."""

    combine: Callable[[Iterable[Any]], Any] = list
    classes: tuple[type, ...] = ()

    @contextmanager
    def summaries(
        self, events: Selection, batch_hits: int, out: Path | None
    ) -> Iterator[Iterator[Any]]:
        """One for each chunk. They are kept beside `out` until the block has ended well."""
        self.depends_on = (self.depends_on, batch_hits, repr(events))
        with self.inputs.downloads.naming_urls(), ExitStack() as stack:
            is_short, chunks = has_one(chunks_of(self.inputs, events, batch_hits))
            if out is None or is_short:
                yield (summary.content for summary in self._made(chunks, stack))
            else:
                yield self._kept(chunks, stack.enter_context(open_journal(out)), out, stack)

    def _kept(
        self, chunks: Iterable[Chunk], journal: Journal, out: Path, stack: ExitStack
    ) -> Iterator[Any]:
        done = list(journal.resume(self._fingerprint(self._files, ".summary")))
        self._say_resumed(journal, out, sum(len(ids) for _, own in done for _, ids in own))
        for part, batches in done:
            for source, event_id in batches:
                self._repeats.refuse(source, event_id)
            with igzip.open(part) as file:
                yield _Reader(file, self.classes).load()
        for summary in self._made(islice(chunks, journal.n_parts, None), stack):
            with igzip.open(path := journal.scratch / "summary", "wb", compresslevel=1) as file:
                pickle.dump(summary.content, file, pickle.HIGHEST_PROTOCOL)
            journal.add(path, [[source, ids.tolist()] for source, ids, _ in summary.batches])
            yield summary.content

    def _made(self, chunks: Iterable[Chunk], stack: ExitStack) -> Iterator[Summary]:
        summaries: Iterator[Summary]
        if self.scheduler is None:
            step = with_ids(self.make(self.inputs.detector, stack))
            parts = by_chunk(self._stream(chunks, step, stack))
            summaries = (summary_of(part, self.combine) for part in parts)
        else:
            summary = partial(self.worker_config().summary, self.combine)
            calls = (partial(summary, chunk) for chunk in self.for_workers(chunks))
            summaries = stack.enter_context(closing(cluster_map(calls, self.scheduler)))
        for done in summaries:
            for source, event_id, hit_counts in done.batches:
                self._repeats.refuse(source, event_id)
                if self.progress is not None:
                    self.progress(hit_counts)
            yield done


class _Reader(pickle.Unpickler):
    """Only hitweave writes these files, but their folder may be one that others can write to."""

    def __init__(self, file: Any, classes: tuple[type, ...]) -> None:
        super().__init__(file)
        self.known = {(kind.__module__, kind.__qualname__) for kind in _with_subclasses(classes)}

    def find_class(self, module: str, name: str) -> Any:
        if (module, name) not in _PLAIN | self.known:
            raise pickle.UnpicklingError(f"{module}.{name} is no part of a summary.")
        return super().find_class(module, name)


def _with_subclasses(classes: Iterable[type]) -> Iterator[type]:
    for kind in classes:
        yield kind
        yield from _with_subclasses(kind.__subclasses__())
