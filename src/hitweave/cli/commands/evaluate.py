"""`hitweave evaluate`."""

from typing import Annotated

from typer import Argument, Option

import hitweave
from hitweave.cli.options import (
    Calibration,
    Detector,
    Events,
    Json,
    Plot,
    Reports,
    Scheduler,
    SkipBadEvents,
    Threads,
    selection,
)
from hitweave.cli.printing import print_figures, progress_bar


def evaluate(
    inputs: Annotated[
        list[str],
        Argument(metavar="INPUT...", help="Reconstructed events, or hits with their truth."),
    ],
    output: Reports = None,
    groups: Annotated[
        str | None,
        Option(metavar="FILE", help="Grade another program's event_id, hit_id, track_id."),
    ] = None,
    truth: Annotated[
        str | None,
        Option(metavar="HITS", help="The hits with truth, if INPUT is such a table."),
    ] = None,
    matching: Annotated[
        str | None,
        Option(metavar="RULE", help="belle2 or double-majority. By default, the detector's."),
    ] = None,
    detector: Detector = None,
    calibration: Calibration = None,
    events: Events = None,
    skip_bad_events: SkipBadEvents = False,
    plot: Plot = None,
    threads: Threads = 1,
    scheduler: Scheduler = None,
    as_json: Json = False,
) -> None:
    """Grade tracks, or particles and jets, against the truth."""
    if truth is not None:
        if groups is not None or len(inputs) > 1:
            raise hitweave.InputError("With --truth, name one table of tracks and no --groups.")
        inputs, groups = [truth], inputs[0]
    with progress_bar("Evaluating") as progress:
        evaluation = hitweave.evaluate(
            inputs,
            output,
            groups=groups,
            matching=matching,
            detector=detector,
            calibration=calibration,
            events=selection(events),
            skip_bad_events=skip_bad_events,
            plot=plot,
            threads=threads,
            scheduler=scheduler,
            progress=progress,
        )
    print_figures(evaluation, as_json, [*(output or ()), plot])
