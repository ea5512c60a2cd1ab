"""Options that several commands share."""

import re
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from hitweave.errors import InputError

Inputs = Annotated[
    list[str],  # a Path would mangle a URL
    Argument(metavar="INPUT...", help="Files or folders of events, quoted patterns, or URLs."),
]
Detector = Annotated[
    str | None,
    Option(
        "--detector",
        "-d",
        metavar="NAME|FILE",
        help="A shipped detector or a TOML description."
        " Default: the input's, else the model's, else belle2.",
    ),
]
Calibration = Annotated[
    str | None,
    Option(
        metavar="NAME|FILE",
        help="A shipped calibration or a TOML file. Default: the input's, else the detector's.",
    ),
]
Field = Annotated[
    float | None,
    Option(metavar="TESLA", help="A uniform field in place of the detector's; 0 for none."),
]
Model = Annotated[
    str,
    Option(metavar="NAME|PATH", help="weave, baseline, a model folder, or your own module:Class."),
]
RefineWith = Annotated[
    str | None,
    Option(metavar="PATH", help="Refine with this weave model, trained for the detector."),
]
Events = Annotated[
    str | None,
    Option(metavar="N|A:B", help="The first N events, or those with ids from A to B, without B."),
]
SkipBadEvents = Annotated[
    bool,
    Option("--skip-bad-events", help="Leave out and list faulty events of EDM4hep or MLPF data."),
]
Jets = Annotated[
    str | None,
    Option(
        metavar="ALGORITHM[,KEY=VALUE...]",
        help="Jets of the particles, or else of the tracks, such as durham,n_jets=2 or"
        " anti-kt,radius=0.4,min_pt=20.",
    ),
]
Threads = Annotated[int, Option(help="How many batches of events to work on at once.")]
Device = Annotated[str, Option(metavar="cpu|cuda", help="Where the networks run.")]
Scheduler = Annotated[
    str | None, Option(metavar="ADDRESS", help="Run on the workers of this Dask scheduler.")
]
Seed = Annotated[int, Option(help="The seed of the random numbers.")]
Json = Annotated[bool, Option("--json", help="Print the figures as JSON.")]
Reports = Annotated[
    list[Path] | None,
    Option("--output", "-o", help="Save a page, .html, or the figures, .json; may be repeated."),
]
Plot = Annotated[Path | None, Option(help="Save the main plots: .png, .pdf or .svg.")]


def selection(text: str | None) -> int | range | None:
    if text is None:
        return None
    if not re.fullmatch(r"\d+|-?\d+:-?\d+", text):
        raise InputError(f"--events takes a number or a range such as 400:700, not '{text}'.")
    first, _, stop = text.partition(":")
    return range(int(first), int(stop)) if stop else int(first)
