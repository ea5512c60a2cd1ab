"""Apply a step to the events of some inputs, here or on Dask's workers."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from hitweave.execution.chunks import Chunk, chunks_of
from hitweave.execution.inputs import Inputs
from hitweave.execution.result import Result
from hitweave.execution.run import Run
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
