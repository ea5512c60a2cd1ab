"""Reconstruct the tracks or the particles in files."""

from collections.abc import Sequence
from pathlib import Path

from hitweave.execution.inputs import Input, open_inputs
from hitweave.execution.job import Job
from hitweave.execution.result import Progress, Result
from hitweave.execution.scheduler import Scheduler
from hitweave.execution.skipping import without_bad_events
from hitweave.formats.read import BATCH_HITS
from hitweave.formats.selection import Selection
from hitweave.pipeline.analysis import Analysis


def reconstruct(
    inputs: Input | Sequence[Input],
    out: str | Path | None = None,
    *,
    detector: str | Path | None = None,
    model: str | Path | None = None,
    groups: str | Path | None = None,
    refine: bool = False,
    flow_inputs: str | None = None,
    mass: str = "pion",
    perigee: Sequence[float] | str | None = None,
    jets: str | None = None,
    calibration: str | Path | None = None,
    field: float | None = None,
    events: Selection = None,
    skip_bad_events: bool = False,
    threads: int = 1,
    device: str = "cpu",
    scheduler: Scheduler = None,
    batch_hits: int = BATCH_HITS,
    progress: Progress | None = None,
) -> Result:
    """Find and fit tracks, or reconstruct particles. Without `out`, the result stays in memory.

    An input is a path, a pattern, a URL, an Arrow table or an earlier result. `model` is a name, a
    model folder or "module:Class"; by default "flow" where the detector has a calorimeter, else
    "weave". `groups`, a table's path or "truth", takes the place of finding. With `refine`,
    the groups of either only seed weave, which follows and resolves them anew. Particle flow
    starts from the `flow_inputs` "objects", "hits" or "chain". `events` is a number (the first so
    many) or a range of event ids. `field`, in tesla, is a uniform one in place of the detector's.
    `scheduler` is the address of a Dask scheduler, or a Client. `skip_bad_events` leaves out and
    lists the faulty events of EDM4hep files and of MLPF's data. `perigee` is the point x, y, z that
    the tracks' perigee parameters refer to, in place of the beam line. `jets`, such as
    "durham,n_jets=2", defines the jets of the particles, or else of the tracks.
    """
    opened = open_inputs(inputs, detector, calibration, model, field)
    if skip_bad_events:
        opened = without_bad_events(opened, events, scheduler)
    analysis = Analysis.of(opened.detector, perigee, jets=jets)
    job = Job(opened, model, groups, mass, refine, flow_inputs, device, scheduler, analysis)
    return job.run(out, events=events, threads=threads, batch_hits=batch_hits, progress=progress)
