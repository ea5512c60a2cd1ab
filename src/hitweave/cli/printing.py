"""What the commands say."""

import json
import sys
from collections.abc import Callable, Iterator, Mapping, Sized
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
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
