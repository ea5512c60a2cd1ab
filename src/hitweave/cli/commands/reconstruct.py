"""`hitweave reconstruct`."""

from typing import Annotated

from typer import Option

import hitweave
from hitweave.cli.options import (
    Calibration,
    Detector,
    Device,
    Events,
    Field,
    Inputs,
    Jets,
    Json,
    RefineWith,
    Scheduler,
    SkipBadEvents,
    Threads,
    selection,
)
from hitweave.cli.printing import print_result, progress_bar


def reconstruct(
    inputs: Inputs,
    output: Annotated[
        str,  # a Path would drop a folder's last slash
        Option(
            "--output",
            "-o",
            metavar="PATH",
            help="Events as .parquet, .root, .edm4hep.root or a FOLDER/ of parts,"
            " or each hit's track as .csv.",
        ),
    ],
    detector: Detector = None,
    model: Annotated[
        str | None,
        Option(
            metavar="NAME|PATH",
            help="A shipped model, a model folder, or your own module:Class."
            " Default: flow for a detector with a calorimeter, else weave.",
        ),
    ] = None,
    groups: Annotated[
        str | None,
        Option(metavar="FILE|truth", help="Fit these groups of hits, and find none."),
    ] = None,
    refine: Annotated[
        bool, Option("--refine", help="Let weave follow and resolve the groups anew.")
    ] = False,
    refine_with: RefineWith = None,
    flow_inputs: Annotated[
        str | None,
        Option(
            "--inputs",
            metavar="objects|hits|chain",
            help="What particle flow starts from: the file's tracks and clusters (the default"
            " if it has them), raw hits, or our own tracks and clusters.",
        ),
    ] = None,
    mass: Annotated[
        list[str] | None,
        Option(
            metavar="PARTICLES",
            help="The particle whose mass the fit assumes. Several, as in pion,kaon, add further"
            " fits. Default: pion.",
        ),
    ] = None,
    vertices: Annotated[
        bool,
        Option("--vertices", help="Add primary vertices, K0S, Lambda and photon conversions."),
    ] = False,
    perigee: Annotated[
        str | None,
        Option(metavar="X,Y,Z", help="The point that d0 and z0 refer to. Default: the beam line."),
    ] = None,
    jets: Jets = None,
    calibration: Calibration = None,
    field: Field = None,
    events: Events = None,
    skip_bad_events: SkipBadEvents = False,
    threads: Threads = 1,
    device: Device = "cpu",
    scheduler: Scheduler = None,
    as_json: Json = False,
) -> None:
    """Find and fit tracks, or reconstruct particles and jets."""
    with progress_bar("Reconstructing") as progress:
        result = hitweave.reconstruct(
            inputs,
            output,
            detector=detector,
            model=model,
            groups=groups,
            refine=refine_with or refine,
            flow_inputs=flow_inputs,
            mass=mass or "pion",
            vertices=vertices,
            perigee=perigee,
            jets=jets,
            calibration=calibration,
            field=field,
            events=selection(events),
            skip_bad_events=skip_bad_events,
            threads=threads,
            device=device,
            scheduler=scheduler,
            progress=progress,
        )
    print_result(result, as_json)
