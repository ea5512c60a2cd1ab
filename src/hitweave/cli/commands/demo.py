"""`hitweave demo`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import hitweave
from hitweave.cli.options import Json
from hitweave.cli.printing import print_figures, step_bar


def demo(
    kind: Annotated[
        str, Argument(help="tracks, or flow: from raw hits to particles and jets.")
    ] = "tracks",
    output: Annotated[Path, Option("--output", "-o", help="A folder.")] = Path("hitweave-demo"),
    events: Annotated[
        int | None, Option(help="How many events to simulate. Default: 300, or 100 for flow.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Simulate, reconstruct, grade and draw a few events."""
    from hitweave.api.demo import STEPS  # `--help` starts sooner without

    with step_bar(len(STEPS)) as on_step:
        evaluation = hitweave.demo(output, kind=kind, events=events, on_step=on_step)
    print_figures(evaluation, as_json, details=False)
    if not as_json:
        print(f"Wrote the events, their reconstruction, report.html and two pictures in {output}.")
