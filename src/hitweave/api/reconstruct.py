"""Reconstruct the tracks or the particles in files."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from hitweave.execution.inputs import Input, open_inputs
from hitweave.execution.job import Job
from hitweave.execution.objects import AnyCalibration, AnyDetector, is_name
from hitweave.execution.result import Progress, Result
from hitweave.execution.scheduler import Scheduler
from hitweave.execution.skipping import without_bad_events
from hitweave.formats.read import BATCH_HITS
from hitweave.formats.selection import Selection
from hitweave.models.folder import users_folder
from hitweave.physics.hypothesis import Masses
from hitweave.pipeline.analysis import Analysis
from hitweave.pipeline.users_finders import AnyModel, as_name


def reconstruct(
    inputs: Input | Sequence[Input],
    out: str | Path | None = None,
    *,
    detector: AnyDetector | None = None,
    model: AnyModel | None = None,
    groups: Input | None = None,
    refine: bool | str | Path = False,
    flow_inputs: str | None = None,
    mass: Masses = "pion",
    vertices: bool = False,
    perigee: Sequence[float] | str | None = None,
    jets: str | None = None,
    calibration: AnyCalibration | None = None,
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

    An input is a path, a pattern, a URL, a frame or table, a dict of arrays, an awkward array, a
    batch or an earlier result. `model` is a name, a model folder, "module:Class" or a finder; by
    default "flow" where the detector has a calorimeter, else "weave". `groups`, which is a table,
    a label for each input row or "truth", takes the place of finding. With `refine`, which may name
    a weave model, the groups of either only seed weave, which follows and resolves them anew.
    Particle flow starts from the `flow_inputs` "objects", "hits" or "chain".
    `events` is a number (the first so many) or a range of event ids.
    `field`, in tesla, is a uniform one in place of the detector's.
    `scheduler` is the address of a Dask scheduler, or a Client. `skip_bad_events` leaves out and
    lists the faulty events of EDM4hep files and of MLPF's data.
    `vertices` adds primary vertices and decays. `perigee` is the point x, y, z that
    the tracks' perigee parameters refer to, in place of the beam line. `jets`, such as
    "durham,n_jets=2", defines the jets of the particles, or else of the tracks. `mass` may be
    several particles: the first gives each track's own state, and the others further fits.
    """
    model = None if model is None else as_name(model)
    described_by = refine if is_name(refine) and not users_folder(model) else model
    opened = open_inputs(inputs, detector, calibration, described_by, field)
    if skip_bad_events:
        opened = without_bad_events(opened, events, scheduler)
    analysis = Analysis.of(opened.detector, perigee, jets=jets, vertices=vertices)
    job = Job(opened, model, groups, mass, refine, flow_inputs, device, scheduler, analysis)
    result = job.run(out, events=events, threads=threads, batch_hits=batch_hits, progress=progress)
    return replace(result, inputs=opened.as_given())
