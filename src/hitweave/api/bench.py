"""Choose the events to time, and the peer to time them beside."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

from hitweave.api.pileup import FIELD, check_pileup
from hitweave.api.pileup import pileup as make_pileup
from hitweave.errors import InputError
from hitweave.execution.inputs import Input, open_inputs
from hitweave.execution.job import Job
from hitweave.execution.objects import AnyCalibration, AnyDetector, is_name
from hitweave.formats.selection import Selection
from hitweave.formats.trackml import DETECTOR
from hitweave.pipeline.detector_kinds import kind_of
from hitweave.studies.benchmarks.figures import CommonFigures, start_up_and_memory
from hitweave.studies.benchmarks.points import PointBenchmark, Scan, bench_points
from hitweave.studies.benchmarks.products import Benchmark, bench_products

SIMULATED_EVENTS, PILEUP_EVENTS = 300, 2
PILEUP, SCAN = (200,), (20, 50, 100, 200, 300, 400)
PILEUP_SEED = 1
_BENCHMARKS: dict[str, Callable[..., Benchmark | PointBenchmark]] = {
    "products": bench_products,
    "acts": bench_points,
}


def bench(
    path: Input | None = None,
    *,
    detector: AnyDetector | None = None,
    model: str | Path = "shipped:weave",
    calibration: AnyCalibration | None = None,
    field: float | None = None,
    events: Selection = None,
    repeats: int = 3,
    pileup: Sequence[float] = (),
    scan: str | Path | None = None,
) -> Benchmark | PointBenchmark | Scan:
    """Time reconstruction: of wires beside the CAT network's products, of points beside ACTS.

    Without a path the events are simulated or, for `trackml`, made by Pythia and ACTS at `pileup`.
    `scan` names a picture of time and score against pile-up.
    """
    if repeats < 1:
        raise InputError(f"The number of repeats must be 1 or more, not {repeats}.")
    if not is_name(model):
        raise InputError(
            "A benchmark also times new processes, so name the finder as module:Class."
        )
    run = _Run(detector, model, calibration, field, events, repeats)
    if not (pileup or scan or (path is None and detector == DETECTOR)):
        return run.on_simulation() if path is None else run.on_input(path)

    if path is not None or detector not in (None, DETECTOR):
        raise InputError(f"--pileup and --scan make their own events, for the detector {DETECTOR}.")
    means = sorted(pileup or (SCAN if scan else PILEUP))
    for mean in means:
        check_pileup(mean)
    if scan is None:
        if len(means) > 1:
            raise InputError("More than one --pileup needs --scan.")
        return run.on_pileup(means[0])

    from hitweave.reporting.charts import draw_scaling  # matplotlib is slow to import
    from hitweave.reporting.saving import picture_file

    with picture_file(scan) as save:
        figures = Scan(means, [run.on_pileup(mean) for mean in means])
        save(draw_scaling(means, figures.curves()))
    return figures


@dataclass(frozen=True)
class _Run:
    detector: AnyDetector | None
    model: str | Path
    calibration: AnyCalibration | None
    field: float | None
    events: Selection
    repeats: int

    def on_simulation(self) -> Benchmark | PointBenchmark:
        from hitweave.api.simulate import simulate

        with TemporaryDirectory(prefix="hitweave-") as folder:
            path, wanted = Path(folder, "events.parquet"), self.events or SIMULATED_EVENTS
            made = simulate(
                path,
                detector=self.detector,
                calibration=self.calibration,
                field=self.field,
                events=wanted,
            )
            return self.on_file(path, f"simulated {made.metadata['options']['generator']} events")

    def on_input(self, given: Input) -> Benchmark | PointBenchmark:
        """Reading is part of what is timed, so what is in memory goes into an event file first."""
        from hitweave.api.convert import convert

        if is_name(given) and all(
            v is None or is_name(v) for v in (self.detector, self.calibration)
        ):
            return self.on_file(given, str(given))
        with TemporaryDirectory(prefix="hitweave-") as folder:
            opened = open_inputs(given, self.detector, self.calibration, self.model, self.field)
            convert(
                opened.sources, path := Path(folder, "events.parquet"), detector=opened.detector
            )
            run = replace(self, detector=None, calibration=None, field=None)
            return run.on_file(path, str(given) if is_name(given) else "<table>")

    def on_pileup(self, mean: float) -> PointBenchmark:
        logging.getLogger("hitweave").info("Making and timing events at pile-up %g.", mean)
        wanted = self.events.stop if isinstance(self.events, range) else self.events
        with TemporaryDirectory(prefix="hitweave-") as folder:
            n_events = PILEUP_EVENTS if wanted is None else wanted
            make_pileup(folder, mean=mean, events=n_events, seed=PILEUP_SEED)
            run = replace(self, field=FIELD if self.field is None else self.field)
            figures = run.on_file(folder, f"pile-up {mean:g}")
        assert isinstance(figures, PointBenchmark)
        return figures

    def on_file(self, path: str | Path, name: str) -> Benchmark | PointBenchmark:
        inputs = open_inputs(path, self.detector, self.calibration, self.model, self.field)
        job, events, repeats = Job(inputs, self.model), self.events, self.repeats
        with TemporaryDirectory(prefix="hitweave-") as folder:
            out = Path(folder, "tracks.parquet")
            result = job.run(out, events=events)  # also loads the kernels and fills the disk cache
            if not result.n_hits:
                raise InputError(f"{name} has no hits to time.")
            process = start_up_and_memory(job, path, out, events, repeats)
            hits_per_event = result.n_hits / result.n_events
            common = CommonFigures(name, result.n_events, hits_per_event, repeats, *process)
            return _BENCHMARKS[kind_of(inputs.detector).benchmark](job, out, events, common)
