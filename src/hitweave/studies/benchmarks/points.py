"""Time and grade the reconstruction of space points, beside ACTS's where it can run."""

import time
from collections import deque
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from pathlib import Path
from statistics import median
from typing import Any

import pyarrow as pa

from hitweave.detectors.detector import Detector
from hitweave.evaluation.points import PT_CUTS, evaluate_points
from hitweave.evaluation.tallies import Rate
from hitweave.events.events import Events
from hitweave.execution.job import Job
from hitweave.formats.read import read_events
from hitweave.formats.selection import Selection
from hitweave.studies.benchmarks.acts_side import ActsSide, NotForActs
from hitweave.studies.benchmarks.figures import CommonFigures
from hitweave.studies.benchmarks.fit import FitTiming, bench_fit


@dataclass(frozen=True)
class Quality:
    score: float | None  # TrackML's
    weights: list[str]
    efficiency: dict[str, Rate]  # double majority, by the cut on pT in GeV
    fakes: Rate


@dataclass(frozen=True)
class Side:
    seconds: float  # CPU time an event on one thread
    quality: Quality | None  # None without truth


@dataclass(frozen=True)
class PointBenchmark(CommonFigures):
    hitweave: Side  # reading, finding, fitting and writing
    acts: Side | None  # the algorithms of its `four_pass` alone
    why_no_acts: str | None
    ratio: float | None  # ACTS's time over ours
    fit: FitTiming | None  # None without true groups of the right kind


def bench_points(job: Job, out: Path, events: Selection, common: CommonFigures) -> PointBenchmark:
    detector, acts, why_no_acts = job.inputs.detector, None, None
    try:
        acts = ActsSide(job.inputs, events, out.parent)
    except NotForActs as reason:
        why_no_acts = str(reason)
    first = next(job.inputs.batches(events, batch_hits=1))
    has_truth = "particle_id" in first.hits

    def quality(batches: Iterator[Events]) -> Quality | None:
        if has_truth:
            return _quality(batches, detector)
        deque(batches, maxlen=0)
        return None

    # The two take turns, so a machine that slows down slows both.
    ours, theirs, acts_quality = [], [], None
    for _ in range(common.repeats):
        start = time.process_time()
        job.run(out, events=events)
        ours.append((time.process_time() - start) / common.events)
        if acts is not None:
            acts_quality = quality(acts.found())
            theirs.append(acts.seconds / common.events)
    return PointBenchmark(
        **common.to_dict(),
        hitweave=Side(median(ours), quality(read_events(out, detector))),
        acts=Side(median(theirs), acts_quality) if theirs else None,
        why_no_acts=why_no_acts,
        ratio=median(b / a for a, b in zip(ours, theirs, strict=True)) if theirs else None,
        fit=bench_fit(first, job.reconstruction, acts, common.repeats),
    )


def _quality(batches: Iterator[Events], detector: Detector) -> Quality:
    found = evaluate_points(batches, detector)
    figures = [found.overall, *(cut.figures for cut in found.pt_cuts)]
    efficiency = {f"{cut:g}": f.double_majority for cut, f in zip(PT_CUTS, figures, strict=True)}
    return Quality(found.score.value, found.weights, efficiency, found.overall.fakes)


@dataclass(frozen=True)
class Scan:
    pileup: list[float]
    benchmarks: list[PointBenchmark]

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    def to_arrow(self) -> pa.Table:
        """A row for each pile-up."""
        pairs = zip(self.pileup, self.benchmarks, strict=True)
        return pa.Table.from_pylist([{"pileup": mean, **b.to_dict()} for mean, b in pairs])

    def curves(self) -> dict[str, list[tuple[float, float]]]:
        """For each program, its seconds and score at each pile-up."""
        return {
            "hitweave": [_time_and_score(b.hitweave) for b in self.benchmarks],
            "ACTS four_pass": [_time_and_score(b.acts) for b in self.benchmarks],
        }


def _time_and_score(side: Side | None) -> tuple[float, float]:
    # A scan makes its own events, which have truth and modules.
    assert side is not None and side.quality is not None and side.quality.score is not None
    return side.seconds, side.quality.score
