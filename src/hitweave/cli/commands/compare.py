"""`hitweave compare`."""

from typing import Annotated

from typer import Argument, Option

import hitweave
from hitweave.cli.options import (
    Calibration,
    Events,
    Field,
    Json,
    Plot,
    RefineWith,
    Reports,
    Seed,
    selection,
)
from hitweave.cli.printing import print_figures


def compare(
    inputs: Annotated[
        list[str] | None,
        Argument(metavar="[INPUT...]", help="Hits with truth. Default: new simulated events."),
    ] = None,
    output: Reports = None,
    detector: Annotated[
        str | None,
        Option("--detector", "-d", metavar="NAME|FILE", help="Default: the input's, else redvid."),
    ] = None,
    model: Annotated[
        list[str] | None,
        Option(
            metavar="NAME|PATH",
            help="A finder or a kind of particle flow; may be repeated."
            " Default: all that are shipped for the detector.",
        ),
    ] = None,
    generator: Annotated[
        list[str] | None,
        Option(
            help="A set to simulate; may be repeated."
            " Default: displaced, prompt and bbbar for belle2; 10-50, 1-20 and 3 for redvid;"
            " ttbar and z for cld."
        ),
    ] = None,
    refine: Annotated[
        bool, Option("--refine", help="Add each finder as weave refines it. On layers, always.")
    ] = False,
    refine_with: RefineWith = None,
    flow_inputs: Annotated[
        str | None,
        Option("--inputs", metavar="objects|hits|chain", help="What particle flow starts from."),
    ] = None,
    background: Annotated[
        list[float] | None,
        Option(metavar="LEVEL", help="Scan the background: 0 none, 1 low, 4 high. Repeat it."),
    ] = None,
    dead_wires: Annotated[
        list[float] | None,
        Option(metavar="FRACTION", help="Scan the fraction of dead wires, from 0 to 1. Repeat it."),
    ] = None,
    plot: Plot = None,
    calibration: Calibration = None,
    field: Field = None,
    events: Events = None,
    seed: Seed = 0,
    as_json: Json = False,
) -> None:
    """Grade and time finders, or kinds of particle flow, on the same events."""
    comparison = hitweave.compare(
        inputs or (),
        output,
        detector=detector,
        models=model or (),
        generators=generator or (),
        refine=refine_with or refine,
        flow_inputs=flow_inputs,
        background=background or (),
        dead_wires=dead_wires or (),
        plot=plot,
        calibration=calibration,
        field=field,
        events=selection(events),
        seed=seed,
    )
    print_figures(comparison, as_json, [*(output or ()), plot], details=False)
