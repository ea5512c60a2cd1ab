"""Apply a step to the events of some inputs, here or on Dask's workers."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path
from typing import Any

from hitweave.events.events import Events
from hitweave.execution.chunks import Chunk, chunks_of
from hitweave.execution.inputs import Inputs, Repeats
from hitweave.execution.result import Progress, Result
from hitweave.execution.run import Run
from hitweave.execution.scheduler import Scheduler, cluster_map
from hitweave.execution.worker import Make
from hitweave.formats.read import BATCH_HITS
from hitweave.formats.selection import Selection


def produce(
    inputs: Inputs,
    events: Selection,
    make: Make,
    out: str | Path | None,
    metadata: Mapping[str, Any],
    *,
    batch_hits: int = BATCH_HITS,
    chunks: Iterable[Chunk] | None = None,
    **options: Any,
) -> Result:
    """Save the table that the step makes of each batch. The `options` are those of `Run`.

    `chunks` are those of these inputs and events, if the caller has cut them already.
    """
    run = Run(inputs, make, metadata, **options)
    run.depends_on = (run.depends_on, batch_hits, repr(events))
    return run.save(chunks or chunks_of(inputs, events, batch_hits), out)


def gather(
    inputs: Inputs,
    events: Selection,
    make: Make,
    scheduler: Scheduler = None,
    batch_hits: int = BATCH_HITS,
    progress: Progress | None = None,
) -> Iterator[Any]:
    """What the step makes of an iterator of batches: of all at once, or of each worker's chunk."""
    with inputs.downloads.naming_urls(), ExitStack() as stack:
        if scheduler is None:
            step = make(inputs.detector, stack)
            batches = stack.enter_context(closing(inputs.batches(events, batch_hits)))
            yield step(_reported(batches, progress))
            return
        run, repeats = Run(inputs, make, {}, scheduler), Repeats(len(inputs.sources))
        config, chunks = run.worker_config(), chunks_of(inputs, events, batch_hits)
        calls = (partial(config.summary, chunk) for chunk in run.for_workers(chunks))
        for summary, ids in stack.enter_context(closing(cluster_map(calls, scheduler))):
            for source, event_id, hit_counts in ids:
                repeats.refuse(source, event_id)
                if progress is not None:
                    progress(hit_counts)
            yield summary


def _reported(batches: Iterable[Events], progress: Progress | None) -> Iterator[Events]:
    for batch in batches:
        yield batch
        if progress is not None:
            progress(batch.hits.counts)
