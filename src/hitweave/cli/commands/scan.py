"""`hitweave scan`."""

from typing import Annotated, Any

from typer import Option

import hitweave
from hitweave.cli.options import Field, Json, Plot, Reports, Seed
from hitweave.cli.printing import print_figures, progress_bar


def scan(
    detector: Annotated[
        list[str],
        Option(
            "--detector",
            "-d",
            metavar="NAME|FILE",
            help="A shipped detector or a TOML description; may be repeated.",
        ),
    ],
    output: Reports = None,
    pt: Annotated[
        list[str] | None, Option(metavar="GEV,...", help="Transverse momenta. Default: 0.2 to 100.")
    ] = None,
    p: Annotated[
        list[str] | None, Option("--p", metavar="GEV,...", help="Total momenta, in place of --pt.")
    ] = None,
    theta: Annotated[
        list[str] | None,
        Option(metavar="DEGREES,...", help="Angles to the beam. Default: 10 to 90."),
    ] = None,
    species: Annotated[
        list[str] | None,
        Option(metavar="NAME,...", help="electron, muon (the default), pion, kaon or proton."),
    ] = None,
    particles: Annotated[int, Option(help="How many to shoot at each point.")] = 300,
    model: Annotated[
        str, Option(metavar="NAME|PATH|none", help="The finder whose efficiency is measured.")
    ] = "weave",
    field: Field = None,
    plot: Plot = None,
    seed: Seed = 0,
    as_json: Json = False,
) -> None:
    """Measure resolutions, efficiency and material with a particle gun."""
    with progress_bar("Scanning") as progress:
        found = hitweave.scan(
            detector,
            output,
            pt=_listed(pt),
            p=_listed(p),
            theta=_listed(theta),
            species=_listed(species) or "muon",
            particles=particles,
            model=model,
            field=field,
            plot=plot,
            seed=seed,
            progress=progress,
        )
    print_figures(found, as_json, [*(output or ()), plot], details=False)


def _listed(given: list[str] | None) -> Any:
    """An option may be repeated, and may hold commas."""
    return [item.strip() for text in given for item in text.split(",")] if given else None
