"""Write TrackML-format events that Pythia and ACTS make."""

import gzip
from collections.abc import Callable
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory

from hitweave.errors import InputError
from hitweave.extras import require_generator
from hitweave.formats.atomic import atomic_output
from hitweave.formats.folder import is_part_of_event

FIELD = 2.0  # tesla, uniform
MAX_PILEUP = 1000


def pileup(
    out: str | Path,
    *,
    mean: float = 200,
    events: int = 1,
    seed: int = 0,
    progress: Callable[[list[int]], None] | None = None,
) -> Path:
    """Make top pairs with `mean` soft collisions on average, in the `trackml` detector at 2 T.

    A seed gives one sequence of events. `out` is a folder that holds no events yet.
    """
    check_pileup(mean)
    if events < 1 or seed < 0:
        raise InputError("Pile-up needs one event or more, and a seed of 0 or more.")
    require_generator()
    folder = Path(out)
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"{folder} cannot be made: {error.strerror}.") from None
    if any(map(is_part_of_event, folder.iterdir())):
        raise InputError(f"{folder} already holds events, so the new ones need another folder.")

    from hitweave.peers.acts_detector import GenericDetector
    from hitweave.peers.acts_events import pileup_events

    with TemporaryDirectory(prefix="hitweave-") as scratch:
        made = pileup_events(GenericDetector(Path(scratch)), mean, seed)
        for number, tables in enumerate(islice(made, events)):
            for part in ("particles", "truth", "hits"):  # so an event with hits is whole
                text = tables[part].to_csv(index=False).encode()
                with atomic_output(folder / f"event{number:09d}-{part}.csv.gz") as partial:
                    partial.write_bytes(gzip.compress(text, compresslevel=6, mtime=0))
            if progress is not None:
                progress([len(tables["hits"])])
    return folder


def check_pileup(mean: float) -> None:
    if not 0 <= mean <= MAX_PILEUP:
        raise InputError(f"The pile-up must be from 0 to {MAX_PILEUP}, not {mean:g}.")
