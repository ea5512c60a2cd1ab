"""The figures of merit of reconstructed events. `docs/metrics.md` defines each."""

from collections.abc import Iterable
from dataclasses import dataclass, fields
from typing import Any

import numpy as np
import pyarrow as pa

from hitweave.detectors.detector import Detector
from hitweave.evaluation.axes import AXES, OVERALL, Bin, bins_of, count_slots, rows_of, slots_of
from hitweave.evaluation.matching import (
    BACKGROUND,
    CLONE,
    GHOST,
    MATCHED,
    RULE,
    RULE_FOR_POINTS,
    Matching,
    match_tracks,
    track_column,
    true_column,
)
from hitweave.evaluation.point_fits import bends, fitted_parameters
from hitweave.evaluation.reportable import OfInputs
from hitweave.evaluation.residuals import PARAMETERS, has_true_states, start_residuals
from hitweave.evaluation.tallies import (
    Mean,
    MeanTally,
    Pull,
    PullTally,
    Rate,
    RateTally,
    Resolution,
    ResolutionTally,
    Tally,
)
from hitweave.evaluation.vertices import VertexFigures
from hitweave.events.collection import Array
from hitweave.events.events import Events
from hitweave.events.indexing import pick
from hitweave.events.schema import FITTED

LONG_HIT_WEIGHT = 40
_N_SLOTS = count_slots(AXES)


@dataclass(frozen=True)
class Figures:
    """Every figure, for the whole sample or for one bin of it."""

    efficiency: Rate
    whole: Rate
    purity: Rate
    fakes: Rate
    clones: Rate
    charge_efficiency: Rate
    unfitted: Rate
    long_within_1_percent: Rate
    compared: Rate  # matched, fitted tracks that enter the pulls
    hit_efficiency: Mean
    hit_purity: Mean
    resolutions: dict[str, Resolution]  # `pt`, `pt_long` and the five parameters
    pulls: dict[str, Pull]


@dataclass(frozen=True)
class Evaluation(OfInputs):
    detector: str
    events: int
    matching: str  # the rule, in words
    pull_truth: list[str]  # what the five parameters were compared with, in words
    overall: Figures
    binned: dict[str, list[Bin[Figures]]]  # by the name of the axis
    vertexing: VertexFigures | None = None  # if the events have vertices

    def to_arrow(self) -> pa.Table:
        """A row for the whole sample, with `axis` "overall", then a row for each bin."""
        return pa.Table.from_pylist(rows_of(self.overall, self.binned))


def evaluate_events(batches: Iterable[Events], detector: Detector) -> Evaluation:
    """Grade reconstructed events against their truth, holding one batch at a time."""
    tally = WireTally()
    for events in batches:
        tally.add(events, detector)
    return tally.evaluation(detector)


class WireTally(Tally):
    def __init__(self) -> None:
        self.events = self.events_of_points = 0
        self.rates = {f.name: RateTally(_N_SLOTS) for f in fields(Figures) if f.type is Rate}
        self.means = {f.name: MeanTally(_N_SLOTS) for f in fields(Figures) if f.type is Mean}
        self.resolutions = {k: ResolutionTally(_N_SLOTS) for k in ("pt", "pt_long", *PARAMETERS)}
        self.pulls = {name: PullTally(_N_SLOTS) for name in PARAMETERS}
        self.pull_truth: set[str] = set()

    def evaluation(self, detector: Detector | None) -> Evaluation:
        overall, binned = self._figures(OVERALL), bins_of(AXES, self._figures)
        name = detector.name if detector else "undescribed"
        rule = RULE_FOR_POINTS if self.events_of_points else RULE
        return Evaluation(name, self.events, rule, sorted(self.pull_truth), overall, binned)

    def _figures(self, slot: int) -> Figures:
        plain: dict[str, Any] = {**self.rates, **self.means}
        return Figures(
            **{name: tally.figure(slot) for name, tally in plain.items()},
            resolutions={name: tally.figure(slot) for name, tally in self.resolutions.items()},
            pulls={name: tally.figure(slot) for name, tally in self.pulls.items()},
        )

    def add(self, events: Events, detector: Detector | None) -> None:
        matching = match_tracks(events)
        tracks, truth = matching.tracks, events.particles
        assert truth is not None
        particle_slots = slots_of(
            *(true_column(events, name) for name in ("vx", "vy", "px", "py", "pz"))
        )
        wanted = truth.columns.get("primary", True) & (matching.particles.hit_weight > 0)
        self.rates["efficiency"].add(particle_slots[wanted], matching.particles.track[wanted] >= 0)
        self.events += len(events)
        self.events_of_points += 0 if "wire" in events.hits else len(events)

        # A track is binned with its main source; only the background has no truth to offer.
        start = ("x", "y", "px", "py", "pz")
        slots = slots_of(*(track_column(events, tracks.row, name) for name in start))
        signal = tracks.particle >= 0
        slots[signal] = particle_slots[tracks.particle[signal]]
        self._add_verdicts(matching, slots)
        if events.tracks is None or detector is None:
            return  # groups alone: what needs a fit is unknown, and not zero
        fitted, matched = (
            track_column(events, tracks.row, "status") == FITTED,
            tracks.verdict == MATCHED,
        )
        self.rates["unfitted"].add(slots, ~fitted)
        if bends(detector):
            right_charge = matching.particles.right_charge[tracks.particle[matched]]
            self.rates["whole"].add(particle_slots[wanted], matching.particles.whole[wanted])
            self.rates["charge_efficiency"].add(slots[matched], right_charge)
            self._add_pt_errors(events, matching, slots, fitted)
        # The path from the vertex is checked for the sheets and the gas of a wire chamber only.
        if "wire" in events.hits or has_true_states(events):
            self._add_pulls(events, matching, slots, fitted, detector)

    def _add_verdicts(self, matching: Matching, slots: Array) -> None:
        tracks = matching.tracks
        matched, clone = tracks.verdict == MATCHED, tracks.verdict == CLONE
        self.rates["purity"].add(slots, matched)
        self.rates["fakes"].add(slots, np.isin(tracks.verdict, (GHOST, BACKGROUND)))
        self.rates["clones"].add(slots[matched | clone], clone[matched | clone])
        self.means["hit_efficiency"].add(slots[matched], tracks.hit_efficiency[matched])
        self.means["hit_purity"].add(slots[matched], tracks.hit_purity[matched])

    def _add_pt_errors(
        self, events: Events, matching: Matching, slots: Array, fitted: Array
    ) -> None:
        tracks, truth = matching.tracks, events.particles
        assert truth is not None
        true_pt = pick(np.hypot(truth["px"], truth["py"]), tracks.particle, np.nan)
        pt = np.hypot(
            track_column(events, tracks.row, "px"), track_column(events, tracks.row, "py")
        )
        used = (tracks.verdict == MATCHED) & (true_pt > 0)
        error = np.where(fitted[used], pt[used] / true_pt[used] - 1, np.inf)
        long = matching.particles.hit_weight[tracks.particle[used]] >= LONG_HIT_WEIGHT
        self.resolutions["pt"].add(slots[used], error)
        self.resolutions["pt_long"].add(slots[used][long], error[long])
        self.rates["long_within_1_percent"].add(slots[used][long], np.abs(error[long]) <= 0.01)

    def _add_pulls(
        self, events: Events, matching: Matching, slots: Array, fitted: Array, detector: Detector
    ) -> None:
        found = start_residuals(events, matching, detector)
        self.pull_truth.add(found.truth)
        candidates = np.flatnonzero((matching.tracks.verdict == MATCHED) & fitted)
        self.rates["compared"].add(slots[candidates], np.isin(candidates, found.track))
        for k, name in enumerate(fitted_parameters(detector)):
            self.resolutions[name].add(slots[found.track], found.residual[:, k])
            self.pulls[name].add(slots[found.track], found.pull[:, k])
