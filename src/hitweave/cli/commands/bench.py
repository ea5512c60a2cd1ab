"""`hitweave bench`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import hitweave
from hitweave.cli.options import (
    Calibration,
    Detector,
    Events,
    Field,
    Json,
    Model,
    selection,
)
from hitweave.cli.printing import print_json


def bench(
    path: Annotated[
        Path | None, Argument(metavar="[INPUT]", help="Default: events made for the detector.")
    ] = None,
    detector: Detector = None,
    model: Model = "shipped:weave",
    calibration: Calibration = None,
    field: Field = None,
    events: Events = None,
    repeats: Annotated[int, Option(help="Figures are medians over so many rounds.")] = 3,
    pileup: Annotated[
        list[float] | None,
        Option(help="Make events at this pile-up; repeat it for --scan. Default: 200, or 20-400."),
    ] = None,
    scan: Annotated[
        Path | None, Option(metavar="PICTURE", help="Plot time and score against pile-up.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Time reconstruction beside ACTS, or beside the CAT network's matrix products."""
    from hitweave.cli.bench_printing import print_benchmark

    figures = hitweave.bench(
        path,
        detector=detector,
        model=model,
        calibration=calibration,
        field=field,
        events=selection(events),
        repeats=repeats,
        pileup=pileup or (),
        scan=scan,
    )
    if as_json:
        print_json(figures.to_dict())
    else:
        print_benchmark(figures)
