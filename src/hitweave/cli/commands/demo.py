"""`hitweave demo`."""

from pathlib import Path
from typing import Annotated

from typer import Option

import hitweave
from hitweave.cli.options import (
    Json,
)
from hitweave.cli.printing import print_json


def demo(
    output: Annotated[Path, Option("--output", "-o", help="A folder.")] = Path("hitweave-demo"),
    events: Annotated[int, Option(help="How many events to simulate.")] = 300,
    as_json: Json = False,
) -> None:
    """Simulate, reconstruct, grade and draw a few events."""
    from hitweave.reporting.tables import print_evaluation

    evaluation = hitweave.demo(output, events=events)
    if as_json:
        print_json(evaluation.to_dict())
    else:
        print_evaluation(evaluation, binned=False)
        print(f"Wrote events.parquet, tracks.parquet, event.png and efficiency.png in {output}.")
