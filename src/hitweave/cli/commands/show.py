"""`hitweave show`."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Option

import hitweave
from hitweave.cli.options import Calibration, Detector, Events, Inputs, Json, selection
from hitweave.cli.printing import print_json, progress_bar

_ON_TERMINAL = 20  # findings of each event; a pipe or a file gets all


def show(
    inputs: Inputs,
    output: Annotated[
        Path, Option("--output", "-o", help="A page, .html, or a picture: .png, .pdf or .svg.")
    ] = Path("hitweave-show.html"),
    events: Events = None,
    worst: Annotated[
        int | None,
        Option(metavar="N", help="The N events with most lost, fake and cloned tracks."),
    ] = None,
    groups: Annotated[
        str | None,
        Option(metavar="FILE", help="Show another program's event_id, hit_id, track_id."),
    ] = None,
    detector: Detector = None,
    calibration: Calibration = None,
    light: Annotated[bool, Option("--light", help="Draw on white, as for print.")] = False,
    as_json: Json = False,
) -> None:
    """Draw events, and say why tracks were lost."""
    with progress_bar("Searching") as progress:
        display = hitweave.show(
            inputs,
            output,
            events=selection(events),
            worst=worst,
            groups=groups,
            detector=detector,
            calibration=calibration,
            light=light,
            progress=progress,
        )
    if as_json:
        print_json(display.to_dict())
    else:
        print(display.to_text(_ON_TERMINAL if sys.stdout.isatty() else None))
        print(f"Wrote {output}.")
