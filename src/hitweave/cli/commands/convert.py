"""`hitweave convert`."""

from typing import Annotated

from typer import Option

import hitweave
from hitweave.cli.options import (
    Calibration,
    Detector,
    Events,
    Field,
    Inputs,
    Jets,
    Json,
    Scheduler,
    SkipBadEvents,
    Threads,
    selection,
)
from hitweave.cli.printing import print_result, progress_bar


def convert(
    inputs: Inputs,
    output: Annotated[
        str,  # a Path would drop a folder's last slash
        Option(
            "--output",
            "-o",
            metavar="PATH",
            help="A .parquet or .root file, a FOLDER/ of parts, or TFDS's data folder.",
        ),
    ],
    format: Annotated[
        str,
        Option(metavar="events|mlpf|tfds", help="The event file, or MLPF's Parquet or TFDS data."),
    ] = "events",
    representation: Annotated[
        str | None,
        Option(
            metavar="objects|hits",
            help="Tracks and clusters, or raw hits. Default: both for mlpf, objects for tfds.",
        ),
    ] = None,
    version: Annotated[
        str | None, Option(metavar="X.Y.Z", help="MLPF's version of the features. Default: 3.2.1.")
    ] = None,
    sample: Annotated[
        str | None, Option(metavar="NAME", help="The middle of a TFDS name: cld_edm_NAME_pf.")
    ] = None,
    jets: Jets = None,
    detector: Detector = None,
    calibration: Calibration = None,
    field: Field = None,
    events: Events = None,
    skip_bad_events: SkipBadEvents = False,
    threads: Threads = 1,
    scheduler: Scheduler = None,
    as_json: Json = False,
) -> None:
    """Write events in another format, with particle flow's targets."""
    with progress_bar("Converting") as progress:
        result = hitweave.convert(
            inputs,
            output,
            format=format,
            representation=representation,
            version=version,
            sample=sample,
            detector=detector,
            jets=jets,
            calibration=calibration,
            field=field,
            events=selection(events),
            skip_bad_events=skip_bad_events,
            threads=threads,
            scheduler=scheduler,
            progress=progress,
        )
    print_result(result, as_json)
