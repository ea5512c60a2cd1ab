"""`hitweave pileup`."""

from pathlib import Path
from typing import Annotated

from typer import Option

import hitweave
from hitweave.cli.options import (
    Seed,
)
from hitweave.cli.printing import progress_bar


def pileup(
    output: Annotated[Path, Option("--output", "-o", help="A folder that holds no events.")],
    mean: Annotated[float, Option(help="The mean number of soft collisions.")] = 200,
    events: Annotated[int, Option(help="How many events to make.")] = 1,
    seed: Seed = 0,
) -> None:
    """Make TrackML-format events with Pythia and ACTS."""
    with progress_bar("Colliding") as progress:
        hitweave.pileup(output, mean=mean, events=events, seed=seed, progress=progress)
    print(f"Wrote {output}: {events:,} events at pile-up {mean:g}. Their field is --field 2.")
