"""`hitweave simulate`."""

from typing import Annotated

from typer import Option

import hitweave
from hitweave.cli.options import (
    Calibration,
    Detector,
    Field,
    Json,
    Scheduler,
    Seed,
    Threads,
    selection,
)
from hitweave.cli.printing import print_result, progress_bar


def simulate(
    output: Annotated[
        str,  # a Path would drop a folder's last slash
        Option(
            "--output",
            "-o",
            metavar="PATH",
            help="Events as .parquet, .root or a FOLDER/ of parts, or REDVID's .csv.",
        ),
    ],
    detector: Detector = None,
    generator: Annotated[
        str | None,
        Option(
            help="displaced, prompt, v0, bbbar, mixture or source; for a reduced detector"
            " source, mixture, or a number of tracks such as 3 or 50-100."
            " With a calorimeter: z, ww, zh, ttbar, jets, singles, guns or mixture."
            " Default: jets with a calorimeter, source with layers alone, else displaced."
        ),
    ] = None,
    events: Annotated[str, Option(metavar="N|A:B", help="N events, or numbers A to B.")] = "100",
    seed: Seed = 0,
    background: Annotated[
        float, Option(help="Beam background: 0 none, 1 low, 4 high. On layers, a factor on noise.")
    ] = 1.0,
    pileup: Annotated[
        float | None, Option(help="The mean number of further collisions. Default: the source's.")
    ] = None,
    vary: Annotated[bool, Option("--vary", help="Vary the response between events.")] = False,
    calibration: Calibration = None,
    field: Field = None,
    threads: Threads = 1,
    scheduler: Scheduler = None,
    as_json: Json = False,
) -> None:
    """Simulate events, with their truth."""
    with progress_bar("Simulating") as progress:
        result = hitweave.simulate(
            output,
            detector=detector,
            generator=generator,
            events=selection(events) or 0,
            seed=seed,
            background=background,
            pileup=pileup,
            vary=vary,
            calibration=calibration,
            field=field,
            threads=threads,
            scheduler=scheduler,
            progress=progress,
        )
    print_result(result, as_json)
