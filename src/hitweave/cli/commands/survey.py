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
    field: Annotated[
        float | None, Option(metavar="TESLA", help="The magnetic field; 0 for none.")
    ] = None,
    detector: Annotated[
        str | None, Option("--detector", "-d", help="A description of a test beam, to start from.")
    ] = None,
    calibration: Calibration = None,
    as_json: Json = False,
) -> None:
    """Learn a detector from its hits alone, and keep it in a form that you can correct."""
    found = hitweave.survey(inputs, output, field=field, detector=detector, calibration=calibration)
    if as_json:
        parts = {"description": found.description, "calibration": found.calibration}
        print_json({name: part.model_dump(exclude_defaults=True) for name, part in parts.items()})
    else:
        print(f"Wrote {output}. Use it with --model {output}.")
