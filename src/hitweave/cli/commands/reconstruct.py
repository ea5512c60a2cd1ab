"""`hitweave reconstruct`."""

from pathlib import Path
from typing import Annotated

from typer import Option

import hitweave
from hitweave.cli.options import (
    Calibration,
    Detector,
    Events,
    Field,
    Inputs,
    Json,
    Model,
    Threads,
    selection,
)
from hitweave.cli.printing import print_result, progress_bar
from hitweave.cli.startup import load_arrow_without_pandas


def reconstruct(
    inputs: Inputs,
    output: Annotated[
        Path, Option("--output", "-o", help="An event file, .parquet, or each hit's track, .csv.")
    ],
    detector: Detector = None,
    model: Model = "weave",
    groups: Annotated[
        str | None,
        Option(metavar="FILE|truth", help="Fit these groups of hits, and find none."),
    ] = None,
    refine: Annotated[
        bool, Option("--refine", help="Let weave follow and resolve the groups anew.")
    ] = False,
    mass: Annotated[str, Option(help="The particle whose mass the fit assumes.")] = "pion",
    calibration: Calibration = None,
    field: Field = None,
    events: Events = None,
    threads: Threads = 1,
    as_json: Json = False,
) -> None:
    """Find and fit tracks."""
    load_arrow_without_pandas()
    with progress_bar("Reconstructing") as progress:
        result = hitweave.reconstruct(
            inputs,
            output,
            detector=detector,
            model=model,
            groups=groups,
            refine=refine,
            mass=mass,
            calibration=calibration,
            field=field,
            events=selection(events),
            threads=threads,
            progress=progress,
        )
    print_result(result, as_json)
