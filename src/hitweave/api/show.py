"""Draw a few events of some files."""

from collections.abc import Generator, Iterator, Sequence
from contextlib import closing, nullcontext
from pathlib import Path

import numpy as np

from hitweave.detectors.detector import Detector
from hitweave.errors import InputError
from hitweave.events.collection import Collection
from hitweave.events.events import Events
from hitweave.events.schema import TRACKS
from hitweave.execution.inputs import Input, Inputs, open_inputs
from hitweave.execution.objects import AnyCalibration, AnyDetector
from hitweave.execution.result import Progress
from hitweave.formats.atomic import atomic_output
from hitweave.formats.groups import open_groups
from hitweave.formats.labels import has_tracks
from hitweave.formats.opening import Source, open_source
from hitweave.formats.selection import Selection
from hitweave.reporting.event.compose import scene_of
from hitweave.reporting.event.display import MAX_STACKED, Display
from hitweave.reporting.event.page import require_plotly
from hitweave.reporting.event.verdicts import judge
from hitweave.reporting.saving import PAGE, PICTURES, with_suffix_among

MAX_EVENTS, MAX_HITS = 50, 1_000_000  # in one page or file; cells count as hits
_USUAL_EVENTS, _USUAL_HITS = 10, 100_000  # where a page stops, unless it is told which events


def show(
    inputs: Input | Sequence[Input],
    out: str | Path | None = None,
    *,
    events: Selection = None,
    worst: int | None = None,
    groups: Input | None = None,
    detector: AnyDetector | None = None,
    calibration: AnyCalibration | None = None,
    light: bool = False,
    progress: Progress | None = None,
) -> Display:
    """Draw events, with the reason for each lost particle and each fake or cloned track.

    `out` is a page (.html) or a picture (.png, .pdf, .svg). A notebook shows the result inline.
    `events` is a number (the first so many) or a range of event ids. `worst` keeps so many of
    them, those with most faults first. With neither, a page has up to ten events and a picture one.
    `groups` is another program's table of `event_id, hit_id, track_id`, for the hits in `inputs`.
    """
    path = None if out is None else with_suffix_among(out, "a display", (PAGE, *PICTURES))
    suffix = PAGE if path is None else path.suffix.lower()
    if path is not None and suffix == PAGE:
        require_plotly()
    most = MAX_EVENTS if suffix in (PAGE, ".pdf") else MAX_STACKED
    if worst is not None and worst < 1:
        raise InputError(f"The number of worst events must be 1 or more, not {worst}.")
    _check_size(worst or 0, 0, most, suffix)

    opened = open_inputs(inputs, detector, calibration)
    usual = events is None and worst is None
    if usual:
        events = _USUAL_EVENTS if suffix == PAGE else 1
    table = None if groups is None else opened.groups(groups)
    read = [*opened.files, *([table] if isinstance(table, Path) else [])]
    output = nullcontext() if path is None else atomic_output(path, read)
    with output as partial, closing(_batches(opened, table, events)) as batches:
        if worst is None:
            picks = _first(batches, _USUAL_HITS if usual else None)
        else:
            picks = _worst(batches, opened.detector, worst, progress)
        chosen: list[Events] = []
        for chosen in picks:
            _check_size(len(chosen), sum(map(_size, chosen)), most, suffix)
        if not chosen:
            among = f" with ids {events.start}:{events.stop}" if isinstance(events, range) else ""
            raise InputError(f"There is no event{among} to show.")
        display = Display(path, [scene_of(event, opened.detector) for event in chosen], light)
        if partial is not None:
            display.write(partial, suffix)
    return display


def _batches(
    opened: Inputs, groups: Source | None, events: Selection
) -> Generator[Events, None, None]:
    """A table's groups, or a flat table's own `track_id`, become tracks that have no fit."""
    if groups is None:
        groups = next((one for one in opened.sources if has_tracks(open_source(one))), None)
    if groups is None:
        yield from opened.batches(events)
        return
    if len(opened.sources) > 1:
        raise InputError("A table of tracks can be shown for one input only.")
    with open_groups(groups) as groups_of, closing(opened.batches(events)) as batches:
        for batch in batches:
            hits = batch.hits.with_columns(track_id=groups_of(batch))
            tracks = Collection.empty(len(batch), TRACKS)
            yield Events(batch.source, batch.event_id, batch.t0, hits, batch.particles, tracks)


def _size(event: Events) -> int:
    return len(event.hits) + len(event.flow.get("cells", ()))


def _check_size(n_events: int, n_hits: int, most: int, suffix: str) -> None:
    if n_events > most or n_hits > MAX_HITS:
        limit = f"{most} events" if n_events > most else f"{MAX_HITS:,} hits"
        raise InputError(f"One {suffix} file shows at most {limit}, so choose fewer events.")


def _first(batches: Iterator[Events], enough_hits: int | None) -> Iterator[list[Events]]:
    """The choice as it grows."""
    chosen = []
    for batch in batches:
        for k in range(len(batch)):
            chosen.append(batch.slice(k, k + 1))
            yield chosen
            if enough_hits is not None and sum(map(_size, chosen)) >= enough_hits:
                return


def _worst(
    batches: Iterator[Events], detector: Detector, n: int, progress: Progress | None
) -> Iterator[list[Events]]:
    """The choice after each batch; only its events stay in memory. Ties go to the earlier one."""
    ranked: list[tuple[int, Events]] = []
    for batch in batches:
        verdicts = judge(batch, detector)
        if not verdicts.graded:
            raise InputError(
                f"{batch.source} has no worst events: that takes both truth and a reconstruction."
            )
        faults = verdicts.faults
        ranked += [
            (faults[k], batch.slice(k, k + 1)) for k in np.argsort(-faults, kind="stable")[:n]
        ]
        ranked = sorted(ranked, key=lambda entry: -entry[0])[:n]
        if progress is not None:
            progress(batch.hits.counts)
        yield [event for _, event in ranked]
