"""The figures of merit by the double-majority rule. `docs/metrics.md` defines each."""

from collections.abc import Iterable
from dataclasses import dataclass, fields

import numpy as np
import pyarrow as pa

from hitweave.detectors.detector import Detector
from hitweave.evaluation.axes import (
    OVERALL,
    POINT_AXES,
    Axis,
    Bin,
    bins_of,
    count_slots,
    rows_of,
    slots_on,
)
from hitweave.evaluation.majority import (
    RULE,
    Majorities,
    match_majorities,
    particle_column,
    true_pt,
)
from hitweave.evaluation.matching import track_column
from hitweave.evaluation.point_fits import FitFigures, FitTally, bends
from hitweave.evaluation.reportable import OfInputs
from hitweave.evaluation.score import event_scores
from hitweave.evaluation.tallies import Mean, MeanTally, Rate, RateTally, Tally
from hitweave.evaluation.vertices import VertexFigures
from hitweave.events.collection import Array
from hitweave.events.events import Events
from hitweave.events.indexing import pick

PT_CUTS = (0.0, 0.2, 0.9)  # GeV
EFFICIENCY_NAMES = {"double_majority": "Double majority", "perfect": "Perfect", "lhc": "LHC"}


@dataclass(frozen=True)
class Efficiencies:
    """Out of particles with three or more hits."""

    double_majority: Rate
    perfect: Rate
    lhc: Rate


@dataclass(frozen=True)
class PointFigures(Efficiencies):
    fakes: Rate  # out of tracks
    duplicates: Rate  # out of tracks; they are among the fakes


@dataclass(frozen=True)
class PointEvaluation(OfInputs):
    detector: str | None
    events: int
    matching: str  # the rule, in words
    score: Mean  # TrackML's, over events
    weights: list[str]  # where the score's weights came from, in words
    unlabelled: Rate  # hits without truth, which are left out of every figure
    overall: PointFigures  # at any pT, known or not
    pt_cuts: list[Bin[PointFigures]]  # above each cut
    binned: dict[str, list[Bin[Efficiencies]]]  # by the name of the axis
    fit: FitFigures
    vertexing: VertexFigures | None = None  # if the events have vertices

    @property
    def known_axes(self) -> list[Axis]:
        """Those along which the truth places any particle."""
        return [
            axis
            for axis in POINT_AXES
            if any(cell.figures.double_majority.total for cell in self.binned[axis.name])
        ]

    def to_arrow(self) -> pa.Table:
        """A row for the whole sample, then one for each cut (`axis` "pt_cut") and each bin."""
        return pa.Table.from_pylist(rows_of(self.overall, {"pt_cut": self.pt_cuts, **self.binned}))


def evaluate_points(batches: Iterable[Events], detector: Detector | None) -> PointEvaluation:
    """Grade events whose hits have `track_id` and `particle_id`, holding one batch at a time."""
    tally = PointTally()
    for events in batches:
        tally.add(events, detector)
    return tally.evaluation(detector)


class PointTally(Tally):
    def __init__(self) -> None:
        self.above = {field.name: RateTally(len(PT_CUTS) + 1) for field in fields(PointFigures)}
        self.binned = {f.name: RateTally(count_slots(POINT_AXES)) for f in fields(Efficiencies)}
        self.score, self.fits = MeanTally(1), FitTally()
        self.weights: set[str] = set()
        self.hits = self.unlabelled = 0

    def add(self, events: Events, detector: Detector | None) -> None:
        matching = match_majorities(events)
        scores, origin = event_scores(events, matching, detector)
        self.score.add(np.full((len(events), 1), OVERALL), scores)
        self.weights.add(origin)
        self._add_particles(events, matching)
        self._add_tracks(events, matching, detector)
        self.fits.add(events, matching, detector)
        self.hits += len(events.hits)
        self.unlabelled += int((matching.hit_particle < 0).sum())

    def evaluation(self, detector: Detector | None) -> PointEvaluation:
        overall, *cuts = (PointFigures(**_figures(self.above, k)) for k in range(len(PT_CUTS)))
        score = self.score.figure(OVERALL)
        return PointEvaluation(
            detector=None if detector is None else detector.name,
            events=score.total,
            matching=RULE,
            score=score,
            weights=sorted(self.weights),
            unlabelled=Rate.of(self.unlabelled, self.hits),
            overall=overall,
            pt_cuts=[Bin(low, None, cut) for low, cut in zip(PT_CUTS[1:], cuts, strict=True)],
            binned=bins_of(POINT_AXES, lambda slot: Efficiencies(**_figures(self.binned, slot))),
            fit=self.fits.figures(detector),
        )

    def _add_particles(self, events: Events, matching: Majorities) -> None:
        particles, counted = matching.particles, matching.particles.counted
        pt = true_pt(events, particles)[counted]
        vx, vy, pz = (particle_column(events, particles, k)[counted] for k in ("vx", "vy", "pz"))
        with np.errstate(divide="ignore", invalid="ignore"):  # along the beam, eta is infinite
            eta = np.arcsinh(np.abs(pz) / pt)
        slots = slots_on(POINT_AXES, particles.n_hits[counted], pt, eta, np.hypot(vx, vy))
        for name, tally in self.binned.items():
            found = getattr(particles, name)[counted]
            self.above[name].add(_cut_slots(pt), found)
            tally.add(slots, found)

    def _add_tracks(self, events: Events, matching: Majorities, detector: Detector | None) -> None:
        tracks = matching.tracks
        pt = pick(true_pt(events, matching.particles), tracks.particle, np.nan)
        if bends(detector):  # a fake is as stiff as it looks, whoever gave it its hits
            fitted = np.hypot(*(track_column(events, tracks.row, name) for name in ("px", "py")))
            pt = np.where(np.isnan(fitted), pt, fitted)
        slots = _cut_slots(pt[tracks.counted])
        self.above["fakes"].add(slots, ~tracks.matched[tracks.counted])
        self.above["duplicates"].add(slots, tracks.duplicate[tracks.counted])


def _cut_slots(pt: Array) -> Array:
    """For each sample and cut: the cut's slot if it passes, else a spare one."""
    passes = pt[:, None] > PT_CUTS
    passes[:, OVERALL] = True
    return np.where(passes, np.arange(len(PT_CUTS)), len(PT_CUTS))


def _figures(tallies: dict[str, RateTally], slot: int) -> dict[str, Rate]:
    return {name: tally.figure(slot) for name, tally in tallies.items()}
