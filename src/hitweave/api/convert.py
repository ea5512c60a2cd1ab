"""Write events in another format, with the targets that their truth gives."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from functools import partial
from itertools import chain
from pathlib import Path, PurePath
from typing import Any, NamedTuple

import pyarrow as pa

from hitweave.detectors.detector import Detector
from hitweave.errors import InputError
from hitweave.events.collection import Array, Collection
from hitweave.execution.hot_pixels import with_hot_pixels
from hitweave.execution.identity import digest
from hitweave.execution.inputs import Input, Inputs, open_inputs, run_metadata
from hitweave.execution.objects import AnyCalibration, AnyDetector
from hitweave.execution.result import Progress, Result
from hitweave.execution.runner import produce
from hitweave.execution.scheduler import Scheduler
from hitweave.execution.skipping import skipped_events, without_bad_events
from hitweave.execution.summaries import SummaryRun
from hitweave.flow.contract import fullest_layouts, records_of
from hitweave.formats.arrow import to_arrow
from hitweave.formats.authorship import is_submission
from hitweave.formats.mlpf import wire
from hitweave.formats.mlpf.examples import to_examples
from hitweave.formats.mlpf.layouts import DEFAULT_VERSION, Layout, find_layout
from hitweave.formats.mlpf.parquet import write_parquet
from hitweave.formats.mlpf.records import Records
from hitweave.formats.mlpf.tfds import write_dataset
from hitweave.formats.read import BATCH_HITS
from hitweave.formats.selection import Selection
from hitweave.formats.stored import StoredEvents
from hitweave.pipeline.analysis import Analysis, with_chosen_jets

EVENTS, MLPF, TFDS = FORMATS = ("events", "mlpf", "tfds")


def convert(
    inputs: Input | Sequence[Input],
    out: str | Path | None = None,
    *,
    format: str = EVENTS,
    representation: str | None = None,
    version: str | None = None,
    sample: str | None = None,
    jets: str | None = None,
    detector: AnyDetector | None = None,
    calibration: AnyCalibration | None = None,
    field: float | None = None,
    events: Selection = None,
    skip_bad_events: bool = False,
    threads: int = 1,
    scheduler: Scheduler = None,
    progress: Progress | None = None,
) -> Result:
    """Write any input as an event file, or one with targets as MLPF's Parquet or TFDS data.

    "events" is Parquet or ROOT, by the name of `out`; without `out` it stays in memory. For "tfds",
    `out` is the data folder, and `sample` goes into the data set's name. `representation` is
    "objects" or "hits": by default "mlpf" holds all that the input has, and "tfds" the objects.
    `jets` makes a reconstruction's jets anew, with a definition as in `reconstruct`.
    """
    given = {"representation": representation, "version": version, "sample": sample, "jets": jets}
    _check_options(out, format, given)
    opened = with_hot_pixels(open_inputs(inputs, detector, calibration, None, field))
    if skip_bad_events:
        opened = without_bad_events(opened, events, scheduler)
    metadata = run_metadata(opened.setup, opened.detector, None, events=events)
    metadata["options"] |= Analysis.of(opened.detector, None, jets=jets).options()
    metadata |= skipped_events(opened)
    if format == EVENTS:
        options: dict[str, Any] = {"threads": threads, "scheduler": scheduler, "progress": progress}
        return produce(opened, events, partial(_as_tables, jets), out, metadata, **options)
    assert out is not None
    choice = _Choice(format, representation, version or DEFAULT_VERSION)
    out, sample = Path(out), sample or "sample"
    run = SummaryRun(
        opened,
        partial(_as_mlpf, choice),
        metadata,
        scheduler,
        threads,
        progress,
        depends_on=choice,
        classes=(_Piece, Layout, Records, Collection, PurePath),
    )
    with run.summaries(events, BATCH_HITS, _kept_beside(out, choice, sample)) as chunks:
        return _save(chain.from_iterable(chunks), out, choice, sample, opened, metadata)


def _check_options(out: str | Path | None, format: str, options: dict[str, str | None]) -> None:
    if format not in FORMATS:
        raise InputError(f"The format is one of {', '.join(FORMATS)}, not '{format}'.")
    unused = {
        EVENTS: ["representation", "version", "sample"],
        MLPF: ["sample", "jets"],
        TFDS: ["jets"],
    }[format]
    if given := [name for name in unused if options[name] is not None]:
        raise InputError(
            f"The format '{format}' has no {given[0]}, so choose another with --format."
        )
    if out is None and format != EVENTS:
        raise InputError(f"The format '{format}' needs an output.")
    if out is not None and format == EVENTS and is_submission(Path(out)):
        raise InputError(f"{out}: a converted file's name must end in .parquet or .root.")
    if out is not None and format == MLPF and Path(out).suffix.lower() != ".parquet":
        raise InputError(f"{out}: the name of MLPF's Parquet file must end in .parquet.")


def _as_tables(
    jets: str | None, detector: Detector, stack: ExitStack
) -> Callable[[StoredEvents], pa.Table]:
    return lambda batch: to_arrow(with_chosen_jets(batch, detector, jets), batch)


class _Choice(NamedTuple):
    format: str
    representation: str | None
    version: str


class _Piece(NamedTuple):
    """A batch as `Records` for Parquet, or as encoded examples for TFDS."""

    source: str
    layouts: list[Layout]
    hit_counts: Array
    content: Any


def _kept_beside(out: Path, choice: _Choice, sample: str) -> Path:
    """Several samples may be written into one folder at once, and it need not exist yet."""
    if choice.format == MLPF:
        return out
    name = digest(out.resolve(), choice, sample)[:8]
    return (out if out.is_dir() else out.parent) / f"tfds-{name}"


def _as_mlpf(
    choice: _Choice, detector: Detector, stack: ExitStack
) -> Callable[[StoredEvents], _Piece]:
    def piece(batch: StoredEvents) -> _Piece:
        if choice.representation is None:
            layouts = fullest_layouts(batch, detector.name, choice.version)
        else:
            layouts = [find_layout(detector.name, choice.representation, choice.version)]
        if choice.format == MLPF:
            return _Piece(batch.source, layouts, batch.hits.counts, records_of(batch, *layouts))
        examples = to_examples(records_of(batch, layouts[0]), layouts[0])
        return _Piece(batch.source, layouts[:1], batch.hits.counts, [*map(wire.encode, examples)])

    return piece


def _save(
    pieces: Iterator[_Piece],
    out: Path,
    choice: _Choice,
    sample: str,
    opened: Inputs,
    metadata: dict[str, Any],
) -> Result:
    if (first := next(pieces, None)) is None:
        raise InputError("There are no events to write.")
    layouts, n_events, n_hits = first.layouts, 0, 0

    def contents() -> Iterator[Any]:
        nonlocal n_events, n_hits
        for piece in chain([first], pieces):
            if piece.layouts != layouts:
                raise InputError(f"{piece.source} has other elements than the inputs before it.")
            yield piece.content
            n_events += len(piece.hit_counts)
            n_hits += int(piece.hit_counts.sum())

    if choice.format == MLPF:
        write_parquet(out, contents(), opened.files)
    else:
        out = write_dataset(out, sample, layouts[0], chain.from_iterable(contents()))
    written = {"format": choice.format, "version": choice.version}
    metadata["options"] |= written | {"representations": [one.representation for one in layouts]}
    return Result(out, n_events, n_hits, 0, metadata)
