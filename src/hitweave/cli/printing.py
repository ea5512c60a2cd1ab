"""What the commands say."""

import json
import sys
from collections.abc import Callable, Iterator, Mapping, Sized
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from hitweave.running.bench import Benchmark
    from hitweave.running.result import Result


def print_json(figures: Mapping[str, Any]) -> None:
    print(json.dumps(figures, indent=2, allow_nan=False))


def print_result(result: "Result", as_json: bool) -> None:
    if as_json:
        print_json(result.to_dict())
        return
    tracks = f", {result.n_tracks:,} tracks" if "model" in result.metadata["options"] else ""
    print(
        f"Wrote {result.path}: {result.n_events:,} events, {result.n_hits:,} hits{tracks}"
        f" ({result.metadata['detector']}, calibration {result.metadata['calibration']})."
    )


def print_benchmark(figures: "Benchmark") -> None:
    print(
        f"{figures.input}: {figures.events:,} events of {figures.hits_per_event:,.0f} hits,"
        f" median of {figures.repeats}\n"
        f"  Read, find, fit, write  {figures.reconstruction_ms:7.2f} ms of CPU an event\n"
        f"  CAT's matrix products   {figures.products_ms:7.2f} ms of CPU an event\n"
        f"  Ratio                   {figures.ratio:7.2f} times as fast as the products\n"
        f"  Two threads             {figures.two_thread_speedup:7.2f} times as fast as one\n"
        f"  Start-up                {figures.start_up_s:7.2f} s\n"
        f"  Peak memory             {figures.peak_memory_mb:7.0f} MB\n"
        f"  BLAS                    {figures.blas}"
    )


@contextmanager
def progress_bar(verb: str) -> Iterator[Callable[[Sized], None] | None]:
    """Count events as they are done, on a terminal only."""
    if not sys.stderr.isatty():
        yield None
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TimeElapsedColumn

    columns = (verb, BarColumn(), "{task.completed:,} events", TimeElapsedColumn())
    with Progress(*columns, console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task(verb, total=None)
        yield lambda batch: bar.advance(task, len(batch))
