"""Simulate events into an event file."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa

from hitweave.detectors.detector import Detector
from hitweave.detectors.requirements import reduced_of
from hitweave.errors import InputError
from hitweave.execution.chunks import Piece
from hitweave.execution.inputs import Inputs, choose_setup, load_setup, run_metadata
from hitweave.execution.objects import AnyCalibration, AnyDetector
from hitweave.execution.result import Progress, Result
from hitweave.execution.run import Run
from hitweave.execution.scheduler import Scheduler
from hitweave.execution.worker import Step
from hitweave.formats.arrow import to_arrow
from hitweave.formats.authorship import is_submission
from hitweave.formats.redvid import DELIMITER, write_redvid
from hitweave.formats.write import write_events
from hitweave.pipeline.detector_kinds import kind_of
from hitweave.pipeline.simulated import completed
from hitweave.simulation.simulate import simulate_events, usual_generator
from hitweave.simulation.source import Emitter

_BATCH_EVENTS, _BATCH_PARTICLES = 32, 4000


def simulate(
    out: str | Path | None = None,
    *,
    detector: AnyDetector | None = None,
    generator: str | None = None,
    events: int | range = 100,
    seed: int = 0,
    background: float = 1.0,
    pileup: float | None = None,
    vary: bool = False,
    calibration: AnyCalibration | None = None,
    field: float | None = None,
    threads: int = 1,
    scheduler: Scheduler = None,
    progress: Progress | None = None,
) -> Result:
    """Simulate events with their truth. Without `out`, the result stays in memory.

    An event depends on the seed and its own number alone, so ranges of `events` can run apart.
    A reduced detector's events may also go to a `.csv`, in REDVID's format. `scheduler` is the
    address of a Dask scheduler, or a Client.
    """
    numbers = range(events) if isinstance(events, int) else events
    if not numbers:
        raise InputError("Simulation needs one event or more.")
    setup = choose_setup(detector, calibration, field=field)
    loaded = load_setup(setup)
    as_text = out is not None and is_submission(Path(out))
    write = _redvid_writer(loaded, out) if as_text else write_events
    generator = generator or usual_generator(loaded)
    options = {"generator": generator, "seed": seed, "background": background, "vary": vary}
    options |= {} if pileup is None else {"pileup": pileup}
    metadata = run_metadata(setup, loaded, None, **options, events=events)
    inputs, make = Inputs([], setup, loaded), partial(_step, options)
    run = Run(
        inputs, make, metadata, scheduler, threads, progress, depends_on=repr(numbers), write=write
    )
    batch, n_batches = _sizes(loaded, generator, pileup, background)
    chunks = ([_Numbers(own, batch)] for own in _cut(numbers, batch * n_batches))
    result = run.save(chunks, out)
    return replace(result, delimiter=DELIMITER) if as_text else result


def _redvid_writer(detector: Detector, out: str | Path | None) -> Callable[..., None]:
    refusal = f"{out}: simulated events need an output whose name ends in .parquet."
    return partial(write_redvid, reduced_of(detector, refusal))


@dataclass(frozen=True)
class _Numbers:
    numbers: range
    batch: int

    def batches(self, detector: Detector) -> Iterable[range]:
        return _cut(self.numbers, self.batch)

    def for_worker(self, detector: Detector) -> Sequence[Piece]:
        return [self]


def _cut(numbers: range, size: int) -> Iterable[range]:
    return (numbers[start : start + size] for start in range(0, len(numbers), size))


def _sizes(
    detector: Detector, generator: str, pileup: float | None, background: float
) -> tuple[int, int]:
    """The events in a batch, and the batches in a chunk, which should nearly fill a row group."""
    if sizes := kind_of(detector).simulation_chunk:
        return sizes
    if generator == "source":
        size = 1 + int(_BATCH_PARTICLES / Emitter(detector, pileup).per_event)
        return min(size, _BATCH_EVENTS), max(2, min(2 * size // _BATCH_EVENTS, 32))
    return _BATCH_EVENTS, 16 if background < 0.25 else 3 if background < 2 else 1


def _step(options: dict[str, Any], detector: Detector, _: ExitStack) -> Step:
    def table(numbers: range) -> pa.Table:
        made = simulate_events(detector, events=numbers, **options)
        made = completed(made, detector, options["seed"], options["vary"])
        return to_arrow(replace(made, source=f"{options['generator']}-seed{options['seed']}"))

    return table
