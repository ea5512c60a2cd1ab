"""`hitweave search`."""

from pathlib import Path
from typing import Annotated

from typer import Option

import hitweave
from hitweave.cli.options import (
    Json,
    Seed,
)
from hitweave.cli.printing import print_figures


def search(
    output: Annotated[Path, Option("--output", "-o", help="A folder: a new one, or to resume.")],
    minutes: Annotated[float, Option(help="The CPU time for training and scoring.")],
    ladder: Annotated[
        Path | None, Option(metavar="FILE", help="Levels in TOML. Default: 2D lines to TrackML.")
    ] = None,
    designs: Annotated[int, Option(help="How many start in each round.")] = 16,
    rounds: Annotated[int, Option(help="Each round's designs follow from those before.")] = 1,
    finder: Annotated[
        list[str] | None,
        Option(metavar="NAME|PATH", help="Score this too: weave, a model or module:Class."),
    ] = None,
    top_only: Annotated[
        bool, Option("--top-only", help="Put the top level in place of every other.")
    ] = False,
    seed: Seed = 0,
    as_json: Json = False,
) -> None:
    """Search for a network's design, up a ladder of difficulty."""
    from hitweave.studies.search.folder import REPORTS

    found = hitweave.search(
        output,
        minutes=minutes,
        ladder=ladder,
        designs=designs,
        rounds=rounds,
        finders=finder or (),
        top_only=top_only,
        seed=seed,
    )
    print_figures(found, as_json, [output / name for name in REPORTS])
    if not as_json:
        model = next(one.model for one in found.entrants if one.name == found.best)
        print(f"Use the best design with --model {model}")
