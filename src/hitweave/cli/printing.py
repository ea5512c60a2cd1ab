"""What the commands say."""

import json
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence, Sized
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from hitweave.evaluation.reportable import Reportable
    from hitweave.evaluation.run_quality import RunQuality
    from hitweave.execution.result import Result


def print_json(figures: Mapping[str, Any]) -> None:
    print(json.dumps(figures, indent=2, allow_nan=False))


def print_figures(
    result: "Reportable", as_json: bool, written: Sequence[Path | None] = (), details: bool = True
) -> None:
    from hitweave.reporting.terminal import print_report

    if as_json:
        print_json(result.to_dict())
        return
    print_report(result, details=details)
    if names := [str(path) for path in written if path]:
        print(f"Wrote {', '.join(names)}.")


def print_result(result: "Result", as_json: bool) -> None:
    if as_json:
        print_json(result.to_dict())
        return
    tracks = f", {result.n_tracks:,} tracks" if "model" in result.metadata["options"] else ""
    if result.n_candidates is not None:
        tracks = tracks * (result.n_tracks > 0)
        tracks += f", {result.n_candidates:,} candidates"
    if result.n_jets is not None:
        tracks += f", {result.n_jets:,} jets"
    metadata = result.metadata
    field = f", field {metadata['field']}" if metadata.get("field") else ""
    print(
        f"Wrote {result.path}: {result.n_events:,} events, {result.n_hits:,} hits{tracks}"
        f" ({metadata['detector']}, calibration {metadata['calibration']}{field})."
    )
    if result.quality is not None and (figures := _quality_figures(result.quality)):
        print(f"Quality: {', '.join(figures)}.")


def _quality_figures(quality: "RunQuality") -> list[str]:
    figures = {
        "{:.1%} of hits on tracks": quality.hits_on_tracks,
        "{:.1%} of hits on no layer": quality.hits_on_no_layer,
        "median chi2/ndf {:.3g}": quality.median_chi2_ndf,
    }
    return [text.format(value) for text, value in figures.items() if value is not None]


@contextmanager
def progress_bar(verb: str) -> Iterator[Callable[[Sized], None] | None]:
    """Count events as they are done, on a terminal only."""
    if not sys.stderr.isatty():
        yield None
        return
    with _bar(verb, "{task.completed:,} events", None) as update:
        yield lambda batch: update(advance=len(batch))


@contextmanager
def step_bar(n_steps: int) -> Iterator[Callable[[str], None]]:
    """Name each step as it starts, on a terminal only."""
    with _bar("", f"step {{task.completed}} of {n_steps}", n_steps + 1) as update:
        yield lambda step: update(description=step, advance=1)


@contextmanager
def _bar(verb: str, count: str, total: int | None) -> Iterator[Callable[..., None]]:
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TimeElapsedColumn

    columns = ("{task.description}", BarColumn(), count, TimeElapsedColumn())
    hidden = not sys.stderr.isatty()
    with Progress(*columns, console=Console(stderr=True), transient=True, disable=hidden) as bar:
        yield partial(bar.update, bar.add_task(verb, total=total))
