"""`hitweave survey`."""

from pathlib import Path
from typing import Annotated

from typer import Option

import hitweave
from hitweave.cli.options import Calibration, Inputs, Json
from hitweave.cli.printing import print_json


def survey(
    inputs: Inputs,
    output: Annotated[Path, Option("--output", "-o", help="A folder, for --model.")],
    field: Annotated[float, Option(metavar="TESLA", help="The magnetic field; 0 for none.")],
    calibration: Calibration = None,
    as_json: Json = False,
) -> None:
    """Learn a detector from its hits alone, and keep it in a form that you can correct."""
    detector = hitweave.survey(inputs, output, field=field, calibration=calibration)
    if as_json:
        parts = {"description": detector.description, "calibration": detector.calibration}
        print_json({name: part.model_dump(exclude_defaults=True) for name, part in parts.items()})
    else:
        print(f"Wrote {output}: {len(detector.layers)} layers. Use it with --model {output}.")
