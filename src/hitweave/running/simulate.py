"""Simulate events into an event file."""

from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path

import pyarrow as pa

from hitweave.errors import InputError
from hitweave.formats.arrow import to_arrow
from hitweave.formats.redvid import DELIMITER, write_redvid
from hitweave.formats.write import is_submission
from hitweave.running.inputs import choose_setup, load_setup, run_metadata
from hitweave.running.result import Progress, Result, save
from hitweave.running.threads import ordered_map
from hitweave.simulation.simulate import simulate_events, usual_generator
from hitweave.simulation.source import Emitter

_BATCH_EVENTS, _BATCH_PARTICLES = 32, 4000
_BATCH_WITH_CELLS = 4  # such an event has 10,000 cells


def simulate(
    out: str | Path | None = None,
    *,
    detector: str | Path | None = None,
    generator: str | None = None,
    events: int | range = 100,
    seed: int = 0,
    background: float = 1.0,
    pileup: float | None = None,
    vary: bool = False,
    calibration: str | Path | None = None,
    field: float | None = None,
    threads: int = 1,
    progress: Progress | None = None,
) -> Result:
    """Simulate events with their truth. Without `out`, the result stays in memory.

    An event depends on the seed and its own number alone, so ranges of `events` can run apart.
    A reduced detector's events may also go to a `.csv`, in REDVID's format.
    """
    numbers = range(events) if isinstance(events, int) else events
    if not numbers:
        raise InputError("Simulation needs one event or more.")
    setup = choose_setup(detector, calibration, field=field)
    loaded = load_setup(setup)
    as_text = out is not None and is_submission(Path(out))
    if as_text and not loaded.reduced:
        raise InputError(f"{out}: simulated events need an output whose name ends in .parquet.")
    generator, size = generator or usual_generator(loaded), _BATCH_EVENTS
    if loaded.calorimeter:
        size = _BATCH_WITH_CELLS
    elif generator == "source" and not loaded.reduced:
        size = min(size, 1 + int(_BATCH_PARTICLES / Emitter(loaded, pileup).per_event))

    def batch(start: int) -> pa.Table:
        own = numbers[start : start + size]
        made = simulate_events(
            loaded,
            generator,
            events=own,
            seed=seed,
            background=background,
            pileup=pileup,
            vary=vary,
        )
        if loaded.calorimeter:
            from hitweave.pipeline.simulated import completed

            made = completed(made, loaded, seed, vary)
        return to_arrow(replace(made, source=f"{generator}-seed{seed}"))

    options = {"generator": generator, "seed": seed, "background": background, "vary": vary}
    options |= {} if pileup is None else {"pileup": pileup}
    metadata = run_metadata(setup, loaded, None, **options, events=events)
    with closing(ordered_map(batch, range(0, len(numbers), size), threads)) as tables:
        if as_text and loaded.reduced:
            write = partial(write_redvid, loaded.reduced)
            saved = save(tables, out, metadata, progress=progress, write=write)
            return replace(saved, delimiter=DELIMITER)
        return save(tables, out, metadata, progress=progress)
