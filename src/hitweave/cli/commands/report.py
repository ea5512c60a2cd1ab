"""`hitweave report`."""

from typing import Annotated

from typer import Argument

import hitweave
from hitweave.cli.options import Events, Json, Plot, Reports, selection
from hitweave.cli.printing import print_figures


def report(
    inputs: Annotated[list[str], Argument(metavar="INPUT...", help="Reconstructed events.")],
    output: Reports = None,
    events: Events = None,
    plot: Plot = None,
    as_json: Json = False,
) -> None:
    """Show a test beam's residuals, correlations and efficiency maps. It needs no truth."""
    figures = hitweave.report(inputs, output, events=selection(events), plot=plot)
    print_figures(figures, as_json, [*(output or ()), plot], details=False)
