"""`hitweave evaluate`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import hitweave
from hitweave.cli.options import (
    Calibration,
    Detector,
    Events,
    Json,
    selection,
)
from hitweave.cli.printing import print_json


def evaluate(
    inputs: Annotated[list[Path], Argument(metavar="INPUT...", help="Reconstructed event files.")],
    detector: Detector = None,
    calibration: Calibration = None,
    events: Events = None,
    plot: Annotated[Path | None, Option(help="Save a picture of the efficiency.")] = None,
    as_json: Json = False,
) -> None:
    """Grade tracks against the truth."""
    from hitweave.reporting.tables import print_evaluation

    evaluation = hitweave.evaluate(
        inputs, detector=detector, calibration=calibration, events=selection(events), plot=plot
    )
    if as_json:
        print_json(evaluation.to_dict())
    else:
        print_evaluation(evaluation)
